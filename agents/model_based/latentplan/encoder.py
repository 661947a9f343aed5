"""A latent model's filter as a state-update function."""

import copy
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box

from pomdp_gym.core.arrays import Array

from ...batching import stack
from ..coding import ActionCoder, ObservationCoder
from .interface import LatentModel


class Encoder:
    """The belief of a model as it is now, on the CPU. Further training does not change it."""

    def __init__(
        self, model: LatentModel, observations: ObservationCoder, actions: ActionCoder
    ) -> None:
        self.space = Box(-np.inf, np.inf, (model.size,))
        self._model = copy.deepcopy(model).cpu()
        self._observations, self._actions = observations, actions

    def initial(self, observation: Any) -> Array:
        blank = np.zeros(self._model.size, np.float32)
        return self._observe(blank, self._actions.blank(1), observation, first=True)

    def update(self, state: Array, action: Any, observation: Any) -> Array:
        return self._observe(state, self._actions.from_space([action]), observation, first=False)

    def features(self, state: Array) -> Array:
        return state

    def _observe(self, state: Array, actions: Array, observation: Any, *, first: bool) -> Array:
        rows = self._observations.rows(stack([observation]))
        inputs = map(torch.from_numpy, (state[None], actions, rows, np.array([first])))
        return self._model.observe(*inputs)[0].numpy()
