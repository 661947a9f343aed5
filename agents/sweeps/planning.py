"""Turn a sweep into jobs, trying out each entry so that a mistake shows before anything runs."""

import dataclasses
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from pomdp_gym.core.checks import check_integer, check_positive
from pomdp_gym.extras import MissingExtraError

from ..evaluation.references import Reference, reference_for
from ..progress import progress_bar
from ..user_code import describe
from . import building
from .building import Builder
from .description import AgentEntry, EnvironmentEntry, Sweep, blaming
from .job import Job, Part, Run
from .records import Cell, Index
from .sources import as_written, pack, unpacked

_TIMED_SOLVERS = ("sarsop", "exact")
_EXACT_TRIAL_SECONDS = 60.0
_TRIAL_SECONDS = 0.01


@dataclasses.dataclass(frozen=True)
class Plan:
    index: Index
    jobs: dict[str, Job]
    """By key, with every cell's first seed before any second one."""


class _Packed(NamedTuple):
    part: Part
    files: dict[str, bytes]


def plan_sweep(sweep: Sweep, *, remote: bool = False, progress: bool = False) -> Plan:
    warned: set[str] = set()
    packed_agents = []
    for agent in sweep.agents:
        with _checking(f"agent {agent.label!r}", warned):
            packed_agents.append(_Packed(*pack(agent, sweep.folder)))
    references: dict[str, Reference | float | None] = {}
    cells: list[Cell] = []
    ranked: list[tuple[int, Job]] = []
    with progress_bar("Checking", len(sweep.environments), shown=progress) as show:
        for entry in sweep.environments:
            with _checking(f"environment {entry.label!r}", warned):
                problem = _Packed(*pack(entry, sweep.folder))
                references[entry.label] = _try_environment(entry, problem)
            for agent, packed in zip(sweep.agents, packed_agents, strict=True):
                if agent.runs_on(entry):
                    title = f"{agent.label} on {entry.label}"
                    with _checking(f"agent {agent.label!r} on {entry.label!r}", warned):
                        jobs = _jobs(agent, packed, problem, title, sweep.tuning, remote)
                    cells += _cells(entry, agent, jobs)
                    ranked += enumerate(jobs)
            show(len(references), "")
    ranked.sort(key=lambda each: each[0])
    return Plan(Index(sweep.tuning, references, cells), {job.run.key: job for _, job in ranked})


@contextmanager
def _checking(place: str, warned: set[str]) -> Iterator[None]:
    """Whatever the user's code or settings raise here is a mistake in the sweep."""
    with blaming(place), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("ignore", ".*Overriding environment")
        try:
            yield
        except Exception as error:
            is_plain = isinstance(error, ValueError | MissingExtraError)
            raise ValueError(as_written(str(error) if is_plain else describe(error))) from error
    for warning in caught:
        if (message := as_written(str(warning.message))) not in warned:
            warned.add(message)
            warnings.warn(message, warning.category, stacklevel=1)


def _try_environment(entry: EnvironmentEntry, problem: _Packed) -> Reference | float | None:
    with (
        unpacked(problem.files) as folder,
        closing(Builder(folder).environment(problem.part)) as env,
    ):
        return reference_for(env) if entry.optimum is None else entry.optimum


def _jobs(
    entry: AgentEntry, agent: _Packed, problem: _Packed, title: str, tuning: bool, remote: bool
) -> list[Job]:
    for name in problem.files.keys() & agent.files.keys():
        if problem.files[name] != agent.files[name]:
            raise ValueError(f"they need two different files named {name}; rename one")
    files = problem.files | agent.files
    with unpacked(files) as folder:
        may_learn, resolved = _try_agent(entry, agent.part, problem.part, Builder(folder), remote)
    run = Run(
        environment=problem.part,
        agent=agent.part,
        resolved=resolved,
        steps=entry.steps if may_learn else 0,
        checkpoints=entry.checkpoints if may_learn else [],
        variants=list(entry.variants.values()),
        episodes=entry.episodes,
        seed=0,
        tuning=tuning,
    )
    return [
        Job(dataclasses.replace(run, seed=seed), f"{title}, seed {seed}", files)
        for seed in entry.seeds
    ]


def _try_agent(
    entry: AgentEntry, part: Part, problem: Part, builder: Builder, remote: bool
) -> tuple[bool, dict[str, Any]]:
    """Whether the agent may learn, and its resolved settings."""
    if "seed" in part.settings:
        raise ValueError("the sweep gives each run its seed; set seeds instead")
    factory = building.agent_factory(part)
    # What a function will make is not known until the run.
    may_learn = not isinstance(factory, type) or building.learns(factory)
    if entry.expects_learning and not may_learn:
        raise ValueError(f"{entry.name} does not learn, so it takes no steps or checkpoints")
    with closing(builder.view(problem, part)) as env:
        if building.is_built_in(part):
            part = _quick_to_make(part, remote)
        elif not entry.variants:
            # Making the user's agent may take long, or need the cluster's hardware.
            building.bind(factory, env, 0, part.settings)
            return may_learn, {}
        agent = builder.agent(part, env, 0)
        for attributes in entry.variants.values():
            building.check_variant(agent, attributes)
        return may_learn, building.resolved_settings(part, agent)


def _quick_to_make(part: Part, remote: bool) -> Part:
    settings = dict(part.settings)
    if part.name in _TIMED_SOLVERS:
        check_positive("seconds", settings.get("seconds", _TRIAL_SECONDS))
        settings["seconds"] = _TRIAL_SECONDS
    if part.name == "exact":
        # Cut short, it would refuse to give a policy for a horizon that it has not reached.
        if settings.get("horizon") is not None:
            check_integer("horizon", settings["horizon"], 1)
        settings |= {"horizon": 1, "seconds": _EXACT_TRIAL_SECONDS}
    if remote and "device" in settings:
        settings["device"] = "cpu"
    return dataclasses.replace(part, settings=settings)


def _cells(environment: EnvironmentEntry, agent: AgentEntry, jobs: list[Job]) -> list[Cell]:
    keys, budget = [job.run.key for job in jobs], jobs[0].run.steps
    rows = [(agent.label, agent.baseline), *((label, agent.label) for label in agent.variants)]
    return [
        Cell(environment.label, label, variant, baseline, budget, agent.seeds, keys)
        for variant, (label, baseline) in enumerate(rows)
    ]
