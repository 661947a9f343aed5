"""The folder of a saved agent: a versioned JSON manifest beside the agent's own files."""

import dataclasses
import hashlib
import json
import os
import shutil
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, Self, TypeVar
from zipfile import BadZipFile

import gymnasium as gym

import pomdp_gym
from pomdp_gym.core.files import check_writable

from .environments import EnvSource, SavedEnvironment, plain_value

T = TypeVar("T")

FORMAT = "pomdp-gym agent"
FORMAT_VERSION = 2
MANIFEST = "agent.json"

_LOCK, _DRAFT, _SAVE = ".pomdp-gym-lock", ".pomdp-gym-draft", ".pomdp-gym-save-"


class DamagedError(ValueError):
    """A file is not what this release, or any earlier one, wrote."""


@dataclasses.dataclass(frozen=True)
class Manifest:
    """Which agent a folder holds, with what settings, and for which environment."""

    agent: str
    seed: int | None
    settings: dict[str, Any]
    environment: SavedEnvironment
    version: int = FORMAT_VERSION
    """The format that the folder was written in."""

    @classmethod
    def describe(
        cls, agent: str, env: gym.Env[Any, Any], seed: int | None, settings: dict[str, Any]
    ) -> Self:
        return cls(agent, seed, settings, SavedEnvironment.of(env))

    @property
    def spaces(self) -> dict[str, str]:
        return self.environment.spaces

    def write(self, folder: Path) -> None:
        """Write the manifest, with a checksum of each file that the folder now holds."""
        header = {"format": FORMAT, "version": FORMAT_VERSION, "written_by": pomdp_gym.__version__}
        files = {"files": {path.name: _digest(path) for path in sorted(folder.iterdir())}}
        try:
            fields = header | vars(self) | self.environment.fields() | files
            text = json.dumps(fields, indent=2, default=plain_value)
        except TypeError as error:
            raise ValueError(f"cannot save {self.agent}: a setting is not JSON ({error})") from None
        (folder / MANIFEST).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        def parse(fields: dict[str, Any]) -> Manifest:
            _check_files(folder, fields["files"])
            environment, settings = SavedEnvironment.read(fields), dict(fields["settings"])
            return cls(fields["agent"], fields["seed"], settings, environment, fields["version"])

        if not (folder / MANIFEST).is_file():
            raise ValueError(f"{folder} is not a saved agent: it has no {MANIFEST}")
        return read_versioned(folder / MANIFEST, FORMAT, FORMAT_VERSION, parse, blame=folder)

    def environment_for(self, source: EnvSource | None) -> gym.Env[Any, Any]:
        """The given environment if its spaces are the saved ones; by default, the saved one."""
        return self.environment.open(self.agent, source)


def read_versioned(
    path: Traversable, kind: str, newest: int, parse: Callable[[Any], T], blame: object
) -> T:
    """Parse a JSON file of ours, unless it is of another kind or from a later release."""
    try:
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict) or fields.get("format") != kind:
            raise ValueError(f"its format is not {kind!r}")
        if fields["version"] <= newest:
            return parse(fields)
    except json.JSONDecodeError as error:
        raise DamagedError(f"{blame} is damaged: {path.name} is not JSON ({error})") from None
    except KeyError as error:
        raise DamagedError(f"{blame} is damaged: {path.name} lacks {error}") from None
    except (AttributeError, ImportError, TypeError, ValueError, BadZipFile, zlib.error) as error:
        raise DamagedError(f"{blame} is damaged: {error}") from None
    raise ValueError(
        f"{path} has format version {fields['version']}, and this release reads up to {newest}; "
        "upgrade pomdp-gym"
    )


def locate(folder: Path) -> Path:
    """Where a saved agent is: in its folder, or in the newest save that was not fully moved in."""
    # A save in format 1 replaced the whole folder, and may have been killed between two renames.
    set_aside = folder.parent / f".{folder.name}.pomdp-gym-previous"
    if set_aside.exists() and not folder.exists():
        set_aside.rename(folder)
    return next((each for each in reversed(_saves(folder)) if (each / MANIFEST).exists()), folder)


def holds_agent(folder: Path) -> bool:
    return (locate(folder) / MANIFEST).is_file()


def check_vacant(folder: Path, *, overwrite: bool) -> None:
    """Refuse a folder that cannot be written or is in use, unless by an agent to overwrite."""
    if holds_agent(folder):
        if not overwrite:
            raise FileExistsError(
                f"{folder} already holds an agent; choose another, or overwrite it"
            )
    elif folder.exists() and not (folder.is_dir() and all(map(_is_litter, folder.iterdir()))):
        raise FileExistsError(f"{folder} exists and is not a saved agent; choose another folder")
    check_writable(folder)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other sweeps and training runs out of a folder. A killed process lets go of it."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(
            f"another sweep or training run is using {folder}; wait, or choose another folder"
        ) from None
    with held:
        yield


@contextmanager
def replacing(folder: Path, *, overwrite: bool) -> Iterator[Path]:
    """A draft folder, whose files replace the old agent's only once they are written whole.

    One rename makes the draft the newest save, from which the agent loads until every file has
    been moved in. Nothing outside the folder is touched, nor anything else in it.
    """
    check_vacant(folder, overwrite=overwrite)
    draft, earlier = folder / _DRAFT, _saves(folder)
    save = folder / f"{_SAVE}{_save_number(earlier[-1]) + 1 if earlier else 1}"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        draft.rename(save)
    except OSError as error:
        raise type(error)(f"cannot save the agent in {folder}: {error.strerror or error}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    try:
        _move_in(save, folder, earlier)
    except PermissionError as error:
        # Windows cannot replace a file that is open, such as the curve in a spreadsheet.
        warnings.warn(f"{error}; until the next save, {folder} loads from {save}", stacklevel=2)


def _move_in(save: Path, folder: Path, earlier: list[Path]) -> None:
    for each in earlier:
        with suppress(PermissionError):
            _remove_files(folder, listed_in=each)
        shutil.rmtree(each, ignore_errors=True)
    _remove_files(folder, listed_in=folder)
    (folder / MANIFEST).unlink(missing_ok=True)
    for path in sorted(save.iterdir(), key=lambda each: each.name == MANIFEST):
        (folder / path.name).unlink(missing_ok=True)
        try:
            os.link(path, folder / path.name)
        except OSError:
            shutil.copy2(path, folder)
    (save / MANIFEST).unlink()
    shutil.rmtree(save, ignore_errors=True)


def _remove_files(folder: Path, listed_in: Path) -> None:
    """Remove from a folder the files of the agent whose manifest is in `listed_in`."""
    with suppress(FileNotFoundError, LookupError, TypeError, ValueError):
        for name in json.loads((listed_in / MANIFEST).read_bytes())["files"]:
            (folder / Path(name).name).unlink(missing_ok=True)


def _saves(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{_SAVE}[0-9]*"), key=_save_number)


def _save_number(save: Path) -> int:
    return int(save.name.removeprefix(_SAVE))


def _is_litter(path: Path) -> bool:
    return path.name.startswith(".") or path.name in ("Thumbs.db", "desktop.ini", "lost+found")


def _check_files(folder: Path, digests: dict[str, str]) -> None:
    for name, digest in digests.items():
        path = folder / Path(name).name
        if not path.is_file():
            raise ValueError(f"{name} is missing")
        if _digest(path) != digest:
            raise ValueError(f"{name} has changed since it was saved")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        if path.suffix not in (".json", ".csv"):
            return hashlib.file_digest(file, "sha256").hexdigest()
        # Git may change the line endings of a text file.
        return hashlib.sha256(file.read().replace(b"\r\n", b"\n")).hexdigest()
