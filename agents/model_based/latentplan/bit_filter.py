"""Bayes' rule over independent bits, along whole sequences, as one operation for torch."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pomdp_gym.core.arrays import Array
from pomdp_gym.core.jit import vector_kernel

from ..activations import ONE, ZERO
from ..dense import add
from ..perceptron import as_array


class Steps(NamedTuple):
    """Each field is [time, row, bit], except that `base` has no last axis."""

    base: Any
    slope: Any
    """The observation's probability is in proportion to base + slope · bits."""
    rises: Any
    """After it, the probability that a 0 becomes 1."""
    stays: Any
    """And that a 1 stays 1."""


def filter_bits(probabilities: Tensor, steps: Steps) -> Tensor:
    """[time + 1, row, bit] Each bit's probability of being 1, at first and after each step."""
    filtered: Tensor = _Filter.apply(probabilities, *steps)  # type: ignore[no-untyped-call]
    return filtered


class _Filter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Tensor) -> Tensor:
        probabilities, *fields = map(as_array, arguments)
        steps = Steps(*fields)
        filtered = np.empty((len(steps.base) + 1, *probabilities.shape), np.float32)
        filtered[0] = probabilities
        totals = _filter(steps, filtered)
        ctx.saved = steps, filtered, totals
        return torch.from_numpy(filtered)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        steps, filtered, totals = ctx.saved
        of_steps, of_filtered = Steps(*map(np.empty_like, steps)), as_array(gradients[0]).copy()
        _filter_backward(steps, filtered, totals, of_filtered, of_steps)
        return tuple(map(torch.from_numpy, (of_filtered[0], *of_steps)))


@vector_kernel
def _filter(steps: Steps, filtered: Array) -> Array:
    """Returns each observation's relative probability."""
    totals: Array = steps.base.copy()
    for time in range(len(totals)):
        for row in range(totals.shape[1]):
            before, after = filtered[time, row], filtered[time + 1, row]
            slope, rises, stays = (
                steps.slope[time, row],
                steps.rises[time, row],
                steps.stays[time, row],
            )
            total = totals[time, row]
            for bit in range(len(before)):
                total += slope[bit] * before[bit]
            for bit in range(len(before)):
                posterior = before[bit] + slope[bit] * before[bit] * (ONE - before[bit]) / total
                after[bit] = min(max(rises[bit] + (stays[bit] - rises[bit]) * posterior, ZERO), ONE)
            totals[time, row] = total
    return totals


@vector_kernel
def _filter_backward(
    steps: Steps, filtered: Array, totals: Array, of_filtered: Array, of_steps: Steps
) -> None:
    of_before = np.empty(filtered.shape[2], np.float32)
    for time in range(len(totals) - 1, -1, -1):
        for row in range(totals.shape[1]):
            before, slope, total = filtered[time, row], steps.slope[time, row], totals[time, row]
            of_after, of_slope, of_total = (
                of_filtered[time + 1, row],
                of_steps.slope[time, row],
                ZERO,
            )
            for bit in range(len(before)):
                variance = before[bit] * (ONE - before[bit]) / total
                posterior = before[bit] + slope[bit] * variance
                of_steps.rises[time, row, bit] = of_after[bit] * (ONE - posterior)
                of_steps.stays[time, row, bit] = of_after[bit] * posterior
                of_posterior = of_after[bit] * (
                    steps.stays[time, row, bit] - steps.rises[time, row, bit]
                )
                of_slope[bit] = of_posterior * variance
                of_before[bit] = of_posterior * (
                    ONE + slope[bit] * (ONE - before[bit] - before[bit]) / total
                )
                of_total -= of_slope[bit] * slope[bit] / total
            for bit in range(len(before)):
                of_slope[bit] += of_total * before[bit]
                of_before[bit] += of_total * slope[bit]
            of_steps.base[time, row] = of_total
            add(of_filtered[time, row], of_before)
