"""Run a user's functions in Python, from inside kernels, and check all that they return."""

import math
import threading
import weakref
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numba
import numpy as np

from ..core.arrays import Array, Integers
from ..core.jit import compiled
from ..core.routines import Routine
from ..core.spaces import RowFormat
from .generator import StreamBits

START, FIRST_OBSERVATION, STEP, LIKELIHOOD, LOG_LIKELIHOOD, SUCCESS = range(6)
FUNCTIONS = ("start", "first_observation", "step", "likelihood", "log_likelihood", "success")

_interpreters: "weakref.WeakValueDictionary[int, Interpreter]" = weakref.WeakValueDictionary()


class Formats(NamedTuple):
    """What a user's functions take and may return."""

    state: RowFormat
    action: RowFormat
    observation: RowFormat
    reward_range: tuple[float, float]


class _Key(NamedTuple):
    interpreter: int


class _Draws(threading.local):
    def __init__(self) -> None:
        self.bits = StreamBits()
        self.rng = np.random.Generator(self.bits)  # type: ignore[arg-type]


class Interpreter:
    """Calls the user's functions. Kernels reach it by `routine.handle`.

    The routine takes `(function, state, action, other, stream)`, where `function` is an index into
    FUNCTIONS and `other` is the observation, or for `success` the next state.
    """

    def __init__(self, functions: Mapping[str, Callable[..., Any]], formats: Formats) -> None:
        self._functions, self._formats = functions, formats
        self._draws = _Draws()
        self._methods = [getattr(self, f"_{name}") for name in FUNCTIONS]
        _interpreters[id(self)] = self
        self.routine = Routine(_enter_python, _Key(id(self)), int, *[np.int64] * 4)

    def run(
        self, function: int, state: Integers, action: Integers, other: Integers, stream: Integers
    ) -> tuple[float, bool]:
        formats, draws = self._formats, self._draws
        rows = state.view(formats.state.dtype), action.view(formats.action.dtype), other
        if function in (LIKELIHOOD, LOG_LIKELIHOOD, SUCCESS):
            return self._methods[function](*rows), False
        draws.bits.draw_from(stream)
        result = self._methods[function](*rows, draws.rng)
        return result or (0.0, False)

    def _start(self, state: Array, action: Array, other: Integers, rng: Any) -> None:
        drawn = self._functions["start"](rng)
        state[:] = _checked_row(self._formats.state, drawn, lambda: "start(rng)")

    def _first_observation(self, state: Array, action: Array, other: Integers, rng: Any) -> None:
        formats = self._formats
        seen = self._functions["first_observation"](_element(formats.state, state), rng)
        row = _checked_row(
            formats.observation, seen, lambda: f"first_observation({_show(state)}, rng)"
        )
        other.view(row.dtype)[:] = row.astype(formats.observation.space.dtype)

    def _step(self, state: Array, action: Array, other: Integers, rng: Any) -> tuple[float, bool]:
        def asked() -> str:
            return f"step({_show(state)}, {_show(action)}, rng)"

        formats = self._formats
        given = _element(formats.state, state), _element(formats.action, action)
        try:
            result = self._functions["step"](*given, rng)
        except Exception as error:
            error.add_note(f"Raised by {asked()}.")
            raise
        if not isinstance(result, tuple | list) or len(result) != 4:
            raise ValueError(
                f"{asked()} must return next_state, observation, reward, terminated; not {result!r}"
            )
        next_state = _checked_row(formats.state, result[0], asked)
        seen = _checked_row(formats.observation, result[1], asked)
        reward = _checked_number("reward", result[2], *formats.reward_range, asked)
        terminated = checked_flag(result[3], lambda: f"{asked()} as terminated")
        state[:], other.view(seen.dtype)[:] = (
            next_state,
            seen.astype(formats.observation.space.dtype),
        )
        return reward, terminated

    def _log_likelihood(self, state: Array, action: Array, other: Integers) -> float:
        return self._likelihood(state, action, other, "log_likelihood", -math.inf)

    def _likelihood(
        self, state: Array, action: Array, other: Integers, name: str = "likelihood", low: float = 0
    ) -> float:
        formats = self._formats
        seen = other.view(formats.observation.dtype)
        value = self._functions[name](
            _element(formats.action, action),
            _element(formats.state, state),
            _element(formats.observation, seen),
        )
        if isinstance(value, Real) and value == low:
            return low
        return _checked_number(
            name,
            value,
            low,
            math.inf,
            lambda: f"{name}({_show(action)}, {_show(state)}, {_show(seen)})",
        )

    def _success(self, state: Array, action: Array, other: Integers) -> float:
        formats = self._formats
        verdict = self._functions["success"](
            _element(formats.state, state),
            _element(formats.action, action),
            _element(formats.state, other.view(state.dtype)),
        )
        return float(checked_flag(verdict, lambda: "success(state, action, next_state)"))


def checked_flag(value: Any, asked: Callable[[], str]) -> bool:
    """What a user's function returned, if it is true or false."""
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise ValueError(f"{asked()} must return True or False, not {value!r}")
    return bool(value)


def _element(layout: RowFormat, row: Array) -> Any:
    return int(row[0]) if layout.is_scalar else row.copy()


def _show(row: Array) -> str:
    return str(row.item() if len(row) == 1 else row.tolist())


def _checked_row(layout: RowFormat, value: Any, asked: Callable[[], str]) -> Array:
    if type(value) is int and layout.is_scalar and layout.low[0] <= value <= layout.high[0]:
        return np.array([value])
    try:
        array = np.atleast_1d(value)
    except ValueError:
        array = np.zeros(0)
    if array.dtype.kind in "biuf" and array.shape == (layout.width,):
        # A float32 bound holds for a value as the space would store it.
        with np.errstate(all="ignore"):
            stored = array.astype(layout.space.dtype if layout.is_real else np.int64)
        inside = (stored >= layout.low) & (stored <= layout.high)
        if (inside & (np.isfinite(stored) if layout.is_real else stored == array)).all():
            return array.astype(layout.dtype)
    raise ValueError(
        f"{asked()} returned the {layout.name} {value!r}, which is not in {layout.space}"
    )


def _checked_number(
    name: str, value: Any, low: float, high: float, asked: Callable[[], str]
) -> float:
    number = value[()] if isinstance(value, np.ndarray) else value
    if not (isinstance(number, Real | np.bool_) and math.isfinite(number)):
        raise ValueError(f"{asked()} returned the {name} {value!r}, which is not a finite number")
    if not low <= float(number) <= high:
        raise ValueError(f"{asked()} returned the {name} {value}, outside {low} to {high}")
    return float(number)


def _run(interpreter: int, *arguments: Any) -> tuple[float, bool]:
    return _interpreters[interpreter].run(*arguments)


@compiled
def _enter_python(
    key: _Key, function: int, state: Integers, action: Integers, other: Integers, stream: Integers
) -> tuple[float, bool]:
    interpreter = key.interpreter
    with numba.objmode(number="float64", flag="boolean"):
        number, flag = _run(interpreter, function, state, action, other, stream)
    return number, flag
