"""The learning curves of one environment, beside the agents that do not learn."""

import textwrap
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter
from matplotlib.transforms import ScaledTranslation

from pomdp_gym.core.arrays import Array

from ..solvers.plotting import HUES, INK, MUTED
from .estimates import SeedMean, over_seeds, yardstick
from .findings import Findings, Measure, Row, estimate

_CURVE_POINTS = 40
_WIDEST_LINEAR_RANGE = 5
"""Where one learner's budget is more than this many times another's, steps go on a log scale."""
_MARKERS = "osD^v"
_EPISODES_PER_POINT = 50
_FEWEST_POINTS = 10
_NUDGE, _WIDEST_NUDGE = 0.055, 0.2
"""Inches by which learners' scores are moved sideways, so that equal ones show."""


def plot_learning(findings: Findings, environment: str) -> Figure | None:
    """Training on the left and evaluation on the right; or None, if no learner has finished."""
    rows = [row for row in findings.rows_of(environment).values() if row.runs]
    ends = [max(s.steps for s in row.scores.values()) for row in rows if _learns(row)]
    if not ends:
        return None
    measure = findings.measure_of(environment)
    figure = Figure(figsize=(11, max(4.2, 0.3 * len(rows) + 1)), dpi=110, layout="constrained")
    training, scoring = figure.subplots(1, 2, sharex=True)
    # An agent keeps its look in every plot of a report, and learners have the first pick.
    ranked = sorted(findings.rows, key=lambda row: not row.cell.budget)
    agents = dict.fromkeys(row.cell.agent for row in ranked)
    looks = dict(zip(agents, cycle([(h, m) for m in _MARKERS for h in HUES]), strict=False))
    legend: list[tuple[Any, str]] = []
    curves: list[float] = []
    levels: list[float] = []
    scores: list[float] = []
    reach = min(_NUDGE * (len(ends) - 1) / 2, _WIDEST_NUDGE)
    nudges = iter(np.linspace(-reach, reach, len(ends)))
    for row in rows:
        hue, marker = looks[row.cell.agent]
        points = _evaluations(row, measure)
        if not _learns(row):
            # Dashes of different lengths let equal scores show through each other.
            style = (0, (2 + 2 * (len(legend) % 5), 3))
            handle = _level((training, scoring), points[-1][1].mean, hue, style)
            levels.append(points[-1][1].mean)
        else:
            handle = _draw_evaluations(scoring, points, hue, marker, next(nudges))
            scores += [score.mean for _, score in points]
            curves += [] if row.cell.variant else _draw_training(training, row, measure, hue)
        legend.append((handle, row.cell.agent))
    if best := yardstick(findings.index.references[environment]):
        legend.append((_level((training, scoring), best.value, INK, ":"), best.title))
        scores.append(best.value)

    _frame(training, curves + levels + scores)
    # Random play can be so far below the scores that they could not be told apart beside it.
    floor = min(scores) - (max(scores) - min(scores) or np.inf)
    _frame(scoring, scores + [level for level in levels if level >= floor])
    _label_axes(training, scoring, measure, max(ends) > _WIDEST_LINEAR_RANGE * min(ends))
    figure.suptitle(environment, parse_math=False, x=0.01, ha="left", fontweight="bold")
    _add_legend(figure, legend)
    return figure


def training_curve(row: Row, measure: Measure) -> list[tuple[float, SeedMean]]:
    """Steps and mean returns, over the stretch of training in which every seed ended episodes."""
    curves = [pooled(run.training_curve) for run in row.runs.values() if run.training_curve]
    if len(curves) < len(row.runs):
        return []
    first, last = max(c[0, 0] for c in curves), min(c[-1, 0] for c in curves)
    column = 2 if measure == "discounted_returns" else 3
    grid = np.unique(np.linspace(first, last, _CURVE_POINTS)) if first <= last else ()
    return [
        (steps, over_seeds([np.interp(steps, c[:, 0], c[:, column]) for c in curves]))
        for steps in grid
    ]


def pooled(curve: list[tuple[int, int, float, float]]) -> Array:
    """Join neighbouring rows of a run's curve, so that no point rests on a few episodes.

    Environments in a batch reach the step cap together, so that between those times only the
    short episodes end. Alone, their returns would be spikes.
    """
    rows = np.array(curve)
    ended = rows[:, 1].cumsum()
    enough = min(_EPISODES_PER_POINT, ended[-1] / _FEWEST_POINTS)
    cuts, used = [], 0.0
    for index, total in enumerate(ended):
        if min(total - used, ended[-1] - total) >= enough:
            cuts.append(index + 1)
            used = total
    return np.array(
        [
            [part[-1, 0], part[:, 1].sum(), *np.average(part[:, 2:], axis=0, weights=part[:, 1])]
            for part in np.split(rows, cuts)
        ]
    )


def _frame(axes: Axes, means: list[float]) -> None:
    """Fit the means alone: the intervals of a few seeds can be wide enough to flatten them."""
    margin = 0.12 * (max(means) - min(means)) or 1.0
    axes.set_ylim(min(means) - margin, max(means) + margin)


def _learns(row: Row) -> bool:
    return all(run.learns for run in row.runs.values())


def _evaluations(row: Row, measure: Measure) -> list[tuple[float, SeedMean]]:
    by_seed = [
        [*([] if row.cell.variant else run.checkpoints), run.scores[row.cell.variant]]
        for run in row.runs.values()
    ]
    return [
        (float(np.mean([each.steps for each in stage])), score)
        for stage in zip(*by_seed, strict=False)
        if (score := estimate(list(stage), measure)) is not None
    ]


def _draw_training(axes: Axes, row: Row, measure: Measure, hue: str) -> list[float]:
    steps, means, lows, highs = _columns(training_curve(row, measure))
    axes.plot(steps, means, color=hue, linewidth=1.6)
    axes.fill_between(steps, lows, highs, color=hue, alpha=0.13, linewidth=0)
    return list(means)


def _draw_evaluations(
    axes: Axes, points: list[tuple[float, SeedMean]], hue: str, marker: str, nudge: float
) -> Any:
    steps, means, lows, highs = _columns(points)
    bars = axes.vlines(steps, lows, highs, color=hue, alpha=0.5, linewidth=1.2)
    (line,) = axes.plot(steps, means, color=hue, linewidth=1.6, marker=marker, markersize=5)
    nudged = axes.transData + ScaledTranslation(nudge, 0, axes.figure.dpi_scale_trans)
    for artist in (bars, line):
        artist.set(transform=nudged)
    return line


def _columns(points: list[tuple[float, SeedMean]]) -> Any:
    rows = [(steps, e.mean, *(e.interval or (e.mean, e.mean))) for steps, e in points]
    return np.array(rows).reshape(-1, 4).T


def _level(panels: tuple[Axes, ...], value: float, hue: str, style: Any) -> Any:
    lines = [each.axhline(value, color=hue, linestyle=style, linewidth=1.2) for each in panels]
    return lines[0]


def _label_axes(training: Axes, scoring: Axes, measure: Measure, logarithmic: bool) -> None:
    training.set_ylabel("return" if measure == "returns" else "discounted return")
    for axes in (training, scoring):
        axes.set_xmargin(0.08)  # room for the nudged scores
    if logarithmic:
        training.set_xscale("log")
    else:
        training.set_xlim(left=0)
    titles = "Training episodes, with exploration", "Evaluation episodes, nudged sideways"
    for axes, title in zip((training, scoring), titles, strict=True):
        axes.set_title(title, loc="left", fontsize="medium", color=MUTED)
        axes.set_xlabel("training steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.spines[["top", "right"]].set_visible(False)


def _add_legend(figure: Figure, entries: list[tuple[Any, str]]) -> None:
    handles = [handle for handle, _ in entries]
    legend = figure.legend(handles, ["-"] * len(handles), loc="outside right center", frameon=False)
    # Set afterwards, since a legend drops a label that starts with an underscore.
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=textwrap.fill(label, 30, max_lines=2, placeholder="…"), parse_math=False)
