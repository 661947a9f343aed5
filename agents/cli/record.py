"""`pomdp-gym record`."""

from pathlib import Path
from typing import Annotated

import typer

from pomdp_gym.core.files import check_writable

from .options import (
    AgentName,
    AgentSettings,
    EnvArguments,
    EnvName,
    Seed,
    open_agent,
    open_env,
)


def record(
    env_name: EnvName,
    out: Annotated[Path, typer.Option(metavar="FILE.gif", help="Where to write the GIF.")],
    agent: AgentName = "random",
    episodes: Annotated[int, typer.Option(min=1, help="How many episodes to record.")] = 1,
    seed: Seed = 0,
    belief: Annotated[bool, typer.Option("--belief", help="Draw the belief.")] = False,
    hide: Annotated[bool, typer.Option("--hide", help="Draw only what the agent knows.")] = False,
    fps: Annotated[float | None, typer.Option(help="Frames a second.", show_default="4")] = None,
    max_steps: Annotated[
        int | None, typer.Option(min=1, help="The most steps to record of each episode.")
    ] = None,
    env_arguments: EnvArguments = None,
    settings: AgentSettings = None,
) -> None:
    """Record an agent's episodes as a GIF."""
    from .. import recording

    check_writable(out.parent)
    env = open_env(env_name, env_arguments, render_mode="rgb_array")
    path = recording.record(
        open_agent(agent, env, settings, seed),
        env,
        out,
        episodes=episodes,
        seed=seed,
        belief=belief,
        reveal=not hide,
        fps=fps,
        max_steps=max_steps,
    )
    print(f"wrote {path} ({path.stat().st_size / 1000:,.0f} kB)")
