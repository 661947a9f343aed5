"""What a learner's network is shown: the same in training, through a wrapper, and in acting."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from pomdp_gym.core.arrays import Array, Integers
from pomdp_gym.memory import History, StateUpdate
from pomdp_gym.memory.batches import make_batch
from pomdp_gym.memory.protocol import Seedable, StateBatch
from pomdp_gym.wrappers import MemoryObservation, StateObservation
from pomdp_gym.wrappers.state import StateEncoder


class MemoryInputs:
    """The features of a state-update function.

    Attributes:
        is_random: whether they depend on a seed as well as on the history.
    """

    def __init__(self, env: gym.Env[Any, Any], update: StateUpdate[Any]) -> None:
        self.update = update
        self.is_random = isinstance(update, Seedable)
        self._spaces = env.action_space, env.observation_space

    def wrap(self, env: Any) -> Any:
        return MemoryObservation(env, self.update)

    def batch(self, count: int, seed: int) -> StateBatch:
        update = self.update.seeded(seed) if isinstance(self.update, Seedable) else self.update
        return make_batch(update, count, *self._spaces)


def recent(env: gym.Env[Any, Any], length: int, *, actions: bool) -> MemoryInputs:
    """The last few observations, each with the action before it if asked."""
    return MemoryInputs(
        env, History(env.observation_space, env.action_space, length, actions=actions)
    )


class Differences:
    """A history of real vectors in which each but the newest is given as its change to the next.

    Successive readings are nearly equal, so a network is slow to find a velocity in them. Their
    differences, once standardised, show it at full size.
    """

    def __init__(self, history: History, reading_size: int) -> None:
        self.space = gym.spaces.Box(-np.inf, np.inf, history.space.shape)
        self.initial, self.update = history.initial, history.update
        self._history, self._size = history, reading_size

    def features(self, state: Array) -> Array:
        slots, size = state.reshape(*state.shape[:-1], self._history.length, -1).copy(), self._size
        # The flag after a reading is 0 in the padding before an episode.
        present = slots[..., :-1, size : size + 1]
        slots[..., :-1, :size] = np.diff(slots[..., :size], axis=-2) * present
        return slots.reshape(state.shape)

    def batch(self, count: int) -> StateBatch:
        return _Shown(self._history.batch(count), self.features)


class _Shown:
    """A batch whose features pass through a function."""

    def __init__(self, batch: StateBatch, show: Callable[[Array], Array]) -> None:
        self.restart, self.advance, self.state = batch.restart, batch.advance, batch.state
        self._batch, self._show = batch, show

    def features(self, which: Integers) -> Array:
        return self._show(self._batch.features(which))


class StateInputs:
    """The true state, which a privileged agent finds in its observations. It is its own batch."""

    is_random = False

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._encoder = StateEncoder(env)

    def wrap(self, env: Any) -> Any:
        return StateObservation(env)

    def batch(self, count: int, seed: int) -> Any:
        return copy.copy(self)

    def restart(self, which: Integers, observations: Any) -> None:
        if not isinstance(observations, dict) or "state" not in observations:
            raise ValueError(
                "this agent is privileged: give it {'observation': ..., 'state': info['state']}"
            )
        self._states = observations["state"]

    def advance(self, which: Integers, actions: Any, observations: Any) -> None:
        self.restart(which, observations)

    def features(self, which: Integers) -> Any:
        return self._encoder.encode(self._states[which])


Representation = MemoryInputs | StateInputs
