"""HeavenHell: the hall with its two ends, and the priest who says which is which."""

from pygame import Rect

from ...core.snapshot import Snapshot
from ...rendering.art import creatures, marks
from ...rendering.art.places import HEAVEN, HELL
from ...rendering.canvas import Canvas
from ...rendering.grid import Grid
from ...rendering.scene import Legend, Scene
from ...rendering.style import BELIEF, INK, LIT, MUTED, STAGE, WALL, WHITE
from ...rendering.words import percent, signed, text_bar
from .model import CELLS, LEFT_END, PRIEST, RIGHT_END, HeavenHell

_SIDES = ("left", "right")
_ENDS = (LEFT_END, RIGHT_END)


class HeavenHellScene(Scene[HeavenHell]):
    def __init__(self, model: HeavenHell) -> None:
        super().__init__(model)
        self.grid = Grid(5, 4, STAGE.inflate(-40, -40), largest=102)

    def draw_backdrop(self, canvas: Canvas) -> None:
        for cell in CELLS:
            canvas.box(self.grid.rect(*cell).inflate(16, 16), WALL, 8)
        for cell in CELLS:
            canvas.box(self.grid.rect(*cell), WHITE)
            self.grid.tile(canvas, *cell)

    def draw(self, canvas: Canvas, snapshot: Snapshot) -> None:
        grid, cell, heaven = self.grid, _cell(snapshot), _heaven(snapshot)
        grid.tile(canvas, *CELLS[cell], LIT)
        sights = {PRIEST: creatures.PRIEST}
        for side, end in enumerate(_ENDS):
            sights[end] = marks.QUESTION if heaven is None else HEAVEN if side == heaven else HELL
        for place, (x, y) in enumerate(CELLS):
            canvas.text(str(place), grid.centre(x - 0.37, y + 0.36), 13, MUTED)
            shared = place == cell and place in sights
            if place in sights:
                size = grid.cell * (0.6 if shared or sights[place] is marks.QUESTION else 0.82)
                canvas.picture(sights[place], grid.centre(x + 0.2 * shared, y), size)
            if place == cell:
                at = grid.centre(x - 0.22 * shared, y - 0.08 * shared)
                canvas.picture(marks.ROBOT, at, grid.cell * (0.58 if shared else 0.76))
        if cell == PRIEST:
            self._draw_advice(canvas, _SIDES[snapshot.observation[0] - PRIEST])
        for side, probability in enumerate(self._probabilities(snapshot)):
            door = grid.rect(*CELLS[_ENDS[side]])
            track = Rect(0, door.bottom + 70, 176, 18)
            track.left = door.right + 8 - track.w if side else door.left - 8
            label = f"P(heaven {_SIDES[side]})"
            canvas.text(label, (track.centerx, track.top - 44), 17)
            canvas.text(
                percent(probability), (track.centerx, track.top - 18), 24, BELIEF, bold=True
            )
            canvas.bar(track, probability)

    def _draw_advice(self, canvas: Canvas, side: str) -> None:
        priest = self.grid.rect(*CELLS[PRIEST])
        bubble = Rect(priest.right - 170, priest.top - 66, 226, 42)
        canvas.box(bubble, LIT, 14)
        x, y = priest.centerx + 22, bubble.bottom - 1
        canvas.polygon([(x - 10, y), (x + 14, y), (x, priest.top + 12)], LIT)
        canvas.text(f"Heaven is on the {side}", bubble.center, 16, INK, bold=True)

    def text(self, snapshot: Snapshot) -> list[str]:
        heaven = _heaven(snapshot)
        symbols = dict.fromkeys(CELLS, ".") | {CELLS[PRIEST]: "P"}
        for side, end in enumerate(_ENDS):
            symbols[CELLS[end]] = "?" if heaven is None else "+" if side == heaven else "-"
        symbols[CELLS[_cell(snapshot)]] = "A"
        lines = self.grid.text(lambda x, y: symbols.get((x, y), " "))
        lines.append("A agent, P priest, + heaven, - hell")
        for name, probability in zip(_SIDES, self._probabilities(snapshot), strict=False):
            lines.append(f"{f'P(heaven {name})':15} {text_bar(probability)} {percent(probability)}")
        return lines

    def legend(self, snapshot: Snapshot) -> Legend:
        signs = [
            (marks.ROBOT, "agent"),
            (creatures.PRIEST, "priest"),
            (HEAVEN, f"heaven: {signed(self.model.heaven_reward)}"),
            (HELL, f"hell: {signed(self.model.hell_reward)}"),
        ]
        return signs if snapshot.belief is None else [*signs, (marks.BELIEF_BAR, "belief")]

    def _probabilities(self, snapshot: Snapshot) -> list[float]:
        if snapshot.belief is None:
            return []
        joint = snapshot.belief.marginal(0, 2 * len(CELLS)).reshape(2, -1)
        return [float(probability) for probability in joint.sum(axis=1)]


def _cell(snapshot: Snapshot) -> int:
    return min(int(snapshot.observation[0]), PRIEST)


def _heaven(snapshot: Snapshot) -> int | None:
    """Heaven's side, where the frame may show it."""
    if snapshot.reveal:
        return int(snapshot.state[0]) // len(CELLS)
    if snapshot.terminated:
        # The reward has told which end this is.
        side = _ENDS.index(_cell(snapshot))
        return side if snapshot.reward > 0 else 1 - side
    return None
