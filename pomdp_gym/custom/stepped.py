"""The model that runs a user's step function: by its compiled shortcut, or else in Python."""

import dataclasses
import math
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from ..core.arrays import Array, Integers
from ..core.checked.faithful import Faithful
from ..core.checked.references import References
from ..core.distributions import ModelWarning
from ..core.dynamics import Dynamics
from ..core.jit import compiled
from ..core.model import Model
from ..core.routines import Routine, call
from ..core.simulator import Simulator
from .interpreted import (
    FIRST_OBSERVATION,
    FUNCTIONS,
    LIKELIHOOD,
    LOG_LIKELIHOOD,
    START,
    STEP,
    SUCCESS,
    Formats,
    Interpreter,
)
from .shortcuts import compile_shortcut, refusal

MOST_REPEATS = 100_000
"""The calls of a compiled function that Python may repeat, before it takes over all of them.

Numba does not free the arrays of a call that it abandons, so this bounds that memory.
"""


@dataclasses.dataclass(frozen=True)
class Definition:
    """All that is needed to make a `StepModel` again in another process."""

    functions: Mapping[str, Callable[..., Any]]
    formats: Formats
    blank_observation: Array
    """What is seen at reset, where there is no `first_observation`."""
    settings: Mapping[str, Any]
    """The rest of `Model`'s arguments."""


class _Rules(NamedTuple):
    python: int
    shortcuts: Integers
    """The handle of each of FUNCTIONS, or 0 where Python must run it."""
    blank_observation: Array


class StepModel(Model):
    """A model made by `from_step`.

    Attributes:
        interpreted: the functions that run in Python, by name, each with the reason.
    """

    def __init__(self, definition: Definition, interpreted: Mapping[str, str]) -> None:
        self.interpreted = dict(interpreted)
        self._definition = definition
        self._references: dict[str, References] = {}
        self._compiled: dict[str, Routine] = {}
        self._repeats: Counter[str] = Counter()
        self._functions = functions = dict(definition.functions)
        handles = np.zeros(len(FUNCTIONS), np.int64)
        for name in [name for name in functions if name not in interpreted]:
            references = References()
            try:
                function = references.compile(functions[name], Faithful)
                with warnings.catch_warnings(action="ignore"):
                    self._compiled[name] = compile_shortcut(name, function, definition.formats)
            except Exception as error:  # Numba refuses code with many kinds of exception.
                self.interpreted[name] = refusal(error)
            else:
                if references:
                    self._references[name] = references
                handles[FUNCTIONS.index(name)] = self._compiled[name].handle
                functions[name] = self._repeater(name, References().copy(functions[name]))
        self._interpreter = Interpreter(functions, definition.formats)
        judged, logarithmic = "success" in functions, "log_likelihood" in functions
        likelihood = _likelihood if "likelihood" in functions else None
        super().__init__(
            dynamics=Dynamics(
                start=_start,
                step=_step,
                first_observation=_observe if "first_observation" in functions else _observe_blank,
                likelihood=_exp_log_likelihood if logarithmic else likelihood,
                log_likelihood=_log_likelihood if logarithmic else None,
                open_record=_note_state if judged else None,
                judge=_judge if judged else None,
            ),
            rules=_Rules(self._interpreter.routine.handle, handles, definition.blank_observation),
            record_size=definition.formats.state.width * judged,
            **definition.settings,
        )
        self._simulator = Simulator(self)

    @property
    def simulator(self) -> Simulator:
        self.refresh()
        return self._simulator

    def refresh(self) -> None:
        """Go over to Python if a value that was compiled in as a constant has changed."""
        for name, references in self._references.items():
            if (changed := references.changed()) is not None:
                self._interpret(name, f"{changed} has changed since the model was made")

    def _repeater(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def repeat(*arguments: Any) -> Any:
            self._repeats[name] += 1
            if self._repeats[name] == MOST_REPEATS:
                self._interpret(name, "its compiled form could not be trusted in many calls")
            return function(*arguments)

        return repeat

    def _interpret(self, name: str, reason: str) -> None:
        self._references = {key: each for key, each in self._references.items() if key != name}
        self.rules.shortcuts[FUNCTIONS.index(name)] = 0
        self._functions[name], self.interpreted[name] = self._definition.functions[name], reason
        message = f"{self.name} now runs its {name} slowly, in Python: {reason}"
        warnings.warn(message, ModelWarning, stacklevel=2)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle would only name the functions. A notebook's cannot be imported, and a module's
        # would lose any constant that was set after its import.
        functions = dict(self._definition.functions)
        functions |= {name: References().copy(functions[name]) for name in self._compiled}
        definition = dataclasses.replace(self._definition, functions=functions)
        interpreted = {
            name: why for name, why in self.interpreted.items() if name not in self._compiled
        }
        return _restore, (cloudpickle.dumps(definition), interpreted)


def _restore(definition: bytes, interpreted: Mapping[str, str]) -> StepModel:
    return StepModel(cloudpickle.loads(definition), interpreted)


@compiled
def _as_array(action: Any) -> Array:
    return np.asarray(action).ravel()


@compiled
def _start(rules: _Rules, state: Array, stream: Integers) -> None:
    shortcut, word = rules.shortcuts[START], stream[0]
    if not shortcut or math.isnan(call(shortcut, state, stream)[0]):
        stream[0] = word
        call(rules.python, START, state, stream[:0], stream[:0], stream)


@compiled
def _observe(rules: _Rules, state: Array, observation: Array, stream: Integers) -> None:
    shortcut, word = rules.shortcuts[FIRST_OBSERVATION], stream[0]
    if not shortcut or math.isnan(call(shortcut, state, observation, stream)[0]):
        stream[0] = word
        call(rules.python, FIRST_OBSERVATION, state, stream[:0], observation, stream)


@compiled
def _observe_blank(rules: _Rules, state: Array, observation: Array, stream: Integers) -> None:
    for entry in range(len(observation)):
        observation[entry] = rules.blank_observation[entry]


@compiled
def _step(
    rules: _Rules, state: Array, action: Any, observation: Array, stream: Integers
) -> tuple[float, bool]:
    shortcut, word = rules.shortcuts[STEP], stream[0]
    if shortcut:
        reward, terminated = call(shortcut, state, action, observation, stream)
        if not math.isnan(reward):
            return reward, terminated
        stream[0] = word
    return call(rules.python, STEP, state, _as_array(action), observation, stream)


@compiled
def _weigh(rules: _Rules, function: int, action: Any, state: Array, observation: Array) -> float:
    shortcut = rules.shortcuts[function]
    value = call(shortcut, action, state, observation)[0] if shortcut else math.nan
    if math.isnan(value):
        return call(rules.python, function, state, _as_array(action), observation, state[:0])[0]
    return value


@compiled
def _likelihood(rules: _Rules, action: Any, state: Array, observation: Array) -> float:
    return _weigh(rules, LIKELIHOOD, action, state, observation)


@compiled
def _log_likelihood(rules: _Rules, action: Any, state: Array, observation: Array) -> float:
    return _weigh(rules, LOG_LIKELIHOOD, action, state, observation)


@compiled
def _exp_log_likelihood(rules: _Rules, action: Any, state: Array, observation: Array) -> float:
    return math.exp(_log_likelihood(rules, action, state, observation))


@compiled
def _note_state(rules: _Rules, record: Integers, state: Array) -> None:
    words = state.view(np.int64)
    for entry in range(len(record)):
        record[entry] = words[entry]


@compiled
def _judge(
    rules: _Rules, record: Integers, action: Any, state: Array, reward: float, terminated: bool
) -> bool:
    shortcut = rules.shortcuts[SUCCESS]
    verdict = call(shortcut, record, action, state)[0] if shortcut else math.nan
    if math.isnan(verdict):
        verdict = call(rules.python, SUCCESS, record, _as_array(action), state, state[:0])[0]
    _note_state(rules, record, state)
    return verdict != 0
