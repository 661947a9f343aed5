"""Dreamer's settings, with the authors' values for their smallest model where these differ."""

from ...settings import Count, Fraction, Natural, NonNegative, Positive, Several
from ..agent import ModelBasedSettings


class DreamerSettings(ModelBasedSettings):
    envs: Count = 32
    random_steps: Natural = 4000
    update_period: Positive = 12.0
    """Each real step is replayed 32 times, as in their long runs; in short ones, 256 to 1,024."""
    batch_size: Count = 32
    slice_length: Several = 12
    """Theirs are 16 slices of 64 steps."""
    learning_rate: Positive = 4e-3
    """For the world model. Their 4e-5 suits far more updates."""
    behaviour_learning_rate: Positive = 4e-3
    model_only_steps: Natural = 0
    """Further steps before the actor learns."""
    penalty_warmup: Fraction = 0.3

    memory_size: Count = 64
    """Theirs is 512."""
    width: Count = 64
    latents: Count = 4
    classes: Several = 16
    """Theirs are 32 latents of 4. Each is drawn apart, so many seldom agree on a rare event."""
    free_nats: NonNegative = 0.1
    """For the prior. Their 1 is more than a binary observation holds."""
    posterior_free_nats: NonNegative = 1.0
    """With less, the latents misreport some of the observations."""
    observation_scale: Positive = 1.0
    """Multiplies real observations. Small ones are otherwise not worth encoding."""

    imagined_starts: Count = 96
    """How many of a batch's states to imagine from; they take all."""
    rewarding_starts: Natural = 48
    """Further starts, from just before the best rewards, which a small batch seldom holds."""
    imagined_steps: Count = 6
    """Theirs are 15."""
    td_lambda: Fraction = 0.95
    replay_value: NonNegative = 0.0
    """The weight of the critic's loss on real returns, which random actions bias. Theirs is 0.3."""

    entropy: NonNegative = 3e-4
    barrier: NonNegative = 1.0
    """The first weight of a discrete actor's log barrier, in standard deviations of the advantage.

    Entropy lets a penalised action's probability fall exponentially, before the model has learned
    where it pays. Under the barrier it is still imagined.
    """
    exploration: Fraction = 1.0
    """The first share of random actions in training. It fades over the run, as the barrier does."""

    sample_latents: bool = True
    """Whether the trained agent draws its latents, as theirs does, or takes the median classes."""
    sample_actions: bool = True
    """Whether the trained agent draws its actions, as theirs does, or takes the likeliest."""
    temperature: Positive = 0.25
    """Of those draws; theirs is 1. A short run leaves bad actions some probability."""
