"""The contract that every agent follows, and the base of the built-in ones."""

import copy
from abc import ABC, abstractmethod
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from pomdp_gym.core.checks import check_integer
from pomdp_gym.core.loading import find_model
from pomdp_gym.memory.protocol import ImpossibleObservationError

from . import storage
from .batching import is_single, stack, unstack
from .environments import EnvSource, make_env


class Agent(ABC):
    """Something that acts from observations alone, and keeps its own memory of the episode.

    To write your own, implement `act`, and `reset` if it remembers anything or draws numbers.
    """

    privileged: bool = False
    """If true, each observation is a dict of the `observation` and the true `state`."""
    batched: bool = False
    """If true, `evaluate` runs many episodes at once through a deterministic `predict`."""

    def reset(self, seed: int | None = None) -> None:  # noqa: B027
        """Forget the last episode. A seed fixes the agent's random choices in the next one."""

    @abstractmethod
    def act(self, observation: Any, previous_action: Any = None, action_mask: Any = None) -> Any:
        """Choose an action.

        Args:
            previous_action: the action really taken last, if it was not the one returned.
            action_mask: 1 for each allowed action, where the environment has a mask.
        """

    def learn(self, steps: int) -> Self:
        """Train for this many steps of real interaction."""
        raise TypeError(f"{type(self).__name__} does not learn; it can act at once")

    def episode_statistics(self) -> dict[str, float]:
        """Figures about the agent's own work in this episode, such as simulations a move."""
        return {}

    def fork(self) -> Self:
        """A copy with a memory of its own, to run another episode beside this one."""
        return copy.deepcopy(self)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """Act on one observation or a batch, as sb3 does. Pass the returned state back in."""
        if not self._is_single(observation):
            return self.predict_batch(
                observation, state, episode_start, deterministic, action_masks
            )
        masks = None if action_masks is None else stack([action_masks])
        batch = stack([observation])
        actions, state = self.predict_batch(batch, state, episode_start, deterministic, masks)
        return actions[0], state

    def predict_batch(
        self, observations: Any, state: Any, starts: Any, deterministic: bool, masks: Any
    ) -> tuple[Any, Any]:
        """`predict`, by one copy of the agent for each episode unless this is overridden."""
        each = unstack(observations)
        is_first = state is None
        if is_first:
            state, starts = [self.fork() for _ in each], np.ones(len(each), bool)
        starts = np.zeros(len(each), bool) if starts is None else np.ravel(starts)
        masks = [None] * len(each) if masks is None else unstack(masks)
        actions = []
        for twin, seen, start, mask in zip(state, each, starts, masks, strict=True):
            if start:
                twin.reset(self._next_seed())
            try:
                actions.append(act_on(twin, seen, mask))
            except ImpossibleObservationError:
                # Once sb3's evaluate_policy has all the episodes that it wants of an environment,
                # it calls each further step a start, and ignores what comes of it.
                if is_first or not start:
                    raise
                actions.append(0)
        return np.array(actions), state

    def _is_single(self, observation: Any) -> bool:
        return np.isscalar(observation)

    def _next_seed(self) -> int | None:
        return None


def act_on(agent: Agent, observation: Any, action_mask: Any) -> Any:
    """Ask for an action, passing a mask only if there is one, so that simple agents need none."""
    if action_mask is None:
        return agent.act(observation)
    return agent.act(observation, action_mask=action_mask)


class BuiltInAgent(Agent):
    """An agent that `make` builds for an environment, and that can be saved.

    A subclass takes `(env, /, *, seed=None, <its settings>)` and passes those settings on, as JSON
    values. It writes anything else that it needs in `save_files` and reads it in `restore`.
    """

    name: ClassVar[str]
    spaces_suffice: ClassVar[bool] = False
    """Whether it loads with its spaces alone, where its environment cannot be made again."""

    def __init__(self, env: EnvSource, /, *, seed: int | None = None, **settings: Any) -> None:
        self.env: gym.Env[Any, Any] = make_env(env)
        self.seed = None if seed is None else check_integer("seed", seed, 0)
        self.settings = settings
        # The spawn key keeps this apart from an environment that was given the same seed.
        self._seeds = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(1,)))

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the agent to a folder, atomically. `pomdp_agents.load` reads it."""
        manifest = storage.Manifest.describe(self.name, self.env, self.seed, self.settings)
        with storage.replacing(Path(folder), overwrite=overwrite) as draft:
            self.save_files(draft)
            manifest.write(draft)

    def save_files(self, folder: Path) -> None:
        """Write what the manifest does not hold. Nothing here may be a pickle."""

    @classmethod
    def restore(cls, folder: Path, manifest: storage.Manifest, env: EnvSource | None) -> Self:
        """The agent saved in a folder, for the given environment or else the one it describes."""
        opened = manifest.environment.open(cls.name, env, spaces_suffice=cls.spaces_suffice)
        return cls(opened, seed=manifest.seed, **manifest.settings)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        model = find_model(self.env)
        if action_masks is not None or model is None or model.dynamics.mask is None:
            return super().predict(observation, state, episode_start, deterministic, action_masks)
        from .masks import MaskTracker

        single = self._is_single(observation)
        batch = stack([observation]) if single else observation
        seen = unstack(batch["observation"] if self.privileged else batch)
        tracker = state or MaskTracker(self.env, len(seen))
        masks = tracker.masks(seen, episode_start)
        tracker.actions, tracker.agent_state = self.predict_batch(
            batch, tracker.agent_state, episode_start, deterministic, masks
        )
        return tracker.actions[0] if single else tracker.actions.copy(), tracker

    def fork(self) -> Self:
        # Acting never touches the environment, so copies can share it.
        return copy.deepcopy(self, {id(self.env): self.env})

    def _is_single(self, observation: Any) -> bool:
        seen = observation["observation"] if self.privileged else observation
        return is_single(seen, self.env.observation_space)

    def _next_seed(self) -> int:
        """A seed for an episode that was given none."""
        return int(self._seeds.integers(2**63))
