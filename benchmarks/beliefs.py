"""The speed of beliefs: beside CartPole-v1 and pomdp-py, by particles, and by episode length.

    python benchmarks/beliefs.py [--pomdp-py-python PATH]

Give the Python of an environment made by `python -m venv peer && peer/bin/pip install pomdp-py`.
Sides take turns, and each figure is a median over rounds of CPU time.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from peer_envs import Work, rate, report, stepping

from pomdp_gym import BENCHMARK_IDS
from pomdp_gym.memory import ExactPSR, History, belief_filter, sample_episodes
from pomdp_gym.wrappers import BeliefObservation

# Two moves, a sample and a check of each rock, as (action, reading).
ROCKSAMPLE_STEPS = [(1, 2), (1, 2), (4, 2), *((5 + rock, rock % 2) for rock in range(8))]

POMDP_PY = """
import contextlib, io, json, sys, time
import pomdp_py
from pomdp_py.problems.rocksample import rocksample_problem as rs
from pomdp_py.representations.belief.particles import update_particles_belief
cells, steps, seconds = json.loads(sys.argv[1])
rocks = {tuple(cell): index for index, cell in enumerate(cells)}
moves = rs.RSTransitionModel(7, rocks, lambda cell: cell[0] == 7)
sensor = rs.RSObservationModel(rocks)
actions = {1: rs.MoveEast, 4: rs.SampleAction(), **{5 + i: rs.CheckAction(i) for i in range(8)}}
draw = lambda: rs.State((0, 3), tuple(rs.RockType.random() for _ in cells))
first = pomdp_py.Particles([draw() for _ in range(1000)])
updates, start = 0, time.process_time()
with contextlib.redirect_stdout(io.StringIO()):
    while time.process_time() - start < seconds:
        belief = first
        for action, reading in steps:
            seen = rs.Observation(["bad", "good", None][reading])
            belief = update_particles_belief(belief, actions[action], seen, sensor, moves)
        updates += len(steps)
assert len(belief) == 1000
print(updates / (time.process_time() - start))
"""


def updating(update: Any, first: Any, steps: list[tuple[Any, Any]], show: bool = False) -> Work:
    """The updates of one history, again and again."""

    def work() -> int:
        state = first
        for action, observation in steps:
            state = update.update(state, action, observation)
            if show:
                update.features(state)
        return len(steps)

    work()
    return work


def rocksample_updates(particles: int) -> Work:
    model = gym.make("pomdp/RockSample-v0").get_wrapper_attr("model")
    compact = [(2, 0, 3), (2, 1, 3), *((reading, 2, 3) for _, reading in ROCKSAMPLE_STEPS[1:])]
    first, *seen = model.encode(np.array(compact))
    update = belief_filter(model, particles, 0)
    actions = [action for action, _ in ROCKSAMPLE_STEPS]
    return updating(update, update.initial(first), list(zip(actions, seen, strict=True)))


def pomdp_py_rate(python: str, seconds: float) -> float:
    cells = gym.make("pomdp/RockSample-v0").get_wrapper_attr("model").layout.rocks
    command = [python, "-c", POMDP_PY, json.dumps([cells, ROCKSAMPLE_STEPS, seconds])]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout)


def late_over_early(make: Callable[[Any], Any], measure: Callable[[Work], float]) -> float:
    """The cost of the last 500 updates of a 20,000-step episode, over that of the first 500."""
    env = gym.make("pomdp/TigerContinuing-v0", max_episode_steps=-1)
    observations, actions, _ = sample_episodes(env, steps=20_000)[0]
    update, steps = make(env), list(zip(actions, observations[1:], strict=True))
    state = first = update.initial(observations[0])
    for step in steps[:-500]:
        state = update.update(state, *step)
    early, late = updating(update, first, steps[:500]), updating(update, state, steps[-500:])
    return statistics.median(measure(early) / measure(late) for _ in range(5))


def microseconds_a_step(env_id: str) -> tuple[str, int, float]:
    env, spent, count = gym.make(env_id), 0.0, 0
    update = belief_filter(env, seed=0)
    for observations, actions, terminated in sample_episodes(env, steps=600):
        steps = list(zip(actions, observations[1:], strict=True))[: len(actions) - terminated]
        work = updating(update, update.initial(observations[0]), steps, show=True)
        start = time.process_time()
        count += work()
        spent += time.process_time() - start
    return type(update).__name__, gym.spaces.flatdim(update.space), 1e6 * spent / count


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pomdp-py-python", help="a Python that has pomdp-py")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each side of a round")
    arguments = parser.parse_args()
    seconds, rounds = arguments.seconds, range(arguments.rounds)

    print("| Work | Each second | Peer | Its rate | Ratio (range) |\n|---|--:|---|--:|--:|")
    cartpole = stepping(gym.make("CartPole-v1"), 1000)
    for name in ("Tiger", "TigerContinuing", "RockSample", "RockSample15x15"):
        ours = stepping(BeliefObservation(gym.make(f"pomdp/{name}-v0")), 1000)
        rates = [(rate(ours, seconds), rate(cartpole, seconds)) for _ in rounds]
        report(f"{name} steps with belief", "bare CartPole-v1", rates)
    if python := arguments.pomdp_py_python:
        ours = rocksample_updates(1000)
        rates = [(rate(ours, seconds), pomdp_py_rate(python, seconds)) for _ in rounds]
        report("RockSample updates of 1,000 particles", "pomdp-py", rates)

    print("\n| Particles | ns a particle |\n|--:|--:|")
    for particles in (1000, 10_000, 100_000):
        updates = rate(rocksample_updates(particles), seconds)
        print(f"| {particles:,} | {1e9 / particles / updates:.0f} |")

    print("\n| State | Cost late in an episode, over early |\n|---|--:|")
    makers: dict[str, Callable[[Any], Any]] = {
        "exact belief": belief_filter,
        "1,000 particles": lambda env: belief_filter(env, 1000, 0),
        "exact PSR": ExactPSR,
        "history of 4": lambda env: History(env.observation_space, env.action_space, 4),
    }
    for name, make in makers.items():
        print(f"| {name} | {late_over_early(make, lambda work: rate(work, seconds / 5)):.2f} |")

    print("\n| Id | Filter | Features | µs an update, with features |\n|---|---|--:|--:|")
    for env_id in BENCHMARK_IDS:
        print("| {} | {} | {:,} | {:,.0f} |".format(env_id, *microseconds_a_step(env_id)))


if __name__ == "__main__":
    main()
