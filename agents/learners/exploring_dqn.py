"""sb3's DQN with exploration that can keep to a direction."""

from typing import Any

import numpy as np
import torch
from stable_baselines3 import DQN

from pomdp_gym.core.arrays import Array

_ZETA_EXPONENT = 2.0


class ExploringDQN(DQN):
    """Each environment explores by itself, by εz-greedy (Dabney, Ostrovski and Barreto, 2021).

    Args:
        longest_repeat: a random action is repeated for a zeta-distributed number of steps, up to
            this many. With 1, this is ε-greedy.
    """

    def __init__(self, *arguments: Any, longest_repeat: int = 1, **keywords: Any) -> None:
        self.longest_repeat = longest_repeat
        super().__init__(*arguments, **keywords)

    def best_actions(self) -> Array:
        """The greedy action in each training environment. It is asked at every step."""
        observations: Any = self._last_obs
        return self.policy.predict(observations, deterministic=True)[0]

    def _setup_learn(self, *arguments: Any, **keywords: Any) -> Any:
        self._rng = np.random.default_rng(int(torch.randint(2**62, ())))
        self._repeated = np.zeros(self.n_envs, np.int64)
        self._repeats_left = np.zeros(self.n_envs, np.int64)
        return super()._setup_learn(*arguments, **keywords)

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> tuple[Array, Array]:
        epsilon = 1.0 if self.num_timesteps < learning_starts else self.exploration_rate
        setting_out = (self._repeats_left == 0) & (self._rng.random(n_envs) < epsilon)
        if count := int(setting_out.sum()):
            space: Any = self.action_space
            self._repeated[setting_out] = self._rng.integers(space.n, size=count)
            lengths = self._rng.zipf(_ZETA_EXPONENT, count)
            self._repeats_left[setting_out] = np.minimum(lengths, self.longest_repeat)
        exploring = self._repeats_left > 0
        self._repeats_left -= exploring
        actions = np.where(exploring, self._repeated, self.best_actions())
        return actions, actions
