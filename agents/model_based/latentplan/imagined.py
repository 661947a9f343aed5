"""A policy and the value of each belief under it, learned in imagination alone."""

import copy
from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from ..coding import ActionCoder
from ..layers import follow
from ..perceptron import Perceptron
from .interface import LatentModel
from .values import Behaviour, DiscreteBehaviour

_SLOW_RATE = 0.05
_LARGEST_ERROR = 12.0
_UNIT_RATE = 0.01
_CENTRE_RATE = 0.005
# Where returns are nearly all alike, these keep the rare others from being clipped as outliers.
_LEAST_SPREAD = 0.1
_LEAST_UNIT = 0.1
_BACKED_UP_ACTIONS = 6
_ACTOR_STEPS = 4
_STRAY_RANGE = 16.0


class ImaginedBehaviour(Behaviour):
    """Networks read a model's features. A value is the sinh of an output, to span any scale."""

    normed: ClassVar[bool]
    most_straying: ClassVar[float]
    """The share of random actions in the most adventurous imagined episode."""
    centre: Tensor
    spread: Tensor

    def __init__(self, size: int, width: int, actions: ActionCoder, discount: float) -> None:
        super().__init__(actions, discount)
        self.critic = Perceptron(size, width, width, 1, normed=self.normed, output_scale=0.0)
        self.slow_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.actor = Perceptron(
            size, width, width, actions.size, normed=self.normed, output_scale=0.01
        )
        self.register_buffer("centre", torch.tensor(0.0))
        self.register_buffer("spread", torch.tensor(1.0))

    def value(self, features: Tensor) -> Tensor:
        value: Tensor = self.centre + self.spread * self.slow_critic(features)[..., 0].sinh()
        return value

    @abstractmethod
    def losses(self, model: LatentModel, beliefs: Tensor) -> dict[str, Tensor]:
        """One round of policy evaluation and improvement at some beliefs."""

    @torch.no_grad()
    def wander(self, model: LatentModel, beliefs: Tensor, seeds: Tensor) -> Tensor:
        """Take imagined episodes a step on. Each that ends starts again from its seed."""
        features = model.features(beliefs)
        actions = self.policy(features)
        shares = torch.linspace(0, self.most_straying, len(beliefs))
        strays = torch.rand_like(shares) < shares
        actions[strays] = self.stray(features[strays])
        step = model.imagine(beliefs, actions, model.noise(beliefs))
        goes_on = torch.rand_like(step.continuing) < step.continuing * (1 - 1 / model.trusted_steps)
        return torch.where(goes_on[:, None], step.beliefs, seeds)

    def value_loss(self, outputs: Tensor, returns: Tensor) -> Tensor:
        self._returns = returns.detach()
        return _sinh_loss(outputs, (self._returns - self.centre) / self.spread)

    def settle(self) -> None:
        follow(self.slow_critic, self.critic, _SLOW_RATE)


class ImaginedChoices(ImaginedBehaviour, DiscreteBehaviour):
    """The actor predicts each action's advantage, as found by one step of the model."""

    normed, most_straying = True, 1.0

    @torch.no_grad()
    def settle(self) -> None:
        """Also centre the critic on the latest returns, for actions differ by a few percent."""
        super().settle()
        centre = self.centre.lerp(self._returns.median(), _CENTRE_RATE)
        spread = (self._returns - centre).abs().quantile(0.75) + _LEAST_SPREAD * centre.abs()
        spread = self.spread.lerp(spread.clamp(min=1e-6), _CENTRE_RATE)
        # As in PopArt, the last layers undo the change, or values and scale would feed each other.
        for critic in (self.critic, self.slow_critic):
            last = critic.layers()[-1]
            last.matrix.mul_(self.spread / spread)
            last.bias.copy_((self.spread * last.bias + self.centre - centre) / spread)
        self.centre, self.spread = centre, spread

    def preferences(self, features: Tensor) -> Tensor:
        logits: Tensor = self.actor(features)
        return logits

    def advantages(self, features: Tensor) -> Tensor:
        return self.unit * self.preferences(features).sinh()

    def losses(self, model: LatentModel, beliefs: Tensor) -> dict[str, Tensor]:
        features = model.features(beliefs)
        preferences = self.preferences(features)
        with torch.no_grad():
            # The policy's action comes first, then a random few of the others.
            order = torch.rand_like(preferences).scatter_(1, preferences.argmax(1, True), 2.0)
            actions = order.topk(min(_BACKED_UP_ACTIONS, self.actions.count)).indices
            repeats = actions.shape[1]
            noise = model.noise(beliefs).repeat_interleave(repeats, 0)
            step = model.imagine(beliefs.repeat_interleave(repeats, 0), actions.flatten(), noise)
            later = step.continuing * self.value(model.features(step.beliefs))
            returns = (step.reward + self.discount * later).view(actions.shape)
            advantages = returns - self.value(features)[:, None]
            usual = advantages.abs().flatten().quantile(0.4)
            self.unit.lerp_(usual.maximum(_LEAST_UNIT * self.spread), _UNIT_RATE)
        return {
            "value": self.value_loss(self.critic(features)[:, 0], returns[:, 0]),
            "policy": _sinh_loss(preferences.gather(1, actions), advantages / self.unit),
        }


class ImaginedControl(ImaginedBehaviour):
    """The actor climbs the gradient of a short imagined return, through the model.

    Costs in control span many orders of size and matter most near 0, so the critic stays uncentred.
    """

    normed, most_straying = False, 0.5

    def policy(self, features: Tensor) -> Tensor:
        action: Tensor = self.actor(features).tanh()
        return action

    def stray(self, features: Tensor) -> Tensor:
        actions = self.policy(features)
        spread = _STRAY_RANGE ** -torch.rand_like(actions[:, :1])
        return (actions + spread * torch.randn_like(actions)).clamp(-1, 1)

    def losses(self, model: LatentModel, beliefs: Tensor) -> dict[str, Tensor]:
        features = model.features(beliefs)
        returns, weight = beliefs.new_zeros(len(beliefs)), beliefs.new_ones(len(beliefs))
        for _ in range(_ACTOR_STEPS):
            actions = self.policy(model.features(beliefs))
            reward, continuing, beliefs = model.imagine(beliefs, actions, model.noise(beliefs))
            returns = returns + weight * reward
            weight = weight * self.discount * continuing
        returns = returns + weight * self.value(model.features(beliefs))
        output = self.critic(features)[:, 0]
        size = self.spread * output.detach().cosh()
        # A saturated tanh has no gradient, so the actor is kept away from its ends.
        saturation = (self.actor(features).abs() - 2).relu().square().mean()
        return {
            "value": self.value_loss(output, returns),
            "policy": saturation - (returns / size).mean(),
        }


def _sinh_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Fits sinh(outputs) to the targets' mean, with errors relative to the prediction's size.

    A squared error on asinh(targets) would fit something nearer their median, and so misjudge
    actions whose results vary: just those that gather information.
    """
    fixed = outputs.detach()
    error = ((fixed.sinh() - targets) / fixed.cosh()).clamp(-_LARGEST_ERROR, _LARGEST_ERROR)
    return (outputs - fixed + error).square().mean()
