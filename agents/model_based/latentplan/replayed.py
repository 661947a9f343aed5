"""A policy and values learned from real steps, for where a model's observations cannot be trusted.

Imagined steps are plentiful, but a policy finds any place where they wrongly promise a rare event.
"""

import copy

from torch import Tensor

from ...networks.functions import lambda_advantages, weigh_penalties
from ...networks.heads import head
from ...networks.mlp import MLP
from ...networks.optimizers import ClippedAdamW, optimizer_step, polyak_update
from ..coding import ActionCoder
from ..replay import Replay, Rows
from .interface import LatentModel
from .networked import NetworkModel
from .settings import LatentPlanSettings
from .values import DiscreteBehaviour

_TARGET_RATE = 0.02
_LAMBDA = 0.7
# In units of the usual advantage. A return is not followed past an action that loses more.
_BLUNDER = 2.0
_UNITS_IN_SCALE = 10.0


class ReplayedBehaviour(DiscreteBehaviour):
    """Duelling Q(λ) on the beliefs along slices of replay. The agent uses the target network."""

    def __init__(self, size: int, actions: ActionCoder, options: LatentPlanSettings) -> None:
        super().__init__(size, actions, options)
        self.network = head(
            size, options.width, options.width, 1 + actions.count, output_scale=0.01
        )
        self.target_network = copy.deepcopy(self.network).requires_grad_(False)
        self.optimizer = ClippedAdamW(self, options.value_learning_rate, options.value_weight_decay)
        self.unit.fill_(1e-6)

    def value(self, features: Tensor) -> Tensor:
        return self._action_values(self.target_network, features).amax(-1)

    def advantages(self, features: Tensor) -> Tensor:
        values = self._action_values(self.target_network, features)
        return values - values.amax(-1, keepdim=True)

    def preferences(self, features: Tensor) -> Tensor:
        return (self.advantages(features) / self.unit).asinh()

    def update(self, model: LatentModel, replay: Replay, count: int) -> dict[str, float]:
        assert isinstance(model, NetworkModel)
        for _ in range(count):
            rows, beliefs = model.sample_slices(replay)
            rows = rows._replace(reward=weigh_penalties(rows.reward, model.penalty_weight))
            losses = self.learn(model.features(beliefs), rows)
        return losses

    def learn(self, features: Tensor, rows: Rows[Tensor]) -> dict[str, float]:
        actions, stepped = rows.action[1:, :, None], ~rows.first[1:]
        self.unit = self.unit.maximum(rows.reward.abs().max() / (2 * _UNITS_IN_SCALE))
        values = self._action_values(self.target_network, features)
        best, taken = values.amax(-1), values[:-1].gather(-1, actions)[..., 0]
        onward = self.discount * ~rows.terminated[1:]
        td_errors = (rows.reward[1:] + onward * best[1:] - taken) * stepped
        followed = stepped & (taken > best[:-1] - _BLUNDER * self.unit)
        returns = taken + lambda_advantages(td_errors, _LAMBDA * onward[:-1] * followed[1:])
        predicted = self._action_values(self.network, features[:-1]).gather(-1, actions)[..., 0]
        loss = (((predicted - returns) / self.unit).square() * stepped).mean()
        losses = optimizer_step(self.optimizer, {"value": loss})
        polyak_update(self.target_network.parameters(), self.network.parameters(), _TARGET_RATE)
        return losses

    def _action_values(self, network: MLP, features: Tensor) -> Tensor:
        outputs: Tensor = network(features)
        shared, own = outputs[..., :1], outputs[..., 1:]
        return _UNITS_IN_SCALE * self.unit * (shared + own - own.mean(-1, keepdim=True))
