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

from .. import catalogue
from ..agent import Agent
from ..environments import plain_value
from ..user_code import import_thing, named_environment
from .job import Part

Env = gym.Env[Any, Any]


class Builder:
    """Makes parts whose files are unpacked in a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def environment(self, part: Part) -> Env:
        """The problem itself, which every agent shares."""
        return self._wrap(named_environment(part.name, self.settings(part, part.settings)), part)

    def view(self, environment: Part, agent: Part, *, true_rewards: bool = False) -> Env:
        """The environment as one agent sees it, through wrappers of its own."""
        env = self.environment(environment)
        if not (true_rewards and agent.wrappers):
            return self._wrap(env, agent)
        ledger = _RewardLedger(env)
        return _TrueRewards(self._wrap(ledger, agent), ledger)

    def agent(self, part: Part, env: Env, seed: int) -> Any:
        settings = self.settings(part, part.settings)
        if is_built_in(part):
            return catalogue.make(part.name, env, seed=seed, **settings)
        factory = agent_factory(part)
        arguments = bind(factory, env, seed, settings)
        return factory(*arguments.args, **arguments.kwargs)

    def settings(self, part: Part, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings, with each file named by where it is on this machine."""
        return {
            key: str(self._folder / value)
            if isinstance(value, str) and value in part.files
            else value
            for key, value in settings.items()
        }

    def _wrap(self, env: Env, part: Part) -> Env:
        for wrapper in part.wrappers:
            name = wrapper["name"]
            if ":" not in name:
                name = f"{wrappers.__name__}:{check_choice('wrapper', name, wrappers.__all__)}"
            env = import_thing(name)(env, **self.settings(part, wrapper["settings"]))
            if not isinstance(env, gym.Env):
                raise ValueError(f"the wrapper {name} gave {env!r}, which is not an environment")
        return env


class _RewardLedger(gym.Wrapper[Any, Any, Any, Any]):
    owed = 0.0

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = self.env.step(action)
        self.owed += float(outcome[1])
        return outcome


class _TrueRewards(gym.Wrapper[Any, Any, Any, Any]):
    """Undoes what an agent's wrappers do to rewards, which must not reach its score."""

    def __init__(self, env: Env, ledger: _RewardLedger) -> None:
        super().__init__(env)
        self._ledger = ledger

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        reward, self._ledger.owed = self._ledger.owed, 0.0
        return observation, reward, terminated, truncated, info


def is_built_in(agent: Part) -> bool:
    return ":" not in agent.name


def agent_factory(part: Part) -> Callable[..., Any]:
    """The class or function that makes an agent."""
    if is_built_in(part):
        if part.name not in catalogue.AGENT_NAMES:
            message = unknown_name("agent", part.name, catalogue.AGENT_NAMES)
            raise ValueError(f"{message}, or your own as module:Class or file.py:Class")
        return catalogue.find_class(part.name)
    factory: Callable[..., Any] = import_thing(part.name)
    if not callable(factory):
        raise ValueError(f"{part.name} must be a class or a function that makes an agent")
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


def resolved_settings(part: Part, agent: Any) -> dict[str, Any]:
    """What a built-in planner or learner made of its settings, as JSON values."""
    if not is_built_in(part) or part.name in catalogue.SOLVER_NAMES:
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
