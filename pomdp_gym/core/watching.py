"""Environments report their own steps, so that a count of them misses no copy or batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol, SupportsFloat

import gymnasium as gym


class Watcher(Protocol):
    """Is told of every environment in the process. A vector environment reports arrays."""

    def on_reset(self, env: Any, seed: Any, options: dict[str, Any] | None) -> None: ...

    def on_step(self, env: Any, reward: Any, terminated: Any, truncated: Any) -> None: ...


watchers: list[Watcher] = []


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    watchers.append(watcher)
    try:
        yield
    finally:
        watchers[:] = [each for each in watchers if each is not watcher]


class Watched(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Makes any other environment report as `POMDPEnv` does."""

    preserves_model = True

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        for watcher in watchers:
            watcher.on_reset(self, seed, options)
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        outcome = self.env.step(action)
        for watcher in watchers:
            watcher.on_step(self, *outcome[1:4])
        return outcome
