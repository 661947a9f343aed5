"""Make an environment from what a user names."""

import inspect
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, cast

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from pomdp_gym import BENCHMARK_IDS, Model, POMDPEnv
from pomdp_gym.core.checks import unknown_name
from pomdp_gym.memory.layers import step_cap_of

from .copies import made_by
from .state import CALL, Env, checksum

EnvSource: TypeAlias = str | os.PathLike[str] | Model | Env | Callable[..., Env | Model]

FILE_ID = "pomdp/File-v0"
DISPLAY_ARGUMENTS = ("render_mode", "reveal")


def make_env(source: EnvSource, /, **arguments: Any) -> Env:
    """The environment for an id, a model file, a model, a function or a class; or the one given."""
    if isinstance(source, gym.Env):
        if arguments:
            raise ValueError(f"cannot apply {', '.join(arguments)} to an environment already made")
        return source
    if isinstance(source, Model):
        return POMDPEnv(source, **arguments)
    if callable(source):
        return made_by(partial(_call, source, arguments))
    if not isinstance(source, str | os.PathLike):
        raise ValueError(
            "expected an environment id, a model file, a Model, a single Env, or a function or "
            f"class that makes one, not {source!r}"
        )
    name = os.fspath(source)
    if name not in gym.registry and Path(name).is_file():
        return gym.make(FILE_ID, path=str(Path(name).absolute()), **arguments)
    if name not in gym.registry and f"pomdp/{name}-v0" in gym.registry:
        name = f"pomdp/{name}-v0"
    if is_drive_path(name):
        raise ValueError(_unknown_environment(name))
    try:
        return made_by(partial(gym.make, name, **arguments))
    except (gym.error.Error, ModuleNotFoundError, TypeError) as error:
        if name.rpartition(":")[2] not in gym.registry:
            raise ValueError(_unknown_environment(name)) from error
        # Gymnasium reports a wrong keyword as a TypeError, and a missing library as its own Error.
        raise ValueError(f"cannot make {name}: {error.__cause__ or error}") from error


def is_drive_path(name: str) -> bool:
    r"""Whether the last colon is a Windows drive's, as in C:\x.pomdp, and not a module's."""
    before, colon, after = name.rpartition(":")
    is_model_file = after.lower().endswith((".pomdp", ".pomdpx"))
    return bool(colon) and (after.startswith(("\\", "/")) or (len(before) == 1 and is_model_file))


def _call(function: Callable[..., Any], arguments: dict[str, Any]) -> Env:
    """Call a user's function, and apply the cap and the display where it does not take them."""
    parameters = inspect.signature(function).parameters
    is_open = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    general = DISPLAY_ARGUMENTS if is_open else (*DISPLAY_ARGUMENTS, "max_episode_steps")
    own = {key: arguments[key] for key in arguments if key in parameters or key not in general}
    rest = {key: arguments[key] for key in arguments if key not in own}
    name = getattr(function, "__name__", repr(function))
    try:
        made = function(**own)
    except TypeError as error:
        raise ValueError(f"cannot make an environment with {name}: {error}") from error
    if isinstance(made, Model):
        made = POMDPEnv(made, **rest)
    elif not isinstance(made, gym.Env):
        raise ValueError(f"{name} must make a single environment or a Model, not {made!r}")
    elif (cap := rest.get("max_episode_steps")) is not None:
        if (inner := step_cap_of(made)) and (cap == -1 or cap > inner):
            raise ValueError(f"{name} caps episodes at {inner:,} steps; lift that cap inside it")
        made = made if cap == -1 else gym.wrappers.TimeLimit(made, cap)
    setattr(made, CALL, checksum(repr((getattr(function, "__name__", ""), sorted(own.items())))))
    return cast(Env, made)


def _unknown_environment(name: str) -> str:
    likely = name if "/" in name or "." in name else f"pomdp/{name.removesuffix('-v0')}-v0"
    message = unknown_name("environment or file", likely, BENCHMARK_IDS)
    message = message.replace(repr(likely), repr(name), 1)
    return f"{message}, any other Gymnasium id, or the path of a model file"


def has_default_arguments(env: Env) -> bool:
    """Whether an environment was made from its id alone, apart from its cap and rendering."""
    spec = env.unwrapped.spec
    return spec is not None and spec.id in gym.registry and not own_arguments(spec)


def own_arguments(spec: EnvSpec) -> dict[str, Any]:
    """The arguments that were given with a registered id, apart from the cap and rendering."""
    registered = gym.registry[spec.id].kwargs
    return {
        name: value
        for name, value in spec.kwargs.items()
        if name not in (*DISPLAY_ARGUMENTS, "max_episode_steps")
        and not (name in registered and _same(value, registered[name]))
    }


def _same(first: Any, second: Any) -> bool:
    return first is second or (type(first) is type(second) and repr(first) == repr(second))
