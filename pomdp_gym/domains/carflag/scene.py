"""CarFlag: the road, its two flags, and the stretch where the hint is given."""

from pygame import Rect

from ...core.belief import Belief
from ...core.snapshot import Snapshot
from ...rendering.art import marks
from ...rendering.art.shapes import disc, group, mirrored, path, slab
from ...rendering.canvas import Canvas
from ...rendering.scene import Legend, Scene, weighted
from ...rendering.style import BELIEF, INK, LIT, MUTED, OBSERVED, STAGE, WALL, WHITE
from ...rendering.words import percent, text_bar
from .model import HEAVEN, POSITION, ROAD_END, SPEED, CarFlag

_ROAD = Rect(STAGE.left + 28, STAGE.centery + 10, STAGE.w - 56, 16)
_CAR = group(
    path("M-26 -4 L-16 -22 H16 L26 -4 Z", WHITE, INK, 4),
    slab((-44, -4, 88, 24), 8, BELIEF, INK, 4),
    mirrored(disc(24, 22, 10, INK, WHITE, 3)),
)


class CarFlagScene(Scene[CarFlag]):
    def draw_backdrop(self, canvas: Canvas) -> None:
        left, right = _across(self.model.rules.hint_from), _across(self.model.rules.hint_to)
        canvas.box(Rect(left, _ROAD.top - 130, right - left, 130), LIT)
        canvas.box(_ROAD, WALL, 8)
        for position in (-1, -0.5, 0, 0.5, 1):
            canvas.text(f"{position:g}", (_across(position), _ROAD.bottom + 16), 14, MUTED)

    def draw(self, canvas: Canvas, snapshot: Snapshot) -> None:
        position, speed, hint = snapshot.observation[[POSITION, SPEED, HEAVEN]].tolist()
        heaven = snapshot.state[HEAVEN] if snapshot.reveal else hint
        for side in (-1, 1):
            sign = marks.TICK if side == heaven else marks.CROSS if heaven else marks.QUESTION
            canvas.line((_across(side), _ROAD.top), (_across(side), _ROAD.top - 100), INK, 3)
            canvas.picture(sign, (_across(side), _ROAD.top - 124), 48)
        x = _across(position)
        canvas.picture(_CAR, (x, _ROAD.top - 24), 76)
        canvas.arrow((x, _ROAD.bottom + 44), (x + 900 * speed, _ROAD.bottom + 44), INK)
        if hint:
            canvas.picture(marks.arrow(OBSERVED), (_across(0.5), _ROAD.top - 94), 48, 90 * hint)
        if snapshot.belief is not None:
            track = Rect(STAGE.centerx - 150, STAGE.bottom - 70, 300, 20)
            canvas.gauge(track, "P(heaven east)", _east(snapshot.belief))

    def text(self, snapshot: Snapshot) -> list[str]:
        lines = super().text(snapshot)
        if snapshot.belief is not None:
            east = _east(snapshot.belief)
            lines.append(f"P(heaven east) {text_bar(east)} {percent(east)}")
        return lines

    def legend(self, snapshot: Snapshot) -> Legend:
        signs = [(_CAR, "car"), (marks.TICK, "heaven"), (marks.CROSS, "hell")]
        return [*signs, (marks.swatch(LIT), "where the hint is given")]


def _across(position: float) -> int:
    return round(_ROAD.centerx + position / ROAD_END * _ROAD.w / 2)


def _east(belief: Belief) -> float:
    states, weights = weighted(belief)
    return float(weights @ (states[:, HEAVEN] > 0))
