"""`pomdp-gym evaluate`."""

from typing import Annotated

import typer

from ..agent import BuiltInAgent
from .options import (
    AgentName,
    AgentSettings,
    AsJson,
    EnvArguments,
    EnvName,
    Seed,
    open_agent,
    open_env,
    print_json,
)


def evaluate(
    env_name: EnvName,
    agent: AgentName,
    episodes: Annotated[int, typer.Option(min=1, help="How many episodes to score.")] = 1000,
    seed: Seed = 0,
    workers: Annotated[int, typer.Option(min=1, help="Processes to share the episodes.")] = 1,
    env_arguments: EnvArguments = None,
    settings: AgentSettings = None,
    as_json: AsJson = False,
) -> None:
    """Score an agent, beside the best known values."""
    from ..evaluation import evaluation

    env = open_env(env_name, env_arguments)
    chosen = open_agent(agent, env, settings, seed)
    results = evaluation.evaluate(chosen, env, episodes, seed, workers=workers, progress=True)
    name = chosen.name if isinstance(chosen, BuiltInAgent) else agent
    if as_json:
        print_json({"environment": env_name, "agent": name} | results.summary())
    else:
        print(f"{name} on {env_name}\n{results}")
