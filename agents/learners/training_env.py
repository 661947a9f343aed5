"""The batch of environments that a learner trains on."""

import copy
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from pomdp_gym import POMDPEnv, POMDPVectorEnv

from ..environments import Recipe
from .curve import Tally
from .settings import LearnerSettings


def vectorize(
    env: gym.Env[Any, Any],
    count: int,
    shorter_cap: int | None,
    autoreset: AutoresetMode = AutoresetMode.SAME_STEP,
) -> VectorEnv[Any, Any, Any]:
    """Copies of an environment: native, unless it is not ours or a wrapper changes it."""
    core = env.unwrapped
    if isinstance(core, POMDPEnv) and _is_bare(env, core.max_episode_steps):
        cap = min(filter(None, (shorter_cap, core.max_episode_steps)), default=-1)
        return POMDPVectorEnv(core.model, count, autoreset, max_episode_steps=cap)

    def make_one() -> gym.Env[Any, Any]:
        twin = _copy(env)
        return TimeLimit(twin, shorter_cap) if shorter_cap else twin

    return SyncVectorEnv([make_one] * count, autoreset_mode=autoreset)


def _copy(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """A copy keeps what was set after making; one that holds or opens a window is made anew."""
    if env.render_mode != "human":
        with suppress(TypeError, copy.Error):
            return copy.deepcopy(env)
    if (recipe := Recipe.of(env)) is None:
        raise ValueError(f"cannot copy {env} for training; make it again with no render_mode")
    return recipe.make()


def _is_bare(env: gym.Env[Any, Any], cap: int | None) -> bool:
    while isinstance(env, gym.Wrapper):
        repeats_cap = type(env) is TimeLimit and env._max_episode_steps == cap
        if not repeats_cap and type(env) not in (OrderEnforcing, PassiveEnvChecker):
            return False
        env = env.env
    return True


class Scorekeeper(VecEnvWrapper):
    """Scores episodes by their true rewards, and passes scaled rewards on to the learner."""

    def __init__(self, venv: VecEnv, settings: LearnerSettings, tally: Tally) -> None:
        super().__init__(venv)
        self._tally = tally
        self._reward_scale = settings.reward_scale
        self._reward_clip = settings.reward_clip or np.inf
        self.penalty_weight = 1.0

    def reset(self) -> VecEnvObs:
        self._tally.restart(np.ones(self.num_envs, bool))
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self._tally.add(rewards, dones)
        shaped = rewards.clip(-self._reward_clip, self._reward_clip) * self._reward_scale
        shaped[shaped < 0] *= self.penalty_weight
        return observations, shaped, dones, infos
