"""The `drqn` agent."""

from typing import Any, Literal

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from ..settings import Count, Fraction, Natural, Positive
from .acting import Scored
from .drqn import DRQN
from .framestack_dqn import OffPolicyLearner, OffPolicySettings
from .inputs import Representation, recent


class DRQNSettings(OffPolicySettings):
    """See `DRQN` for the scheme, window, burn-in, λ and action gap."""

    envs: Count = 32
    learning_rate: Positive = 2e-3
    layers: tuple[Count, ...] = (64,)
    """After the LSTM."""
    lstm_size: Count = 64
    previous_action: bool = True
    scheme: Literal["random", "sequential"] = "random"
    batch_size: Count = 32
    """Sequences an update."""
    window: Count = 16
    burn_in: Natural = 8
    td_lambda: Fraction = 0.8
    action_gap: Fraction = 0.5


class DRQNAgent(OffPolicyLearner[DRQNSettings]):
    """`DRQN` on each observation and the action before it, with convolutions for images."""

    name = "drqn"
    settings_class = DRQNSettings

    def make_inputs(self) -> Representation:
        return recent(self.env, 1, actions=self.options.previous_action)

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
            batch_size=options.batch_size,
            **self.dqn_arguments(env, 1, lstm_size=options.lstm_size) | common,
        )

    def cut_episodes(self, replay: Any) -> None:
        replay.cut_episodes()

    def score(self, inputs: Any, recurrent: Any, starts: Tensor) -> Scored:
        policy: Any = self.algorithm.policy
        values, recurrent = policy.q_net(inputs[None], recurrent, starts[None])
        return Scored(values[0].cpu().numpy(), recurrent)
