"""Learners' settings: their defaults, and tuned values for some environments."""

import functools
import tomllib
from collections.abc import Mapping
from importlib import resources
from typing import Any, Self

import gymnasium as gym
import numpy as np

from pomdp_gym.core import checks
from pomdp_gym.core.loading import find_model

from ..environments import has_default_arguments
from ..networks.images import is_image
from ..settings import Count, Fraction, Positive, Settings


class RunSettings(Settings):
    """What every learner takes."""

    discount: Fraction
    """By default the model's, or 0.99 where there is no model."""
    envs: Count = 32
    """Environments in the batch. One that cannot be copied takes the steps of them all."""
    episode_steps: Count | None = None
    """A shorter cap for training, so that an agent that dithers still sees many episodes."""
    learning_rate: Positive = 1e-3
    threads: Count = 1
    """For torch, while training. Networks this small run fastest on one."""
    tuned: bool = True
    """If false, the defaults hold even where the package has tuned settings for the id."""

    @classmethod
    def resolve(cls, agent: str, env: gym.Env[Any, Any], given: Mapping[str, Any]) -> Self:
        """The given settings, then those tuned for the environment, then the defaults."""
        for name in given:
            checks.check_choice(f"{agent} setting", name, [*cls.model_fields, "device"])
        env_id = env.spec.id if env.spec and given.get("tuned", True) else ""
        tuned = dict(_tuned().get(env_id, {}).get(agent, {}))
        if not has_default_arguments(env):
            # A larger problem might not fit in the shorter cap.
            tuned.pop("episode_steps", None)
            if env.spec and "discount" in env.spec.kwargs:
                tuned.pop("discount", None)
        defaults = cls.defaults_for(env, given)
        chosen = {k: v for k, v in given.items() if v is not None or k not in defaults}
        return cls.checked(agent, defaults | tuned | chosen)

    @classmethod
    def defaults_for(cls, env: gym.Env[Any, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults that depend on the environment."""
        model = find_model(env)
        return {"discount": 0.99 if model is None else model.discount}


class LearnerSettings(RunSettings):
    """What the sb3 learners take."""

    reward_scale: Positive
    """Multiplies rewards in training; by default the largest becomes 1, where it is known."""
    normalize: bool
    """Whether to standardise the inputs; by default, where they are real-valued observations."""
    normalize_rewards: bool = False
    """Whether to divide rewards by the running deviation of the returns, if that is above 1."""
    reward_clip: Positive | None = None
    """Limits the size of rewards in training, before scaling. This can change what is best."""
    penalty_warmup: Fraction = 0.0
    """The part of the run over which negative rewards grow from nothing to their full size.

    Otherwise early mistakes can teach an agent never to try a risky action, such as sampling.
    """
    anneal: bool = True
    """Whether the learning rate falls linearly to zero over the run."""
    layers: tuple[Count, ...] = (64, 64)
    """The widths of the hidden layers."""

    @classmethod
    def defaults_for(cls, env: gym.Env[Any, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        model, space = find_model(env), env.observation_space
        largest = max(map(abs, model.reward_range)) if model and model.reward_range else 0
        is_real = isinstance(space, gym.spaces.Box) and not is_image(space)
        return super().defaults_for(env, given) | {
            "reward_scale": 1 / largest if 0 < largest < np.inf else 1.0,
            "normalize": is_real and given.get("representation") not in ("belief", "psr", "state"),
        }


@functools.cache
def _tuned() -> dict[str, dict[str, dict[str, Any]]]:
    tuned = tomllib.loads(resources.files(__package__).joinpath("tuned.toml").read_text("utf-8"))
    relatives, shared = tuned.pop("relatives"), tuned.pop("shared")
    for agents in tuned.values():
        agents.update({name: shared.get(name, {}) | table for name, table in agents.items()})
    for env_id, relative in relatives.items():
        tuned[env_id] = tuned[relative] | tuned.get(env_id, {})
    return tuned
