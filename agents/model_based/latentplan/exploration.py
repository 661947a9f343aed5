"""When each training environment leaves the planner's advice, and for how long."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pomdp_gym.core.arrays import Array

from ..coding import ActionCoder
from ..replay import Rows

_LADDER = 16.0
_LONGEST_RUN = 4
_LEANING = 0.75
_MOST_PLACES, _MOST_ROUTES = 512, 10_000_000
_SURVEY_PERIOD = 2000
_ROUTE_STEPS, _ROUTE_DISCOUNT = 25, 0.9
_DETOURS, _GIVING_UP = 0.45, 0.03


class Explorer:
    """Random actions come in runs whose length n has a probability in proportion to 1/n².

    Each of the `envs` has its own share of random steps, so some data always shows good play. A
    narrower batch takes those shares in turn, an episode each. All tensors are on the CPU.
    """

    def __init__(self, actions: ActionCoder, envs: int, lanes: int) -> None:
        self._coder = actions
        lengths = torch.arange(1, _LONGEST_RUN + 1)
        self._probabilities = lengths**-2.0 / (lengths**-2.0).sum()
        self._mean_run = (self._probabilities * lengths).sum()
        self._ladder = _LADDER ** -torch.linspace(0, 1, envs)
        self._rungs, self._left = torch.arange(lanes), torch.zeros(lanes, dtype=torch.long)
        self._actions = torch.from_numpy(actions.blank(lanes))

    def scouts(self, share: float) -> Tensor:
        """Which environments are among this share of the most adventurous."""
        return self._rungs < share * len(self._ladder)

    def step(self, first: Tensor, leaning: Tensor | None, share: float) -> tuple[Tensor, Tensor]:
        """Which environments explore now, and their actions.

        Args:
            leaning: random actions that favour the better ones, to use for most single
                steps. With None, every environment explores.
            share: that of random steps in the most adventurous environment.
        """
        count = len(first)
        self._left[first] = 0
        self._rungs = (self._rungs + count * first) % len(self._ladder)
        starts = self._left == 0
        lengths = torch.multinomial(self._probabilities, count, replacement=True) + 1
        actions = self._coder.random(count)
        if leaning is not None:
            shares = share * self._ladder[self._rungs]
            starts &= torch.rand(count) < shares / (shares + (1 - shares) * self._mean_run)
            leans = (lengths == 1) & (torch.rand(count) < _LEANING)
            actions[leans] = leaning[leans]
        self._left[starts], self._actions[starts] = lengths[starts], actions[starts]
        exploring = self._left > 0
        self._left[exploring] -= 1
        return exploring, self._actions.clone()


class Scout:
    """Goes back to the actions whose rewards it is least sure of, with random steps on the way.

    A policy never returns to a place that its model wrongly thinks worthless, so nothing corrects
    the model. A scout needs no model: it takes each distinct observation for a place, and finds its
    way by counts. It stays at home if observations seldom recur.
    """

    def __init__(self, actions: int, lanes: int) -> None:
        self._actions, self._due = actions, _SURVEY_PERIOD if actions else np.inf
        self._places: dict[bytes, int] = {}
        self._goals = np.zeros(lanes, np.int64)

    def step(self, rows: Rows[Array]) -> Tensor | None:
        """An action for each environment after these rows, unless there is nowhere to go."""
        if rows.first.size >= self._due:
            self._survey(rows)
        if not self._places:
            return None
        here = np.array([self._places.get(row.tobytes(), -1) for row in rows.observation[-1]])
        place, action = np.divmod(self._goals, self._actions)
        detour, give_up = torch.rand(2, len(here)).numpy()
        actions = np.where(here == place, action, self._routes[here, place])
        strays = (detour < _DETOURS) | (here < 0)
        actions[strays] = torch.randint(self._actions, (int(strays.sum()),)).numpy()
        done = (here == place) & (actions == action) | rows.first[-1] | (give_up < _GIVING_UP)
        self._goals[done] = torch.multinomial(self._doubts, len(here), True).numpy()[done]
        return torch.from_numpy(actions)

    def _survey(self, rows: Rows[Array]) -> None:
        flat = rows.observation.reshape(rows.first.size, -1)
        distinct, place = np.unique(flat.view(f"V{flat.strides[0]}")[:, 0], return_inverse=True)
        count, self._places = len(distinct), {}
        if count > _MOST_PLACES or count**2 * self._actions > _MOST_ROUTES:
            self._due = np.inf
            return
        self._due = rows.first.size * 1.1 + _SURVEY_PERIOD
        place, stepped = place.reshape(rows.first.shape), ~rows.first[1:]
        action, reward = rows.action[1:][stepped], rows.reward[1:][stepped].astype(float)
        pair, pairs = place[:-1][stepped] * self._actions + action, count * self._actions
        tries = np.bincount(pair, minlength=pairs).clip(1)
        mean = np.bincount(pair, reward, pairs) / tries
        # A reward is in doubt if it varies, or is better than its action usually earns.
        usual = {each: np.median(reward[action == each]) for each in np.unique(action)}
        windfall = (reward - np.vectorize(usual.get)(action)).clip(0) ** 2 / tries[pair]
        doubts = np.bincount(pair, (reward - mean[pair]) ** 2 + windfall, pairs) / tries**2
        if doubts.max() < 1e-12:
            return
        going_on = ~rows.terminated[1:][stepped] / tries[pair]
        moves = sparse.csr_array((going_on, (pair, place[1:][stepped])), (pairs, count))
        nearness = np.eye(count)
        for _ in range(_ROUTE_STEPS):
            ahead = _ROUTE_DISCOUNT * (moves @ nearness).reshape(count, self._actions, count)
            nearness = np.maximum(nearness, ahead.max(1))
        self._routes, self._doubts = ahead.argmax(1), torch.from_numpy(doubts)
        self._places = {each.tobytes(): index for index, each in enumerate(distinct)}
