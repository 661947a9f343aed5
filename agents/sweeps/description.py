"""What a sweep asks for, read from a TOML file or from flags, and checked for form."""

import dataclasses
import json
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from pomdp_gym.core.checks import check_choice, check_integer
from pomdp_gym.formats.text import read_text

from ..settings import Count, Settings

T = TypeVar("T")

FORMAT_VERSION = 1

_MOST_SEEDS = 10_000


def _one_line(text: str, field: ValidationInfo) -> str:
    if not text.strip() or {"Cc", "Cs", "Zl", "Zp"} & set(map(unicodedata.category, text)):
        raise ValueError(f"{field.field_name} must be one line of text, not {text!r}")
    return text


def _json_table(value: Any, field: ValidationInfo) -> Any:
    if not isinstance(value, dict):
        raise ValueError(f"{field.field_name} must be a table, like {{ key = 1 }}, not {value!r}")
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError(f"{field.field_name} may hold no date, time, inf or nan") from None
    return value


def _seeds(given: Any) -> tuple[int, ...]:
    if not isinstance(given, tuple):
        return tuple(range(check_integer("seeds", given, 1, _MOST_SEEDS)))
    seeds = [check_integer("a seed", each, 0, 2**31 - 1) for each in given]
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds must be a count, or a list with no repeats, not {seeds}")
    return given


Line = Annotated[str, AfterValidator(_one_line)]
Keywords = Annotated[dict[str, Any], BeforeValidator(_json_table)]


class _TomlTable(Settings):
    @classmethod
    def read(cls, fields: dict[str, Any]) -> Self:
        for key in fields:
            check_choice("key", key, cls.model_fields)
        return cls.checked("a sweep file", fields)


class _Workload(_TomlTable):
    seeds: Annotated[tuple[int, ...], BeforeValidator(_seeds)] = (0, 1, 2)
    episodes: Count = 200
    steps: Count = 100_000
    checkpoints: tuple[Count, ...] = ()


class _TopLevel(_Workload):
    version: Count = FORMAT_VERSION
    tuning: bool = False
    environments: Any = None
    agents: Any = None


class Named(_TomlTable):
    name: Line
    settings: Keywords = {}  # noqa: RUF012


class Entry(Named):
    """An environment or an agent, as the user named it."""

    label: Line
    wrappers: tuple[Annotated[Named, BeforeValidator(lambda each: _wrapper(each))], ...] = ()
    files: tuple[Line, ...] = ()


class EnvironmentEntry(Entry):
    optimum: float | None = None


class AgentEntry(Entry, _Workload):
    only: tuple[Line, ...] | None = None
    variants: Annotated[dict[Line, Keywords], BeforeValidator(_json_table)] = {}  # noqa: RUF012
    """By label, the attributes to set on the trained agent before scoring it again."""
    baseline: Line | None = None
    _expects_learning: bool = False

    def runs_on(self, environment: Entry) -> bool:
        return self.only is None or environment.label in self.only

    def check_learning(self, *, may_learn: bool) -> None:
        if self._expects_learning and not may_learn:
            raise ValueError(f"{self.name} does not learn, so it takes no steps or checkpoints")

    @classmethod
    def within(cls, top: _TopLevel, overrides: dict[str, int], fields: dict[str, Any]) -> Self:
        agent = cls.read({key: getattr(top, key) for key in _Workload.model_fields} | fields)
        for each in agent.checkpoints:
            check_integer(f"a checkpoint within {agent.steps} steps", each, 1, agent.steps - 1)
        for label, attributes in agent.variants.items():
            if not attributes:
                raise ValueError(f"variant {label!r} sets no attribute")
        stops = sorted({n for n in agent.checkpoints if n < overrides.get("steps", agent.steps)})
        agent = cls.read(agent.model_dump() | overrides | {"checkpoints": stops})
        agent._expects_learning = "steps" in fields or bool(fields.get("checkpoints"))
        return agent


@dataclasses.dataclass(frozen=True)
class Sweep:
    environments: list[EnvironmentEntry]
    agents: list[AgentEntry]
    tuning: bool
    folder: Path
    """Where relative paths start."""


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Say where a mistake is."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error


def read_sweep(path: Path, overrides: dict[str, int]) -> Sweep:
    """The sweep in a TOML file. The overrides replace every entry's seeds, episodes or steps."""
    if not path.is_file():
        raise ValueError(f"there is no sweep file {path}")
    text = read_text(path)
    with blaming(path):
        return parse_sweep(tomllib.loads(text), path.parent, overrides)


def parse_sweep(fields: dict[str, Any], folder: Path, overrides: dict[str, int]) -> Sweep:
    version = check_integer("version", fields.get("version", FORMAT_VERSION), 1)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"its version is {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade pomdp-gym"
        )
    top = _TopLevel.read(fields)
    environments = _entries("environment", fields, EnvironmentEntry.read)
    agents = _entries("agent", fields, lambda each: AgentEntry.within(top, overrides, each))
    _check_labels(environments, agents)
    return Sweep(environments, agents, top.tuning, folder)


def default_label(name: str) -> str:
    name = name.rpartition(":")[2]
    if name.startswith("pomdp/"):
        return name.removeprefix("pomdp/").removesuffix("-v0")
    return Path(name).name


def _entries(kind: str, fields: dict[str, Any], read: Callable[[dict[str, Any]], T]) -> list[T]:
    listed = fields.get(f"{kind}s")
    if not isinstance(listed, list) or not listed:
        raise ValueError(f'give {kind}s as {kind}s = ["NAME", ...], or as [[{kind}s]] tables')
    entries = []
    for number, each in enumerate(listed, 1):
        known_as = each.get("label", each.get("name")) if isinstance(each, dict) else each
        with blaming(f"{kind} {number if known_as is None else repr(known_as)}"):
            table = _as_table(each)
            entries.append(read({"label": default_label(str(table["name"]))} | table))
    return entries


def _wrapper(given: Any) -> Named:
    table = _as_table(given)
    with blaming(f"wrapper {table['name']!r}"):
        return Named.read(table)


def _as_table(value: Any) -> dict[str, Any]:
    """A table with a name, of which a name alone is the short form."""
    fields = {"name": value} if isinstance(value, str) else value
    if not isinstance(fields, dict) or "name" not in fields:
        raise ValueError(f"expected a name, or a table with the key name, not {value!r}")
    return fields


def _check_labels(environments: list[EnvironmentEntry], every_agent: list[AgentEntry]) -> None:
    places = [each.label for each in environments]
    _check_distinct("environments", places)
    for agent in every_agent:
        with blaming(f"agent {agent.label!r}"):
            if agent.only == ():
                raise ValueError("only must name at least one environment")
            for label in agent.only or ():
                check_choice("environment label", label, places)
    for environment in environments:
        agents = [agent for agent in every_agent if agent.runs_on(environment)]
        if not agents:
            raise ValueError(f"no agent runs on {environment.label!r}")
        labels = [label for agent in agents for label in (agent.label, *agent.variants)]
        _check_distinct(f"agents on {environment.label!r}", labels)
        for agent in agents:
            if agent.baseline is not None:
                with blaming(f"agent {agent.label!r} on {environment.label!r}"):
                    others = [label for label in labels if label != agent.label]
                    check_choice("baseline", agent.baseline, others)


def _check_distinct(kind: str, labels: list[str]) -> None:
    label, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} {kind} have the label {label!r}; give each a label of its own")
