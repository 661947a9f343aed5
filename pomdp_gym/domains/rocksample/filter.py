"""RockSample's exact belief: the rover's cell is known, and the rocks stay independent."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from ...core.arrays import Array, Floats, Integers
from ...core.jit import compiled, kernel
from ...core.routines import Routine, borrow, call, query
from ...memory.inputs import NONE_FAILED, Inputs, impossible, not_a_state, read_numbers
from ..compass import EAST, STEP_X, STEP_Y
from .model import (
    FIRST_CHECK,
    FIRST_ROCK,
    GOOD,
    NO_READING,
    NO_ROCK,
    READING,
    SAMPLE,
    SEEN_X,
    SEEN_Y,
    RockSample,
    Rules,
    X,
    Y,
)

_BITS = np.dtype(np.int8)


class RockBelief(NamedTuple):
    """The rover's cell, and the probability that each rock is good."""

    cell: Integers
    good: Floats

    def marginal(self, entry: int, size: int) -> Floats:
        shares = np.zeros(size)
        if entry < FIRST_ROCK:
            shares[self.cell[entry]] = 1.0
        else:
            shares[:2] = 1 - self.good[entry - FIRST_ROCK], self.good[entry - FIRST_ROCK]
        return shares

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        rows = np.empty((count, FIRST_ROCK + len(self.good)), np.int64)
        rows[:, :FIRST_ROCK] = self.cell
        rows[:, FIRST_ROCK:] = rng.random((count, len(self.good))) < self.good
        return rows


class RockSampleFilter:
    """The state is x, y and each rock's log odds of being good, which never round to certainty.

    The features are one-hot x, one-hot y and the probability that each rock is good.

    Args:
        prior: the probability that each rock is good at the start.
    """

    def __init__(self, model: RockSample, prior: ArrayLike | None = None) -> None:
        self.model = model
        self._inputs = Inputs(model)
        rocks = len(model.layout.rocks)
        good = (
            np.full(rocks, model.rules.good_probability) if prior is None else read_numbers(prior)
        )
        if good.shape != (rocks,) or not ((good >= 0) & (good <= 1)).all():
            raise ValueError(
                f"prior must be the probability that each of {rocks} rocks is good, not {prior!r}; "
                "ExactFilter takes a prior over whole states"
            )
        self._start = np.concatenate([model.layout.start, logit(good)])
        self._shape, self._length = model.observation_space.shape, len(self._start)
        self._width = 2 * model.size + rocks
        self.space = Box(0, 1, (self._width,), np.float32)

    def initial(self, observation: Any) -> Floats:
        state: Floats = self._first_states(self._inputs.observation(observation)[None])[0]
        return state

    def update(self, state: Floats, action: Any, observation: Any) -> Floats:
        action, bits = self._inputs.action(action), observation
        if type(bits) is not np.ndarray or bits.dtype is not _BITS or bits.shape != self._shape:
            bits = self.model.observation_format.to_row(observation).astype(_BITS)
        if len(state) != self._length:
            raise not_a_state(state)
        after = state.copy()
        if not _update_one(self._routines[0].handle, after, action, bits.copy()):
            raise impossible(self.model, action, self._inputs.observation(observation))
        return after

    def features(self, state: Floats) -> Array:
        shown = np.zeros(self._width, np.float32)
        _show_one(self._routines[1].handle, state, shown)
        return shown

    def belief(self, state: Floats) -> RockBelief:
        return RockBelief(state[:FIRST_ROCK].astype(np.int64), expit(state[FIRST_ROCK:]))

    def batch(self, count: int) -> "_RockBatch":
        return _RockBatch(self, count)

    def _first_states(self, observations: Integers) -> Floats:
        for observation in observations[observations[:, READING] != NO_READING]:
            raise impossible(self.model, None, observation)
        states = np.tile(self._start, (len(observations), 1))
        states[:, X], states[:, Y] = observations[:, SEEN_X], observations[:, SEEN_Y]
        return states

    @cached_property
    def _routines(self) -> tuple[Routine, Routine]:
        rules = self.model.rules
        return (
            Routine(_bayes_rule, rules, np.float64, int, np.int8),
            Routine(_show, rules, np.float64, np.float32),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_routines"}


class _RockBatch:
    def __init__(self, owner: RockSampleFilter, count: int) -> None:
        self._owner = owner
        self._states = np.tile(owner._start, (count, 1))

    def restart(self, which: Integers, observations: Any) -> None:
        seen = self._owner.model.decode(np.asarray(observations)[which])
        self._states[which] = self._owner._first_states(seen)

    def advance(self, which: Integers, actions: Any, observations: Any) -> None:
        model, count = self._owner.model, len(self._states)
        taken = model.action_format.to_rows(actions, count)[:, 0].copy()
        bits = np.array(observations, order="C")
        if bits.dtype != _BITS or bits.shape != (count, model.observation_format.width):
            bits = model.observation_format.to_rows(observations, count).astype(_BITS)
        i = _update_many(self._owner._routines[0].handle, self._states, which, taken, bits)
        if i != NONE_FAILED:
            raise impossible(model, taken[i], model.decode(bits[i : i + 1])[0])

    def features(self, which: Integers) -> Array:
        shown = np.zeros((len(which), self._owner._width), np.float32)
        _show_many(self._owner._routines[1].handle, self._states[which], shown)
        return shown

    def state(self, index: int) -> Floats:
        state: Floats = self._states[index].copy()
        return state


@compiled
def _is_valid(rules: Rules, state: Floats) -> bool:
    if len(state) != FIRST_ROCK + rules.accuracy.shape[2]:
        return False
    return bool(0 <= state[X] < rules.size and 0 <= state[Y] < rules.size)


@compiled
def _bayes_rule(rules: Rules, state: Floats, action: int, bits: Array) -> bool:
    """Update a state in place from an encoded observation; say whether that was possible."""
    if not _is_valid(rules, state):
        return False
    x, y, reading = int(state[X]), int(state[Y]), NO_READING
    if action < SAMPLE:
        if 0 <= x + STEP_X[action] < rules.size and 0 <= y + STEP_Y[action] < rules.size:
            x, y = x + STEP_X[action], y + STEP_Y[action]
        elif action == EAST:
            return False
        state[X], state[Y] = x, y
    elif action == SAMPLE:
        if rules.rock_at[x, y] != NO_ROCK:
            state[FIRST_ROCK + rules.rock_at[x, y]] = -math.inf
    else:
        rock, reading = action - FIRST_CHECK, int(bits[2 * rules.size + GOOD] == 1)
        accuracy = rules.accuracy[x, y, rock]
        evidence = math.log(accuracy / (1 - accuracy))
        state[FIRST_ROCK + rock] += evidence if reading == GOOD else -evidence
        # Certain of one thing, and told the other by a perfect check.
        if math.isnan(state[FIRST_ROCK + rock]):
            return False
    mismatches = 0
    for bit in range(len(bits)):
        expected = (bit == x) | (bit == rules.size + y) | (bit == 2 * rules.size + reading)
        mismatches += bits[bit] != expected
    return mismatches == 0


@compiled
def _show(rules: Rules, state: Floats, shown: Array) -> None:
    if _is_valid(rules, state):
        shown[int(state[X])] = shown[rules.size + int(state[Y])] = 1
        for rock in range(len(state) - FIRST_ROCK):
            shown[2 * rules.size + rock] = 1 / (1 + math.exp(-state[FIRST_ROCK + rock]))


@kernel
def _update_one(bayes_rule: int, state: Floats, action: int, bits: Array) -> bool:
    return query(bayes_rule, state, action, bits) != 0.0


@kernel
def _update_many(
    bayes_rule: int, states: Floats, which: Integers, actions: Integers, bits: Array
) -> int:
    states, bits = borrow(states), borrow(bits)
    for i in which:
        if query(bayes_rule, states[i], actions[i], bits[i]) == 0.0:
            return int(i)
    return NONE_FAILED


@kernel
def _show_one(show: int, state: Floats, shown: Array) -> None:
    call(show, state, shown)


@kernel
def _show_many(show: int, states: Floats, shown: Array) -> None:
    states, shown = borrow(states), borrow(shown)
    for i in range(len(states)):
        call(show, states[i], shown[i])
