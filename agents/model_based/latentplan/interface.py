"""What the planner and the values need of a model, learned or true."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Imagined(NamedTuple):
    """One step from each of some beliefs."""

    reward: Tensor
    """The expected reward."""
    continuing: Tensor
    """The probability that the episode goes on."""
    beliefs: Tensor
    """If it does, the belief after an observation drawn from the model."""


class LatentModel(nn.Module, ABC):
    """A filter over a latent state, which can also draw the observations that it filters.

    Since the belief follows each imagined observation, what is learned by acting has a value.
    """

    size: int
    """The length of a belief."""
    noise_size: int
    """The uniform numbers that `imagine` uses for each belief."""
    trusted_steps: float
    """The mean length of an imagined episode in training."""

    @abstractmethod
    def observe(self, beliefs: Tensor, actions: Tensor, rows: Tensor, first: Tensor) -> Tensor:
        """The beliefs after real observations. Where `first`, the past is ignored."""

    @abstractmethod
    def imagine(self, beliefs: Tensor, actions: Tensor, noise: Tensor) -> Imagined:
        """A step that depends only on the arguments, so that plans can share their noise."""

    def features(self, beliefs: Tensor) -> Tensor:
        """The beliefs as the value networks read them."""
        return beliefs

    def noise(self, beliefs: Tensor) -> Tensor:
        """Fresh noise for one step from each belief."""
        return torch.rand(len(beliefs), self.noise_size)
