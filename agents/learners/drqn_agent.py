"""The `drqn` agent."""

from typing import Any, Literal

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from ..settings import Count, Fraction, Natural
from .acting import Scored
from .drqn import DRQN
from .framestack_dqn import OffPolicyLearner, OffPolicySettings
from .recurrent import RecurrentLearner, RecurrentSettings
from .training_env import has_mask


class DRQNSettings(RecurrentSettings, OffPolicySettings):
    """See `DRQN` for the scheme, window, burn-in, λ, action gap and cut traces."""

    envs: Count = 32
    longest_repeat: Count = 20
    final_epsilon: Fraction = 0.005
    """Lower than with single random steps, since one long repeat can end an episode."""
    scheme: Literal["random", "sequential"] = "sequential"
    batch_size: Count = 24
    """Sequences an update."""
    window: Count = 16
    burn_in: Natural = 8
    td_lambda: Fraction = 0.9
    action_gap: Fraction = 0.8
    cut_traces: bool = False


class DRQNAgent(RecurrentLearner[DRQNSettings], OffPolicyLearner[DRQNSettings]):
    """`DRQN` on each observation and the action before it, with convolutions for images."""

    name = "drqn"
    settings_class = DRQNSettings
    unsaved_settings = OffPolicyLearner.unsaved_settings | {"cut_traces": True}

    def make_algorithm(self, env: VecEnv, **common: Any) -> BaseAlgorithm:
        options = self.options
        return DRQN(
            "MlpLstmPolicy",
            env,
            scheme=options.scheme,
            window=options.window,
            burn_in=options.burn_in,
            td_lambda=options.td_lambda,
            action_gap=options.action_gap,
            cut_traces=options.cut_traces,
            batch_size=options.batch_size,
            replay_buffer_kwargs={"masked": has_mask(self.env)},
            **self.dqn_arguments(env, 1, memory=self.memory_class, lstm_size=options.lstm_size)
            | common,
        )

    def cut_episodes(self, replay: Any) -> None:
        replay.cut_episodes()

    def remembering_parts(self, policy: Any) -> tuple[Any, Any]:
        return policy.q_net.features_extractor, policy.q_net.lstm

    def score(self, inputs: Any, recurrent: Any, starts: Tensor) -> Scored:
        policy: Any = self.algorithm.policy
        values, recurrent = policy.q_net(inputs[None], recurrent, starts[None])
        return Scored(values[0].cpu().numpy(), recurrent)
