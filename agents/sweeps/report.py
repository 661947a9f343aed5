"""Write a sweep's tables and plots. They depend on nothing but the files in its folder."""

import io
from pathlib import Path
from typing import Any, NamedTuple

from pomdp_gym.core.files import check_writable

from . import tables
from .findings import Findings
from .plots import plot_learning
from .store import REPORT, Store, slug, write_atomically
from .tables import Table
from .typesetting import LEGEND, markdown_text, to_csv, to_latex, to_markdown

PAGE = "report.md"

_PLOT_FORMATS: dict[str, dict[str, Any]] = {
    "png": {"Software": None},
    "pdf": {"CreationDate": None},
}
"""With the metadata to leave out, which would make a rebuilt plot differ."""


class Report(NamedTuple):
    page: Path
    scores: Table
    differences: Table
    costs: Table
    notes: list[str]
    unused_files: int

    def summary(self) -> dict[str, Any]:
        """As JSON values."""
        rows = {
            table.name: [dict(zip(table.plain_keys(), r, strict=True)) for r in table.plain_rows()]
            for table in (self.scores, self.differences, self.costs)
        }
        return {"report": str(self.page), **rows, "notes": self.notes}


def write_report(folder: Path, out: Path | None = None, baseline: str | None = None) -> Report:
    findings = Findings.read(Store(folder))
    out = out or (folder if folder.is_dir() else folder.with_suffix("")) / REPORT
    check_writable(out)
    notes = list(tables.notes(findings))
    details = (
        tables.scores(findings),
        tables.differences(findings, baseline),
        tables.costs(findings),
    )
    sections = ["# Results\n", LEGEND + "\n", "".join(f"- {markdown_text(n)}\n" for n in notes)]
    for table in (*tables.overviews(findings), *details, tables.each_seed(findings)):
        write_atomically(out / f"{table.name}.csv", to_csv(table).encode())
        write_atomically(out / f"{table.name}.tex", to_latex(table, notes).encode())
        sections += [f"## {table.title}\n", to_markdown(table)] if table.rows else []
    if pictures := _write_plots(findings, out):
        sections += ["## Learning curves\n", *pictures]
    write_atomically(out / PAGE, "\n".join(filter(None, sections)).encode())
    return Report(out / PAGE, *details, notes, findings.unused_files)


def _write_plots(findings: Findings, out: Path) -> list[str]:
    """Draw each environment that has a learner, and give the Markdown that shows them."""
    files, pictures = {}, []
    for number, environment in enumerate(findings.index.references, 1):
        if (figure := plot_learning(findings, environment)) is not None:
            name = f"curves-{number}-{slug(environment)}"
            for kind, metadata in _PLOT_FORMATS.items():
                files[f"{name}.{kind}"] = content = io.BytesIO()
                figure.savefig(content, format=kind, metadata=metadata)
            pictures.append(f"![{markdown_text(environment)}]({name}.png)\n")
    for name in _earlier_plots(out) - files.keys():
        (out / name).unlink(missing_ok=True)
    for name, content in files.items():
        write_atomically(out / name, content.getvalue())
    return pictures


def _earlier_plots(out: Path) -> set[str]:
    """The plots that the last report here drew, which may show other settings."""
    page = (out / PAGE).read_text("utf-8", "replace") if (out / PAGE).is_file() else ""
    shown = [path.stem for path in out.glob("curves-*.png") if f"]({path.name})" in page]
    return {f"{name}.{kind}" for name in shown for kind in _PLOT_FORMATS}
