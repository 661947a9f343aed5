"""Make the environment and the agent that a run names."""

import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym

from pomdp_gym import wrappers
from pomdp_gym.core.checks import check_choice, unknown_name
from pomdp_gym.core.loading import find_model
from pomdp_gym.core.watching import Watched
from pomdp_gym.memory.layers import VIEW_WRAPPERS, changing_wrapper, layers_of

from .. import catalogue
from ..agent import Agent
from ..environments import plain_value
from ..user_code import import_thing, named_environment
from .job import Component

Env = gym.Env[Any, Any]


class Builder:
    """Makes components whose data files are unpacked in a folder."""

    def __init__(self, folder: Path, data: list[str]) -> None:
        self._paths = {name: str(folder / name) for name in data}

    def environment(self, component: Component) -> Env:
        """The problem itself, which every agent shares."""
        return self.wrap(
            named_environment(component.name, self._located(component.settings)), component
        )

    def training_view(self, env: Env, agent: Component) -> Env:
        """The problem through an agent's own wrappers, reporting each of its steps."""
        reports_itself = find_model(env) and changing_wrapper(env, VIEW_WRAPPERS) is None
        return self.wrap(env if reports_itself else Watched(env), agent)

    def scoring_view(self, env: Env, agent: Component) -> Env:
        """The problem through an agent's own wrappers, with the problem's rewards."""
        if not agent.wrappers:
            return env
        ledger = _RewardLedger(env)
        return _TrueRewards(self.wrap(ledger, agent), ledger)

    def agent(self, component: Component, env: Env, seed: int) -> Any:
        settings = self._located(component.settings)
        if is_built_in(component):
            return catalogue.make(component.name, env, seed=seed, **settings)
        factory = agent_factory(component)
        arguments = bind(factory, env, seed, settings)
        return factory(*arguments.args, **arguments.kwargs)

    def wrap(self, env: Env, component: Component) -> Env:
        for wrapper in component.wrappers:
            name = wrapper["name"]
            if ":" not in name:
                name = f"{wrappers.__name__}:{check_choice('wrapper', name, wrappers.__all__)}"
            env = import_thing(name)(env, **self._located(wrapper["settings"]))
            if not isinstance(env, gym.Env):
                raise ValueError(f"the wrapper {name} gave {env!r}, which is not an environment")
        return env

    def _located(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings, with each file named by where it is on this machine."""
        return {
            key: self._paths.get(value, value) if isinstance(value, str) else value
            for key, value in settings.items()
        }


class _RewardLedger(gym.Wrapper[Any, Any, Any, Any]):
    preserves_model = True
    owed = 0.0

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = self.env.step(action)
        self.owed += float(outcome[1])
        return outcome


class _TrueRewards(gym.Wrapper[Any, Any, Any, Any]):
    """Undoes what an agent's wrappers do to rewards, which must not reach its score."""

    preserves_model = True

    def __init__(self, env: Env, ledger: _RewardLedger) -> None:
        super().__init__(env)
        self._ledger = ledger

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        reward, self._ledger.owed = self._ledger.owed, 0.0
        return observation, reward, terminated, truncated, info


def reveals_state(env: Env) -> bool:
    revealing = wrappers.StateObservation, wrappers.PrivilegedObservation
    return any(isinstance(layer, revealing) for layer in layers_of(env))


def is_built_in(agent: Component) -> bool:
    return ":" not in agent.name


def agent_factory(component: Component) -> Callable[..., Any]:
    """The class or function that makes an agent."""
    if is_built_in(component):
        if component.name not in catalogue.AGENT_NAMES:
            message = unknown_name("agent", component.name, catalogue.AGENT_NAMES)
            raise ValueError(f"{message}, or your own as module:Class or file.py:Class")
        return catalogue.find_class(component.name)
    factory: Callable[..., Any] = import_thing(component.name)
    if not callable(factory):
        raise ValueError(f"{component.name} must be a class or a function that makes an agent")
    return factory


def bind(
    factory: Callable[..., Any], env: Env, seed: int, settings: dict[str, Any]
) -> inspect.BoundArguments:
    """The arguments of a user's factory, which gets the environment and the seed if it asks."""
    signature = inspect.signature(factory)
    parameters = signature.parameters
    is_open = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    for name in () if is_open else settings:
        check_choice("setting", name, [each for each in parameters if each not in ("env", "seed")])
    keywords = settings | ({"seed": seed} if is_open or "seed" in parameters else {})
    if "env" in parameters and parameters["env"].kind is not inspect.Parameter.POSITIONAL_ONLY:
        return signature.bind(**keywords, env=env)
    first = next(iter(parameters.values()), None)
    takes_env = (
        first is not None
        and first.name not in keywords
        and first.default is first.empty
        and first.kind not in (first.KEYWORD_ONLY, first.VAR_KEYWORD)
    )
    return signature.bind(*[env] * takes_env, **keywords)


def learns(agent_class: type) -> bool:
    return getattr(agent_class, "learn", Agent.learn) is not Agent.learn


def resolved_settings(component: Component, agent: Any) -> dict[str, Any]:
    """What a built-in planner or learner made of its settings, as JSON values."""
    if not is_built_in(component) or component.name in catalogue.SOLVER_NAMES:
        return {}
    return dict(json.loads(json.dumps(agent.settings, default=plain_value), parse_constant=str))


def check_variant(agent: Any, attributes: dict[str, Any]) -> None:
    """Refuse attributes that would be set and then ignored, or read as something else."""
    for name, value in attributes.items():
        if not hasattr(agent, name):
            known = [each for each in getattr(agent, "__dict__", ()) if not each.startswith("_")]
            raise ValueError(unknown_name("attribute for a variant", name, known))
        if isinstance(getattr(agent, name), bool) and not isinstance(value, bool):
            raise ValueError(f"a variant must set {name} to true or false, not {value!r}")


@contextmanager
def varied(agent: Any, attributes: dict[str, Any]) -> Iterator[None]:
    """Set attributes of an agent for a while."""
    before = {name: getattr(agent, name) for name in attributes}
    for name, value in attributes.items():
        setattr(agent, name, value)
    yield
    for name, value in before.items():
        setattr(agent, name, value)
