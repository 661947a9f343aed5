"""LatentPlan's settings."""

from collections.abc import Mapping
from typing import Any, Literal

import gymnasium as gym

from ...settings import Count, Fraction, Natural, NonNegative, Positive, Several
from ..agent import ModelBasedSettings

FEW_SYMBOLS = 16


class LatentPlanSettings(ModelBasedSettings):
    latent: Literal["neural", "factored", "categorical", "true"] = "neural"
    """By default categorical for a few `Discrete` observations. "true" is given the real tables."""
    learning_rate: Positive = 8e-3
    """For a neural or factored latent. It falls to a twentieth over the run, as does the next."""
    value_learning_rate: Positive = 3e-3
    backups: Literal["imagined", "real"] = "imagined"
    """The steps that the policy and value learn from. "real" needs a network as the model."""
    value_weight_decay: NonNegative = 0.0
    value_updates: Count = 1
    """For each update of the model."""
    width: Several = 96

    memory_size: Count = 64
    """The neural model's GRU units."""
    factors: Count = 16
    """The hidden bits of the factored latent."""
    clock: bool = False
    """Whether a neural belief counts the steps, for episodes that terminate at a set time."""
    recency: Fraction = 0.0
    """If not 0, a neural belief has a trace of each observed bit, which fades by this factor."""
    atoms: Natural = 2
    """The most values of a real observation that are modelled as recurring exactly."""
    codes: Count = 4
    """The values of the neural model's stochastic latent."""
    consistency: NonNegative = 0.3
    """The weight of the latent-consistency term."""
    memory_noise: NonNegative = 0.1
    """Added to the recurrent state in training, so that it cannot memorise single episodes."""
    weight_decay: NonNegative = 0.02
    categories: Count = 8
    """The most states of the categorical latent."""

    exploration: Fraction = 0.8
    """The share of random steps in the most adventurous environment; the others take fewer."""
    longest_repeat: Count = 8
    """A random action is repeated up to this often, which carries exploration further."""

    plan: bool = True
    """If false, the agent acts on its policy alone, in training too."""
    horizon: Count = 3
    candidates: Several = 16
    iterations: Count = 2
    samples: Several = 8
    """Imagined futures for each candidate."""
    caution: NonNegative = 1.0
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
