"""Turn a sweep into jobs, trying out each entry so that a mistake shows before anything runs."""

import dataclasses
import functools
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from pomdp_gym.core.checks import check_integer, check_positive
from pomdp_gym.extras import MissingExtraError

from ..evaluation.references import reference_for
from ..evaluation.values import Reference
from ..progress import progress_bar
from ..user_code import describe
from . import building
from .building import Builder, Env
from .description import AgentEntry, EnvironmentEntry, Sweep, blaming
from .job import Component, Job, Run, Sources
from .records import Cell, Index
from .sources import Packer, as_written, unpacked
from .worker import Worker

_TIMED_SOLVERS = ("sarsop", "exact")
_EXACT_TRIAL_SECONDS = 60.0
_TRIAL_SECONDS = 0.01


@dataclasses.dataclass(frozen=True)
class SweepPlan:
    index: Index
    jobs: dict[str, Job]
    """By key, with every cell's first seed before any second one."""


class _Pair(NamedTuple):
    environment: EnvironmentEntry
    agent: AgentEntry
    components: list[Component]
    sources: Sources


class _Checked(NamedTuple):
    reference: Reference | None
    may_learn: bool
    warnings: list[str]


def plan_sweep(sweep: Sweep, *, remote: bool = False, progress: bool = False) -> SweepPlan:
    packer, pairs = Packer(sweep.folder), []
    for environment in sweep.environments:
        for agent in (each for each in sweep.agents if each.runs_on(environment)):
            with _checking(f"agent {agent.label!r} on {environment.label!r}"):
                pairs.append(_Pair(environment, agent, *packer.pack(environment, agent)))
    checks = _check_all(pairs, remote, progress)
    for message in dict.fromkeys(message for each in checks for message in each.warnings):
        warnings.warn(message, stacklevel=2)
    references: dict[str, Reference | float | None] = {}
    cells: list[Cell] = []
    ranked: list[tuple[int, Job]] = []
    for pair, checked in zip(pairs, checks, strict=True):
        optimum = pair.environment.optimum
        references[pair.environment.label] = checked.reference if optimum is None else optimum
        jobs = _jobs(pair, checked.may_learn, sweep.tuning, remote)
        cells += _cells(pair, jobs)
        ranked += enumerate(jobs)
    ranked.sort(key=lambda each: each[0])
    index = Index(tuning=sweep.tuning, references=references, cells=cells)
    return SweepPlan(index, {job.run.key: job for _, job in ranked})


def _check_all(pairs: list[_Pair], remote: bool, progress: bool) -> list[_Checked]:
    """The user's code is imported in another process, one for each search path that it has."""
    groups = defaultdict(list)
    checks: dict[int, _Checked] = {}
    for number, pair in enumerate(pairs):
        groups[tuple(pair.sources.roots) or number].append(number)
    with progress_bar("Checking", len(pairs), shown=progress) as show:
        for numbers in groups.values():
            check = functools.partial(_check_together, [pairs[n] for n in numbers], remote)
            if pairs[numbers[0]].sources.roots:
                with closing(Worker()) as worker:
                    checks |= zip(numbers, worker.call(check), strict=True)
            else:
                checks |= zip(numbers, check(), strict=True)
            show(len(checks), "")
    return [checks[number] for number in range(len(pairs))]


def _check_together(pairs: list[_Pair], remote: bool) -> list[_Checked]:
    files = {name: content for pair in pairs for name, content in pair.sources.files.items()}
    with unpacked(dataclasses.replace(pairs[0].sources, files=files)) as copy:
        return [_check(pair, Builder(copy, pair.sources.data), remote) for pair in pairs]


def _check(pair: _Pair, builder: Builder, remote: bool) -> _Checked:
    problem, agent = pair.components
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("ignore", ".*Overriding environment")
        with _checking(f"environment {pair.environment.label!r}"):
            env = builder.environment(problem)
            reference = _reference(env)
        with _checking(f"agent {pair.agent.label!r} on {pair.environment.label!r}"), closing(env):
            may_learn = _try_agent(pair.agent, agent, builder.wrap(env, agent), builder, remote)
    return _Checked(reference, may_learn, [as_written(str(each.message)) for each in caught])


@contextmanager
def _checking(place: str) -> Iterator[None]:
    """Whatever the user's code or settings raise here is a mistake in the sweep."""
    with blaming(place):
        try:
            yield
        except (Exception, SystemExit) as error:
            is_plain = isinstance(error, ValueError | MissingExtraError)
            raise ValueError(as_written(str(error) if is_plain else describe(error))) from error


def _reference(env: Env) -> Reference | None:
    known = reference_for(env)
    if known is None or not building.reveals_state(env):
        return known
    # Where every agent is shown the state, the hidden problem's optimum is not the one to reach.
    return Reference(known.measure, known.random, optimum=known.fully_observed)


def _try_agent(
    entry: AgentEntry, component: Component, env: Env, builder: Builder, remote: bool
) -> bool:
    """Whether the agent may learn."""
    if "seed" in component.settings:
        raise ValueError("the sweep gives each run its seed; set seeds instead")
    factory = building.agent_factory(component)
    # What a function will make is not known until the run.
    may_learn = not isinstance(factory, type) or building.learns(factory)
    entry.check_learning(may_learn=may_learn)
    if building.is_built_in(component):
        component = _quick_to_make(component, remote)
    elif not entry.variants:
        # Making the user's agent may take long, or need the cluster's hardware.
        building.bind(factory, env, 0, component.settings)
        return may_learn
    agent = builder.agent(component, env, 0)
    for attributes in entry.variants.values():
        building.check_variant(agent, attributes)
    return may_learn


def _quick_to_make(component: Component, remote: bool) -> Component:
    settings = dict(component.settings)
    if component.name in _TIMED_SOLVERS:
        check_positive("seconds", settings.get("seconds", _TRIAL_SECONDS))
        settings["seconds"] = _TRIAL_SECONDS
    if component.name == "exact":
        # Cut short, it would refuse to give a policy for a horizon that it has not reached.
        if settings.get("horizon") is not None:
            check_integer("horizon", settings["horizon"], 1)
        settings |= {"horizon": 1, "seconds": _EXACT_TRIAL_SECONDS}
    if remote and "device" in settings:
        settings["device"] = "cpu"
    return dataclasses.replace(component, settings=settings)


def _jobs(pair: _Pair, may_learn: bool, tuning: bool, remote: bool) -> list[Job]:
    entry, title = pair.agent, f"{pair.agent.label} on {pair.environment.label}"
    run = functools.partial(
        Run,
        environment=pair.components[0],
        agent=pair.components[1],
        steps=entry.steps if may_learn else 0,
        checkpoints=list(entry.checkpoints) if may_learn else [],
        variants=list(entry.variants.values()),
        episodes=entry.episodes,
        tuning=tuning,
    )
    sources = dataclasses.replace(pair.sources, roots=[]) if remote else pair.sources
    return [Job(run(seed=seed), f"{title}, seed {seed}", sources, remote) for seed in entry.seeds]


def _cells(pair: _Pair, jobs: list[Job]) -> list[Cell]:
    agent = pair.agent
    rows = [(agent.label, agent.baseline), *((label, agent.label) for label in agent.variants)]
    cell = functools.partial(
        Cell,
        environment=pair.environment.label,
        budget=jobs[0].run.steps,
        seeds=list(agent.seeds),
        keys=[job.run.key for job in jobs],
    )
    return [cell(agent=label, variant=n, baseline=other) for n, (label, other) in enumerate(rows)]
