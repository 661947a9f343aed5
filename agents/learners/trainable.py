"""What every learner shares: its settings, and a run with a curve and checkpoints."""

import json
import random
import shutil
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np
import torch
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat
from stable_baselines3.common.utils import get_device

from pomdp_gym.core.checks import check_integer, check_number
from pomdp_gym.core.loading import find_model
from pomdp_gym.core.streams import seed_word

from ..agent import BuiltInAgent
from ..batching import stack
from ..environments import EnvSource, make_env
from ..evaluation.references import reference_for
from ..progress import progress_bar
from ..storage import Manifest, check_vacant, locate, locked
from .curve import CURVE_PLOT, CurvePoint, Tally, plot_curve, read_curve, write_curve
from .settings import RunSettings

S = TypeVar("S", bound=RunSettings)

_PROGRESS, _LOG_FOLDER = "training.json", "tensorboard"
_POINTS_PER_RUN = 100


class Trainable(BuiltInAgent, Generic[S]):
    """An agent that learns from interaction.

    Args:
        device: where torch computes. It is not saved.
        settings: fields of the class's `settings_class`.

    Attributes:
        curve: the learning curve so far.
    """

    settings_class: type[S]
    spaces_suffice = True

    def __init__(
        self, env: EnvSource, /, *, seed: int | None = None, device: str = "cpu", **settings: Any
    ) -> None:
        env = make_env(env)
        self.options = self.settings_class.resolve(self.name, env, settings)
        super().__init__(env, seed=seed, **dict(self.options))
        self.device = _check_device(device)
        self.curve: list[CurvePoint] = []
        self.tally = Tally(self.options.envs, self.options.discount)
        self._run_seed = self._next_seed() if self.seed is None else self.seed
        self._target_steps = 0
        self._folder: Path | None = None

    @abstractmethod
    def train(self, steps: int, monitor: "Monitor") -> None:
        """Take this many steps in new episodes.

        Call `monitor.check` between updates, and `monitor.add_point` at the end.
        """

    @abstractmethod
    def weights(self) -> Iterable[torch.Tensor]:
        """All that must stay finite."""

    @abstractmethod
    def record_losses(self, monitor: "Monitor") -> None:
        """Put the latest figures of training in the monitor's log."""

    @abstractmethod
    def load_files(self, folder: Path, steps: int) -> None:
        """Read what `save_files` wrote after this many steps."""

    @property
    @abstractmethod
    def steps(self) -> int:
        """The steps of real interaction so far."""

    @property
    def remaining(self) -> float:
        """The part of the whole run that is still to come."""
        return self.steps_left / max(self._target_steps, 1)

    @property
    def steps_left(self) -> int:
        """The steps of the whole run that are still to be taken."""
        return max(self._target_steps - self.steps, 0)

    def learn(
        self,
        steps: int,
        *,
        total: int | None = None,
        folder: str | PathLike[str] | None = None,
        overwrite: bool = False,
        checkpoint_seconds: float = 60.0,
        progress: bool = False,
    ) -> Self:
        """Train for this many more steps, rounded up to a whole rollout.

        Args:
            total: when training in parts, the steps of the whole run, over which the learning rate
                and exploration fall. By default the run ends with this call.
            folder: where to keep checkpoints, TensorBoard logs, the learning curve and, in the
                end, the agent. To resume, load it and learn its `steps_left` into the same folder.
            overwrite: whether the folder may hold another agent, which is then lost.
            progress: show a bar on standard error.
        """
        steps = check_integer("steps", steps, 1)
        end = self.steps + steps
        total = end if total is None else max(check_integer("total", total, self.steps + 1), end)
        checkpoint_seconds = check_number("checkpoint_seconds", checkpoint_seconds, 0)
        run = None if folder is None else Path(folder).resolve()
        with ExitStack() as stack:
            if run is not None:
                is_own = self._folder in (run, locate(run))
                check_vacant(run, overwrite=overwrite or is_own)
                stack.enter_context(locked(run))
                if not is_own:
                    shutil.rmtree(run / _LOG_FOLDER, ignore_errors=True)
                self._folder = run
            self._target_steps = total
            if run is not None:
                self.save(run, overwrite=True)
            show = stack.enter_context(progress_bar(f"Training {self.name}", total, shown=progress))
            monitor = Monitor(self, show, run, checkpoint_seconds)
            with closing(monitor.log), keeping_globals(self.options.threads):
                self.train(steps, monitor)
            if run is not None:
                self.save(run, overwrite=True)
                self.plot_curve(run / CURVE_PLOT)
        return self

    def act_alone(self, observation: Any, memory: Any, action_mask: Any) -> Any:
        """`predict_batch` for one episode, whose memory it changes in place."""
        masks = None if action_mask is None else stack([action_mask])
        action = self.predict_batch(stack([observation]), memory, None, True, masks)[0][0]
        return action if action.ndim else int(action)

    def plot_curve(self, path: str | PathLike[str]) -> None:
        """Draw the learning curve, beside the reference values where they apply."""
        model = find_model(self.env)
        own_discount = model is not None and model.discount == self.options.discount
        reference = reference_for(self.env)
        discounted = own_discount and (reference is None or reference.measure != "return")
        if reference is not None and reference.measure != "return" and not own_discount:
            reference = None
        title = f"{self.name} on {self.env.spec.id if self.env.spec else self.env.unwrapped}"
        plot_curve(self.curve, title, discounted, reference, Path(path))

    def save_files(self, folder: Path) -> None:
        write_curve(self.curve, folder)
        counts = {"steps": self.steps, "target_steps": self._target_steps, "seed": self._run_seed}
        (folder / _PROGRESS).write_text(json.dumps(counts), encoding="utf-8")

    @classmethod
    def restore(cls, folder: Path, manifest: Manifest, env: EnvSource | None) -> Self:
        agent = super().restore(folder, manifest, env)
        counts = json.loads((folder / _PROGRESS).read_bytes())
        agent._target_steps, agent._run_seed = counts["target_steps"], counts["seed"]
        agent.load_files(folder, counts["steps"])
        agent.curve = read_curve(folder)
        agent._folder = folder.resolve()
        return agent

    def seed_for(self, purpose: str) -> int:
        return seed_word(self._run_seed, purpose) % 2**31


class Monitor:
    """What happens around a training loop: the curve, the bar, the logs and the checkpoints."""

    def __init__(
        self,
        learner: Trainable[Any],
        show: Callable[[int, str], None],
        folder: Path | None,
        checkpoint_seconds: float,
    ) -> None:
        logs = [TensorBoardOutputFormat(str(folder / _LOG_FOLDER))] if folder else []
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


def warmed_up(remaining: float, warmup: float) -> float:
    """A weight that grows from 0 to 1 over the first part of a run."""
    return min((1 - remaining) / warmup, 1.0) if warmup else 1.0


def _check_device(name: str) -> torch.device:
    try:
        device = get_device(name) if name == "auto" else torch.device(name)
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, TypeError):
        raise ValueError(
            f"device {name!r} is not available; allowed: cpu, auto, or a device that torch has"
        ) from None
    return device


@contextmanager
def keeping_globals(threads: int) -> Iterator[None]:
    """Set torch's threads for a while, and undo any seeding of the process-wide generators."""
    before = torch.get_num_threads(), random.getstate(), np.random.get_state()  # noqa: NPY002
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(before[0])
        random.setstate(before[1])
        np.random.set_state(before[2])  # noqa: NPY002
