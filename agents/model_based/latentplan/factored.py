"""The factored latent model: many hidden bits, of which each step concerns at most one.

Given the last observation and the action, a network picks a bit, a bit's negation or a constant as
the latent z. For each value of z it gives the observation, the outcome and the probability that
the bit flips. The belief follows from these by Bayes' rule, so no action can raise it on average,
as one can in a learned filter. It keeps each bit's probability, which is exact where a step can
pick one only.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..coding import ActionCoder, ObservationCoder
from ..perceptron import Perceptron
from ..replay import Slices
from .bit_filter import Steps, filter_bits
from .interface import Imagined
from .networked import NetworkModel
from .outcomes import Outcomes
from .settings import LatentPlanSettings

_RARE_FLIP = -4.0
_SURE = 1e-4
_FEATURE_GAIN = 2.0
# A pick that turns certain stops learning, even if it is wrong. So each action starts with a bit
# of its own, what was observed moves the pick only slowly, and a penalty keeps the others in play.
_OWN_BIT = 4.0
_PICK_GAIN = 0.2
_HASTE = 0.01


class _Step(NamedTuple):
    """What the network says of some steps. Each field is [time, row, ...]."""

    hidden: Tensor
    logits: Tensor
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


class FactoredModel(NetworkModel):
    trusted_steps = 10.0

    def __init__(
        self, observations: ObservationCoder, actions: ActionCoder, options: LatentPlanSettings
    ) -> None:
        super().__init__(observations, actions, options, options.factors, codes=1)
        width, picks = options.width, 2 * options.factors + 2
        self.trunk = Perceptron(self.emission.size + actions.size, width, width)
        self.picks = Perceptron(width + actions.size, picks, output_scale=1.0)
        self.observation = Perceptron(width, 2 * self.emission.outputs + 2, output_scale=1.0)
        self.outcomes = Outcomes(width, 2)
        self.start = nn.Parameter(torch.zeros(options.factors))
        self.trunk.layers()[0].matrix.normal_(0, 0.5)
        self.picks.layers()[0].matrix[width:] = _OWN_BIT * torch.eye(actions.size, picks)
        # With both values of z alike, there would be no gradient to tell them apart.
        self.observation.layers()[0].bias.normal_()[-2:] = _RARE_FLIP

    def features(self, beliefs: Tensor) -> Tensor:
        bits, seen = self._split(beliefs)
        return torch.cat([_FEATURE_GAIN * (2 * bits - 1), seen], -1)

    def observe(self, beliefs: Tensor, actions: Tensor, rows: Tensor, first: Tensor) -> Tensor:
        (bits, last), seen = self._split(beliefs), self.emission.features(rows)
        step = self._step(last[None], actions[None])
        return torch.cat([self._filter(bits, step, seen[None], first[None])[0][1], seen], -1)

    def imagine(self, beliefs: Tensor, actions: Tensor, noise: Tensor) -> Imagined:
        bits, last = self._split(beliefs)
        step = self._step(last[None], actions[None])
        prior = step.prior(bits)[:, 0]
        outcome = self.outcomes.probabilities(step.hidden[0], prior)
        if_zero, if_one = step.emissions[0].unbind(1)
        emission = torch.where((noise[:, 0] < prior[0])[:, None], if_zero, if_one)
        seen = self.emission.draw(emission, noise)
        after = torch.cat([self._filter(bits, step, seen[None], None)[0][1], seen], -1)
        return Imagined(*self.outcomes.expect(outcome, self.penalty_weight), after)

    def beliefs(self, slices: Slices) -> Tensor:
        seen = self.emission.features(slices.rows.observation)
        return torch.cat([self._along(slices, seen)[1], seen], -1)

    def losses(self, slices: Slices) -> dict[str, Tensor]:
        step, bits, likelihoods = self._along(slices, self.notice(slices.rows))
        prior = step.prior(bits[:-1])
        evidence = torch.logaddexp(*(prior.log() + likelihoods.movedim(-1, 0)))
        outcome = self.outcomes.probabilities(step.hidden.flatten(0, 1), prior.flatten(1))
        logs = step.logits.log_softmax(-1)
        haste = _HASTE * self.remaining * (logs.exp() * logs).sum(-1).mean()
        return self.bound(slices.rows, evidence.flatten(), outcome) | {"haste": haste}

    def _along(self, slices: Slices, seen: Tensor) -> tuple[_Step, Tensor, Tensor]:
        rows = slices.rows
        step = self._step(seen[:-1], rows.action[1:])
        bits = torch.where(rows.first[0, :, None], self.start.sigmoid(), slices.memory)
        return step, *self._filter(bits, step, seen[1:], rows.first[1:])

    def _filter(
        self, bits: Tensor, step: _Step, seen: Tensor, first: Tensor | None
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
        base, slope = (
            1 + lead[..., 0] * (2 * step.least - 1),
            2 * lead * (step.plain - step.negated),
        )
        return filter_bits(bits, Steps(base, slope, rises, stays)), likelihoods

    def _step(self, last: Tensor, actions: Tensor) -> _Step:
        taken = self.taken(actions)
        hidden = self.trunk(torch.cat([last, taken], -1))
        logits = self.picks(torch.cat([_PICK_GAIN * hidden, taken], -1))
        plain, negated, constant = torch.split(logits.softmax(-1), [self.stored_size] * 2 + [2], -1)
        least = negated.sum(-1) + constant[..., 1]
        outputs = self.observation(hidden)
        emissions, flips = outputs[..., :-2].unflatten(-1, (2, -1)), outputs[..., -2:].sigmoid()
        return _Step(hidden, logits, plain, negated, least, emissions, flips)

    def _split(self, beliefs: Tensor) -> tuple[Tensor, Tensor]:
        return beliefs[..., : self.stored_size], beliefs[..., self.stored_size :]
