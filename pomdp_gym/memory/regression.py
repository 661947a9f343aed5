"""Predict targets from features, each step by a fit to other episodes than its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, flatdim, flatten
from scipy import linalg, sparse

from ..core.arrays import Array, Floats, Integers
from .inputs import check_fits
from .protocol import StateUpdate
from .trajectories import Trajectory, states_before_steps

FOLDS = 5
MAX_LINEAR_FEATURES = 3000
COARSE_LEVELS = 32
RIDGES = (1e-9, 1e-3)


class Sample(NamedTuple):
    """The features before each step, and the episode that each step belongs to."""

    features: Array
    episodes: Integers

    @property
    def folds(self) -> Integers:
        return self.episodes % FOLDS


def sample_features(update: StateUpdate[Any], episodes: Sequence[Trajectory]) -> Sample:
    space, lengths = update.space, [len(each.actions) for each in episodes]
    shape = sum(lengths), flatdim(space)
    check_fits(
        f"the features of {shape[0]:,} steps", 16 * shape[0] * shape[1], "use fewer episodes"
    )
    features = np.empty(shape, space.dtype if isinstance(space, Box) else np.float32)
    for row, state in zip(features, states_before_steps(update, episodes), strict=True):
        shown = update.features(state)
        row[:] = np.ravel(shown) if isinstance(space, Box) else flatten(space, shown)
    if not np.isfinite(features).all():
        raise ValueError(f"the features of {update!r} are not all finite")
    return Sample(features, np.repeat(np.arange(len(episodes)), lengths))


def number_rows(rows: Array) -> Integers:
    """A number from 0 for each row, the same for equal rows."""
    numbers: dict[bytes, int] = {}
    # Adding 0 turns −0.0 into 0.0.
    return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows + 0])


def refine(groups: Integers, by: Integers) -> Integers:
    """Numbers from 0 for the distinct pairs of two such numberings."""
    return np.unique(groups * (by.max() + 1) + by, return_inverse=True)[1].astype(np.int64)


def coarsened(features: Array) -> Array:
    """Features rounded to a few levels, so that near ones share a group."""
    low = features.min(axis=0).astype(np.float32)
    spread = features.max(axis=0) - low
    levels: Array = np.rint((features - low) * (COARSE_LEVELS / np.where(spread > 0, spread, 1)))
    return levels.astype(np.int8)


def group_totals(groups: Integers, values: Array) -> Floats:
    """For each step, the sum of the values of all steps in its group."""
    steps = np.arange(len(groups))
    members = sparse.csr_array((np.ones(len(groups)), (groups, steps)))
    return np.asarray((members @ values)[groups], np.float64)


def held_out_totals(groups: Integers, values: Array, folds: Integers) -> Floats:
    """The same, leaving out the steps of its own fold."""
    return group_totals(groups, values) - group_totals(refine(groups, folds), values)


def held_out_means(
    groups: Integers, targets: Floats, folds: Integers, fallback: Floats, weight: float
) -> Floats:
    """Each group's mean target, drawn towards a fallback that counts as `weight` steps."""
    counts = held_out_totals(groups, np.ones((len(groups), 1)), folds)
    return (held_out_totals(groups, targets, folds) + weight * fallback) / (counts + weight)


def held_out_linear(features: Array, targets: Floats, folds: Integers) -> list[Floats]:
    """Ridge regressions, light and heavy; none if the features are too many."""
    varying = features[:, features.max(axis=0) != features.min(axis=0)]
    if varying.shape[1] > MAX_LINEAR_FEATURES:
        return []
    inputs = np.column_stack([varying / np.abs(varying).max(axis=0), np.ones(len(features))])
    gram, moments = inputs.T @ inputs, inputs.T @ targets
    predictions = [np.zeros_like(targets) for _ in RIDGES]
    for fold in range(FOLDS):
        own, own_targets = inputs[folds == fold], targets[folds == fold]
        others, other_moments = gram - own.T @ own, moments - own.T @ own_targets
        for prediction, ridge in zip(predictions, RIDGES, strict=True):
            factor = linalg.cho_factor(others + ridge * len(inputs) ** 0.5 * np.eye(len(gram)))
            prediction[folds == fold] = own @ linalg.cho_solve(factor, other_moments)
    return predictions
