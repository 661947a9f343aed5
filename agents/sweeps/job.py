"""One run, in a form that can be sent to any machine."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

KEY_LENGTH = 16


@dataclasses.dataclass(frozen=True)
class Component:
    """An environment or an agent, whose settings name each file as it travels."""

    name: str
    settings: dict[str, Any]
    wrappers: list[dict[str, Any]]
    folders: list[str] = dataclasses.field(default_factory=list)
    """Of each `file.py` that is not beside the sweep file, which tells two of one name apart."""


@dataclasses.dataclass(frozen=True)
class Run:
    """What a run is asked to do. Labels do not decide its results, so they are not here."""

    environment: Component
    agent: Component
    steps: int
    checkpoints: list[int]
    variants: list[dict[str, Any]]
    episodes: int
    seed: int
    tuning: bool
    revision: int = 0
    """Keeps a run that is done again from replacing the stale one."""

    @property
    def key(self) -> str:
        return key_of(dataclasses.asdict(self))

    @property
    def names_code(self) -> bool:
        """Whether it imports anything of the user's choosing."""
        wrappers = [each["name"] for each in self.environment.wrappers + self.agent.wrappers]
        return any(":" in name for name in (self.environment.name, self.agent.name, *wrappers))


@dataclasses.dataclass(frozen=True, eq=False)
class Sources:
    """The user's code and files that travel with a run."""

    files: dict[str, bytes]
    """By path within the run's copy."""
    data: list[str]
    """Those of the files that the sweep names, which count even if Python never opens them."""
    ambiguous: set[str]
    """Names of different files beside the environment and beside the agent."""
    roots: list[Path]
    """The folders that the code came from; none on a cluster, or if all the code is installed."""
    packages: dict[str, str]
    """The checksum of this package's source, and of each installed one that the run names."""


@dataclasses.dataclass(frozen=True)
class Job:
    run: Run
    title: str
    sources: Sources
    remote: bool = False
    """If so, the user's working folder is out of reach, and the run works among its files."""


def key_of(settings: dict[str, Any]) -> str:
    """A digest of JSON values, which the order of keys and the spelling of numbers leave alone."""
    plain = json.loads(json.dumps(settings), parse_float=_whole_if_possible)
    return checksum(json.dumps(plain, sort_keys=True).encode())


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:KEY_LENGTH]


def _whole_if_possible(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number
