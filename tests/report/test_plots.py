import math
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from likemind.report import plots
from likemind.report.plots import Estimate, Point
from likemind.report.plots.canvas import WIDTH, Axis

AWKWARD = '<script>"&\x00'
CHARTS = {
    "box": lambda name, values: plots.box_plot({name: values}, name, {name: 1.0}),
    "bar": lambda name, values: plots.bar_plot([Estimate(name, v) for v in values], name),
    "interval": lambda name, values: plots.interval_plot([Estimate(name, v) for v in values], name),
    "line": lambda name, values: plots.line_plot(
        [name] * len(values), {name: values}, name, name, {name: "red"}
    ),
    "scatter": lambda name, values: plots.scatter_plot(
        [Point(v, v, name, name) for v in values], name, name
    ),
    "heat": lambda name, values: plots.heat_map(
        [values], {name: name}, {f"{name}{n}": name for n in range(len(values))}, name
    ),
}


def elements(svg, tag):
    return ElementTree.fromstring(svg).findall(f"{{*}}{tag}")


def value_at(svg, x):
    """Read a position off the chart's own ticks, as a reader would."""
    ticks = [text for text in elements(svg, "text") if text.get("text-anchor") == "middle"][:-1]
    (x0, v0), (x1, v1) = ((float(t.get("x")), float(t.text)) for t in (ticks[0], ticks[-1]))
    return v0 + (float(x) - x0) / (x1 - x0) * (v1 - v0)


@pytest.mark.parametrize("kind", CHARTS)
@pytest.mark.parametrize("values", [[], [0.0], [2.0, 2.0], [-1e-7, 3e6], [0.1, 0.5, 0.2]])
def test_any_text_and_values_make_a_valid_file(kind, values):
    svg = CHARTS[kind](AWKWARD, values)
    assert "nan" not in svg
    assert not elements(svg, "script")
    assert any('<script>"&' in text.text for text in elements(svg, "text"))
    assert all(0 <= float(dot.get("cx")) <= WIDTH for dot in elements(svg, "circle"))


def test_a_box_spans_the_quartiles_and_its_whiskers_leave_out_outliers():
    svg = plots.box_plot({"a": [1, 2, 3, 4, 5, 6, 7, 8, 30, math.nan]}, "x")
    (box,) = elements(svg, "rect")
    edges = float(box.get("x")), float(box.get("x")) + float(box.get("width"))
    assert [value_at(svg, edge) for edge in edges] == pytest.approx([3, 7], abs=0.02)
    (whisker,) = (line for line in elements(svg, "line") if line.get("y1") == line.get("y2"))
    assert [value_at(svg, whisker.get(x)) for x in ("x1", "x2")] == pytest.approx([1, 8], abs=0.02)
    assert len(elements(svg, "circle")) == 9


def test_a_box_of_many_values_stays_small():
    assert len(plots.box_plot({"a": [float(value) for value in range(50_000)]}, "x")) < 3000


def test_an_interval_lies_where_the_axis_says():
    svg = plots.interval_plot([Estimate("a", 0.9, 0.02), Estimate("b", 1.0)], "x")
    line = next(line for line in elements(svg, "line") if line.get("y1") == line.get("y2"))
    ends = [value_at(svg, line.get(x)) for x in ("x1", "x2")]
    assert ends == pytest.approx([0.88, 0.92], abs=0.001)


def test_higher_cells_are_darker_and_missing_ones_blank():
    svg = plots.heat_map([[1.0, None, 2.0, 3.0]], {"g": ""}, dict.fromkeys("abcd", ""), "x")
    lightness = [sum(bytes.fromhex(cell.get("fill")[1:])) for cell in elements(svg, "path")]
    assert len(lightness) == 3
    assert lightness[0] > lightness[1] > lightness[2]


def test_names_in_capitals_or_wide_characters_get_more_room():
    def margin(name):
        return float(
            elements(plots.heat_map([[1.0]], {name: ""}, {"c": ""}, "x"), "text")[0].get("x")
        )

    assert margin("lunch bag") < margin("LUNCH BAG") < margin("\N{HIRAGANA LETTER A}" * 9)


def test_the_names_of_lines_that_end_together_do_not_overlap():
    svg = plots.line_plot(
        ["1", "2"], {name: [1.0, 0.0] for name in "abcd"}, "x", "y", dict.fromkeys("abcd", "red")
    )
    heights = sorted(float(t.get("y")) for t in elements(svg, "text") if t.text in list("abcd"))
    assert min(lower - upper for upper, lower in pairwise(heights)) >= 13


@given(st.floats(1e-3, 1e4), st.floats(0, 1e4), st.booleans())
def test_ticks_are_few_distinct_and_true(low, span, log):
    axis = Axis([low, low + span], 0, 400, log)
    ticks = axis.ticks()
    assert 1 <= len(ticks) == len({label for _, label in ticks}) <= 9
    for pixel, label in ticks:
        assert axis(float(label.replace(",", ""))) == pytest.approx(pixel, abs=0.5)
