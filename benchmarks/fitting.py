"""How good, how honest and how fast `fit_model` is.

    python benchmarks/fitting.py policies|em|scale [--seeds N]

Each measurement is kept in benchmarks/results/fitting.jsonl, and a later run goes on from there.
Times are CPU seconds. The defaults were chosen on seeds from 100 up.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from fitting_problems import PROBLEMS, optimal, optimum, random_value, true_value, write_log
from hmmlearn.hmm import CategoricalHMM
from scipy import stats

from pomdp_agents.fitting.value import policy_value, solve_fit
from pomdp_gym.estimation import em
from pomdp_gym.estimation.fitting import Estimate

RESULTS = Path(__file__).parent / "results" / "fitting.jsonl"
COMMAND = [sys.executable, "-c", "from pomdp_agents.cli import main; main()"]


def measured(measure: Callable[..., dict], *arguments: object) -> dict:
    key = [measure.__name__, *arguments]
    for row in map(json.loads, RESULTS.read_text().splitlines() if RESULTS.exists() else ()):
        if row["key"] == key:
            return row
    with tempfile.TemporaryDirectory() as folder:
        row = {"key": key} | measure(Path(folder), *arguments)
    with RESULTS.open("a") as file:
        print(json.dumps(row), file=file)
    return row


def policy(folder: Path, problem: str, logging: str, seed: int) -> dict:
    write_log(log := folder / "log.csv", problem, logging, 20_000, seed)
    estimate = Estimate(log, discount=optimal(problem).model.discount, seed=seed)
    solution = solve_fit(estimate.model)
    value, error = true_value(problem, solution)
    share = (value - random_value(problem)) / (optimum(problem) - random_value(problem))
    found = {"states": estimate.chosen.states, "true": value, "error": error, "share": share}
    return found | policy_value(estimate, solution)


def policies(seeds: int) -> None:
    cells = [(problem, logging) for problem in PROBLEMS for logging in ("random", "sensible")]
    by_seed = [[measured(policy, *cell, seed) for cell in cells] for seed in range(seeds)]
    print("| Problem | Log | Share of the way, % | States | Interval holds | Median width |")
    held = 0
    for cell, rows in zip(cells, zip(*by_seed, strict=True), strict=True):
        holds = sum(row["interval"][0] <= row["true"] <= row["interval"][1] for row in rows)
        held += holds
        print(
            "",
            *cell,
            ", ".join(f"{100 * row['share']:.1f}" for row in rows),
            ", ".join(str(row["states"]) for row in rows),
            f"{holds} of {seeds}",
            f"{np.median([np.ptp(row['interval']) for row in rows]):.2f} |",
            sep=" | ",
        )
    low, high = stats.binomtest(held, seeds * len(cells)).proportion_ci()
    print(f"The interval holds in {held} of {seeds * len(cells)} logs ({low:.0%} to {high:.0%}).")


def iteration(_: Path, states: int, seed: int) -> dict:
    """Ten iterations on 20 sequences of 1,000 steps, against both of hmmlearn's algorithms."""
    rng, zeros = np.random.default_rng(seed), np.zeros(20_000, np.int64)
    readings = rng.integers(6, size=(len(zeros), 1))
    start, transition, sensor = (
        rng.dirichlet(np.ones(size), rows)
        for rows, size in [(1, states), (states, states), (states, 6)]
    )
    sample = em.Sample(em.Steps(np.arange(len(zeros)) % 1000 == 0, zeros, zeros, readings))
    tables = np.ones((states, 1)), transition, sensor
    model = em.Parameters(start, *(each[None, None] for each in tables))
    sample.expected_counts(model)
    began = time.process_time()
    for _count in range(10):
        model = em.maximize(sample.expected_counts(model)[0], prior_count=0)
    seconds, row = time.process_time() - began, {}
    for algorithm in ("log", "scaling"):
        peer = CategoricalHMM(
            states, n_iter=10, tol=-np.inf, init_params="", implementation=algorithm
        )
        peer.startprob_, peer.transmat_, peer.emissionprob_ = start[0], transition, sensor
        began = time.process_time()
        peer.fit(readings, [1000] * 20)
        row[algorithm] = (time.process_time() - began) / seconds
    differences = (
        model.start - peer.startprob_,
        model.transition - peer.transmat_,
        model.sensor - peer.emissionprob_,
        sample.log_likelihoods(model).sum() - peer.score(readings, [1000] * 20),
    )
    return row | {"difference": max(np.abs(each).max() for each in differences)}


def iterations(seeds: int) -> None:
    print("| States | Times as fast as hmmlearn's default | As its scaling | Largest difference |")
    for states in (2, 4, 12):
        rows = [measured(iteration, states, seed) for seed in range(seeds)]
        ratios = (", ".join(f"{row[kind]:.1f}" for row in rows) for kind in ("log", "scaling"))
        print("", states, *ratios, f"{max(row['difference'] for row in rows):.0e} |", sep=" | ")


def run(*words: object) -> dict:
    """A whole command's CPU seconds and peak memory, which is never below this process's own."""
    child = subprocess.Popen([*COMMAND, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return {"seconds": usage.ru_utime + usage.ru_stime, "megabytes": usage.ru_maxrss / 1024}


def command(folder: Path, problem: str, rows: int, seed: int) -> dict:
    write_log(log := folder / "log.csv", problem, "sensible", rows, seed)
    row = run("fit", log, "--out", folder / "model.pomdp", "--seed", seed)
    if rows == 1_000_000:  # about 10,000 units
        run("solve", folder / "model.pomdp", "--backups", 5000, "--out", folder / "agent")
        row["advice"] = run("advise", folder / "agent", "--history", log, "--json")["seconds"]
    return row


def scale(seeds: int) -> None:
    print("| Log | Rows | `fit`, seconds | MB | `advise`, seconds |")
    for problem, size in [
        ("maintenance", 100_000),
        ("maintenance", 1_000_000),
        ("cheese", 100_000),
    ]:
        rows = [measured(command, problem, size, seed) for seed in range(seeds)]
        kinds = "seconds", "megabytes", "advice"
        cells = (", ".join(f"{row[kind]:.1f}" for row in rows if kind in row) for kind in kinds)
        print("", problem, f"{size:,}", *cells, "", sep=" | ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["policies", "em", "scale"])
    parser.add_argument("--seeds", type=int)
    given = parser.parse_args()
    measure = {"policies": policies, "em": iterations, "scale": scale}[given.part]
    measure(given.seeds or (13 if measure is policies else 5))
