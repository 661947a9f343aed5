"""What the latent models that are fitted by gradient steps share."""

import copy
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from ...networks.heads import OutcomeHead
from ...networks.optimizers import ClippedAdamW, optimizer_step, polyak_update
from ..coding import ActionCoder, ObservationCoder
from ..replay import Replay, Rows, Slices
from .emission import Emission
from .interface import HELD_OUT, LatentModel
from .settings import LatentPlanSettings

# Fine control uses a small part of [−1, 1], to which a network would be slow to respond.
_ACTION_GAIN = 4.0
_POLYAK_RATE = 0.02
_UNAVERAGED_UPDATES = 10


class NetworkModel(LatentModel):
    """A belief is a memory of `stored_size` numbers, and then the last observation's features.

    Gradient steps go to the copy `online`, and this model's weights are their Polyak average.
    The first row of a slice is only its context: the slice's memory is that after this row.
    """

    emission: Emission
    outcomes: OutcomeHead
    updates: Tensor

    def __init__(
        self, observations: ObservationCoder, actions: ActionCoder, options: LatentPlanSettings
    ) -> None:
        super().__init__()
        self.observations, self.actions, self.options = observations, actions, options
        self.register_buffer("updates", torch.tensor(0))
        self.build()
        self.noise_size = 1 + self.emission.size
        online = copy.deepcopy(self)
        self.requires_grad_(False)
        self.online = online
        self.optimizers = [ClippedAdamW(online, options.learning_rate, options.weight_decay)]

    @abstractmethod
    def build(self) -> None:
        """Set `size` and `stored_size`, and make `emission`, `outcomes` and the other networks."""

    @abstractmethod
    def beliefs(self, slices: Slices) -> Tensor:
        """The belief after each row."""

    @abstractmethod
    def losses(self, slices: Slices, seen: Tensor, remaining: float) -> dict[str, Tensor]:
        """The negative variational bound and any other terms, given the observations' features."""

    def update(self, replay: Replay, steps: int, remaining: float) -> tuple[dict[str, float], bool]:
        online, updates = self.online, int(self.online.updates.add_(1))
        if updates == 1:
            stored = replay.rows
            online.emission.find_atoms(stored.observation[~stored.first & ~stored.terminated])
        slices = replay.sample(self.options.batch_size, self.options.slice_length)
        online.outcomes.adapt(slices.rows.reward[1:], slices.rows.terminated[1:])
        seen, image_losses = online.emission.adapt(slices.rows.observation)
        losses = online.losses(slices, seen, remaining) | image_losses
        values = optimizer_step(self.optimizers[0], losses)
        # This model's own tensors come first, before those of `online`.
        rate = max(_POLYAK_RATE, min(_UNAVERAGED_UPDATES / updates, 1))
        polyak_update(self.parameters(), online.parameters(), rate)
        for original, copied in zip(online.buffers(), self.buffers(), strict=False):
            copied.copy_(original)
        return values, False

    def fit(self, replay: Replay, steps: int) -> float:
        """Train on the early part of a replay, and return the log-likelihood of a later step."""
        self.train_early(replay, steps, int(steps / self.options.update_period))
        return sum(self.late_log_likelihoods(replay))

    def train_early(self, replay: Replay, steps: int, updates: int) -> None:
        early = Replay(steps, self.stored_size, self.updates.device)
        early.restore(Rows(*(column[: _cut(replay)] for column in replay.rows)))
        for _ in range(updates):
            self.update(early, steps, 1.0)
            self.sample_slices(early)

    @torch.no_grad()
    def late_log_likelihoods(self, replay: Replay) -> tuple[float, float]:
        """Of a step's observation and of its outcome, in the part that `train_early` leaves out."""
        beliefs = torch.zeros(replay.rows.first.shape[1], self.size, device=self.updates.device)
        for row in map(replay.read, range(_cut(replay))):
            beliefs = self.observe(beliefs, row.action, row.observation, row.first)
        times = np.arange(_cut(replay) - 1, replay.length)
        late = Slices(rows := replay.read(times), beliefs[:, : self.stored_size], times, times)
        losses = self.losses(late, self.emission.features(rows.observation), 0.0)
        stepped = (~rows.first[1:]).float().mean()
        return -float(losses["observation"] / stepped), -float(losses["outcome"] / stepped)

    @torch.no_grad()
    def sample_slices(self, replay: Replay) -> tuple[Rows[Tensor], Tensor]:
        """Some slices of replay and the beliefs along them, which replace the stored ones."""
        slices = replay.sample(self.options.batch_size, self.options.slice_length)
        beliefs = self.beliefs(slices)
        replay.store(beliefs, slices.times, slices.lanes)
        return slices.rows, beliefs

    def sample_beliefs(self, replay: Replay) -> Tensor:
        rows, beliefs = self.sample_slices(replay)
        return beliefs[0] if rows.terminated.all() else beliefs[~rows.terminated]

    def action_features(self, actions: Tensor) -> Tensor:
        return self.actions.features(actions) if self.actions.count else _ACTION_GAIN * actions

    def bound(
        self, rows: Rows[Tensor], evidence: Tensor, outcomes: Tensor, prior: Tensor | float = 1.0
    ) -> dict[str, Tensor]:
        """The bound's terms, given the log-likelihood of each row after the first.

        Args:
            outcomes: [code, outcome, row] probabilities, and `prior` those of the codes.
        """
        stepped, terminated = ~rows.first[1:].flatten(), rows.terminated[1:].flatten()
        # Codes are mixed last. Otherwise they learn to stand for the two bins that share a reward.
        by_code = self.outcomes.log_likelihood(outcomes, rows.reward[1:], terminated)
        likelihood = (prior * by_code.exp()).sum(0).log()
        return {
            "observation": -(evidence * (stepped & ~terminated)).mean(),
            "outcome": -(likelihood * stepped).mean(),
        }


def _cut(replay: Replay) -> int:
    return round((1 - HELD_OUT) * replay.length)
