"""Dreamer's predictions of a number of any size, and its optimiser."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from ..layers import symexp, two_hot
from ..perceptron import Perceptron

_BINS_A_SIDE = 48
_LARGEST_SYMLOG = 15.0
_CLIP = 0.3
_WARM_UP = 100


def head(*sizes: int, output_scale: float = 1.0) -> Perceptron:
    return Perceptron(*sizes, normed=True, output_scale=output_scale)


class TwoHotHead(nn.Module):
    """A distribution over bins that are spaced exponentially."""

    bins: Tensor

    def __init__(self, *sizes: int) -> None:
        super().__init__()
        self.logits = head(*sizes, 2 * _BINS_A_SIDE + 1, output_scale=0.0)
        side = symexp(torch.linspace(0, _LARGEST_SYMLOG, _BINS_A_SIDE + 1))
        self.register_buffer("bins", torch.cat([-side[1:].flip(0), side]))

    def mean(self, logits: Tensor) -> Tensor:
        # Summed in symmetric pairs, so that a uniform distribution gives exactly 0.
        probabilities = logits.softmax(-1)
        lead = probabilities[..., _BINS_A_SIDE + 1 :] - probabilities[..., :_BINS_A_SIDE].flip(-1)
        return lead @ self.bins[_BINS_A_SIDE + 1 :]

    def mean_penalty(self, logits: Tensor, worst: Tensor) -> Tensor:
        """The expected size of the negative part, without the bins that no reward has reached."""
        reached = self.bins.roll(-1) > worst
        return logits.softmax(-1) @ ((-self.bins).relu() * reached)

    def forward(self, features: Tensor) -> Tensor:
        return self.mean(self.logits(features))

    def loss(self, logits: Tensor, *targets: Tensor) -> Tensor:
        """The summed cross-entropy with each target."""
        places, weights = two_hot(torch.stack(targets, -1).detach(), self.bins)
        return -(logits.log_softmax(-1).gather(-1, places.flatten(-2)) * weights.flatten(-2)).sum(
            -1
        )


class LaProp(torch.optim.Optimizer):
    """Clip each network's gradient by its weights' norm, scale by the RMS, then add momentum."""

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is not None:
                    self._update(weights, weights.grad, group["lr"])

    def _update(self, weights: Tensor, gradient: Tensor, rate: float) -> None:
        state = self.state[weights]
        if not state:
            state.update(step=torch.tensor(0.0), square=0 * gradient, momentum=0 * gradient)
        step = state["step"].add_(1).item()
        length, longest = gradient.norm().item(), _CLIP * max(weights.norm().item(), 1e-3)
        if length > longest:
            gradient = gradient * (longest / length)
        root = state["square"].lerp_(gradient.square(), 0.001).sqrt().add_(1e-20)
        state["momentum"].lerp_(gradient / root, 0.1)
        unbiased = (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        weights.sub_(state["momentum"], alpha=rate * unbiased * min(step / _WARM_UP, 1))
