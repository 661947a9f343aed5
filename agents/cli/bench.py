"""`pomdp-gym bench`."""

import dataclasses
import sys
from collections.abc import Container
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..storage import locked
from .options import AsJson, EnvArguments, parse_settings, print_json
from .report import print_report
from .train import INTERRUPTED

if TYPE_CHECKING:
    from ..sweeps.description import Sweep

SOME_RUNS_FAILED = 1
_CHANGES_SHOWN = 5


def _names(text: str) -> Any:
    return typer.Option(metavar="NAME,NAME", help=f"{text} With a file, the labels to run now.")


def _count(text: str, default: str) -> Any:
    return typer.Option(min=1, help=text, show_default=default)


def bench(
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the runs and report go.")],
    file: Annotated[
        Path | None, typer.Argument(metavar="[SWEEP.toml]", help="A sweep file.")
    ] = None,
    envs: Annotated[list[str] | None, _names("Ids or model files.")] = None,
    agents: Annotated[list[str] | None, _names("Names, or your own as module:Class.")] = None,
    seeds: Annotated[int | None, _count("Runs of each agent in each environment.", "3")] = None,
    episodes: Annotated[int | None, _count("Episodes to score in each run.", "200")] = None,
    steps: Annotated[int | None, _count("A learner's budget of steps.", "100,000")] = None,
    env_arguments: EnvArguments = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="[AGENT.]KEY=VALUE", help="A setting of one or all agents."),
    ] = None,
    tuning: Annotated[
        bool, typer.Option("--tuning", help="Score on the episodes kept for choosing settings.")
    ] = False,
    workers: Annotated[int | None, _count("Runs at once on this machine.", "its CPUs")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    keep_stale: Annotated[
        bool, typer.Option("--keep-stale", help="Reuse runs whose code or data has since changed.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the sweep, and list the runs that it lacks.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compare agents over environments and seeds. A rerun does what is missing or stale."""
    from ..sweeps import pools, running
    from ..sweeps.description import read_sweep
    from ..sweeps.planning import plan_sweep
    from ..sweeps.report import write_report
    from ..sweeps.store import Store

    if scheduler is not None and not scheduler.strip():
        raise ValueError("--scheduler needs an address, such as tcp://HOST:8786")
    if scheduler is not None and workers is not None:
        raise ValueError("--workers counts local processes; a cluster has its own")
    pool = pools.LocalPool(workers) if scheduler is None else pools.Cluster(scheduler)
    given = {"seeds": seeds, "episodes": episodes, "steps": steps}
    overrides = {name: value for name, value in given.items() if value is not None}
    if file is None:
        sweep = _from_flags(_split(envs), _split(agents), env_arguments, settings, overrides)
        envs = agents = None
    elif env_arguments or settings:
        raise ValueError("with a sweep file, give settings in the file, not by --env-arg or --set")
    else:
        sweep = read_sweep(file, overrides)
    sweep = dataclasses.replace(sweep, tuning=sweep.tuning or tuning)
    Store(out).check_writable()
    plan = plan_sweep(sweep, remote=scheduler is not None, progress=sys.stderr.isatty())
    labels = [label for cell in plan.index.cells for label in (cell.environment, cell.agent)]
    chosen = running.select(plan, _split(envs, labels), _split(agents, labels))

    with nullcontext() if dry_run else locked(out), closing(pool):
        store = Store(out)
        backlog = running.find_backlog(plan, store, pool.survey, keep_stale=keep_stale)
        missing = [backlog.missing[key] for key in chosen if key in backlog.missing]
        reused = len(chosen) - len(missing)
        counts = {"runs": len(chosen), "reused": reused, "stale": len(backlog.changes)}
        _announce(f"Runs: {len(chosen)}. Finished before: {reused}. To do: {len(missing)}.")
        _announce_stale(list(backlog.changes.values()), keep_stale)
        if dry_run:
            titles = [job.title for job in missing]
            if as_json:
                print_json(counts | {"missing": titles})
            else:
                sys.stdout.writelines(f"{title}\n" for title in titles)
            return
        store.write_index(backlog.index)
        failures = []
        try:
            if missing:
                failures = running.collect(pool.run(missing), len(missing), store, _announce)
        except KeyboardInterrupt:
            _announce("Stopped. Finished runs are kept, and the same command does the rest.")
            raise typer.Exit(INTERRUPTED) from None
        written = write_report(out)
    if as_json:
        print_json(counts | {"failed": failures} | written.summary())
    else:
        print_report(written)
    if failures:
        _announce(f"{len(failures)} of {len(chosen)} runs failed; the same command retries them.")
        raise typer.Exit(SOME_RUNS_FAILED)


def _from_flags(
    envs: list[str],
    agents: list[str],
    env_arguments: list[str] | None,
    settings: list[str] | None,
    overrides: dict[str, int],
) -> "Sweep":
    from pomdp_gym.core.checks import check_choice

    from ..sweeps.description import default_label, parse_sweep

    if not (envs and agents):
        raise ValueError("give a sweep file, or both --envs and --agents")
    labels = [default_label(name) for name in agents]
    own: dict[str, list[str]] = {label: [] for label in labels}
    shared = []
    for pair in settings or ():
        owner = pair.partition("=")[0].rpartition(".")[0]
        if owner:
            own[check_choice("agent in --set", owner, labels)].append(pair[len(owner) + 1 :])
        else:
            shared.append(pair)
    arguments = parse_settings("--env-arg", env_arguments)
    fields = {
        "environments": [{"name": name, "settings": arguments} for name in envs],
        "agents": [
            {"name": name, "settings": parse_settings("--set", shared + own[label])}
            for name, label in zip(agents, labels, strict=True)
        ],
    }
    return parse_sweep(fields, Path(), overrides)


def _split(given: list[str] | None, labels: Container[str] = ()) -> list[str]:
    """The names in a repeatable flag, split at commas unless the comma is part of a label."""
    groups = ([each] if each in labels else each.split(",") for each in given or ())
    return [name.strip() for group in groups for name in group if name.strip()]


def _announce_stale(changes: list[list[str]], kept: bool) -> None:
    if names := sorted({name for each in changes for name in each}):
        shown = ", ".join(names[:_CHANGES_SHOWN]) + ", and more" * (len(names) > _CHANGES_SHOWN)
        way_out = "" if kept else " Their files stay, and --keep-stale reuses them."
        _announce(f"Stale: {len(changes)}. Changed since they ran: {shown}.{way_out}")


def _announce(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
