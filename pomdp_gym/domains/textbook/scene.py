"""The textbook mazes: their cells, shaded by the belief."""

import numpy as np

from ...core.arrays import Floats
from ...core.belief import Belief
from ...core.snapshot import Snapshot
from ...rendering.art import marks
from ...rendering.canvas import Canvas
from ...rendering.grid import Grid
from ...rendering.scene import Legend, Scene
from ...rendering.style import BELIEF, STAGE, WALL
from ...rendering.words import tenths
from .model import Maze


class MazeScene(Scene[Maze]):
    def __init__(self, model: Maze) -> None:
        super().__init__(model)
        self.cells = np.array(model.cells)
        self.headings = model.tables.state_count // len(self.cells)
        columns, rows = (self.cells.max(axis=0) + 1).tolist()
        self.grid = Grid(columns, rows, STAGE.inflate(-40, -40), largest=120, y_down=True)

    def draw_backdrop(self, canvas: Canvas) -> None:
        canvas.box(self.grid.bounds.inflate(16, 16), WALL, 12)
        for x, y in self.model.cells:
            self.grid.tile(canvas, x, y)

    def draw(self, canvas: Canvas, snapshot: Snapshot) -> None:
        grid = self.grid
        if snapshot.belief is not None:
            grid.heat(canvas, self.cells, self._probabilities(snapshot.belief))
        for cell, sign in self.model.prizes.items():
            prize = marks.FLAG if sign > 0 else marks.CROSS
            canvas.picture(prize, grid.centre(*self.cells[cell]), 0.5 * grid.cell)
        if snapshot.reveal:
            cell, heading = divmod(int(snapshot.state[0]), self.headings)
            canvas.picture(
                self._agent, grid.centre(*self.cells[cell]), 0.6 * grid.cell, 90 * heading
            )

    def text(self, snapshot: Snapshot) -> list[str]:
        if snapshot.belief is None:
            return super().text(snapshot)
        shown = dict(zip(self.model.cells, self._probabilities(snapshot.belief), strict=True))
        rows = self.grid.text(lambda x, y: tenths(shown[x, y]) if (x, y) in shown else "#")
        return [*super().text(snapshot), "belief, in tenths:", *rows]

    def legend(self, snapshot: Snapshot) -> Legend:
        signs = [(self._agent, "agent"), (marks.FLAG, "pays 1")]
        signs += [(marks.CROSS, "pays −1")] * (-1 in self.model.prizes.values())
        return signs if snapshot.belief is None else [*signs, (marks.swatch(BELIEF), "belief")]

    @property
    def _agent(self) -> str:
        return marks.ROBOT if self.headings == 1 else marks.POINTER

    def _probabilities(self, belief: Belief) -> Floats:
        states = belief.marginal(0, len(self.cells) * self.headings)
        return np.asarray(states.reshape(-1, self.headings).sum(axis=1))
