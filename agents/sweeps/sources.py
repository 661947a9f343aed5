"""Pack the user's code and files, so that a run uses the very bytes that its key was made from."""

import ast
import os
import re
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

import gymnasium as gym

from ..environments import FILE_ID
from .description import Entry, EnvironmentEntry
from .job import Part, checksum

SCRATCH_PREFIX = "pomdp-gym-scratch-"

_OWN_PACKAGES = ("pomdp_gym", "pomdp_agents", "gymnasium")
_FILE_SETTINGS = ("path", "psr")
"""The settings by which built-in environments, agents and wrappers name a file to read."""


def pack(entry: Entry, folder: Path) -> tuple[Part, dict[str, bytes]]:
    """An entry as it travels, and the files that go with it. None of the user's code is run."""
    packer = _Packer(folder)
    name, settings = entry.name, entry.settings
    if isinstance(entry, EnvironmentEntry) and name not in gym.registry:
        if (folder / name).expanduser().is_file():
            name, settings = FILE_ID, {"path": name} | settings
        elif f"pomdp/{name}-v0" in gym.registry:
            name = f"pomdp/{name}-v0"
    named = [{"name": name, "settings": settings}, *entry.wrappers]
    names = [packer.add_code(each["name"]) for each in named]
    listed = {given: packer.add_listed(given) for given in entry.files}
    packed: list[dict[str, Any]] = [
        {"name": name, "settings": packer.add_inputs(name, each["settings"], listed)}
        for name, each in zip(names, named, strict=True)
    ]
    sums = {name: checksum(content) for name, content in sorted(packer.files.items())}
    part = Part(**packed[0], wrappers=packed[1:], files=sums, packages=packer.packages)
    return part, packer.files


class _Packer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        on_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        roots = [each.resolve() for each in (folder, Path.cwd(), *map(Path, on_path))]
        self._roots = [root for root in roots if not _is_library(root)]
        self._seen: set[str] = set()
        self.files: dict[str, bytes] = {}
        self.packages: dict[str, str] = {}

    def add_code(self, name: str) -> str:
        """Take in what `module:thing` or `file.py:thing` needs; give it in the first form."""
        module, colon, thing = name.rpartition(":")
        if not colon:
            return name
        if module.endswith(".py"):
            path = self._existing(module)
            self._roots.insert(0, path.parent)
            module = path.stem
            if _is_fixed(module) or "." in module:
                raise ValueError(f"{path.name} cannot be imported by its name; rename the file")
        package = module.partition(".")[0]
        if not package or not thing:
            raise ValueError(f"expected module:name or file.py:name, not {name!r}")
        if not _is_fixed(package):
            if self._local(package) is None:
                self.packages[package] = package_checksum(package)
            self._add_module(module)
        return f"{module}:{thing}"

    def add_listed(self, given: str) -> str:
        """Take in a file of the entry's `files`, at the same place beside the code."""
        path = self._existing(given)
        root = next((root for root in self._roots if path.is_relative_to(root)), None)
        if root is None:
            return self._add_input(given)
        name = path.relative_to(root).as_posix()
        self._add_file(name, path)
        return name

    def add_inputs(
        self, owner: str, settings: dict[str, Any], listed: dict[str, str]
    ) -> dict[str, Any]:
        """The settings, with each file named as it travels."""
        built_in = ":" not in owner or owner.startswith(_OWN_PACKAGES)
        changed = dict(settings)
        for key, value in settings.items():
            if isinstance(value, str) and value in listed:
                changed[key] = listed[value]
            elif isinstance(value, str) and built_in and key in _FILE_SETTINGS:
                changed[key] = self._add_input(value)
        return changed

    def _add_input(self, given: str) -> str:
        content = self._existing(given).read_bytes()
        name = f"inputs/{checksum(content)[:8]}/{Path(given).name}"
        self.files[name] = content
        return name

    def _existing(self, given: str) -> Path:
        path = self._folder / Path(given).expanduser()
        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        return path.parent.resolve() / path.name

    def _add_module(self, module: str) -> None:
        package, *inner = module.split(".")
        if module in self._seen or _is_fixed(package):
            return
        self._seen.add(module)
        spec, place = self._local(package), []
        if spec is None:
            # A library changes only by an upgrade, but an editable install is the user's own code.
            if (paths := _installed_paths(package)) and not _is_library(paths[0]):
                self.packages[package] = self.packages.get(package) or package_checksum(package)
            return
        while spec is not None:
            folders = _folders_of(spec)
            place += [spec.name] if folders else []
            if spec.origin is not None:
                self._add_file("/".join([*place, Path(spec.origin).name]), Path(spec.origin))
            spec = PathFinder.find_spec(inner.pop(0), folders) if inner and folders else None

    def _add_file(self, name: str, path: Path) -> None:
        if name not in self.files:
            self.files[name] = path.read_bytes()
            if path.suffix == ".py":
                for module in _imports(self.files[name], path, ".".join(name.split("/")[:-1])):
                    self._add_module(module)

    def _local(self, package: str) -> ModuleSpec | None:
        spec = PathFinder.find_spec(package, [str(root) for root in self._roots])
        # As in Python, a bare folder does not hide an installed package of the same name.
        if spec is not None and spec.origin is None:
            installed = _installed_spec(package)
            return None if installed is not None and installed.origin is not None else spec
        return spec


def _imports(source: bytes, path: Path, package: str) -> Iterator[str]:
    """The names that a file's import statements may mean as modules, wherever they stand."""
    try:
        tree = ast.parse(source, str(path))
    except SyntaxError as error:
        raise ValueError(f"{path}, line {error.lineno}: {error.msg}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                parent = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{parent}.{each.name}" for each in node.names)


def package_checksum(package: str) -> str:
    """A checksum of all the Python source of an installed package."""
    paths = _installed_paths(package)
    if not paths:
        raise ValueError(
            f"no module {package!r} is installed, beside the sweep file or in the working folder"
        )
    files = [each for path in paths for each in [*sorted(path.rglob("*.py"))] or [path]]
    return checksum("".join(checksum(f.read_bytes()) for f in files if f.is_file()).encode())


def _installed_spec(package: str) -> ModuleSpec | None:
    try:
        return find_spec(package)
    except (ImportError, ValueError):
        return None


def _installed_paths(package: str) -> list[Path]:
    spec = _installed_spec(package)
    if spec is None:
        return []
    return [Path(each) for each in _folders_of(spec) or filter(None, [spec.origin])]


def _folders_of(spec: ModuleSpec) -> list[str]:
    # A namespace package's path looks itself up again in sys.path when it is iterated.
    folders = spec.submodule_search_locations
    return list(getattr(folders, "_path", folders) or ())


def _is_fixed(package: str) -> bool:
    return package in _OWN_PACKAGES or package in sys.stdlib_module_names


def _is_library(path: Path) -> bool:
    homes = [*site.getsitepackages(), site.getusersitepackages()]
    return any(path.resolve().is_relative_to(Path(home).resolve()) for home in homes)


@contextmanager
def unpacked(files: dict[str, bytes]) -> Iterator[Path]:
    """A folder that holds the files and can be imported from. Its modules are then forgotten."""
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, ignore_cleanup_errors=True) as name:
        for relative, content in files.items():
            path = Path(name, relative)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        packages = {Path(relative).parts[0].partition(".")[0] for relative in files}
        hidden = _forget(packages)
        sys.path.insert(0, name)
        invalidate_caches()
        try:
            yield Path(name)
        finally:
            sys.path.remove(name)
            _forget(packages)
            sys.modules.update(hidden)


def _forget(packages: set[str]) -> dict[str, Any]:
    """Take out the modules of these packages that are the user's, and give them."""
    own = {
        package
        for package in packages & sys.modules.keys()
        if not _is_fixed(package)
        and not _is_library(Path(getattr(sys.modules[package], "__file__", None) or os.sep))
    }
    names = [name for name in sys.modules if name.partition(".")[0] in own]
    return {name: sys.modules.pop(name) for name in names}


def as_written(message: str) -> str:
    """A message that names the user's files, and not their unpacked copies."""
    copy = rf"[^\s'\"]*{SCRATCH_PREFIX}\w+[/\\](inputs[/\\]\w+[/\\])?"
    return re.sub(copy, "", message)
