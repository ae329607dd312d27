"""What a model's overview tells: how groups of users like categories of items, and context."""

from functools import partial
from typing import Any, NamedTuple

from likemind.experiments.results import Results
from likemind.report import plots
from likemind.report.plots import Chart, Estimate
from likemind.report.tables import Column, Table

_MOST_CONTEXT_VALUES = 24


class Groups(NamedTuple):
    heat_map: Chart
    members: list[Table]
    context: tuple[Chart, Table] | None


def groups(results: Results) -> Groups | None:
    """From the best model that has groups."""
    for model in results.table["model"]:
        if (overview := results.overviews.get(model, {})).get("cells"):
            return Groups(
                _heat_map(model, overview),
                [
                    _members("user-groups", "Groups of users", overview["groups"]),
                    _members("item-categories", "Categories of items", overview["categories"]),
                ],
                _context(model, overview) if overview["context"] else None,
            )
    return None


def _heat_map(model: str, overview: dict[str, Any]) -> Chart:
    rows, columns = ([each["name"] for each in overview[side]] for side in ("groups", "categories"))
    draw = partial(plots.heat_map, overview["cells"], rows, columns, overview["measure"])
    caption = (
        f"The groups and categories are the clusters that {model} found in the training rows of "
        "the first fold. The tables below say what each holds."
    )
    return Chart("groups-by-categories", "Groups of users by categories of items", draw, caption)


def _members(key: str, title: str, clusters: list[dict[str, Any]]) -> Table:
    headings = {"name": "Name", "size": "Size", "text": "Description"}
    columns = [Column(name, [row[field] for row in clusters]) for field, name in headings.items()]
    return Table(key, title, columns)


def _context(model: str, overview: dict[str, Any]) -> tuple[Chart, Table]:
    effects, measure = overview["context"], overview["context_measure"]
    strongest = sorted(effects, key=lambda row: -abs(row["effect"]))[:_MOST_CONTEXT_VALUES]
    bars = [
        Estimate(f"{row['factor']}: {row['value']}", row["effect"])
        for row in sorted(strongest, key=lambda row: (row["factor"], -row["effect"]))
    ]
    note = f"As {model} measures it: {measure}."
    part = f" These are the strongest {len(bars)} of {len(effects)}." * (len(bars) < len(effects))
    title = "The effect of context"
    columns = [
        Column(field.capitalize(), [row[field] for row in effects])
        for field in ("factor", "value", "rows", "effect")
    ]
    return (
        Chart("context", title, partial(plots.bar_plot, bars, "Effect", "{:+.3f}"), note + part),
        Table("context-table", title, columns, [note]),
    )
