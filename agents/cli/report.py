"""`pomdp-gym report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .options import AsJson, print_json

if TYPE_CHECKING:
    from ..sweeps.report import Report

_LEFT_TO_THE_FILES = ("episodes", "regret_against")
_NEVER_WRAP = 1000


def report(
    folder: Annotated[Path, typer.Argument(help="The folder that `bench` filled, or its zip.")],
    baseline: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="Add every agent's paired difference from this one."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Where to write.", show_default="FOLDER/report"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a sweep's Markdown, LaTeX and CSV tables and its learning curves."""
    from ..sweeps.report import write_report

    written = write_report(folder, out, baseline)
    if as_json:
        print_json(written.summary())
    else:
        print_report(written)


def print_report(written: "Report") -> None:
    from ..sweeps.typesetting import LEGEND, spell

    console = Console(width=_NEVER_WRAP, markup=False, highlight=False, emoji=False)
    for table in (written.scores, written.differences):
        if not table.rows:
            continue
        kept = [i for i, column in enumerate(table.columns) if column.key not in _LEFT_TO_THE_FILES]
        shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
        for column in (table.columns[i] for i in kept):
            shown.add_column(column.title, justify="left" if column.kind == "text" else "right")
        for row in table.rows:
            shown.add_row(*(Text(spell(table.columns[i], row[i])) for i in kept))
        console.print(table.title, shown, "")
    console.print(LEGEND, *written.notes, sep="\n")
    if written.unused_files:
        console.print(f"Stale runs, or runs of other settings, left out: {written.unused_files}.")
    console.print(f"The full report is {written.page}, with LaTeX and CSV tables beside it.")
