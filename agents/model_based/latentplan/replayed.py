"""A policy and values learned from real steps, for where a model's observations cannot be trusted.

Imagined steps are plentiful, but a policy finds any place where they wrongly promise a rare event.
"""

import copy

import torch
from torch import Tensor

from ..coding import ActionCoder
from ..layers import follow
from ..perceptron import Perceptron
from ..replay import Rows
from .values import DiscreteBehaviour

_SLOW_RATE = 0.02
_TRACE = 0.7
# In units of the usual advantage. A return is not followed past an action that loses more.
_BLUNDER = 2.0
_UNITS_IN_SCALE = 10.0


class ReplayedBehaviour(DiscreteBehaviour):
    """Duelling Q(λ) on the beliefs along slices of replay. The agent uses the slow copy."""

    def __init__(self, size: int, width: int, actions: ActionCoder, discount: float) -> None:
        super().__init__(actions, discount)
        self.network = Perceptron(
            size, width, width, 1 + actions.count, normed=True, output_scale=0.01
        )
        self.slow_network = copy.deepcopy(self.network).requires_grad_(False)
        self.unit.fill_(1e-6)

    def value(self, features: Tensor) -> Tensor:
        return self._action_values(self.slow_network, features).amax(-1)

    def advantages(self, features: Tensor) -> Tensor:
        values = self._action_values(self.slow_network, features)
        return values - values.amax(-1, keepdim=True)

    def preferences(self, features: Tensor) -> Tensor:
        return (self.advantages(features) / self.unit).asinh()

    def losses(self, features: Tensor, rows: Rows[Tensor]) -> dict[str, Tensor]:
        actions, stepped = rows.action[1:, :, None], ~rows.first[1:]
        self.unit = self.unit.maximum(rows.reward.abs().max() / (2 * _UNITS_IN_SCALE))
        with torch.no_grad():
            values = self._action_values(self.slow_network, features)
            best, taken = values.amax(-1), values[:-1].gather(-1, actions)[..., 0]
            onward = self.discount * ~rows.terminated[1:]
            errors = (rows.reward[1:] + onward * best[1:] - taken) * stepped
            followed = stepped & (taken > best[:-1] - _BLUNDER * self.unit)
            traces = _TRACE * onward[:-1] * followed[1:]
            summed = errors.numpy()
            for time, trace in reversed(list(enumerate(traces.numpy()))):
                summed[time] += trace * summed[time + 1]
        predicted = self._action_values(self.network, features[:-1]).gather(-1, actions)[..., 0]
        return {"value": (((predicted - taken - errors) / self.unit).square() * stepped).mean()}

    def settle(self) -> None:
        follow(self.slow_network, self.network, _SLOW_RATE)

    def _action_values(self, network: Perceptron, features: Tensor) -> Tensor:
        outputs: Tensor = network(features)
        shared, own = outputs[..., :1], outputs[..., 1:]
        return _UNITS_IN_SCALE * self.unit * (shared + own - own.mean(-1, keepdim=True))
