"""Small functions that the networks share."""

import torch
from torch import Tensor, nn


def symlog(x: Tensor) -> Tensor:
    return x.sign() * x.abs().log1p()


def weigh_penalties(rewards: Tensor, weight: float) -> Tensor:
    """Scale the negative rewards alone, by a weight from 0 to 1."""
    return rewards.maximum(weight * rewards)


def symexp(x: Tensor) -> Tensor:
    return x.sign() * x.abs().expm1()


def two_hot(values: Tensor, bins: Tensor) -> tuple[Tensor, Tensor]:
    """The two bins around each value, and weights on them whose mean is that value."""
    values = values.clamp(bins[0], bins[-1]).contiguous()
    above = torch.bucketize(values, bins).clamp(1, len(bins) - 1)[..., None]
    share = (values[..., None] - bins[above - 1]) / (bins[above] - bins[above - 1])
    return torch.cat([above - 1, above], -1), torch.cat([1 - share, share], -1)


def pick(probabilities: Tensor, uniform: Tensor) -> Tensor:
    """The index that each uniform number draws from the last axis."""
    return (probabilities.cumsum(-1)[..., :-1] <= uniform[..., None]).sum(-1)


@torch.no_grad()
def follow(slow: nn.Module, fast: nn.Module, rate: float) -> None:
    """Move a slow copy of a network toward its weights. Buffers are copied."""
    for behind, ahead in zip(slow.parameters(), fast.parameters(), strict=True):
        behind.lerp_(ahead, rate)
    for copied, original in zip(slow.buffers(), fast.buffers(), strict=True):
        copied.copy_(original)
