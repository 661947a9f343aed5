"""A learned recurrent encoder as a state-update function."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from ..core.arrays import Array
from ..core.loading import own_copy

Encoder: TypeAlias = Callable[[Any, Any, Any], Any]


class Latent:
    """The state is whatever `encoder(latent, action, observation)` returns.

    It is called once here, on a sample observation, to find the size of the features.
    """

    def __init__(
        self,
        encoder: Encoder,
        observation_space: Space[Any],
        readout: Callable[[Any], Any] | None = None,
    ) -> None:
        for name, function in (("encoder", encoder), ("readout", readout or len)):
            if not callable(function):
                raise ValueError(f"{name} must be a function, not {function!r}")
        self.encoder, self.readout = encoder, readout
        samples = own_copy(observation_space)
        samples.seed(0)
        self.space = Box(-np.inf, np.inf, self._numbers(self.initial(samples.sample())).shape)

    def initial(self, observation: Any) -> Any:
        return self.update(None, None, observation)

    def update(self, state: Any, action: Any, observation: Any) -> Any:
        return _detached(self.encoder(state, action, observation))

    def features(self, state: Any) -> Array:
        numbers = self._numbers(state)
        if numbers.shape != self.space.shape or not np.isfinite(numbers).all():
            raise ValueError(
                f"the encoder must give {self.space.shape[0]} finite numbers on every step, "
                f"not {numbers!r}"
            )
        return numbers

    def _numbers(self, state: Any) -> Array:
        return _flat(state if self.readout is None else _detached(self.readout(state)))


def _detached(latent: Any) -> Any:
    """A tensor that kept its graph would keep the whole episode's."""
    if type(latent) in (tuple, list):
        return type(latent)(map(_detached, latent))
    return latent.detach() if hasattr(latent, "detach") else latent


def _flat(latent: Any) -> Array:
    if isinstance(latent, tuple | list) and len(latent):
        return np.concatenate([_flat(part) for part in latent])
    numbers = np.asarray(latent.detach().cpu() if hasattr(latent, "cpu") else latent)
    if numbers.dtype.kind not in "biuf" or not numbers.size:
        raise ValueError(f"a latent must be made of numbers, not {latent!r}; or give a readout")
    return numbers.astype(np.float32).ravel()
