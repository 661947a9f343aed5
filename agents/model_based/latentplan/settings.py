"""LatentPlan's settings."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from ...learners.settings import choice, count, flag, fraction, non_negative, positive
from ..agent import ModelBasedSettings

FEW_SYMBOLS = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class LatentPlanSettings(ModelBasedSettings):
    latent: str = choice("neural", "factored", "categorical", "true")
    """By default categorical for a few `Discrete` observations. "true" is given the real tables."""
    learning_rate: float = positive(8e-3)
    """For a neural or factored latent. It falls to a twentieth over the run, as does the next."""
    value_learning_rate: float = positive(3e-3)
    backups: str = choice("imagined", "real")
    """The steps that the policy and value learn from. "real" needs a network as the model."""
    value_weight_decay: float = non_negative(0.0)
    value_updates: int = count(1)
    """For each update of the model."""
    width: int = count(96, 2)

    memory_size: int = count(64)
    """The neural model's GRU units."""
    factors: int = count(16)
    """The hidden bits of the factored latent."""
    clock: bool = flag(False)
    """Whether a neural belief counts the steps, for episodes that terminate at a set time."""
    recency: float = fraction(0.0)
    """If not 0, a neural belief has a trace of each observed bit, which fades by this factor."""
    atoms: int = count(2, 0)
    """The most values of a real observation that are modelled as recurring exactly."""
    codes: int = count(4)
    """The values of the neural model's stochastic latent."""
    consistency: float = non_negative(0.3)
    """The weight of the latent-consistency term."""
    memory_noise: float = non_negative(0.1)
    """Added to the recurrent state in training, so that it cannot memorise single episodes."""
    weight_decay: float = non_negative(0.02)
    categories: int = count(8)
    """The most states of the categorical latent."""

    exploration: float = fraction(0.8)
    """The share of random steps in the most adventurous environment; the others take fewer."""
    longest_repeat: int = count(8)
    """A random action is repeated up to this often, which carries exploration further."""

    plan: bool = flag(True)
    """If false, the agent acts on its policy alone, in training too."""
    horizon: int = count(3)
    candidates: int = count(16, 2)
    iterations: int = count(2)
    samples: int = count(8, 2)
    """Imagined futures for each candidate."""
    caution: float = non_negative(1.0)
    """Scales what a plan must gain to overrule the policy. Raise it where the model is poor."""

    @classmethod
    def defaults_for(cls, env: gym.Env[Any, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        space = env.observation_space
        few = isinstance(space, gym.spaces.Discrete) and space.n <= FEW_SYMBOLS
        listed = (
            isinstance(env.action_space, gym.spaces.Discrete) and env.action_space.n <= FEW_SYMBOLS
        )
        latent = "categorical" if few and listed else "neural"
        return super().defaults_for(env, given) | {"latent": latent}
