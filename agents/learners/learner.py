"""What the sb3 learners share: training on a vector environment, acting, and saving."""

import copy
import dataclasses
from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import ConstantSchedule, obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from pomdp_gym.core.arrays import Bools
from pomdp_gym.sb3 import make_sb3_vec_env
from pomdp_gym.wrappers import PrivilegedObservation

from ..batching import unstack
from ..environments import EnvSource, StandIn, batch_width, make_env
from ..storage import Manifest
from . import weights
from .acting import FlatActions, PolicyState, Scored
from .inputs import Representation
from .settings import LearnerSettings
from .trainable import Monitor, Trainable, keeping_globals, warmed_up
from .training_env import Normalizer, Scorekeeper, Vector, vectorize

S = TypeVar("S", bound=LearnerSettings)

_STATISTICS = ("obs_rms", "ret_rms")


class Learner(Trainable[S]):
    """An sb3 algorithm that sees the environment through a state-update function.

    Attributes:
        algorithm: the sb3 algorithm.
    """

    action_spaces: ClassVar[tuple[type, ...]] = (Discrete, MultiDiscrete, MultiBinary, Box)
    has_stochastic_policy: ClassVar[bool] = False
    has_privileged_critic: ClassVar[bool] = False
    unsaved_settings: ClassVar[dict[str, Any]] = {"normalize_rewards": False}
    """How release 0.1.0 behaved, in the settings that its folders lack."""

    def __init__(self, env: EnvSource, /, **arguments: Any) -> None:
        env = make_env(env)
        _check_actions(self.name, env.action_space, self.action_spaces)
        super().__init__(env, **arguments)
        self.inputs = self.make_inputs()
        self.batched = not (self.samples_actions or self.inputs.is_random)
        self.algorithm = self.new_algorithm(batch_width(env, self.options.envs))
        self.reset()

    @abstractmethod
    def make_inputs(self) -> Representation:
        """What turns the history into the network's input."""

    @abstractmethod
    def make_algorithm(self, env: VecEnv, **common: Any) -> BaseAlgorithm:
        """The sb3 algorithm, given the arguments that all of them take."""

    @abstractmethod
    def score(self, inputs: Any, recurrent: Any, starts: Tensor) -> Scored:
        """Run the network on a batch of inputs, given as tensors."""

    @property
    def samples_actions(self) -> bool:
        """Whether the trained agent draws its actions, instead of taking the best."""
        return False

    def complete(self, features: Any) -> Any:
        """The algorithm's observations, from what the agent has when it acts."""
        return features

    def start_episodes(self) -> None:
        """Seed and restart training, which then depends on nothing else that has run meanwhile."""
        self.algorithm.set_random_seed(self.seed_for(f"training from step {self.steps}"))
        self.algorithm._last_obs = None

    def follow_schedules(self, remaining: float) -> None:
        """Set all that changes in training, given the part left at the start of a rollout.

        sb3's own schedules span one call to `learn`, and give its last update a rate of zero.
        """
        if self.options.anneal:
            self.algorithm.lr_schedule = ConstantSchedule(self.options.learning_rate * remaining)
        self.scorekeeper.penalty_weight = warmed_up(remaining, self.options.penalty_warmup)

    @property
    def steps(self) -> int:
        return self.algorithm.num_timesteps

    def train(self, steps: int, monitor: Monitor) -> None:
        options, states = self.options, self.privileged or self.has_privileged_critic
        # Made now, so that what has been set on the environment since is trained on.
        batch = vectorize(self.env, options.envs, options.episode_steps, states=states)
        if batch.num_envs != self.algorithm.n_envs:
            self._rebuild(batch.num_envs)
        self._train_on(batch)
        self.start_episodes()
        self.algorithm.set_logger(monitor.log)
        try:
            # The monitor writes the logs, at a pace that suits every algorithm.
            self.algorithm.learn(steps, _Callback(self, monitor), 2**62, reset_num_timesteps=False)
            monitor.add_point()
        finally:
            self.algorithm.policy.set_training_mode(False)
            self.algorithm.set_logger(Logger(None, []))
            batch.close()

    def weights(self) -> Iterable[Tensor]:
        return self.algorithm.policy.parameters()

    def record_losses(self, monitor: Monitor) -> None:
        self.algorithm.dump_logs()

    def reset(self, seed: int | None = None) -> None:
        self._episode = self._new_episodes(1, self._next_seed() if seed is None else seed)

    def act(self, observation: Any, previous_action: Any = None, action_mask: Any = None) -> Any:
        if previous_action is not None and self._episode.last_actions is not None:
            self._episode.last_actions = np.array([previous_action])
        return self.act_alone(observation, self._episode, action_mask)

    def predict_batch(
        self, observations: Any, state: Any, starts: Any, deterministic: bool, masks: Any
    ) -> tuple[Any, Any]:
        if state is None:
            state = self._new_episodes(len(unstack(observations)), self._next_seed())
        sample = self.samples_actions or (self.has_stochastic_policy and not deterministic)
        return state.act(self._score, observations, starts, masks, sample=sample), state

    def save_files(self, folder: Path) -> None:
        weights.save_algorithm(self.algorithm, folder, with_replay=self.steps_left > 0)
        super().save_files(folder)

    @classmethod
    def restore(cls, folder: Path, manifest: Manifest, env: EnvSource | None) -> Self:
        settings = cls.unsaved_settings | manifest.settings
        return super().restore(folder, dataclasses.replace(manifest, settings=settings), env)

    def load_files(self, folder: Path, steps: int) -> None:
        weights.load_algorithm(self.algorithm, folder)
        self.algorithm.num_timesteps = steps

    def _new_episodes(self, count: int, seed: int) -> PolicyState:
        return PolicyState(self.inputs.batch(count, seed), count, self.env.action_space, seed)

    def _score(self, features: Any, recurrent: Any, starts: Bools) -> Scored:
        observations = self.complete(features)
        if (normalizer := self.algorithm.get_vec_normalize_env()) is not None:
            observations = normalizer.normalize_obs(observations)
        device = self.algorithm.device
        with torch.no_grad():
            flags = torch.as_tensor(starts, dtype=torch.bool, device=device)
            return self.score(obs_as_tensor(observations, device), recurrent, flags)

    def new_algorithm(self, width: int) -> BaseAlgorithm:
        """The untrained algorithm, for a batch of this many environments."""
        options = self.options
        idle = self._adapted(self._idle_batch(width))
        normalizes = options.normalize or options.normalize_rewards
        with keeping_globals(options.threads):
            algorithm = self.make_algorithm(
                Normalizer(idle, options) if normalizes else idle,
                learning_rate=options.learning_rate,
                gamma=options.discount,
                seed=self.seed_for("weights"),
                device=self.device,
            )
        algorithm.policy.set_training_mode(False)
        return algorithm

    def _rebuild(self, width: int) -> None:
        """Go on with what is learned in a batch of another width, which sizes sb3's buffers."""
        old: Any = self.algorithm
        self.algorithm = self.new_algorithm(width)
        self.algorithm.set_parameters(old.get_parameters())
        self.algorithm.num_timesteps = old.num_timesteps
        if (normalizer := self.algorithm.get_vec_normalize_env()) is not None:
            kept = vars(old.get_vec_normalize_env())
            vars(normalizer).update({name: kept[name] for name in kept.keys() & _STATISTICS})

    def _idle_batch(self, width: int) -> Vector:
        """Spaces for the algorithm between calls to `learn`."""
        stand_in = StandIn.like(self.env)
        return SyncVectorEnv([lambda: stand_in] * width, autoreset_mode=AutoresetMode.SAME_STEP)

    def _adapted(self, batch: Vector) -> Scorekeeper:
        shown = self.inputs.wrap(batch)
        if self.has_privileged_critic:
            shown = PrivilegedObservation(shown)
        return Scorekeeper(make_sb3_vec_env(FlatActions(shown)), self.options)

    def _train_on(self, batch: Vector) -> None:
        self.algorithm.env = self.scorekeeper = self._adapted(batch)
        self.tally = self.scorekeeper.tally
        if (normalizer := self.algorithm.get_vec_normalize_env()) is not None:
            vars(normalizer)["venv"] = None
            normalizer.set_venv(self.scorekeeper)
            self.algorithm.env = normalizer

    def __getstate__(self) -> dict[str, Any]:
        # sb3's vector wrappers cannot be pickled, and every `learn` starts new episodes anyway.
        algorithm = copy.copy(self.algorithm)
        algorithm.env = None
        return vars(self) | {"algorithm": algorithm, "scorekeeper": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._train_on(self._idle_batch(self.algorithm.n_envs))


class _Callback(BaseCallback):
    """Acts between updates, when the weights, optimiser and step count belong together."""

    def __init__(self, learner: Learner[Any], monitor: Monitor) -> None:
        super().__init__()
        self._learner, self._monitor = learner, monitor

    def _on_rollout_start(self) -> None:
        self._learner.follow_schedules(self._learner.remaining)
        self._monitor.check()

    def _on_step(self) -> bool:
        return True


def _check_actions(agent: str, space: gym.Space[Any], allowed: tuple[type, ...]) -> None:
    if not isinstance(space, allowed):
        kinds = " or ".join(kind.__name__ for kind in allowed)
        other = (
            "; ppo and recurrent-ppo take it" if isinstance(space, Learner.action_spaces) else ""
        )
        raise ValueError(f"{agent} needs {kinds} actions, not {space}{other}")
    if isinstance(space, Box) and not space.is_bounded():
        raise ValueError(f"{agent} needs actions with finite bounds, not {space}")
