"""A distribution over bits that finds which of them exclude each other.

Bit vectors often hold one-hot codes. Drawn bit by bit, those would give observations that never
occur, such as two readings at once, and a planner would exploit what the filter makes of them.
"""

import numpy as np
import torch
from torch import Tensor, nn

from pomdp_gym.core.arrays import Array, Integers
from pomdp_gym.core.jit import kernel

from ..perceptron import as_array

_LARGEST_LOGIT = 30.0


class BitGroups(nn.Module):
    """A group is a run of bits of which no two were ever seen on together.

    Each group is one categorical choice: one of its bits, or none, whose logit is 0.
    """

    conflict: Tensor
    """For each bit, the nearest one before it that has been on with it; or −1."""
    leader: Tensor
    """For each bit, the first of its group."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("conflict", torch.full((count,), -1))
        self.register_buffer("leader", torch.zeros(count, dtype=torch.long))

    def notice(self, bits: Tensor) -> None:
        """Split the groups that these rows contradict."""
        _notice(as_array(bits), self.conflict.numpy(), self.leader.numpy())

    def log_likelihood(self, logits: Tensor, bits: Tensor) -> Tensor:
        logits = logits.clamp(max=_LARGEST_LOGIT)
        groups = torch.unique_consecutive(self.leader, return_inverse=True)[1]
        members: Tensor = groups[:, None] == torch.unique_consecutive(groups)
        return (bits * logits).sum(-1) - (logits.exp() @ members.float()).log1p().sum(-1)

    def draw(self, logits: Tensor, uniform: Tensor) -> Tensor:
        """Each group uses the uniform number of its first bit."""
        weights = as_array(logits.detach().clamp(max=_LARGEST_LOGIT).exp())
        return torch.from_numpy(_draw(weights, as_array(uniform), self.leader.numpy()))


@kernel
def _notice(bits: Array, conflict: Integers, leader: Integers) -> None:
    for row in range(len(bits)):
        last = -1
        for bit in range(len(leader)):
            if bits[row, bit] > 0:
                conflict[bit], last = max(conflict[bit], last), bit
    first = 0
    for bit in range(len(leader)):
        leader[bit] = first = bit if conflict[bit] >= first else first


@kernel
def _draw(weights: Array, uniform: Array, leader: Integers) -> Array:
    bits = np.zeros_like(weights)
    for row in range(len(weights)):
        first = 0
        while first < len(leader):
            end, total = first, 1.0
            while end < len(leader) and leader[end] == first:
                end, total = end + 1, total + weights[row, end]
            level = uniform[row, first] * total
            for bit in range(first, end):
                bits[row, bit] = 0 <= level < weights[row, bit]
                level -= weights[row, bit]
            first = end
    return bits
