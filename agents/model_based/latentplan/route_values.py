"""A value function that reads planned routes, and what a model gives it.

A few hundred successes cannot teach a network a route from every place. They can teach it what a
route is worth, while the model supplies the routes. So on each step the model finds how well each
action leads to some prizes, and a network that is trained on real steps weighs those values against
what it observes.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pomdp_gym.core.arrays import Array, Bools, Integers

from ...networks.images import as_images, convolutions
from ...networks.mlp import MLP
from ...networks.optimizers import ClippedAdamW
from ..coding import ActionCoder, ObservationCoder
from ..replay import Replay
from .interface import LatentModel, as_array
from .replayed import ReplayedBehaviour
from .settings import LatentPlanSettings

REFIT_GROWTH = 1.9
_PAST_ACTIONS, _FAMILIARITIES = 4, 2
_LARGEST_DISCOUNT = 0.93
_LEARNING_RATE, _WEIGHT_DECAY = 1.5e-3, 0.2
_SLICES, _SLICE_LENGTH, _BATCH = 48, 9, 96
_NOVELTY = 0.025
_ACTION_WIDTH = 32
_LEAD_GAIN = 12.0
_SMALL_GRID, _FILTERS = 12, 16


class RoutedModel(LatentModel):
    """A belief has the parts that `widths` lists. The values read the stored ones, and the row."""

    observations: ObservationCoder
    actions: int
    searchable = False
    successful_slices = 2
    """In each update, this many slices of replay end on a success."""

    def lay_out(
        self, first: dict[str, int], per_action: int, read: dict[str, int], unread: dict[str, int]
    ) -> None:
        """Set the widths, given those of the model's own parts."""
        planned = {"planned": self.actions * per_action, "past": self.actions * _PAST_ACTIONS}
        stored, row = (
            first | planned | read | {"familiarity": _FAMILIARITIES},
            self.observations.row_size,
        )
        self.feature_widths = stored | {"row": row}
        self.widths = stored | unread | {"row": row}
        self.stored_size, self.size = sum(stored.values()), sum(self.widths.values())
        self._bounds = np.cumsum([*self.widths.values()])[:-1]

    def parts(self, beliefs: Array) -> dict[str, Array]:
        return dict(zip(self.widths, np.split(beliefs, self._bounds, 1), strict=True))

    def begin_step(
        self, beliefs: Tensor, actions: Integers, rows: Array, first: Bools
    ) -> tuple[Array, dict[str, Array]]:
        """New beliefs that hold the latest actions and rows, and views of their parts to fill."""
        after = as_array(beliefs) * ~first[:, None]
        parts = self.parts(after)
        parts["row"][:], past = rows, parts["past"]
        past[:] = np.roll(past, self.actions, 1)
        past[:, : self.actions] = (actions[:, None] == np.arange(self.actions)) & ~first[:, None]
        return after, parts

    def features(self, beliefs: Tensor) -> Tensor:
        return torch.cat([beliefs[:, : self.stored_size], beliefs[:, self._bounds[-1] :]], -1)


class RouteReader(nn.Module):
    """Gives a state's value, then each action's advantage by a small network that all share."""

    def __init__(self, model: RoutedModel, width: int) -> None:
        super().__init__()
        self._coder, self._actions = model.observations, model.actions
        self._widths, per_action = model.feature_widths, model.widths["planned"] // model.actions
        blanks = [as_images(torch.zeros(shape), shape) for shape in self._coder.images]
        self.images: Any = nn.ModuleList(_image_encoder(blank, width) for blank in blanks)
        seen = sum(each(blank).numel() for each, blank in zip(self.images, blanks, strict=True))
        context = model.stored_size - model.widths["planned"] + self._coder.feature_size
        self.trunk = MLP(context + seen, width, width, layer_norm=True)
        self.outputs = MLP(width, 1 + self._actions, output_scale=0.01)
        self.context = nn.Linear(width, _ACTION_WIDTH)
        self.routes = nn.Linear(2 * per_action + 1, _ACTION_WIDTH)
        self.worth = nn.Sequential(
            nn.SiLU(), MLP(_ACTION_WIDTH, _ACTION_WIDTH, 1, output_scale=0.01)
        )

    def forward(self, features: Tensor) -> Tensor:
        split = torch.split(features.flatten(0, -2), [*self._widths.values()], -1)
        parts = dict(zip(self._widths, split, strict=True))
        planned, rows, past = parts.pop("planned"), parts.pop("row"), parts["past"]
        images = zip(self.images, self._coder.pixels(rows), self._coder.images, strict=True)
        seen = [encoder(as_images(pixels.asinh(), shape)) for encoder, pixels, shape in images]
        hidden = self.trunk(
            torch.cat([*parts.values(), self._coder.features(rows).asinh(), *seen], -1)
        )
        planned = planned.view(len(rows), self._actions, -1)
        leads = _LEAD_GAIN * (planned - planned.mean(1, keepdim=True))
        own = self.routes(torch.cat([planned, leads, past[:, : self._actions, None]], -1))
        worth = self.worth(own + self.context(hidden)[:, None])[..., 0]
        outputs: Tensor = self.outputs(hidden) + torch.cat([worth.mean(1, keepdim=True), worth], 1)
        return outputs.view(*features.shape[:-1], -1)


class RouteValues(ReplayedBehaviour):
    """Double Q(λ) on the stored beliefs, with a small bonus for what is new in its episode."""

    blunder = 0.5

    def __init__(
        self, model: RoutedModel, actions: ActionCoder, options: LatentPlanSettings
    ) -> None:
        super().__init__(model.size, actions, options, RouteReader(model, options.width))
        self._successful = model.successful_slices
        self.discount = min(self.discount, _LARGEST_DISCOUNT)
        self.optimizers = [ClippedAdamW(self, _LEARNING_RATE, _WEIGHT_DECAY)]

    def update(self, model: LatentModel, replay: Replay, count: int) -> dict[str, float]:
        best = float(replay.rows.reward.max())
        successes = np.argwhere(replay.rows.reward > max(best, 0) / 4)
        for _ in range(count):
            ends = None
            if len(successes):
                ends = successes[torch.randint(len(successes), (self._successful,)).numpy()]
            slices = replay.sample(_SLICES, _SLICE_LENGTH, ends)
            stored = torch.from_numpy(replay.memories[slices.times, slices.lanes]).to(slices.memory)
            features, rows = torch.cat([stored, slices.rows.observation], -1), slices.rows
            # The bonus is in proportion to what a success is worth, and is centred so that it
            # is no reason to prolong an episode.
            worth = abs(best - float(rows.reward.median()) / (1 - self.discount))
            worth = worth or self.largest_reward
            familiarity = stored[..., -_FAMILIARITIES:].sum(-1)
            bonus = _NOVELTY * worth * (familiarity.mean() - familiarity)
            with torch.no_grad():
                choices = self.network(features)[..., 1:].argmax(-1)
            returns = self.returns(features, rows._replace(reward=rows.reward + bonus), choices)
            steps = [
                each.flatten(0, 1)
                for each in (features[:-1], rows.action[1:], returns, ~rows.first[1:])
            ]
            for batch in torch.split(torch.randperm(returns.numel()), _BATCH):
                losses = self.regress(*(each[batch] for each in steps))
        return losses


def _image_encoder(blank: Tensor, width: int) -> nn.Module:
    """In a small grid each cell matters, so one convolution reads it and nothing is pooled."""
    if max(blank.shape[2:]) > _SMALL_GRID:
        return convolutions(blank, width)[0]
    return nn.Sequential(nn.Conv2d(blank.shape[1], _FILTERS, 3, padding=1), nn.ReLU(), nn.Flatten())
