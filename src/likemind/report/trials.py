"""What tuning tried, and what it chose."""

from functools import partial
from typing import NamedTuple

import polars as pl

from likemind.evaluation.metrics import parse_metric
from likemind.experiments.results import Results
from likemind.report import plots
from likemind.report.leaderboards import direction
from likemind.report.plots import CONTRAST, Chart, Series
from likemind.report.tables import Column, Table

_MOST_CHARTS = 12
_MOST_TRIALS_ON_THE_PAGE = 500


class Tuning(NamedTuple):
    chosen: Table
    searches: list[Chart]
    trials: Table
    is_short: bool  # whether the page has room for every trial


def tuning(results: Results) -> Tuning | None:
    trials = results.trials
    if trials.is_empty():
        return None
    first_fold = trials.filter(pl.col("fold") == pl.col("fold").min().over("model"))
    places = {model: place for place, model in enumerate(results.table["model"])}
    searches = first_fold.partition_by("model", "metric")
    searches.sort(key=lambda search: places.get(search["model"][0], len(places)))
    return Tuning(
        _table("tuning-choices", "The settings chosen", trials.filter("chosen")),
        [_search(number, search) for number, search in enumerate(searches[:_MOST_CHARTS], 1)],
        _table("tuning-trials", "Every trial", trials),
        len(trials) <= _MOST_TRIALS_ON_THE_PAGE,
    )


def _table(key: str, title: str, trials: pl.DataFrame) -> Table:
    labels = {name: parse_metric(name).label for name in trials["metric"].unique()}
    columns = [
        Column("Model", trials["model"].to_list(), holds_specs=True),
        Column("Fold", trials["fold"].to_list()),
        Column("Trial", trials["trial"].to_list()),
        Column("Settings", trials["spec"].to_list(), holds_specs=True),
        Column("Metric", [labels[name] for name in trials["metric"]]),
        Column("On validation", trials["value"].to_list(), hint="Blank where the trial failed"),
    ]
    return Table(key, title, columns)


def _search(number: int, trials: pl.DataFrame) -> Chart:
    metric = parse_metric(trials["metric"][0])
    scored = trials.filter(pl.col("value").is_finite())
    series = [
        Series(name, part["trial"].to_list(), part["value"].to_list(), colour)
        for name, part, colour in [
            ("tried", scored.filter(~pl.col("chosen")), plots.ACCENT),
            ("chosen", scored.filter("chosen"), CONTRAST),
        ]
    ]
    best = pl.col("value").cum_max() if metric.higher_is_better else pl.col("value").cum_min()
    records = scored.select("trial", best).rows()
    y_label = f"Validation {metric.label} ({direction(metric)})"
    return Chart(
        f"tuning-{number}",
        f"{trials['model'][0]}: {metric.label}, fold {trials['fold'][0]}",
        partial(plots.xy_plot, series, "Trial", y_label, frontier=records),
    )
