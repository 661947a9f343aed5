"""Count the steps that an agent takes in training, without relying on the agent's own word."""

import weakref
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from pomdp_gym import POMDPVectorEnv
from pomdp_gym.core.loading import find_model
from pomdp_gym.core.watching import Watched
from pomdp_gym.memory.layers import layers_of

CURVE_POINTS = 50
ROLLOUT_ALLOWANCE = 2**14
"""A run is stopped at twice its budget and this much more, which leaves room to end a rollout."""


class _RunningEpisodes:
    """Those of one environment, single or vector."""

    def __init__(self, count: int) -> None:
        self.lengths = np.zeros(count, np.int64)
        self.discounted, self.total = np.zeros(count), np.zeros(count)
        self.restarting = np.zeros(count, np.bool_)

    def clear(self, which: Any) -> None:
        self.lengths[which] = self.discounted[which] = self.total[which] = 0


class Meter:
    """Watches an environment, its copies and its native batches, and scores their episodes."""

    def __init__(self, env: gym.Env[Any, Any], budget: int, forbidden_seeds: set[int]) -> None:
        self.steps = 0
        self._budget, self._forbidden_seeds = budget, forbidden_seeds
        watched = (layer for layer in layers_of(env) if isinstance(layer, Watched))
        self._problem = _problem_of(next(watched, env))
        self._discount = model.discount if (model := find_model(env)) else 1.0
        self._running: weakref.WeakKeyDictionary[Any, _RunningEpisodes]
        self._running = weakref.WeakKeyDictionary()
        self._bins: dict[int, list[float]] = {}

    def curve(self) -> list[tuple[int, int, float, float]]:
        """Rows of steps, episodes ended since the last row, and their mean returns of each kind."""
        return [
            (int(steps), int(episodes), discounted / episodes, total / episodes)
            for steps, episodes, discounted, total in self._bins.values()
        ]

    def on_reset(self, env: Any, seed: Any, options: dict[str, Any] | None) -> None:
        if (running := self._episodes_of(env)) is None:
            return
        if not self._forbidden_seeds.isdisjoint(np.ravel(seed).tolist()):
            raise ValueError("the agent reset a training environment with a seed of the evaluation")
        if isinstance(env, POMDPVectorEnv):
            which = (options or {}).get("reset_mask", slice(None))
            running.clear(which)
            running.restarting[which] = False
        elif running.lengths[0]:
            self._close(running, np.ones(1, np.bool_))  # A wrapper has cut this episode short.

    def on_step(self, env: Any, reward: Any, terminated: Any, truncated: Any) -> None:
        if (running := self._episodes_of(env)) is None:
            return
        stepped, ended = ~running.restarting, np.logical_or(terminated, truncated).reshape(-1)
        self.steps += int(np.count_nonzero(stepped))
        if self.steps > 2 * self._budget + ROLLOUT_ALLOWANCE:
            raise ValueError(f"the agent took {self.steps:,} steps of a budget of {self._budget:,}")
        running.discounted += self._discount**running.lengths * reward
        running.total += reward
        running.lengths += stepped
        if isinstance(env, POMDPVectorEnv) and env.autoreset_mode is AutoresetMode.NEXT_STEP:
            running.restarting = ended
        if ended.any():
            self._close(running, ended)

    def _episodes_of(self, env: Any) -> _RunningEpisodes | None:
        # An agent may run a model that it has learned as an environment too, which costs nothing.
        if env not in self._running and _problem_of(env) == self._problem:
            self._running[env] = _RunningEpisodes(getattr(env, "num_envs", 1))
        return self._running.get(env)

    def _close(self, running: _RunningEpisodes, ended: Any) -> None:
        index = (self.steps - 1) * CURVE_POINTS // max(self._budget, 1)
        sums = self._bins.setdefault(index, [0, 0, 0.0, 0.0])
        sums[0] = self.steps
        sums[1] += int(np.count_nonzero(ended))
        sums[2] += float(running.discounted[ended].sum())
        sums[3] += float(running.total[ended].sum())
        running.clear(ended)


def _problem_of(env: Any) -> tuple[type, str] | None:
    model = None if isinstance(env, Watched) else find_model(env)
    return None if model is None else (type(model), model.name)
