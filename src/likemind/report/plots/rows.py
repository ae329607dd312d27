"""Charts with a named row for each thing, so that names stay level and easy to read."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from likemind.report.plots.canvas import (
    ACCENT,
    CONTRAST,
    MUTED,
    PALE_ACCENT,
    WIDTH,
    Axis,
    Canvas,
    is_known,
    shortened,
    text_width,
)

MOST_DOTS = 200

_ROW_HEIGHT = 23
_LONGEST_NAME = 30
_DASHED = {"stroke_dasharray": "4 3"}
_ROOM_FOR_VALUES = 56


class Estimate(NamedTuple):
    name: str
    value: float
    margin: float = 0.0  # half of its confidence interval
    hover: str = ""
    is_muted: bool = False


def interval_plot(estimates: Sequence[Estimate], measure: str) -> Markup:
    """A dot for each value, on a line that spans its interval. The first row stands out."""
    ends = [row.value + side * row.margin for row in estimates for side in (-1, 1)]
    rows = _Rows([row.name for row in estimates], ends, measure, _ROOM_FOR_VALUES)
    canvas, x = rows.canvas, rows.axis
    for first in estimates[:1]:
        canvas.line(x(first.value), rows.top, x(first.value), rows.bottom, MUTED, **_DASHED)
    for y, row in zip(rows.middles, estimates, strict=True):
        colour = MUTED if row.is_muted else ACCENT
        low, high = x(row.value - row.margin), x(row.value + row.margin)
        canvas.line(low, y, high, y, colour, stroke_width="3", stroke_opacity=".35")
        canvas.dot(x(row.value), y, 4.5, colour, row.hover or row.name)
        weight = "bold" if row is estimates[0] else "normal"
        canvas.text(WIDTH - 2, y, f"{row.value:.4f}", "end", font_weight=weight)
    return rows.svg()


def bar_plot(bars: Sequence[Estimate], measure: str, value_format: str = "{:,.4g}") -> Markup:
    """Bars from zero, with those below it in a colour of their own."""
    values = [0, *(bar.value for bar in bars)]
    rows = _Rows([bar.name for bar in bars], values, measure, _ROOM_FOR_VALUES)
    canvas, x = rows.canvas, rows.axis
    for y, bar in zip(rows.middles, bars, strict=True):
        left, right = sorted((x(0), x(bar.value)))
        colour = MUTED if bar.is_muted else ACCENT if bar.value > 0 else CONTRAST
        hover = bar.hover or bar.name
        canvas.add("rect", hover, x=left, y=y - 7, width=right - left, height=14, fill=colour)
        canvas.text(WIDTH - 2, y, value_format.format(bar.value), "end")
    canvas.line(x(0), rows.top, x(0), rows.bottom, MUTED)
    return rows.svg()


def box_plot(
    values: Mapping[str, Sequence[float]],
    measure: str,
    references: Mapping[str, float] | None = None,
    hovers: Mapping[str, Sequence[str]] | None = None,
) -> Markup:
    """A box for each name, with its values as dots if they are few. `references` are lines.

    A box spans the quartiles, and its whiskers reach the last values within 1.5 boxes of it.
    """
    references, hovers = references or {}, hovers or {}
    boxes = {name: _Box.of(row) for name, row in values.items()}
    dotted = {name: row for name, row in values.items() if len(row) <= MOST_DOTS}
    drawn = [*dotted.values(), *filter(None, boxes.values()), references.values()]
    every = [value for part in drawn for value in part]
    rows = _Rows(list(values), every, measure, 12, top=4 + 15 * len(references), row_height=28)
    canvas, x = rows.canvas, rows.axis
    middle = (x.start + x.end) / 2
    # The outermost line gets the highest label, which so crosses no other line.
    outermost_first = sorted(references.items(), key=lambda line: -abs(x(line[1]) - middle))
    for place, (name, value) in enumerate(outermost_first):
        y, side = 8.0 + 15 * place, 1 if x(value) < middle else -1
        canvas.line(x(value), y - 5, x(value), rows.bottom, MUTED, **_DASHED)
        canvas.text(x(value) + 5 * side, y, name, "start" if side > 0 else "end", MUTED)
    for y, (name, box) in zip(rows.middles, boxes.items(), strict=True):
        if box:
            box.draw(canvas, x, y, name)
        row = dotted.get(name, [])
        for value, hover in zip(row, hovers.get(name, [name] * len(row)), strict=False):
            if is_known(value):
                radius = 2.5 if box else 4
                canvas.dot(x(value), y, radius, ACCENT, f"{hover}: {value:.4f}", fill_opacity=".7")
    return rows.svg()


class _Box(NamedTuple):
    low: float
    lower_quartile: float
    median: float
    upper_quartile: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "_Box | None":
        every = np.array(values, np.float64)
        if len(known := every[np.isfinite(every)]) < 2:
            return None
        lower, median, upper = np.quantile(known, (0.25, 0.5, 0.75))
        reach = 1.5 * (upper - lower)
        inside = known[(known >= lower - reach) & (known <= upper + reach)]
        return cls(min(inside.min(), lower), lower, median, upper, max(inside.max(), upper))

    def draw(self, canvas: Canvas, x: Axis, y: float, name: str) -> None:
        low, left, middle, right, high = map(x, self)
        canvas.line(low, y, high, y, ACCENT)
        for end in (low, high):
            canvas.line(end, y - 5, end, y + 5, ACCENT)
        hover = "{}: quartiles {:.4f}, {:.4f} and {:.4f}".format(name, *self[1:4])
        style = {"fill": PALE_ACCENT, "stroke": ACCENT}
        canvas.add("rect", hover, x=left, y=y - 9, width=right - left, height=18, **style)
        canvas.line(middle, y - 9, middle, y + 9, ACCENT, stroke_width="2")


class _Rows:
    """The names on the left, and the axis below."""

    def __init__(
        self,
        names: Sequence[str],
        values: Iterable[float],
        measure: str,
        right_margin: float,
        top: float = 2,
        row_height: float = _ROW_HEIGHT,
    ) -> None:
        labels = [shortened(name, _LONGEST_NAME) for name in names]
        left = max(map(text_width, labels), default=0) + 14
        self.canvas, self._measure = Canvas(), measure
        self.axis = Axis(filter(is_known, values), left, WIDTH - right_margin)
        self.top, self.bottom = top, top + row_height * len(names)
        self.middles = [top + row_height * (place + 0.5) for place in range(len(names))]
        self._height = self.axis.draw_below(self.canvas, top, self.bottom, measure)
        for y, name, label in zip(self.middles, names, labels, strict=True):
            self.canvas.text(left - 8, y, label, "end", hover="" if label == name else name)

    def svg(self) -> Markup:
        return self.canvas.svg(self._measure, self._height)
