"""Functions of tensors that have no weights."""

import torch
from torch import Tensor


def symlog(x: Tensor) -> Tensor:
    return x.sign() * x.abs().log1p()


def symexp(x: Tensor) -> Tensor:
    return x.sign() * x.abs().expm1()


def weigh_penalties(rewards: Tensor, weight: float) -> Tensor:
    """Scale the negative rewards alone, by a weight from 0 to 1."""
    return rewards.maximum(weight * rewards)


def two_hot(values: Tensor, bins: Tensor) -> tuple[Tensor, Tensor]:
    """The two bins around each value, and weights on them whose mean is that value."""
    values = values.clamp(bins[0], bins[-1]).contiguous()
    above = torch.bucketize(values, bins).clamp(1, len(bins) - 1)[..., None]
    share = (values[..., None] - bins[above - 1]) / (bins[above] - bins[above - 1])
    return torch.cat([above - 1, above], -1), torch.cat([1 - share, share], -1)


def masked(logits: Tensor, masks: Tensor | None) -> Tensor:
    return logits if masks is None else logits.masked_fill(~masks, -torch.inf)


def softmax(logits: Tensor) -> Tensor:
    """Over a short last axis, along which torch's own is several times slower."""
    return logits.movedim(-1, 0).softmax(0).movedim(0, -1).contiguous()


def sample_categorical(probabilities: Tensor, uniform: Tensor) -> Tensor:
    """The index along the last axis that each uniform number selects."""
    cdf = probabilities.detach().cumsum(-1)
    # Scaled by the total, or rounding could select a last index whose probability is 0.
    index = torch.searchsorted(cdf, uniform[..., None] * cdf[..., -1:], right=True)
    return index.squeeze(-1).clamp_(max=cdf.shape[-1] - 1)


def lambda_advantages(td_errors: Tensor, traces: Tensor) -> Tensor:
    """[time, ...] Each step's TD error, plus its trace γλ times the next step's result."""
    sums = [td_errors[-1]]
    for time in reversed(range(len(td_errors) - 1)):
        sums.append(td_errors[time].addcmul(traces[time], sums[-1]))
    return torch.stack(sums[::-1])
