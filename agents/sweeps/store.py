"""A sweep's folder: its index, a JSON file for each finished run, and the log of each failure."""

import json
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from pomdp_gym.core.checks import check_integer
from pomdp_gym.core.files import check_writable, drafting

from ..environments import FILE_ID
from .job import KEY_LENGTH, Run, key_of
from .records import Index, Record, Results

T = TypeVar("T")

FORMAT_VERSION = 2
INDEX, FINISHED, FAILED, REPORT = "sweep.json", "finished", "failed", "report"

_INDEX_FORMAT, _RUN_FORMAT = "pomdp-gym sweep", "pomdp-gym run"
_LONGEST_SLUG = 40


class DamagedFileError(ValueError):
    """A file is not what this release, or any earlier one, wrote."""


class Store:
    """A sweep's folder; or, for reading only, a zip archive of one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._top: Path | zipfile.Path = folder
        if folder.is_file() and zipfile.is_zipfile(folder):
            top = zipfile.Path(folder)
            self._top = next((each for each in top.iterdir() if (each / INDEX).exists()), top)
        finished = self._top / FINISHED
        self.paths = {
            path.name.removesuffix(".json")[-KEY_LENGTH:]: path
            for path in (sorted(finished.iterdir(), key=str) if finished.exists() else ())
            if path.name.endswith(".json") and not path.name.startswith(".")
        }
        """The run files, by the key that each one's name claims."""

    def read_index(self) -> Index:
        if not (self._top / INDEX).exists():
            raise ValueError(f"{self.folder} holds no sweep: it has no {INDEX}")
        return _read(self._top / INDEX, _INDEX_FORMAT, Index.model_validate)

    def check_writable(self) -> None:
        """Refuse a place that cannot be written, or where the index would replace another file."""
        for name in ("", FINISHED, FAILED, REPORT):
            check_writable(self.folder / name)
        if (self.folder / INDEX).exists():
            try:
                self.read_index()
            except DamagedFileError as error:
                raise ValueError(f"{error}; move it away, or choose another folder") from None

    def write_index(self, index: Index) -> None:
        _write(self.folder / INDEX, _INDEX_FORMAT, index)

    def read(self, key: str) -> Results | None:
        """A run's results, or None if it has not finished."""

        def parse(fields: dict[str, Any]) -> Results:
            if key_of(fields["settings"]) != key:
                raise ValueError("its settings are not those that its name stands for")
            if fields["version"] == 1:
                fields |= {"resolved": fields["settings"]["resolved"], "inputs": {}}
            return Results.model_validate(fields)

        return _read(self.paths[key], _RUN_FORMAT, parse) if key in self.paths else None

    def read_if_whole(self, key: str) -> Results | None:
        try:
            return self.read(key)
        except DamagedFileError as error:
            warnings.warn(f"{error}; it is left out, and can be deleted", stacklevel=2)
            return None

    def write(self, results: Results) -> None:
        _write(self._path(FINISHED, results.settings, ".json"), _RUN_FORMAT, results)
        self._path(FAILED, results.settings, ".txt").unlink(missing_ok=True)

    def write_failure(self, run: Run, log: str) -> Path:
        path = self._path(FAILED, run, ".txt")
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


def _write(path: Path, kind: str, record: Record) -> None:
    # A line for each key, since a line for each number would swamp a diff.
    fields = {"format": kind, "version": FORMAT_VERSION} | record.model_dump()
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
    write_atomically(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _read(path: Path | zipfile.Path, kind: str, parse: Callable[[dict[str, Any]], T]) -> T:
    try:
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict) or fields.get("format") != kind:
            raise ValueError(f"its format is not {kind!r}")
        if check_integer("version", fields["version"], 1) <= FORMAT_VERSION:
            return parse(fields)
    except KeyError as error:
        raise DamagedFileError(f"{path} is damaged: it lacks {error}") from None
    except ValidationError as errors:
        first = errors.errors()[0]
        cause = " ".join(map(str, (*first["loc"], first["msg"].removeprefix("Value error, "))))
        raise DamagedFileError(f"{path} is damaged: {cause}") from None
    except (TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise DamagedFileError(f"{path} is damaged: {error}") from None
    raise ValueError(
        f"{path} has format version {fields['version']}, and this release reads up to "
        f"{FORMAT_VERSION}; upgrade pomdp-gym"
    )
