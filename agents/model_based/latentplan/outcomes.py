"""A network's distribution over outcomes: a reward, and whether the episode ends with it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..layers import symexp, two_hot, weigh_penalties
from ..replay import Rows

_BINS = 129
_LARGEST_SYMLOG = 16.0
# A huge reward with a probability this small is an error of the softmax, and would swamp the mean.
_NEGLIGIBLE = 5e-4
_TINY = 1e-20


class Outcomes(nn.Module):
    """A softmax over the pairs of a reward's bin and an ending that have been seen.

    Probabilities are [outcome, row], since torch is slow along a short last axis.
    """

    bins: Tensor
    seen: Tensor
    """For the bins with the episode going on, and then for them all with its end."""

    def __init__(self, width: int, codes: int = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(codes, 2 * _BINS, width))
        # Codes that start out alike tend to stay so.
        self.bias = nn.Parameter((codes > 1) * torch.randn(codes, 2 * _BINS, 1))
        steps = torch.linspace(-_LARGEST_SYMLOG, _LARGEST_SYMLOG, _BINS)
        self.register_buffer("bins", symexp(steps), persistent=False)
        self.register_buffer("seen", torch.arange(2 * _BINS) == _BINS // 2)

    def notice(self, rows: Rows[Tensor]) -> None:
        places, weights = self._places(rows)
        self.seen[places[weights > 0]] = True

    def probabilities(
        self, hidden: Tensor, codes: Tensor | None, hazard: Tensor | None = None
    ) -> Tensor:
        """Given the codes' probabilities, if any, and what to add to endings' logits."""
        places = self.seen.nonzero()[:, 0]
        logits = self.weight[:, places] @ hidden.T + self.bias[:, places]
        if hazard is not None:
            logits = logits + (places[:, None] >= _BINS) * hazard
        probabilities = logits.softmax(1)
        return probabilities[0] if codes is None else (probabilities * codes[:, None]).sum(0)

    def expect(self, probabilities: Tensor, penalty_weight: float) -> tuple[Tensor, Tensor]:
        """The mean reward, with penalties weighted, and the probability of going on."""
        places = self.seen.nonzero()[:, 0]
        rewards = self.bins[places % _BINS]
        rewards = weigh_penalties(rewards, penalty_weight)
        terms = torch.stack([rewards, places < _BINS, torch.ones_like(rewards)])
        reward, continuing, total = terms @ functional.relu(probabilities - _NEGLIGIBLE)
        return reward / total, continuing / total

    def log_likelihood(self, probabilities: Tensor, rows: Rows[Tensor]) -> Tensor:
        """Of all rows but the first. A reward counts toward the two bins around it."""
        places, weights = self._places(rows)
        ranks = (self.seen.cumsum(0) - 1).clamp(min=0)
        return ((probabilities.gather(0, ranks[places].T) + _TINY).log() * weights.T).sum(0)

    def _places(self, rows: Rows[Tensor]) -> tuple[Tensor, Tensor]:
        places, weights = two_hot(rows.reward[1:].flatten(), self.bins)
        return places + _BINS * rows.terminated[1:].reshape(-1, 1), weights
