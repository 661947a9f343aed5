"""A model's dynamics, linked as routines, and run from Python on batches of rows."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from .arrays import Array, Bools, Floats, Integers, words
from .dynamics import Dynamics
from .jit import compiled, kernel
from .routines import Routine, borrow, call, query
from .spaces import RowFormat


class Simulated(Protocol):
    """What a simulator reads of its model."""

    name: str
    rules: Any
    dynamics: Dynamics
    state_format: RowFormat
    action_format: RowFormat
    observation_format: RowFormat
    compact_format: RowFormat


class Transitions(NamedTuple):
    """The outcomes of a batch of steps."""

    states: Array
    observations: Array
    rewards: Floats
    terminated: Bools


class Simulator:
    """Handles for a model's dynamics, compiled on first use, and batch calls that use them.

    The batch calls take rows that are already known to be valid; see `RowFormat.to_rows`.
    """

    def __init__(self, model: Simulated) -> None:
        self._model = model
        self._routines: dict[str, Routine] = {}
        state, observation = model.state_format.dtype, model.compact_format.dtype
        action = int if model.action_format.is_scalar else np.float64
        stream = record = np.int64
        self._kinds: dict[str, tuple[Any, ...]] = {
            "start": (state, stream),
            "step": (state, action, observation, stream),
            "first_observation": (state, observation, stream),
            "encode": (observation, model.observation_format.space.dtype),
            "likelihood": (action, state, observation),
            "log_likelihood": (action, state, observation),
            "mask": (state, np.int8),
            "open_record": (record, state),
            "judge": (record, action, state, float, int),
        }

    def handle(self, name: str) -> int:
        """The handle of a function of `Dynamics`, or 0 if the model has none."""
        if name not in self._routines:
            function = getattr(self._model.dynamics, name)
            if function is None:
                return 0
            if not hasattr(function, "py_func"):
                from .checked import bounds_checked  # Slow to import, and only for users' rules.

                function = bounds_checked(function)
            self._routines[name] = Routine(function, self._model.rules, *self._kinds[name])
        return self._routines[name].handle

    def start_rows(self, count: int, stream: Integers) -> tuple[Array, Array]:
        """Draw start states and their first observations."""
        states = self._model.state_format.empty(count)
        observations = self._model.compact_format.empty(count)
        handles = self.handle("start"), self.handle("first_observation")
        _start_rows(*handles, words(states), words(observations), stream)
        return states, observations

    def step_rows(self, states: Array, actions: Any, stream: Integers) -> Transitions:
        """Step a copy of each state, by one action for all or one for each."""
        count = len(states)
        steps = Transitions(
            np.array(states, self._model.state_format.dtype, order="C"),
            self._model.compact_format.empty(count),
            np.empty(count),
            np.empty(count, np.bool_),
        )
        _step_rows(
            self.handle("step"),
            words(steps.states),
            self._action_words(actions, count),
            self._model.action_format.is_real,
            words(steps.observations),
            steps.rewards,
            steps.terminated,
            stream,
        )
        return steps

    def likelihood_rows(self, actions: Any, states: Array, observations: Array) -> Floats:
        """The likelihood at each next state, of one observation for all or one for each."""
        return self._weigh("likelihood", actions, states, observations)

    def log_likelihood_rows(self, actions: Any, states: Array, observations: Array) -> Floats:
        """The logarithms of `likelihood_rows`, without underflow where the model states them."""
        if self._model.dynamics.log_likelihood is not None:
            return self._weigh("log_likelihood", actions, states, observations)
        with np.errstate(divide="ignore"):
            return np.log(self.likelihood_rows(actions, states, observations))

    def _weigh(self, rule: str, actions: Any, states: Array, observations: Array) -> Floats:
        model, count = self._model, len(states)
        if model.dynamics.likelihood is None:
            raise ValueError(f"{model.name} states no observation likelihood")
        likelihoods = np.empty(count)
        _likelihood_rows(
            self.handle(rule),
            self._action_words(actions, count),
            model.action_format.is_real,
            _spread(states, model.state_format.dtype, count, model.state_format.width),
            _spread(observations, model.compact_format.dtype, count, model.compact_format.width),
            likelihoods,
        )
        return likelihoods

    def encode_rows(self, observations: Array) -> Array:
        """The elements of the observation space for compact rows, by `Dynamics.encode`."""
        shown = self._model.observation_format
        encoded = np.zeros((len(observations), shown.width), shown.space.dtype)
        _encode_rows(self.handle("encode"), words(observations.copy()), encoded.view(np.uint8))
        return encoded[:, 0] if shown.is_scalar else encoded

    def _action_words(self, actions: Any, count: int) -> Integers:
        layout = self._model.action_format
        return _spread(actions, layout.dtype, count, layout.width)


def _spread(values: Any, dtype: np.dtype[Any], count: int, width: int) -> Integers:
    rows = np.empty((count, width), dtype)
    rows[:] = np.reshape(values, (-1, width))
    return words(rows)


@compiled
def step_by_row(
    step: int,
    state: Integers,
    action: Integers,
    continuous: bool,
    observation: Integers,
    stream: Integers,
) -> tuple[float, bool]:
    """Call a step with an action row, whichever kind of action the model takes."""
    if continuous:
        return call(step, state, action, observation, stream)
    return call(step, state, action[0], observation, stream)


@compiled
def likelihood_by_row(
    likelihood: int, action: Integers, continuous: bool, state: Integers, observation: Integers
) -> float:
    """Call a likelihood with an action row, whichever kind of action the model takes."""
    if continuous:
        return query(likelihood, action, state, observation)
    return query(likelihood, action[0], state, observation)


@kernel
def _start_rows(
    start: int, first_observation: int, states: Integers, observations: Integers, stream: Integers
) -> None:
    states, observations = borrow(states), borrow(observations)
    for i in range(len(states)):
        call(start, states[i], stream)
        call(first_observation, states[i], observations[i], stream)


@kernel
def _step_rows(
    step: int,
    states: Integers,
    actions: Integers,
    continuous: bool,
    observations: Integers,
    rewards: Floats,
    terminated: Bools,
    stream: Integers,
) -> None:
    states, actions, observations = borrow(states), borrow(actions), borrow(observations)
    stream = borrow(stream)
    for i in range(len(states)):
        rewards[i], terminated[i] = step_by_row(
            step, states[i], actions[i], continuous, observations[i], stream
        )


@kernel
def _likelihood_rows(
    likelihood: int,
    actions: Integers,
    continuous: bool,
    states: Integers,
    observations: Integers,
    likelihoods: Floats,
) -> None:
    states, actions, observations = borrow(states), borrow(actions), borrow(observations)
    for i in range(len(states)):
        likelihoods[i] = likelihood_by_row(
            likelihood, actions[i], continuous, states[i], observations[i]
        )


@kernel
def _encode_rows(encode: int, observations: Integers, encoded: Array) -> None:
    observations, encoded = borrow(observations), borrow(encoded)
    for i in range(len(observations)):
        call(encode, observations[i], encoded[i])
