"""Expectation–maximisation for a POMDP with a few hidden states.

The E-step's posterior is exact, so the variational bound equals the likelihood. The tables may
depend on a context, the last observation, which leaves the hidden state only what that lacks.
"""

from typing import NamedTuple

import numpy as np

from pomdp_gym.core.arrays import Bools, Floats, Integers
from pomdp_gym.core.jit import compiled, kernel

_PRIOR_COUNT = 0.01
_MOST_ITERATIONS = 80
_LEAST_ITERATIONS = 12
_CONVERGED = 0.05
_SPLIT_NOISE = 0.5
_MIXING = (0.0, 1e-4, 0.5)
# In choosing between fits. Otherwise scarce states go to whatever best predicts the observations,
# even if it has no bearing on the rewards.
_OUTCOME_WEIGHT = 10.0
# Expected counts above this are of events that happened.
_SEEN = 0.5
_DOUBTFUL = 0.08
_TINY = 1e-100
# The probability of what an earlier fit, to less data, held impossible.
_UNSEEN = 1e-12


class Steps(NamedTuple):
    """Episodes, one after another. An outcome is a reward together with whether it terminated."""

    first: Bools
    action: Integers
    outcome: Integers
    terminated: Bools
    observation: Integers


class Parameters(NamedTuple):
    """Probabilities, or expected counts. With one context, the tables do not depend on it."""

    start: Floats
    """[observation, state] Given the observation at reset."""
    outcome: Floats
    """[context, action, state, outcome]"""
    transition: Floats
    """[context, action, state, next state] Given that the episode goes on."""
    sensor: Floats
    """[context, action, next state, observation]"""

    @property
    def states(self) -> int:
        return int(self.start.shape[1])


class Fit(NamedTuple):
    parameters: Parameters
    score: float
    """The log-likelihood, with outcomes weighted, less the Bayesian information penalty."""
    log_likelihood: float
    penalty: float


def search(
    steps: Steps, sizes: tuple[int, int, int], most_states: int, rng: np.random.Generator
) -> Fit:
    """The best fit found by doubling the states, with and without a context.

    Args:
        sizes: the numbers of observations, actions and outcomes.
    """
    fits = []
    for contexts in {1, sizes[0]}:
        fits.append(best := refine(steps, uniform(contexts, *sizes)))
        while best.parameters.states < most_states:
            states = min(2 * best.parameters.states, most_states)
            splits = (_split(best.parameters, states, mixing, rng) for mixing in _MIXING)
            larger = max((refine(steps, each) for each in splits), key=lambda fit: fit.score)
            if larger.score <= best.score:
                break
            fits.append(best := larger)
    return max(fits, key=lambda fit: fit.score)


def uniform(contexts: int, observations: int, actions: int, outcomes: int) -> Parameters:
    """A model of one state that knows nothing."""
    tables = (
        np.full((contexts, actions, 1, size), 1 / size) for size in (outcomes, 1, observations)
    )
    return Parameters(np.ones((observations, 1)), *tables)


def refine(steps: Steps, parameters: Parameters) -> Fit:
    """Run EM until it converges."""
    previous = -np.inf
    for iteration in range(_MOST_ITERATIONS):
        counts, likelihood = expected_counts(steps, parameters)
        parameters = _maximize(counts)
        # A fresh split starts on a plateau.
        if likelihood - previous < _CONVERGED and iteration >= _LEAST_ITERATIONS:
            break
        previous = likelihood
    free = sum(
        ((table > _SEEN).sum(-1) - 1).clip(0).sum() + 0.5 * (table.sum(-1) > _SEEN).sum()
        for table in counts
    )
    likelihood, of_outcomes = _forward(steps, parameters, _blank(steps, parameters))
    weighted = likelihood + (_OUTCOME_WEIGHT - 1) * of_outcomes
    penalty = free * np.log(len(steps.first)) / 2
    return Fit(parameters, weighted - penalty, likelihood, penalty)


def prune(steps: Steps, fit: Fit) -> Fit:
    """Zero each table's small probabilities, if they do not earn their penalty.

    Where the truth is 0, noise can only add to it. Such errors all blur the hidden state, and so
    make information seem to be worth less than it is.
    """
    for name in ("transition", "outcome", "sensor"):
        table = getattr(fit.parameters, name)
        kept = np.where(table < _DOUBTFUL * table.max(-1, keepdims=True), 0, table)
        sparser = refine(steps, fit.parameters._replace(**{name: _normalized(kept + _UNSEEN)}))
        if sparser.log_likelihood - sparser.penalty > fit.log_likelihood - fit.penalty:
            fit = sparser
    return fit


def with_cautious_sensor(steps: Steps, parameters: Parameters) -> Parameters:
    """Steinhaus's minimax estimate of the sensor: √n more counts, shared by the readings seen.

    That blurs a noisy sensor by about a standard error. Trusting one too much costs a wrong
    decision, and too little only another look.
    """
    counts = expected_counts(steps, parameters)[0].sensor
    seen = counts > _SEEN
    extra = np.sqrt(counts.sum(-1, keepdims=True)) * seen / seen.sum(-1, keepdims=True).clip(1)
    return parameters._replace(
        sensor=_normalized(counts + extra + _PRIOR_COUNT * parameters.sensor)
    )


def expected_counts(steps: Steps, parameters: Parameters) -> tuple[Parameters, float]:
    """The forward–backward algorithm; also the log-likelihood."""
    counts = Parameters(*map(np.zeros_like, parameters))
    filtered = _blank(steps, parameters)
    likelihood, _ = _forward(steps, parameters, filtered)
    _backward(steps, parameters, filtered, counts)
    return counts, likelihood


def _blank(steps: Steps, parameters: Parameters) -> Floats:
    return np.empty((len(steps.first), parameters.states))


def _maximize(counts: Parameters) -> Parameters:
    """A state with little data is like the others in its context, and stays as it is."""

    def smoothed(table: Floats, prior: Floats) -> Floats:
        return _normalized(table + _PRIOR_COUNT * prior)

    def pooled(table: Floats) -> Floats:
        anywhere = _normalized(table.sum((0, 2), keepdims=True) + _TINY)
        here = table.sum(2, keepdims=True)
        return np.where(here.any(-1, keepdims=True), _normalized(here + _TINY), anywhere)

    states = counts.states
    return Parameters(
        smoothed(counts.start, np.full(states, 1 / states)),
        smoothed(counts.outcome, pooled(counts.outcome)),
        smoothed(counts.transition, np.eye(states)),
        smoothed(counts.sensor, pooled(counts.sensor)),
    )


def _split(old: Parameters, states: int, mixing: float, rng: np.random.Generator) -> Parameters:
    """Copy states, and disturb the copies. With little mixing, they can hold a lasting memory."""
    parent, copy = np.arange(states) % old.states, np.arange(states) // old.states
    between = np.where(copy[:, None] == copy, 1.0, mixing)
    tables = (
        old.start[:, parent],
        old.outcome[:, :, parent],
        old.transition[:, :, parent][:, :, :, parent] * between,
        old.sensor[:, :, parent],
    )
    return Parameters(
        *(_normalized(table * rng.lognormal(0, _SPLIT_NOISE, table.shape)) for table in tables)
    )


def _normalized(table: Floats) -> Floats:
    return np.ascontiguousarray(table / table.sum(-1, keepdims=True))


@kernel
def _forward(steps: Steps, model: Parameters, filtered: Floats) -> tuple[float, float]:
    """The log-likelihood, and the part of it that is the outcomes'."""
    likelihood, of_outcomes, states = 0.0, 0.0, filtered.shape[1]
    for time in range(len(filtered)):
        observation, action = steps.observation[time], steps.action[time]
        context = _context(steps, model, time)
        for state in range(states):
            filtered[time, state] = model.start[observation, state] if steps.first[time] else 0.0
        if steps.first[time]:
            continue
        total = outcome_probability = 0.0
        for state in range(states):
            weight = filtered[time - 1, state] * _outcome_probability(steps, model, time, state)
            outcome_probability += weight
            for after in range(states):
                filtered[time, after] += weight * model.transition[context, action, state, after]
        for after in range(states):
            filtered[time, after] *= _sensor_probability(steps, model, time, after)
            total += filtered[time, after]
        for after in range(states):
            filtered[time, after] = filtered[time, after] / total + _TINY
        likelihood += np.log(total)
        of_outcomes += np.log(outcome_probability)
    return likelihood, of_outcomes


@kernel
def _backward(steps: Steps, model: Parameters, filtered: Floats, counts: Parameters) -> None:
    states = filtered.shape[1]
    later, earlier = np.ones(states), np.ones(states)
    for time in range(len(filtered) - 1, -1, -1):
        observation, action = steps.observation[time], steps.action[time]
        context = _context(steps, model, time)
        total = 0.0
        for state in range(states):
            total += filtered[time, state] * later[state]
        for state in range(states):
            posterior = filtered[time, state] * later[state] / total
            if steps.first[time]:
                counts.start[observation, state] += posterior
            elif not steps.terminated[time]:
                counts.sensor[context, action, state, observation] += posterior
            later[state] = (
                1.0
                if steps.first[time]
                else later[state] * _sensor_probability(steps, model, time, state)
            )
        if steps.first[time]:
            continue
        total = 0.0
        for state in range(states):
            onward = 0.0
            for after in range(states):
                onward += model.transition[context, action, state, after] * later[after]
            earlier[state] = _outcome_probability(steps, model, time, state) * onward
            total += filtered[time - 1, state] * earlier[state]
        for state in range(states):
            weight = filtered[time - 1, state] / total
            counts.outcome[context, action, state, steps.outcome[time]] += weight * earlier[state]
            if not steps.terminated[time]:
                weight *= _outcome_probability(steps, model, time, state)
                for after in range(states):
                    probability = model.transition[context, action, state, after]
                    counts.transition[context, action, state, after] += (
                        weight * probability * later[after]
                    )
        for state in range(states):
            later[state] = earlier[state] / total


@compiled
def _context(steps: Steps, model: Parameters, time: int) -> int:
    return int(steps.observation[time - 1]) if len(model.sensor) > 1 else 0


@compiled
def _outcome_probability(steps: Steps, model: Parameters, time: int, state: int) -> float:
    context = _context(steps, model, time)
    return max(
        float(model.outcome[context, steps.action[time], state, steps.outcome[time]]), _UNSEEN
    )


@compiled
def _sensor_probability(steps: Steps, model: Parameters, time: int, state: int) -> float:
    if steps.terminated[time]:
        return 1.0
    context = _context(steps, model, time)
    return max(
        float(model.sensor[context, steps.action[time], state, steps.observation[time]]), _UNSEEN
    )
