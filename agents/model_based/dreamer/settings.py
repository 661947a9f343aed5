"""Dreamer's settings. The paper's values are noted where these are smaller, to suit one core."""

import dataclasses

from ...learners.settings import count, flag, fraction, non_negative, positive
from ..agent import ModelBasedSettings


@dataclasses.dataclass(frozen=True, kw_only=True)
class DreamerSettings(ModelBasedSettings):
    learning_rate: float = positive(2e-3)
    """For the world model. The paper's 4e-5 suits far more updates."""
    behaviour_learning_rate: float = positive(1e-3)
    model_only_steps: int = count(0, 0)
    """Further steps before the actor learns. A raw model can teach it never to try an action."""
    batch_size: int = count(24)
    slice_length: int = count(16, 2)
    """64 in the paper."""
    memory_size: int = count(96)
    """512 in the paper's smallest model."""
    width: int = count(64)
    latents: int = count(8)
    """32 in the paper."""
    classes: int = count(4, 2)
    free_nats: float = non_negative(0.1)
    """For the prior. The paper's 1 is more than a binary observation holds."""
    posterior_free_nats: float = non_negative(1.0)
    """As in the paper. With less, the latents misreport some of the observations."""
    observation_scale: float = positive(1.0)
    """Multiplies real observations. Small ones are otherwise not worth encoding."""
    imagined_starts: int = count(96)
    """How many of a batch's states to imagine from; all, in the paper."""
    imagined_steps: int = count(15)
    td_lambda: float = fraction(0.95)
    replay_value: float = non_negative(0.3)
    """The weight of the critic's loss on real returns, which old policies earned."""
    entropy: float = non_negative(3e-3)
    """3e-4 in the paper."""
    sample_latents: bool = flag(True)
    """Whether the trained agent draws its latents, as in the paper, or takes the median classes."""
    sample_actions: bool = flag(True)
    """Whether the trained agent draws its actions, as in the paper, or takes the likeliest."""
