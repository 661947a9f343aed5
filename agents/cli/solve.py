"""`pomdp-gym solve`."""

import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import typer

from ..storage import check_vacant
from .options import AsJson, EnvArguments, EnvName, Seed, open_env, print_json

if TYPE_CHECKING:
    from ..solvers.budget import Progress
    from ..solvers.solution import Solution

FIRST_REPORT, REPORT_GROWTH, LONGEST_SILENCE = 0.05, 1.6, 10.0
PATIENCE = 3.0
SLOW_START = "Preparing. The first run after installing also compiles the solver, for some seconds."


def _option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


def solve(
    env_name: EnvName,
    method: Annotated[
        str | None,
        _option("sarsop, exact or qmdp. By default sarsop; exact for a horizon or discount 1."),
    ] = None,
    seconds: Annotated[float | None, _option("The time allowed: 10, or 60 for exact.")] = None,
    backups: Annotated[int | None, _option("A budget of work, which replays exactly.")] = None,
    horizon: Annotated[
        int | None, _option("The number of steps; by default, a short step cap.")
    ] = None,
    discount: Annotated[float | None, _option("Replaces the model's discount.")] = None,
    precision: Annotated[float | None, _option("Stop at this gap: 0.00001.")] = None,
    memory_mb: Annotated[float | None, _option("The cap on the solver's memory: 2048.")] = None,
    out: Annotated[Path | None, _option("Save an agent that holds its model.", "FOLDER")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a saved agent.")] = False,
    policy: Annotated[
        list[Path] | None, _option("Write an .alpha, .pg or .policy file; repeatable.", "FILE")
    ] = None,
    from_policy: Annotated[Path | None, _option("Read a policy; do not solve.", "FILE")] = None,
    plot_values: Annotated[Path | None, _option("Draw the value function.", "IMAGE")] = None,
    between: Annotated[
        tuple[str, str] | None, _option("The two states for --plot-values.", "STATE STATE")
    ] = None,
    plot_graph: Annotated[Path | None, _option("Draw the policy graph.", "IMAGE")] = None,
    seed: Seed = 0,
    env_arguments: EnvArguments = None,
    as_json: AsJson = False,
) -> None:
    """Find a policy, and bounds on the best possible value. Ctrl-C keeps the best so far."""
    from ..solvers import problem, solving
    from ..solvers.solution import Solution

    def make(**changes: float) -> Any:
        changed = (f"{name}={value}" for name, value in changes.items())
        return open_env(env_name, [*(env_arguments or ()), *changed])

    env = problem.with_discount(make, discount)
    user = "a policy file" if from_policy else method or "sarsop"
    model = problem.listed_problem(env, user).model
    # A long run must not be lost to a mistake that shows only at its end.
    _check_outputs(out, overwrite, policy or (), [p for p in (plot_values, plot_graph) if p])
    if model.tables.sensor is None and (plot_graph or ".pg" in [p.suffix for p in policy or ()]):
        raise ValueError(f"a policy graph needs listed observations, which {model.name} lacks")
    states = None
    if plot_values is not None:
        from ..solvers.value_plot import two_states

        states = two_states(model, between).tolist()

    given = {
        "method": method,
        "seconds": seconds,
        "backups": backups,
        "horizon": horizon,
        "precision": precision,
        "memory_mb": memory_mb,
    }
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if from_policy is None:
        with _Reporter() as reporter:
            solution = solving.solve(env, seed=seed, progress=reporter, **settings)
    elif settings:
        flag = next(iter(settings)).replace("_", "-")
        raise ValueError(f"--from-policy solves nothing, so it takes no --{flag}")
    else:
        solution = Solution.read(from_policy, env)

    if out is not None:
        solution.save(out, overwrite=overwrite)
        print(f"Saved the agent in {out}", file=sys.stderr)
    for path in policy or ():
        solution.write(path)
    _draw(solution, plot_values, states, plot_graph)
    if as_json:
        print_json(solution.summary())
    else:
        print(solution)


class _Reporter:
    """Prints the bounds as they tighten, less and less often."""

    def __init__(self) -> None:
        self._due = 0.0
        self._excuse = threading.Timer(PATIENCE, print, [SLOW_START], {"file": sys.stderr})

    def __enter__(self) -> Self:
        self._excuse.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._excuse.cancel()

    def __call__(self, progress: "Progress") -> None:
        from ..solvers.solution import spell_value

        seconds, backups, lower, upper = progress
        if seconds < self._due:
            return
        if not self._due:
            self._excuse.cancel()
            self._print("seconds", "backups", "lower", "upper", "gap")
        self._due = min(max(seconds * REPORT_GROWTH, FIRST_REPORT), seconds + LONGEST_SILENCE)
        bounds = () if lower is None or upper is None else (lower, upper, upper - lower)
        self._print(f"{seconds:.2f}", f"{backups:,}", *map(spell_value, bounds))

    def _print(self, *cells: str) -> None:
        print("".join(f"{cell:>13}" for cell in cells), file=sys.stderr, flush=True)


def _check_outputs(
    folder: Path | None, overwrite: bool, policies: Sequence[Path], images: Sequence[Path]
) -> None:
    from pomdp_gym.core.checks import check_choice
    from pomdp_gym.core.files import check_writable
    from pomdp_gym.formats.policy_writing import policy_suffix

    if folder is not None:
        check_vacant(folder, overwrite=overwrite)
    for path in policies:
        policy_suffix(path)
    for path in images:
        check_choice("image suffix", path.suffix.lower(), (".png", ".svg", ".pdf", ".jpg"))
    for path in (*policies, *images):
        in_new_folder = folder is not None and path.parent.resolve() == folder.resolve()
        if path.is_dir() or not (path.parent.is_dir() or in_new_folder):
            raise ValueError(f"cannot write {path}: it must be a file in a folder that exists")
        check_writable(path.parent)


def _draw(
    solution: "Solution", values: Path | None, states: list[int] | None, graph: Path | None
) -> None:
    if values is None and graph is None:
        return
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    if values is not None:
        solution.plot_values(states=states).savefig(values, dpi=130)
    if graph is not None:
        solution.plot_graph().savefig(graph, dpi=130)
    plt.close("all")
