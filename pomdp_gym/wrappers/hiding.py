"""Wrappers that make any Gymnasium environment partially observable."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate

from ..core.checks import check_probability
from ..core.loading import own_copy
from ..core.streams import seed_word
from ..memory.layers import find_state_space, layers_of, single_spaces
from .pixels import Tiled
from .sensors import Flickering, Masked, Relabelled, Rounded, Sensor, choose, noisy


class _HidingWrapper(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Shows what a sensor reads of each observation, and keeps the original as `info["state"]`.

    A state that `info` already has stays, since it lies further in: a model's true state, or the
    observation before an earlier hiding wrapper. Either way `state_space` is its space.
    """

    def __new__(cls, env: Any = None, *args: Any, **kwargs: Any) -> Any:
        wrapper = super().__new__(cls)
        if not isinstance(env, VectorEnv):
            return wrapper
        # Only the subclass's initialiser can turn its arguments into a sensor.
        cls.__init__(wrapper, env, *args, **kwargs)
        return _VectorHidingWrapper(env, wrapper._sensor)

    def __init__(self, env: Any, sensor: Sensor, **arguments: Any) -> None:
        RecordConstructorArgs.__init__(self, **arguments)
        self._sensor = sensor
        if isinstance(env, VectorEnv):
            return
        gym.Wrapper.__init__(self, env)
        self.observation_space = own_copy(sensor.space)
        self.state_space = _state_space(env)
        self._rng = np.random.default_rng()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._rng = _own_generator(self, [seed])
        return self._sensor.read(observation, self._rng), _with_state(info, observation)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        seen = self._sensor.read(observation, self._rng)
        return seen, reward, terminated, truncated, _with_state(info, observation)


class MaskObservation(_HidingWrapper):
    """Remove variables from the observation, such as CartPole's velocities with `hidden=[1, 3]`.

    Args:
        hidden: indices along an array's last axis or into a Tuple, or keys of a Dict.
    """

    def __init__(self, env: Any, hidden: Sequence[int] | Sequence[str]) -> None:
        hidden = _plain(hidden)
        super().__init__(env, Masked(single_spaces(env)[0], hidden), hidden=hidden)


class NoisyObservation(_HidingWrapper):
    """Add independent noise to each entry of the observation.

    A Box gets normal noise. One of floats is widened by ten deviations; one of integers, such as an
    image, is rounded and clipped. A Discrete, MultiDiscrete or MultiBinary entry is replaced, with
    some probability, by one of its other values.

    Args:
        noise: the standard deviation or the probability; one for all entries, or one for each. For
            a Dict, it may map some of the keys to their noise.
    """

    def __init__(self, env: Any, noise: float | Sequence[Any] | Mapping[str, Any]) -> None:
        noise = _plain(noise)
        super().__init__(env, noisy(single_spaces(env)[0], noise), noise=noise)


class AliasObservation(_HidingWrapper):
    """Make different observations look alike.

    Args:
        labels: for a Discrete space, the symbol from 0 up that each observation is shown as: a
            list, a dict or a function. The new space ends at the highest.
        resolution: for a Box, the spacing of the grid to which entries are rounded; one for all, or
            one for each. An entry with resolution 0 stays exact.
    """

    def __init__(
        self,
        env: Any,
        labels: Sequence[int] | Mapping[int, int] | Callable[[int], int] | None = None,
        *,
        resolution: float | Sequence[float] | None = None,
    ) -> None:
        space = single_spaces(env)[0]
        if isinstance(space, Discrete) and labels is not None and resolution is None:
            listed = _plain(_list_labels(space, labels))
            super().__init__(env, Relabelled(space, listed), labels=listed)
        elif isinstance(space, Box) and labels is None and resolution is not None:
            resolution = _plain(resolution)
            super().__init__(env, Rounded(space, resolution), resolution=resolution)
        else:
            raise ValueError(
                "AliasObservation takes labels for a Discrete space, or resolution for a Box; "
                f"not labels={labels!r} and resolution={resolution!r} for {space}"
            )


class FlickerObservation(_HidingWrapper):
    """Replace whole observations by a blank, as in Hausknecht and Stone's flickering Atari (2015).

    The blank is all zeros in a Box or MultiBinary, and a new last symbol in a Discrete or
    MultiDiscrete. The parts of a Dict or Tuple go blank together.

    Args:
        probability: the probability that each observation is dropped, the first included.
    """

    def __init__(self, env: Any, probability: float = 0.5) -> None:
        probability = check_probability("probability", probability)
        sensor = Flickering(single_spaces(env)[0], probability)
        super().__init__(env, sensor, probability=probability)


class PixelObservation(_HidingWrapper):
    """Show each observation as an RGB image of tiles, which tells nothing of earlier ones.

    Each value of a discrete entry lights a tile of its own, and each real entry shades one.

    Args:
        size: the image's side, in pixels.
    """

    def __init__(self, env: Any, size: int = 64) -> None:
        super().__init__(env, Tiled(single_spaces(env)[0], size), size=size)


class _VectorHidingWrapper(VectorWrapper):
    """What the hiding wrappers make of a vector environment. One generator serves the batch."""

    def __init__(self, env: VectorEnv[Any, Any, Any], sensor: Sensor) -> None:
        super().__init__(env)
        self.single_observation_space = own_copy(sensor.space)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.single_state_space = _state_space(env)
        self.state_space = batch_space(self.single_state_space, env.num_envs)
        self._sensor = sensor
        self._rng = np.random.default_rng()
        self._seen: Any = None

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        restarted = (options or {}).get("reset_mask")
        observations, info = self.env.reset(seed=seed, options=options and dict(options))
        if seeds := [each for each in np.ravel(seed).tolist() if each is not None]:
            self._rng = _own_generator(self, seeds)
        seen = self._sensor.read(observations, self._rng)
        if restarted is not None and self._seen is not None:
            # An episode that goes on must not get a second look at the same observation.
            seen = choose(restarted, seen, self._seen)
        self._seen = copy.deepcopy(seen)
        return seen, self._with_states(info, observations)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        seen = self._sensor.read(observations, self._rng)
        self._seen = copy.deepcopy(seen)
        info = self._with_states(info, observations)
        if "final_obs" in info:
            endings, final_info = info["final_obs"].copy(), dict(info["final_info"])
            lacks_state = "state" not in final_info
            for i in np.flatnonzero(info["_final_obs"]).tolist():
                if lacks_state:
                    self._add_info(final_info, {"state": endings[i]}, i)
                endings[i] = self._sensor.read(endings[i], self._rng)
            info = info | {"final_obs": endings, "final_info": final_info}
        return seen, rewards, terminated, truncated, info

    def _with_states(self, info: dict[str, Any], observations: Any) -> dict[str, Any]:
        if "state" in info:
            return info
        if isinstance(observations, np.ndarray):
            return info | {"state": observations.copy(), "_state": np.ones(self.num_envs, np.bool_)}
        info = dict(info)
        for i, each in enumerate(iterate(self.env.observation_space, copy.deepcopy(observations))):
            self._add_info(info, {"state": each}, i)
        return info


def _with_state(info: dict[str, Any], observation: Any) -> dict[str, Any]:
    return info if "state" in info else info | {"state": copy.deepcopy(observation)}


def _state_space(env: Any) -> gym.Space[Any]:
    """The space of one episode's `info["state"]`, once a hiding wrapper is applied."""
    states = find_state_space(env)
    return own_copy(single_spaces(env)[0] if states is None else states)


def _own_generator(wrapper: Any, seeds: list[int]) -> np.random.Generator:
    """A generator unrelated to the environment's, and to those of other hiding wrappers."""
    depth = sum(isinstance(x, _HidingWrapper | _VectorHidingWrapper) for x in layers_of(wrapper))
    return np.random.default_rng([seed_word(seed, f"sensor {depth}") for seed in seeds])


def _list_labels(space: Discrete, labels: Any) -> Any:
    observations = range(int(space.start), int(space.start + space.n))
    if isinstance(labels, Mapping):
        if set(labels) != set(observations):
            raise ValueError(f"labels must have one key for each of {space}, not {list(labels)}")
        return [labels[observation] for observation in observations]
    return list(map(labels, observations)) if callable(labels) else labels


def _plain(value: Any) -> Any:
    """The value in lists, dicts and Python numbers, which a spec can turn into JSON."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(part) for key, part in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple | range) else value
