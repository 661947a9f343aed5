"""The tables of a report, and the notes that they must be read with."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from .estimates import SeedMean, over_seeds, regret, yardstick
from .findings import Findings, Measure, Row, estimate

OVERRUN = 1.05
"""A run that takes more than this multiple of its budget gets a note."""


class TableColumn(NamedTuple):
    key: str
    """Its name in CSV and JSON."""
    title: str
    kind: Literal["text", "count", "estimate", "percent"] = "text"


class Table(NamedTuple):
    name: str
    title: str
    columns: list[TableColumn]
    rows: list[list[Any]]
    """None stands for a figure that does not apply, or has not been measured yet."""

    def plain_keys(self) -> list[str]:
        return [column.key + suffix for column in self.columns for suffix in _suffixes(column)]

    def plain_rows(self) -> list[list[Any]]:
        """The rows as JSON values, in which an estimate is a mean and the ends of its interval."""
        return [list(chain.from_iterable(map(_plain, self.columns, row))) for row in self.rows]


def _suffixes(column: TableColumn) -> list[str]:
    return [""] if column.kind in ("text", "count") else ["", "_low", "_high"]


def _plain(column: TableColumn, entry: Any) -> list[Any]:
    if isinstance(entry, SeedMean):
        return [entry.mean, *(entry.interval or (None, None))]
    return [entry] * len(_suffixes(column))


_NAMES = [TableColumn("environment", "Environment"), TableColumn("agent", "Agent")]
_SEEDS = TableColumn("seeds", "Seeds", "count")
_MEASURES: dict[Measure, TableColumn] = {
    "successes": TableColumn("success_rate", "Success, %", "percent"),
    "discounted_returns": TableColumn("discounted_return", "Discounted return", "estimate"),
    "returns": TableColumn("return", "Return", "estimate"),
}


def overviews(findings: Findings) -> list[Table]:
    """Agents against environments, as a paper shows them."""
    return [
        _overview(findings, "returns", "Return", "estimate", findings.measure_of),
        _overview(findings, "success", "Success, %", "percent", lambda _: "successes"),
    ]


def _overview(
    findings: Findings,
    name: str,
    title: str,
    kind: Literal["estimate", "percent"],
    measure_of: Callable[[str], Measure],
) -> Table:
    columns = [TableColumn("agent", "Agent")]
    by_agent: dict[str, list[Any]] = {row.cell.agent: [row.cell.agent] for row in findings.rows}
    for place in findings.index.references:
        measure, rows = measure_of(place), findings.rows_of(place)
        heading = f"{place} (undiscounted)" if measure == "returns" else place
        columns.append(TableColumn(heading, heading, kind))
        for agent, entries in by_agent.items():
            entries.append(rows[agent].estimate(measure) if agent in rows else None)
    return Table(name, title, columns, list(by_agent.values()))


def scores(findings: Findings) -> Table:
    """All that replays exactly under work budgets."""
    columns = [
        *_NAMES,
        _SEEDS,
        TableColumn("episodes", "Episodes a seed", "count"),
        TableColumn("steps", "Training steps", "count"),
        *_MEASURES.values(),
        TableColumn("regret", "Regret", "estimate"),
        TableColumn("regret_against", "Against"),
    ]
    rows = []
    for row in findings.rows:
        place, each = row.cell.environment, list(row.scores.values())
        best = yardstick(findings.index.references[place])
        score = row.estimate(findings.measure_of(place))
        counts = _count([len(s.lengths) for s in each]), _count([s.steps for s in each])
        behind = (regret(score, best), best.title) if score and best else (None, None)
        rows.append([*_names(row), len(each), *counts, *map(row.estimate, _MEASURES), *behind])
    return Table("scores", "Scores", columns, rows)


def each_seed(findings: Findings) -> Table:
    columns = [*_NAMES, TableColumn("seed", "Seed", "count"), *_MEASURES.values()]
    rows = [
        [*_names(row), seed, *(estimate([played], measure) for measure in _MEASURES)]
        for row in findings.rows
        for seed, played in row.scores.items()
    ]
    return Table("seeds", "Each seed", columns, rows)


def differences(findings: Findings, baseline: str | None) -> Table:
    columns = [*_NAMES, TableColumn("baseline", "Less"), _SEEDS, *_MEASURES.values()]
    rows = [
        [
            *_names(row),
            other.cell.agent,
            len(row.shared_seeds(other)),
            *(row.less(other, measure) for measure in _MEASURES),
        ]
        for row, other in findings.pairs(baseline)
    ]
    return Table("differences", "Paired differences", columns, rows)


def costs(findings: Findings) -> Table:
    columns = [
        *_NAMES,
        TableColumn("training_cpu_seconds", "Set-up and training, CPU s", "estimate"),
        TableColumn("scoring_cpu_seconds", "Scoring, CPU s", "estimate"),
        TableColumn("cpu_ms_per_move", "A move, CPU ms", "estimate"),
        TableColumn("simulations_per_move", "Simulations a move", "count"),
    ]
    rows = []
    for row in findings.rows:
        each = list(row.scores.values())
        times = (
            [run.training_cpu_seconds for run in row.runs.values()],
            [s.cpu_seconds for s in each],
            [1000 * s.cpu_seconds / max(sum(s.lengths), 1) for s in each],
        )
        spent = [over_seeds(values).within(0, math.inf) if each else None for values in times]
        simulations = _count([s.statistics.get("simulations_per_move") for s in each])
        rows.append([*_names(row), *spent, simulations])
    return Table("costs", "CPU time", columns, rows)


def notes(findings: Findings) -> Iterator[str]:
    """What would mislead a reader who saw only the tables."""
    if findings.index.tuning:
        yield "This is a tuning sweep. Score the settings that you choose in one that is not."
    seers: dict[str, None] = {}
    for row in findings.rows:
        cell, runs = row.cell, row.runs.values()
        if any(run.sees_state for run in runs):
            seers[cell.agent] = None
        if cell.variant:
            continue
        title = f"{cell.agent} on {cell.environment}"
        if len(runs) < len(cell.seeds):
            yield f"Incomplete: {title} has {len(runs)} of {len(cell.seeds)} seeds."
        if stale := len(set(cell.keys).intersection(findings.index.stale)):
            yield f"Stale: {title} keeps {stale} of {len(cell.seeds)} seeds whose inputs changed."
        most = max((each.steps for each in row.scores.values()), default=0)
        if most > OVERRUN * cell.budget:
            yield f"Over budget: {title} took up to {most:,} steps of {cell.budget:,}."
    for agent in seers:
        yield f"Privileged: {agent} is shown the true state."
    every_run = [run for row in findings.rows for run in row.runs.values()]
    if mixed := _mixed_inputs(findings):
        yield f"Mixed: the runs did not all have the same {', '.join(mixed)}."
    if processors := sorted({run.processor for run in every_run}):
        yield f"CPU time was measured on: {'; '.join(processors)}."


def _mixed_inputs(findings: Findings) -> list[str]:
    seen = defaultdict(set)
    for number, row in enumerate(findings.rows):
        for run in row.runs.values():
            release = {"package pomdp_gym": run.versions.get("pomdp_gym")}
            for name, fingerprint in (run.inputs or release).items():
                # Two agents may each have a file of one name.
                seen[name, number if name.startswith("copy ") else None].add(fingerprint)
    return sorted({name for (name, _), fingerprints in seen.items() if len(fingerprints) > 1})


def _names(row: Row) -> list[str]:
    return [row.cell.environment, row.cell.agent]


def _count(values: list[Any]) -> int | None:
    return None if not values or None in values else round(float(np.mean(values)))
