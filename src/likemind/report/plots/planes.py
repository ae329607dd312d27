"""Charts with two axes."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from markupsafe import Markup

from likemind.report.plots.canvas import (
    ACCENT,
    INK,
    MUTED,
    WIDTH,
    Axis,
    Canvas,
    is_known,
    shortened,
    text_width,
)

_LEFT, _TOP, _BOTTOM = 62, 14, 258
_LINE_HEIGHT = 14
_LONGEST_NAME = 22

Box = tuple[float, float, float, float]  # left, top, right, bottom


class Point(NamedTuple):
    x: float
    y: float
    hover: str
    label: str = ""  # shown where there is room; earlier points have the first pick
    colour: str = ACCENT


def scatter_plot(
    points: Sequence[Point],
    x_label: str,
    y_label: str,
    log_x: bool = False,
    frontier: Sequence[Point] = (),
) -> Markup:
    """`frontier` is drawn as a staircase from left to right."""
    canvas = Canvas()
    x = Axis([point.x for point in points], _LEFT, WIDTH - 12, log_x)
    y = Axis([point.y for point in points], _BOTTOM, _TOP)
    height = x.draw_below(canvas, _TOP, _BOTTOM, x_label)
    y.draw_beside(canvas, x.start, x.end, y_label)
    taken: list[Box] = []
    if frontier:
        ends = [*(x(point.x) for point in frontier[1:]), x.end]
        stairs = [
            (place, y(point.y))
            for point, end in zip(frontier, ends, strict=True)
            for place in (x(point.x), end)
        ]
        canvas.path(stairs, ACCENT, stroke_opacity=".35", stroke_width="1.5")
        taken += [(x1, y1 - 1, x2, y1 + 1) for (x1, y1), (x2, _) in pairwise(stairs)]
    for point in reversed(points):
        radius, opacity = (4.5, "1") if point.label else (3.5, ".4")
        canvas.dot(x(point.x), y(point.y), radius, point.colour, point.hover, fill_opacity=opacity)
    labelled = [(x(point.x), y(point.y), point.label) for point in points if point.label]
    taken += [(left - 4, top - 4, left + 4, top + 4) for left, top, _ in labelled]
    for left, top, label in labelled:
        if box := _free_box(left, top, text_width(label), taken):
            taken.append(box)
            anchor, edge = _anchor(box, left)
            canvas.text(edge, (box[1] + box[3]) / 2, label, anchor, INK)
    return canvas.svg(f"{y_label} against {x_label}", height)


def _free_box(x: float, y: float, width: float, taken: list[Box]) -> Box | None:
    """A place beside a point, inside the chart, that overlaps nothing."""
    beside, over = (x + 7, x - 7 - width), x - width / 2
    places = [(left, y) for left in beside] + [(over, y - 13), (over, y + 13)]
    places += [(left, y + shift) for shift in (-9, 9) for left in beside]
    for left, middle in places:
        box = (left, middle - 6, left + width, middle + 6)
        is_inside = box[0] >= _LEFT and box[2] <= WIDTH and box[1] >= 0 and box[3] <= _BOTTOM + 4
        if is_inside and not any(_overlap(box, other) for other in taken):
            return box
    return None


def _overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def _anchor(box: Box, x: float) -> tuple[str, float]:
    """Tie a label by the edge next to its point, since its width is only estimated."""
    return ("start", box[0]) if box[0] > x else ("end", box[2]) if box[2] < x else ("middle", x)


def line_plot(
    steps: Sequence[str],
    lines: Mapping[str, Sequence[float]],
    x_label: str,
    y_label: str,
    colours: Mapping[str, str],
) -> Markup:
    """A line over the named steps for each name, which stands at its end. NaN leaves a step out."""
    canvas = Canvas()
    lines = {name: values for name, values in lines.items() if any(map(is_known, values))}
    labels = {name: shortened(name, _LONGEST_NAME) for name in lines}
    right = WIDTH - 12 - max(map(text_width, labels.values()), default=0)
    y = Axis([v for values in lines.values() for v in values if is_known(v)], _BOTTOM, _TOP)
    y.draw_beside(canvas, _LEFT, right, y_label)
    spacing = (right - _LEFT) / max(len(steps), 1)
    places = [_LEFT + spacing * (step + 0.5) for step in range(len(steps))]
    # Names that would touch take two rows, and if that is not enough, some are left out.
    crowding = max(map(text_width, steps), default=0) / spacing
    shown = list(zip(places, steps, strict=True))[:: int(crowding / 2) + 1]
    for number, (place, step) in enumerate(shown):
        canvas.text(place, _BOTTOM + 10 + 12 * (crowding > 1 and number % 2), step, fill=MUTED)
    canvas.text((_LEFT + right) / 2, _BOTTOM + 36, x_label, fill=MUTED)

    ends = []
    for name, values in lines.items():
        colour, dashes = colours[name], "4 3" if colours[name] == MUTED else "none"
        known = [point for point in zip(places, values, steps, strict=True) if is_known(point[1])]
        corners = [(place, y(value)) for place, value, _ in known]
        canvas.path(corners, colour, stroke_width="1.8", stroke_dasharray=dashes)
        for place, value, step in known:
            canvas.dot(place, y(value), min(3, spacing / 3), colour, f"{name}, {step}: {value:.4g}")
        ends.append((corners[-1][1], name, colour))
    ends.sort()
    for height, (_, name, colour) in zip(_spread([end[0] for end in ends]), ends, strict=True):
        canvas.text(right + 6, height, labels[name], "start", colour, hover=name)
    return canvas.svg(f"{y_label} by {x_label}", _BOTTOM + 44)


def _spread(heights: list[float]) -> list[float]:
    """Sorted heights, moved until they are a line apart."""
    for place in range(1, len(heights)):
        heights[place] = max(heights[place], heights[place - 1] + _LINE_HEIGHT)
    below = range(len(heights) - 1, -1, -1)
    return [min(y, _BOTTOM - _LINE_HEIGHT * n) for y, n in zip(heights, below, strict=True)]
