"""The recurrent latent model.

The latent state is (h, z). A GRU sums up the history as h, and a small categorical z holds what is
new in each step: p(z | h, a) is the transition and p(o | h, a, z) the observation model. With so
few values of z its posterior is enumerated, so the variational bound is tight and has no noise.

A belief is h; any step count and traces, which are not learned; and the last observation.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...networks.heads import GradedOutcomeHead, OutcomeHead
from ...networks.memory import GRU
from ...networks.mlp import MLP
from ..replay import Slices
from .emission import Emission
from .interface import Imagined
from .networked import NetworkModel

_CONSISTENCY_STEPS = 3
_CONSISTENCY_STRIDE = 6
_CLOCK_STEPS = 256
_CLOCK_UNIT = 16.0
_HAZARD_GAIN = 10.0
# Endings are few, and often hold most of the return.
_ENDING_WEIGHT = 5.0


class NeuralModel(NetworkModel):
    trusted_steps = 3.0

    def build(self) -> None:
        options, coder, actions = self.options, self.observations, self.actions.size
        self._units, width = options.memory_size, options.width
        self._clock = options.clock is True
        self._traces = (coder.feature_size - coder.reals) * (options.recency > 0)
        self.emission = Emission(coder, options.codes, options.atoms)
        self.stored_size = self._units + self._clock + self._traces
        self.size = self.stored_size + self.emission.size
        self.embed = MLP(actions + self.emission.size + 1, width // 2)
        self.gru = GRU(width // 2, self._units)
        self.trunk = MLP(self.size + actions, width, width)
        self.observation = MLP(width, self.emission.outputs, output_scale=1.0)
        self.outcomes = OutcomeHead(width) if self.actions.count else GradedOutcomeHead(width)
        self.hazards = nn.Parameter(torch.zeros(_CLOCK_STEPS * self._clock))
        # One-hot inputs need larger weights than the default, which expects dense ones.
        variables = len(coder.categories) + coder.bits + self.emission.reals
        nn.init.normal_(self.embed.linears[0].weight, std=(variables + 1) ** -0.5)
        nn.init.normal_(self.trunk.linears[0].weight[:, self.size :], std=0.5)
        # Codes that start out alike tend to stay so.
        nn.init.normal_(self.observation.linears[0].bias, std=0.5)

    def observe(self, beliefs: Tensor, actions: Tensor, rows: Tensor, first: Tensor) -> Tensor:
        taken, seen = self.action_features(actions), self.emission.features(rows)
        return self._filter(beliefs, taken[None], seen[None], first[None])[0]

    def imagine(self, beliefs: Tensor, actions: Tensor, noise: Tensor) -> Imagined:
        taken = self.action_features(actions)
        parameters, outcomes = self._predict(beliefs, taken)
        seen = self.emission.sample(parameters, noise)
        first = seen.new_zeros(1, len(seen), dtype=torch.bool)
        after = self._filter(beliefs, taken[None], seen[None], first)[0]
        return Imagined(*self.outcomes.mean(outcomes[0], self.optimism), after)

    def beliefs(self, slices: Slices) -> Tensor:
        return self._along(slices, self.emission.features(slices.rows.observation), None)

    def losses(self, slices: Slices, seen: Tensor, remaining: float) -> dict[str, Tensor]:
        rows, options, taken = slices.rows, self.options, self.action_features(slices.rows.action)
        shape = *rows.first[1:].shape, self._units
        noise = options.memory_noise * torch.randn(shape, device=seen.device)
        beliefs = self._along(slices, seen, noise)
        noisy = beliefs[:-1] + functional.pad(noise, (0, self.size - self._units))
        parameters, outcomes = self._predict(noisy.flatten(0, 1), taken[1:].flatten(0, 1))
        evidence = self.emission.log_likelihood(parameters, seen[1:].flatten(0, 1))
        losses = self.bound(rows, evidence, outcomes)
        if isinstance(self.outcomes, GradedOutcomeHead):
            likelihood = self.outcomes.log_likelihood_if_ended(outcomes, rows.reward[1:])
            losses["ending"] = -_ENDING_WEIGHT * (likelihood * rows.terminated[1:].flatten()).mean()
        if options.consistency and len(taken) > _CONSISTENCY_STEPS:
            error = self._inconsistency(beliefs, taken, ~rows.first & ~rows.terminated)
            losses["consistency"] = options.consistency * error
        return losses

    def _inconsistency(self, beliefs: Tensor, taken: Tensor, valid: Tensor) -> Tensor:
        """How far beliefs rolled on without observations end from those inferred with them."""
        starts = torch.arange(0, len(taken) - _CONSISTENCY_STEPS, _CONSISTENCY_STRIDE)
        times = starts + torch.arange(1, _CONSISTENCY_STEPS + 1)[:, None]
        taken, valid = taken[times].flatten(1, 2), valid[times].flatten(1, 2)
        # The last input is 1 where the observations are withheld.
        inputs = functional.pad(functional.pad(taken, (0, self.emission.size)), (0, 1), value=1.0)
        start = beliefs[starts, :, : self._units].flatten(0, 1)
        rolled: Tensor = self.gru(self.embed(inputs), start, ~valid)[0]
        inferred = beliefs.detach()[times, :, : self._units].flatten(1, 2)
        return ((rolled - inferred).square().mean(-1) * valid.cumprod(0)).mean()

    def _along(self, slices: Slices, seen: Tensor, noise: Tensor | None) -> Tensor:
        start, taken = (
            torch.cat([slices.memory, seen[0]], -1),
            self.action_features(slices.rows.action),
        )
        later = self._filter(start, taken[1:], seen[1:], slices.rows.first[1:], noise)
        return torch.cat([start[None], later])

    def _filter(
        self, start: Tensor, taken: Tensor, seen: Tensor, first: Tensor, noise: Tensor | None = None
    ) -> Tensor:
        """The beliefs after each of some steps."""
        inputs = functional.pad(torch.cat([taken * ~first[..., None], seen], -1), (0, 1))
        parts = [self.gru(self.embed(inputs), start[:, : self._units], first, noise)[0]]
        if self._clock:
            parts.append(_counted(start[:, self._units].detach(), first))
        if self._traces:
            trace = start[:, self.stored_size - self._traces : self.stored_size]
            parts.append(_faded(trace, seen[..., : self._traces], self.options.recency * ~first))
        return torch.cat([*parts, seen], -1)

    def _predict(self, beliefs: Tensor, taken: Tensor) -> tuple[Tensor, Tensor]:
        """The emission's parameters, and the outcomes' probabilities."""
        hidden, hazard = self.trunk(torch.cat([beliefs, taken], -1)), None
        if self._clock:
            steps = (_CLOCK_UNIT * beliefs[:, self._units].detach()).round().long()
            hazard = _HAZARD_GAIN * self.hazards[steps.clamp(max=_CLOCK_STEPS - 1)]
        return self.observation(hidden), self.outcomes(hidden, hazard)


def _counted(clock: Tensor, first: Tensor) -> Tensor:
    """[time, row, 1] The steps since each episode began, in the clock's units."""
    steps = torch.arange(1, len(first) + 1, device=first.device)[:, None] / _CLOCK_UNIT
    restarts = torch.where(first, steps, -clock).cummax(0).values
    return (steps - restarts)[..., None]


def _faded(trace: Tensor, bits: Tensor, factors: Tensor) -> Tensor:
    """[time, row, bit] 1 where a bit is on, and less the longer it has been off."""
    steps = zip(bits, factors[..., None], strict=True)
    return torch.stack([trace := now.maximum(factor * trace) for now, factor in steps])
