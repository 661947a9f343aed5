"""Steps per second beside other packages' versions of the same problems.

    python benchmarks/peer_envs.py [--pobax-python PATH]

FourRooms runs beside Minigrid's, and POPGym's tasks beside popgym's. Given a Python that has POBAX,
1,024 RockSample11x11 and PocMan environments also run beside POBAX's, which has other rules; its
PocMan is another game. Make one by

    python -m venv pobax-env
    pobax-env/bin/pip install jax==0.6.2 gymnax==0.0.9 jumanji six dm-tree
    pobax-env/bin/pip install --no-deps pobax==0.0.1

Actions are random and drawn beforehand, resets are included, and all is pinned to one core. The two
sides take turns, and each figure is a median over rounds of CPU time.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

BATCH = 1024
STEPS = 200
POPGYM = (
    "RepeatPrevious",
    "RepeatFirst",
    "Autoencode",
    "CountRecall",
    "Concentration",
    "MineSweeper",
    "Bandit",
)

Work = Callable[[], int]
"""Takes some steps, and says how many."""


def rate(work: Work, seconds: float) -> float:
    """Steps for each second of CPU time."""
    steps, start = 0, time.process_time()
    while (spent := time.process_time() - start) < seconds:
        steps += work()
    return steps / spent


def single(env_id: str) -> Work:
    return stepping(gym.make(env_id), 5 * STEPS)


def stepping(env: gym.Env[Any, Any], steps: int) -> Work:
    """Random steps, with resets included."""
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]

    def work() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    work()
    return work


def batched(env_id: str) -> Work:
    env = gym.make_vec(env_id, BATCH)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(STEPS)]

    def work() -> int:
        # The call after an ending only resets, so it does not count as a step.
        endings = 0
        for batch in actions:
            _, _, terminated, truncated, _ = env.step(batch)
            endings += int(np.count_nonzero(terminated | truncated))
        return STEPS * BATCH - endings

    work()
    return work


def serve_pobax(name: str, seconds: float) -> None:
    """In POBAX's Python: answer each line of input with the rate of the style that it names."""
    jax, env = import_module("jax"), make_pobax(name)
    settings, key = env.default_params, jax.random.PRNGKey(0)
    actions = jax.random.randint(key, (STEPS, BATCH), 0, env.action_space(settings).n)
    listed = list(actions)
    _, states = jax.vmap(env.reset, (0, None))(jax.random.split(key, BATCH), settings)
    carry = key, states

    def advance(carry: Any, batch: Any) -> Any:
        keys = jax.random.split(carry[0], BATCH + 1)
        stepped = jax.vmap(env.step, (0, 0, 0, None))(keys[1:], carry[1], batch, settings)
        observations, states, rewards, ended, _ = stepped
        return (keys[0], states), (observations, rewards, ended)

    step = jax.jit(advance)
    scan = jax.jit(lambda carry: jax.lax.scan(step, carry, actions))

    def by_call() -> int:
        nonlocal carry
        for batch in listed:
            carry, _ = step(carry, batch)
        jax.block_until_ready(carry)
        return STEPS * BATCH

    def by_scan() -> int:
        nonlocal carry
        carry, _ = jax.block_until_ready(scan(carry))
        return STEPS * BATCH

    styles = {"call": by_call, "scan": by_scan}
    for work in styles.values():
        work()
    for line in sys.stdin:
        print(rate(styles[line.strip()], seconds), flush=True)


def make_pobax(name: str) -> Any:
    """One of POBAX's bare environments, without importing the simulators behind its others."""
    folder = Path(import_module("pobax").__path__[0]) / "envs"
    package = sys.modules["pobax.envs"] = ModuleType("pobax.envs")
    package.__path__ = [str(folder)]
    stand_ins: dict[str, Any] = {
        "pobax.envs.wrappers.gymnax": SimpleNamespace(GymnaxWrapper=object),
        "definitions": SimpleNamespace(ROOT_DIR=folder.parents[1]),
    }
    sys.modules.update(stand_ins)
    if name == "PocMan":
        return import_module("pobax.envs.jax.pocman").PocMan()
    layout = folder / "configs" / "rocksample_11_11_config.json"
    key = import_module("jax").random.PRNGKey(0)
    return import_module("pobax.envs.jax.rocksample").RockSample(key, layout)


@contextmanager
def pobax(python: str, name: str, seconds: float) -> Iterator[Callable[[str], float]]:
    command = [python, __file__, "--serve", name, "--seconds", str(seconds)]
    variables = os.environ | {"JAX_PLATFORMS": "cpu"}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=variables, text=True, **pipes) as peer:

        def ask(style: str) -> float:
            print(style, file=peer.stdin, flush=True)
            if peer.stdout is None or not (answer := peer.stdout.readline()):
                raise SystemExit(f"{python} could not run POBAX; see this script's --help")
            return float(answer)

        yield ask


def report(name: str, peer: str, rounds: list[tuple[float, float]]) -> None:
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    ratios = [mine / other for mine, other in rounds]
    spread = f"{statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
    print(f"| {name} | {ours:,.0f} | {peer} | {theirs:,.0f} | {spread} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pobax-python", help="a Python that has POBAX")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each side of a round")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    seconds, rounds = arguments.seconds, range(arguments.rounds)
    if sys.platform == "linux":
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    if arguments.serve:
        serve_pobax(arguments.serve, seconds)
        return

    print("| Environment | Steps/s | Peer | Its steps/s | Ratio (range) |\n|---|--:|---|--:|--:|")
    ours, theirs = single("pomdp_gym:pomdp/FourRooms-v0"), single("minigrid:MiniGrid-FourRooms-v0")
    report("FourRooms", "Minigrid", [(rate(ours, seconds), rate(theirs, seconds)) for _ in rounds])
    for family, level in itertools.product(POPGYM, ("Easy", "Medium", "Hard")):
        env_id, peer = f"pomdp/{family}{level}-v0", family.replace("Bandit", "MultiarmedBandit")
        theirs = single(f"popgym:popgym-{peer}{level}-v0")
        for size, ours in (("", single(env_id)), (f" × {BATCH:,}", batched(env_id))):
            rates = [(rate(ours, seconds), rate(theirs, seconds)) for _ in rounds]
            report(f"{family}{level}{size}", "popgym", rates)
    for name in ("RockSample11x11", "PocMan") if arguments.pobax_python else ():
        ours = batched(f"pomdp_gym:pomdp/{name}-v0")
        with pobax(arguments.pobax_python, name, seconds) as ask:
            rates = [(ask("call"), rate(ours, seconds), ask("scan")) for _ in rounds]
        name = f"{name} × {BATCH:,}"
        report(name, "POBAX, one jitted call a step", [(mine, call) for call, mine, _ in rates])
        report(name, f"POBAX, {STEPS} steps in one scan", [(mine, scan) for _, mine, scan in rates])


if __name__ == "__main__":
    main()
