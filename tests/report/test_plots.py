import math
from functools import partial
from xml.etree import ElementTree

import matplotlib as mpl
import pytest

from likemind.report import plots
from likemind.report.plots import Chart, Estimate, Series

AWKWARD = '<b>"&$\\x$\x00\N{HIRAGANA LETTER A}'
CHARTS = {
    "box": lambda name, values: plots.box_plot({name: values}, name, {name: 1.0}),
    "bar": lambda name, values: plots.bar_plot([Estimate(name, v) for v in values], name),
    "interval": lambda name, values: plots.interval_plot([Estimate(name, v) for v in values], name),
    "xy": lambda name, values: plots.xy_plot([Series(name, values, values)], name, name),
    "heat": lambda name, values: plots.heat_map([values], [name], [name] * len(values), name),
}


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", CHARTS)
@pytest.mark.parametrize("values", [[0.0], [-1e-7, 3e6, 3e6]])
def test_any_text_stays_text_in_a_valid_file(kind, values):
    chart = Chart("key", AWKWARD, partial(CHARTS[kind], AWKWARD, values))
    assert AWKWARD.replace("\x00", "") in texts(chart.svg)
    assert "<b>" not in chart.html


def test_a_box_spans_the_quartiles_and_its_whiskers_leave_out_outliers():
    axes = plots.box_plot({"a": [1, 2, 3, 4, 5, 6, 7, 8, 30, math.nan]}, "x", {}).axes[0]
    box, low, high, *_, dots = (set(line.get_xdata()) for line in axes.lines)
    assert (box, low, high) == ({3, 7}, {1, 3}, {7, 8})
    assert len(dots) == 9


def test_a_box_of_many_values_stays_small():
    assert len(Chart("", "", partial(plots.box_plot, {"a": range(50_000)}, "x", {})).svg) < 10_000


def test_every_point_is_named_however_crowded():
    series = [Series(f"model-{number}", [1.0], [0.5]) for number in range(20)]
    drawn = texts(Chart("", "", partial(plots.xy_plot, series, "x", "y", log_x=True)).svg)
    assert {each.name for each in series} <= set(drawn)


def test_a_long_name_leaves_room_for_the_bars():
    figure = plots.bar_plot([Estimate("a very long name " * 20, 1.0)], "x")
    figure.draw_without_rendering()
    assert figure.axes[0].get_position().width > 0.4


def test_the_users_matplotlib_settings_change_nothing():
    draw = partial(plots.bar_plot, [Estimate("a", 1.0)], "x")
    with mpl.rc_context({"text.usetex": True, "font.size": 30}):
        styled = Chart("", "", draw).svg
        assert mpl.rcParams["font.size"] == 30
    assert styled == Chart("", "", draw).svg
