"""A sweep's folder: its index, a JSON file for each finished run, and the log of each failure."""

import json
import os
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from pomdp_gym.core.files import check_writable, drafting

from ..environments import FILE_ID
from ..storage import DamagedError, read_versioned
from .job import KEY_LENGTH, Run, key_of
from .records import Index, Record, Results

FORMAT_VERSION = 2
INDEX, FINISHED, FAILED, REPORT = "sweep.json", "finished", "failed", "report"

_INDEX_FORMAT, _RUN_FORMAT = "pomdp-gym sweep", "pomdp-gym run"
_LONGEST_SLUG = 40


class Store:
    """A sweep's folder; or, for reading only, a zip archive of one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._top: Any = folder
        if folder.is_file() and zipfile.is_zipfile(folder):
            top = zipfile.Path(folder)
            self._top = next((each for each in top.iterdir() if (each / INDEX).exists()), top)
        finished = self._top / FINISHED
        self.paths: dict[str, Any] = {
            path.name.removesuffix(".json")[-KEY_LENGTH:]: path
            for path in (sorted(finished.iterdir(), key=str) if finished.exists() else ())
            if path.name.endswith(".json") and not path.name.startswith(".")
        }
        """The run files, by the key that each one's name claims."""

    def read_index(self) -> Index:
        if not (path := self._top / INDEX).exists():
            raise ValueError(f"{self.folder} holds no sweep: it has no {INDEX}")
        return read_versioned(path, _INDEX_FORMAT, FORMAT_VERSION, Index.read, blame=path)

    def check_writable(self) -> None:
        """Refuse a place that cannot be written, or where the index would replace another file."""
        for name in ("", FINISHED, FAILED, REPORT):
            check_writable(self.folder / name)
        if (self.folder / INDEX).exists():
            try:
                self.read_index()
            except DamagedError as error:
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
            return Results.read(fields)

        if (path := self.paths.get(key)) is None:
            return None
        return read_versioned(path, _RUN_FORMAT, FORMAT_VERSION, parse, blame=path)

    def read_if_whole(self, key: str) -> Results | None:
        try:
            return self.read(key)
        except DamagedError as error:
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
