"""The loop that model-based agents share: act, keep the data, and train on it."""

import copy
import dataclasses
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from pydantic import Field
from torch import Tensor, nn

from pomdp_gym.core.arrays import Array, Bools

from ..environments import EnvSource
from ..learners import weights
from ..learners.curve import Tally
from ..learners.settings import RunSettings
from ..learners.trainable import Monitor, Trainable, keeping_globals, non_finite, warmed_up
from ..learners.training_env import Vector, vectorize
from ..settings import Count, Fraction, Natural, NonNegative, Positive, Several
from ..storage import Manifest
from .coding import ActionCoder, ObservationCoder
from .migration import is_version_1, load_version_1
from .replay import Replay, Rows

_FINAL_RATE = 0.05
_REPLAY_NUMBERS = 250_000_000
_LEAST_REPLAY = 1000
_MOST_REPLAY = 1_000_000


class ModelBasedSettings(RunSettings):
    """What the agents that learn a model take."""

    envs: Count = 16
    random_steps: Natural = 1000
    """Steps of random play before the first update."""
    update_period: Positive = 16.0
    """Real steps for each update."""
    batch_size: Count = 32
    slice_length: Several = 24
    """Steps in each stretch of replay. Gradients reach back no further."""
    replay_steps: Annotated[int, Field(ge=_LEAST_REPLAY)] = _MOST_REPLAY
    """By default, no more than fit in a gigabyte."""
    reward_scale: Positive = 1.0
    penalty_warmup: Fraction = 0.0
    """The part of the run over which a network's negative rewards grow to their full size.

    Risky actions are then tried for long enough to learn when they pay. The model always learns
    the full penalties.
    """
    novelty: NonNegative = 0.0
    """An exploration bonus, for the model too, for an observation that is new in its episode."""
    convolutions: bool = True
    """If false, an image is read as so many real numbers."""
    image_shape: tuple[Count, ...] = ()
    """Of an image with which a flat observation begins; by default as `env.metadata` says."""

    @classmethod
    def defaults_for(cls, env: gym.Env[Any, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        fitting = _REPLAY_NUMBERS // ObservationCoder(env.observation_space).row_size
        steps = min(max(fitting, _LEAST_REPLAY), _MOST_REPLAY)
        # A wrapper that changes the observations still passes the metadata on.
        declared = env.metadata if env.observation_space == env.unwrapped.observation_space else {}
        shape = declared.get("image_shape", ())
        return super().defaults_for(env, given) | {"replay_steps": steps, "image_shape": shape}


S = TypeVar("S", bound=ModelBasedSettings)


@dataclasses.dataclass
class EpisodeState:
    """What an agent keeps of a batch of episodes. It is the `state` of `predict`."""

    generator: torch.Generator
    latents: Tensor | None = None
    actions: Array | None = None


class ModelBased(Trainable[S]):
    """An agent that learns from observations, actions, rewards and endings, and from nothing else.

    Attributes:
        networks: all that is learned.
        stored_size: how much of each latent the replay keeps.
        losses: the figures of the latest update.
    """

    networks: nn.Module
    optimizers: list[torch.optim.Optimizer]
    latent_size: int
    stored_size: int

    def __init__(self, env: EnvSource, /, **arguments: Any) -> None:
        super().__init__(env, **arguments)
        options, env = self.options, self.env
        self.observations = ObservationCoder(
            env.observation_space, images=options.convolutions, image_shape=options.image_shape
        )
        self.actions = ActionCoder(env.action_space)
        self.losses: dict[str, float] = {}
        self._steps = 0
        with keeping_globals(options.threads):
            torch.manual_seed(self.seed_for("weights"))
            self.build()
        self.networks.to(self.device)
        self.replay = Replay(options.replay_steps, self.stored_size, self.device)
        self.reset()

    @abstractmethod
    def build(self) -> None:
        """Make `networks` and `optimizers`, and set the two sizes."""

    @abstractmethod
    def observe(
        self,
        latents: Tensor,
        actions: Tensor,
        rows: Tensor,
        first: Tensor,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """The latents after one more observation. Where `first`, the past is ignored."""

    @abstractmethod
    def choose(self, latents: Tensor, masks: Tensor | None, generator: torch.Generator) -> Tensor:
        """The actions of the trained agent."""

    @abstractmethod
    def explore(self, latents: Tensor, first: Tensor) -> Tensor:
        """The actions of the agent in training. `first` is on the CPU."""

    @abstractmethod
    def update(self, latents: Tensor) -> Tensor:
        """Train once on the replay, and return the running episodes' latents in the new model."""

    @property
    def steps(self) -> int:
        return self._steps

    @property
    def random_steps(self) -> int:
        return self.options.random_steps

    @property
    def penalty_weight(self) -> float:
        return warmed_up(self.remaining, self.options.penalty_warmup)

    def train(self, steps: int, monitor: Monitor) -> None:
        options = self.options
        envs = vectorize(self.env, options.envs, options.episode_steps, AutoresetMode.NEXT_STEP)
        try:
            self._collect_and_update(envs, self.steps + steps, monitor)
        except FloatingPointError as loss:
            raise non_finite(str(loss), self.steps) from None
        finally:
            envs.close()
        monitor.add_point()

    def _collect_and_update(self, envs: Vector, end: int, monitor: Monitor) -> None:
        options, lanes = self.options, envs.num_envs
        seed = self.seed_for(f"training from step {self.steps}")
        torch.manual_seed(seed)
        self.tally = Tally(lanes, options.discount)
        self.replay.rearrange(lanes)
        if self.stored_size and self.replay.length:
            # Latents are not saved, so every call to `learn` starts by computing them anew.
            self.refilter(0)
        observations, _ = envs.reset(seed=seed)
        first, actions = np.ones(lanes, bool), self.actions.blank(lanes)
        rewards, terminated, ended = np.zeros(lanes), ~first, ~first
        latents, updates = self._blank_latents(lanes), self._updates_due()
        visited: list[set[bytes]] = [set() for _ in range(lanes)]
        while True:
            self.tally.add(rewards, ended)
            self.tally.restart(first)
            seen = self._checked(observations, rewards)
            bonus = options.novelty * _visit(visited, seen, first) if options.novelty else 0.0
            scaled = ((rewards + bonus) * options.reward_scale).astype(np.float32)
            self.replay.add(Rows(seen, actions, scaled, terminated, first))
            latents = self.refilter(self.replay.length - 1, latents)
            self._anneal()
            while updates < self._updates_due():
                latents = self.update(latents)
                updates = min(updates + 1, self._updates_due())  # An update may ask for more play.
            monitor.check()
            if self.steps >= end:
                return
            with torch.inference_mode():
                actions = self.explore(latents, torch.from_numpy(first)).numpy(force=True)
            # A step after the end of an episode only resets, so it is not counted.
            first = ended
            taken = self.actions.to_space(actions)
            observations, rewards, terminated, truncated, _ = envs.step(taken)
            ended = terminated | truncated
            self._steps += int((~first).sum())

    @torch.inference_mode()
    def refilter(self, start: int, latents: Tensor | None = None) -> Tensor:
        """Run the encoder over the replay from a row on, storing its latents; return the last.

        Without the latents before that row, it is taken to begin its episodes.
        """
        for time in range(start, self.replay.length):
            row = self.replay.read(time)
            first = row.first | (latents is None)
            latents = self._blank_latents(len(first)) if latents is None else latents
            latents = self.observe(latents, row.action, row.observation, first)
            self.replay.store(latents, time)
        assert latents is not None
        return latents

    def weights(self) -> Iterable[Tensor]:
        return self.networks.state_dict().values()

    def record_losses(self, monitor: Monitor) -> None:
        for name, value in self.losses.items():
            monitor.log.record(f"train/{name}", value)
        monitor.log.dump(self.steps)

    def reset(self, seed: int | None = None) -> None:
        self._episode = _new_state(self._next_seed() if seed is None else seed)

    def act(self, observation: Any, previous_action: Any = None, action_mask: Any = None) -> Any:
        if previous_action is not None and self._episode.actions is not None:
            self._episode.actions = self.actions.from_space([previous_action])
        return self.act_alone(observation, self._episode, action_mask)

    @torch.no_grad()
    def predict_batch(
        self, observations: Any, state: Any, starts: Any, deterministic: bool, masks: Any
    ) -> tuple[Any, Any]:
        state = state or _new_state(self._next_seed())
        rows = self.observations.rows(observations)
        first = np.full(len(rows), state.latents is None)
        if starts is not None:
            first |= np.asarray(starts, bool)
        if state.latents is None:
            state.latents = self._blank_latents(len(rows))
            state.actions = self.actions.blank(len(rows))
        taken, seen, begun = (
            torch.as_tensor(x).to(self.device) for x in (state.actions, rows, first)
        )
        allowed = None
        if masks is not None and self.actions.count:
            allowed = torch.as_tensor(self.actions.allowed(masks)).to(self.device)
        state.latents = self.observe(state.latents, taken, seen, begun, state.generator)
        state.actions = self.choose(state.latents, allowed, state.generator).numpy(force=True)
        return self.actions.to_space(state.actions), state

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin._episode = copy.deepcopy(self._episode)
        return twin

    def save_files(self, folder: Path) -> None:
        weights.save_tensors(self.networks.state_dict(), folder / weights.WEIGHTS)
        weights.save_optimizers(self.optimizers, folder)
        # Even a finished agent keeps its data: trained on new steps alone, a model would forget.
        rows = self.replay.rows._asdict() if self.replay.length else {}
        weights.save_tensors(rows, folder / weights.REPLAY)
        super().save_files(folder)

    @classmethod
    def restore(cls, folder: Path, manifest: Manifest, env: EnvSource | None) -> Self:
        if manifest.version == 1:
            settings = manifest.settings | {"convolutions": False, "image_shape": ()}
            manifest = dataclasses.replace(manifest, settings=settings)
        return super().restore(folder, manifest, env)

    def load_files(self, folder: Path, steps: int) -> None:
        with weights.reading(folder):
            saved = weights.load_tensors(folder / weights.WEIGHTS)
            if is_version_1(saved):
                moments = weights.load_tensors(folder / weights.OPTIMIZER)
                load_version_1(self.networks, self.optimizers, saved, moments)
            else:
                self.networks.load_state_dict(saved)
                weights.load_optimizers(self.optimizers, folder)
            if rows := weights.load_tensors(folder / weights.REPLAY):
                self.replay.restore(Rows(*(rows[name].numpy() for name in Rows._fields)))
        self._steps = steps

    def _checked(self, observations: Any, rewards: Array) -> Array:
        """The observations as rows. Nothing that is unfit reaches the replay or a checkpoint."""
        try:
            if not (np.abs(rewards) <= np.finfo(np.float32).max).all():
                raise ValueError("a reward is not finite")
            return self.observations.rows(observations)
        except ValueError as error:
            raise ValueError(
                f"at step {self.steps}, {error}; any checkpoint is from before that"
            ) from None

    def _blank_latents(self, count: int) -> Tensor:
        return torch.zeros(count, self.latent_size, device=self.device)

    def _anneal(self) -> None:
        share = _FINAL_RATE + (1 - _FINAL_RATE) * self.remaining
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = share * group.setdefault("initial_lr", group["lr"])

    def _updates_due(self) -> int:
        """Since the start of the run."""
        period = self.options.update_period
        return int(self.steps / period) if self.steps >= self.random_steps else 0


def _new_state(seed: int) -> EpisodeState:
    return EpisodeState(torch.Generator().manual_seed(seed % 2**63))


def _visit(visited: list[set[bytes]], rows: Array, first: Bools) -> Bools:
    """Whether each lane's step led to an observation that is new in its episode."""
    new = np.zeros(len(rows), bool)
    for lane, (seen, row) in enumerate(zip(visited, rows, strict=True)):
        if first[lane]:
            seen.clear()
        new[lane] = not first[lane] and row.tobytes() not in seen
        seen.add(row.tobytes())
    return new
