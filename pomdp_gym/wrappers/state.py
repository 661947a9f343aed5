"""Wrappers that reveal the hidden state."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from ..core.arrays import Array
from ..core.loading import own_copy
from ..memory.encoding import OneHot
from ..memory.layers import find_state_space, single_spaces


class StateEncoder:
    """Turns states, as `info["state"]` holds them, into what `StateObservation` observes."""

    def __init__(self, env: Any) -> None:
        single_spaces(env)
        if (states := find_state_space(env)) is None:
            raise ValueError(
                f"{env} has no hidden state to reveal; use a pomdp-gym environment, or hide part "
                "of the observation first, as MaskObservation does"
            )
        self._states = states
        self._bits: OneHot | None = None
        self.space: Space[Any] = own_copy(self._states)
        if isinstance(self._states, MultiDiscrete):
            self._first = self._states.start.ravel()
            self._bits = OneHot(self._states.nvec.ravel())
            self.space = MultiBinary(self._bits.width)
        elif isinstance(self._states, Discrete):
            self._first = self._states.start
            self.space = Discrete(self._states.n)
        elif not isinstance(self._states, Box | MultiBinary):
            raise ValueError(
                f"cannot reveal states of {self._states}; apply FlattenObservation before hiding"
            )

    def encode(self, states: Array) -> Array:
        """A new batch of elements of `space`."""
        if self._bits is not None:
            return self._bits.encode(np.reshape(states, (len(states), -1)) - self._first)
        encoded = np.array(states, self.space.dtype)
        return encoded - self._first if isinstance(self.space, Discrete) else encoded


class _Revealer:
    """Makes the new observation from the old one and the state in `info`."""

    def __init__(self, env: Any, keeps_observation: bool) -> None:
        self._encoder = StateEncoder(env)
        self._keeps_observation = keeps_observation
        self.space = self._encoder.space
        if keeps_observation:
            self.space = Dict(observation=own_copy(single_spaces(env)[0]), state=self.space)

    def one(self, observation: Any, state: Any) -> Any:
        encoded = self._encoder.encode(np.asarray(state)[None])[0]
        return self._join(observation, encoded if encoded.ndim else encoded.item())

    def many(self, observations: Any, states: Array) -> Any:
        return self._join(observations, self._encoder.encode(states))

    def _join(self, observation: Any, state: Any) -> Any:
        return {"observation": observation, "state": state} if self._keeps_observation else state


class _RevealingWrapper(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    _keeps_observation: bool

    def __new__(cls, env: Any = None) -> Any:
        if isinstance(env, VectorEnv):
            return _VectorRevealingWrapper(env, _Revealer(env, cls._keeps_observation))
        return super().__new__(cls)

    def __init__(self, env: Any) -> None:
        RecordConstructorArgs.__init__(self)
        single_spaces(env)
        gym.Wrapper.__init__(self, env)
        self._revealer = _Revealer(env, self._keeps_observation)
        self.observation_space = self._revealer.space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._revealer.one(observation, info["state"]), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._revealer.one(observation, info["state"]), reward, terminated, truncated, info


class StateObservation(_RevealingWrapper):
    """Observe the true state: the fully observed twin, of a single or a vector environment.

    A `MultiDiscrete` state becomes bits, one-hot for each entry with more than two values. A
    `Discrete` one is counted from 0, and any other is observed as it is. Under a hiding wrapper,
    the state of any environment is its original observation.
    """

    _keeps_observation = False


class PrivilegedObservation(_RevealingWrapper):
    """Observe a Dict of "observation" and "state", for a critic that sees more than its actor.

    The state is as in `StateObservation`. Apply this after any memory wrapper.
    """

    _keeps_observation = True


class _VectorRevealingWrapper(VectorWrapper):
    def __init__(self, env: VectorEnv[Any, Any, Any], revealer: _Revealer) -> None:
        super().__init__(env)
        self._revealer = revealer
        self.single_observation_space = revealer.space
        self.observation_space = batch_space(revealer.space, env.num_envs)
        self._states: Any = None

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observations, info = self.env.reset(seed=seed, options=options)
        # After a partial reset, `info` may hold only the states of the new episodes.
        states = np.array(info["state"])
        if self._states is not None:
            states[~info["_state"]] = self._states[~info["_state"]]
        self._states = states
        return self._revealer.many(observations, states), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._states = info["state"].copy()
        if "final_obs" in info:
            final, states = info["final_obs"].copy(), info["final_info"]["state"]
            for i in np.flatnonzero(info["_final_obs"]):
                final[i] = self._revealer.one(final[i], states[i])
            info = info | {"final_obs": final}
        return self._revealer.many(observations, self._states), rewards, terminated, truncated, info
