"""FourRooms: the map from above, beside the view that the agent has of it."""

import math
from collections.abc import Mapping

import numpy as np
from pygame import Rect

from ...core.arrays import Array, Floats
from ...core.belief import Belief, WeightedStates
from ...core.snapshot import Snapshot
from ...rendering.art import marks
from ...rendering.canvas import Canvas
from ...rendering.grid import Grid, side_by_side
from ...rendering.scene import Legend, Scene, weighted
from ...rendering.style import BELIEF, FLOOR, INK, LIT, MUTED, STAGE, WALL, mix
from ...rendering.words import percent
from . import model as rooms
from .model import GOAL_X, GOAL_Y, HEADING, OWN_COLUMN, OWN_ROW, VIEW, FourRooms, X, Y

_MAP = Rect(STAGE.left + 16, STAGE.top + 20, 420, 420)
_VIEW = Rect(STAGE.right - 222, STAGE.centery - 105, 210, 210)
_UNSEEN = "#c4c9d1"
_VIEW_COLOURS = {rooms.UNSEEN: _UNSEEN, rooms.EMPTY: LIT, rooms.WALL: WALL, rooms.GOAL: LIT}
_DRAWS = 4000
_MOST_SPECKS = 400


class FourRoomsScene(Scene[FourRooms]):
    def __init__(self, model: FourRooms) -> None:
        super().__init__(model)
        self.grid = Grid(model.size, model.size, _MAP, y_down=True)
        self._cells = np.argwhere(np.ones((model.size, model.size)))
        self._small_view = Grid(VIEW, VIEW, _VIEW, y_down=True)
        self._large_view = Grid(VIEW, VIEW, STAGE.inflate(0, -64).move(0, 14), y_down=True)

    def draw(self, canvas: Canvas, snapshot: Snapshot) -> None:
        if not snapshot.reveal and snapshot.belief is None:
            self._draw_view(canvas, snapshot, self._large_view)
            return
        grid, belief = self.grid, self._drawable(snapshot.belief)
        self._draw_rooms(canvas)
        # The goal may be in a gap, but shading every cell that may be a gap would hide the walls.
        is_open = (self._cells != self.model.size // 2).all(axis=1)
        for (x, y), probability in self._gaps(snapshot, belief).items():
            canvas.box(grid.rect(x, y), mix(WALL, FLOOR, round(probability, 2)))
            is_open[x * self.model.size + y] = probability > 0.5
        if belief is not None:
            grid.heat(canvas, self._cells, self._probabilities(belief, GOAL_X, GOAL_Y) * is_open)
        if snapshot.reveal:
            for x, y in self._cells_in_sight(snapshot):
                grid.tile(canvas, x, y, LIT)
        # The belief stops one step short of the goal, and would look like a second agent.
        if belief is not None and not snapshot.terminated:
            self._draw_places(canvas, snapshot, self._probabilities(belief, X, Y))
        if snapshot.reveal:
            state, size = snapshot.state, max(14, 1.15 * grid.cell)
            canvas.picture(marks.FLAG, grid.centre(state[GOAL_X], state[GOAL_Y]), size * 1.15)
            canvas.picture(marks.POINTER, grid.centre(state[X], state[Y]), size, _angle(snapshot))
        self._draw_view(canvas, snapshot, self._small_view)

    def _draw_rooms(self, canvas: Canvas) -> None:
        grid, middle = self.grid, self.model.size // 2
        canvas.box(grid.bounds, WALL, 8)
        floor = grid.bounds.inflate(-2 * grid.cell, -2 * grid.cell)
        canvas.box(floor, FLOOR)
        if grid.cell >= 12:
            for offset in range(grid.cell - 1, floor.w - 1, grid.cell):
                canvas.box(Rect(floor.left + offset, floor.top, 2, floor.h), "#f8f9fb")
                canvas.box(Rect(floor.left, floor.top + offset, floor.w, 2), "#f8f9fb")
        centre = grid.rect(middle, middle)
        canvas.box(centre.inflate(floor.w - grid.cell, 0), WALL)
        canvas.box(centre.inflate(0, floor.h - grid.cell), WALL)

    def _draw_places(self, canvas: Canvas, snapshot: Snapshot, probabilities: Floats) -> None:
        """Where the agent believes that it is."""
        grid = self.grid
        for index in np.argsort(-probabilities, kind="stable")[:_MOST_SPECKS].tolist():
            at = grid.centre(*divmod(index, self.model.size))
            if probabilities[index] > 1 - 1e-9:
                canvas.picture(marks.POINTER, at, max(14, 1.15 * grid.cell), _angle(snapshot))
            elif probabilities[index] > 0:
                size = grid.cell * (0.16 + 0.6 * math.sqrt(probabilities[index]))
                canvas.picture(marks.dot(INK), at, 2 * round(size / 2))

    def _draw_view(self, canvas: Canvas, snapshot: Snapshot, grid: Grid) -> None:
        canvas.text(
            "what the agent sees", (grid.bounds.centerx, grid.bounds.top - 18), 15, bold=True
        )
        for (i, j), kind in np.ndenumerate(self.model.view(snapshot.observation)):
            grid.tile(canvas, i, j, _VIEW_COLOURS[int(kind)])
            if kind == rooms.GOAL:
                canvas.picture(marks.FLAG, grid.centre(i, j), grid.cell * 0.9)
        canvas.picture(marks.POINTER, grid.centre(OWN_COLUMN, OWN_ROW), grid.cell * 0.9)
        if grid is self._small_view:
            canvas.text("ahead is up", (grid.bounds.centerx, grid.bounds.bottom + 16), 13, MUTED)

    def text(self, snapshot: Snapshot) -> list[str]:
        view = self.model.view(snapshot.observation)
        sight = self._small_view.text(
            lambda i, j: "^" if (i, j) == (OWN_COLUMN, OWN_ROW) else "?.#G"[view[i, j]]
        )
        blocks = [["view, ahead is up", *sight]]
        if snapshot.reveal:
            state = snapshot.state
            symbols = np.where(self.model.walls(state), "#", ".")
            symbols[state[GOAL_X], state[GOAL_Y]] = "G"
            symbols[state[X], state[Y]] = ">v<^"[state[HEADING]]
            blocks.insert(0, ["map", *self.grid.text(lambda x, y: symbols[x, y])])
        lines = [*side_by_side(*blocks), "G goal, # wall, ? unseen; the arrow is the agent"]
        if (belief := self._drawable(snapshot.belief)) is not None:
            for name, entries in (("agent", (X, Y)), ("goal", (GOAL_X, GOAL_Y))):
                probabilities = self._probabilities(belief, *entries)
                cell = divmod(int(probabilities.argmax()), self.model.size)
                lines.append(
                    f"likeliest cell of the {name}: {cell}, {percent(probabilities.max())}"
                )
        return lines

    def legend(self, snapshot: Snapshot) -> Legend:
        signs = [
            (marks.POINTER, "agent"),
            (marks.FLAG, "goal"),
            (marks.swatch(LIT), "in sight"),
            (marks.swatch(_UNSEEN), "unseen"),
        ]
        if snapshot.belief is not None:
            signs.append((marks.swatch(BELIEF), "belief: goal’s cell"))
            signs.append((marks.SPECK, "belief: agent’s cell"))
            if not snapshot.reveal:
                signs.append((marks.swatch(mix(WALL, FLOOR, 0.3)), "belief: may be a gap"))
        return signs

    def keys(self) -> Mapping[str, int]:
        moves = {"up": rooms.FORWARD, "left": rooms.TURN_LEFT, "right": rooms.TURN_RIGHT}
        return moves | {str(idle): idle for idle in range(len(moves), len(rooms.ACTION_NAMES))}

    def _drawable(self, belief: Belief | None) -> Belief | None:
        """The belief if it gives cells' probabilities exactly, or else rows drawn from it once."""
        return belief if belief is None or hasattr(belief, "joint") else weighted(belief, _DRAWS)

    def _probabilities(self, belief: Belief, x: int, y: int) -> Floats:
        """The probability of each cell, for the pair of state entries that give one."""
        if hasattr(belief, "joint"):
            return np.asarray(belief.joint(x, y), np.float64).ravel()
        states, weights = weighted(belief)
        cells = states[:, x] * self.model.size + states[:, y]
        return np.asarray(np.bincount(cells, weights, self.model.size**2), np.float64)

    def _gaps(self, snapshot: Snapshot, belief: Belief | None) -> dict[tuple[int, int], float]:
        """The probability of a gap in each cell of the inner walls that may have one."""
        if snapshot.reveal or belief is None:
            belief = WeightedStates(snapshot.state[None], np.ones(1))
        middle, gaps = self.model.size // 2, {}
        for entry in range(rooms.NORTH_GAP, rooms.STEPS):
            probabilities = belief.marginal(entry, self.model.size)
            upright = entry in (rooms.NORTH_GAP, rooms.SOUTH_GAP)
            for place in np.flatnonzero(probabilities).tolist():
                gaps[(middle, place) if upright else (place, middle)] = float(probabilities[place])
        return gaps

    def _cells_in_sight(self, snapshot: Snapshot) -> Array:
        view, state = self.model.view(snapshot.observation), snapshot.state
        i, j = np.nonzero((view == rooms.EMPTY) | (view == rooms.GOAL))
        dx, dy = rooms.AHEAD_X[state[HEADING]], rooms.AHEAD_Y[state[HEADING]]
        ahead, right = OWN_ROW - j, i - OWN_COLUMN
        return np.column_stack(
            [state[X] + ahead * dx - right * dy, state[Y] + ahead * dy + right * dx]
        )


def _angle(snapshot: Snapshot) -> int:
    """The heading, in degrees clockwise from north."""
    return 90 * (int(snapshot.observation[rooms.SEEN_HEADING]) + 1)
