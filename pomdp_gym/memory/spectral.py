"""Spectral learning of a predictive state (Boots, Siddiqi and Gordon, 2011).

The Hankel matrix holds P(test | history). Its histories are the last few steps before any moment of
an episode, so long episodes serve as well as many short ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..core.arrays import Array, Bools, Floats, Integers
from .inputs import check_fits
from .psr import Test

MAX_HISTORIES = 1000
MAX_TESTS = 300
MIN_COUNT = 10
"""Sequences seen less often than this add only noise."""
NOISE_MARGIN = 1.5
"""A singular value counts if it is this many times the largest that noise alone gives."""
BLOCK = 64
"""Noise is measured between two halves of the data, taken in blocks of this many steps."""

ROOT, UNSEEN, GAP = 0, -1, -1


class Tape(NamedTuple):
    """All episodes end to end, as tokens action · (O + 1) + observation, with a GAP after each.

    Observation O is termination, and action A is reset.
    """

    tokens: Integers
    action_count: int
    observation_count: int

    @property
    def stride(self) -> int:
        return self.observation_count + 1

    def is_step(self, token: int) -> bool:
        """Whether a token is an action after which the episode went on."""
        action, observation = divmod(token, self.stride)
        return action < self.action_count and observation < self.observation_count


class Parameters(NamedTuple):
    """A state x becomes x · operator, scaled so that its product with `normaliser` is 1."""

    pairs: Integers
    """[pairs, 2] The action and observation of each operator."""
    operators: Floats
    """[pairs, rank, rank]"""
    one_step: Floats
    """[A, O, rank]"""
    normaliser: Floats
    starts: Floats
    """[O, rank] The state after each observation at reset."""
    centre: Floats
    """The mean state in the data."""
    guards: Floats
    """[tests, rank] Tests whose predictions are kept between 0 and 1."""
    readout: Floats
    """[rank, rank] Gives the core tests' probabilities."""


class _Counts:
    """How often each short sequence of tokens occurs, as a trie that is walked many at a time."""

    def __init__(self, tape: Tape, depth: int, chosen: Bools) -> None:
        self._stride = tape.stride
        self._width = (tape.action_count + 1) * tape.stride
        tokens = np.append(tape.tokens, np.full(depth, GAP))
        positions = np.flatnonzero(chosen)
        nodes = np.full(len(positions), ROOT)
        keys, counts, self._level_ends = [], [], [0]
        for offset in range(depth):
            going = tokens[positions + offset] != GAP
            positions, nodes = positions[going], nodes[going]
            edges = nodes * self._width + tokens[positions + offset]
            level, nodes, sizes = np.unique(edges, return_inverse=True, return_counts=True)
            nodes += self._level_ends[-1] + 1
            keys.append(level)
            counts.append(sizes)
            self._level_ends.append(self._level_ends[-1] + len(level))
        # Node n is reached by edge n − 1. Edges are sorted, so one action's are side by side.
        self._edges = np.concatenate(keys)
        self._counts = np.concatenate(counts)
        self._before = np.append(0, np.cumsum(self._counts))
        self._overall = np.zeros(self._width)
        self._overall = self.follow(np.full(self._width, ROOT), np.arange(self._width))[1]

    def common(self, length: int) -> dict[tuple[int, ...], int]:
        """The count of each sequence up to a length that is seen often enough, commonest first."""
        found: dict[int, tuple[int, ...]] = {ROOT: ()}
        frequent = np.flatnonzero(self._counts[: self._level_ends[length]] >= MIN_COUNT)
        for edge in frequent.tolist():
            parent, token = divmod(int(self._edges[edge]), self._width)
            found[edge + 1] = (*found[parent], token)
        order = frequent[np.argsort(-self._counts[frequent], kind="stable")]
        return {found[edge + 1]: int(self._counts[edge]) for edge in order.tolist()}

    def tries(self, nodes: Integers, tokens: Array | int) -> Integers:
        """How often each token's action was taken after each node."""
        first = nodes * self._width + tokens - tokens % self._stride
        low, high = np.searchsorted(self._edges, [first, first + self._stride])
        tried: Integers = self._before[high] - self._before[low]
        return tried

    def follow(self, nodes: Integers, tokens: Array | int) -> tuple[Integers, Floats]:
        """The next nodes, and P(observation | node, action): overall, where it was never tried."""
        edges = nodes * self._width + tokens
        at = np.minimum(np.searchsorted(self._edges, edges), len(self._edges) - 1)
        seen, tried = self._edges[at] == edges, self.tries(nodes, tokens)
        shares = seen * self._counts[at] / np.maximum(tried, 1)
        return np.where(seen, at + 1, UNSEEN), np.where(tried > 0, shares, self._overall[tokens])

    def find(self, sequences: Sequence[tuple[int, ...]]) -> Integers:
        return self._walk(np.array([ROOT]), sequences)[0][0]  # type: ignore[no-any-return]

    def hankel(self, nodes: Integers, tests: Sequence[tuple[int, ...]]) -> Floats:
        """[nodes, tests] Each a product of conditional frequencies, whatever the policy's odds."""
        return self._walk(nodes, tests)[1]

    def _walk(self, starts: Integers, tests: Sequence[tuple[int, ...]]) -> tuple[Integers, Floats]:
        nodes = np.repeat(starts[:, None], len(tests), axis=1)
        probabilities = np.ones(nodes.shape)
        for step in range(max(map(len, tests))):
            going = [index for index, test in enumerate(tests) if len(test) > step]
            tokens = np.array([tests[index][step] for index in going])
            nodes[:, going], shares = self.follow(nodes[:, going], tokens)
            probabilities[:, going] *= shares
        return nodes, probabilities


def learn(
    tape: Tape, rank: int | None, history_length: int, test_length: int
) -> tuple[Parameters, list[Test]]:
    """The parameters, and the core tests that they predict."""
    depth = history_length + 1 + test_length
    counts = _Counts(tape, depth, np.ones(len(tape.tokens), np.bool_))
    histories: dict[tuple[int, ...], int] = {(): len(tape.tokens)} | {
        sequence: count
        for sequence, count in counts.common(history_length).items()
        if sequence[-1] % tape.stride != tape.observation_count
    }
    tests = {(): len(tape.tokens)} | {
        sequence: count
        for sequence, count in counts.common(test_length).items()
        if all(map(tape.is_step, sequence))
    }
    if len(tests) == 1:
        raise ValueError(
            f"too few steps to learn a PSR: no action and observation occur together {MIN_COUNT} "
            "times; sample more, or use HistoryObservation"
        )
    rows, columns = list(histories)[:MAX_HISTORIES], list(tests)[:MAX_TESTS]
    nodes = counts.find(rows)
    hankel = counts.hankel(nodes, columns)
    # These weights give every entry about the same noise.
    row_weights = np.sqrt([histories[row] for row in rows])[:, None]
    column_weights = np.sqrt([tests[column] / len(tape.tokens) for column in columns]) / hankel[0]
    _, strengths, directions = np.linalg.svd(row_weights * hankel * column_weights, False)
    if rank is None:
        half = np.arange(len(tape.tokens)) // BLOCK % 2 == 0
        first, second = (_Counts(tape, depth, chosen) for chosen in (half, ~half))
        noise = first.hankel(first.find(rows), columns) - second.hankel(second.find(rows), columns)
        floor = NOISE_MARGIN * np.linalg.norm(row_weights * noise / 2 * column_weights, 2)
        rank = int(
            np.clip((strengths > max(floor, 1e-9 * strengths[0])).sum(), 1, len(columns) - 1)
        )
    elif rank > (most := min(len(rows), len(columns) - 1)):
        raise ValueError(f"rank must be at most {most} for these data and lengths, not {rank}")
    projection = column_weights[:, None] * directions[:rank].T
    predictions = (directions[:rank] / column_weights).T
    core = np.sort(linalg.qr(directions[:rank, 1:], mode="r", pivoting=True)[1][:rank]) + 1
    core = sorted(core, key=lambda column: (len(columns[column]), columns[column]))

    states = hankel @ projection
    resets = [tape.action_count * tape.stride + seen for seen in range(tape.observation_count)]
    starts = counts.hankel(counts.find([(token,) for token in resets]), columns) @ projection
    starts = _shrink(starts, states[0], [histories.get((token,), 0) for token in resets])
    steps = [token for token in np.unique(tape.tokens[tape.tokens != GAP]) if tape.is_step(token)]
    size = 8 * rank * (rank * len(steps) + len(resets) * tape.action_count)
    check_fits(f"a PSR of rank {rank}", size, "use a lower rank, or HistoryObservation")
    operators = np.zeros((len(steps), rank, rank))
    one_step = np.zeros((tape.action_count, tape.observation_count, rank))
    for operator, token in zip(operators, steps, strict=True):
        after, shares = counts.follow(nodes, token)
        weights = np.sqrt(counts.tries(nodes, token))[:, None]
        targets = np.zeros_like(states)
        targets[shares > 0] = counts.hankel(after[shares > 0], columns) @ projection
        targets = weights * shares[:, None] * np.column_stack([targets, np.ones(len(nodes))])
        solution = np.linalg.lstsq(weights * states, targets, rcond=1e-8)[0]
        operator[:], one_step[divmod(token, tape.stride)] = solution[:, :-1], solution[:, -1]
    normaliser = predictions[0]
    parameters = Parameters(
        pairs=np.column_stack(np.divmod(steps, tape.stride)),
        operators=operators,
        one_step=one_step,
        normaliser=normaliser,
        starts=starts / (starts @ normaliser)[:, None],
        centre=states[0] / (states[0] @ normaliser),
        guards=predictions[1:],
        readout=predictions[core].T,
    )
    return parameters, [tuple(divmod(token, tape.stride) for token in columns[c]) for c in core]


def _shrink(states: Floats, centre: Floats, counts: Sequence[int]) -> Floats:
    """Draw states towards the mean where they differ from it by little more than their noise.

    A few long episodes hold few starts. A state seen n times has a variance near 1 / n an entry.
    """
    evidence = np.array(counts) * np.square(states - centre).sum(axis=1)
    trust = np.maximum(0, 1 - 2 * len(centre) / np.maximum(evidence, 1e-12))
    shrunk: Floats = centre + trust[:, None] * (states - centre)
    return shrunk
