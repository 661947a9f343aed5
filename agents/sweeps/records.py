"""What a sweep's files hold. Each record checks itself, since it may come from a damaged file."""

import dataclasses
import math
import re
from typing import Any, Self

from pomdp_gym.core.checks import check_flag, check_integer, check_number

from ..evaluation.references import Reference
from .job import KEY_LENGTH


@dataclasses.dataclass(frozen=True)
class Scores:
    """One evaluation of an agent, with an entry in each list for each episode."""

    steps: int
    """The training steps that the sweep had counted by then."""
    cpu_seconds: float
    discounted_returns: list[float]
    returns: list[float]
    lengths: list[int]
    successes: list[int] | None
    statistics: dict[str, float]

    def __post_init__(self) -> None:
        check_number("steps", self.steps, 0)
        check_number("cpu_seconds", self.cpu_seconds, 0)
        _check_numbers("statistics", list(self.statistics.values()))
        for name in ("discounted_returns", "returns", "lengths"):
            _check_numbers(name, getattr(self, name), len(self.lengths))
        if self.successes is not None:
            _check_numbers("successes", self.successes, len(self.lengths))


@dataclasses.dataclass(frozen=True)
class Results:
    """What one run found."""

    versions: dict[str, str]
    processor: str
    learns: bool
    sees_state: bool
    training_cpu_seconds: float
    """Making the agent, which for a solver is solving, and training it."""
    training_curve: list[list[float]]
    """Rows of steps, episodes, mean discounted return and mean return."""
    checkpoints: list[Scores]
    scores: list[Scores]
    """The finished agent's, and then each variant's."""

    def __post_init__(self) -> None:
        _check_text("the version of pomdp_gym", self.versions["pomdp_gym"])
        _check_text("processor", self.processor)
        check_flag("learns", self.learns)
        check_flag("sees_state", self.sees_state)
        check_number("training_cpu_seconds", self.training_cpu_seconds, 0)
        for row in self.training_curve:
            _check_numbers("a row of training_curve", row, 4)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """The results in a run file, if they are as many as its settings asked for."""
        nested = {
            name: [_build(Scores, each) for each in fields[name]]
            for name in ("checkpoints", "scores")
        }
        results: Self = _build(cls, fields | nested)
        settings = fields["settings"]
        if len(results.scores) != 1 + len(settings["variants"]):
            raise ValueError("scores must have an entry for the agent and for each variant")
        if len(results.checkpoints) != results.learns * len(settings["checkpoints"]):
            raise ValueError("checkpoints must have an entry for each one in the settings")
        for each in (*results.scores, *results.checkpoints):
            _check_numbers("lengths", each.lengths, settings["episodes"])
        return results


@dataclasses.dataclass(frozen=True)
class Failure:
    """Why a run has no results."""

    cause: str
    log: str


@dataclasses.dataclass(frozen=True)
class Cell:
    """One row of a report: an agent, or a variant of it, in one environment."""

    environment: str
    agent: str
    variant: int
    """Which of each run's `scores` are this row's."""
    baseline: str | None
    budget: int
    seeds: list[int]
    keys: list[str]

    def __post_init__(self) -> None:
        _check_text("agent", self.agent)
        check_integer("variant", self.variant, 0)
        check_number("budget", self.budget, 0)
        _check_numbers("seeds", self.seeds, len(self.keys))
        if not all(re.fullmatch(f"[0-9a-f]{{{KEY_LENGTH}}}", key) for key in self.keys):
            raise ValueError(f"{self.keys} are not the keys of runs")


@dataclasses.dataclass(frozen=True)
class Index:
    """Which runs make up a folder's sweep, and how its report shows them."""

    tuning: bool
    references: dict[str, Reference | float | None]
    """By environment: the stored values, or the optimum that the user gave."""
    cells: list[Cell]

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        references = {label: _reference(each) for label, each in fields["references"].items()}
        cells = [_build(Cell, each) for each in fields["cells"]]
        for cell in cells:
            if cell.environment not in references:
                raise KeyError(cell.environment)
        return cls(check_flag("tuning", fields["tuning"]), references, cells)


def _reference(stored: Any) -> Reference | float | None:
    if not isinstance(stored, dict):
        return None if stored is None else check_number("an optimum", stored)
    reference = Reference.from_json(stored)
    for title, value in reference.titled().items():
        _check_numbers(title, [value.lower, value.upper])
    return reference


def _build(record: Any, fields: dict[str, Any]) -> Any:
    return record(**{each.name: fields[each.name] for each in dataclasses.fields(record)})


def _check_text(name: str, value: Any) -> None:
    if not isinstance(value, str):
        raise ValueError(f"{name} must be text, not {value!r}")


def _check_numbers(name: str, values: Any, count: int | None = None) -> None:
    if not all(type(each) in (int, float) and math.isfinite(each) for each in values):
        raise ValueError(f"{name} must be finite numbers")
    if count is not None and len(values) != count:
        raise ValueError(f"{name} must have {count} entries, not {len(values)}")
