"""Heads that predict a distribution: over a number, over a step's outcome, or over bits."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .functions import symexp, symlog, two_hot
from .mlp import MLP

_BINS_A_SIDE = 48
_OUTCOME_BINS = 129
# A huge reward with a probability this small is an error of the softmax, and would swamp the mean.
_NEGLIGIBLE = 5e-4
_LEAST_PROBABILITY = 1e-20
_LARGEST_LOGIT = 30.0


def head(*sizes: int, output_scale: float = 1.0) -> MLP:
    """An MLP with LayerNorm and a linear output."""
    return MLP(*sizes, layer_norm=True, output_scale=output_scale)


class TwoHotHead(nn.Module):
    """A number of any size, as a distribution over bins that are spaced exponentially."""

    bins: Tensor

    def __init__(self, *sizes: int) -> None:
        super().__init__()
        self.logits = head(*sizes, 2 * _BINS_A_SIDE + 1, output_scale=0.0)
        side = symexp(torch.linspace(0, 15, _BINS_A_SIDE + 1))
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
        log_probabilities = logits.log_softmax(-1).gather(-1, places.flatten(-2))
        return -(log_probabilities * weights.flatten(-2)).sum(-1)


class OutcomeHead(nn.Module):
    """A softmax over outcomes: the pairs of a reward's bin and an ending that have been seen.

    Probabilities are [outcome, row], since torch is slow along a short last axis.
    """

    bins: Tensor
    seen: Tensor
    """For the bins with the episode going on, and then for them all with its end."""

    def __init__(self, width: int, codes: int = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(codes, 2 * _OUTCOME_BINS, width))
        # Codes that start out alike tend to stay so.
        self.bias = nn.Parameter((codes > 1) * torch.randn(codes, 2 * _OUTCOME_BINS, 1))
        bins = symexp(torch.linspace(-16, 16, _OUTCOME_BINS))
        self.register_buffer("bins", bins, persistent=False)
        self.register_buffer("seen", torch.arange(2 * _OUTCOME_BINS) == _OUTCOME_BINS // 2)

    def forward(self, hidden: Tensor, ending_logit: Tensor | None = None) -> Tensor:
        """[code, outcome, row] The probabilities under each value of the latent code."""
        places = self.seen.nonzero()[:, 0]
        logits = self.weight[:, places] @ hidden.T + self.bias[:, places]
        if ending_logit is not None:
            logits = logits + (places[:, None] >= _OUTCOME_BINS) * ending_logit
        return logits.softmax(1)

    def adapt(self, rewards: Tensor, terminated: Tensor) -> None:
        places, weights = self._places(rewards, terminated)
        self.seen[places[weights > 0]] = True

    def mean(self, probabilities: Tensor, optimism: float) -> tuple[Tensor, Tensor]:
        """The mean reward and the probability of going on.

        With an optimism of 1, no reward counts for less than the mean. So a step looks better the
        less sure its reward is, but never better than its best outcome.
        """
        places = self.seen.nonzero()[:, 0]
        rewards = self.bins[places % _OUTCOME_BINS]
        terms = torch.stack([rewards, places < _OUTCOME_BINS, torch.ones_like(rewards)])
        weights = functional.relu(probabilities - _NEGLIGIBLE)
        reward, continuing, total = terms @ weights
        if optimism:
            shortfalls = functional.relu(reward / total - rewards[:, None])
            reward = reward + optimism * (shortfalls * weights).sum(0)
        return reward / total, continuing / total

    def log_likelihood(self, probabilities: Tensor, rewards: Tensor, terminated: Tensor) -> Tensor:
        """[..., row] A reward counts toward the two bins around it, and scores 0 if foreseen."""
        places, weights = self._places(rewards, terminated)
        ranks = (self.seen.cumsum(0) - 1).clamp(min=0)[places].T
        found = probabilities.gather(-2, ranks.expand(*probabilities.shape[:-2], -1, -1))
        ratios = (found + _LEAST_PROBABILITY) / (weights.T + _LEAST_PROBABILITY)
        return (ratios.log() * weights.T).sum(-2)

    def _places(self, rewards: Tensor, terminated: Tensor) -> tuple[Tensor, Tensor]:
        places, weights = two_hot(rewards.flatten(), self.bins)
        return places + _OUTCOME_BINS * terminated.reshape(-1, 1), weights


class GradedOutcomeHead(OutcomeHead):
    """For rewards that vary smoothly, where a policy climbs the gradient of their mean.

    A softmax learns each bin alone, so that gradient is mostly noise where data is scarce, as it is
    for endings. Here one more output tilts all the bins toward higher or lower rewards. It leaves
    the probability of ending as it was.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.tilt = nn.Parameter(torch.zeros(width))

    def forward(self, hidden: Tensor, ending_logit: Tensor | None = None) -> Tensor:
        plain = super().forward(hidden, ending_logit) + _LEAST_PROBABILITY
        levels = symlog(self.bins).repeat(2)[self.seen]
        tilted = plain.log() + levels[:, None] * (hidden @ self.tilt)
        halves = zip(self._by_ending(tilted), self._by_ending(plain), strict=True)
        return torch.cat([logits.softmax(1) * each.sum(1, True) for logits, each in halves], 1)

    def log_likelihood_if_ended(self, probabilities: Tensor, rewards: Tensor) -> Tensor:
        """[code, row] Of each reward, given that its step ends the episode."""
        ended = torch.ones_like(rewards, dtype=torch.bool)
        ending = self._by_ending(probabilities)[1].sum(1) + _LEAST_PROBABILITY
        return self.log_likelihood(probabilities, rewards, ended) - ending.log()

    def _by_ending(self, outcomes: Tensor) -> tuple[Tensor, ...]:
        return outcomes.tensor_split([int(self.seen[:_OUTCOME_BINS].sum())], 1)


class BitGroups(nn.Module):
    """A distribution over bits, in which a run of bits never seen on together is one choice.

    The choice is one bit of the group, or none, whose logit is 0. Sampled bit by bit, one-hot codes
    would give observations that never occur, and a planner would exploit them.
    """

    conflict: Tensor
    """For each bit, the nearest one before it that has been on with it; or −1."""
    leader: Tensor
    """For each bit, the first of its group."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("conflict", torch.full((count,), -1))
        self.register_buffer("leader", torch.zeros(count, dtype=torch.long))

    def adapt(self, bits: Tensor) -> None:
        """Split the groups that these rows contradict."""
        row, bit = bits.nonzero().T
        together = row[1:] == row[:-1]
        self.conflict.scatter_reduce_(0, bit[1:][together], bit[:-1][together], "amax")
        leaders, leader = [], 0
        for index, conflict in enumerate(self.conflict.tolist()):
            leader = index if conflict >= leader else leader
            leaders.append(leader)
        self.leader = self.leader.new_tensor(leaders)

    def log_likelihood(self, logits: Tensor, bits: Tensor) -> Tensor:
        logits = logits.clamp(max=_LARGEST_LOGIT)
        return (bits * logits).sum(-1) - self._totals(logits.exp()).log1p().sum(-1)

    def sample(self, logits: Tensor, uniform: Tensor) -> Tensor:
        """[row, bit] Each group uses the uniform number of its first bit."""
        weights = logits.detach().clamp(max=_LARGEST_LOGIT).exp()
        leader = self.leader.expand_as(weights)
        probabilities = weights / (1 + self._totals(weights).gather(1, leader))
        cdf = functional.pad(probabilities.cumsum(1), (1, 0))
        level = (cdf[:, :-1] + uniform).gather(1, leader)
        return ((cdf[:, :-1] <= level) & (level < cdf[:, 1:])).float()

    def _totals(self, weights: Tensor) -> Tensor:
        """Each group's sum at its leader, and 0 at the other bits."""
        return torch.zeros_like(weights).scatter_add(-1, self.leader.expand_as(weights), weights)
