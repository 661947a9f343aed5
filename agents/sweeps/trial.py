"""Carry out one run: make the agent, train it under a meter, and score it and its variants."""

import inspect
import platform
import random
import sys
import time
import traceback
from contextlib import chdir, nullcontext, suppress
from importlib import metadata
from os import times
from typing import Any

import numpy as np

import pomdp_gym
from pomdp_gym.core.loading import find_model
from pomdp_gym.core.streams import seed_word
from pomdp_gym.wrappers import PrivilegedObservation, StateObservation

from ..evaluation.episodes import environment_seed
from ..evaluation.evaluation import evaluate
from ..foreign import as_agent
from ..user_code import describe
from .building import Builder, Env, agent_factory, check_variant, learns, resolved_settings, varied
from .job import Job, Run
from .meter import Meter
from .records import Failure, Results, Scores
from .sources import as_written, package_checksum, unpacked

_LIBRARIES = ("gymnasium", "numba", "numpy", "scipy", "torch", "stable_baselines3", "sb3_contrib")


def evaluation_seed(seed: int, tuning: bool) -> int:
    """The `seed` of `evaluate` for a run: the same for every agent, and no one's by accident."""
    return seed_word(seed, "tuning sweep" if tuning else "sweep")


def perform(job: Job) -> Results | Failure:
    with unpacked(job.files) as folder, chdir(folder) if job.remote else nullcontext():
        try:
            _check_installation(job)
            return _Trial(job.run, Builder(folder)).perform()
        except (Exception, SystemExit) as error:
            # The traceback quotes the user's files, so it is written before they are removed.
            return Failure(as_written(describe(error)), as_written(traceback.format_exc()))


def _check_installation(job: Job) -> None:
    if job.release != pomdp_gym.__version__:
        raise ValueError(f"this worker has pomdp-gym {pomdp_gym.__version__}, not {job.release}")
    for package, expected in (job.run.environment.packages | job.run.agent.packages).items():
        if package_checksum(package) != expected:
            raise ValueError(f"the code of {package} here is not what the sweep started with")


class _Trial:
    def __init__(self, run: Run, builder: Builder) -> None:
        self._run, self._builder = run, builder
        self._seed = evaluation_seed(run.seed, run.tuning)
        self._scoring_env = builder.view(run.environment, run.agent, true_rewards=True)
        model = find_model(self._scoring_env)
        reserved = frozenset(environment_seed(self._seed, n) for n in range(run.episodes))
        self._meter = Meter(run.steps, 1.0 if model is None else model.discount, reserved)

    def perform(self) -> Results:
        run, meter = self._run, self._meter
        # Importing and compiling come before the clock starts.
        agent_factory(run.agent)
        self._warm_up(self._scoring_env)
        env = self._builder.view(run.environment, run.agent)
        self._warm_up(env)
        self._seed_globals("training")
        with meter.attached(env):
            started = _cpu_seconds()
            agent = self._make_agent(env)
            checkpoints = []
            trained = learns(type(agent))
            for steps in run.checkpoints if trained else ():
                self._train(agent, steps)
                checkpoints.append(self._score(agent, {}))
            if trained:
                self._train(agent, run.steps)
            seconds = _cpu_seconds() - started - sum(each.cpu_seconds for each in checkpoints)
            scores = [self._score(agent, attributes) for attributes in ({}, *run.variants)]
        env.close()
        self._scoring_env.close()
        return Results(
            versions=_versions(run),
            processor=processor(),
            learns=trained,
            sees_state=bool(getattr(agent, "privileged", False)) or _reveals_state(env),
            training_cpu_seconds=round(max(seconds, 0.0), 4),
            training_curve=[[*row[:2], *_rounded(row[2:])] for row in meter.curve()],
            checkpoints=checkpoints,
            scores=scores,
        )

    def _warm_up(self, env: Env) -> None:
        seed = seed_word(self._run.seed, "training environment")
        env.action_space.seed(seed)
        mask = env.reset(seed=seed)[1].get("action_mask")
        env.step(env.action_space.sample(None if mask is None else np.asarray(mask, np.int8)))
        env.reset(seed=seed)

    def _make_agent(self, env: Env) -> Any:
        agent = self._builder.agent(self._run.agent, env, self._run.seed)
        if resolved_settings(self._run.agent, agent) != self._run.resolved:
            raise ValueError("the agent's defaults here are not those that the sweep started with")
        as_agent(agent)
        for attributes in self._run.variants:
            check_variant(agent, attributes)
        return agent

    def _train(self, agent: Any, until: int) -> None:
        before = self._meter.steps
        if before >= until:
            return
        takes_total = "total" in inspect.signature(agent.learn).parameters
        agent.learn(until - before, **({"total": self._run.steps} if takes_total else {}))
        if self._meter.steps == before:
            raise ValueError(
                "learn() took no step that the sweep could count; it must use the environment "
                "that the agent was given, or copies of it in the same process"
            )

    def _score(self, agent: Any, attributes: dict[str, Any]) -> Scores:
        self._seed_globals(f"scoring at step {self._meter.steps}")
        with self._meter.paused(), varied(agent, attributes):
            started = _cpu_seconds()
            scored = evaluate(agent, self._scoring_env, self._run.episodes, self._seed)
            seconds = _cpu_seconds() - started
        means = {name: float(values.mean()) for name, values in scored.statistics.items()}
        return Scores(
            steps=self._meter.steps,
            cpu_seconds=round(seconds, 4),
            discounted_returns=_rounded(scored.discounted_returns),
            returns=_rounded(scored.returns),
            lengths=scored.lengths.tolist(),
            successes=None if scored.successes is None else scored.successes.astype(int).tolist(),
            statistics={name: mean for name, mean in means.items() if np.isfinite(mean)},
        )

    def _seed_globals(self, purpose: str) -> None:
        """Make an agent replay even if it draws from the process-wide generators."""
        seed = seed_word(self._run.seed, purpose) % 2**32
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if "torch" in sys.modules:
            sys.modules["torch"].manual_seed(seed)


def _rounded(values: Any) -> list[float]:
    return [float(f"{value:.7g}") for value in values]


def _reveals_state(env: Any) -> bool:
    inner = getattr(env, "env", None)
    return isinstance(env, StateObservation | PrivilegedObservation) or (
        inner is not None and _reveals_state(inner)
    )


def _cpu_seconds() -> float:
    used = times()
    return time.process_time() + used.children_user + used.children_system


def _versions(run: Run) -> dict[str, str]:
    versions = {"pomdp_gym": pomdp_gym.__version__, "python": platform.python_version()}
    for name in (*_LIBRARIES, *run.environment.packages, *run.agent.packages):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def processor() -> str:
    with suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
