"""Dreamer's settings. The paper's values are noted where these are smaller, to suit one core."""

from ...settings import Count, Fraction, Natural, NonNegative, Positive, Several
from ..agent import ModelBasedSettings


class DreamerSettings(ModelBasedSettings):
    learning_rate: Positive = 2e-3
    """For the world model. The paper's 4e-5 suits far more updates."""
    behaviour_learning_rate: Positive = 1e-3
    model_only_steps: Natural = 0
    """Further steps before the actor learns. A raw model can teach it never to try an action."""
    batch_size: Count = 24
    slice_length: Several = 16
    """64 in the paper."""
    memory_size: Count = 96
    """512 in the paper's smallest model."""
    width: Count = 64
    latents: Count = 8
    """32 in the paper."""
    classes: Several = 4
    free_nats: NonNegative = 0.1
    """For the prior. The paper's 1 is more than a binary observation holds."""
    posterior_free_nats: NonNegative = 1.0
    """As in the paper. With less, the latents misreport some of the observations."""
    observation_scale: Positive = 1.0
    """Multiplies real observations. Small ones are otherwise not worth encoding."""
    imagined_starts: Count = 96
    """How many of a batch's states to imagine from; all, in the paper."""
    imagined_steps: Count = 15
    td_lambda: Fraction = 0.95
    replay_value: NonNegative = 0.3
    """The weight of the critic's loss on real returns, which old policies earned."""
    entropy: NonNegative = 3e-3
    """3e-4 in the paper."""
    sample_latents: bool = True
    """Whether the trained agent draws its latents, as in the paper, or takes the median classes."""
    sample_actions: bool = True
    """Whether the trained agent draws its actions, as in the paper, or takes the likeliest."""
