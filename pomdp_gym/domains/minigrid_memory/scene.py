"""MinigridMemory: the room and the corridor, beside what the agent sees."""

from collections.abc import Mapping

import numpy as np
from pygame import Rect

from ...core.snapshot import Snapshot
from ...rendering import style
from ...rendering.art import marks
from ...rendering.art.shapes import disc, stroke
from ...rendering.canvas import Canvas
from ...rendering.grid import Grid
from ...rendering.scene import Legend, Scene
from ...rendering.style import FLOOR, GOOD, LIT, STAGE
from ...rendering.words import percent, text_bar
from ..fourrooms.model import FORWARD, OWN_COLUMN, OWN_ROW, TURN_LEFT, TURN_RIGHT, VIEW
from .model import BALL, CUE_IS_BALL, HEADING, KEY, LANE, STEPS, UNSEEN, WALL, MinigridMemory, X

_MAP = Rect(STAGE.left + 16, STAGE.top + 16, STAGE.w - 32, 220)
_VIEW = Rect(STAGE.left + 70, STAGE.bottom - 186, 175, 175)
_OBJECTS = {
    KEY: disc(0, -22, 15, "none", GOOD, 11) + stroke("M0 -7 V40 M0 20 H16 M0 38 H16", GOOD, 11),
    BALL: disc(0, 0, 32, GOOD),
}
_COLOURS = {UNSEEN: "#c4c9d1", WALL: style.WALL}


class MinigridMemoryScene(Scene[MinigridMemory]):
    def draw(self, canvas: Canvas, snapshot: Snapshot) -> None:
        if snapshot.reveal:
            state, grid = snapshot.state, Grid(self.model.size, 7, _MAP, y_down=True)
            x, y = np.indices((grid.columns, grid.rows))
            _draw_cells(canvas, grid, self.model.kind_at(x, y - 3, *state[3:STEPS]), FLOOR)
            at = grid.centre(state[X], state[LANE] + 2)
            canvas.picture(marks.POINTER, at, grid.cell, 90 * (int(state[HEADING]) + 1))
        grid = Grid(VIEW, VIEW, _VIEW, y_down=True)
        canvas.text("what the agent sees", (_VIEW.centerx, _VIEW.top - 14), 15, bold=True)
        _draw_cells(canvas, grid, self.model.view(snapshot.observation), LIT)
        canvas.picture(marks.POINTER, grid.centre(OWN_COLUMN, OWN_ROW), grid.cell)
        if snapshot.belief is not None:
            track = Rect(STAGE.centerx, _VIEW.centery, 280, 20)
            canvas.gauge(track, "P(cue is the ball)", snapshot.belief.marginal(CUE_IS_BALL, 2)[1])

    def text(self, snapshot: Snapshot) -> list[str]:
        view = self.model.view(snapshot.observation)
        lines = [" ".join("?.#ko"[kind] for kind in row) for row in view.T]
        lines += ["ahead is up; k key, o ball, # wall, ? unseen", *super().text(snapshot)]
        if snapshot.belief is not None:
            ball = snapshot.belief.marginal(CUE_IS_BALL, 2)[1]
            lines.append(f"P(cue is the ball) {text_bar(ball)} {percent(ball)}")
        return lines

    def legend(self, snapshot: Snapshot) -> Legend:
        signs = [(marks.POINTER, "agent"), (_OBJECTS[KEY], "key"), (_OBJECTS[BALL], "ball")]
        return [*signs, (marks.swatch(LIT), "in sight"), (marks.swatch(_COLOURS[UNSEEN]), "unseen")]

    def keys(self) -> Mapping[str, int]:
        return {"up": FORWARD, "left": TURN_LEFT, "right": TURN_RIGHT}


def _draw_cells(canvas: Canvas, grid: Grid, kinds: np.ndarray, ground: str) -> None:
    for (x, y), kind in np.ndenumerate(kinds):
        grid.tile(canvas, x, y, _COLOURS.get(int(kind), ground))
        if kind in _OBJECTS:
            canvas.picture(_OBJECTS[kind], grid.centre(x, y), grid.cell)
