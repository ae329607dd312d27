"""The charts of one ranking. Each shows the metric that decides it."""

import math
from itertools import cycle

from likemind.experiments.results import Results
from likemind.experiments.verdict import Ranking, Row
from likemind.report import plots
from likemind.report.leaderboards import (
    best_of_each_family,
    contenders,
    direction,
    leaders,
    metric_column,
    seconds,
)
from likemind.report.plots import Estimate, Figure, Point
from likemind.report.plots.canvas import MUTED, SERIES
from likemind.report.tables import Column, Table

_FAMILIES_IN_THE_VERDICT = 6
_FAMILIES_AS_LINES = 5
_FEWEST_FOLDS_FOR_A_BOX = 3
_SHORTEST_SECONDS = 0.0001


def standings(ranking: Ranking) -> Figure:
    rows = leaders(ranking, _FAMILIES_IN_THE_VERDICT)
    # The models' own intervals mostly reflect how users differ, and overlap even where one model
    # is better for every user. Those of the paired gaps agree with the verdict.
    estimates = [
        Estimate(row["family"], row["value"], _gap_margin(row), row["model"], row["baseline"])
        for row in rows
    ]
    caption = "A line is the 95% interval of the gap to the winner. Grey is the best baseline."
    if _has_grid(ranking):
        caption = f"Each family at its best setting. {caption}"
    svg = plots.interval_plot(estimates, _measure(ranking))
    return Figure(f"{ranking.kind}-standings", "", svg, caption)


def spread(results: Results, ranking: Ranking) -> Figure | None:
    """Each family over its settings. With one setting each, over the folds or the users."""
    name, rows = ranking.metric.name, contenders(ranking)
    values: dict[str, list[float]] = {}
    hovers: dict[str, list[str]] = {}
    references = {}
    if _has_grid(ranking):
        unit = "setting"
        for row in rows:
            if not row["baseline"]:
                values.setdefault(row["family"], []).append(row["value"])
                hovers.setdefault(row["family"], []).append(row["model"])
        references = {row["model"]: row["value"] for row in rows if row["baseline"]}
    else:
        unit = "fold" if results.folds >= _FEWEST_FOLDS_FOR_A_BOX else "user"
        table = results.by_fold if unit == "fold" else results.per_user
        if name not in table.columns:
            return None
        parts = table.select("model", unit, name).drop_nulls().partition_by("model", as_dict=True)
        for row in rows:
            if (part := parts.get((row["model"],))) is not None:
                values[row["family"]] = part[name].to_list()
                if len(part) <= plots.MOST_DOTS:
                    hovers[row["family"]] = [f"{unit} {key}" for key in part[unit]]
    if not values:
        return None
    return Figure(
        f"{ranking.kind}-spread",
        f"{ranking.metric.label} over {unit}s",
        plots.box_plot(values, _measure(ranking), references, hovers),
        f"A box holds the middle half of the {unit}s, and the line in it is the median.",
    )


def speed(results: Results, ranking: Ranking) -> Figure:
    rows = contenders(ranking)
    named = {row["model"] for row in best_of_each_family(rows)}
    colours = _colours(results)
    points = []
    for row in rows:
        time = (row["fit_seconds"] or 0) + (row["score_seconds"] or 0)
        hover = f"{row['model']}: {row['value']:.4f} in {seconds(time)} s"
        label = row["family"] if row["model"] in named else ""
        time = max(time, _SHORTEST_SECONDS)
        points.append(Point(time, row["value"], hover, label, colours[row["family"]]))
    frontier: list[Point] = []
    for point in points:
        if not frontier or point.x < frontier[0].x:
            frontier.insert(0, point)
    x_label = "Seconds to fit and score one fold (log scale)"
    return Figure(
        f"{ranking.kind}-speed",
        f"{ranking.metric.label} against time",
        plots.scatter_plot(points, x_label, _measure(ranking), log_x=True, frontier=frontier),
        "The steps trace the best result that each amount of time buys.",
    )


def activity(results: Results, ranking: Ranking) -> tuple[Figure, Table] | None:
    """A chart of the leading families, and a table of every model."""
    metric = ranking.metric
    found = results.by_activity.filter(metric=metric.name).drop_nulls("value")
    users = dict(found.select("band", "users").iter_rows())
    if len(users) < 2:
        return None
    cells = {(row["model"], row["band"]): row["value"] for row in found.iter_rows(named=True)}
    rows = leaders(ranking, _FAMILIES_AS_LINES)
    lines = {
        row["family"]: [cells.get((row["model"], band), math.nan) for band in users] for row in rows
    }
    x_label = "Items in the user's training history"
    key, title = f"{ranking.kind}-activity", f"{metric.label} by user activity"
    sizes = f"Users in each band: {'; '.join(f'{count:,}' for count in users.values())}."
    bands = [band.replace(" to ", "\N{EN DASH}") for band in users]
    svg = plots.line_plot(bands, lines, x_label, _measure(ranking), _colours(results))
    models = ranking.table["model"].to_list()
    columns = [
        Column("Model", models, holds_specs=True),
        *(metric_column(metric, [cells.get((m, band)) for m in models], band) for band in users),
    ]
    table = Table(f"{key}-table", title, columns, [f"{x_label}. {sizes}"])
    return Figure(key, title, svg, sizes), table


def _colours(results: Results) -> dict[str, str]:
    """A family has one colour in all charts. Those that are drawn as lines choose first."""
    rows = [row for ranking in results.rankings for row in leaders(ranking, _FAMILIES_AS_LINES)]
    rows += results.table.select("family", "baseline").to_dicts()
    families = dict.fromkeys(row["family"] for row in rows if not row["baseline"])
    return {row["family"]: MUTED for row in rows} | dict(zip(families, cycle(SERIES)))


def _gap_margin(row: Row) -> float:
    high = row["difference_high"]
    return 0.0 if high is None else float(high - row["difference"])


def _has_grid(ranking: Ranking) -> bool:
    rows = contenders(ranking)
    return len(best_of_each_family(rows)) < len(rows)


def _measure(ranking: Ranking) -> str:
    return f"{ranking.metric.label} ({direction(ranking.metric)})"
