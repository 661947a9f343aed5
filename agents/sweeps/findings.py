"""A sweep's finished runs, gathered by environment and agent."""

import dataclasses
from typing import Literal, Self

from pomdp_gym.core.checks import check_choice

from ..evaluation.values import Reference
from .estimates import SeedMean, over_episodes, paired_difference
from .records import Cell, Index, Results, Scores
from .store import Store

Measure = Literal["successes", "discounted_returns", "returns"]


@dataclasses.dataclass(frozen=True)
class Row:
    cell: Cell
    runs: dict[int, Results]
    """By seed, those that have finished."""

    @property
    def scores(self) -> dict[int, Scores]:
        return {seed: run.scores[self.cell.variant] for seed, run in self.runs.items()}

    def estimate(self, measure: Measure) -> SeedMean | None:
        return estimate(list(self.scores.values()), measure)

    def shared_seeds(self, other: Self) -> list[int]:
        return [seed for seed in self.runs if seed in other.runs]

    def less(self, other: Self, measure: Measure) -> SeedMean | None:
        """The paired difference from another row, over the seeds that both have finished."""
        seeds = self.shared_seeds(other)
        ours, theirs = ([getattr(row.scores[s], measure) for s in seeds] for row in (self, other))
        if not seeds or None in ours or None in theirs:
            return None
        return paired_difference(ours, theirs, rate=measure == "successes")


@dataclasses.dataclass(frozen=True)
class Findings:
    index: Index
    rows: list[Row]
    unused_files: int

    @classmethod
    def read(cls, store: Store) -> Self:
        index = store.read_index()
        runs = {key: store.read(key) for key in {key for c in index.cells for key in c.keys}}
        rows = []
        for cell in index.cells:
            found = zip(cell.seeds, map(runs.get, cell.keys), strict=True)
            rows.append(Row(cell, {seed: run for seed, run in found if run is not None}))
            if any(cell.variant >= len(run.scores) for run in rows[-1].runs.values()):
                raise ValueError(f"the index of {store.folder} names a variant that a run lacks")
        return cls(index, rows, len(store.paths.keys() - runs.keys()))

    def rows_of(self, environment: str) -> dict[str, Row]:
        return {row.cell.agent: row for row in self.rows if row.cell.environment == environment}

    def measure_of(self, environment: str) -> Measure:
        """The return by which an environment is usually reported."""
        reference = self.index.references[environment]
        undiscounted = isinstance(reference, Reference) and reference.measure == "return"
        return "returns" if undiscounted else "discounted_returns"

    def pairs(self, baseline: str | None) -> list[tuple[Row, Row]]:
        """Each row with its own baseline, and with the given one."""
        if baseline is not None:
            check_choice("baseline", baseline, dict.fromkeys(row.cell.agent for row in self.rows))
        pairs = []
        for row in self.rows:
            others = self.rows_of(row.cell.environment)
            for label in dict.fromkeys((row.cell.baseline, baseline)):
                if label in others and label != row.cell.agent:
                    pairs.append((row, others[label]))
        return pairs


def estimate(scores: list[Scores], measure: Measure) -> SeedMean | None:
    samples = [getattr(each, measure) for each in scores]
    if not samples or None in samples:
        return None
    return over_episodes(samples, rate=measure == "successes")
