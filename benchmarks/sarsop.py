"""Our SARSOP's bounds beside those of the C++ one (AdaCompNUS/sarsop), at equal CPU time.

    python benchmarks/sarsop.py PATH/TO/pomdpsol TagAvoid.pomdp Hallway.pomdp

Neither clock counts loading the model, and both count setting up the first bounds.
"""

import argparse
import math
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import cast

from pomdp_agents.solvers.budget import Budget, Progress
from pomdp_agents.solvers.sarsop.search import solve_by_search
from pomdp_agents.solvers.settings import MEMORY_MB, PRECISION
from pomdp_gym import read_model

# Time, trials, backups, lower bound, upper bound.
PEER_ROW = re.compile(r"^ ([\d.]+) +\d+ +(\d+) +(\S+) +(\S+) ", re.MULTILINE)


def run_peer(binary: Path, model: Path, seconds: float) -> list[Progress]:
    """Every line of progress that pomdpsol prints. Its clock is CPU time."""
    with tempfile.TemporaryDirectory() as scratch:
        words = [str(binary.resolve()), str(model.resolve()), "--timeout", str(seconds)]
        printed = subprocess.run(words, cwd=scratch, capture_output=True, text=True, check=True)
    return [
        Progress(float(spent), int(backups), float(lower), float(upper))
        for spent, backups, lower, upper in PEER_ROW.findall(printed.stdout)
    ]


def run_ours(model: Path, seconds: float, seed: int) -> list[Progress]:
    reports: list[Progress] = []
    budget = Budget(
        seconds, math.inf, MEMORY_MB * 2**20, PRECISION, reports.append, seed, time.process_time
    )
    loaded = read_model(model)
    with budget.running():
        result = solve_by_search(loaded, None, budget)
        return [*reports, Progress(budget.elapsed(), result.backups, result.lower, result.upper)]


def is_as_good(ours: Progress, peer: Progress) -> bool:
    """Whether our lower bound is no lower, and our gap no wider."""
    lower, upper, peer_lower, peer_upper = cast(tuple[float, ...], (*ours[2:], *peer[2:]))
    return lower >= peer_lower and upper - lower <= peer_upper - peer_lower


def spell(progress: Progress) -> str:
    return f"{progress.lower:.3f}, {progress.upper:.3f} ({progress.seconds:.1f} s)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pomdpsol", type=Path, help="the C++ solver's binary")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=10, help="the time for both")
    parser.add_argument("--long", type=float, default=60, help="the peer's longer run")
    parser.add_argument("--seeds", type=int, default=1, help="how many runs of ours")
    arguments = parser.parse_args()

    print("| Model | Seed | Ours | C++ | C++, longer | Ours passes that after |")
    print("|---|---|---|---|---|---|")
    for model in arguments.models:
        peer = run_peer(arguments.pomdpsol, model, max(arguments.long, arguments.seconds))
        # The peer reports now and then, so it gets until its first report past the time.
        equal = next((row for row in peer if row.seconds >= arguments.seconds), peer[-1])
        for seed in range(arguments.seeds):
            ours = run_ours(model, arguments.seconds, seed)
            passed = next((f"{r.seconds:.1f} s" for r in ours if is_as_good(r, peer[-1])), "never")
            cells = (model.name, str(seed), spell(ours[-1]), spell(equal), spell(peer[-1]), passed)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
