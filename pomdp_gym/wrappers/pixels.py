"""An observation as a small image of tiles, which depends on that observation alone."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from ..core.arrays import Array, Floats
from ..core.checks import check_integer

MAX_SIZE = 1024

# Each channel runs from dark to bright this many times, so green and blue add a real's fine digits.
_SWEEPS = np.array([1, 15, 255])


class Tiled:
    """Lights one tile for each category or bit, and shades one for each real number."""

    def __init__(self, space: Space[Any], size: int) -> None:
        size = check_integer("size", size, 1, MAX_SIZE)
        self._source = space
        if isinstance(space, Discrete | MultiDiscrete):
            counts = np.ravel(space.n if isinstance(space, Discrete) else space.nvec)
            self._first_tile = np.cumsum(counts) - counts - np.ravel(space.start)
            self._tiles = int(counts.sum())
        elif isinstance(space, Box | MultiBinary):
            self._tiles = math.prod(space.shape)
        else:
            raise ValueError(f"PixelObservation cannot draw {space}; flatten it first")
        side = math.isqrt(self._tiles - 1) + 1
        if side > size:
            raise ValueError(f"size must be at least {side} to show all of {space}, not {size}")
        place = np.arange(size) * side // size
        self._tile_at = np.minimum(place[:, None] * side + place, self._tiles)
        self.space: Space[Any] = Box(0, 255, (size, size, 3), np.uint8)

    def read(self, observation: Any, rng: np.random.Generator) -> Array:
        values = np.asarray(observation)
        batch = values.shape[: values.ndim - len(self._source.shape or ())]
        levels = self._levels(values.reshape(math.prod(batch), -1))
        brightness = 1 - abs(1 - levels[:, :, None] * _SWEEPS % 2)
        colours = np.pad(np.round(255 * brightness).astype(np.uint8), [(0, 0), (0, 1), (0, 0)])
        images: Array = colours.take(self._tile_at, axis=1)
        return images.reshape(*batch, *images.shape[1:])

    def _levels(self, rows: Array) -> Floats:
        """[observation, tile] From 0 to 1."""
        if isinstance(self._source, MultiBinary):
            return rows.astype(np.float64)
        if isinstance(self._source, Box):
            # Squashed, so that wide or missing bounds still leave small numbers apart.
            low, high, values = (
                np.arctan(np.arcsinh(np.asarray(each, np.float64)))
                for each in (self._source.low.ravel(), self._source.high.ravel(), rows)
            )
            return np.asarray(np.clip((values - low) / np.where(high > low, high - low, 1), 0, 1))
        levels = np.zeros((len(rows), self._tiles))
        np.put_along_axis(levels, rows + self._first_tile, 1.0, axis=1)
        return levels
