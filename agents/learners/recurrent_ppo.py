"""PPO with a memory module that reads each observation and the action before it."""

from typing import Any, ClassVar

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from ..settings import Count
from .acting import Scored
from .memory_ppo import MemoryPolicy, MemoryPPO
from .ppo import OnPolicyLearner, OnPolicySettings
from .recurrent import RecurrentLearner, RecurrentSettings
from .training_env import has_mask


class RecurrentPPOSettings(RecurrentSettings, OnPolicySettings):
    envs: Count = 64
    normalize_advantages: bool = False
    """Once play is steady they are mostly noise, which at full size drives the policy astray."""


class RecurrentPPOAgent(
    RecurrentLearner[RecurrentPPOSettings], OnPolicyLearner[RecurrentPPOSettings]
):
    """`MemoryPPO`, with separate memories for the actor and the critic.

    Gradients flow through `rollout_steps` steps, so that should span what must be remembered.
    """

    name = "recurrent-ppo"
    settings_class = RecurrentPPOSettings
    policy_class: ClassVar[type[MemoryPolicy]] = MemoryPolicy

    def make_algorithm(self, env: VecEnv, **common: Any) -> BaseAlgorithm:
        options = self.options
        arguments = self.ppo_arguments(
            env, 1, memory=self.memory_class, lstm_size=options.lstm_size
        )
        masked = has_mask(self.env)
        return MemoryPPO(
            self.policy_class, env, options.rollout_steps, masked, **common, **arguments
        )

    def remembering_parts(self, policy: Any) -> tuple[Any, Any]:
        return policy.pi_features_extractor, policy.lstm_actor

    def score(self, inputs: Any, recurrent: Any, starts: Tensor) -> Scored:
        policy: Any = self.algorithm.policy
        return self.from_latent(*policy.remember("actor", inputs, recurrent, starts[None]))
