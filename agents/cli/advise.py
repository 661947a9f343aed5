"""`pomdp-gym advise`."""

from pathlib import Path
from typing import Annotated

import typer

from .. import catalogue
from .options import AsJson, print_json

PRIOR_HELP = (
    "The belief before the history: 0.3,0.7 or STATE=0.3,STATE=0.7, or for one variable "
    "VARIABLE:VALUE=0.3,VALUE=0.7 (repeat it for others). By default, the model's start."
)


def advise(
    folder: Annotated[Path, typer.Argument(help="An agent saved by `pomdp-gym solve --out`.")],
    history: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="A row for each action and what was then observed."),
    ] = None,
    prior: Annotated[list[str] | None, typer.Option(metavar="BELIEF", help=PRIOR_HELP)] = None,
    as_json: AsJson = False,
) -> None:
    """Recommend the next action, given what was really done and seen."""
    from ..advice import recommendation as advice
    from ..solvers.agents import SolvedAgent
    from ..storage import Manifest, locate

    if folder.is_file():
        raise ValueError(f"{folder} is a file; advise takes the folder that `solve --out` saves")
    name = Manifest.read(locate(folder)).agent
    agent = catalogue.load(folder) if name in catalogue.SOLVER_NAMES else None
    if not isinstance(agent, SolvedAgent):
        raise ValueError(
            f"{folder} holds a {name} agent, which has no values to advise by; "
            "save one that does with `pomdp-gym solve --out`"
        )
    given = advice.advise(agent.solution, history, prior or ())
    if as_json:
        print_json(given.summary())
    else:
        print(given)
