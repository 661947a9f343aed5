"""The T-mazes of Ni et al.: the corridor to scale, with the cue at one end and the arms."""

from pygame import Rect

from ...core.snapshot import Snapshot
from ...rendering.art import marks
from ...rendering.art.places import signpost
from ...rendering.canvas import Canvas, Point
from ...rendering.scene import Legend, Scene
from ...rendering.style import FLOOR, MUTED, OBSERVED, STAGE, WALL
from ...rendering.words import percent, text_bar
from ..tiger.art import TREASURE
from .model import AT_END, CORRIDOR, GOAL_IS_NORTH, NORTH_ARM, ROW, SEEN_ROW, PassiveTMaze, X

_CELL = 72
_HALL = Rect(STAGE.left + 30, STAGE.centery - _CELL // 2, STAGE.w - 60, _CELL)
_ARMS = Rect(_HALL.right - _CELL, _HALL.top - _CELL, _CELL, 3 * _CELL)


class CueMazeScene(Scene[PassiveTMaze]):
    def draw_backdrop(self, canvas: Canvas) -> None:
        for colour, margin in ((WALL, 14), (FLOOR, 0)):
            for part in (_HALL, _ARMS):
                canvas.box(part.inflate(margin, margin), colour, 10)

    def draw(self, canvas: Canvas, snapshot: Snapshot) -> None:
        state, (at_end, seen_row) = snapshot.state, snapshot.observation[[AT_END, SEEN_ROW]]
        cued = not at_end and seen_row != CORRIDOR
        sign = signpost(OBSERVED, 0 if seen_row else 180) if cued else signpost(MUTED, None)
        canvas.picture(sign, (_HALL.left + 36, _HALL.top - 56), 96)
        if snapshot.reveal:
            goal = self._place(self.model.rules.junction, NORTH_ARM * state[GOAL_IS_NORTH])
            canvas.picture(TREASURE, goal, 0.86 * _CELL)
        if snapshot.reveal or at_end or cued:
            x, y = self._place(state[X], state[ROW])
            canvas.picture(marks.ROBOT, (x, y), 0.85 * _CELL)
            canvas.text(
                f"x = {state[X]:,}", (min(x, _ARMS.left - 50), _HALL.bottom + 24), 15, MUTED
            )
        else:
            canvas.text("somewhere in the corridor", _HALL.center, 16, MUTED)
        if snapshot.belief is not None:
            north = snapshot.belief.marginal(GOAL_IS_NORTH, 2)[1]
            canvas.gauge(Rect(_HALL.left, STAGE.bottom - 70, 300, 20), "P(goal north)", north)

    def text(self, snapshot: Snapshot) -> list[str]:
        lines = super().text(snapshot)
        if snapshot.belief is not None:
            north = snapshot.belief.marginal(GOAL_IS_NORTH, 2)[1]
            lines.append(f"P(goal north) {text_bar(north)} {percent(north)}")
        return lines

    def legend(self, snapshot: Snapshot) -> Legend:
        signs = [(marks.ROBOT, "agent"), (signpost(OBSERVED, 0), "cue, shown once")]
        return [*signs, (TREASURE, "goal")]

    def _place(self, x: int, row: int) -> Point:
        across = (_HALL.w - _CELL) * x / self.model.rules.junction
        return _HALL.left + _CELL / 2 + across, _HALL.centery - _CELL * int(row - CORRIDOR)
