"""The factored latent model: many hidden bits, of which each step concerns at most one.

Given the last observation and the action, a network picks a bit, a bit's negation or a constant as
the latent z. For each value of z it gives the observation, the outcome and the probability that
the bit flips. The belief follows from these by Bayes' rule, so no action can raise it on average,
as one can in a learned filter. It keeps each bit's probability, which is exact where a step can
pick one only.
"""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...networks.heads import OutcomeHead
from ...networks.mlp import MLP
from ..replay import Replay, Slices
from .emission import Emission
from .interface import Imagined
from .networked import NetworkModel

_RARE_FLIP = -4.0
_SURE = 1e-4
_FEATURE_GAIN = 2.0
# A pick that turns certain stops learning, even if it is wrong. So each action starts with a bit
# of its own, what was observed moves the pick only slowly, and the pick's entropy is rewarded.
_OWN_BIT = 4.0
_PICK_GAIN = 0.2
_PICK_ENTROPY = 0.01
# Two things that come to share a bit never part, while two bits for one thing merge with ease. So
# the first updates also reward an even use of the bits.
_BALANCE, _BALANCED_UPDATES = 0.5, 600
# A thing that random play seldom meets may still join another's bit. So once scouts have brought
# more data, copies of the model learn their picks again, while values have time to follow.
_RESTART_AT, _LEAST_REMAINING, _RESTARTS = 2500, 0.3, 3
_KEPT_PICKS, _LEAST_GAIN = 0.1, 0.04


class _Prediction(NamedTuple):
    """What the network says of some steps. Each field is [time, row, ...]."""

    hidden: Tensor
    pick_logits: Tensor
    plain: Tensor
    """The probability that z is each bit."""
    negated: Tensor
    least: Tensor
    """The probability that z is 1 if all bits are 0."""
    emissions: Tensor
    """[..., z, parameter]"""
    flips: Tensor
    """[..., z]"""

    def prior(self, bits: Tensor) -> Tensor:
        """[z, time, row]"""
        one = (self.least + ((self.plain - self.negated) * bits).sum(-1)).clamp(_SURE, 1 - _SURE)
        return torch.stack([1 - one, one])


class FactoredLatentModel(NetworkModel):
    online: "FactoredLatentModel"
    trusted_steps = 10.0

    def build(self) -> None:
        options, actions = self.options, self.actions.size
        width, picks = options.width, 2 * options.factors + 2
        self.emission = Emission(self.observations, 1, options.atoms)
        self.stored_size, self.size = options.factors, options.factors + self.emission.size
        self.trunk = MLP(self.emission.size + actions, width, width)
        self.picks = MLP(width + actions, picks, output_scale=1.0)
        self.observation = MLP(width, 2 * self.emission.outputs + 2, output_scale=1.0)
        self.outcomes = OutcomeHead(width, 2)
        self.start = nn.Parameter(torch.zeros(options.factors))
        nn.init.normal_(self.trunk.linears[0].weight, std=0.5)
        self.picks.linears[0].weight.data[:, width:] = _OWN_BIT * torch.eye(picks, actions)
        # Only the biases tell the values of z apart at first, so a reading has one meaning.
        last = self.observation.linears[0]
        last.bias.data.normal_()[-2:] = _RARE_FLIP
        if_zero, if_one = last.weight.data[:-2].chunk(2)
        if_one.copy_(if_zero)

    def features(self, beliefs: Tensor) -> Tensor:
        bits, seen = beliefs.tensor_split([self.stored_size], -1)
        return torch.cat([_FEATURE_GAIN * (2 * bits - 1), seen], -1)

    def observe(self, beliefs: Tensor, actions: Tensor, rows: Tensor, first: Tensor) -> Tensor:
        bits, last = beliefs.tensor_split([self.stored_size], -1)
        step, seen = self._predict(last[None], actions[None]), self.emission.features(rows)
        return torch.cat([self._filter(bits, step, seen[None], first[None])[0][1], seen], -1)

    def imagine(self, beliefs: Tensor, actions: Tensor, noise: Tensor) -> Imagined:
        bits, last = beliefs.tensor_split([self.stored_size], -1)
        step = self._predict(last[None], actions[None])
        prior = step.prior(bits)
        if_zero, if_one = step.emissions[0].unbind(1)
        emission = torch.where((noise[:, 0] < prior[0, 0])[:, None], if_zero, if_one)
        seen = self.emission.sample(emission, noise)
        after = torch.cat([self._filter(bits, step, seen[None], None)[0][1], seen], -1)
        outcomes = (self.outcomes(step.hidden[0]) * prior).sum(0)
        return Imagined(*self.outcomes.mean(outcomes, self.optimism), after)

    def beliefs(self, slices: Slices) -> Tensor:
        seen = self.emission.features(slices.rows.observation)
        return torch.cat([self._along(slices, seen)[1], seen], -1)

    def losses(self, slices: Slices, seen: Tensor, remaining: float) -> dict[str, Tensor]:
        step, bits, likelihoods = self._along(slices, seen)
        prior = step.prior(bits[:-1])
        evidence = torch.logaddexp(*(prior.log() + likelihoods.movedim(-1, 0)))
        outcomes = self.outcomes(step.hidden.flatten(0, 1))
        losses = self.bound(slices.rows, evidence.flatten(), outcomes, prior.flatten(1))
        logs = step.pick_logits.log_softmax(-1)
        losses["pick_entropy"] = _PICK_ENTROPY * remaining * (logs.exp() * logs).sum(-1).mean()
        usage = (step.plain + step.negated).mean((0, 1))
        weight = _BALANCE * (1 - self.updates / _BALANCED_UPDATES).clamp(min=0)
        losses["pick_balance"] = weight * (usage * (usage + _SURE).log()).sum()
        return losses

    def update(self, replay: Replay, steps: int, remaining: float) -> tuple[dict[str, float], bool]:
        losses, _ = super().update(replay, steps, remaining)
        if self.updates != _RESTART_AT or remaining < _LEAST_REMAINING:
            return losses, False
        with torch.random.fork_rng([]):
            gains = [self.restart_picks(replay, steps) for _ in range(_RESTARTS)]
        return losses, any(gains)

    def restart_picks(self, replay: Replay, steps: int) -> bool:
        """Adopt a copy that has learned its picks again, if it predicts outcomes clearly better."""
        rival = copy.deepcopy(self)
        for model in rival, rival.online:
            model.updates.fill_(1)
            for weights in model.picks.parameters():
                weights.data.mul_(_KEPT_PICKS)
        rival.train_early(replay, steps, _BALANCED_UPDATES)
        old, new = (model.late_log_likelihoods(replay)[1] for model in (self, rival))
        if is_better := new > (1 - _LEAST_GAIN) * old:
            for model in rival, rival.online:
                model.updates.copy_(self.updates)
            self.load_state_dict(rival.state_dict())
        return is_better

    def _along(self, slices: Slices, seen: Tensor) -> tuple[_Prediction, Tensor, Tensor]:
        rows = slices.rows
        step = self._predict(seen[:-1], rows.action[1:])
        bits = torch.where(rows.first[0, :, None], self.start.sigmoid(), slices.memory)
        return step, *self._filter(bits, step, seen[1:], rows.first[1:])

    def _filter(
        self, bits: Tensor, step: _Prediction, seen: Tensor, first: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The bits at first and after each step, and each observation's log-likelihood given z."""
        likelihoods = self.emission.log_likelihood(step.emissions, seen[..., None, :])
        # The two likelihoods are in the ratio 1 − lead to 1 + lead.
        lead = (1 - _SURE) * (likelihoods.diff(dim=-1) / 2).tanh()
        from_zero, from_one = step.flips.chunk(2, -1)
        rises = step.plain * from_zero + step.negated * from_one
        stays = 1 - step.plain * from_one - step.negated * from_zero
        if first is not None:
            start = self.start.sigmoid()
            rises, stays = (torch.where(first[..., None], start, each) for each in (rises, stays))
        base = 1 + lead * (2 * step.least[..., None] - 1)
        slope = 2 * lead * (step.plain - step.negated)
        return filter_bits(bits, base, slope, rises, stays), likelihoods

    def _predict(self, last: Tensor, actions: Tensor) -> _Prediction:
        taken = self.action_features(actions)
        hidden = self.trunk(torch.cat([last, taken], -1))
        logits = self.picks(torch.cat([_PICK_GAIN * hidden, taken], -1))
        plain, negated, constant = torch.split(logits.softmax(-1), [self.stored_size] * 2 + [2], -1)
        least = negated.sum(-1) + constant[..., 1]
        outputs = self.observation(hidden)
        emissions, flips = outputs[..., :-2].unflatten(-1, (2, -1)), outputs[..., -2:].sigmoid()
        return _Prediction(hidden, logits, plain, negated, least, emissions, flips)


def filter_bits(bits: Tensor, base: Tensor, slope: Tensor, rises: Tensor, stays: Tensor) -> Tensor:
    """[time + 1, row, bit] Each bit's probability of being 1, at first and after each step.

    An observation's likelihood is in proportion to base + slope · bits. After it, a 0 becomes 1
    with probability `rises`, and a 1 stays 1 with probability `stays`.
    """
    filtered = [bits]
    for base_t, slope_t, rises_t, stays_t in zip(base, slope, rises, stays, strict=True):
        weighted = slope_t * bits
        evidence = base_t + weighted.sum(-1, keepdim=True)
        posterior = bits.addcdiv(weighted * (1 - bits), evidence)
        bits = rises_t.lerp(stays_t, posterior).clamp(0, 1)
        filtered.append(bits)
    return torch.stack(filtered)
