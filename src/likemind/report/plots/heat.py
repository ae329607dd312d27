"""A table of numbers as colours."""

from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup

from likemind.report.plots.canvas import MUTED, WIDTH, Canvas, is_known, shortened, text_width

_LOW_TO_HIGH = np.array(
    [(250, 246, 222), (176, 219, 190), (78, 172, 193), (31, 98, 184), (16, 36, 92)]
)
_SHADES = 32
_LEGEND_WIDTH = 160
_GRID_WIDTH = 960
_LONGEST_NAME = 24


def heat_map(
    cells: Sequence[Sequence[float | None]],
    row_names: Mapping[str, str],
    column_names: Mapping[str, str],
    measure: str,
) -> Markup:
    """Darker is higher. A cell without a value stays blank. Names map to their hover text."""
    canvas = Canvas()
    rows = [shortened(name, _LONGEST_NAME) for name in row_names]
    columns = [shortened(name, _LONGEST_NAME) for name in column_names]
    left = max(map(text_width, rows), default=0) + 12
    cell_width, cell_height = max(min(_GRID_WIDTH // max(len(columns), 1), 56), 15), 18
    top = 34
    bottom = top + cell_height * len(rows)

    table = np.array(cells, np.float64).reshape(len(rows), len(columns))
    known = table[np.isfinite(table)]
    # A few extreme cells would otherwise leave all the others one colour.
    low, high = np.quantile(known, (0.02, 0.98)) if len(known) else (0.0, 1.0)
    shades = np.nan_to_num(np.clip((table - low) / (high - low or 1), 0, 1) * (_SHADES - 1))
    colours = _colours()
    for row, (name, hover) in enumerate(zip(rows, row_names.values(), strict=True)):
        y = top + cell_height * row
        canvas.text(left - 6, y + cell_height / 2, name, "end", MUTED, hover=hover)
        for column, value in enumerate(table[row].tolist()):
            if is_known(value):
                canvas.add(
                    "path",
                    f"{name}, {columns[column]}: {value:.3g}",
                    d=f"M{left + cell_width * column:.0f} {y}h{cell_width - 1}v{cell_height - 1}"
                    f"h{1 - cell_width}",
                    fill=colours[round(shades[row, column])],
                )
    for column, (name, hover) in enumerate(zip(columns, column_names.values(), strict=True)):
        canvas.upright_text(left + cell_width * (column + 0.5), bottom + 5, name, "end", hover)

    decimals = max(2 - int(np.floor(np.log10(max(abs(low), abs(high)) or 1))), 0)
    low_label, high_label = f"{low:.{decimals}f}", f"{high:.{decimals}f}"
    canvas.text(left, 12, low_label, "start", MUTED)
    start, step = left + text_width(low_label) + 6, _LEGEND_WIDTH / _SHADES
    for shade, colour in enumerate(colours):
        canvas.add("rect", x=start + shade * step, y=6, width=step + 0.5, height=12, fill=colour)
    legend = f"{high_label} \N{MIDDLE DOT} {measure}"
    canvas.text(start + _LEGEND_WIDTH + 6, 12, legend, "start", MUTED)
    legend_end = start + _LEGEND_WIDTH + 6 + text_width(legend)
    width = max(left + cell_width * len(columns) + 2, legend_end, WIDTH)
    return canvas.svg(measure, bottom + max(map(text_width, columns), default=0) + 12, width)


def _colours() -> list[str]:
    places, stops = np.linspace(0, 1, _SHADES), np.linspace(0, 1, len(_LOW_TO_HIGH))
    channels = [np.interp(places, stops, channel).astype(int) for channel in _LOW_TO_HIGH.T]
    return ["#{:02x}{:02x}{:02x}".format(*colour) for colour in zip(*channels, strict=True)]
