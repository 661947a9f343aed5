"""What either format states: variables, and tables over them. And its expansion into outcomes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Bools, Floats, Integers
from ..core.distributions import normalise_rows
from ..core.model import Variable
from ..core.names import joint_count
from ..core.tables import Sparse
from .patterns import PatternTable
from .source import Source
from .spelling import quote

Role: TypeAlias = Literal["action", "state", "next state", "observation"]
Known: TypeAlias = dict[Role, Array]
"""[cases] The joint index of each given role's variables, such as the action and the state."""

_EXPANSION_WORK = 6


class Axis(NamedTuple):
    """A variable as an axis of a table: one digit of its role's joint index."""

    name: str
    values: Sequence[str]
    role: Role
    stride: int = 1


class Factor(NamedTuple):
    """A table of the `children`'s probabilities given the `parents`; or of rewards, childless."""

    parents: Sequence[Axis]
    children: Sequence[Axis]
    table: PatternTable


class Draws(NamedTuple):
    """Every joint value that some variables can take in each case, with its probability."""

    case: Integers
    value: Integers
    probability: Floats


@dataclass
class ParsedModel:
    """Probability factors multiply, each listed after those of its parents. Rewards add."""

    source: Source
    discount: float | None
    states: Sequence[Variable]
    actions: Sequence[Variable]
    observations: Sequence[Variable]
    start: Sequence[Factor]
    transitions: Sequence[Factor]
    sensors: Sequence[Factor]
    rewards: Sequence[Factor]
    is_cost: bool = False
    log_columns: Sequence[Variable] = ()
    reset_places: list[int] = field(default_factory=list)
    """The places of the `reset` statements in the one transition factor."""

    def count(self, role: Role) -> int:
        variables = {"action": self.actions, "observation": self.observations}
        return joint_count(variables.get(role, self.states))

    def start_distribution(self) -> Floats:
        count = self.count("state")
        if not self.start:
            return np.full(count, 1 / count)
        draws = self._draw(self.start, {}, 1)
        return np.asarray(np.bincount(draws.value, draws.probability, count), np.float64)

    def outcomes(self) -> tuple[Known, Floats]:
        """The action, state and next state of each outcome, and its probability."""
        pairs = self.count("action") * self.count("state")
        actions, states = np.divmod(np.arange(pairs), self.count("state"))
        draws = self._draw(self.transitions, {"action": actions, "state": states}, pairs)
        outcomes: Known = {"action": actions[draws.case], "state": states[draws.case]}
        return outcomes | {"next state": draws.value}, draws.probability

    def sensor(self, outcomes: Known) -> tuple[Sparse, Integers, Integers]:
        """Rows of observation probabilities, each outcome's row, and each row's next state."""
        if any(axis.role == "state" for factor in self.sensors for axis in factor.parents):
            cases, rows = outcomes, np.arange(len(outcomes["state"]))
        else:
            arrivals = outcomes["action"] * self.count("state") + outcomes["next state"]
            reached = np.zeros(self.count("action") * self.count("state"), np.bool_)
            reached[arrivals] = True
            actions, states = np.divmod(np.flatnonzero(reached), self.count("state"))
            cases, rows = (
                {"action": actions, "next state": states},
                np.cumsum(reached)[arrivals] - 1,
            )
        count = len(cases["action"])
        draws = self._draw(self.sensors, cases, count)
        first = np.searchsorted(draws.case, np.arange(count + 1))
        shape = (count, self.count("observation"))
        matrix: Sparse = sparse.csr_array((draws.probability, draws.value, first), shape)
        return matrix, rows, cases["next state"]

    def step_rewards(
        self, outcomes: Known, sensor: Sparse, sensor_row: Integers
    ) -> "tuple[Floats, Sparse | None]":
        """The rewards [outcomes], and apart from them those that vary with the observation."""
        count = len(sensor_row)
        if not any(_varies_with(factor, "observation") for factor in self.rewards):
            return self._rewards(outcomes, count), None
        line = self.rewards[0].table.line
        cases, entries = self._entries(sensor, sensor_row, line, "the rewards")
        observations = sensor.indices[entries]
        known = {role: indices[cases] for role, indices in outcomes.items()}
        paid = self._rewards(known | {"observation": observations}, len(cases))
        rewards = paid[np.searchsorted(cases, np.arange(count))]
        varies = np.bincount(cases, paid != rewards[cases], count) > 0
        rewards[varies] = 0
        kept = varies[cases]
        cells, shape = (cases[kept], observations[kept]), (count, sensor.shape[1])
        return rewards, sparse.csr_array((paid[kept], cells), shape) if kept.any() else None

    def resets(self) -> Bools:
        """Which outcomes come from a `reset` statement."""
        table = self.transitions[0].table
        places = table.places(np.arange(table.row_count))
        return np.isin(places.data, self.reset_places)

    def _rewards(self, known: Known, count: int) -> Floats:
        total = np.zeros(count)
        for factor in self.rewards:
            rows = self._rows(factor, known, count)
            few = factor.table.row_count < count
            values = factor.table.rows(np.arange(factor.table.row_count) if few else rows)
            with np.errstate(over="ignore"):
                total += values.toarray()[rows if few else slice(None), 0]
            if not np.isfinite(total).all():
                raise self.source.error(factor.table.line, "the rewards add up to infinity")
        return 0.0 - total if self.is_cost else total

    def _draw(self, factors: Sequence[Factor], known: Known, count: int) -> Draws:
        cases, values, probabilities = np.arange(count), np.zeros(count, np.int64), np.ones(count)
        for factor in factors:
            table = factor.table
            rows = self._rows(factor, known, count)[cases]
            rows += self._rows(factor, {factor.children[0].role: values}, len(cases))
            matrix, rows = self._distributions(factor, rows)
            ways, entries = self._entries(matrix, rows, table.line, table.name)
            if len(ways) > len(cases):
                cases, values, probabilities = cases[ways], values[ways], probabilities[ways]
            values += _joint_values(factor.children)[matrix.indices[entries]]
            probabilities *= matrix.data[entries]
        return Draws(cases, values, probabilities)

    def _rows(self, factor: Factor, known: Known, count: int) -> Integers:
        """[cases] Each case's row in a factor's table, with the parents not given taken as 0."""
        rows = np.zeros(count, np.int64)
        for role, indices in known.items():
            if all(axis.role != role for axis in factor.parents):
                continue
            every = np.arange(self.count(role))
            share, stride = np.zeros_like(every), 1
            for axis in reversed(factor.parents):
                if axis.role == role:
                    self.source.spend(factor.table.line, _EXPANSION_WORK * len(every))
                    share += every // axis.stride % len(axis.values) * stride
                stride *= len(axis.values)
            rows += share[indices]
        self.source.spend(factor.table.line, _EXPANSION_WORK * count)
        return rows

    def _distributions(self, factor: Factor, rows: Integers) -> tuple[Sparse, Integers]:
        """Checked rows of a factor's table, and where the wanted rows lie among them."""
        table = factor.table
        if table.row_count <= max(len(rows), self.count("action") * self.count("state")):
            listed = np.arange(table.row_count)
        else:
            listed, rows = np.unique(rows, return_inverse=True)
        matrix = table.rows(listed)
        totals, rounded, wrong = normalise_rows(matrix)
        # A row that nothing reaches may be left out.
        needed = totals != 0
        needed[rows] = True
        for row in np.flatnonzero(wrong & needed)[:1]:
            line, subject = table.last_line(listed[row]), _describe(factor, listed[row])
            if line is None:
                raise self.source.error(table.line, f"{subject} are missing; they must sum to 1")
            raise self.source.error(line, f"{subject} sum to {totals[row]:.10g}, not 1")
        if rounded.any():
            row = int(np.argmax(np.abs(totals - 1) * rounded))
            self.source.warn(
                table.last_line(listed[row]),
                f"{_describe(factor, listed[row])} sum to {totals[row]:.10g}; renormalised that "
                f"and every such rounded row ({np.count_nonzero(rounded):,} in all)",
            )
        return matrix, rows

    def _entries(
        self, matrix: Sparse, rows: Integers, line: int, name: str
    ) -> tuple[Integers, Integers]:
        """For each entry of the given rows: which of them it is in, and where it is stored."""
        sizes = np.diff(matrix.indptr)[rows]
        total = int(sizes.sum())
        self.source.check_entries(line, total, name)
        owners, first = np.arange(len(rows)), matrix.indptr[rows].astype(np.int64)
        if total == len(rows):
            return owners, first
        first -= np.cumsum(sizes) - sizes
        return owners.repeat(sizes), first.repeat(sizes) + np.arange(total)


def check_sizes(source: Source, line: int, states: int, actions: int, observations: int) -> None:
    """Refuse a model that is too large, before any of its tables is made."""
    for count, things in ((states, "states"), (actions, "actions"), (observations, "observations")):
        source.check_count(line, count, things)
    source.check_entries(line, states * actions, "the transitions")


def _varies_with(factor: Factor, role: Role) -> bool:
    """Whether any pattern of a factor singles out a value of a parent in this role."""
    axes = enumerate(factor.parents)
    return any(axis.role == role and factor.table.depends_on(at) for at, axis in axes)


def _joint_values(children: Sequence[Axis]) -> Integers:
    """What each column of a table adds to the joint index of its children's role."""
    values = np.zeros(1, np.int64)
    for axis in children:
        values = np.add.outer(values, np.arange(len(axis.values)) * axis.stride).ravel()
    return values


def _describe(factor: Factor, row: int) -> str:
    given, stride = [], math.prod(len(axis.values) for axis in factor.parents)
    for axis in factor.parents:
        stride //= len(axis.values)
        given.append(f"{axis.name} {quote(axis.values[row // stride % len(axis.values)])}")
    return f"{factor.table.name} for {', '.join(given)}" if given else factor.table.name
