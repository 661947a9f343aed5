"""The bandit's exact belief: a Beta distribution for each arm."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from ...core.arrays import Array, Floats
from ...memory.inputs import Inputs, check_state, impossible
from .model import LOSS, WIN, Bandit


class Betas(NamedTuple):
    counts: Floats
    """[loss or win, arm] One more than the number of each."""

    def marginal(self, entry: int, size: int) -> Floats:
        raise ValueError("an arm's probability is a real number; use `sample`")

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return rng.beta(self.counts[WIN], self.counts[LOSS], (count, self.counts.shape[1]))


class BanditFilter:
    """The features are the mean of each arm's probability, then the deviation of each."""

    def __init__(self, model: Bandit) -> None:
        self.model, self._inputs = model, Inputs(model)
        self.space = Box(0, 1, (2 * model.arms,), np.float32)

    def initial(self, observation: Any) -> Betas:
        if (seen := self._inputs.observation(observation)).any():
            raise impossible(self.model, None, seen)
        return Betas(np.ones((2, self.model.arms)))

    def update(self, state: Betas, action: Any, observation: Any) -> Betas:
        check_state(state, Betas)
        counts = state.counts.copy()
        counts[self._inputs.observation(observation)[0], self._inputs.action(action)] += 1
        return Betas(counts)

    def features(self, state: Betas) -> Array:
        total = state.counts.sum(axis=0)
        mean = state.counts[WIN] / total
        return np.append(mean, np.sqrt(mean * (1 - mean) / (total + 1))).astype(np.float32)

    def belief(self, state: Betas) -> Betas:
        return state
