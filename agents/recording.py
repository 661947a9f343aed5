"""Record an agent's episodes as a GIF."""

import dataclasses
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from pomdp_gym import POMDPEnv
from pomdp_gym.core.arrays import Array
from pomdp_gym.core.checks import check_flag, check_integer, check_number
from pomdp_gym.core.loading import model_of
from pomdp_gym.core.snapshot import RENDER_FPS

from .environments import EnvSource, make_env
from .evaluation.episodes import Runner
from .foreign import agent_for

_SECONDS_ON_LAST_FRAME = 1.5
# Browsers slow down any GIF that is faster than this.
_MOST_FPS = 50
_MOST_UNCAPPED_FRAMES = 2000


def record(
    agent: Any,
    env: EnvSource,
    path: str | os.PathLike[str],
    *,
    episodes: int = 1,
    seed: int = 0,
    belief: bool = False,
    reveal: bool = True,
    fps: float | None = None,
    max_steps: int | None = None,
) -> Path:
    """Write the episodes that `evaluate` would run with this seed to a GIF, and return its path.

    Args:
        agent: an `Agent` or a plain sb3 model.
        env: needs no render mode if it is a pomdp-gym environment, and "rgb_array" otherwise.
        belief: draw the belief even if no wrapper keeps one. The agent does not see it.
        reveal: whether frames show the hidden state.
        fps: frames a second; by default the environment's `render_fps`.
        max_steps: the most steps to record of each episode.
    """
    path = Path(path)
    if path.suffix.lower() != ".gif" or path.is_dir():
        raise ValueError(f"the recording must be a file whose name ends in .gif, not {str(path)!r}")
    episodes, seed = check_integer("episodes", episodes, 1), check_integer("seed", seed, 0)
    env = make_env(env) if isinstance(env, gym.Env) else make_env(env, render_mode="rgb_array")
    if fps is None:
        fps = min(env.metadata.get("render_fps", RENDER_FPS), _MOST_FPS)
    seconds = 1 / check_number("fps", fps, 0.01, _MOST_FPS)
    if max_steps is not None:
        check_integer("max_steps", max_steps, 1)
    elif isinstance(env.unwrapped, POMDPEnv):
        max_steps = env.unwrapped.max_episode_steps or env.unwrapped.model.max_steps
    runner = Runner(agent_for(agent, env), env, seed, discount=1.0)
    draw = _camera(env, check_flag("belief", belief), check_flag("reveal", reveal), seed)

    def frames() -> Iterator[tuple[Array, float]]:
        for number in range(episodes):
            for lane in runner.play(number, longest=max_steps or _MOST_UNCAPPED_FRAMES):
                last = not lane.running or lane.length == max_steps
                yield draw(), max(seconds, _SECONDS_ON_LAST_FRAME) if last else seconds
                if last:
                    break

    from pomdp_gym.rendering.gif import write_gif

    write_gif(path, frames())
    return path


def _camera(env: gym.Env[Any, Any], belief: bool, reveal: bool, seed: int) -> Callable[[], Array]:
    """A function that draws the environment as it stands."""
    from pomdp_gym.rendering.onlooker import Onlooker
    from pomdp_gym.rendering.renderer import Renderer

    core = env.unwrapped
    if not isinstance(core, POMDPEnv):
        if belief:
            model_of(env)
        if env.render_mode != "rgb_array" or not reveal:
            raise ValueError(
                f"{env} draws its own frames, so it needs render_mode='rgb_array' and reveal=True"
            )
        return lambda: np.asarray(env.render())
    renderer = Renderer(core.model, "rgb_array")
    onlooker = Onlooker(core.model, seed) if belief and core.belief_source is None else None

    def draw() -> Array:
        snapshot = dataclasses.replace(core.snapshot(), reveal=reveal and core.reveal)
        return renderer.draw(onlooker.follow(snapshot) if onlooker else snapshot).pixels()

    return draw
