"""Time the log reader beside Python's bare CSV reader, and `advise` for many units.

python benchmarks/logs.py [--units 10000] [--steps 100]
"""

import argparse
import csv
import resource
import tempfile
import time
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from pomdp_gym import from_arrays
from pomdp_gym.formats.log import read_log

ACTIONS, READINGS = ("run", "inspect", "repair"), ("quiet", "hum", "rattle", "smoke")


def write_log(path: Path, units: int, steps: int) -> None:
    """As a European spreadsheet saves one: interleaved, newest first, with decimal commas."""
    rng = np.random.default_rng(0)
    with path.open("w", encoding="cp1252") as file:
        file.write("Pumps\nUnit;Date;Action;Observation;Cost (€)\n")
        for step in reversed(range(steps)):
            day = f"{date(2020, 1, 1) + timedelta(step):%d.%m.%Y}"
            draws = rng.integers([3, 4, 10_000], size=(units, 3)).tolist()
            for unit, (action, reading, cost) in enumerate(draws):
                file.write(f"pump {unit};{day};{ACTIONS[action]};{READINGS[reading]};{cost},50\n")


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def time_reading(path: Path) -> None:
    ours = seconds(lambda: read_log(path))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    with path.open(encoding="cp1252") as file:
        bare = seconds(lambda: list(csv.reader(file, delimiter=";")))
    print(f"read_log {ours:.2f} s, {ours / bare:.1f} times csv.reader's; peak {peak:.2f} GB")


def time_advice(path: Path) -> None:
    from pomdp_agents import solve
    from pomdp_agents.advice.recommendation import advise

    wear = 0.9 * np.eye(4) + 0.1 * np.eye(4)[[1, 2, 3, 3]]
    model = from_arrays(
        transition=[wear, wear, np.eye(4)[[0, 0, 0, 0]]],
        observation=[p * np.eye(4) + (1 - p) / 4 for p in (0.3, 0.9, 0.3)],
        reward=[[10, 8, 3, -20], [7, 5, 0, -23], [-30] * 4],
        discount=0.95,
        actions=ACTIONS,
        observations=READINGS,
    )
    solution = solve(model, backups=2000)
    advise(solution, None)
    taken = seconds(lambda: str(advise(solution, path)))
    print(f"advise {taken:.2f} s with reading and the table, for {len(solution.actions)} vectors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_log(path := Path(folder, "log.csv"), options.units, options.steps)
        time_reading(path)
        time_advice(path)


if __name__ == "__main__":
    main()
