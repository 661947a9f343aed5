"""TMaze: the cue at the start, the corridor whose cells all look alike, and the two arms."""

from pygame import Rect

from ...core.arrays import Floats
from ...core.snapshot import Snapshot
from ...rendering.art import marks
from ...rendering.art.places import signpost
from ...rendering.canvas import Canvas, Point
from ...rendering.grid import Grid
from ...rendering.scene import Legend, Scene
from ...rendering.style import FLOOR, LIT, MUTED, OBSERVED, STAGE, WALL, WHITE
from ...rendering.words import percent, text_bar
from ..tiger.art import TREASURE
from .model import CORRIDOR, NORTH, SOUTH, TERMINAL, TMaze

_SIDES = ("north", "south")
_MOST_COLUMNS = 22
_LONG_COLUMNS = 12


class TMazeScene(Scene[TMaze]):
    """A corridor too long to draw cell by cell is drawn as one strip, to scale."""

    def __init__(self, model: TMaze) -> None:
        super().__init__(model)
        self._is_long = model.junction >= _MOST_COLUMNS
        self._last = _LONG_COLUMNS - 1 if self._is_long else model.junction
        self.grid = Grid(self._last + 1, 3, STAGE.inflate(-48, -200), largest=80)

    def draw_backdrop(self, canvas: Canvas) -> None:
        grid, last = self.grid, self._last
        for one, other in (((0, 1), (last, 1)), ((last, 0), (last, 2))):
            canvas.box(grid.rect(*one).union(grid.rect(*other)).inflate(14, 14), WALL, 12)
        for one, other in (((0, 1), (last, 1)), ((last, 0), (last, 2))):
            canvas.box(grid.rect(*one).union(grid.rect(*other)), WHITE, 6)
        for x, y in ((0, 1), (last, 0), (last, 1), (last, 2)):
            grid.tile(canvas, x, y)
        self._fill_corridor(canvas, FLOOR)

    def draw(self, canvas: Canvas, snapshot: Snapshot) -> None:
        grid, seen, beliefs = self.grid, int(snapshot.observation[0]), self._beliefs(snapshot)
        goal, position = self._known(snapshot)
        if seen == CORRIDOR:
            self._fill_corridor(canvas, LIT)
        elif seen != TERMINAL:
            grid.tile(canvas, 0 if seen < CORRIDOR else self._last, 1, LIT)
        sign = signpost(
            OBSERVED if seen < CORRIDOR else MUTED, None if goal is None else 180 * goal
        )
        start = grid.rect(0, 1)
        canvas.picture(sign, (start.left + 30, start.top - 56), 96)
        for side in (NORTH, SOUTH):
            if goal in (None, side) and not (snapshot.terminated and snapshot.action == side):
                prize = marks.QUESTION if goal is None else TREASURE
                canvas.picture(prize, self._arm(side), grid.cell * (0.6 if goal is None else 0.86))
            self._draw_caption(canvas, side, None if beliefs is None else beliefs[side].sum())
        if snapshot.terminated:
            x, y = self._arm(snapshot.action)
            canvas.picture(marks.ROBOT, (x, y), 0.9 * grid.cell)
            mark = marks.TICK if snapshot.action == goal else marks.CROSS
            canvas.picture(mark, (x - 0.5 * grid.cell - 26, y), 28)
        elif position is not None:
            x, y = grid.centre(self._column(position), 1)
            canvas.picture(marks.ROBOT, (x, y), 0.9 * grid.cell)
            canvas.text(
                f"{position:,}",
                (x - (position == self.model.junction) * grid.cell, start.bottom + 22),
                14,
                MUTED,
            )
        else:
            at = (grid.bounds.centerx, start.bottom + 26)
            canvas.text("somewhere in the corridor", at, 16, MUTED)

    def _fill_corridor(self, canvas: Canvas, colour: str) -> None:
        if self._is_long:
            strip = self.grid.rect(1, 1).union(self.grid.rect(self._last - 1, 1))
            canvas.box(strip.inflate(-4, -4), colour, 5)
            return
        for x in range(1, self._last):
            self.grid.tile(canvas, x, 1, colour)

    def _draw_caption(self, canvas: Canvas, side: int, probability: float | None) -> None:
        bounds = self.grid.bounds
        y = bounds.top - 62 if side == NORTH else bounds.bottom + 36
        if probability is None:
            canvas.text(
                _SIDES[side], (self._arm(side)[0], y + (36 if side == NORTH else -10)), 16, MUTED
            )
            return
        track = Rect(bounds.right - 243, y + 19, 250, 20)
        canvas.gauge(track, f"P(goal {_SIDES[side]})", probability)

    def text(self, snapshot: Snapshot) -> list[str]:
        goal, position = self._known(snapshot)
        arms = ["?" if goal is None else "G" if goal == side else "." for side in (NORTH, SOUTH)]
        corridor = ["?" if goal is None else "^v"[goal], *"." * self._last]
        if snapshot.terminated:
            arms[snapshot.action] = "A"
        elif position is not None:
            corridor[round(self._column(position))] = "A"
        indent = "  " * self._last
        place = "somewhere" if position is None else f"at {position} of {self.model.junction}"
        lines = [indent + arms[NORTH], " ".join(corridor), indent + arms[SOUTH]]
        lines.append(f"A agent, {place}; G goal")
        if (beliefs := self._beliefs(snapshot)) is not None:
            for side, probability in zip(_SIDES, beliefs.sum(axis=1), strict=True):
                lines.append(f"P(goal {side}) {text_bar(probability)} {percent(probability)}")
        return lines

    def legend(self, snapshot: Snapshot) -> Legend:
        signs = [
            (marks.ROBOT, "agent"),
            (signpost(OBSERVED, 0), "cue, seen at the start"),
            (TREASURE, "goal"),
            (marks.swatch(LIT), "cells that look like this"),
        ]
        return signs if snapshot.belief is None else [*signs, (marks.BELIEF_BAR, "belief")]

    def _arm(self, side: int) -> Point:
        return self.grid.centre(self._last, 2 if side == NORTH else 0)

    def _column(self, position: int) -> float:
        if not self._is_long or position in (0, self.model.junction):
            return min(position, self._last)
        return 1 + (position - 1) * (self._last - 2) / (self.model.length - 1)

    def _beliefs(self, snapshot: Snapshot) -> Floats | None:
        """[goal, position]"""
        if snapshot.belief is None:
            return None
        return snapshot.belief.marginal(0, 2 * (self.model.junction + 1)).reshape(2, -1)

    def _known(self, snapshot: Snapshot) -> tuple[int | None, int | None]:
        """The goal's side and the position, where the frame may show them."""
        if snapshot.reveal:
            return self.model.split(int(snapshot.state[0]))
        seen = int(snapshot.observation[0])
        if seen < CORRIDOR:
            return seen, 0
        if snapshot.terminated:
            # The reward has told which arm held the goal.
            return (
                snapshot.action if snapshot.reward > 0 else 1 - snapshot.action,
                self.model.junction,
            )
        if seen != CORRIDOR:
            return None, self.model.junction
        beliefs = self._beliefs(snapshot)
        if beliefs is not None and (places := beliefs.sum(axis=0)).max() > 1 - 1e-9:
            return None, int(places.argmax())
        return None, None
