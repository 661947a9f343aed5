"""Choose the hidden states, by splitting them and merging them again.

EM from a random start seldom finds the best fit of the right size. It does find a good one with
states to spare, and those that the data do not support can then be merged away.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from ..core.arrays import Bools, Floats
from .em import Fit, Parameters, Sample, maximize, normalized, refine

MOST_STATES = 32
_SPLIT_NOISE = 0.5
_MIXING = (0.0, 1e-4, 0.5)
_MERGES_TRIED = 6
_TOLERANCE_PER_ROW = 2e-5
# Keeps one held-out event that training never showed from deciding a comparison.
_BLUR = 1e-4
_REAL_GAIN = 5.0


class Candidate(NamedTuple):
    """A fit to the training episodes."""

    fit: Fit
    held_out: Floats
    """[held-out episodes] The log-likelihood of each."""

    @property
    def states(self) -> int:
        return self.fit.parameters.states

    @property
    def score(self) -> float:
        """The log-likelihood of all episodes, with Akaike's correction for those trained on."""
        return float(self.held_out.sum()) + self.fit.log_likelihood - self.fit.free_parameters

    def beats(self, other: "Candidate", standard_errors: float) -> bool:
        """Whether it predicts the held-out episodes clearly better."""
        gains = self.held_out - other.held_out
        return bool(gains.sum() > standard_errors * (1 + gains.std() * np.sqrt(len(gains))))


def select_states(
    sample: Sample,
    held_out: Bools,
    single: Parameters,
    states: int | None,
    rng: np.random.Generator,
    progress: Callable[[str], None],
) -> tuple[Candidate, dict[int, Candidate]]:
    """The chosen fit, and the best of each size tried.

    The held-out episodes rule out what predicts them worse by two standard errors. They are too few
    to tell of a rare state, so among the rest the training episodes count too.

    Args:
        sample: weighted to count only the training episodes.
        single: a model of one state.
        states: the size to choose, whatever the held-out episodes say.
    """
    found: dict[int, Candidate] = {}
    tolerance = max(_TOLERANCE_PER_ROW * sample.rows, 0.1)

    def note(fit: Fit) -> Candidate:
        new = judge(sample, held_out, fit)
        if fit.log_likelihood > found.setdefault(new.states, new).fit.log_likelihood:
            found[new.states] = new
        progress(f"tried {new.states} states")
        return new

    def leader() -> Candidate:
        return max(found.values(), key=lambda each: each.held_out.sum())

    def choice() -> Candidate:
        if states is not None:
            return found[max(size for size in found if size <= states)]
        close = (each for each in found.values() if not leader().beats(each, 2))
        return max(close, key=lambda each: each.score)

    chosen, failures = note(refine(sample, single, rounds=1)), 0
    # A second try costs little while the model is small, and a first split often needs it.
    while failures < (2 if chosen.states < 8 else 1) or chosen.states < (states or 0):
        parent = chosen if chosen.states > 1 or not failures else found[2]
        size = min(2 * parent.states, max(MOST_STATES, states or 0))
        fits = (
            refine(sample, each, tolerance=tolerance)
            for each in splits(parent.fit.parameters, size, rng)
        )
        current = note(max(fits, key=lambda fit: fit.log_likelihood))
        while current.states > (states or max(chosen.states - 1, 2)):
            start = _best_merge(sample, current.fit.counts)
            current = note(refine(sample, start, tolerance=tolerance, patience=1))
            if states is None and leader().beats(current, 3):
                break
        before, chosen = chosen, choice()
        failures = 0 if chosen.score > before.score + _REAL_GAIN else failures + 1
    return chosen, dict(sorted(found.items()))


def judge(sample: Sample, held_out: Bools, fit: Fit) -> Candidate:
    """Score a fit on the episodes that it has not seen."""
    scores = sample.weighted(held_out).log_likelihoods(blurred(fit.parameters))
    return Candidate(fit, scores[held_out])


def blurred(model: Parameters) -> Parameters:
    """A model in which everything can happen, as it must before it meets other data."""
    return Parameters(*(normalized(table + _BLUR / table.shape[-1]) for table in model))


def splits(old: Parameters, states: int, rng: np.random.Generator) -> Iterator[Parameters]:
    """Restarts with disturbed copies of the states. Copies that hardly mix can hold a memory."""
    copy, parent = np.divmod(np.arange(states), old.states)
    start, outcome, transition, sensor = reordered(old, parent)
    for mixing in _MIXING:
        tables = start, outcome, transition * np.where(copy[:, None] == copy, 1.0, mixing), sensor
        yield Parameters(
            *(normalized(table * rng.lognormal(0, _SPLIT_NOISE, table.shape)) for table in tables)
        )


def reordered(old: Parameters, order: np.ndarray) -> Parameters:
    """The tables of the given states."""
    start, outcome, transition, sensor = old
    return Parameters(
        start[:, order],
        outcome[:, :, order],
        transition[:, :, order][..., order],
        sensor[:, :, order],
    )


def _best_merge(sample: Sample, counts: Parameters) -> Parameters:
    """One state fewer. The pairs that act most alike are tried on the data."""

    def fit_of(rows: Floats) -> Floats:
        """[..., state] The log-likelihood of a state's counts, under their own frequencies."""
        totals = rows.sum(-1)
        return np.asarray((xlogy(rows, rows).sum(-1) - xlogy(totals, totals)).sum((0, 1)))

    first, second = np.array(list(itertools.combinations(range(counts.states), 2))).T
    losses = sum(
        fit_of(table)[first]
        + fit_of(table)[second]
        - fit_of(table[:, :, first] + table[:, :, second])
        for table in counts[1:]
    )
    pairs = np.argsort(losses)[:_MERGES_TRIED]
    merges = (maximize(_merged(counts, first[pair], second[pair])) for pair in pairs)
    return max(merges, key=lambda model: sample.log_likelihoods(model).sum())


def _merged(counts: Parameters, kept: int, dropped: int) -> Parameters:
    into = np.eye(counts.states)
    into[dropped, kept] = 1
    into = np.delete(into, dropped, axis=1)
    start, outcome, transition, sensor = counts
    return Parameters(start @ into, into.T @ outcome, into.T @ transition @ into, into.T @ sensor)
