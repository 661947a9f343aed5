"""Run what a sweep's folder lacks, keeping each result the moment that it arrives."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing

from pomdp_gym.core.checks import check_choice

from ..progress import progress_bar
from .inputs import Inputs
from .job import Job, Sources
from .planning import SweepPlan
from .pools import Outcomes
from .records import Failure, Index
from .store import Store


@dataclasses.dataclass(frozen=True)
class Backlog:
    """A plan, set against the runs that a folder holds."""

    index: Index
    """It names the stored runs that are used, and the files that the others will get."""
    missing: dict[str, Job]
    """By key in the plan."""
    changes: dict[str, list[str]]
    """By key in the plan, what has changed for each run whose stored results are stale."""


def select(plan: SweepPlan, environments: list[str], agents: list[str]) -> list[str]:
    """The keys of the jobs for some labels; an empty list stands for all."""
    cells = plan.index.cells
    for label in environments:
        check_choice("environment label", label, plan.index.references)
    for label in agents:
        check_choice("agent label", label, dict.fromkeys(cell.agent for cell in cells))
    keys = {
        key
        for cell in cells
        if cell.environment in (environments or [cell.environment])
        and cell.agent in (agents or [cell.agent])
        for key in cell.keys
    }
    if not keys:
        raise ValueError("none of those agents runs on any of those environments")
    return [key for key in plan.jobs if key in keys]


def find_backlog(
    plan: SweepPlan,
    store: Store,
    survey: Callable[[Sources, set[str]], Inputs],
    *,
    keep_stale: bool,
) -> Backlog:
    stored = _stored_inputs(store)
    needed = defaultdict[Sources, set[str]](set)
    for key, job in plan.jobs.items():
        needed[job.sources].update(*stored[key].values())
    present = {sources: survey(sources, names) for sources, names in needed.items() if names}
    used, missing, changes = {}, {}, {}
    for key, job in plan.jobs.items():
        changed = {
            file: [name for name, then in inputs.items() if present[job.sources][name] != then]
            if inputs
            else ["the release of pomdp-gym"]
            for file, inputs in stored[key].items()
        }
        if changed:
            # One that is still good; failing that, the latest.
            used[key], names = min(changed.items(), key=lambda each: bool(each[1]))
            if names:
                changes[key] = names
        if not changed or (key in changes and not keep_stale):
            run = job.run
            while run.key in store.paths:
                run = dataclasses.replace(run, revision=run.revision + 1)
            used[key], missing[key] = run.key, dataclasses.replace(job, run=run)
    cells = [c.model_copy(update={"keys": [used[key] for key in c.keys]}) for c in plan.index.cells]
    stale = [used[key] for key in changes if keep_stale]
    return Backlog(plan.index.model_copy(update={"cells": cells, "stale": stale}), missing, changes)


def _stored_inputs(store: Store) -> defaultdict[str, dict[str, Inputs]]:
    """By key in a plan, the inputs of each stored revision by its own key, the latest first."""
    found = [
        (results.settings, results.inputs, key)
        for key in store.paths
        if (results := store.read_if_whole(key))
    ]
    stored = defaultdict[str, dict[str, Inputs]](dict)
    for run, inputs, key in sorted(found, key=lambda x: (x[0].revision, bool(x[1])), reverse=True):
        stored[dataclasses.replace(run, revision=0).key][key] = inputs
    return stored


def collect(
    outcomes: Outcomes, count: int, store: Store, announce: Callable[[str], None]
) -> list[dict[str, str]]:
    """Store each outcome, and give the title, cause and log of each failure."""
    failures = []
    with closing(outcomes), progress_bar("Running", count, shown=True) as show:
        for done, (job, outcome) in enumerate(outcomes, 1):
            if isinstance(outcome, Failure):
                log = store.write_failure(job.run, f"{job.title}\n\n{outcome.log}")
                failures.append({"run": job.title, "cause": outcome.cause, "log": str(log)})
                announce(f"Failed: {job.title}: {' '.join(outcome.cause.split())} (see {log})")
            else:
                store.write(outcome)
                announce(f"Finished {done} of {count}: {job.title}")
            show(done, f"{len(failures)} failed" if failures else "")
    return failures
