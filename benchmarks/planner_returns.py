"""Score the online planners on fresh episodes, and print the table in docs/planners.md.

    python benchmarks/planner_returns.py                 # finish every run, then print the table
    python benchmarks/planner_returns.py Tag PocMan      # only these runs
    python benchmarks/planner_returns.py --show          # print what is stored, and run nothing

Each run's episodes are kept in results/planner_returns/NAME.json as they end, so a run can be
stopped and resumed; delete its file to start again. Time is CPU time, so runs may share a machine.
The planners and their hints were tuned on seed 1000, and on LaserTag's maps from 1000 up.
"""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

import pomdp_agents
from pomdp_agents.evaluation.statistics import mean_interval

FORMAT = "pomdp-gym planner returns"
FORMAT_VERSION = 1
FOLDER = Path(__file__).parent / "results" / "planner_returns"
SEED = 0
BLOCK = 10
"""Episodes between saves, and on each map of a run over maps."""


class Run(NamedTuple):
    env: str
    agent: str
    seconds: float
    episodes: int
    measure: str = "discounted_return"
    over_maps: bool = False


RUNS = {
    "RockSample": Run("RockSample", "despot", 0.05, 500),
    "RockSample-pomcp": Run("RockSample", "pomcp", 0.01, 500),
    "RockSample11x11": Run("RockSample11x11", "despot", 0.02, 500),
    "Tag": Run("Tag", "despot", 0.02, 500),
    "LaserTag-maps": Run("LaserTag", "pomcp", 0.03, 500, over_maps=True),
    "PocMan": Run("PocMan", "despot", 0.02, 500, "return"),
    "LightDark": Run("LightDark", "despot", 0.05, 500),
    "FourRooms": Run("FourRooms", "despot", 0.02, 200, "return"),
    "Battleship": Run("Battleship", "pomcp", 0.01, 100, "return"),
    "RockSample15x15": Run("RockSample15x15", "despot", 0.01, 100),
    "PocManMini": Run("PocManMini", "despot", 0.02, 100, "return"),
    "PocManMicro": Run("PocManMicro", "despot", 0.02, 100, "return"),
    "LaserTag": Run("LaserTag", "pomcp", 0.02, 100),
}


def describe(run: Run) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "env": f"pomdp/{run.env}-v0",
        "over_maps": run.over_maps,
        "agent": run.agent,
        "settings": {"seconds": run.seconds, "clock": "cpu"},
        "seed": SEED,
        "measure": run.measure,
    }


def load(path: Path, run: Run) -> list[dict[str, Any]]:
    """The episodes stored for a run, which must have been made with its settings."""
    if not path.exists():
        return []
    stored = json.loads(path.read_bytes())
    episodes: list[dict[str, Any]] = stored.pop("episodes")
    if stored != describe(run):
        raise SystemExit(f"{path} holds another run, {stored}; delete it to start again")
    return episodes


def save(path: Path, run: Run, episodes: list[dict[str, Any]]) -> None:
    """Write atomically, with one episode a line."""
    header = json.dumps(describe(run), indent=1).removesuffix("\n}")
    lines = ",\n".join(f"  {json.dumps(episode)}" for episode in episodes)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(f'{header},\n "episodes": [\n{lines}\n ]\n}}\n', encoding="utf-8")
    draft.replace(path)


def finish(path: Path, run: Run) -> None:
    """Play whichever of a run's episodes are not stored yet."""
    episodes, about, agent = load(path, run), describe(run), None
    while (first := len(episodes)) < run.episodes:
        layout = {"layout_seed": first // BLOCK} if run.over_maps else {}
        if agent is None or run.over_maps:
            env = gym.make(about["env"], **layout)  # type: ignore[arg-type]
            agent = pomdp_agents.make(run.agent, env, **about["settings"])
        result = pomdp_agents.evaluate(agent, env, BLOCK, SEED, first_episode=first)
        assert result.successes is not None
        columns = {
            "discounted_return": result.discounted_returns.round(4),
            "return": result.returns.round(4),
            "length": result.lengths,
            "success": result.successes,
            "simulations_per_move": result.statistics["simulations_per_move"].round(1),
            "simulator_steps_per_move": result.statistics["simulator_steps_per_move"].round(),
            "seconds_per_move": result.statistics["seconds_per_move"].round(5),
            "longest_move_seconds": result.statistics["longest_move_seconds"].round(5),
        }
        for i in range(BLOCK):
            episodes.append(layout | {name: column[i].item() for name, column in columns.items()})
        save(path, run, episodes)


def table_row(name: str, run: Run, episodes: list[dict[str, Any]]) -> str:
    columns = {key: np.array([episode[key] for episode in episodes]) for key in episodes[0]}
    scores = columns[run.measure]
    # Episodes on one map are not independent, but the maps' means are.
    interval = mean_interval(scores.reshape(-1, BLOCK).mean(axis=1) if run.over_maps else scores)
    margin = "" if interval is None else f" ± {(interval[1] - interval[0]) / 2:.3g}"
    simulations, steps = (
        np.average(columns[key], weights=columns["length"])
        for key in ("simulations_per_move", "simulator_steps_per_move")
    )
    return (
        f"| {name} | {run.agent} | {run.seconds:g} | {len(scores)} | {scores.mean():.4g}{margin} "
        f"| {columns['success'].mean():.1%} | {simulations:,.0f} | {steps:,.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"any of {', '.join(RUNS)}")
    parser.add_argument("--show", action="store_true", help="run nothing")
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where episodes are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.runs) - set(RUNS):
        parser.error(f"unknown runs {sorted(unknown)}; choose from {', '.join(RUNS)}")
    print(
        "| Run | Planner | Seconds a move | Episodes | Return, 95% | Success "
        "| Simulations a move | Steps a move |\n" + "|---" * 8 + "|"
    )
    for name in arguments.runs or RUNS:
        path = arguments.folder / f"{name}.json"
        if not arguments.show:
            finish(path, RUNS[name])
        if episodes := load(path, RUNS[name]):
            print(table_row(name, RUNS[name], episodes), flush=True)


if __name__ == "__main__":
    main()
