"""The tables of a report, and the notes that they must be read with."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from pomdp_gym.core.checks import check_choice

from .estimates import over_episodes
from .findings import Findings, Measure, Row, estimate
from .records import spell_value
from .summary import Standing, scale_of

OVERRUN = 1.05
"""A run that takes more than this multiple of its budget gets a note."""


class TableColumn(NamedTuple):
    key: str
    """Its name in CSV and JSON."""
    title: str
    kind: Literal["text", "number", "estimate", "percent"] = "text"

    def plain(self, entry: Any) -> dict[str, Any]:
        """An entry as JSON values, in which an estimate is a mean and the ends of its interval."""
        if self.kind in ("text", "number"):
            return {self.key: entry}
        low, high = (entry and entry.interval) or (None, None)
        return {self.key: entry and entry.mean, f"{self.key}_low": low, f"{self.key}_high": high}


class Table(NamedTuple):
    title: str
    columns: list[TableColumn]
    rows: list[list[Any]]
    """None stands for a figure that does not apply, or has not been measured yet."""

    def plain(self, row: list[Any]) -> list[tuple[str, Any]]:
        return [*chain(*(each.items() for each in map(TableColumn.plain, self.columns, row)))]

    def records(self) -> list[dict[str, Any]]:
        return [dict(self.plain(row)) for row in self.rows]


_ENVIRONMENT, _AGENT = TableColumn("environment", "Environment"), TableColumn("agent", "Agent")
_SEEDS = TableColumn("seeds", "Seeds", "number")
_MEASURES: dict[Measure, TableColumn] = {
    "successes": TableColumn("success_rate", "Success, %", "percent"),
    "discounted_returns": TableColumn("discounted_return", "Discounted return", "estimate"),
    "returns": TableColumn("return", "Return", "estimate"),
}


def every_table(
    findings: Findings, standings: dict[str, Standing], baseline: str | None
) -> dict[str, Table]:
    """By the name of its files, in the order of the report."""
    return {
        "returns": _overview(findings, None),
        "success": _overview(findings, "successes"),
        **(_summary(findings, standings) if len(findings.by_environment) > 1 else {}),
        "scores": _scores(findings),
        "differences": _differences(findings, baseline),
        "costs": _costs(findings),
        "seeds": each_seed(findings),
        "runs": _runs(findings),
    }


def _overview(findings: Findings, measure: Measure | None) -> Table:
    """Agents against environments, as a paper shows them."""
    _, title, kind = _MEASURES[measure or "returns"]
    columns, by_agent = [_AGENT], {row.cell.agent: list[Any]() for row in findings.rows}
    for place, rows in findings.by_environment.items():
        undiscounted = (measure or next(iter(rows.values())).measure) == "returns"
        heading = f"{place} (undiscounted)" if undiscounted else place
        columns.append(TableColumn(heading, heading, kind))
        for agent, entries in by_agent.items():
            entries.append(rows[agent].estimate(measure) if agent in rows else None)
    return Table(title, columns, [[agent, *entries] for agent, entries in by_agent.items()])


def _summary(findings: Findings, standings: dict[str, Standing]) -> dict[str, Table]:
    count = TableColumn("environments", "Environments", "number")
    mean = TableColumn("interquartile_mean", "Interquartile mean of scaled scores", "estimate")
    rows = [[agent, len(scores), x.seeds, x] for agent, (scores, x) in standings.items()]
    ends = TableColumn("random", "0: random play", "number"), TableColumn("best", "1", "number")
    scales = [
        [place, *(scale_of(list(each.values())) or (None, None, "needs random and a better agent"))]
        for place, each in findings.by_environment.items()
    ]
    return {
        "summary": Table("Summary", [_AGENT, count, _SEEDS, mean], rows),
        "scales": Table("Scales", [_ENVIRONMENT, *ends, TableColumn("best_is", "1 is")], scales),
    }


def _scores(findings: Findings) -> Table:
    """All that replays exactly under work budgets."""
    columns = [
        *(_ENVIRONMENT, _AGENT, _SEEDS),
        TableColumn("episodes", "Episodes a seed", "number"),
        TableColumn("steps", "Training steps", "number"),
        *_MEASURES.values(),
        TableColumn("regret", "Regret", "estimate"),
        TableColumn("regret_against", "Against"),
    ]
    rows = []
    for row in findings.rows:
        each, regret = list(row.scores.values()), row.regret()
        counts = len(each), _count([len(s.lengths) for s in each]), _count([s.steps for s in each])
        against = row.best.title if regret and row.best else None
        rows.append([*_names(row), *counts, *map(row.estimate, _MEASURES), regret, against])
    return Table("Scores", columns, rows)


def each_seed(findings: Findings) -> Table:
    columns = [_ENVIRONMENT, _AGENT, TableColumn("seed", "Seed", "number"), *_MEASURES.values()]
    rows = [
        [*_names(row), seed, *(estimate([played], measure) for measure in _MEASURES)]
        for row in findings.rows
        for seed, played in row.scores.items()
    ]
    return Table("Each seed", columns, rows)


def _runs(findings: Findings) -> Table:
    """Plain values for a data frame. With no title, it is left out of the page."""
    points = [
        {f"env_{key}": value for key, value in row.cell.environment_point.items()}
        | {f"agent_{key}": value for key, value in row.cell.agent_point.items()}
        for row in findings.rows
    ]
    varied, rows = list(dict.fromkeys(chain(*points))), []
    for row, point in zip(findings.rows, points, strict=True):
        # Lists and tables become text, by which a data frame can group.
        values = [spell_value(x) if type(x) in (list, dict) else x for x in map(point.get, varied)]
        saved = dict(
            zip(row.cell.seeds, map(findings.store.agents.get, row.cell.keys), strict=True)
        )
        for seed, played in row.scores.items():
            means = {m: (x := getattr(played, m)) and float(np.mean(x)) for m in _MEASURES}
            regret = row.best and row.best.value - means[row.measure]
            figures = played.steps, *means.values(), regret, saved[seed] and str(saved[seed])
            rows.append([*_names(row), seed, *values, *figures])
    measures = (each.key for each in _MEASURES.values())
    keys = "environment", "agent", "seed", *varied, "steps", *measures, "regret", "saved_agent"
    return Table("", [TableColumn(key, key) for key in keys], rows)


def _differences(findings: Findings, baseline: str | None) -> Table:
    """Each row less its own baseline, and less the given one."""
    if baseline is not None:
        check_choice("baseline", baseline, dict.fromkeys(row.cell.agent for row in findings.rows))
    columns = [_ENVIRONMENT, _AGENT, TableColumn("baseline", "Less"), _SEEDS, *_MEASURES.values()]
    rows = []
    for row in findings.rows:
        others = findings.by_environment[row.cell.environment]
        for label in dict.fromkeys((row.cell.baseline, baseline)):
            if label in others and (other := others[label]) is not row:
                seeds = len(row.runs.keys() & other.runs.keys())
                rows.append([*_names(row), label, seeds, *(row.less(other, m) for m in _MEASURES)])
    return Table("Paired differences", columns, rows)


def _costs(findings: Findings) -> Table:
    columns = [
        *(_ENVIRONMENT, _AGENT),
        TableColumn("training_cpu_seconds", "Set-up and training, CPU s", "estimate"),
        TableColumn("scoring_cpu_seconds", "Scoring, CPU s", "estimate"),
        TableColumn("cpu_ms_per_move", "A move, CPU ms", "estimate"),
        TableColumn("simulations_per_move", "Simulations a move", "number"),
    ]
    rows = []
    for row in findings.rows:
        each = list(row.scores.values())
        times = (
            [run.training_cpu_seconds for run in row.runs.values()],
            [s.cpu_seconds for s in each],
            [1000 * s.cpu_seconds / max(sum(s.lengths), 1) for s in each],
        )
        spent = [over_episodes(np.vstack(x)).within(0, math.inf) if each else None for x in times]
        simulations = _count([s.statistics.get("simulations_per_move") for s in each])
        rows.append([*_names(row), *spent, simulations])
    return Table("CPU time", columns, rows)


def notes(findings: Findings) -> Iterator[str]:
    """What would mislead a reader who saw only the tables."""
    if findings.sweep.tuning:
        yield "This is a tuning sweep. Score the settings that you choose in one that is not."
    stale_keys, stale_on = set(findings.sweep.stale), defaultdict(list)
    for row in (each for each in findings.rows if not each.cell.variant):
        cell, title = row.cell, f"{row.cell.agent} on {row.cell.environment}"
        if len(row.runs) < len(cell.seeds):
            yield f"Incomplete: {title} has {len(row.runs)} of {len(cell.seeds)} seeds."
        if stale := len(stale_keys.intersection(cell.keys)):
            stale_on[cell.agent].append(f"{cell.environment} ({stale} of {len(cell.seeds)})")
        most = max((each.steps for each in row.scores.values()), default=0)
        if most > OVERRUN * cell.budget:
            yield f"Over budget: {title} took up to {most:,} steps of {cell.budget:,}."
    for agent, places in stale_on.items():
        yield f"Stale: {agent} keeps seeds whose inputs changed, on {', '.join(places)}."
    runs = [(row.cell, run) for row in findings.rows for run in row.runs.values()]
    for agent in dict.fromkeys(cell.agent for cell, run in runs if run.sees_state):
        yield f"Privileged: {agent} is shown the true state."
    seen = defaultdict(set)
    for cell, run in runs:
        release = {"package pomdp_gym": run.versions.get("pomdp_gym")}
        for name, fingerprint in (run.inputs or release).items():
            # Two agents may each have a file of one name.
            seen[name, name.startswith("copy ") and id(cell)].add(fingerprint)
    if mixed := sorted({name for (name, _), each in seen.items() if len(each) > 1}):
        yield f"Mixed: the runs did not all have the same {', '.join(mixed)}."
    if processors := sorted({run.processor for _, run in runs}):
        yield f"CPU time was measured on: {'; '.join(processors)}."


def _names(row: Row) -> list[str]:
    return [row.cell.environment, row.cell.agent]


def _count(values: list[Any]) -> int | None:
    return None if not values or None in values else round(float(np.mean(values)))
