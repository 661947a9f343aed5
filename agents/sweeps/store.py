"""A sweep's folder: its index, a JSON file for each finished run, and the log of each failure."""

import dataclasses
import json
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pomdp_gym.core.checks import check_integer
from pomdp_gym.core.files import drafting

from ..environments import FILE_ID
from .job import KEY_LENGTH, Run, key_of
from .records import Index, Results

T = TypeVar("T")

FORMAT_VERSION = 1
INDEX = "sweep.json"

_INDEX_FORMAT, _RUN_FORMAT = "pomdp-gym sweep", "pomdp-gym run"
_LONGEST_SLUG = 40


class DamagedFileError(ValueError):
    """A file is not what this release, or any earlier one, wrote."""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._paths = {
            path.stem[-KEY_LENGTH:]: path for path in sorted(folder.glob("finished/[!.]*.json"))
        }

    @property
    def keys(self) -> set[str]:
        """The keys that the run files' names claim."""
        return set(self._paths)

    def read_index(self) -> Index:
        if not (self.folder / INDEX).is_file():
            raise ValueError(f"{self.folder} holds no sweep: it has no {INDEX}")
        return _read(self.folder / INDEX, _INDEX_FORMAT, Index.from_json)

    def check_writable(self) -> None:
        """Refuse a place where the index would replace something else."""
        if self.folder.exists() and not self.folder.is_dir():
            raise ValueError(f"{self.folder} is a file; a sweep needs a folder")
        if (self.folder / INDEX).exists():
            try:
                self.read_index()
            except DamagedFileError as error:
                raise ValueError(f"{error}; move it away, or choose another folder") from None

    def write_index(self, index: Index) -> None:
        _write(self.folder / INDEX, _INDEX_FORMAT, dataclasses.asdict(index))

    def read(self, key: str) -> Results | None:
        """A run's results, or None if it has not finished."""

        def parse(fields: dict[str, Any]) -> Results:
            if key_of(fields["settings"]) != key:
                raise ValueError("its settings are not those that its name stands for")
            return Results.from_json(fields)

        return _read(self._paths[key], _RUN_FORMAT, parse) if key in self._paths else None

    def has_finished(self, key: str, *, tidy: bool) -> bool:
        """Whether a run's file is whole. If asked to tidy, set a damaged one aside."""
        try:
            return self.read(key) is not None
        except DamagedFileError as error:
            warnings.warn(f"{error}; that run counts as missing", stacklevel=2)
            if tidy:
                path = self._paths.pop(key)
                path.replace(path.with_suffix(".damaged"))
            return False

    def write(self, run: Run, results: Results) -> None:
        path = self._paths[run.key] = self._path("finished", run, ".json")
        fields = {"settings": dataclasses.asdict(run)} | dataclasses.asdict(results)
        _write(path, _RUN_FORMAT, fields)
        self._path("failed", run, ".txt").unlink(missing_ok=True)

    def write_failure(self, run: Run, log: str) -> Path:
        path = self._path("failed", run, ".txt")
        write_atomically(path, log.encode(errors="backslashreplace"))
        return path

    def _path(self, kind: str, run: Run, suffix: str) -> Path:
        place = run.environment.name
        if place == FILE_ID:
            place = run.environment.settings["path"]
        names = (slug(name.rpartition("/")[2]) for name in (place, run.agent.name))
        return self.folder / kind / f"{'_'.join(names)}_seed{run.seed}_{run.key}{suffix}"


def slug(name: str) -> str:
    """A name as part of a file's name on any system."""
    return re.sub("[^A-Za-z0-9]+", "-", name).strip("-")[:_LONGEST_SLUG] or "unnamed"


def write_atomically(path: Path, content: bytes) -> None:
    """After a kill or a power cut at any moment, the file is either whole or as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with drafting(path) as draft, draft.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _write(path: Path, kind: str, fields: dict[str, Any]) -> None:
    # A line for each key, since a line for each number would swamp a diff.
    fields = {"format": kind, "version": FORMAT_VERSION} | fields
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
    write_atomically(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _read(path: Path, kind: str, parse: Callable[[dict[str, Any]], T]) -> T:
    try:
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict) or fields.get("format") != kind:
            raise ValueError(f"its format is not {kind!r}")
        if check_integer("version", fields["version"], 1) <= FORMAT_VERSION:
            return parse(fields)
    except KeyError as error:
        raise DamagedFileError(f"{path} is damaged: it lacks {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise DamagedFileError(f"{path} is damaged: {error}") from None
    raise ValueError(
        f"{path} has format version {fields['version']}, and this release reads up to "
        f"{FORMAT_VERSION}; upgrade pomdp-gym"
    )
