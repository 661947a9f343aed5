"""LatentPlan's settings."""

from collections.abc import Mapping
from typing import Any, Literal

import gymnasium as gym

from pomdp_gym.core.loading import find_model

from ...settings import Count, Fraction, Natural, NonNegative, Positive, Several
from ..agent import ModelBasedSettings

# At 0.99, a wasted step costs less than a learned value's error, and the agent dithers.
_DISCOUNT = 0.95
# Real backups learn only from the steps taken, so more of those must show good play.
_EXPLORATION, _EXPLORATION_WITH_REAL_BACKUPS = 0.8, 0.4


class LatentPlanSettings(ModelBasedSettings):
    latent: Literal["auto", "categorical", "grid", "factored", "neural", "true"] = "auto"
    envs: Count = 32
    random_steps: Natural | None = None  # type: ignore[assignment]
    """By default a fifth of the run, up to 20,000."""
    update_period: Positive = 32.0
    penalty_warmup: Fraction = 0.7
    routes: bool = True
    """Whether real backups read routes that are planned in a categorical or grid latent."""
    learning_rate: Positive = 1e-2
    """For a neural or factored latent. It falls to a twentieth over the run, as does the next."""
    value_learning_rate: Positive = 3e-3
    backups: Literal["auto", "point-based", "imagined", "real"] = "auto"
    """Whether values are solved for in learned tables, or learned from imagined or real steps."""
    value_updates: Count | None = None
    """For each update of the model; by default 2 for the factored latent, and otherwise 1."""
    width: Several = 96

    memory_size: Count = 48
    """The neural model's GRU units."""
    factors: Count = 24
    """The hidden bits of the factored latent."""
    clock: bool | Literal["auto"] = "auto"
    """Whether a neural belief counts the steps, for episodes that terminate at a set time."""
    recency: Fraction = 0.0
    """If not 0, a neural belief has a trace of each observed bit, which fades by this factor."""
    atoms: Natural = 2
    """The most values of a real observation that are modelled as recurring exactly."""
    codes: Count = 2
    """The values of the neural model's stochastic latent."""
    consistency: NonNegative = 0.3
    """The weight of the latent-consistency term."""
    memory_noise: NonNegative = 0.04
    """Added to the recurrent state in training, so that it cannot memorise single episodes."""
    weight_decay: NonNegative = 0.02
    categories: Count = 256
    """The most states of the categorical latent."""

    exploration: Fraction | None = None
    """The share of random steps in the most adventurous environment; the others take fewer."""

    plan: bool = True
    """If false, the agent acts on its policy alone, in training too."""
    horizon: Count = 2
    candidates: Several = 6
    iterations: Count = 2
    samples: Several = 8
    """Imagined futures for each candidate."""
    caution: NonNegative = 1.0
    """Scales what a plan must gain to overrule the policy. Raise it where the model is poor."""

    @property
    def random_share(self) -> float:
        usual = _EXPLORATION_WITH_REAL_BACKUPS if self.backups == "real" else _EXPLORATION
        return usual if self.exploration is None else self.exploration

    @classmethod
    def defaults_for(cls, env: gym.Env[Any, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        defaults = super().defaults_for(env, given)
        if find_model(env) is None:
            defaults["discount"] = _DISCOUNT
        if isinstance(env.action_space, gym.spaces.Box):
            # Fine control needs a precise memory.
            defaults["memory_noise"] = 0.0
        return defaults
