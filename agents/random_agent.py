"""The floor that every other agent should beat."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from pomdp_gym.core.checks import check_integer
from pomdp_gym.core.loading import own_copy

from .agent import BuiltInAgent
from .environments import EnvSource


class RandomAgent(BuiltInAgent):
    """Takes each allowed action with equal probability."""

    name = "random"

    def __init__(self, env: EnvSource, /, *, seed: int | None = None) -> None:
        super().__init__(env, seed=seed)
        self._actions = own_copy(self.env.action_space)
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        entropy = self._next_seed() if seed is None else check_integer("seed", seed, 0)
        # Shifted, or an environment given the same seed would draw the same numbers.
        self._actions.seed(entropy + 2**64)

    def act(self, observation: Any, previous_action: Any = None, action_mask: Any = None) -> Any:
        mask: Any = None
        if action_mask is not None:
            mask = np.hstack(action_mask) if isinstance(action_mask, tuple) else action_mask
            mask = np.asarray(mask, np.int8)
            if isinstance(self._actions, MultiDiscrete):
                mask = tuple(np.split(mask, np.cumsum(self._actions.nvec)[:-1]))
        action = self._actions.sample(mask)
        return int(action) if isinstance(self._actions, Discrete) else action
