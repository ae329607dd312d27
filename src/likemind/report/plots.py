"""Charts, drawn by Matplotlib as SVG for the page and for a paper."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

INK, MUTED, GRID, ACCENT, CONTRAST = "#1c2430", "#66707f", "#e4e7ec", "#1f62b8", "#c8551b"
SERIES = (ACCENT, CONTRAST, "#00896a", "#b0559a", "#b58500", "#2fa0cf", "#8a6be4", "#a0683f")

_MOST_DOTS = 200
_LONGEST_NAME = 24
_WIDTH, _ROW_HEIGHT = 4.8, 0.27  # inches; 10-point text stays legible at a phone's width
_MARKERS = "osD^vPX"  # so that nothing depends on colour alone
_THEMED = {INK: "--ink", MUTED: "--muted", GRID: "--line", ACCENT: "--accent"}
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "likemind",
    "text.parse_math": False,  # a price such as $5 in a title is no formula
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # or Matplotlib measures the axes to place a title, which they never have
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    "legend.frameon": False,
    "legend.handletextpad": 0.3,
    **dict.fromkeys(("figure.facecolor", "figure.edgecolor", "axes.facecolor"), "none"),
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), MUTED),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 0),
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
}


@dataclass(frozen=True, eq=False)
class Chart:
    key: str  # names its file
    title: str
    draw: Callable[[], Figure]
    caption: str = ""

    @cached_property
    def svg(self) -> str:
        text = io.StringIO()
        # Users' own Matplotlib settings must not restyle or break a report.
        with mpl.rc_context({**mpl.rcParamsDefault, **_STYLE}), warnings.catch_warnings():
            # Text stays text, so the reader's fonts supply what Matplotlib's lack.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
            # `savefig` would draw everything twice, and measure every text twice.
            FigureCanvasSVG(self.draw()).print_svg(text, metadata=blank)  # type: ignore[no-untyped-call]
        return _NOT_IN_XML.sub("", text.getvalue())

    @property
    def html(self) -> Markup:
        """The SVG element, in the colours of the page's light or dark theme."""
        svg = self.svg[self.svg.index("<svg") + 4 :]
        for colour, variable in _THEMED.items():
            svg = re.sub(f"(fill|stroke): {colour}", rf"\1: var({variable})", svg)
        label = Markup('<svg role="img" aria-label="{}"').format(self.title or self.caption)
        return label + Markup(re.sub(r'<g id="\w+">', "<g>", svg))


class Estimate(NamedTuple):
    name: str
    value: float
    margin: float = 0.0  # half of its confidence interval
    is_muted: bool = False


class Series(NamedTuple):
    name: str
    x: Sequence[Any]
    y: Sequence[float]
    colour: str = ACCENT


def interval_plot(estimates: Sequence[Estimate], measure: str) -> Figure:
    """A dot for each value, on a line that spans its interval. A rule marks the first."""
    figure, axes = _rows([row.name for row in estimates], measure)
    for place, (_, value, margin, is_muted) in enumerate(estimates):
        colour = MUTED if is_muted else ACCENT
        axes.plot([value - margin, value + margin], [place] * 2, color=colour, lw=3, alpha=0.35)
        axes.plot(value, place, "o", color=colour)
        if place == 0:
            axes.axvline(value, color=MUTED, ls="--", lw=0.8)
    _label_values(axes, [f"{row.value:.4f}" for row in estimates])
    return figure


def bar_plot(bars: Sequence[Estimate], measure: str, value_format: str = "{:,.4g}") -> Figure:
    """Bars from zero, with negative ones in a colour of their own."""
    figure, axes = _rows([bar.name for bar in bars], measure)
    values = [bar.value for bar in bars]
    axes.barh(range(len(bars)), values, 0.6, color=[ACCENT if v > 0 else CONTRAST for v in values])
    _label_values(axes, [value_format.format(value) for value in values])
    return figure


def box_plot(
    values: Mapping[str, Sequence[float]], measure: str, references: Mapping[str, float]
) -> Figure:
    """A box for each name, with its values as dots if they are few. `references` are rules."""
    figure, axes = _rows(list(values), measure, legend_rows=(len(references) + 1) // 2)
    line = {"color": ACCENT}
    parts: Any = {f"{part}props": line for part in ("box", "whisker", "cap", "median")}
    rows = [np.ma.masked_invalid(np.array(row, np.float64)).compressed() for row in values.values()]
    if boxed := {place: row for place, row in enumerate(rows) if len(row) > 1}:
        axes.boxplot(
            [*boxed.values()], positions=[*boxed], widths=0.6, orientation="horizontal",
            showfliers=False, manage_ticks=False, **parts,
        )  # fmt: skip
    dots = [(x, place) for place, row in enumerate(rows) if len(row) <= _MOST_DOTS for x in row]
    axes.plot(*zip(*dots, strict=True), marker="o", ls="", color=ACCENT, ms=3.5, alpha=0.6)
    for (name, value), dashes in zip(references.items(), cycle(("--", ":", "-."))):
        axes.axvline(value, color=MUTED, ls=dashes, lw=1, label=_short(name))
    if references:
        figure.legend(loc="outside upper center", ncols=2)
    return figure


def xy_plot(
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    *,
    joined: bool = False,
    log_x: bool = False,
    frontier: Sequence[tuple[float, float]] = (),
) -> Figure:
    """Points or lines, named in a legend. `frontier` is a staircase from left to right."""
    figure, axes = _figure(3.1 + 0.22 * -(-len(series) // 3))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid()
    for (name, x, y, colour), marker in zip(series, cycle(_MARKERS)):
        line = ("--" if colour == MUTED else "-") * joined
        axes.plot(x, y, marker + line, color=colour, ms=5, label=_short(name, 16))
    if frontier:
        axes.step(*zip(*frontier, strict=True), where="post", color=ACCENT, alpha=0.35, zorder=1)
    if log_x:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        axes.set_xlim(low / 1.5, high * 1.5)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high / low < 100 else (1,)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    if axes.xaxis.have_units():  # named steps
        figure.autofmt_xdate()
    if series:
        figure.legend(loc="outside lower center", ncols=3, columnspacing=1)
    return figure


def heat_map(
    cells: Sequence[Sequence[float | None]], rows: list[str], columns: list[str], measure: str
) -> Figure:
    """Darker is higher. A cell without a value stays blank."""
    figure, axes = _figure(0.2 * len(rows) + 2.4, max(0.22 * len(columns) + 2, _WIDTH))
    table = np.ma.masked_invalid(np.array(cells, np.float64).reshape(len(rows), len(columns)))
    # A few extreme cells would otherwise leave all the others one colour.
    limits = np.quantile(table.compressed(), (0.02, 0.98)) if table.count() else (0, 1)
    image = axes.imshow(table, "YlGnBu", aspect="auto", interpolation="none", clim=tuple(limits))
    axes.set_yticks(range(len(rows)), map(_short, rows))
    axes.set_xticks(range(len(columns)), map(_short, columns), rotation=90)
    label = textwrap.fill(measure, 45)
    figure.colorbar(image, location="top", label=label, shrink=0.6, anchor=(0, 0))
    return figure


def _figure(height: float, width: float = _WIDTH) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot()


def _rows(names: Sequence[str], measure: str, legend_rows: int = 0) -> tuple[Figure, Axes]:
    """A named row for each thing, so that names stay level."""
    figure, axes = _figure(0.7 + _ROW_HEIGHT * (len(names) + legend_rows))
    axes.set_yticks(range(len(names)), map(_short, names), color=INK)
    axes.set(ylim=(max(len(names), 1) - 0.5, -0.5), xlabel=textwrap.fill(measure, 40))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.grid(axis="x")
    return figure, axes


def _label_values(axes: Axes, labels: Sequence[str]) -> None:
    for place, label in enumerate(labels):
        axes.text(1.03, place, label, va="center", transform=axes.get_yaxis_transform())


def _short(name: str, most: int = _LONGEST_NAME) -> str:
    name = " ".join(name.split()).lstrip("_")  # a legend would skip a leading underscore
    return name if len(name) <= most else name[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"
