"""Train and score the learners with their tuned settings, and print the table in docs/learners.md.

    python benchmarks/learner_returns.py [--show] [TASK ...]

Each finished seed is kept in results/learner_returns.json, so the run can be stopped and resumed. A
stored seed counts only while its settings are the current ones. Tuning used seeds from 100 up, and
was scored on evaluation seed 999.
"""

import argparse
import json
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
from learner_tasks import make_task

import pomdp_agents
from pomdp_agents.sweeps.trial import processor

STORE = Path(__file__).parent / "results" / "learner_returns.json"
FORMAT_VERSION = 1
SEEDS = (0, 1, 2)
EVALUATION_SEED = 0


class Task(NamedTuple):
    measure: str
    episodes: int


class Run(NamedTuple):
    task: str
    agent: str
    steps: int
    settings: dict[str, Any] = {}  # noqa: RUF012

    @property
    def label(self) -> str:
        shown = ("representation", "stack", "actions", "deterministic")
        settings = (f"{key}={value}" for key, value in self.settings.items() if key in shown)
        return " ".join([self.agent, *settings])


TASKS = {
    "Tiger": Task("discounted_return", 200_000),
    "TMaze": Task("success_rate", 500),
    "HeavenHell": Task("success_rate", 500),
    "RockSample4x4": Task("discounted_return", 5000),
    "MaskedCartPole": Task("return", 100),
    "FlickeringCatch": Task("success_rate", 2000),
}

CATCH = {"envs": 32, "discount": 0.95}
CATCH_DQN = CATCH | {"batch_size": 64, "n_step": 3, "target_period": 1000, "learning_rate": 2e-3}
CATCH_DRQN = CATCH | {"batch_size": 16, "target_period": 600, "learning_rate": 3e-3}

RUNS = [
    Run("Tiger", "ppo", 600_000, {"representation": "belief"}),
    Run("Tiger", "ppo", 400_000, {"representation": "psr"}),
    Run("Tiger", "ppo", 400_000, {"representation": "history"}),
    Run("Tiger", "recurrent-ppo", 200_000),
    Run("Tiger", "asymmetric-ppo", 200_000),
    Run("Tiger", "framestack-dqn", 200_000),
    Run("Tiger", "drqn", 100_000),
    Run("TMaze", "recurrent-ppo", 300_000),
    Run("TMaze", "drqn", 100_000),
    Run("TMaze", "framestack-dqn", 120_000, {"stack": 12, "actions": False}),
    Run("TMaze", "framestack-dqn", 120_000, {"stack": 4, "actions": False}),
    Run("HeavenHell", "asymmetric-ppo", 400_000),
    Run("RockSample4x4", "recurrent-ppo", 1_000_000),
    Run("MaskedCartPole", "recurrent-ppo", 400_000),
    Run("MaskedCartPole", "framestack-dqn", 200_000),
    Run("MaskedCartPole", "drqn", 200_000),
    Run("MaskedCartPole", "ppo", 250_000, {"deterministic": False}),
    Run("FlickeringCatch", "drqn", 160_000, CATCH_DRQN | {"scheme": "sequential", "window": 11}),
    Run("FlickeringCatch", "framestack-dqn", 400_000, CATCH_DQN | {"stack": 8}),
    Run("FlickeringCatch", "framestack-dqn", 400_000, CATCH_DQN | {"stack": 1, "actions": False}),
]


def build(run: Run, seed: int) -> Any:
    return pomdp_agents.make(run.agent, make_task(run.task), seed=seed, **run.settings)


def identity(run: Run, seed: int) -> dict[str, Any]:
    fields = {"task": run.task, "agent": run.agent, "budget": run.steps, "seed": seed}
    settings = json.loads(json.dumps(build(run, seed).settings))
    return fields | {"settings": settings}


def train_and_score(run: Run, seed: int) -> dict[str, Any]:
    began = time.process_time()
    agent = build(run, seed).learn(run.steps)
    seconds = round(time.process_time() - began, 1)
    episodes = TASKS[run.task].episodes
    summary = pomdp_agents.evaluate(agent, make_task(run.task), episodes, EVALUATION_SEED).summary()
    del summary["reference"], summary["statistics"]
    cost = {"steps": agent.steps, "cpu_seconds": seconds, "processor": processor()}
    return cost | {"evaluation": summary}


def stored_results() -> list[dict[str, Any]]:
    return json.loads(STORE.read_bytes())["results"] if STORE.exists() else []


def store(result: dict[str, Any]) -> None:
    lines = ",\n".join(json.dumps(each) for each in [*stored_results(), result])
    draft = STORE.with_suffix(".draft")
    draft.write_text(f'{{"version": {FORMAT_VERSION}, "results": [\n{lines}\n]}}\n', "utf-8")
    draft.replace(STORE)


def result_of(run: Run, seed: int, *, compute: bool) -> dict[str, Any] | None:
    wanted = identity(run, seed)
    for result in stored_results():
        if result.items() >= wanted.items():
            return result
    if not compute:
        return None
    result = wanted | train_and_score(run, seed)
    store(result)
    return result


def table_row(run: Run, results: list[dict[str, Any]]) -> str:
    measure = TASKS[run.task].measure
    style = {"success_rate": ".1%", "return": ".0f", "discounted_return": ".2f"}[measure]
    scores = [result["evaluation"][measure] for result in results]
    intervals = [result["evaluation"][f"{measure}_interval"] for result in results]
    seeds = [
        f"{score:{style}} ± {max(score - low, high - score):{style}}"
        for score, (low, high) in zip(scores, intervals, strict=True)
    ]
    seconds = max(result["cpu_seconds"] for result in results)
    cells = [run.task, f"`{run.label}`", f"{run.steps // 1000:,} k", f"{seconds:.0f} s"]
    return "| " + " | ".join([*cells, f"**{statistics.median(scores):{style}}**", *seeds]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"any of {', '.join(TASKS)}")
    parser.add_argument("--show", action="store_true", help="run nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - set(TASKS):
        parser.error(f"unknown tasks {sorted(unknown)}; choose from {', '.join(TASKS)}")
    torch.set_num_threads(1)
    print("| Task | Agent | Steps | Training | Median | Seed 0 | Seed 1 | Seed 2 |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for run in RUNS:
        if run.task in (arguments.tasks or TASKS):
            results = [result_of(run, seed, compute=not arguments.show) for seed in SEEDS]
            if finished := [result for result in results if result is not None]:
                print(table_row(run, finished), flush=True)


if __name__ == "__main__":
    main()
