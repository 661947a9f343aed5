"""What happens around a training loop: the curve, the bar, the logs and the checkpoints."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat

if TYPE_CHECKING:
    from .trainable import Trainable

LOG_FOLDER = "tensorboard"

_POINTS_PER_RUN = 100


class Monitor:
    def __init__(
        self,
        learner: "Trainable[Any]",
        show: Callable[[int, str], None],
        folder: Path | None,
        checkpoint_seconds: float,
    ) -> None:
        logs = [TensorBoardOutputFormat(str(folder / LOG_FOLDER))] if folder else []
        self.log = Logger(None, [*logs])
        self._learner = learner
        self._show = show
        self._folder = folder
        self._checkpoint_seconds = checkpoint_seconds
        self._checkpointed_at = time.monotonic()
        self._target = learner.steps + learner.steps_left
        self._interval = self._target / _POINTS_PER_RUN
        self._next_point = learner.steps + self._interval

    def check(self) -> None:
        """Add a point or write a checkpoint, if one is due."""
        if self._learner.steps >= self._next_point:
            self.add_point()
        if self._folder and time.monotonic() - self._checkpointed_at >= self._checkpoint_seconds:
            self._check_weights()
            self._learner.save(self._folder, overwrite=True)
            self._checkpointed_at = time.monotonic()

    def add_point(self) -> None:
        self._check_weights()
        steps, curve = self._learner.steps, self._learner.curve
        self._next_point = steps + self._interval
        if point := self._learner.tally.collect(steps):
            curve.append(point)
            self.log.record("rollout/discounted_return", point.discounted_return)
        self._learner.record_losses(self)
        self._show(
            min(steps, self._target), f"return {curve[-1].total_return:.2f}" if curve else ""
        )

    def _check_weights(self) -> None:
        if not all(torch.isfinite(each).all() for each in self._learner.weights()):
            raise non_finite("the weights", self._learner.steps)


def non_finite(what: str, steps: int) -> ValueError:
    return ValueError(
        f"{what} turned non-finite by step {steps}; any checkpoint is from before that. "
        "Try a lower learning_rate or reward_scale"
    )
