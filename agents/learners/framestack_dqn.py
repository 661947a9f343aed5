"""DQN over the last few observations and actions."""

import math
from typing import Any, TypeVar

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from pomdp_gym.memory import History

from ..networks.extractors import front_for
from ..settings import Count, Fraction, Natural, Positive
from .acting import Scored
from .exploring_dqn import StackDQN
from .inputs import Differences, MemoryInputs, Representation
from .learner import Learner
from .settings import LearnerSettings

_DEFAULT_REPLAY_STEPS = 50_000
_DEFAULT_REPLAY_BYTES = 2 * 2**30


class OffPolicySettings(LearnerSettings):
    normalize_rewards: bool = True
    envs: Count = 32
    """One update follows each step of all of them."""
    updates: Count = 1
    """Gradient steps for each step of the batch of environments."""
    replay_steps: Count | None = None
    """By default 50,000, or as many as fit in 2 GB."""
    warmup_steps: Natural = 2000
    """Random steps before the first update."""
    target_period: Count = 640
    """Environment steps between copies to the target network."""
    exploration_fraction: Positive = 0.2
    """The part of the run over which ε falls from 1 to `final_epsilon`."""
    final_epsilon: Fraction = 0.02
    longest_repeat: Count = 1
    """How many times a random action may be repeated; see `ExploringDQN`."""


class FrameStackDQNSettings(OffPolicySettings):
    """See `StackDQN` for the cut traces and the action gap."""

    learning_rate: Positive = 2e-3
    stack: Count = 8
    """How many observations the network sees."""
    actions: bool = True
    """Whether it also sees the action before each."""
    differences: bool = True
    """Whether real observations that are normalised are shown as `Differences`."""
    batch_size: Count = 128
    n_step: Count = 16
    cut_traces: bool = True
    action_gap: Fraction = 0.5


Q = TypeVar("Q", bound=OffPolicySettings)


class OffPolicyLearner(Learner[Q]):
    """What the two DQN agents share."""

    action_spaces = (gym.spaces.Discrete,)

    def dqn_arguments(self, env: VecEnv, slots: int, **policy_arguments: Any) -> dict[str, Any]:
        options = self.options
        step_bytes = 2 * 4 * math.prod(env.observation_space.shape or ())
        fitting = min(_DEFAULT_REPLAY_STEPS, _DEFAULT_REPLAY_BYTES // step_bytes)
        return {
            "buffer_size": options.replay_steps or fitting,
            "learning_starts": options.warmup_steps,
            "train_freq": options.envs // env.num_envs,
            "gradient_steps": options.updates,
            "target_update_interval": max(options.target_period, options.envs),
            "longest_repeat": options.longest_repeat,
            "policy_kwargs": {"net_arch": list(options.layers), "optimizer_kwargs": {"fused": True}}
            | front_for(self.env.observation_space, slots)
            | policy_arguments,
        }

    def start_episodes(self) -> None:
        super().start_episodes()
        algorithm: Any = self.algorithm
        replay = algorithm.replay_buffer
        self.cut_episodes(replay)
        algorithm._n_calls = self.steps // algorithm.n_envs
        if not replay.size():
            algorithm.learning_starts = self.steps + self.options.warmup_steps

    def follow_schedules(self, remaining: float) -> None:
        super().follow_schedules(remaining)
        fallen = min((1 - remaining) / self.options.exploration_fraction, 1.0)
        algorithm: Any = self.algorithm
        algorithm.exploration_rate = 1 - fallen * (1 - self.options.final_epsilon)
        algorithm.exploration_schedule = ConstantSchedule(algorithm.exploration_rate)

    def cut_episodes(self, replay: Any) -> None:
        """Mark the episodes under way as truncated, so that no return runs on into new ones."""
        if replay.size():
            running = replay.dones[replay.pos - 1] == 0
            replay.dones[replay.pos - 1, running] = replay.timeouts[replay.pos - 1, running] = 1


class FrameStackDQNAgent(OffPolicyLearner[FrameStackDQNSettings]):
    """`StackDQN` on a history. With `stack=1, actions=False` it has no memory."""

    name = "framestack-dqn"
    settings_class = FrameStackDQNSettings
    unsaved_settings = Learner.unsaved_settings | {
        "differences": False,
        "cut_traces": False,
        "action_gap": 0,
    }

    def make_inputs(self) -> Representation:
        options, space = self.options, self.env.observation_space
        history = History(space, self.env.action_space, options.stack, options.actions)
        if options.differences and options.normalize and isinstance(space, gym.spaces.Box):
            return MemoryInputs(self.env, Differences(history, space.low.size))
        return MemoryInputs(self.env, history)

    def make_algorithm(self, env: VecEnv, **common: Any) -> BaseAlgorithm:
        options = self.options
        arguments = self.dqn_arguments(env, options.stack) | common
        return StackDQN(
            "MlpPolicy",
            env,
            batch_size=options.batch_size,
            n_steps=options.n_step,
            cut_traces=options.cut_traces,
            action_gap=options.action_gap,
            **arguments,
        )

    def score(self, inputs: Any, recurrent: Any, starts: Tensor) -> Scored:
        policy: Any = self.algorithm.policy
        return Scored(policy.q_net(inputs).cpu().numpy())
