"""`pomdp-gym play`."""

from typing import Annotated

import typer

from .options import EnvArguments, EnvName, open_env


def play(
    env_name: EnvName,
    reveal: Annotated[bool, typer.Option("--reveal", help="Show the hidden state.")] = False,
    belief: Annotated[bool, typer.Option("--belief", help="Show the belief.")] = False,
    text: Annotated[
        bool, typer.Option("--text", help="Play on the terminal, even if there is a display.")
    ] = False,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Replay the same episodes.", show_default=False)
    ] = None,
    env_arguments: EnvArguments = None,
) -> None:
    """Play by keyboard, seeing only what an agent would."""
    from pomdp_gym import POMDPEnv
    from pomdp_gym.memory.layers import exact_problem
    from pomdp_gym.rendering.play.game import Game
    from pomdp_gym.rendering.play.keyboard import play_in_window
    from pomdp_gym.rendering.play.terminal import play_in_terminal
    from pomdp_gym.rendering.window import has_display

    given = open_env(env_name, env_arguments)
    if not isinstance(given.unwrapped, POMDPEnv):
        raise ValueError(f"only pomdp-gym's environments can be played, and {env_name} is not one")
    model, cap = exact_problem(given, "play")
    game = Game(
        POMDPEnv(model, max_episode_steps=cap or -1), seed=seed, reveal=reveal, belief=belief
    )
    if text or not has_display():
        play_in_terminal(game)
        return
    play_in_window(game)
    for result in game.results:
        print(result)
