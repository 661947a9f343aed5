"""The cross-entropy method over beliefs.

A fixed sequence of actions cannot react to what it observes, and the best of many noisy scores is
luck, or an error of the model. So a plan here is a set of departures from the policy, which does
react; all plans meet the same stratified noise; a rollout ends on the value of its belief; a
departure is charged what the policy expects it to lose; and the winner replaces the policy's action
only if it wins again on fresh noise.
"""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from ...networks.functions import masked, sample_categorical
from .interface import LatentModel
from .values import Behaviour, DiscreteBehaviour

B = TypeVar("B", bound=Behaviour)

_ELITE_SHARE = 0.25
_SMOOTHING = 0.3
_FOLLOWING = 0.7
_FIRST_SPREAD = 0.1
_RETEST_FACTOR = 4
# Stratified means vary less than the usual formula says.
_STANDARD_ERRORS = 0.5
_ROWS_AT_ONCE = 2048
# In units of the usual advantage.
_LEAST_GAIN = 0.1
# Of the return, for continuous plans. Any model has some small error nearby to climb.
_LEAST_SHARE = 0.1


class CEMBudget(NamedTuple):
    horizon: int
    candidates: int
    iterations: int
    samples: int


class CEM(ABC, Generic[B]):
    """One search from each of some beliefs. Plans are [belief, candidate, step, ...].

    With a seed, every belief meets the same random numbers, so its answer does not depend on the
    others. They are drawn on the CPU, so it does not depend on the device either.
    """

    def __init__(
        self, model: LatentModel, behaviour: B, budget: CEMBudget, seed: int | None, caution: float
    ) -> None:
        self.model, self.behaviour, self.budget = model, behaviour, budget
        self.seed, self.caution = seed, caution

    @abstractmethod
    def begin(self, beliefs: Tensor, masks: Tensor | None) -> Tensor:
        """Set the sampling distribution, and return the first plans: the policy's own first."""

    @abstractmethod
    def resample(self, elites: Tensor) -> Tensor:
        """Refit the distribution, and draw new plans from it."""

    @abstractmethod
    def carry_out(self, departures: Tensor, beliefs: Tensor) -> tuple[Tensor, Tensor]:
        """The actions of one step of some plans, and the regret that the policy expects of each."""

    @abstractmethod
    def least_gain(self, returns: Tensor) -> Tensor:
        """What a plan must gain, beyond the noise, over a policy with these returns."""

    def actions(self, beliefs: Tensor, masks: Tensor | None = None) -> Tensor:
        group = max(_ROWS_AT_ONCE // (self.budget.candidates * self.budget.samples), 1)
        chosen = []
        for start in range(0, len(beliefs), group):
            self._generator = (
                None if self.seed is None else torch.Generator().manual_seed(self.seed)
            )
            part = slice(start, start + group)
            chosen.append(self._search(beliefs[part], None if masks is None else masks[part]))
        return torch.cat(chosen)

    def returns(self, beliefs: Tensor, plans: Tensor, samples: int) -> Tensor:
        """[belief, candidate, sample] The imagined returns."""
        rollouts = plans.shape[0] * plans.shape[1]
        beliefs = beliefs.repeat_interleave(plans.shape[1] * samples, 0)
        total, weight = beliefs.new_zeros(len(beliefs)), beliefs.new_ones(len(beliefs))
        for departures in plans.flatten(0, 1).repeat_interleave(samples, 0).unbind(1):
            noise = self._stratified(samples).to(beliefs).repeat(rollouts, 1)
            actions, regret = self.carry_out(departures, beliefs)
            reward, continuing, beliefs = self.model.imagine(beliefs, actions, noise)
            total += weight * (reward - self.caution * regret)
            weight *= self.behaviour.discount * continuing
        total += weight * self.behaviour.value(self.model.features(beliefs))
        return total.view(*plans.shape[:2], samples)

    def _search(self, beliefs: Tensor, masks: Tensor | None) -> Tensor:
        plans = self.begin(beliefs, masks)
        own, each = plans[:, 0], torch.arange(len(beliefs), device=beliefs.device)[:, None]
        for iteration in range(self.budget.iterations):
            scores = self.returns(beliefs, plans, self.budget.samples).mean(-1)
            ranks = scores.argsort(dim=1, descending=True, stable=True)
            elites = plans[each, ranks[:, : max(round(_ELITE_SHARE * plans.shape[1]), 2)]]
            if iteration + 1 < self.budget.iterations:
                plans = self.resample(elites)
                plans[:, 0] = elites[:, 0]
        actions, rivals = (self.carry_out(plan[:, 0], beliefs)[0] for plan in (own, elites[:, 0]))
        differ = (actions != rivals).view(len(beliefs), -1).any(1).nonzero()[:, 0]
        if len(differ):
            pairs = torch.stack([own, elites[:, 0]], 1)[differ]
            wins = differ[self._wins(beliefs[differ], pairs)]
            actions[wins] = rivals[wins]
        return actions

    def _wins(self, beliefs: Tensor, pairs: Tensor) -> Tensor:
        samples = _RETEST_FACTOR * self.budget.samples
        own, rival = self.returns(beliefs, pairs, samples).unbind(1)
        gains = rival - own
        noise: Tensor = _STANDARD_ERRORS * gains.std(1) / samples**0.5
        return gains.mean(1) > noise + self.least_gain(own.mean(1))

    def _stratified(self, samples: int) -> Tensor:
        """A Latin hypercube: each column has one number in each of `samples` equal intervals."""
        order, offsets = torch.rand(2, samples, self.model.noise_size, generator=self._generator)
        return torch.div(order.argsort(0) + offsets, samples)


class DiscreteCEM(CEM[DiscreteBehaviour]):
    """A step of a plan is an action, or one more symbol that means to follow the policy."""

    def least_gain(self, returns: Tensor) -> Tensor:
        return _LEAST_GAIN * self.behaviour.unit

    def begin(self, beliefs: Tensor, masks: Tensor | None) -> Tensor:
        count = self.behaviour.actions.count
        preferences = masked(self.behaviour.preferences(self.model.features(beliefs)), masks)
        self._probabilities = beliefs.new_full(
            (len(beliefs), self.budget.horizon, count + 1), (1 - _FOLLOWING) / count
        )
        self._probabilities[:, :, count] = _FOLLOWING
        self._probabilities[:, 0] = functional.pad(preferences.softmax(-1), (0, 1))
        # The likeliest actions are each tried once, with the policy after them.
        likeliest, ranked = preferences.topk(min(count, self.budget.candidates))
        listed = ranked.new_full((*ranked.shape, self.budget.horizon), count)
        listed[:, :, 0] = torch.where(likeliest.isfinite(), ranked, ranked[:, :1])
        spare = self.budget.candidates - ranked.shape[1] if self.budget.horizon > 1 else 0
        return torch.cat([listed, self._sample(spare)], 1)

    def resample(self, elites: Tensor) -> Tensor:
        frequencies = functional.one_hot(elites, self._probabilities.shape[-1]).float().mean(1)
        self._probabilities = frequencies.lerp(self._probabilities, _SMOOTHING)
        return self._sample(self.budget.candidates)

    def carry_out(self, departures: Tensor, beliefs: Tensor) -> tuple[Tensor, Tensor]:
        advantages = self.behaviour.advantages(self.model.features(beliefs))
        best, own = advantages.max(-1)
        actions = torch.where(departures == self.behaviour.actions.count, own, departures)
        return actions, best - advantages.gather(1, actions[:, None])[:, 0]

    def _sample(self, count: int) -> Tensor:
        uniform = torch.rand(count, self.budget.horizon, generator=self._generator)
        probabilities = self._probabilities[:, None].expand(-1, count, -1, -1)
        return sample_categorical(probabilities, uniform.to(probabilities))


class ContinuousCEM(CEM[Behaviour]):
    """A step of a plan is added to the policy's action."""

    def least_gain(self, returns: Tensor) -> Tensor:
        return self.caution * _LEAST_SHARE * returns.abs()

    def begin(self, beliefs: Tensor, masks: Tensor | None) -> Tensor:
        self._mean = beliefs.new_zeros(
            len(beliefs), self.budget.horizon, self.behaviour.actions.size
        )
        self._spread = torch.full_like(self._mean, _FIRST_SPREAD)
        plans = self._sample()
        plans[:, 0] = 0
        return plans

    def resample(self, elites: Tensor) -> Tensor:
        self._mean = elites.mean(1)
        self._spread = elites.std(1).lerp(self._spread, _SMOOTHING)
        return self._sample()

    def carry_out(self, departures: Tensor, beliefs: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.behaviour.policy(self.model.features(beliefs)) + departures
        return actions.clamp(-1, 1), beliefs.new_zeros(len(beliefs))

    def _sample(self) -> Tensor:
        shape = self.budget.candidates, *self._mean.shape[1:]
        normal = torch.randn(shape, generator=self._generator).to(self._mean)
        return self._mean[:, None] + self._spread[:, None] * normal
