"""Check the actions and observations that model-based state-update functions are given."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike

from ..core.arrays import Array, Floats
from ..core.model import Model
from .protocol import ImpossibleObservationError

MAX_BYTES = 2**31
"""The most memory that a representation may ask for."""

NONE_FAILED = -1
"""What a batch kernel gives in place of the index of an impossible observation."""


class Inputs:
    """Turns one action or observation into what kernels read, quickly where it is an integer."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._action_count = model.action_count or 0
        space = model.observation_space
        plain = isinstance(space, Discrete) and space.start == 0 and not model.dynamics.encode
        self._symbol_count = int(model.observation_format.high[0]) + 1 if plain else 0

    def action(self, action: Any) -> int:
        """The index of a discrete action."""
        if type(action) in _INTEGERS and 0 <= action < self._action_count:
            return int(action)
        return int(self._model.action_format.to_row(action)[0])

    def observation(self, observation: Any) -> Array:
        """The compact row of an observation."""
        if type(observation) in _INTEGERS and 0 <= observation < self._symbol_count:
            return np.array([observation])
        row: Array = self._model.observation_format.to_row(observation)
        if self._model.dynamics.encode is None:
            return row
        return np.array(self._model.decode(row[None])[0], self._model.compact_format.dtype)

    def write_observation(self, observation: Any, row: Array) -> None:
        """Fill a compact row with an observation."""
        if type(observation) in _INTEGERS and 0 <= observation < self._symbol_count:
            row[0] = observation
        else:
            row[:] = self.observation(observation)


_INTEGERS = (int, np.int64)


def impossible(model: Model, action: Any, observation: Array) -> ImpossibleObservationError:
    """The error for a compact observation after an action, or at reset if the action is None."""
    seen = _with_number(model.describe_observation(observation), observation)
    if action is None:
        return ImpossibleObservationError(
            f"{model.name} cannot start with observation {seen}; if episodes start from states "
            "of your choice, give a prior that includes them"
        )
    return ImpossibleObservationError(
        f"observation {seen} is impossible after action "
        f"{_with_number(model.describe_action(action), np.atleast_1d(action))} in {model.name}, "
        "given the history so far and that the episode has not ended"
    )


def read_numbers(values: Any) -> Floats:
    """A new array of floats; an empty one if the values are not numbers."""
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError):
        return np.zeros(0)


def check_distribution(name: str, values: ArrayLike, count: int) -> Floats:
    """The values as an array, if they are `count` probabilities that sum to 1."""
    given = read_numbers(values)
    if given.shape != (count,) or not (given >= 0).all() or abs(given.sum() - 1) > 1e-6:
        raise ValueError(f"{name} must be {count:,} probabilities that sum to 1, not {values!r}")
    return given


def check_state(state: Any, kind: type) -> None:
    """Refuse something that the state-update function did not make."""
    if not isinstance(state, kind):
        raise not_a_state(state)


def not_a_state(state: Any) -> ValueError:
    return ValueError(
        f"{state!r:.80} is not one of this function's states; give what its `initial` or `update` "
        "returned, not its features or a belief"
    )


def check_fits(what: str, size: int, alternative: str) -> None:
    """Refuse a representation that would take too many bytes."""
    if size > MAX_BYTES:
        raise ValueError(f"{what} would need {size / 2**30:,.1f} GiB of memory; {alternative}")


def _with_number(words: str, row: Array) -> str:
    return f"{row[0]} ({words})" if len(row) == 1 and words[:1].isalpha() else words
