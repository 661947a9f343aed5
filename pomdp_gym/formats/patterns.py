"""A table given as both formats give it: by patterns with wildcards, of which the latest wins.

Patterns are never expanded. Each set of wildcard positions keeps a sorted list of cells, and a row
is found by one search in each list, so memory follows the file and the non-zero entries.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Bools, Floats, Integers
from ..core.jit import compiled, kernel
from ..core.tables import Sparse
from .source import Source

ANY = -1
"""In a pattern: the same numbers hold for every value of this axis."""
EACH = -2
"""In a pattern: this axis runs through its values, consuming numbers; the last runs fastest."""

MAX_AXES = 60
_SLICE_ENTRIES = 2**20
_SLICE_WORK = 10**8
_SEARCH_WORK = 8
_NONE = -1


class _Index(NamedTuple):
    """The cells that patterns set, in groups that share their wildcard positions."""

    sizes: Integers
    """[row axes]"""
    width: int
    strides: Integers
    """[groups, row axes] 0 for a wildcard."""
    fills_row: Bools
    """[groups] Whether the column is a wildcard."""
    first: Integers
    """[groups + 1]"""
    cell: Integers
    rank: Integers
    """[cells] Grows through the file, so the highest that covers a cell decides it."""
    value: Floats


class PatternTable:
    """A table whose first `row_axes` axes choose a row, and whose others choose a column.

    Each pattern comes with its `place`, a number that grows through the file, and from which
    `line_at` tells the line.
    """

    def __init__(
        self,
        source: Source,
        name: str,
        shape: Sequence[int],
        row_axes: int,
        place: int,
        line_at: Callable[[int], int],
    ) -> None:
        self.name, self.shape, self.row_axes = name, tuple(shape), row_axes
        self.line_at, self.line = line_at, line_at(place)
        if len(shape) > MAX_AXES or math.prod(shape) >= 2**62:
            raise source.error(self.line, f"{name} depend on too many values to be numbered")
        self.row_count, self.width = math.prod(shape[:row_axes]), math.prod(shape[row_axes:])
        self._source = source
        self._strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self._column_bits = (1 << len(shape)) - (1 << row_axes)
        self._size = 0
        # Cells, ranks and values, by the bits of the axes that are not wildcards.
        self._groups: dict[int, tuple[array[Any], ...]] = defaultdict(
            lambda: (array("q"), array("q"), array("d"))
        )

    def set_cells(self, patterns: Integers, values: Floats, places: Integers) -> None:
        """Give many patterns, [patterns, axes] and without EACH, one value apiece."""
        fixed = (patterns >= 0) @ (1 << np.arange(len(self.shape)))
        cells = np.maximum(patterns, 0) @ np.array(self._strides)
        for bits in np.unique(fixed).tolist():
            chosen = fixed == bits
            self._store(bits, cells[chosen], 2 * places[chosen], values[chosen])

    def fill(self, pattern: Sequence[int], value: float, place: int) -> None:
        """Give every cell of a pattern the same value."""
        bits, cell = self._locate(pattern)
        if bits & self._column_bits not in (0, self._column_bits):
            self._store(bits, np.array([cell]), np.array([2 * place]), np.array([value]))
            return
        for stored, item in zip(self._groups[bits], (cell, 2 * place, value), strict=True):
            stored.append(item)

    def set_block(
        self, pattern: Sequence[int], numbers: Floats, place: int, first_place: int | None = None
    ) -> None:
        """Spread `block_size` numbers, perhaps with consecutive places, over the EACH axes."""
        positions = np.flatnonzero(numbers)
        places = None if first_place is None else first_place + positions
        self.set_sparse(pattern, positions, numbers[positions], place, places)

    def set_identity(self, pattern: Sequence[int], place: int) -> None:
        """Put the identity matrix on a pattern's two EACH axes, which must be of one size."""
        size = math.isqrt(self.block_size(pattern))
        self.set_sparse(pattern, np.arange(size) * (size + 1), np.ones(size), place)

    def set_sparse(
        self,
        pattern: Sequence[int],
        positions: Array,
        values: Floats,
        place: int,
        places: Array | None = None,
    ) -> None:
        """As `set_block`, given only the numbers that are not zero and their positions."""
        self.fill(pattern, 0.0, place)
        bits, first = self._locate(pattern)
        cells = np.full(len(positions), first)
        for axis in reversed(range(len(pattern))):
            if pattern[axis] == EACH:
                positions, digits = np.divmod(positions, self.shape[axis])
                cells += digits * self._strides[axis]
                bits |= 1 << axis
        places = np.full(len(cells), place) if places is None else places
        # The higher rank wins, so these numbers override the zeros just filled in at 2 * place.
        self._store(bits, cells, 2 * places + 1, values)

    def block_size(self, pattern: Sequence[int]) -> int:
        """How many numbers a pattern consumes."""
        return math.prod(size for size, at in zip(self.shape, pattern, strict=True) if at == EACH)

    def depends_on(self, axis: int) -> bool:
        return any(bits >> axis & 1 for bits in self._groups)

    def rows(self, rows: Integers) -> Sparse:
        """[rows, width] The final values in some rows. No pattern may be added after this."""
        return self._resolve(rows, self._index.value)

    def places(self, rows: Integers) -> Sparse:
        """[rows, width] The place of the pattern that decides each non-zero value."""
        return self._resolve(rows, (self._index.rank // 2).astype(np.float64))

    def last_line(self, row: int) -> int | None:
        """The line of the last pattern that touches a row."""
        index = self._index
        digits = np.array(np.unravel_index(row, self.shape[: self.row_axes]), np.int64)
        wanted = np.repeat(index.strides @ digits, np.diff(index.first))
        ranks = index.rank[index.cell - index.cell % self.width == wanted]
        return self.line_at(int(ranks.max()) // 2) if len(ranks) else None

    def _locate(self, pattern: Sequence[int]) -> tuple[int, int]:
        bits = cell = 0
        for axis, index in enumerate(pattern):
            if index >= 0:
                bits |= 1 << axis
                cell += index * self._strides[axis]
        return bits, cell

    def _store(self, bits: int, cells: Array, ranks: Array, values: Floats) -> None:
        # The search needs all column axes to be wildcards or none, so a mixed pattern is expanded.
        columns = range(self.row_axes, len(self.shape)) if bits & self._column_bits else ()
        loose = [axis for axis in columns if not bits >> axis & 1]
        self._size += len(cells) * math.prod(self.shape[axis] for axis in loose)
        self._source.check_entries(self.line, self._size, self.name)
        for axis in loose:
            size = self.shape[axis]
            cells = np.add.outer(cells, np.arange(size) * self._strides[axis]).ravel()
            ranks, values, bits = ranks.repeat(size), values.repeat(size), bits | 1 << axis
        self._source.spend(self.line, _SEARCH_WORK * len(cells))
        for stored, added in zip(self._groups[bits], (cells, ranks, values), strict=True):
            stored.frombytes(added.astype(stored.typecode).tobytes())

    @cached_property
    def _index(self) -> _Index:
        parts = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
        for group in self._groups.values():
            cells, ranks, values = map(np.asarray, group)
            order = np.lexsort((ranks, cells))
            latest = order[np.diff(cells[order], append=-1) != 0]
            parts.append((cells[latest], ranks[latest], values[latest]))
        cells, ranks, values = (np.concatenate(part) for part in zip(*parts, strict=True))
        bits = np.array(list(self._groups), np.int64)
        fixed = bits[:, None] >> np.arange(self.row_axes) & 1
        return _Index(
            sizes=np.array(self.shape[: self.row_axes], np.int64),
            width=self.width,
            strides=fixed * np.array(self._strides[: self.row_axes], np.int64),
            fills_row=bits & self._column_bits == 0,
            first=np.cumsum([len(part[0]) for part in parts]),
            cell=cells.astype(np.int64),
            rank=ranks.astype(np.int64),
            value=values,
        )

    def _resolve(self, rows: Integers, data: Floats) -> Sparse:
        rows = np.ascontiguousarray(rows, np.int64)
        sizes = np.zeros(len(rows) + 1, np.int64)
        columns, winners = np.empty((2, _SLICE_ENTRIES + self.width), np.int64)
        best = np.full(self.width, _NONE)
        found_columns, found_data = [np.zeros(0, np.int32)], [np.zeros(0)]
        done = total = 0
        while done < len(rows):
            count, found, work = _resolve_rows(
                self._index, rows[done:], sizes[done + 1 :], columns, winners, best
            )
            done, total = done + count, total + found
            self._source.check_entries(self.line, total, self.name)
            self._source.spend(self.line, work)
            found_columns.append(columns[:found].astype(np.int32))
            found_data.append(data[winners[:found]])
        parts = np.concatenate(found_data), np.concatenate(found_columns), np.cumsum(sizes)
        matrix: Sparse = sparse.csr_array(parts, (len(rows), self.width))
        matrix.sort_indices()
        return matrix


@compiled
def _first_from(cells: Integers, first: int, end: int, wanted: int) -> int:
    """The first position, in a sorted stretch, whose cell is at least the wanted one."""
    while first < end:
        middle = (first + end) >> 1
        if cells[middle] < wanted:
            first = middle + 1
        else:
            end = middle
    return first


@kernel
def _resolve_rows(
    index: _Index,
    rows: Integers,
    sizes: Integers,
    columns: Integers,
    winners: Integers,
    best: Integers,
) -> tuple[int, int, int]:
    """List each row's non-zero columns and the entries that decide them, for one slice of work.

    `best` holds the latest entry for each column of the row at hand, and _NONE between rows.
    Returns the numbers of rows done, of entries found and of work spent.
    """
    cell, rank, value, width = index.cell, index.rank, index.value, index.width
    digits = np.empty(len(index.sizes), np.int64)
    done = found = work = 0
    while done < len(rows) and found < _SLICE_ENTRIES and work < _SLICE_WORK:
        rest = rows[done]
        for axis in range(len(digits) - 1, -1, -1):
            rest, digits[axis] = divmod(rest, index.sizes[axis])
        fill, touched = _NONE, found
        for group in range(len(index.fills_row)):
            row_start, end = 0, index.first[group + 1]
            for axis in range(len(digits)):
                row_start += digits[axis] * index.strides[group, axis]
            entry = _first_from(cell, index.first[group], end, row_start)
            work += _SEARCH_WORK
            while entry < end and cell[entry] < row_start + width:
                column = cell[entry] - row_start
                if index.fills_row[group]:
                    if fill == _NONE or rank[entry] > rank[fill]:
                        fill = entry
                elif best[column] == _NONE:
                    best[column], columns[touched] = entry, column
                    touched += 1
                elif rank[entry] > rank[best[column]]:
                    best[column] = entry
                entry += 1
                work += 1
        row_first = found
        if fill != _NONE and value[fill] != 0:
            touched = found + width
            for column in range(width):
                columns[found + column] = column
        for position in range(row_first, touched):
            column = columns[position]
            winner, best[column] = best[column], _NONE
            if winner == _NONE or (fill != _NONE and rank[fill] > rank[winner]):
                winner = fill
            if value[winner] != 0:
                columns[found], winners[found] = column, winner
                found += 1
        work += touched - row_first
        sizes[done] = found - row_first
        done += 1
    return done, found, work
