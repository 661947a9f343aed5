"""The known values of each built-in id, to read a score against."""

import dataclasses
import functools
import json
from importlib import resources
from typing import Any, Literal, Self

import gymnasium as gym

from pomdp_gym.core.loading import find_model
from pomdp_gym.memory.layers import VIEW_WRAPPERS, changing_wrapper, step_cap_of

from ..environments import has_default_arguments

FORMAT_VERSION = 1
FILE_NAME = "reference_values.json"


@dataclasses.dataclass(frozen=True)
class Value:
    """A value that is known exactly, between certified bounds, or to a 95% interval."""

    kind: Literal["exact", "bounds", "sampled"]
    lower: float
    upper: float
    method: str

    def __str__(self) -> str:
        if self.kind == "exact":
            return f"{(self.lower + self.upper) / 2:.4f}"
        if self.kind == "bounds":
            return f"{self.lower:.2f} to {self.upper:.2f}"
        margin = (self.upper - self.lower) / 2
        digits = 0 if margin >= 10 else 2 if margin >= 0.02 else 4
        return f"{self.lower + margin:.{digits}f} ± {margin:.{digits}f}"


@dataclasses.dataclass(frozen=True)
class Reference:
    """The values of one id with its default settings."""

    measure: Literal["discounted_return", "return"]
    """Which of an evaluation's figures these compare with."""
    random: Value
    optimum: Value | None = None
    best_planner: Value | None = None
    """The best score known, where no solver reaches the optimum. It is not an optimum."""
    fully_observed: Value | None = None
    """The optimum of an agent that sees the state: a ceiling for every other."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        values = {name: Value(**each) for name, each in fields.items() if isinstance(each, dict)}
        return cls(fields["measure"], **values)

    def titled(self) -> dict[str, Value]:
        """The values that are known, by title."""
        values = {
            "random play": self.random,
            "optimum": self.optimum,
            "best planner": self.best_planner,
            "fully observed ceiling": self.fully_observed,
        }
        return {title: value for title, value in values.items() if value is not None}

    def describe(self) -> dict[str, str]:
        """A title and a text for each known value."""
        suffix = ", undiscounted" if self.measure == "return" else ""
        return {name + suffix: f"{each}  ({each.method})" for name, each in self.titled().items()}


@functools.cache
def references() -> dict[str, Reference]:
    """The stored values, by id."""
    stored = json.loads(resources.files(__package__).joinpath(FILE_NAME).read_bytes())
    return {env_id: Reference.from_json(fields) for env_id, fields in stored["ids"].items()}


def reference_for(env: gym.Env[Any, Any]) -> Reference | None:
    """The values for an environment, unless a setting or a wrapper may have changed the problem."""
    spec, model = env.unwrapped.spec, find_model(env)
    if spec is None or model is None or spec.id not in references():
        return None
    unchanged = (
        has_default_arguments(env)
        and step_cap_of(env) == model.max_steps
        and changing_wrapper(env, VIEW_WRAPPERS) is None
    )
    return references()[spec.id] if unchanged else None
