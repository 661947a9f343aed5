"""The scene for any model: its state by name, and its belief as bar charts."""

from pygame import Rect

from ..core.model import Model
from ..core.snapshot import Snapshot
from .art import marks
from .canvas import Canvas
from .charts import Bar, Chart, Charts
from .lettering import text_width
from .scene import Legend, Scene
from .style import BAD, FLOOR, INK, LINE, LIT, MUTED, STAGE, WHITE, mix
from .words import padded, percent, printable, round_step, text_bar

_AREA = STAGE.inflate(-24, -24).move(0, 4)
_MOST_CHARTS = 18
_MOST_ROWS = 16
_MOST_CHOICES = 8
_CHOICES_WIDTH = 200
_TITLE_HEIGHT = 24
_TRUE_ROW = mix(WHITE, BAD, 0.14)


class GenericScene(Scene[Model]):
    """A small model with one variable also lists its actions and observations, the last marked."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._charts = Charts(model)
        count = min(self._charts.count, _MOST_CHARTS)
        choices = (model.action_names or (), model.observation_names or ())
        self._lists_choices = count == 1 and all(0 < len(c) <= _MOST_CHOICES for c in choices)
        columns = 1 if count == 1 else 2 if count <= 6 else 3
        width = (_AREA.w - _CHOICES_WIDTH * self._lists_choices) // columns
        height = _AREA.h // -(-count // columns)
        first = Rect(_AREA.left + 10, _AREA.top, width - 20, height - 8)
        self._panels = [
            first.move(i % columns * width, i // columns * height) for i in range(count)
        ]
        self._rows = min(_MOST_ROWS, (first.h - _TITLE_HEIGHT) // 19)

    def draw(self, canvas: Canvas, snapshot: Snapshot) -> None:
        charts = self._charts.of(snapshot, len(self._panels), self._rows)
        for chart, panel in zip(charts, self._panels, strict=True):
            _draw_chart(canvas, chart, panel, self._rows)
        if more := self._charts.count - len(charts):
            corner = (_AREA.right - 10, STAGE.bottom - 10)
            canvas.text(f"and {more:,} more variables", corner, 12, MUTED, anchor="midright")
        if self._lists_choices:
            self._draw_choices(canvas, snapshot)

    def _draw_choices(self, canvas: Canvas, snapshot: Snapshot) -> None:
        actions, observations = self.model.action_names or (), self.model.observation_names or ()
        pitch = min(36, (_AREA.h - 2 * _TITLE_HEIGHT - 20) // (len(actions) + len(observations)))
        row = Rect(_AREA.right - _CHOICES_WIDTH + 16, _AREA.top, _CHOICES_WIDTH - 26, pitch - 4)
        for title, names, chosen, fill, ink in (
            ("actions", actions, snapshot.action, INK, WHITE),
            ("observations", observations, snapshot.observation[0], LIT, INK),
        ):
            _draw_title(canvas, title, "", row)
            row.top += _TITLE_HEIGHT + 2
            for index, name in enumerate(names):
                is_chosen, at = bool(index == chosen), (row.left + 10, row.centery)
                canvas.box(row, fill if is_chosen else FLOOR, 6)
                colour, room = ink if is_chosen else MUTED, row.w - 20
                canvas.text(name, at, 15, colour, anchor="midleft", bold=is_chosen, width=room)
                row.top += pitch
            row.top += 14

    def text(self, snapshot: Snapshot) -> list[str]:
        lines = []
        for chart in self._charts.of(snapshot, _MOST_CHARTS, min(self._rows, 10)):
            title = printable(chart.title, 40)
            if snapshot.belief is None:
                truth = next((bar.label for bar in chart.bars if bar.is_true), "hidden")
                lines.append(f"{title}: {printable(truth)}")
                continue
            lines.append(f"{title}{f' ({chart.left_out:,} more)' if chart.left_out else ''}:")
            labels = [printable(bar.label, 32) for bar in chart.bars]
            columns = max(map(len, labels), default=0) + 1
            for label, (_, probability, is_true) in zip(labels, chart.bars, strict=True):
                figure = f"{text_bar(probability or 0)} {percent(probability or 0)}"
                lines.append(f" {'>' if is_true else ' '} {padded(label, columns)} {figure}")
        if self._charts.count > _MOST_CHARTS:
            lines.append(f"and {self._charts.count - _MOST_CHARTS:,} more variables")
        return lines

    def legend(self, snapshot: Snapshot) -> Legend:
        is_marked = snapshot.reveal or any(each.observed for each in self.model.state_variables)
        signs = [(marks.TRUTH, "true state")] if is_marked else []
        return signs if snapshot.belief is None else [*signs, (marks.BELIEF_BAR, "belief")]


def _draw_title(canvas: Canvas, title: str, note: str, panel: Rect) -> None:
    y, room = panel.top + 9, panel.w
    if note:
        room -= canvas.text(note, (panel.right, y), 12, MUTED, anchor="midright").w + 8
    canvas.text(title, (panel.left, y), 15, anchor="midleft", bold=True, width=room)
    canvas.box(Rect(panel.left, y + 11, panel.w, 1), LINE)


def _draw_chart(canvas: Canvas, chart: Chart, panel: Rect, most_rows: int) -> None:
    bars = chart.bars or [Bar("hidden", None, False)]
    highest = max(bar.probability or 0 for bar in bars)
    # A wide chart of small probabilities is magnified, and says so.
    full = round_step(highest) if 0 < highest <= 0.2 and panel.w > 300 else 1.0
    notes = [f"full bar {100 * full:g}%"] * (full < 1)
    if chart.left_out and highest:
        notes.append(f"{len(bars)} of {len(bars) + chart.left_out:,}")
    _draw_title(canvas, chart.title, "; ".join(notes), panel)

    # Rows keep their height as the number of likely values changes from frame to frame.
    rows = max(len(bars), most_rows if chart.left_out and highest else 0)
    pitch = min((panel.h - _TITLE_HEIGHT) // rows, panel.w // 8, 60)
    size = min(19, max(12, pitch // 2 + 1))
    # Measured in bold, so that the layout is the same wherever the true state is.
    longest = max(text_width(bar.label, size, bold=True) for bar in bars)
    label_width = min(max(longest, panel.w // 10), panel.w * 2 // 5)
    for index, bar in enumerate(bars):
        row = Rect(panel.left, panel.top + _TITLE_HEIGHT + index * pitch, panel.w, pitch)
        at, room, colour = (row.left + size + 10, row.centery), label_width, INK
        if bar.probability is None:
            canvas.box(row.inflate(0, -2 - pitch // 8), _TRUE_ROW if bar.is_true else FLOOR, 6)
            room, colour = row.right - at[0] - 6, INK if bar.is_true else MUTED
        else:
            left = at[0] + label_width + 6
            track = Rect(left, row.top, row.right - 4 * size - 4 - left, pitch)
            canvas.bar(track.inflate(0, -pitch * 2 // 5), bar.probability / full)
            canvas.text(percent(bar.probability), row.midright, size, anchor="midright")
        if bar.is_true:
            canvas.picture(marks.TRUTH, (row.left + size / 2 + 5, row.centery), size)
        canvas.text(bar.label, at, size, colour, anchor="midleft", bold=bar.is_true, width=room)
