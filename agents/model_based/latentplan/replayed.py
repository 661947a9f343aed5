"""A policy and values learned from real steps, for where a model's observations cannot be trusted.

Imagined steps are plentiful, but a policy finds any place where they wrongly promise a rare event.
"""

import copy

from torch import Tensor, nn

from ...networks.functions import lambda_advantages
from ...networks.heads import head
from ...networks.optimizers import ClippedAdamW, optimizer_step, polyak_update
from ..coding import ActionCoder
from ..replay import Replay, Rows
from .interface import LatentModel
from .networked import NetworkModel
from .settings import LatentPlanSettings
from .values import ActionValues

_TARGET_RATE = 0.02
_LAMBDA = 0.7
_WEIGHT_DECAY = 0.3
_UNITS_IN_SCALE = 10.0


class ReplayedBehaviour(ActionValues):
    """Duelling Q(λ) on the beliefs along slices of replay. The agent uses the target network."""

    blunder = 2.0
    """In units of the usual advantage. A return is not followed past an action that loses more."""

    def __init__(
        self,
        size: int,
        actions: ActionCoder,
        options: LatentPlanSettings,
        network: nn.Module | None = None,
    ) -> None:
        super().__init__(size, actions, options)
        sizes = size, options.width, options.width, 1 + actions.count
        self.network = network or head(*sizes, output_scale=0.01)
        self.target_network = copy.deepcopy(self.network).requires_grad_(False)
        self.optimizers = [ClippedAdamW(self, options.value_learning_rate, _WEIGHT_DECAY)]
        self._weights = [*self.target_network.parameters()], [*self.network.parameters()]
        self.unit.fill_(1e-6)

    @property
    def largest_reward(self) -> float:
        """In size, of those trained on. It is tiny, and not 0, until there has been one."""
        return float(2 * _UNITS_IN_SCALE * self.unit)

    def action_values(self, features: Tensor) -> Tensor:
        return self._duelling(self.target_network(features))

    def update(self, model: LatentModel, replay: Replay, count: int) -> dict[str, float]:
        assert isinstance(model, NetworkModel)
        for _ in range(count):
            rows, beliefs = model.sample_slices(replay)
            features, stepped = model.features(beliefs), ~rows.first[1:]
            returns = self.returns(features, rows)
            losses = self.regress(features[:-1], rows.action[1:], returns, stepped)
        return losses

    def returns(
        self, features: Tensor, rows: Rows[Tensor], choices: Tensor | None = None
    ) -> Tensor:
        """The target for each step of some slices; by double Q-learning, if given its choices."""
        self.unit = self.unit.maximum(rows.reward.abs().max() / (2 * _UNITS_IN_SCALE))
        values, stepped = self.action_values(features), ~rows.first[1:]
        best = values.amax(-1) if choices is None else _of(values, choices)
        taken, onward = _of(values[:-1], rows.action[1:]), self.discount * ~rows.terminated[1:]
        td_errors = (rows.reward[1:] + onward * best[1:] - taken) * stepped
        followed = stepped & (taken > best[:-1] - self.blunder * self.unit)
        return taken + lambda_advantages(td_errors, _LAMBDA * onward[:-1] * followed[1:])

    def regress(
        self, features: Tensor, actions: Tensor, returns: Tensor, counted: Tensor
    ) -> dict[str, float]:
        errors = (_of(self._duelling(self.network(features)), actions) - returns) / self.unit
        losses = optimizer_step(self.optimizers[0], {"value": (errors.square() * counted).mean()})
        polyak_update(*self._weights, _TARGET_RATE)
        return losses

    def _duelling(self, outputs: Tensor) -> Tensor:
        shared, own = outputs[..., :1], outputs[..., 1:]
        return _UNITS_IN_SCALE * self.unit * (shared + own - own.mean(-1, keepdim=True))


def _of(values: Tensor, actions: Tensor) -> Tensor:
    return values.gather(-1, actions[..., None])[..., 0]
