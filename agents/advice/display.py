"""Advice in words, and as a table, JSON or CSV."""

import csv
import dataclasses
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, TextIO

from rich.cells import cell_len

from ..solvers.solution import spell_value

MAX_SHOWN_VALUES = 12
BAR_WIDTH = 24
ENDED = "(ended)"


@dataclasses.dataclass(frozen=True)
class Advice:
    """What to do next in one unit. Every action and value goes by its name."""

    action: str | None
    """None, with no values and no belief, if the unit's episode has ended."""
    action_values: dict[str, float]
    belief: dict[str, dict[str, float]]
    """The probability of each value of each state variable."""
    steps: int
    notes: list[str]


@dataclasses.dataclass(frozen=True, repr=False)
class AdviceByUnit:
    units: dict[str, Advice]
    """By name, which is empty if the log has no unit column."""
    notes: list[str]
    """Those that hold for every unit."""

    def __repr__(self) -> str:
        first, *others = self.units.values()
        lines = self._table() if others or first.action is None else _in_words(first)
        notes = [f"Note: {note}." for note in (*self._unit_notes(), *self.notes)]
        return "\n".join(lines + [""] * bool(notes) + notes)

    def summary(self) -> dict[str, Any]:
        """One unit's advice; or each named unit's, under `units`; as JSON values."""
        units = {
            name: vars(advice) | {"notes": advice.notes + self.notes}
            for name, advice in self.units.items()
        }
        if "" in units:
            return units[""]
        alone = next(iter(units.values())) if len(units) == 1 else {"notes": self.notes}
        return alone | {"units": units}

    def write_csv(self, file: TextIO) -> None:
        """A row for each unit, with every action value and probability."""
        actions, values = self._figures()
        titles = [f"value of {name}" for name in actions] + [f"P({v}={x})" for v, x in values]
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["unit", "steps", "action", *titles, "notes"])
        for name, advice in self.units.items():
            figures = [advice.action_values.get(action) for action in actions]
            figures += [advice.belief[v].get(x, 0.0) if advice.belief else None for v, x in values]
            texts = _as_text(name), advice.steps, _as_text(advice.action or "")
            writer.writerow([*texts, *figures, "; ".join(advice.notes)])

    def _figures(self) -> tuple[list[str], list[tuple[str, str]]]:
        """The actions, and the pairs of a variable and a value, that any unit has a figure for."""
        every = self.units.values()
        actions = dict.fromkeys(action for each in every for action in each.action_values)
        pairs = ((v, x) for each in every for v, values in each.belief.items() for x in values)
        return list(actions), list(dict.fromkeys(pairs))

    def _table(self) -> list[str]:
        """Every figure if they are few, or else the best action values and the likeliest states."""
        actions, values = self._figures()
        all_actions, all_values = len(actions) <= 6, len(values) <= 8
        is_factored = len({variable for variable, _ in values}) > 1
        titles = [f"value of {each}" for each in actions] if all_actions else ["best values"]
        labels = [f"P({f'{v}=' * is_factored}{x})" for v, x in values]
        rows = [["unit", "steps", "action", *titles, *(labels if all_values else ["likeliest"])]]
        for name, advice in self.units.items():
            rows.append(row := [name, str(advice.steps), advice.action or ENDED])
            if advice.action is None:
                row += [""] * (len(rows[0]) - len(row))
                continue
            if all_actions:
                row += [spell_value(advice.action_values[action]) for action in actions]
            else:
                best = _ranked(advice.action_values)[:3]
                row.append(", ".join(f"{action} {spell_value(value)}" for action, value in best))
            if all_values:
                row += [f"{advice.belief[v].get(x, 0):.4f}" for v, x in values]
            else:
                tops = [(v, *_ranked(each)[0]) for v, each in advice.belief.items()]
                row.append(", ".join(f"{f'{v}=' * is_factored}{x} {p:.2f}" for v, x, p in tops))
        tally = Counter(advice.action or ENDED for advice in self.units.values()).most_common()
        counts = ", ".join(f"{count:,} {_printable(action)}" for action, count in tally)
        figures = [1, *(at for at, t in enumerate(rows[0]) if t.startswith(("value of", "P(")))]
        return [*_aligned(rows, figures), "", f"In all: {counts}."]

    def _unit_notes(self) -> list[str]:
        if len(self.units) == 1:
            return next(iter(self.units.values())).notes
        alike: dict[str, list[tuple[str, str]]] = {}
        for name, advice in self.units.items():
            for note in advice.notes if advice.action is not None else ():
                alike.setdefault(re.sub(r"\d| \(.*\)", "", note), []).append((name, note))
        return [
            f"in {_printable(name)}, {note}" + f"; likewise in {len(others):,} more" * bool(others)
            for (name, note), *others in alike.values()
        ]


def _in_words(advice: Advice) -> list[str]:
    steps = f"{advice.steps} step{'' if advice.steps == 1 else 's'}"
    lines = [f"After {steps}, the recommended action is {advice.action}.", "", "Action values"]
    ranked = _ranked(advice.action_values)
    lines += _aligned([("", name, f"{spell_value(value):>12}") for name, value in ranked])
    for variable, probabilities in advice.belief.items():
        rows = list(probabilities.items())
        if len(rows) > MAX_SHOWN_VALUES:
            rows = [row for row in _ranked(probabilities) if row[1]]
        if rest := rows[MAX_SHOWN_VALUES:]:
            rows[MAX_SHOWN_VALUES:] = [(f"({len(rest):,} others)", sum(p for _, p in rest))]
        lines += ["", f"Belief about {variable}"]
        lines += _aligned([("", name, f"{p:.4f} {'#' * round(p * BAR_WIDTH)}") for name, p in rows])
    return lines


def _ranked(figures: dict[str, float]) -> list[tuple[str, float]]:
    return sorted(figures.items(), key=lambda item: -item[1])


def _aligned(rows: Sequence[Sequence[str]], to_the_right: Sequence[int] = ()) -> list[str]:
    columns = []
    for at, column in enumerate(zip(*rows, strict=True)):
        texts = list(map(_printable, column))
        width = max(map(cell_len, texts))
        padded = ((text, " " * (width - cell_len(text))) for text in texts)
        columns.append([pad + text if at in to_the_right else text + pad for text, pad in padded])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def _as_text(name: str) -> str:
    """A name that a spreadsheet will not run as a formula."""
    is_formula = name.startswith(("=", "+", "-", "@")) and not re.fullmatch(r".[\d.]*", name)
    return f"'{name}" if is_formula else name
