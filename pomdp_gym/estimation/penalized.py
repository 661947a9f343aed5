"""Choose states by an information criterion, for an agent that has no episodes to hold out."""

from typing import NamedTuple

import numpy as np

from . import em
from .em import Parameters, Sample, normalized
from .selection import splits

# In choosing between fits. Otherwise scarce states go to whatever best predicts the observations,
# even if it has no bearing on the rewards.
_OUTCOME_WEIGHT = 10.0
_DOUBTFUL = 0.08


class Scored(NamedTuple):
    parameters: Parameters
    score: float
    """The log-likelihood, with outcomes weighted, less the penalty."""
    log_likelihood: float
    penalty: float
    """That of the Bayesian information criterion."""


def grow(sample: Sample, single: Parameters, most_states: int, rng: np.random.Generator) -> Scored:
    """The best fit found by doubling the states of a model that has one."""
    best = refine(sample, single)
    while best.parameters.states < most_states:
        starts = splits(best.parameters, min(2 * best.parameters.states, most_states), rng)
        larger = max((refine(sample, each) for each in starts), key=lambda fit: fit.score)
        if larger.score <= best.score:
            break
        best = larger
    return best


def refine(sample: Sample, start: Parameters) -> Scored:
    """Run EM, and score its result."""
    model, _, likelihood = fit = em.refine(sample, start)
    first, action, outcome, _ = sample.steps
    rows = np.flatnonzero(~first)
    by_state = model.outcome[sample.context[rows], action[rows], :, outcome[rows]]
    predicted = (sample.beliefs(model, smoothed=False)[rows - 1] * by_state).sum(-1)
    weighted = likelihood + (_OUTCOME_WEIGHT - 1) * np.log(predicted.clip(em.UNSEEN)).sum()
    penalty = fit.free_parameters * np.log(len(first)) / 2
    return Scored(model, weighted - penalty, likelihood, penalty)


def prune(sample: Sample, fit: Scored) -> Scored:
    """Zero each table's small probabilities, if they do not earn their penalty.

    Where the truth is 0, noise can only add to it. Such errors all blur the hidden state, and so
    make information seem to be worth less than it is.
    """
    for name in ("transition", "outcome", "sensor"):
        table = getattr(fit.parameters, name)
        kept = np.where(table < _DOUBTFUL * table.max(-1, keepdims=True), 0, table)
        sparser = refine(sample, fit.parameters._replace(**{name: normalized(kept + em.UNSEEN)}))
        if sparser.log_likelihood - sparser.penalty > fit.log_likelihood - fit.penalty:
            fit = sparser
    return fit


def with_cautious_sensor(sample: Sample, model: Parameters) -> Parameters:
    """Steinhaus's minimax estimate of the sensor: √n more counts, shared by the readings seen.

    That blurs a noisy sensor by about a standard error. Trusting one too much costs a wrong
    decision, and too little only another look.
    """
    counts = sample.expected_counts(model)[0].sensor
    seen = counts > em.SEEN
    extra = np.sqrt(counts.sum(-1, keepdims=True)) * seen / seen.sum(-1, keepdims=True).clip(1)
    return model._replace(sensor=normalized(counts + extra + em.PRIOR_COUNT * model.sensor))
