"""What the agent, the planner and the values need of a model, learned or true."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pomdp_gym.core.arrays import Array

from ..replay import Replay

BELIEFS_PER_UPDATE = 128
BELIEF_GAIN = 4.0
"""Networks read the roots of probabilities times this, since decisions turn on the small ones."""
HELD_OUT = 0.2
"""The latest part of the replay, on which models are compared."""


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
    stored_size = 0
    """How much of each belief the replay keeps."""
    noise_size: int
    """The uniform numbers that `imagine` uses for each belief."""
    trusted_steps: float
    """The mean length of an imagined episode in training."""
    optimism = 0.0
    """From 0 to 1: how far a network imagines that an unsure reward will turn out well."""
    searchable = True
    """Whether the cross-entropy method can imagine steps in it."""
    optimizers: Sequence[torch.optim.Optimizer] = ()

    @abstractmethod
    def observe(self, beliefs: Tensor, actions: Tensor, rows: Tensor, first: Tensor) -> Tensor:
        """The beliefs after real observations. Where `first`, the past is ignored."""

    @abstractmethod
    def imagine(self, beliefs: Tensor, actions: Tensor, noise: Tensor) -> Imagined:
        """A step that depends only on the arguments, so that plans can share their noise."""

    def update(self, replay: Replay, steps: int, remaining: float) -> tuple[dict[str, float], bool]:
        """Learn from the replay, given the steps so far and the part of the run still to come.

        Returns:
            The losses, and whether the latent states were replaced, so that old beliefs are void.
        """
        return {}, False

    def sample_beliefs(self, replay: Replay) -> Tensor:
        """Real beliefs to imagine from: by default, those at the start of some episodes."""
        starts = (
            np.argwhere(replay.rows.first) if replay.rows.first.any() else np.zeros((1, 2), int)
        )
        rows = replay.read(*starts[torch.randint(len(starts), (BELIEFS_PER_UPDATE,)).numpy()].T)
        blank = rows.observation.new_zeros(BELIEFS_PER_UPDATE, self.size)
        return self.observe(blank, rows.action, rows.observation, torch.ones_like(rows.first))

    def features(self, beliefs: Tensor) -> Tensor:
        """The beliefs as the value networks read them."""
        return beliefs

    def noise(self, beliefs: Tensor) -> Tensor:
        """Fresh noise for one step from each belief."""
        return torch.rand(len(beliefs), self.noise_size, device=beliefs.device)


class TableModel(LatentModel):
    """Its tables change shape with each fit, so they are not torch's buffers."""

    @abstractmethod
    def tables(self) -> dict[str, Array]:
        """All that it has learned."""

    @abstractmethod
    def restore(self, tables: dict[str, Array]) -> None: ...

    def state_dict(self, *args: Any, destination: Any = None, prefix: str = "", **_: Any) -> Any:
        destination = {} if destination is None else destination
        for name, table in self.tables().items():
            destination[prefix + name] = torch.from_numpy(table.copy())
        return destination

    def _load_from_state_dict(self, saved: dict[str, Any], prefix: str, *_: Any) -> None:
        self.restore({name: saved[prefix + name].numpy() for name in self.tables()})


def as_array(tensor: Tensor) -> Array:
    """Tables are filtered on the CPU, whatever the device."""
    return np.ascontiguousarray(tensor.numpy(force=True))
