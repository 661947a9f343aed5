"""Describe an environment by its id, arguments and wrappers, and make it again."""

import dataclasses
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any, Self

import gymnasium as gym
from gymnasium import wrappers

from pomdp_gym import POMDPEnv
from pomdp_gym.core.watching import Watched
from pomdp_gym.memory.layers import layers_of

from .making import DISPLAY_ARGUMENTS, own_arguments
from .state import Env
from .values import from_json, to_json

_TRUSTED_WRAPPERS = ("pomdp_gym.wrappers", "gymnasium.wrappers")
_LEFT_OUT = (
    *(wrappers.PassiveEnvChecker, wrappers.OrderEnforcing, Watched),
    *(wrappers.HumanRendering, wrappers.RenderCollection, wrappers.RecordVideo),
)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """An environment as JSON values: a registered id, its arguments and its wrappers, in order."""

    id: str
    arguments: dict[str, Any]
    max_episode_steps: int | None
    wrappers: list[dict[str, Any]]

    @classmethod
    def of(cls, env: Env) -> Self | None:
        """The recipe for an environment, or None if JSON values cannot make it again."""
        with suppress(ValueError):
            return cls.describing(env)
        return None

    @classmethod
    def describing(cls, env: Env) -> Self:
        """The recipe for an environment, or a ValueError that says why there is none."""
        spec = env.unwrapped.spec
        if spec is None or spec.id not in gym.registry:
            raise ValueError(f"{type(env.unwrapped).__name__} was not made from a registered id")
        arguments = own_arguments(spec)
        cap, (_, *added) = cap_and_layers(env)
        if any(isinstance(layer, wrappers.AddRenderObservation) for layer in added):
            arguments |= {key: spec.kwargs[key] for key in DISPLAY_ARGUMENTS if key in spec.kwargs}
        listed = [
            {"class": _path(layer), "arguments": _arguments(layer, type(layer).__name__)}
            for layer in added
        ]
        return cls(spec.id, _as_json(arguments, spec.id), cap, listed)

    def make(self) -> Env:
        if self.id not in gym.registry:
            raise ValueError(f"{self.id!r} is not registered; import the code that registers it")
        cap = -1 if self.max_episode_steps is None else self.max_episode_steps
        env = gym.make(self.id, max_episode_steps=cap, **from_json(self.arguments))
        # The id's own entry point may have applied the first wrappers.
        missing = list(self.wrappers)
        for layer in cap_and_layers(env)[1][1:]:
            if missing and missing[0]["class"] == _path(layer):
                missing.pop(0)
        for wrapper in missing:
            env = resolve_name(wrapper["class"])(env, **from_json(wrapper["arguments"]))
        return env

    def __post_init__(self) -> None:
        """A recipe may come from a stranger's file, so it must not name code to run."""
        if "model" in from_json(self.arguments):
            raise ValueError("a saved environment may not name a model to import")
        for wrapper in self.wrappers:
            module, _, name = wrapper["class"].partition(":")
            trusted = ".".join(module.split(".")[:2]) in _TRUSTED_WRAPPERS and name.isidentifier()
            found = getattr(resolve_name(module), name, None) if trusted else None
            if not (isinstance(found, type) and issubclass(found, gym.Wrapper)):
                raise ValueError(f"a saved environment may not name {wrapper['class']!r}")
            if wrapper["arguments"] is None:
                raise ValueError(f"the arguments of {name} were not recorded")


def cap_and_layers(env: Env) -> tuple[int | None, list[Any]]:
    """The innermost step cap, and the other layers that bear on the problem, from the inside out.

    A spec will not do: it forgets where each TimeLimit stood among the wrappers.
    """
    core, *added = [layer for layer in layers_of(env)[::-1] if type(layer) not in _LEFT_OUT]
    limit = added[0]._max_episode_steps if added and type(added[0]) is wrappers.TimeLimit else None
    cap = core.max_episode_steps if isinstance(core, POMDPEnv) else limit
    while added and type(added[0]) is wrappers.TimeLimit and added[0]._max_episode_steps == cap:
        added.pop(0)
    return cap, [core, *added]


def _path(layer: Any) -> str:
    return f"{type(layer).__module__}:{type(layer).__name__}"


def _arguments(layer: Any, name: str) -> Any:
    recorded = getattr(layer, "_saved_kwargs", None)
    return recorded and _as_json({key: recorded[key] for key in recorded if key != "env"}, name)


def _as_json(arguments: dict[str, Any], owner: str) -> Any:
    try:
        return to_json(arguments)
    except ValueError as error:
        raise ValueError(f"{error}, which {owner} was given") from None
