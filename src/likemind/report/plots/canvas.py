"""What all charts share: SVG elements, colours and axes."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from unicodedata import east_asian_width

from markupsafe import Markup

WIDTH = 480
FONT_SIZE = 12.5
INK, MUTED, GRID = "#1c2430", "#66707f", "#e4e7ec"
ACCENT, PALE_ACCENT, CONTRAST = "#1f62b8", "#d6e4f7", "#c8551b"
# Lines and points carry their names too, so that nothing depends on telling these apart.
SERIES = (ACCENT, CONTRAST, "#00896a", "#b0559a", "#b58500", "#2fa0cf", "#6a4bc4", "#7a4b2a", INK)

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class Figure:
    key: str  # names its file
    title: str
    svg: Markup
    caption: str = ""


class Canvas:
    """Styles are attributes, not CSS, so that every program that reads SVG shows the same."""

    def __init__(self) -> None:
        self._elements: list[str] = []

    def add(self, tag: str, hover: str = "", text: str = "", **attributes: float | str) -> None:
        written = "".join(map(_attribute, attributes, attributes.values()))
        inside = _text(text) + (f"<title>{_text(hover)}</title>" if hover else "")
        self._elements.append(f"<{tag}{written}>{inside}</{tag}>")

    def line(self, x1: float, y1: float, x2: float, y2: float, colour: str, **style: str) -> None:
        self.add("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=colour, **style)

    def path(self, points: Iterable[tuple[float, float]], colour: str, **style: str) -> None:
        written = " ".join(f"{_number(x)},{_number(y)}" for x, y in points)
        self.add("polyline", points=written, fill="none", stroke=colour, **style)

    def dot(self, x: float, y: float, radius: float, colour: str, hover: str, **style: str) -> None:
        self.add("circle", hover, cx=x, cy=y, r=radius, fill=colour, **style)

    def text(
        self, x: float, y: float, text: str, anchor: str = "middle", fill: str = INK, **style: str
    ) -> None:
        """`y` is the middle of the line."""
        baseline = y + 0.35 * FONT_SIZE
        self.add("text", text=text, x=x, y=baseline, text_anchor=anchor, fill=fill, **style)

    def upright_text(
        self, x: float, y: float, text: str, anchor: str = "middle", hover: str = ""
    ) -> None:
        turn = f"rotate(-90 {_number(x)} {_number(y)})"
        self.text(x, y, text, anchor, MUTED, transform=turn, hover=hover)

    def svg(self, description: str, height: float, width: float = WIDTH) -> Markup:
        size = f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}"'
        return Markup(
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" '
            f'aria-label="{_text(description)}" font-size="{FONT_SIZE}" '
            f'font-family="Helvetica, Arial, sans-serif">{"".join(self._elements)}</svg>'
        )


class Axis:
    """Maps values, with a margin around them, to the pixels from `start` to `end`."""

    def __init__(
        self, values: Iterable[float], start: float, end: float, log: bool = False
    ) -> None:
        self.start, self.end, self._log = start, end, log
        places = [math.log10(value) if log else value for value in values] or [0.0]
        self._is_whole = all(isinstance(place, int) for place in places)
        low, high = min(places), max(places)
        margin = 0.06 * (high - low) if high - low > 1e-9 else 0.05 * abs(high) or 0.5
        margin = max(margin, 0.25) if log else margin
        self._low, self._high = low - margin, high + margin

    def __call__(self, value: float) -> float:
        place = math.log10(value) if self._log else value
        return self.start + (place - self._low) / (self._high - self._low) * (self.end - self.start)

    def ticks(self) -> list[tuple[float, str]]:
        """The pixel and the label of each of a few round values."""
        span = self._high - self._low
        if self._log:
            powers = range(math.floor(self._low), math.ceil(self._high) + 1)
            leads = (1,) if span > 2.5 else (1, 3) if span > 1.2 else (1, 2, 5)
            values = [lead * 10.0**power for power in powers for lead in leads]
            return [(self(v), f"{v:g}") for v in values if self._low <= math.log10(v) <= self._high]
        power = math.floor(math.log10(span / 6))
        step = next(lead * 10.0**power for lead in (1, 2, 5, 10) if lead * 10.0**power >= span / 6)
        step = max(step, 1) if self._is_whole else step
        decimals = max(-math.floor(math.log10(step) + 1e-9), 0)
        counts = range(math.ceil(self._low / step), math.floor(self._high / step) + 1)
        return [(self(count * step), f"{count * step:,.{decimals}f}") for count in counts]

    def draw_below(self, canvas: Canvas, top: float, bottom: float, label: str) -> float:
        """Grid lines, ticks and the label. Gives the height that the chart then needs."""
        for x, tick in self.ticks():
            canvas.line(x, top, x, bottom, GRID)
            canvas.text(x, bottom + 12, tick, fill=MUTED)
        canvas.text((self.start + self.end) / 2, bottom + 32, label, fill=MUTED)
        return bottom + 44

    def draw_beside(self, canvas: Canvas, left: float, right: float, label: str) -> None:
        for y, tick in self.ticks():
            canvas.line(left, y, right, y, GRID)
            canvas.text(left - 6, y, tick, "end", MUTED)
        canvas.upright_text(8, (self.start + self.end) / 2, label)


def text_width(text: str) -> float:
    """An estimate, since no font is at hand."""
    return FONT_SIZE * sum(
        1 if east_asian_width(mark) in "WF" else 0.72 if mark.isupper() else 0.55 for mark in text
    )


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"


def is_known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _attribute(name: str, value: float | str) -> str:
    written = _text(value) if isinstance(value, str) else _number(value)
    return f' {name.replace("_", "-")}="{written}"'


def _number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def _text(text: str) -> str:
    return escape(_NOT_IN_XML.sub("", text))
