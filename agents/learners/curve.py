"""The learning curve of a training run: its scores, its file and its plot."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pomdp_gym.core.arrays import Array, Bools

from ..evaluation.values import Reference

CURVE_TABLE = "curve.csv"
CURVE_PLOT = "curve.png"


class CurvePoint(NamedTuple):
    """The means over the training episodes, exploration included, since the point before."""

    steps: int
    episodes: int
    discounted_return: float
    total_return: float


class Tally:
    """The discounted and total returns of a batch of training episodes."""

    def __init__(self, count: int, discount: float) -> None:
        self._discounts = np.array([discount, 1.0])
        self._weights = np.ones((count, 2))
        self._running = np.zeros((count, 2))
        self._finished = np.zeros(2)
        self._episodes = 0

    def restart(self, which: Bools) -> None:
        self._weights[which], self._running[which] = 1.0, 0.0

    def add(self, rewards: Array, ended: Bools) -> None:
        self._running += self._weights * rewards[:, None]
        self._weights *= self._discounts
        if ended.any():
            self._finished += self._running[ended].sum(axis=0)
            self._episodes += int(ended.sum())
            self.restart(ended)

    def collect(self, steps: int) -> CurvePoint | None:
        """The point for the episodes that have ended since the last call, if any have."""
        if not self._episodes:
            return None
        point = CurvePoint(steps, self._episodes, *(self._finished / self._episodes).tolist())
        self._finished[:], self._episodes = 0.0, 0
        return point


def write_curve(curve: list[CurvePoint], folder: Path) -> None:
    with (folder / CURVE_TABLE).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([CurvePoint._fields, *curve])


def read_curve(folder: Path) -> list[CurvePoint]:
    with (folder / CURVE_TABLE).open(newline="", encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    return [CurvePoint(int(row[0]), int(row[1]), float(row[2]), float(row[3])) for row in rows]


def plot_curve(
    curve: list[CurvePoint], title: str, discounted: bool, reference: Reference | None, path: Path
) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(7, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    returns = [point.discounted_return if discounted else point.total_return for point in curve]
    steps = [point.steps for point in curve]
    axes.plot(steps, returns, color="#0072B2", label="training episodes, with exploration")
    colours = {"random play": "#777777", "fully observed ceiling": "#CC79A7"}
    for name, value in (reference.titled() if reference else {}).items():
        colour = colours.get(name, "#009E73")
        axes.axhspan(value.lower, value.upper, color=colour, alpha=0.15, linewidth=0)
        middle = (value.lower + value.upper) / 2
        axes.axhline(middle, color=colour, linestyle="--", linewidth=1, label=f"{name}: {value}")
    axes.set(xlabel="steps", ylabel="discounted return" if discounted else "return", xlim=(0, None))
    axes.set_title(title, parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize="small")
    figure.savefig(path)
