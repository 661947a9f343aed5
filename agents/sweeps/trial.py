"""Carry out one run: make the agent, train it under a meter, and score it and its variants."""

import dataclasses
import inspect
import random
import sys
import traceback
import warnings
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

import pomdp_gym
from pomdp_gym.core.streams import seed_word
from pomdp_gym.core.watching import watching

from ..catalogue import LEARNER_NAMES
from ..environments import make_env
from ..environments.state import random_action
from ..evaluation.episodes import environment_seed
from ..evaluation.evaluation import evaluate
from ..foreign import as_agent
from ..user_code import describe
from . import building
from .building import Builder, Env
from .clock import cpu_seconds, processor
from .inputs import Inputs, Recorder
from .job import Job, Run
from .meter import Meter
from .records import Failure, Results, Scores
from .sources import as_written, package_checksum, unpacked


def evaluation_seed(seed: int, tuning: bool) -> int:
    """The `seed` of `evaluate` for a run: the same for every agent, and no one's by accident."""
    return seed_word(seed, "tuning sweep" if tuning else "sweep")


def perform(job: Job) -> Results | Failure:
    with unpacked(job.sources) as copy, chdir(copy) if job.remote else nullcontext():
        try:
            # The check before the sweep has shown each of these once.
            with warnings.catch_warnings(action="ignore", category=pomdp_gym.ModelWarning):
                return _perform_in(copy, job)
        except (Exception, SystemExit) as error:
            # The traceback quotes the user's files, so it is written before they are removed.
            return Failure(as_written(describe(error)), as_written(traceback.format_exc()))


def _perform_in(copy: Path, job: Job) -> Results:
    packages, recorder = _installed_packages(job), Recorder(job.sources, copy)
    recorder.add_named(dataclasses.asdict(job.run))
    with recorder.recording():
        measured = _Trial(job.run, Builder(copy, job.sources.data)).perform()
    inputs = packages | recorder.inputs()
    versions = {"pomdp_gym": pomdp_gym.__version__} | {
        name.removeprefix("library "): version.split()[0]
        for name, version in inputs.items()
        if name.startswith("library ")
    }
    return Results(
        settings=job.run, inputs=inputs, versions=versions, processor=processor(), **measured
    )


def _installed_packages(job: Job) -> Inputs:
    found = {}
    for package, expected in job.sources.packages.items():
        unchanged = package_checksum(package) == expected
        if job.remote and not unchanged:
            raise ValueError(f"the code of {package} here is not what the sweep started with")
        found[f"package {package}"] = expected if unchanged else "edited during the sweep"
    return found


class _Trial:
    def __init__(self, run: Run, builder: Builder) -> None:
        self._run, self._builder = run, builder
        self._seed = evaluation_seed(run.seed, run.tuning)
        self._scoring_env, self._env = make_env(self._make_env, scoring=True), self._make_env()
        reserved = {environment_seed(self._seed, n) for n in range(run.episodes)}
        self._meter = Meter(self._env, run.steps, reserved)

    def perform(self) -> dict[str, Any]:
        """The fields of `Results` that are measured."""
        run = self._run
        # Importing and compiling come before the clock starts.
        building.agent_factory(run.agent)
        self._warm_up(self._scoring_env)
        self._warm_up(self._env)
        self._seed_globals("training")
        started = cpu_seconds()
        agent, checkpoints = self._make_agent(), []
        if learns := building.learns(type(agent)):
            for steps in run.checkpoints:
                self._train(agent, steps)
                checkpoints.append(self._score(agent, {}))
            self._train(agent, run.steps)
        seconds = cpu_seconds() - started - sum(each.cpu_seconds for each in checkpoints)
        scores = [self._score(agent, attributes) for attributes in ({}, *run.variants)]
        self._env.close()
        self._scoring_env.close()
        return {
            "resolved": building.resolved_settings(run.agent, agent),
            "learns": learns,
            "sees_state": getattr(agent, "privileged", False) or building.reveals_state(self._env),
            "training_cpu_seconds": round(max(seconds, 0.0), 4),
            "training_curve": [(*row[:2], *_rounded(row[2:])) for row in self._meter.curve()],
            "checkpoints": checkpoints,
            "scores": scores,
        }

    def _make_env(self, *, scoring: bool = False) -> Env:
        # An environment that draws its layout as it is made must be the same one each time.
        self._seed_globals("environment")
        run, builder = self._run, self._builder
        view = builder.scoring_view if scoring else builder.training_view
        return view(builder.environment(run.environment), run.agent)

    def _warm_up(self, env: Env) -> None:
        seed = seed_word(self._run.seed, "training environment")
        env.action_space.seed(seed)
        env.step(random_action(env, env.reset(seed=seed)[1]))
        env.reset(seed=seed)

    def _make_agent(self) -> Any:
        run = self._run
        with watching(self._meter):
            # Given a function, a built-in learner makes its batch and need not trust copies.
            env: Any = self._make_env if run.agent.name in LEARNER_NAMES else self._env
            agent = self._builder.agent(run.agent, env, run.seed)
        as_agent(agent)
        for attributes in run.variants:
            building.check_variant(agent, attributes)
        return agent

    def _train(self, agent: Any, until: int) -> None:
        before = self._meter.steps
        if before >= until:
            return
        takes_total = "total" in inspect.signature(agent.learn).parameters
        with watching(self._meter):
            agent.learn(until - before, **({"total": self._run.steps} if takes_total else {}))
        if self._meter.steps == before:
            raise ValueError(
                "learn() took no step that the sweep could count; it must use the environment "
                "that the agent was given, or copies of it in the same process"
            )

    def _score(self, agent: Any, attributes: dict[str, Any]) -> Scores:
        self._seed_globals(f"scoring at step {self._meter.steps}")
        with building.varied(agent, attributes):
            started = cpu_seconds()
            scored = evaluate(agent, self._scoring_env, self._run.episodes, self._seed)
            seconds = cpu_seconds() - started
        means = {name: float(values.mean()) for name, values in scored.statistics.items()}
        return Scores(
            steps=self._meter.steps,
            cpu_seconds=round(max(seconds, 0.0), 4),
            discounted_returns=_rounded(scored.discounted_returns),
            returns=_rounded(scored.returns),
            lengths=scored.lengths.tolist(),
            successes=None if scored.successes is None else scored.successes.astype(int).tolist(),
            statistics={name: mean for name, mean in means.items() if np.isfinite(mean)},
        )

    def _seed_globals(self, purpose: str) -> None:
        """Make a run replay even if it draws from the process-wide generators."""
        seed = seed_word(self._run.seed, purpose) % 2**32
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if "torch" in sys.modules:
            sys.modules["torch"].manual_seed(seed)


def _rounded(values: Any) -> list[float]:
    if not np.isfinite(values).all():
        raise ValueError("a return is not finite; check the environment's rewards")
    return [float(f"{value:.7g}") for value in values]
