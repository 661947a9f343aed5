"""Battleship: the sea with every shot so far, beside the fleet to be sunk."""

from collections.abc import Mapping

import numpy as np
from pygame import Rect

from ...core.arrays import Array, Floats
from ...core.belief import Belief
from ...core.snapshot import Snapshot
from ...rendering.art import marks
from ...rendering.canvas import Canvas, Point
from ...rendering.grid import Grid, side_by_side
from ...rendering.scene import Legend, Scene, weighted
from ...rendering.style import BAD, BELIEF, MUTED, OBSERVED, STAGE
from ...rendering.words import tenths
from .art import BLAST, SPLASH, WATER, ship
from .model import FIRST_SHIP, SHIP_ENTRIES, Battleship

_MAP = Rect(STAGE.left + 32, STAGE.top + 14, 420, 420)
_FLEET = Rect(STAGE.right - 196, STAGE.top + 48, 176, 270)


class BattleshipScene(Scene[Battleship]):
    """The agent has seen where it fired and what it hit, so those always show."""

    click_help = "fire"

    def __init__(self, model: Battleship) -> None:
        super().__init__(model)
        self.grid = Grid(model.size, model.size, _MAP)
        self.cells = np.array([self._cell(action) for action in range(model.size**2)])

    def draw_backdrop(self, canvas: Canvas) -> None:
        for x, y in self.cells.tolist():
            self.grid.tile(canvas, x, y, WATER)
        self.grid.number_axes(canvas)
        canvas.text("the fleet", (_FLEET.left, _FLEET.top - 18), 15, anchor="midleft", bold=True)
        lengths = self.model.lengths
        pitch = min(44, _FLEET.h // len(lengths))
        unit = min(pitch, _FLEET.w // lengths[0])
        for row, length in enumerate(lengths):
            at = (_FLEET.left + unit * length / 2, _FLEET.top + pitch * (row + 0.5))
            canvas.picture(ship(length), at, unit * length)

    def draw(self, canvas: Canvas, snapshot: Snapshot) -> None:
        grid, (fired, hit) = self.grid, self._shots(snapshot)
        if snapshot.belief is not None and not snapshot.terminated:
            decks = self.cells[self.model.occupied(snapshot.state) & snapshot.reveal].tolist()
            probabilities = self._probabilities(snapshot.belief) * ~fired
            grid.heat(canvas, self.cells, probabilities, WATER, {(x, y) for x, y in decks})
        for length, (x, y, vertical) in self._ships(snapshot):
            half = (length - 1) / 2
            at = grid.centre(x, y + half) if vertical else grid.centre(x + half, y)
            canvas.picture(ship(length), at, length * grid.cell, -90 * vertical)
        for (x, y), struck in zip(self.cells[fired].tolist(), hit[fired], strict=True):
            canvas.picture(BLAST if struck else SPLASH, grid.centre(x, y), 0.85 * grid.cell)
        if snapshot.action is not None:
            at = grid.centre(*self._cell(snapshot.action))
            canvas.picture(marks.frame(OBSERVED, 9), at, grid.cell + 4)
        hits, needed, y = int(hit.sum()), sum(self.model.lengths), _FLEET.bottom + 28
        canvas.text(f"{hits} of {needed} hits", (_FLEET.left, y), 17, anchor="midleft", bold=True)
        canvas.bar(Rect(_FLEET.left, y + 18, _FLEET.w, 14), hits / needed, BAD)
        goal = f"success: within {self.model.rules.success_shots} shots"
        canvas.text(goal, (_FLEET.left, y + 52), 13, MUTED, anchor="midleft", width=_FLEET.w)

    def text(self, snapshot: Snapshot) -> list[str]:
        fired, hit = self._shots(snapshot)
        ships = self.model.occupied(snapshot.state) & snapshot.reveal
        maps = [self._map("sea", np.select([hit, fired, ships], ["X", "o", "#"], "."))]
        if snapshot.belief is not None:
            probabilities = list(map(tenths, self._probabilities(snapshot.belief)))
            maps.append(
                self._map("ships, tenths", np.select([hit, fired], ["X", " "], probabilities))
            )
        return [*side_by_side(*maps), "X hit, o miss, # ship; fire at x3y7 for column 3, row 7"]

    def legend(self, snapshot: Snapshot) -> Legend:
        signs = [(BLAST, "hit"), (SPLASH, "miss"), (marks.frame(OBSERVED, 12), "last shot")]
        if snapshot.belief is not None:
            signs.append((marks.swatch(BELIEF), "belief: a ship is here"))
        return signs

    def describe_action(self, action: int) -> str:
        return f"fire at {self._cell(action)}"

    def keys(self) -> Mapping[str, int]:
        return {}

    def action_at(self, point: Point) -> int | None:
        cell = self.grid.cell_at(point)
        return cell and cell[1] * self.model.size + cell[0]

    def steer(self, aim: int, right: int, up: int) -> int:
        (x, y), size = self._cell(aim), self.model.size
        return (y + up) % size * size + (x + right) % size

    def draw_aim(self, canvas: Canvas, snapshot: Snapshot, aim: int) -> None:
        canvas.picture(marks.SIGHT, self.grid.centre(*self._cell(aim)), 1.2 * self.grid.cell)

    def _cell(self, action: int) -> tuple[int, int]:
        return action % self.model.size, action // self.model.size

    def _map(self, title: str, symbols: Array) -> list[str]:
        size = self.model.size
        rows = self.grid.text(lambda x, y: symbols[y * size + x])
        numbered = [f"{size - 1 - index:2} {row}" for index, row in enumerate(rows)]
        return [title, *numbered, "   " + " ".join(str(x % 10) for x in range(size))]

    def _shots(self, snapshot: Snapshot) -> tuple[Array, Array]:
        """Which cells have been fired at, and which of them were hits."""
        fired = snapshot.state[self.model.rules.first_cell :] == 1
        return fired, fired & self.model.occupied(snapshot.state)

    def _ships(self, snapshot: Snapshot) -> list[tuple[int, list[int]]]:
        places = snapshot.state[FIRST_SHIP : self.model.rules.first_cell].reshape(-1, SHIP_ENTRIES)
        return (
            list(zip(self.model.lengths, places.tolist(), strict=True)) if snapshot.reveal else []
        )

    def _probabilities(self, belief: Belief) -> Floats:
        """The probability of a ship on each cell."""
        states, weights = weighted(belief)
        size, probabilities = self.model.size, np.zeros(len(self.cells))
        for number, length in enumerate(self.model.lengths):
            first = FIRST_SHIP + SHIP_ENTRIES * number
            x, y, vertical = states[:, first : first + SHIP_ENTRIES].T
            cells = y * size + x + np.arange(length)[:, None] * np.where(vertical, size, 1)
            probabilities += np.bincount(
                cells.ravel(), np.tile(weights, length), len(probabilities)
            )
        return probabilities
