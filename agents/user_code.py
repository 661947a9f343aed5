"""Import what a user names as `module:thing`, on the command line or in a sweep file."""

import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

import gymnasium as gym

from .environments.making import is_drive_path, make_env


def import_thing(name: str, *, required: bool = True) -> Any:
    """What `module:thing` names; or None, if the module lacks it and need not have it."""
    module_name, _, thing = name.rpartition(":")
    try:
        module = import_module(module_name)
    except (Exception, SystemExit) as error:
        raise ValueError(f"importing {module_name} raised {describe(error)}") from error
    try:
        return attrgetter(thing)(module)
    except AttributeError:
        if required:
            raise ValueError(f"{module_name} defines no {thing!r}") from None
        return None


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def importable(name: str) -> str:
    """`file.py:thing`, or `module:thing` in the working folder, as a name that now imports."""
    if not _names_code(name):
        return name
    module, _, thing = name.rpartition(":")
    if not module.endswith(".py"):
        sys.path.append(str(Path.cwd()))
        return name
    path = Path(module).expanduser().resolve()
    if not path.is_file():
        raise ValueError(f"there is no file {module}")
    sys.path.insert(0, str(path.parent))
    taken = sys.modules.get(path.stem)
    if "." in path.stem or (taken and getattr(taken, "__file__", None) != str(path)):
        raise ValueError(f"{path.name} cannot be imported by its name; rename the file")
    return f"{path.stem}:{thing}"


def named_environment(name: str, settings: dict[str, Any], **display: Any) -> gym.Env[Any, Any]:
    """As `make_env`, and also for the import path of a model or of a function that makes one."""
    # After a colon comes either something in the module, or an id that the module registers.
    source = import_thing(name, required=False) if _names_code(name) else None
    if source is None:
        return make_env(name, **settings | display)
    return make_env(source, **settings | ({} if isinstance(source, gym.Env) else display))


def _names_code(name: str) -> bool:
    return ":" in name and not is_drive_path(name) and not Path(name).is_file()
