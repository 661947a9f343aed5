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
from safetensors.torch import load_file
from torch import Tensor, nn

from pomdp_gym.core.arrays import Array

from ..environments import EnvSource, make_env
from ..learners import weights
from ..learners.monitor import Monitor, non_finite
from ..learners.settings import RunSettings
from ..learners.trainable import Trainable, keeping_globals, warmed_up
from ..learners.training_env import vectorize
from ..settings import Count, Fraction, Natural, NonNegative, Positive, Several
from .coding import ActionCoder, ObservationCoder
from .novelty import Novelty
from .perceptron import blas_threads
from .replay import Replay, Rows, as_tensors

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
    """Added to the reward, for the model too, when an observation is new in its episode."""

    @classmethod
    def defaults_for(cls, env: gym.Env[Any, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        fitting = _REPLAY_NUMBERS // ObservationCoder("the agent", env.observation_space).row_size
        steps = min(max(fitting, _LEAST_REPLAY), _MOST_REPLAY)
        return super().defaults_for(env, given) | {"replay_steps": steps}


S = TypeVar("S", bound=ModelBasedSettings)


@dataclasses.dataclass
class Memory:
    """What an agent keeps of a batch of episodes. It is the `state` of `predict`."""

    generator: torch.Generator
    latents: Tensor | None = None
    actions: Array | None = None


class ModelBased(Trainable[S]):
    """An agent that learns from observations, actions, rewards and endings, and from nothing else.

    Attributes:
        networks: all that is learned.
        losses: the figures of the latest update.
    """

    networks: nn.Module
    optimizers: list[torch.optim.Optimizer]

    def __init__(self, env: EnvSource, /, **arguments: Any) -> None:
        env = make_env(env)
        self.observations = ObservationCoder(self.name, env.observation_space)
        self.actions = ActionCoder(self.name, env.action_space)
        if arguments.get("device") == "auto":
            del arguments["device"]
        super().__init__(env, **arguments)
        if self.device.type != "cpu":
            raise ValueError(f"{self.name}'s networks are compiled for the CPU, not {self.device}")
        self.losses: dict[str, float] = {}
        self._steps = 0
        with keeping_globals(self.options.threads):
            torch.manual_seed(self.seed_for("weights"))
            self.build()
        rows = max(self.options.replay_steps // self.options.envs, 2)
        self.replay = Replay(rows, self.stored_size)
        self.reset()

    @abstractmethod
    def build(self) -> None:
        """Make `networks` and `optimizers`."""

    @property
    @abstractmethod
    def stored_size(self) -> int:
        """The size of the latents that replay should keep, or 0 for none."""

    @abstractmethod
    def observe(
        self,
        latents: Tensor | None,
        actions: Tensor,
        rows: Tensor,
        first: Tensor,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """The latents after one more observation."""

    @abstractmethod
    def choose(self, latents: Tensor, masks: Tensor | None, generator: torch.Generator) -> Tensor:
        """The actions of the trained agent."""

    @abstractmethod
    def explore(self, latents: Tensor, first: Tensor) -> Tensor:
        """The actions of the agent in training."""

    @abstractmethod
    def improve(self, updates: int, latents: Tensor) -> Tensor:
        """Train on the replay, and return the running episodes' latents under the new model."""

    @property
    def steps(self) -> int:
        return self._steps

    @property
    def penalty_weight(self) -> float:
        return warmed_up(self.remaining, self.options.penalty_warmup)

    def train(self, steps: int, monitor: Monitor) -> None:
        with blas_threads(self.options.threads):
            self._collect_and_improve(steps, monitor)

    def _collect_and_improve(self, steps: int, monitor: Monitor) -> None:
        options, end = self.options, self.steps + steps
        seed = self.seed_for(f"training from step {self.steps}")
        torch.manual_seed(seed)
        envs = vectorize(self.env, options.envs, options.episode_steps, AutoresetMode.NEXT_STEP)
        observations, _ = envs.reset(seed=seed)
        first, actions = np.ones(options.envs, bool), self.actions.blank(options.envs)
        rewards, terminated, ended = np.zeros(options.envs), ~first, ~first
        latents, due, novelty = None, 0, Novelty(options.envs)
        self._recall()
        while True:
            self.tally.add(rewards, ended)
            self.tally.restart(first)
            seen = self.observations.rows(observations)
            bonus = options.novelty * novelty.notice(seen, first) if options.novelty else 0.0
            scaled = ((rewards + bonus) * options.reward_scale).astype(np.float32)
            row = Rows(seen, actions, scaled, terminated, first)
            latents = self.improve(due, self._keep(row, latents))
            monitor.check()
            if self.steps >= end:
                break
            with torch.no_grad():
                actions = self.explore(latents, torch.from_numpy(first)).numpy()
            # A step after the end of an episode only resets, so it is not counted.
            first = ended
            observations, rewards, terminated, truncated, _ = envs.step(
                self.actions.to_space(actions)
            )
            ended = terminated | truncated
            updates = self._updates_so_far()
            self._steps += int((~first).sum())
            due = self._updates_so_far() - updates
        envs.close()
        monitor.add_point()

    def anneal(self, *rates: float) -> None:
        """Set the learning rate of each group of weights, given what it starts the run with."""
        groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
        for group, rate in zip(groups, rates, strict=False):
            group["lr"] = rate * (_FINAL_RATE + (1 - _FINAL_RATE) * self.remaining)

    def descend(self, optimizer: torch.optim.Optimizer, losses: dict[str, Tensor]) -> None:
        """One step down the sum of some losses."""
        for name, loss in losses.items():
            self.losses[name] = loss.item()
            if not np.isfinite(self.losses[name]):
                raise non_finite(f"the {name} loss", self.steps)
        optimizer.zero_grad()
        torch.autograd.backward(torch.stack(list(losses.values())).sum())
        optimizer.step()

    def weights(self) -> Iterable[Tensor]:
        return self.networks.state_dict().values()

    def record_losses(self, monitor: Monitor) -> None:
        for name, value in self.losses.items():
            monitor.log.record(f"train/{name}", value)
        monitor.log.dump(self.steps)

    def reset(self, seed: int | None = None) -> None:
        self._episode = _new_memory(self._next_seed() if seed is None else seed)

    def act(self, observation: Any, previous_action: Any = None, action_mask: Any = None) -> Any:
        if previous_action is not None and self._episode.actions is not None:
            self._episode.actions = self.actions.from_space([previous_action])
        return self.act_alone(observation, self._episode, action_mask)

    def predict_batch(
        self, observations: Any, state: Any, starts: Any, deterministic: bool, masks: Any
    ) -> tuple[Any, Any]:
        memory: Memory = state or _new_memory(self._next_seed())
        rows = self.observations.rows(observations)
        first = np.full(len(rows), memory.latents is None)
        if starts is not None:
            first |= np.asarray(starts, bool)
        taken = self.actions.blank(len(rows)) if memory.actions is None else memory.actions
        allowed = None if masks is None else torch.from_numpy(np.array(masks, bool))
        with torch.no_grad(), blas_threads(self.options.threads):
            done, seen, begun = map(torch.from_numpy, (taken, rows, first))
            memory.latents = self.observe(memory.latents, done, seen, begun, memory.generator)
            memory.actions = self.choose(memory.latents, allowed, memory.generator).numpy()
        return self.actions.to_space(memory.actions), memory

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

    def load_files(self, folder: Path, steps: int) -> None:
        with weights.reading(folder):
            self.networks.load_state_dict(load_file(folder / weights.WEIGHTS))
            weights.load_optimizers(self.optimizers, folder)
            if rows := load_file(folder / weights.REPLAY):
                self.replay.restore(Rows(*(rows[name].numpy().copy() for name in Rows._fields)))
        self._steps = steps

    @torch.no_grad()
    def replayed(self, start: int = 0) -> Tensor | None:
        """Run the encoder over the replay from a row on, storing its latents; return the last."""
        latents, rows = None, as_tensors(self.replay.rows)
        for time in range(start, self.replay.length):
            first = rows.first[time] | (latents is None)
            latents = self.observe(latents, rows.action[time], rows.observation[time], first)
            self.replay.memories[time] = latents[:, : self.stored_size].numpy()
        return latents

    def _recall(self) -> None:
        """Latents are not saved, so every call to `learn` starts by computing them anew."""
        if self.stored_size and self.replay.length:
            self.replayed()

    @torch.no_grad()
    def _keep(self, row: Rows[Array], latents: Tensor | None) -> Tensor:
        new = as_tensors(row)
        after = self.observe(latents, new.action, new.observation, new.first)
        self.replay.add(row, after.numpy())
        return after

    def _updates_so_far(self) -> int:
        period = self.options.update_period
        return int(self.steps / period) if self.steps >= self.options.random_steps else 0


def _new_memory(seed: int) -> Memory:
    return Memory(torch.Generator().manual_seed(seed % 2**63))
