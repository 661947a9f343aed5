"""Compiled shortcuts for a user's functions.

A shortcut changes nothing unless all is well. If the function raises, or a guard in it fails, or it
returns something outside its spaces, the shortcut gives NaN. Python then repeats the call with the
same draws, and gives its own result, or raises its own error.
"""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from ..core.arrays import Array, Integers
from ..core.jit import compiled
from ..core.routines import Routine
from ..core.spaces import RowFormat
from .generator import BitSource, bit_source, generator_on
from .interpreted import Formats


class _Bounds(NamedTuple):
    low: Array
    high: Array
    is_float32: bool


class _Checks(NamedTuple):
    state: _Bounds
    observation: _Bounds
    lowest_reward: float
    highest_reward: float
    bits: BitSource


def compile_shortcut(name: str, user: Any, formats: Formats) -> Routine:
    """The routine for one of a user's compiled functions. Raises whatever numba does."""
    state_of, observation_of = map(_reader, (formats.state, formats.observation))
    lowest_likelihood = -math.inf if name == "log_likelihood" else 0.0
    action_of = _same if formats.action.is_scalar else _copy

    def start(checks: _Checks, state: Array, stream: Integers) -> tuple[float, bool]:
        drawn = _as_row(user(generator_on(checks.bits, stream)))
        if not _fits(drawn, checks.state):
            return math.nan, False
        _store(drawn, state, False)
        return 0.0, False

    def first_observation(
        checks: _Checks, state: Array, observation: Array, stream: Integers
    ) -> tuple[float, bool]:
        seen = _as_row(user(state_of(state), generator_on(checks.bits, stream)))
        if not _fits(seen, checks.observation):
            return math.nan, False
        _store(seen, observation, checks.observation.is_float32)
        return 0.0, False

    def step(
        checks: _Checks, state: Array, action: Any, observation: Array, stream: Integers
    ) -> tuple[float, bool]:
        rng = generator_on(checks.bits, stream)
        moved, sensed, reward, terminated = user(state_of(state), action_of(action), rng)
        next_state, seen = _as_row(moved), _as_row(sensed)
        paid = math.isfinite(reward) and checks.lowest_reward <= reward <= checks.highest_reward
        inside = _fits(next_state, checks.state) and _fits(seen, checks.observation)
        if not (paid and inside and _is_flag(terminated)):
            return math.nan, False
        _store(next_state, state, False)
        _store(seen, observation, checks.observation.is_float32)
        return float(reward), bool(terminated)

    def likelihood(
        checks: _Checks, action: Any, state: Array, observation: Array
    ) -> tuple[float, bool]:
        value = float(user(action_of(action), state_of(state), observation_of(observation)))
        return value if lowest_likelihood <= value < math.inf else math.nan, False

    def success(checks: _Checks, state: Array, action: Any, after: Array) -> tuple[float, bool]:
        verdict = user(state_of(state), action_of(action), state_of(after))
        return 1.0 * verdict if _is_flag(verdict) else math.nan, False

    state, observation, stream = formats.state.dtype, formats.observation.dtype, np.int64
    action = int if formats.action.is_scalar else np.float64
    shortcuts: dict[str, tuple[Any, ...]] = {
        "start": (start, state, stream),
        "first_observation": (first_observation, state, observation, stream),
        "step": (step, state, action, observation, stream),
        "likelihood": (likelihood, action, state, observation),
        "log_likelihood": (likelihood, action, state, observation),
        "success": (success, state, action, state),
    }
    shortcut, *kinds = shortcuts[name]
    bounds = _bounds(formats.state), _bounds(formats.observation)
    return Routine(
        _guarded(shortcut), _Checks(*bounds, *formats.reward_range, bit_source()), *kinds
    )


def _guarded(shortcut: Callable[..., tuple[float, bool]]) -> Any:
    attempt = compiled(shortcut)

    def guarded(*arguments: Any) -> tuple[float, bool]:
        try:
            result: tuple[float, bool] = attempt(*arguments)
        except Exception:
            result = math.nan, False
        return result

    # It holds a user's code, so it must not pass for one of our own and enter the disk cache.
    guarded.__module__ = "user"
    return compiled(guarded)


def refusal(error: Exception) -> str:
    """The gist of numba's long message about code that it cannot compile, and where that is."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    specific = re.search(r"(Untyped global name|Unknown attribute|Use of unsupported).*", text)
    lines = (line.strip() for line in text.splitlines())
    general = next((line for line in lines if line and not line.startswith("Failed in")), "")
    place = re.search(r'File "([^"]+)", line (\d+)', text)
    reason = (specific.group() if specific else general or type(error).__name__)[:200].rstrip(":.")
    return f"{reason} ({place[1]}, line {place[2]})" if place else reason


def _bounds(layout: RowFormat) -> _Bounds:
    low, high = (np.array(bound, layout.dtype) for bound in (layout.low, layout.high))
    return _Bounds(low, high, layout.space.dtype == np.float32)


def _reader(layout: RowFormat) -> Callable[[Any], Any]:
    return _first if layout.is_scalar else _copy


@compiled
def _first(row: Array) -> Any:
    return row[0]


@compiled
def _copy(row: Array) -> Array:
    return row.copy()


@compiled
def _same(action: int) -> int:
    return action


@compiled
def _is_flag(value: Any) -> bool:
    return bool(value | 1 == 1)


@compiled
def _fits(row: Any, bounds: _Bounds) -> bool:
    if len(row) != len(bounds.low):
        return False
    for entry in range(len(row)):
        value = float(np.float32(row[entry])) if bounds.is_float32 else row[entry]
        whole = bounds.low.dtype.kind == "f" or value == math.floor(value)
        if not (
            math.isfinite(value) and whole and bounds.low[entry] <= value <= bounds.high[entry]
        ):
            return False
    return True


@compiled
def _store(row: Any, target: Array, as_float32: bool) -> None:
    for entry in range(len(target)):
        target[entry] = row[entry]
        if as_float32:
            target[entry] = np.float32(row[entry])


def _as_row(value: Any) -> Any:
    """In compiled code, a number, tuple, list or array as something to index."""
    raise NotImplementedError


def _type_as_row(value):  # type: ignore[no-untyped-def]
    if isinstance(value, types.Number | types.Boolean):
        return lambda value: (value,)
    if isinstance(value, types.Tuple):
        return lambda value: np.array(value)
    return lambda value: value


overload(_as_row)(_type_as_row)
