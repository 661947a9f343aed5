"""Observations and actions of ordinary spaces, as rows of numbers."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor
from torch.nn import functional

from pomdp_gym.core.arrays import Array, Bools

from ..networks.images import is_image

_MOST_ACTIONS = 1024
_KINDS = ("category", "bit", "real", "image")


class _Leaf(NamedTuple):
    path: tuple[Any, ...]
    kind: str
    space: Any


class ObservationCoder:
    """A row holds an observation's categories, then its bits, its real numbers and its images.

    Its features are the same, with each category one-hot, and without the images.

    Args:
        images: if false, an image counts as real numbers.
        image_shape: the shape of an image with which a flat observation begins.
    """

    def __init__(
        self, space: Space[Any], *, images: bool = True, image_shape: tuple[int, ...] = ()
    ) -> None:
        declared = images and image_shape
        leaves = _flat_image(space, image_shape) if declared else _leaves(space, (), images)
        self._leaves = sorted(leaves, key=lambda leaf: _KINDS.index(leaf.kind))
        parts = {
            kind: [each.space for each in self._leaves if each.kind == kind] for kind in _KINDS
        }
        self.categories = [size for part in parts["category"] for size in _sizes(part)]
        self.bits, self.reals = (sum(map(spaces.flatdim, parts[kind])) for kind in ("bit", "real"))
        self.images = [part.shape for part in parts["image"]]
        self._widths = [len(self.categories), self.bits + self.reals, *map(math.prod, self.images)]
        self.row_size = sum(self._widths)
        self.feature_size = sum(self.categories) + self.bits + self.reals
        if not self.row_size:
            raise ValueError(f"a model cannot be learned from the empty observation space {space}")

    @property
    def symbols(self) -> int | None:
        """The number of observations, if each is a single category."""
        return self.categories[0] if self.row_size == len(self.categories) == 1 else None

    def rows(self, batch: Any) -> Array:
        columns = []
        for leaf in self._leaves:
            part = batch
            for key in leaf.path:
                part = part[key]
            part = np.asarray(part)
            if leaf.kind == "category":
                part = part - leaf.space.start
            columns.append(part.reshape(len(part), -1))
        rows = np.concatenate(columns, axis=1, dtype=np.float32)
        if rows.shape[1] != self.row_size:
            raise ValueError(f"an observation holds {self.row_size} numbers, not {rows.shape[1]}")
        symbols = rows[:, : len(self.categories)]
        if not np.isfinite(rows).all() or ((symbols < 0) | (symbols >= self.categories)).any():
            raise ValueError("an observation is not finite, or lies outside the observation space")
        return rows

    def features(self, rows: Tensor) -> Tensor:
        symbols, numbers, *_ = torch.split(rows, self._widths, -1)
        one_hots = map(functional.one_hot, symbols.long().unbind(-1), self.categories)
        return torch.cat([*one_hots, numbers], -1)

    def pixels(self, rows: Tensor) -> tuple[Tensor, ...]:
        """Each image, still flat."""
        return torch.split(rows, self._widths, -1)[2:]

    def split(self, features: Tensor) -> tuple[Tensor, ...]:
        """Each category, then the bits, and then the reals."""
        return torch.split(features, [*self.categories, self.bits, self.reals], -1)


class ActionCoder:
    """A discrete action is an index, and a continuous one a point of [−1, 1]ⁿ.

    Attributes:
        count: the number of actions, or 0 if they are continuous.
        size: the length of an action's features.
    """

    def __init__(self, space: Space[Any]) -> None:
        self._space: Any = space
        self.count = 0
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            self._sizes = _sizes(space)
            self._start = getattr(space, "start", 0)
            self.size = self.count = math.prod(self._sizes)
            if self.count > _MOST_ACTIONS:
                raise ValueError(
                    f"a learned model takes at most {_MOST_ACTIONS} actions, not {space}"
                )
        elif isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.is_bounded():
            self.size = math.prod(space.shape)
        else:
            raise ValueError(
                "a learned model needs Discrete, MultiDiscrete or MultiBinary actions, "
                f"or a bounded Box of floats, not {space}"
            )

    def blank(self, count: int) -> Array:
        """Stands for the action before a reset."""
        return np.zeros(count, np.int64) if self.count else np.zeros((count, self.size), np.float32)

    def random(self, count: int) -> Tensor:
        if self.count:
            return torch.randint(self.count, (count,))
        return 2 * torch.rand(count, self.size) - 1

    def features(self, actions: Tensor) -> Tensor:
        return functional.one_hot(actions, self.count).float() if self.count else actions

    def allowed(self, masks: Any) -> Bools:
        """[batch, action] From masks with a flag for each value of each part of an action."""
        flags = np.asarray(np.hstack(masks) if isinstance(masks, tuple) else masks, bool)
        if flags.shape[1:] != (sum(self._sizes),):
            raise ValueError(f"a mask for {self._space} holds {sum(self._sizes)} flags")
        values = np.stack(np.unravel_index(np.arange(self.count), self._sizes), -1)
        return np.asarray(flags[:, values + np.cumsum([0, *self._sizes[:-1]])].all(-1))

    def to_space(self, actions: Array) -> Array:
        space, shape = self._space, (len(actions), *self._space.shape)
        if self.count:
            chosen = np.stack(np.unravel_index(actions, self._sizes), -1).reshape(shape)
            return np.asarray(chosen + self._start, space.dtype)
        points = space.low + (actions.reshape(shape) + 1) / 2 * (space.high - space.low)
        return np.asarray(points.clip(space.low, space.high), space.dtype)

    def from_space(self, actions: Any) -> Array:
        space, actions = self._space, np.asarray(actions)
        if self.count:
            parts = (actions - self._start).reshape(len(actions), -1).T
            if parts.dtype.kind not in "iu" or ((parts.T < 0) | (self._sizes <= parts.T)).any():
                raise ValueError(f"action {actions[0]} is not in {space}")
            return np.asarray(np.ravel_multi_index(tuple(parts), self._sizes), np.int64)
        width = np.where(space.high > space.low, space.high - space.low, 1)
        points = 2 * (actions - space.low) / width - 1
        return np.asarray(points.reshape(len(actions), self.size), np.float32)


def _leaves(space: Space[Any], path: tuple[Any, ...], images: bool) -> Iterator[_Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from _leaves(part, (*path, key), images)
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        yield _Leaf(path, "category", space)
    elif isinstance(space, spaces.MultiBinary):
        yield _Leaf(path, "bit", space)
    elif images and is_image(space):
        yield _Leaf(path, "image", space)
    elif isinstance(space, spaces.Box):
        yield _Leaf(path, "bit" if space.dtype == np.bool_ else "real", space)
    else:
        raise ValueError(
            f"a model cannot be learned from {type(space).__name__} observations; allowed: "
            "Discrete, MultiDiscrete, MultiBinary, Box, and a Tuple or Dict of those"
        )


def _flat_image(space: Any, shape: tuple[int, ...]) -> Iterator[_Leaf]:
    size, is_bits = math.prod(shape), isinstance(space, spaces.MultiBinary)
    is_flat = (is_bits or isinstance(space, spaces.Box)) and len(space.shape) == 1
    if len(shape) not in (2, 3) or not is_flat or space.shape[0] < size:
        raise ValueError(f"an observation in {space} cannot begin with an image of shape {shape}")
    yield _Leaf((np.s_[:, :size],), "image", spaces.Box(0, 1, shape))
    rest = spaces.Box(0, 1, (space.shape[0] - size,))
    yield _Leaf((np.s_[:, size:],), "bit" if is_bits else "real", rest)


def _sizes(space: Any) -> list[int]:
    if isinstance(space, spaces.MultiBinary):
        return [2] * math.prod(space.shape)
    return [int(size) for size in np.ravel(space.nvec if space.shape else space.n)]
