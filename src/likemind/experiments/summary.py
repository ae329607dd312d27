"""From the outcomes of all folds to the tables of `Results`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import polars as pl

from likemind._core.arrays import Codes
from likemind.evaluation.evaluate import Measurement
from likemind.evaluation.metrics import Metric
from likemind.evaluation.significance import (
    LEVEL,
    Pooled,
    adjusted_p_values,
    interval,
    paired_test,
    pool,
)
from likemind.experiments.plan import Candidate
from likemind.experiments.results import COSTS
from likemind.experiments.samples import LIST_COLUMNS
from likemind.experiments.schedule import Record
from likemind.experiments.tasks import Outcome, Task

_BANDS = 4
_TEXT, _WHOLE, _NUMBER = pl.String, pl.Int64, pl.Float64
_FIGURES = ("value", "low", "high", "difference", "difference_low", "difference_high")
_COMPARISON_COLUMNS = {
    "metric": _TEXT,
    "model": _TEXT,
    **dict.fromkeys((*_FIGURES, "p_value", "p_holm"), _NUMBER),
    "standing": _TEXT,
}
_BAND_COLUMNS = {"metric": _TEXT, "model": _TEXT, "band": _TEXT, "users": _WHOLE, "value": _NUMBER}
_TRIAL_COLUMNS = {"model": _TEXT, "fold": _WHOLE, "trial": _WHOLE, "spec": _TEXT, "metric": _TEXT}
_TRIAL_COLUMNS |= {"value": _NUMBER, "chosen": pl.Boolean}

Row = dict[str, Any]


def summarise(record: Record, metrics: Sequence[Metric], user_ids: pl.Series) -> dict[str, Any]:
    folds, outcomes = record.folds, record.outcomes
    users, places = np.unique(np.concatenate([fold.users for fold in folds]), return_inverse=True)
    summed = np.bincount(places, np.concatenate([fold.activity for fold in folds]))
    activity = np.rint(summed / np.bincount(places)).astype(np.int32)
    positions = [np.searchsorted(users, fold.users).astype(np.int32) for fold in folds]

    comparisons: list[Row] = []
    bands: list[Row] = []
    per_user = {}
    for metric in metrics:
        pooled = {
            candidate.label: pool(metric, parts, len(users))
            for candidate, done in outcomes.items()
            if (parts := _parts(metric, positions, done))
        }
        pooled = {label: part for label, part in pooled.items() if not np.isnan(part.value)}
        comparisons += _comparisons(metric, pooled)
        if any(part.weights.any() for part in pooled.values()):
            bands += _bands(metric, pooled, activity)
            per_user[metric.name] = _user_values(metric, pooled, outcomes, len(users))

    labels = pl.Series([candidate.label for candidate in outcomes])
    everyone = np.tile(np.arange(len(users)), len(labels))
    by_fold = _by_fold(record, metrics)
    samples = [
        {"model": task.candidate.label, **row}
        for task, outcome in chain(*outcomes.values())
        for row in outcome.samples
    ]
    trials = [row for row in record.trials if row["model"] not in record.failures]
    return {
        "table": _table(by_fold, outcomes, metrics),
        "by_fold": by_fold,
        "comparisons": pl.DataFrame(comparisons, _COMPARISON_COLUMNS).fill_nan(None),
        "by_activity": pl.DataFrame(bands, _BAND_COLUMNS),
        "per_user": pl.DataFrame(
            {
                "model": labels.gather(np.arange(len(labels)).repeat(len(users))),
                "user": user_ids.gather(users[everyone]),
                "activity": activity[everyone],
                **per_user,
            }
        ).fill_nan(None),
        "sample_lists": pl.DataFrame(samples, LIST_COLUMNS),
        "trials": pl.DataFrame(trials, _TRIAL_COLUMNS).fill_nan(None),
    }


def _parts(
    metric: Metric, positions: Sequence[Codes], done: Sequence[tuple[Task, Outcome]]
) -> list[tuple[Codes, Measurement]]:
    return [
        (positions[task.fold], outcome.measurements[metric.name])
        for task, outcome in done
        if metric.name in outcome.measurements
    ]


def _comparisons(metric: Metric, pooled: Mapping[str, Pooled]) -> list[Row]:
    """Best first. Of equals the earlier wins, so that a baseline is never beaten by a tie."""
    order = sorted(pooled, key=lambda label: pooled[label].value, reverse=metric.higher_is_better)
    rows: list[Row] = [
        {"metric": metric.name, "model": label, **interval(pooled[label])._asdict()}
        | {"p_value": None, "standing": "best"}
        for label in order
    ]
    tests = [paired_test(pooled[label], pooled[order[0]]) for label in order[1:]]
    adjusted = adjusted_p_values([pooled[label] for label in order]) if tests else np.empty(0)
    for row, test, p_holm in zip(rows[1:], tests, adjusted, strict=True):
        standing = None if np.isnan(p_holm) else "worse" if p_holm < LEVEL else "tied"
        row.update(difference=test.value, difference_low=test.low, difference_high=test.high)
        row.update(p_value=test.p_value, p_holm=float(p_holm), standing=standing)
    return rows


def _bands(metric: Metric, pooled: Mapping[str, Pooled], activity: Codes) -> Iterator[Row]:
    """Users without a history make a band of their own, and the rest are cut at quartiles."""
    active = activity[activity > 0] if activity.any() else activity
    cuts = np.quantile(active, np.arange(_BANDS) / _BANDS, method="lower")
    for start, stop in pairwise(np.unique([0, *cuts, activity.max() + 1]).astype(int)):
        inside = (activity >= start) & (activity < stop)
        band = "0" if not start else str(start) if stop == start + 1 else f"{start} to {stop - 1}"
        for label, part in pooled.items():
            if users := np.count_nonzero(weights := part.weights[inside]):
                value = float(metric.value(part.totals[inside].sum(), weights.sum()))
                yield dict(
                    zip(_BAND_COLUMNS, (metric.name, label, band, users, value), strict=True)
                )


def _user_values(
    metric: Metric, pooled: Mapping[str, Pooled], outcomes: Collection[Candidate], user_count: int
) -> np.ndarray:
    values = np.full((len(outcomes), user_count), np.nan, np.float32)
    for row, candidate in zip(values, outcomes, strict=True):
        if (part := pooled.get(candidate.label)) is not None:
            judged = part.weights > 0
            row[judged] = metric.value(part.totals[judged], part.weights[judged])
    return values.ravel()


def _by_fold(record: Record, metrics: Sequence[Metric]) -> pl.DataFrame:
    rows: dict[tuple[str, int], Row] = {}
    for task, outcome in chain(*record.outcomes.values()):
        label, fold, spec = task.candidate.label, task.fold + 1, task.model.spec
        row = rows.setdefault((label, fold), {"model": label, "fold": fold, "fitted": spec})
        row |= {name: part.value for name, part in outcome.measurements.items()} | outcome.costs
        if row["fitted"] != spec:
            row["fitted"] += f" | {spec}"
    figures = dict.fromkeys([*(metric.name for metric in metrics), *COSTS], _NUMBER)
    columns = {"model": _TEXT, "fold": _WHOLE, **figures, "fitted": _TEXT}
    return pl.DataFrame(list(rows.values()), columns).fill_nan(None)


def _table(
    by_fold: pl.DataFrame, outcomes: Collection[Candidate], metrics: Sequence[Metric]
) -> pl.DataFrame:
    names = [metric.name for metric in metrics]
    # A median, because the first fold also pays for importing a model's libraries.
    costs = (pl.median(name) if name.endswith("seconds") else pl.mean(name) for name in COSTS)
    table = by_fold.group_by("model", maintain_order=True).agg(pl.mean(*names), *costs)
    return table.with_columns(
        family=pl.Series([candidate.model.name for candidate in outcomes]),
        baseline=pl.Series([candidate.is_baseline for candidate in outcomes]),
    ).sort(
        names,
        descending=[metric.higher_is_better for metric in metrics],
        nulls_last=True,
        maintain_order=True,
    )
