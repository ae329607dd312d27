"""The charts of one ranking. Each shows the metric that decides it."""

import math
from functools import partial
from itertools import cycle

import polars as pl

from likemind.experiments.results import Results
from likemind.experiments.verdict import Ranking, Row
from likemind.report import plots
from likemind.report.leaderboards import (
    best_of_each_family,
    contenders,
    direction,
    leaders,
    metric_column,
)
from likemind.report.plots import MUTED, SERIES, Chart, Estimate, Series
from likemind.report.tables import Column, Table

_FAMILIES_IN_THE_VERDICT = 6
_FAMILIES_AS_LINES = 5
_FEWEST_FOLDS_FOR_A_BOX = 3
_SHORTEST_SECONDS = 0.0001


def standings(ranking: Ranking) -> Chart:
    rows = leaders(ranking, _FAMILIES_IN_THE_VERDICT)
    # The models' own intervals mostly reflect how users differ, and overlap even where one model
    # is better for every user. Those of the paired gaps agree with the verdict.
    estimates = [
        Estimate(row["family"], row["value"], _gap_margin(row), row["baseline"]) for row in rows
    ]
    caption = (
        "A line is the 95% interval of the gap to the winner, before the correction for many "
        "models. Grey is the best baseline."
    )
    if _has_grid(ranking):
        caption = f"Each family at its best setting. {caption}"
    draw = partial(plots.interval_plot, estimates, _measure(ranking))
    return Chart(f"{ranking.kind}-standings", "", draw, caption)


def spread(results: Results, ranking: Ranking) -> Chart | None:
    """Each family over its settings. With one setting each, over the folds or the users."""
    name, rows = ranking.metric.name, contenders(ranking)
    values: dict[str, list[float]] = {}
    references = {}
    if _has_grid(ranking):
        unit = "setting"
        for row in rows:
            if not row["baseline"]:
                values.setdefault(row["family"], []).append(row["value"])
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
    if not values:
        return None
    return Chart(
        f"{ranking.kind}-spread",
        f"{ranking.metric.label} over {unit}s",
        partial(plots.box_plot, values, _measure(ranking), references),
        f"A box holds the middle half of the {unit}s, and the line in it is the median.",
    )


def speed(results: Results, ranking: Ranking) -> Chart:
    points: dict[str, list[tuple[float, float]]] = {}
    frontier: list[tuple[float, float]] = []
    for row in contenders(ranking):
        time = max((row["fit_seconds"] or 0) + (row["score_seconds"] or 0), _SHORTEST_SECONDS)
        points.setdefault(row["family"], []).append((time, row["value"]))
        if not frontier or time < frontier[0][0]:
            frontier.insert(0, (time, row["value"]))
    colours = _colours(results)
    series = [
        Series(family, [x for x, _ in each], [y for _, y in each], colours[family])
        for family, each in points.items()
    ]
    labels = "Seconds to fit and score one fold (log scale)", _measure(ranking)
    return Chart(
        f"{ranking.kind}-speed",
        f"{ranking.metric.label} against time",
        partial(plots.xy_plot, series, *labels, log_x=True, frontier=frontier),
        "The steps trace the best result that each amount of time buys.",
    )


def activity(results: Results, ranking: Ranking) -> tuple[Chart, Table] | None:
    found = results.by_activity.filter(metric=ranking.metric.name).drop_nulls("value")
    users = dict(found.select("band", "users").iter_rows())
    sizes = f"Users in each band: {'; '.join(f'{count:,}' for count in users.values())}."
    labels = "activity", "Items in the user's training history", sizes
    return _by_step(results, ranking, found.select("model", "band", "value"), *labels)


def over_time(results: Results, ranking: Ranking) -> tuple[Chart, Table] | None:
    if results.over_time.is_empty():
        return None
    found = results.over_time.group_by("model", "period", maintain_order=True)
    values = found.agg(pl.mean(ranking.metric.name)).drop_nulls()
    labels = "period", "Start of the test period", "Each period is predicted from its own past."
    return _by_step(results, ranking, values, *labels)


def _by_step(
    results: Results, ranking: Ranking, values: pl.DataFrame, topic: str, x_label: str, note: str
) -> tuple[Chart, Table] | None:
    """From rows of model, step and value: a chart of the leading families, and a table of all."""
    metric = ranking.metric
    steps = values[:, 1].unique(maintain_order=True).to_list()
    if len(steps) < 2:
        return None
    cells = {(model, step): value for model, step, value in values.iter_rows()}
    colours = _colours(results)
    lines = [
        Series(
            row["family"],
            steps,
            [cells.get((row["model"], each), math.nan) for each in steps],
            colours[row["family"]],
        )
        for row in leaders(ranking, _FAMILIES_AS_LINES)
    ]
    key, title = f"{ranking.kind}-{topic}", f"{metric.label} by {topic}"
    models = ranking.table["model"].to_list()
    columns = [
        Column("Model", models, holds_specs=True),
        *(metric_column(metric, [cells.get((m, each)) for m in models], each) for each in steps),
    ]
    draw = partial(plots.xy_plot, lines, x_label, _measure(ranking), joined=True)
    return Chart(key, title, draw, note), Table(f"{key}-table", title, columns, [note])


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
