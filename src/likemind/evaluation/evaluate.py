"""Fitting a model on a fold, and measuring its ratings and lists there."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numba.core.event import install_timer

from likemind._core.arrays import Codes, Doubles, Floats
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Listed, Metric, Rated, Terms, parse_metric
from likemind.models.base import Model
from likemind.pipeline import Pipeline
from likemind.pipeline.catalogue import Catalogue
from likemind.pipeline.results import Lists


class Measurement(NamedTuple):
    """A metric on one fold. The arrays follow `Fold.users`; a weight of 0 marks the skipped."""

    value: float
    totals: Doubles | None = None
    weights: Doubles | None = None


@dataclass
class Evaluation:
    """What `evaluate` measured, what it cost, and the answers that were judged."""

    measurements: dict[str, Measurement] = field(default_factory=dict)
    costs: dict[str, float] = field(default_factory=dict)  # seconds, and shares of fallbacks
    ratings: Floats | None = None  # for `Fold.rating_test.pairs`
    lists: Lists | None = None  # for `Fold.list_test.queries`

    def value(self, metric: str) -> float:
        """NaN for a metric that does not apply to the model or the fold."""
        return self.measurements[metric].value if metric in self.measurements else np.nan


def evaluate(
    model: Model,
    fold: Fold,
    metrics: Sequence[str | Metric],
    fit: bool = True,
    catalogue: Catalogue | None = None,
) -> Evaluation:
    """Measure a model on a fold, through the pipeline that also serves it.

    Args:
        model: It is fitted on `fold.train`, in place.
        fold: From a protocol's `folds`.
        metrics: Names such as "rmse" and "ndcg@10".
        fit: False for a model that is already fitted on `fold.train`.
        catalogue: Stock and new items, as the service has them. A new item is never a hit.

    Returns:
        The figures, with `value(metric)` for each.

    Example:
        >>> from likemind.evaluation.protocol import choose_protocol
        >>> data = lm.load("demo:rows=2000")
        >>> fold = choose_protocol(data, "last").fold(data)
        >>> 0 < evaluate(lm.EASE(), fold, ["hit@10"]).value("hit@10") < 1
        True
    """
    parsed = [parse_metric(metric) for metric in metrics]
    length = max((metric.k for metric in parsed), default=0)
    rates = model.predicts_ratings and any(metric.kind == "rating" for metric in parsed)
    rates = rates and fold.train.has_ratings and len(fold.rating_test.ratings) > 0
    lists = length > 0 and len(fold.list_test.queries) > 0
    # The indexes that all models use are built off the clock, or the first would pay for them.
    _ = fold.train.history, fold.train.ratings

    result, pipeline = Evaluation(), Pipeline(model, catalogue)
    with _timed(result, "fit_seconds", fold):
        if fit:
            model.fit(fold.train)
        if lists:
            pipeline.prepare()
    if rates:
        with _timed(result, "predict_seconds", fold):
            result.ratings, from_model = pipeline.ratings(*fold.rating_test[:2])
        result.costs["rating_fallbacks"] = 1 - float(from_model.mean())
        result.measurements |= measure_ratings(result.ratings, fold, parsed)
    if lists:
        with _timed(result, "recommend_seconds", fold):
            result.lists = pipeline.lists(
                fold.list_test.queries, length, None, fold.relevance.repeats
            )
        listed = int(np.count_nonzero(result.lists.items >= 0))
        own = int(result.lists.from_model.sum())
        result.costs["list_fallbacks"] = (listed - own) / max(listed, 1)
        items = result.lists.items
        items = np.where(items < len(fold.train.items), items, np.int32(-1))
        result.measurements |= measure_lists(items, fold, parsed)
    return result


def measure_ratings(
    ratings: Floats, fold: Fold, metrics: Sequence[str | Metric]
) -> dict[str, Measurement]:
    """The rating metrics among `metrics`, for predictions of `fold.rating_test.pairs`."""
    test = fold.rating_test
    rated = Rated(fold, test.ratings.astype(np.float64), np.asarray(ratings, np.float32))
    return {
        metric.name: _by_user(metric, metric.compute(rated), test.pairs.query, fold)
        for metric in map(parse_metric, metrics)
        if metric.kind == "rating"
    }


def measure_lists(
    items: Codes, fold: Fold, metrics: Sequence[str | Metric]
) -> dict[str, Measurement]:
    """The list metrics among `metrics`, for a row of items for each `fold.list_test.queries`."""
    test = fold.list_test
    grades = test.grades(items)
    measurements = {}
    for metric in map(parse_metric, metrics):
        if k := metric.k:
            listed = Listed(fold, k, items[:, :k], grades[:, :k], test.truth)
            measurements[metric.name] = _by_user(metric, metric.compute(listed), test.owners, fold)
    return measurements


def _by_user(metric: Metric, terms: Terms | float, owners: Codes, fold: Fold) -> Measurement:
    if isinstance(terms, float):
        return Measurement(terms)
    totals, weights = (
        np.bincount(owners, np.broadcast_to(term, len(owners)), len(fold.users)) for term in terms
    )
    value = metric.value(totals.sum(), weights.sum()) if weights.any() else np.nan
    return Measurement(float(value), totals.astype(np.float64), weights.astype(np.float64))


@contextmanager
def _timed(result: Evaluation, name: str, fold: Fold) -> Iterator[None]:
    """Work that a grid shares is counted in full, and the compiling of kernels not at all."""

    def clock() -> float:
        shared = fold.train.shared_work
        return time.perf_counter() + (shared.borrowed_seconds if shared else 0)

    compiling: list[float] = []
    started = clock()
    with install_timer("numba:compiler_lock", compiling.append):
        yield
    result.costs[name] = max(clock() - started - sum(compiling), 0.0)
