"""Recurrent PPO whose critic, used only in training, also sees the true state."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector.utils import create_empty_array
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor
from torch import Tensor

from .memory_ppo import MemoryPolicy
from .recurrent_ppo import RecurrentPPOAgent


class _Features(BaseFeaturesExtractor):
    """The observation's features, followed for the critic by the state."""

    def __init__(self, space: gym.spaces.Dict, front: BaseFeaturesExtractor, privileged: bool):
        state_width = get_flattened_obs_dim(space["state"]) if privileged else 0
        super().__init__(space, front.features_dim + state_width)
        self.front = front
        self.privileged = privileged

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        features: Tensor = self.front(inputs["observation"])
        if not self.privileged:
            return features
        return torch.cat([features, inputs["state"].flatten(1)], dim=1)


class AsymmetricPolicy(MemoryPolicy):
    """The actor has no weight that touches the state."""

    def __init__(self, space: Any, actions: Any, schedule: Any, **arguments: Any) -> None:
        arguments.setdefault("features_extractor_class", FlattenExtractor)
        super().__init__(space, actions, schedule, share_features_extractor=False, **arguments)

    def _build(self, lr_schedule: Any) -> None:
        self.vf_features_extractor = self._features(privileged=True)
        super()._build(lr_schedule)

    def make_features_extractor(self) -> BaseFeaturesExtractor:
        return self._features(privileged=False)

    def _features(self, *, privileged: bool) -> _Features:
        space: Any = self.observation_space
        front = self.features_extractor_class(
            space["observation"], **self.features_extractor_kwargs
        )
        return _Features(space, front, privileged)


class AsymmetricPPOAgent(RecurrentPPOAgent):
    """`recurrent-ppo` with a critic of history and state together.

    A critic of the state alone would be biased (Baisero and Amato, 2022), so it keeps its memory.
    The trained agent acts on observations only.
    """

    name = "asymmetric-ppo"
    policy_class = AsymmetricPolicy
    has_privileged_critic = True

    def complete(self, features: Any) -> Any:
        space: Any = self.algorithm.observation_space
        blank = create_empty_array(space["state"], len(features), np.zeros)
        return {"observation": features, "state": blank}
