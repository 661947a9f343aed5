"""MineSweeper: the board, with the number at the last cell and each cell's risk."""

import numpy as np

from ...core.arrays import Array
from ...core.snapshot import Snapshot
from ...rendering.art import marks
from ...rendering.canvas import Canvas, Point
from ...rendering.grid import Grid
from ...rendering.scene import Legend, Scene
from ...rendering.style import BAD, BELIEF, FLOOR, INK, LIT, MUTED, OBSERVED, STAGE
from ...rendering.words import tenths
from .model import FIRST_MINE, MineSweeper

_MINE = marks.dot(INK, BAD)


class MineSweeperScene(Scene[MineSweeper]):
    """Numbers that the agent saw earlier show only when the state is revealed."""

    click_help = "open"

    def __init__(self, model: MineSweeper) -> None:
        super().__init__(model)
        self.grid = Grid(
            model.rules.columns, model.rules.rows, STAGE.inflate(-56, -56), y_down=True
        )
        self.places = np.column_stack(np.divmod(np.arange(model.cells), self.grid.columns)[::-1])

    def draw_backdrop(self, canvas: Canvas) -> None:
        for x, y in self.places.tolist():
            self.grid.tile(canvas, x, y)
        self.grid.number_axes(canvas)

    def draw(self, canvas: Canvas, snapshot: Snapshot) -> None:
        grid, (mines, opened) = self.grid, snapshot.state[FIRST_MINE:].reshape(2, -1)
        if snapshot.belief is not None:
            grid.heat(canvas, self.places, self._risks(snapshot))
        for cell, (x, y) in enumerate(self.places.tolist()):
            is_last = cell == snapshot.action
            if snapshot.reveal and mines[cell]:
                canvas.picture(_MINE, grid.centre(x, y), 0.45 * grid.cell)
            elif is_last or (snapshot.reveal and opened[cell]):
                number = snapshot.observation[0] if is_last else self.model.blocks[cell] @ mines
                grid.tile(canvas, x, y, LIT)
                canvas.text(
                    str(number), grid.centre(x, y), grid.cell // 2, INK if is_last else MUTED
                )
            if is_last:
                canvas.picture(marks.frame(OBSERVED, 8), grid.centre(x, y), grid.cell)

    def text(self, snapshot: Snapshot) -> list[str]:
        if snapshot.belief is None:
            return super().text(snapshot)
        risks = self._risks(snapshot).reshape(self.grid.rows, -1)
        board = self.grid.text(lambda x, y: tenths(risks[y, x]))
        return [*super().text(snapshot), "mines, in tenths:", *board]

    def legend(self, snapshot: Snapshot) -> Legend:
        signs = [(_MINE, "mine"), (marks.swatch(LIT), "opened"), (marks.swatch(FLOOR), "closed")]
        signs.append((marks.frame(OBSERVED, 12), "last cell"))
        if snapshot.belief is not None:
            signs.append((marks.swatch(BELIEF), "belief: a mine is here"))
        return signs

    def action_at(self, point: Point) -> int | None:
        cell = self.grid.cell_at(point)
        return cell and cell[1] * self.grid.columns + cell[0]

    def steer(self, aim: int, right: int, up: int) -> int:
        return (aim + right - up * self.grid.columns) % self.model.cells

    def draw_aim(self, canvas: Canvas, snapshot: Snapshot, aim: int) -> None:
        canvas.picture(marks.SIGHT, self.grid.centre(*self.places[aim]), self.grid.cell)

    def _risks(self, snapshot: Snapshot) -> Array:
        assert snapshot.belief is not None
        cells = range(self.model.cells)
        return np.array([snapshot.belief.marginal(FIRST_MINE + cell, 2)[1] for cell in cells])
