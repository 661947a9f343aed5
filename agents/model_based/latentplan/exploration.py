"""When each training environment leaves the planner's advice, and for how long."""

import torch
from torch import Tensor

from ..coding import ActionCoder
from .settings import LatentPlanSettings

_LADDER = 16.0
_LEANING = 0.75


class Explorer:
    """Random actions come in runs whose length n has a probability in proportion to 1/n².

    Each of the `envs` has its own share of random steps, so some data always shows good play. A
    narrower batch takes those shares in turn, an episode each. All tensors are on the CPU.
    """

    def __init__(self, actions: ActionCoder, options: LatentPlanSettings, lanes: int) -> None:
        self._coder = actions
        lengths = torch.arange(1, options.longest_repeat + 1)
        self._probabilities = lengths**-2.0 / (lengths**-2.0).sum()
        shares = options.exploration * _LADDER ** -torch.linspace(0, 1, options.envs)
        self._rates = shares / (shares + (1 - shares) * (self._probabilities * lengths).sum())
        self._rungs, self._left = torch.arange(lanes), torch.zeros(lanes, dtype=torch.long)
        self._actions = torch.from_numpy(actions.blank(lanes))

    def step(self, first: Tensor, leaning: Tensor | None) -> tuple[Tensor, Tensor]:
        """Which environments explore now, and their actions.

        Args:
            leaning: random actions that favour the better ones, to use for most single
                steps. With None, every environment explores.
        """
        count = len(first)
        self._left[first] = 0
        self._rungs = (self._rungs + count * first) % len(self._rates)
        starts = self._left == 0
        lengths = torch.multinomial(self._probabilities, count, replacement=True) + 1
        actions = self._coder.random(count)
        if leaning is not None:
            starts &= torch.rand(count) < self._rates[self._rungs]
            leans = (lengths == 1) & (torch.rand(count) < _LEANING)
            actions[leans] = leaning[leans]
        self._left[starts], self._actions[starts] = lengths[starts], actions[starts]
        exploring = self._left > 0
        self._left[exploring] -= 1
        return exploring, self._actions.clone()
