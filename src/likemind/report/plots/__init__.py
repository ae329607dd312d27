"""Charts as SVG text, which serves both inside a page and as a file for a paper."""

from likemind.report.plots.canvas import Figure
from likemind.report.plots.heat import heat_map
from likemind.report.plots.planes import Point, line_plot, scatter_plot
from likemind.report.plots.rows import MOST_DOTS, Estimate, bar_plot, box_plot, interval_plot

__all__ = [
    "MOST_DOTS",
    "Estimate",
    "Figure",
    "Point",
    "bar_plot",
    "box_plot",
    "heat_map",
    "interval_plot",
    "line_plot",
    "scatter_plot",
]
