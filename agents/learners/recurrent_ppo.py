"""PPO with an LSTM that reads each observation and the action before it."""

from typing import Any, ClassVar

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from ..networks.memory import open_forget_gates, unroll
from ..settings import Count, Positive
from .acting import Scored
from .inputs import Representation, recent
from .lstm_ppo import UnrolledPolicy, WholeRolloutPPO
from .ppo import OnPolicyLearner, OnPolicySettings


class RecurrentPPOSettings(OnPolicySettings):
    learning_rate: Positive = 2e-3
    layers: tuple[Count, ...] = (64,)
    """After the LSTM."""
    lstm_size: Count = 64
    previous_action: bool = True


class RecurrentPPOAgent(OnPolicyLearner[RecurrentPPOSettings]):
    """sb3-contrib's RecurrentPPO, with separate LSTMs for the actor and the critic.

    Gradients flow through `rollout_steps` steps, so that should span what must be remembered.
    """

    name = "recurrent-ppo"
    settings_class = RecurrentPPOSettings
    policy_class: ClassVar[type[UnrolledPolicy]] = UnrolledPolicy

    def make_inputs(self) -> Representation:
        return recent(self.env, 1, actions=self.options.previous_action)

    def make_algorithm(self, env: VecEnv, **common: Any) -> BaseAlgorithm:
        arguments = self.ppo_arguments(env, 1, lstm_hidden_size=self.options.lstm_size)
        algorithm = WholeRolloutPPO(self.policy_class, env, **common, **arguments)
        vars(algorithm.rollout_buffer)["sequence_length"] = self.options.rollout_steps
        open_forget_gates(algorithm.policy)
        return algorithm

    def score(self, inputs: Any, recurrent: Any, starts: Tensor) -> Scored:
        policy: Any = self.algorithm.policy
        features = BaseModel.extract_features(policy, inputs, policy.pi_features_extractor)
        if recurrent is None:
            recurrent = (torch.zeros(1, len(starts), self.options.lstm_size).to(starts),) * 2
        outputs, recurrent = unroll(policy.lstm_actor, features[None], recurrent, starts[None])
        return self.from_latent(outputs[0], recurrent)
