"""EM for hidden Markov models with hundreds of states, of which a belief holds only a few.

`em` keeps every state in every pass, and suits tens of them. Here the passes skip the states that
a belief has ruled out, and an observation may have hundreds of parts.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Bools, Integers
from ..core.jit import compiled, vector_kernel
from .em import Steps

NEGLIGIBLE = 1e-5
"""A state less likely than this is dropped from a belief."""
# Floors that keep every history possible, and float32 products clear of underflow.
_LEAST_PROBABILITY, _LEAST_LOG_LIKELIHOOD = 1e-8, -25.0
_PRIOR_COUNT, _SENSOR_PRIOR_COUNT = 0.02, 0.3
_ITERATIONS, _PATIENCE, _TOLERANCE_PER_ROW = 40, 12, 3e-5
_SEED_WEIGHT, _NOISE = 0.7, 0.5
_MIXING = (0.0, 0.3)
_SEEDED_STATES = (64, 160)
_ROWS_PER_STATE, _MOST_ALIKE = 40, 8
_MOST_STATES_WITH_ACTION_SENSORS = 32
# In held-out log-likelihood: what more states must gain.
_REAL_GAIN = 2.0


class HMM(NamedTuple):
    """Probabilities, or expected counts, in float32."""

    start: Array
    """[state]"""
    outcome: Array
    """[action, state, outcome]"""
    transition: Array
    """[action, state, next state] Given that the episode goes on."""
    sensor: Array
    """[context, value, next state] The values of an observation's parts, one part after another.

    The last context is a reset. Before it is one for each action, or a single one for them all.
    """

    @property
    def states(self) -> int:
        return len(self.start)

    def contexts(self, actions: Integers, first: Bools) -> Integers:
        resets = len(self.sensor) - 1
        return np.where(first, resets, actions % resets)


class History:
    """Steps that are indexed for the forward–backward algorithm.

    Args:
        sizes: the number of values of each part of an observation.
    """

    def __init__(self, steps: Steps, sizes: Sequence[int], actions: int, outcomes: int) -> None:
        self.steps, self.actions, self.outcomes = steps, actions, outcomes
        self.bounds = np.append(np.flatnonzero(steps.first), len(steps.first))
        self.sizes, self.offsets = np.array(sizes), np.cumsum([0, *sizes[:-1]])
        packed = np.ascontiguousarray(steps.readings, np.min_scalar_type(max(sizes)))
        keys = packed.view(f"V{packed.strides[0]}")[:, 0]
        _, rows, self.observation = np.unique(keys, return_index=True, return_inverse=True)
        self.distinct = steps.readings[rows]
        """[observation, part]"""
        self._indexed: dict[int, tuple[Integers, sparse.csr_array]] = {}

    def one_hot(self, readings: Integers, contexts: Integers, count: int) -> sparse.csr_array:
        """[row, context · value]"""
        columns = (readings + self.offsets + self.sizes.sum() * contexts[:, None]).ravel()
        entries = (
            np.ones(len(columns), np.float32),
            columns,
            np.arange(len(readings) + 1) * len(self.sizes),
        )
        return sparse.csr_array(entries, (len(readings), count * self.sizes.sum()))

    def log_likelihoods(self, model: HMM) -> Array:
        """[row] That of each outcome and observation, given those before it."""
        return self._sweep(model, False)[1]

    def iterate(self, model: HMM) -> tuple[HMM, float]:
        """One iteration of EM, and the log-likelihood before it."""
        counts, likelihoods = self._sweep(model, True)
        return self.maximize(counts), float(likelihoods.sum())

    def maximize(self, counts: HMM) -> HMM:
        """The M-step. A state with little data is like the others, and goes nowhere or anywhere."""
        start, outcome, transition, sensor = counts
        staying = np.eye(counts.states, dtype=np.float32) + 1 / counts.states
        usual = _normalized(outcome.sum(1, keepdims=True) + _PRIOR_COUNT)
        pooled = self.by_part(sensor.sum(2, keepdims=True) + _PRIOR_COUNT)
        return HMM(
            _normalized(start + _PRIOR_COUNT / counts.states),
            _normalized(outcome + _PRIOR_COUNT * usual),
            _normalized(transition + _PRIOR_COUNT / 2 * staying),
            self.by_part(sensor + _SENSOR_PRIOR_COUNT * pooled),
        )

    def by_part(self, sensor: Array) -> Array:
        """Normalised over the values of each part."""
        totals = np.add.reduceat(sensor, self.offsets, axis=1).repeat(self.sizes, axis=1)
        return np.asarray(sensor / totals, np.float32)

    def _sweep(self, model: HMM, backward: bool) -> tuple[HMM, Array]:
        first, action, outcome, _ = self.steps
        count = len(model.sensor)
        if count not in self._indexed:
            # Observations repeat, so each has its likelihoods worked out only once.
            pairs = self.observation * count + model.contexts(action, first)
            kinds, kind = np.unique(pairs, return_inverse=True)
            one_hot = self.one_hot(self.distinct[kinds // count], kinds % count, count)
            self._indexed[count] = kind, one_hot
        kind, one_hot = self._indexed[count]
        seen, peaks = relative_likelihoods(one_hot @ np.log(model.sensor).reshape(-1, model.states))
        tables = model._replace(sensor=seen)
        counts, scales = HMM(*map(np.zeros_like, tables)), np.empty(len(first), np.float32)
        _forward_backward(self.bounds, (action, outcome, kind), tables, backward, scales, counts)
        if backward:
            sensor = (one_hot.T @ counts.sensor).reshape(model.sensor.shape)
            counts = counts._replace(transition=counts.transition * model.transition, sensor=sensor)
        return counts, np.log(scales, dtype=np.float64) + peaks[kind] * (first | (outcome % 2 == 0))


class Scored(NamedTuple):
    model: HMM
    score: float
    """The log-likelihood of the rows, by their weights."""


class StateSearch:
    """Chooses a model, and its number of states, by the likelihood of rows that it never saw.

    Args:
        whole: the training rows, and the rest of their episodes and any others.
        weights: of each row of `whole` in a score; 1 or True for those held out.
    """

    def __init__(
        self, train: History, whole: History, weights: Array, most: int, rng: np.random.Generator
    ) -> None:
        self.train, self.whole, self.weights, self.rng = train, whole, weights, rng
        self.most = min(most, max(len(train.observation) // _ROWS_PER_STATE, 2))

    def from_scratch(self) -> Iterator[Scored]:
        """The best of each way to start, as no one of them suits every problem."""
        observations = len(self.train.distinct)
        if observations <= _SEEDED_STATES[0]:
            # A few hidden facts, which actions sense; then places, to which doubling adds facts.
            single = self.seeded(1, contexts=self.train.actions + 1)
            yield self.grown(single, min(self.most, _MOST_STATES_WITH_ACTION_SENSORS))
            yield self.grown(self.seeded(min(observations, self.most)), self.most)
        # Many places that look alike. With too many alike, beliefs are dense and EM is slow.
        for states in sorted({min(size, self.most) for size in _SEEDED_STATES}):
            if states <= _MOST_ALIKE * observations:
                yield self.fit(self.seeded(states))

    def grown(self, start: HMM, most: int) -> Scored:
        """The fit from a start, with its states doubled for as long as that helps."""
        best = self.fit(start)
        while best.model.states < most:
            states = min(2 * best.model.states, most)
            larger = best_of(
                [best, *(self.fit(self.split(best.model, states, m)) for m in _MIXING)]
            )
            if larger is best:
                break
            best = larger
        return best

    def fit(self, start: HMM, iterations: int = _ITERATIONS) -> Scored:
        model = refine(self.train, start, iterations)
        return Scored(model, float(self.whole.log_likelihoods(model) @ self.weights))

    def seeded(self, states: int, contexts: int = 2) -> HMM:
        """Each state starts from a real observation: a different one, while any are left."""
        train = self.train
        weights = _normalized(np.bincount(train.observation) ** 0.5).astype(float)
        weights /= weights.sum()
        once = self.rng.choice(len(weights), min(states, len(weights)), False, weights)
        seeds = np.append(once, self.rng.choice(len(weights), states - len(once), True, weights))
        own = train.one_hot(train.distinct[seeds], np.zeros(states, int), 1).toarray().T
        sensor = _SEED_WEIGHT * own + (1 - _SEED_WEIGHT) * train.by_part(
            own.sum(1)[None, :, None] + 1
        )
        return HMM(
            _normalized(np.ones(states)),
            _normalized(np.ones((train.actions, states, train.outcomes))),
            _normalized(self.rng.lognormal(0, 2 * _NOISE, (train.actions, states, states))),
            train.by_part(sensor.repeat(contexts, 0)),
        )

    def split(self, old: HMM, states: int, mixing: float) -> HMM:
        """Disturbed copies of the states. Copies that do not mix can hold a memory."""
        copy, parent = np.divmod(np.arange(states), old.states)
        # A state with no copy is shared, or the second set would have nowhere to go in its place.
        twinned = parent < states - old.states
        crossing = (copy[:, None] != copy) & twinned
        transition = old.transition[:, parent][..., parent] * np.where(crossing, mixing, 1.0)
        tables = old.start[parent], old.outcome[:, parent], transition, old.sensor[..., parent]
        *rows, sensor = (each * self.rng.lognormal(0, _NOISE, each.shape) for each in tables)
        return HMM._make([*map(_normalized, rows), self.train.by_part(sensor)])


def best_of(fits: Sequence[Scored]) -> Scored:
    """The smallest of those that predict about as well as any."""
    enough = max(fit.score for fit in fits) - _REAL_GAIN
    close = (fit for fit in fits if fit.score >= enough)
    return min(close, key=lambda fit: (fit.model.states, -fit.score))


def refine(history: History, model: HMM, iterations: int) -> HMM:
    """Run EM. It is patient at first, when states that start alike are slow to part."""
    before = -np.inf
    for done in range(iterations):
        model, likelihood = history.iterate(model)
        if done >= _PATIENCE and likelihood - before < _TOLERANCE_PER_ROW * history.bounds[-1]:
            break
        before = likelihood
    return model


def relative_likelihoods(logs: Array) -> tuple[Array, Array]:
    """[row, state] Likelihoods over the largest in their row, and the log of that. Overwrites."""
    peaks = logs.max(1)
    logs -= peaks[:, None]
    return np.exp(np.maximum(logs, _LEAST_LOG_LIKELIHOOD, out=logs), out=logs), peaks


def _normalized(table: Array) -> Array:
    probabilities = np.maximum(table / table.sum(-1, keepdims=True), _LEAST_PROBABILITY)
    return np.ascontiguousarray(probabilities, np.float32)


@compiled
def _add_successors(belief: Array, weights: Array, transition: Array, after: Array) -> None:
    for state in range(len(belief)):
        if belief[state] > 0:
            mass, row = belief[state] * weights[state], transition[state]
            for successor in range(len(after)):
                after[successor] += mass * row[successor]


@vector_kernel
def predict(beliefs: Array, actions: Integers, going_on: Array, transition: Array) -> Array:
    """[row, state] The probability of going on to each state. `going_on` is [action, state]."""
    after = np.zeros_like(beliefs)
    for row, action in enumerate(actions):
        _add_successors(beliefs[row], going_on[action], transition[action], after[row])
    return after


@vector_kernel
def _forward_backward(
    bounds: Integers,
    rows: tuple[Integers, Integers, Integers],
    model: HMM,
    backward: bool,
    scales: Array,
    counts: HMM,
) -> None:
    """Here a sensor is [kind of observation, state], and each row has an action, outcome and kind.

    `scales` gets each row's probability. The counts of transitions are left to be multiplied by
    their probabilities.
    """
    (actions, outcomes, kinds), states = rows, len(model.start)
    longest = 0
    for episode in range(len(bounds) - 1):
        longest = max(longest, bounds[episode + 1] - bounds[episode])
    beliefs = np.empty((longest, states), np.float32)
    later, arrived = np.empty(states, np.float32), np.empty(states, np.float32)
    zero, one = np.float32(0), np.float32(1)
    for episode in range(len(bounds) - 1):
        first, end = bounds[episode], bounds[episode + 1]
        for time in range(first, end):
            now, last, seen = (
                beliefs[time - first],
                beliefs[time - first - 1],
                model.sensor[kinds[time]],
            )
            action, outcome = actions[time], outcomes[time]
            paid, ends = model.outcome[action, :, outcome], time > first and outcome % 2 == 1
            for state in range(states):
                now[state] = model.start[state] if time == first else zero
            if time > first and not ends:
                _add_successors(last, paid, model.transition[action], now)
            total = zero
            for state in range(states):
                now[state] = last[state] * paid[state] if ends else now[state] * seen[state]
                total += now[state]
            scales[time] = total
            for state in range(states):
                now[state] = (
                    now[state] / total if now[state] > np.float32(NEGLIGIBLE) * total else zero
                )
        if not backward:
            continue
        later[:] = one
        for time in range(end - 1, first - 1, -1):
            now, last, seen = (
                beliefs[time - first],
                beliefs[time - first - 1],
                model.sensor[kinds[time]],
            )
            action, outcome, sightings = actions[time], outcomes[time], counts.sensor[kinds[time]]
            paid, ends = model.outcome[action, :, outcome], time > first and outcome % 2 == 1
            if not ends:
                for state in range(states):
                    sightings[state] += now[state] * later[state]
                    arrived[state] = (
                        later[state] * seen[state] / scales[time] if now[state] > 0 else zero
                    )
            for state in range(states):
                if time == first:
                    counts.start[state] += now[state] * later[state]
                elif last[state] > 0:
                    onward = np.float32(now[state] > 0) / scales[time]
                    if not ends:
                        mass, onward = last[state] * paid[state], zero
                        row, tally = (
                            model.transition[action, state],
                            counts.transition[action, state],
                        )
                        for successor in range(states):
                            onward += row[successor] * arrived[successor]
                            tally[successor] += mass * arrived[successor]
                    later[state] = paid[state] * onward
                    counts.outcome[action, state, outcome] += last[state] * later[state]
