"""Read a CSV file of the actions taken and the observations seen, however it was saved."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pomdp_gym.core.arrays import Bools
from pomdp_gym.core.model import Model, Variable
from pomdp_gym.core.names import joint_count, joint_names, with_nothing
from pomdp_gym.formats import FileModel
from pomdp_gym.formats.file_model import reading_count
from pomdp_gym.formats.source import Source
from pomdp_gym.formats.spelling import quote, unknown

DELIMITERS = ",;\t|"
NO_VALUE = ("", "-", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none")
"""What a cell may hold for "not known", unless the model has a name like it."""

_ACTION_TITLE = re.compile(r"actions?(taken|name)?")
_OBSERVATION_TITLE = re.compile(r"(observations?|obs|observed)(seen|name)?")
_SPREADSHEET_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Names:
    """Finds a name as people type it: in any letter case, or with spaces for hyphens."""

    def __init__(self, kind: str, names: Sequence[str]) -> None:
        self.kind, self.names = kind, names

    def find(self, text: str) -> int | None:
        """The index of the name, or of the number if no name is one. None if there is none."""
        if text in self._exact:
            return self._exact[text]
        whole = re.fullmatch(r"(-?[0-9]{1,18})(?:[.,]0+)?", text)
        if whole and not ("," in text and self._has_commas):
            number = int(whole[1])
            if self._has_numbers:
                return self._exact.get(str(number))
            return number if 0 <= number < len(self.names) else None
        alike = self._loose.get(text.casefold()) or self._loose.get(fold(text), [])
        if len(alike) > 1:
            choices = " or ".join(quote(self.names[index]) for index in alike)
            raise ValueError(f"{self.kind} {quote(text)} could be {choices}; spell it exactly")
        return alike[0] if alike else None

    def index(self, text: str) -> int:
        if (found := self.find(text)) is None:
            raise ValueError(unknown(self.kind, text, self.names))
        return found

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _has_numbers(self) -> bool:
        return any(re.fullmatch(r"[+-]?[0-9.]+", name) for name in self.names)

    @cached_property
    def _has_commas(self) -> bool:
        return any("," in name for name in self.names)

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            for key in {name.casefold(), fold(name)} - {""}:
                found.setdefault(key, []).append(index)
        return found


def fold(text: str) -> str:
    """Text without its letter case, spaces, underscores and inner hyphens."""
    return re.sub(r"[\s_]+|(?<=.)[-–—]", "", text).casefold()


class Event(NamedTuple):
    """One row: an action and what was seen after it; or, with no action, at the start."""

    line: int
    action: int | None
    observations: Bools
    """[O] The observations that fit the row."""
    seen: Mapping[int, int]
    """The value of each state variable that the row gives, by the variable's position."""
    is_blank: bool
    """Whether the row says nothing of what was observed."""


class _Column(NamedTuple):
    role: str
    """Either "action", "observation" or "state"."""
    values: Names
    stride: int = 1
    """The index that it tells of has this column's value at `index // stride % len(values)`."""
    position: int = 0


class History(NamedTuple):
    events: list[Event]
    notes: list[str]


def read_history(path: Path, model: Model) -> History:
    """The rows of a CSV file, whose columns are found by their titles."""
    source = Source(str(path))
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) in _SPREADSHEET_MARKS:
                raise source.error(None, "this is a workbook; save its sheet as CSV")
    text = source.read_text()
    layout = _Layout(model)
    tables = [_rows(source, text, delimiter) for delimiter in DELIMITERS]
    if not tables[0]:
        return History([], [f"{path} is empty, so this is the advice for the start"])
    # The header is the row with the most titles that mean something; above it may be a heading.
    candidates = [(rows, at) for rows in tables for at in range(min(len(rows), 50))]
    rows, at = max(candidates, key=lambda found: layout.count_titles(found[0][found[1]][1]))
    header_line, titles = rows[at]
    if not layout.count_titles(titles):
        rows, titles, at = _without_header(source, tables, layout), ["action", "observation"], -1
    try:
        columns = layout.columns(titles)
    except ValueError as error:
        raise source.error(header_line, str(error)) from None
    ignored = [quote(t) for t, column in zip(titles, columns, strict=True) if t and not column]
    events: list[Event] = []
    for line, cells in rows[at + 1 :]:
        if cells == titles or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        try:
            if any(cells[len(titles) :]):
                raise ValueError(f"this row has more cells than the {len(titles)} columns")
            event = layout.event(line, columns, cells)
            if event.action is None and events and not event.is_blank:
                raise ValueError("this row has no action; only the first may show the start")
        except ValueError as error:
            raise source.error(line, str(error)) from None
        if event.action is not None or not event.is_blank:
            events.append(event)
    return History(events, [f"columns not used: {', '.join(ignored)}"] if ignored else [])


def _rows(source: Source, text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise source.error(reader.line_num, f"this is not CSV: {error}") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _without_header(
    source: Source, tables: list[list[tuple[int, list[str]]]], layout: "_Layout"
) -> list[tuple[int, list[str]]]:
    """Rows of an action and an observation, under at most a heading of one cell."""
    for rows in tables:
        if len(rows) > 1 and not any(rows[0][1][1:]) and layout.actions.find(rows[0][1][0]) is None:
            rows = rows[1:]
        first = rows[0][1] if rows else []
        if len(first) > 1 and (not first[0] or layout.actions.find(first[0]) is not None):
            return rows
    raise source.error(
        tables[0][0][0], "expected a header that names the columns, such as `action,observation`"
    )


class _Layout:
    """What each column of a history for one model may hold."""

    def __init__(self, model: Model) -> None:
        tables = model.tables
        self._symbols = np.arange(tables.observation_count or 0)
        self._action_count = tables.action_count
        self.actions = Names(
            "action", [model.describe_action(a) for a in range(tables.action_count)]
        )
        # In a model file the fully observed values come first in an observation, then the reading.
        is_file = isinstance(model, FileModel)
        sensed = model.observation_variables if isinstance(model, FileModel) else ()
        self._readings = reading_count(sensed) if is_file else len(self._symbols)
        names = model.observation_names or [str(symbol) for symbol in self._symbols]
        self._observations = Names("observation", names)
        self._reading_names = Names(
            "observation", with_nothing(joint_names(sensed)) if sensed else ()
        )
        self._whole = {
            "action": _Column("action", self.actions),
            "observation": _Column("observation", self._observations),
        }
        self._titled: dict[str, _Column] = {}
        acting = model.action_variables if isinstance(model, FileModel) else ()
        for role, variables in (("action", acting), ("observation", sensed)):
            for position, variable in enumerate(variables):
                self._add(role, variable, joint_count(variables[position + 1 :]), position)
                if len(variables) == 1:
                    self._titled[variable.name] = self._whole[role]
        for position, variable in enumerate(model.state_variables):
            if variable.observed:
                self._add("state", variable, 1, position)
        self._sensed_count = joint_count(sensed)
        self._needs_observations = self._sensed_count > 1 or not is_file
        self._titles = Names("column", list(self._titled))

    def count_titles(self, cells: Sequence[str]) -> int:
        return sum(self._column(cell) is not None for cell in cells)

    def columns(self, titles: Sequence[str]) -> list[_Column | None]:
        """What each title stands for."""
        columns = [self._column(title) for title in titles]
        roles = [column.role for column in columns if column]
        for index, column in enumerate(columns):
            if column and column in columns[:index]:
                raise ValueError(f"two columns mean the same as {quote(titles[index])}")
        lacks_observations = self._needs_observations and "observation" not in roles
        if "action" not in roles or lacks_observations:
            missing = "observation" if "action" in roles else "action"
            raise ValueError(f"the header {quote(','.join(titles))} has no column `{missing}`")
        return columns

    def event(self, line: int, columns: Sequence[_Column | None], cells: Sequence[str]) -> Event:
        fitting = {
            "action": np.ones(self._action_count, bool),
            "observation": np.ones(len(self._symbols), bool),
        }
        given, seen = set(), {}
        for column, cell in zip(columns, cells, strict=False):
            if column is None or self._is_unknown(column, cell):
                continue
            given.add(column.role)
            if column.role == "state":
                seen[column.position] = column.values.index(cell)
            else:
                fitting[column.role] &= self._fits(column, cell)
        actions = np.flatnonzero(fitting["action"])
        if "action" in given and len(actions) != 1:
            raise ValueError("this row must give each of the action's variables one value")
        action = int(actions[0]) if "action" in given else None
        return Event(line, action, fitting["observation"], seen, given <= {"action"})

    def _is_unknown(self, column: _Column, cell: str) -> bool:
        names = [column.values, *[self._reading_names] * (column.values is self._observations)]
        return cell.casefold() in NO_VALUE and all(each.find(cell) is None for each in names)

    def _fits(self, column: _Column, cell: str) -> Bools:
        """Which actions, or which observations, agree with a cell."""
        if column.role == "action":
            indices = np.arange(self._action_count)
        elif column.values is not self._observations:
            indices = self._symbols % self._readings
        elif (reading := self._reading_names.find(cell)) is not None:
            return np.equal(self._symbols % self._readings, reading)
        elif self._reading_names.names and self._observations.find(cell) is None:
            raise ValueError(unknown("observation", cell, self._reading_names.names))
        else:
            indices = self._symbols
        count = len(column.values.names)
        fits: Bools = indices // column.stride % count == column.values.index(cell)
        if column.role == "observation" and column.values is not self._observations:
            fits &= indices < self._sensed_count
        return fits

    def _add(self, role: str, variable: Variable, stride: int, position: int) -> None:
        values = Names(f"value of {variable.name}", variable.values)
        self._titled[variable.name] = _Column(role, values, stride, position)

    def _column(self, title: str) -> _Column | None:
        bare = fold(re.sub(r"\(.*\)|\[.*\]|[#:*]", "", title))
        titled = None if title.isdigit() or not title else self._titles.find(title)
        if titled is not None:
            return self._titled[self._titles.names[titled]]
        if _ACTION_TITLE.fullmatch(bare):
            return self._whole["action"]
        return self._whole["observation"] if _OBSERVATION_TITLE.fullmatch(bare) else None
