"""What a sweep's files hold. Each record checks itself, since it may come from a damaged file."""

from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..evaluation.values import Reference
from ..settings import Natural, NonNegative
from .job import KEY_LENGTH, Run


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def read(cls, fields: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as errors:
            first = errors.errors()[0]
        words = *first["loc"], first["msg"].removeprefix("Value error, ")
        raise ValueError(" ".join(map(str, words)))


class Scores(Record):
    """One evaluation of an agent, with an entry in each list for each episode."""

    steps: Natural
    """The training steps that the sweep had counted by then."""
    cpu_seconds: NonNegative
    discounted_returns: list[float]
    returns: list[float]
    lengths: list[int]
    successes: list[int] | None
    statistics: dict[str, float]


class Results(Record):
    """What one run found."""

    settings: Run
    resolved: dict[str, Any]
    """A built-in agent's settings, with its defaults and tuned values filled in."""
    inputs: dict[str, str]
    """The fingerprint of all that it read and imported; none in format 1."""
    versions: dict[str, str]
    processor: str
    learns: bool
    sees_state: bool
    training_cpu_seconds: NonNegative
    """Making the agent, which for a solver is solving, and training it."""
    training_curve: list[tuple[int, int, float, float]]
    """Rows of steps, episodes, mean discounted return and mean return."""
    checkpoints: list[Scores]
    scores: list[Scores]
    """The finished agent's, and then each variant's."""

    @model_validator(mode="after")
    def _is_as_asked(self) -> Self:
        run = self.settings
        if len(self.scores) != 1 + len(run.variants):
            raise ValueError("scores must have an entry for the agent and for each variant")
        if len(self.checkpoints) != self.learns * len(run.checkpoints):
            raise ValueError("checkpoints must have an entry for each one in the settings")
        for each in (*self.scores, *self.checkpoints):
            for name, values in each:
                if isinstance(values, list) and len(values) != run.episodes:
                    raise ValueError(f"{name} must have {run.episodes} entries, not {len(values)}")
        return self


class Failure(NamedTuple):
    """Why a run has no results."""

    cause: str
    log: str


class Cell(Record):
    """One row of a report: an agent, or a variant of it, in one environment."""

    environment: str
    agent: str
    variant: Natural
    """Which of each run's `scores` are this row's."""
    baseline: str | None
    budget: Natural
    seeds: list[int]
    keys: list[Annotated[str, Field(pattern=f"^[0-9a-f]{{{KEY_LENGTH}}}$")]]


class Index(Record):
    """Which runs make up a folder's sweep, and how its report shows them."""

    tuning: bool
    references: dict[str, Reference | float | None]
    """By environment: the stored values, or the optimum that the user gave."""
    cells: list[Cell]
    stale: list[str] = []
    """The keys of the runs that were kept at the user's wish, though their inputs had changed."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        for cell in self.cells:
            if cell.environment not in self.references or len(cell.seeds) != len(cell.keys):
                raise ValueError(f"{cell.agent} on {cell.environment} lacks a reference or a key")
        return self
