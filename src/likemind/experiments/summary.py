"""From the outcomes of all folds to the tables of `Results`."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Metric
from likemind.evaluation.significance import LEVEL, Pooled, holm, interval, paired_test, pool
from likemind.experiments.plan import Candidate
from likemind.experiments.results import COSTS
from likemind.experiments.samples import LIST_COLUMNS
from likemind.experiments.tasks import Outcome
from likemind.kernels.arrays import Codes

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

Outcomes = Mapping[Candidate, Sequence[Outcome]]
Row = dict[str, Any]


class FoldFacts(NamedTuple):
    """What is kept of a fold once its tasks are done."""

    users: Codes
    activity: Codes
    training_rows: int
    test_rows: int
    test_users: int
    skipped_users: int

    @staticmethod
    def of(fold: Fold, metrics: Sequence[Metric]) -> "FoldFacts":
        skipped = fold.skipped_users if any(metric.k for metric in metrics) else 0
        sizes = len(fold.train), len(fold.test), len(fold.all_users)
        return FoldFacts(fold.users, fold.activity, *sizes, skipped)


def summarise(
    outcomes: Outcomes, metrics: Sequence[Metric], folds: Sequence[FoldFacts], user_ids: pl.Series
) -> dict[str, Any]:
    users, places = np.unique(np.concatenate([fold.users for fold in folds]), return_inverse=True)
    summed = np.bincount(places, np.concatenate([fold.activity for fold in folds]))
    activity = np.rint(summed / np.bincount(places)).astype(np.int32)
    positions = [np.searchsorted(users, fold.users).astype(np.int32) for fold in folds]

    comparisons, bands, per_user = [], [], {}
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
    by_fold = _by_fold(outcomes, metrics)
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
        "sample_lists": pl.DataFrame(_gathered(outcomes, "samples"), LIST_COLUMNS),
        "trials": pl.DataFrame(_gathered(outcomes, "trials"), _TRIAL_COLUMNS).fill_nan(None),
    }


def _parts(metric: Metric, positions: Sequence[Codes], done: Sequence[Outcome]) -> list[Any]:
    return [
        (users, outcome.measurements[metric.name])
        for users, outcome in zip(positions, done, strict=True)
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
    for row, test, p_holm in zip(rows[1:], tests, holm([t.p_value for t in tests]), strict=True):
        standing = None if np.isnan(p_holm) else "worse" if p_holm < LEVEL else "tied"
        row.update(difference=test.value, difference_low=test.low, difference_high=test.high)
        row.update(p_value=test.p_value, p_holm=float(p_holm), standing=standing)
    return rows


def _bands(metric: Metric, pooled: Mapping[str, Pooled], activity: Codes) -> Iterator[Row]:
    """Users without a history make a band of their own, and the rest are cut at quartiles."""
    active = activity[activity > 0]
    cuts = np.quantile(active, np.arange(_BANDS) / _BANDS, method="lower") if len(active) else []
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
    metric: Metric, pooled: Mapping[str, Pooled], outcomes: Outcomes, user_count: int
) -> np.ndarray:
    values = np.full((len(outcomes), user_count), np.nan, np.float32)
    for row, candidate in zip(values, outcomes, strict=True):
        if (part := pooled.get(candidate.label)) is not None:
            judged = part.weights > 0
            row[judged] = metric.value(part.totals[judged], part.weights[judged])
    return values.ravel()


def _by_fold(outcomes: Outcomes, metrics: Sequence[Metric]) -> pl.DataFrame:
    rows = [
        {
            "model": candidate.label,
            "fold": fold,
            "fitted": " | ".join(dict.fromkeys(outcome.fitted)),
        }
        | {name: part.value for name, part in outcome.measurements.items()}
        | outcome.costs
        for candidate, done in outcomes.items()
        for fold, outcome in enumerate(done, 1)
    ]
    figures = dict.fromkeys([*(metric.name for metric in metrics), *COSTS], _NUMBER)
    columns = {"model": _TEXT, "fold": _WHOLE, **figures, "fitted": _TEXT}
    return pl.DataFrame(rows, columns).fill_nan(None)


def _table(by_fold: pl.DataFrame, outcomes: Outcomes, metrics: Sequence[Metric]) -> pl.DataFrame:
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


def _gathered(outcomes: Outcomes, part: str) -> list[Row]:
    return [
        {"model": candidate.label, "fold": fold, **row}
        for candidate, done in outcomes.items()
        for fold, outcome in enumerate(done, 1)
        for row in getattr(outcome, part)
    ]
