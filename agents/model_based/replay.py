"""All that a batch of environments has shown, in order of time."""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from pomdp_gym.core.arrays import Array

T = TypeVar("T")


class Rows(NamedTuple, Generic[T]):
    """Each field is [time, environment, ...]. A row ends on its observation."""

    observation: T
    action: T
    """What led to the observation."""
    reward: T
    terminated: T
    first: T
    """Whether the observation came at a reset, so that the fields above it mean nothing."""


class Slices(NamedTuple):
    """Stretches of replay, which may run across the end of an episode."""

    rows: Rows[Tensor]
    memory: Tensor
    """The model's recurrent state after the first row, as it was last computed."""
    times: Array
    lanes: Array

    def onward(self) -> "Slices":
        """Without the first row, so that the memory comes before the slice."""
        rows = Rows(*(column[1:] for column in self.rows))
        return self._replace(rows=rows, times=self.times[1:])


class Replay:
    """When it is full, the older half is dropped."""

    def __init__(self, capacity: int, memory_size: int) -> None:
        self.length = 0
        self._capacity = capacity
        self._memory_size = memory_size
        self._columns: list[Array] = []

    @property
    def rows(self) -> Rows[Array]:
        return Rows(*(column[: self.length] for column in self._columns[:-1]))

    @property
    def memories(self) -> Array:
        """The recurrent state after each row."""
        return self._columns[-1][: self.length]

    def add(self, row: Rows[Array], memory: Array) -> None:
        values = [*row, memory[:, : self._memory_size].astype(np.float16)]
        if not self._columns:
            self._columns = [np.zeros((1, *value.shape), value.dtype) for value in values]
        if self.length == len(self._columns[0]):
            if self.length >= self._capacity:
                self.length //= 2
                self._columns = [column[-self.length :] for column in self._columns]
            room = min(self.length, self._capacity - self.length)
            self._columns = [np.concatenate([column, column[:room]]) for column in self._columns]
        for column, value in zip(self._columns, values, strict=True):
            column[self.length] = value
        self.length += 1

    def restore(self, rows: Rows[Array]) -> None:
        """Hold these rows, with blank memories."""
        self.length = len(rows.first)
        self._columns = [*rows, np.zeros((*rows.first.shape, self._memory_size), np.float16)]

    def sample(self, count: int, length: int) -> Slices:
        length = min(length, self.length)
        # Starts past either end are moved inside, or the newest rows would seldom be drawn.
        starts = (torch.randint(self.length, (count,)).numpy() - length // 2).clip(
            0, self.length - length
        )
        times = starts + np.arange(length)[:, None]
        lanes = torch.randint(self.rows.first.shape[1], (count,)).numpy()
        rows = as_tensors(Rows(*(column[times, lanes] for column in self.rows)))
        memory = torch.as_tensor(self.memories[starts, lanes], dtype=torch.float32)
        return Slices(rows, memory, times, lanes)

    def refresh(self, slices: Slices, memories: Tensor) -> None:
        """Keep the recurrent states that followed each row of some slices."""
        kept = memories[..., : self._memory_size].detach().half()
        self.memories[slices.times, slices.lanes] = kept.numpy()


def as_tensors(rows: Rows[Any]) -> Rows[Tensor]:
    return Rows(*(torch.as_tensor(column) for column in rows))
