"""The recurrent latent model.

The latent state is (h, z). A GRU sums up the history as h, and a small categorical z holds what is
new in each step: p(z | h, a) is the transition and p(o | h, a, z) the observation model. With so
few values of z its posterior is enumerated, so the variational bound is tight and has no noise.

A belief is h; any step count and traces, which are not learned; and the last observation.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..coding import ActionCoder, ObservationCoder
from ..perceptron import Perceptron
from ..replay import Slices
from .interface import Imagined
from .networked import NetworkModel
from .outcomes import Outcomes
from .recurrence import scan
from .settings import LatentPlanSettings

_CONSISTENCY_STEPS = 3
_CONSISTENCY_STRIDE = 6
_CLOCK_STEPS = 256
_CLOCK_UNIT = 16.0
_HAZARD_GAIN = 10.0


class NeuralModel(NetworkModel):
    trusted_steps = 3.0

    def __init__(
        self, observations: ObservationCoder, actions: ActionCoder, options: LatentPlanSettings
    ) -> None:
        self._units = units = options.memory_size
        self._traces = (observations.feature_size - observations.reals) * (options.recency > 0)
        stored = units + options.clock + self._traces
        super().__init__(observations, actions, options, stored, options.codes)
        inputs, width = actions.size + self.emission.size + 1, options.width
        self.embed = Perceptron(inputs, width // 2, 3 * units, output_scale=1.0)
        self.feedback = nn.Parameter(torch.randn(units, 3 * units) * (3 * units) ** -0.5)
        self.trunk = Perceptron(self.size + actions.size, width, width)
        self.observation = Perceptron(width, self.emission.outputs, output_scale=1.0)
        self.outcomes = Outcomes(width)
        self.hazards = nn.Parameter(torch.zeros(_CLOCK_STEPS * options.clock))
        first, last = self.embed.layers()
        # One-hot inputs need larger weights than the default, which expects dense ones.
        first.matrix.normal_(0, (observations.row_size + 1) ** -0.5)
        self.trunk.layers()[0].matrix[self.size :].normal_(0, 0.5)
        # Units that start out slow to change make long memories easier to find.
        last.bias[:units] = torch.linspace(-3, 1, units)
        # Codes that start out alike tend to stay so.
        self.observation.layers()[0].bias.normal_(0, 0.5)

    def observe(self, beliefs: Tensor, actions: Tensor, rows: Tensor, first: Tensor) -> Tensor:
        seen = self.emission.features(rows)
        return self._filter(beliefs, self.taken(actions)[None], seen[None], ~first[None])[0]

    def imagine(self, beliefs: Tensor, actions: Tensor, noise: Tensor) -> Imagined:
        taken = self.taken(actions)
        parameters, probabilities = self._predict(beliefs, taken)
        seen = self.emission.draw(parameters, noise)
        kept = torch.ones(1, len(seen), dtype=torch.bool)
        after = self._filter(beliefs, taken[None], seen[None], kept)[0]
        return Imagined(*self.outcomes.expect(probabilities, self.penalty_weight), after)

    def beliefs(self, slices: Slices) -> Tensor:
        return self._along(slices, self.emission.features(slices.rows.observation), None)

    def losses(self, slices: Slices) -> dict[str, Tensor]:
        rows, options = slices.rows, self.options
        seen, taken = self.notice(rows), self.taken(rows.action)
        noise = options.memory_noise * torch.randn(*rows.first[1:].shape, self._units)
        beliefs = self._along(slices, seen, noise)
        noisy = beliefs[:-1] + functional.pad(noise, (0, self.size - self._units))
        parameters, probabilities = self._predict(noisy.flatten(0, 1), taken[1:].flatten(0, 1))
        evidence = self.emission.log_likelihood(parameters, seen[1:].flatten(0, 1))
        losses = self.bound(rows, evidence, probabilities)
        if options.consistency and len(taken) > _CONSISTENCY_STEPS:
            drift = self._inconsistency(beliefs, taken, ~rows.first & ~rows.terminated)
            losses["consistency"] = options.consistency * drift
        return losses

    def _inconsistency(self, beliefs: Tensor, taken: Tensor, valid: Tensor) -> Tensor:
        """How far beliefs rolled on without observations end from those inferred with them."""
        starts = torch.arange(0, len(taken) - _CONSISTENCY_STEPS, _CONSISTENCY_STRIDE)
        times = starts + torch.arange(1, _CONSISTENCY_STEPS + 1)[:, None]
        taken, valid = taken[times].flatten(1, 2), valid[times].flatten(1, 2)
        # The last input is 1 where the observations are withheld.
        inputs = functional.pad(functional.pad(taken, (0, self.emission.size)), (0, 1), value=1.0)
        start = beliefs[starts, :, : self._units].flatten(0, 1)
        rolled = scan(start, self.embed(inputs), self.feedback, valid)
        inferred = beliefs.detach()[times, :, : self._units].flatten(1, 2)
        return ((rolled - inferred).square().mean(-1) * valid.cumprod(0)).mean()

    def _along(self, slices: Slices, seen: Tensor, noise: Tensor | None) -> Tensor:
        rows = slices.rows
        start = torch.cat([slices.memory, seen[0]], -1)
        later = self._filter(start, self.taken(rows.action[1:]), seen[1:], ~rows.first[1:], noise)
        return torch.cat([start[None], later])

    def _filter(
        self, start: Tensor, taken: Tensor, seen: Tensor, kept: Tensor, noise: Tensor | None = None
    ) -> Tensor:
        """The beliefs after each of some steps."""
        inputs = torch.cat([taken * kept[..., None], seen, torch.zeros(*kept.shape, 1)], -1)
        parts = [scan(start[:, : self._units], self.embed(inputs), self.feedback, kept, noise)]
        if self.options.clock:
            parts.append(_counted(start[:, self._units].detach(), kept))
        if self._traces:
            trace = start[:, self.stored_size - self._traces : self.stored_size]
            parts.append(_faded(trace, seen[..., : self._traces], self.options.recency * kept))
        return torch.cat([*parts, seen], -1)

    def _predict(self, beliefs: Tensor, taken: Tensor) -> tuple[Tensor, Tensor]:
        """The emission's parameters, and the outcomes' probabilities."""
        hidden, hazard = self.trunk(torch.cat([beliefs, taken], -1)), None
        if self.options.clock:
            steps = (_CLOCK_UNIT * beliefs[:, self._units].detach()).round().long()
            hazard = _HAZARD_GAIN * self.hazards[steps.clamp(max=_CLOCK_STEPS - 1)]
        return self.observation(hidden), self.outcomes.probabilities(hidden, None, hazard)


def _counted(clock: Tensor, kept: Tensor) -> Tensor:
    """[time, row, 1] The steps since each episode began, in the clock's units."""
    steps = torch.arange(1, len(kept) + 1)[:, None] / _CLOCK_UNIT
    restarts = torch.where(kept, -clock, steps).cummax(0).values
    return (steps - restarts)[..., None]


def _faded(trace: Tensor, bits: Tensor, factors: Tensor) -> Tensor:
    """[time, row, bit] 1 where a bit is on, and less the longer it has been off."""
    steps = zip(bits, factors[..., None], strict=True)
    return torch.stack([trace := now.maximum(factor * trace) for now, factor in steps])
