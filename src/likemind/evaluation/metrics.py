"""The measures of quality. Those of lists follow trec_eval.

All but coverage and Gini are a sum of totals divided by a sum of weights, with one of each for
every user. That one form covers pooled errors and means over users, and gives both their tests.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Mask, Positions
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.pool import map_chunks
from likemind._core.sparse import row_starts
from likemind.data.dataset import Dataset
from likemind.evaluation.fold import Fold, Truth
from likemind.evaluation.kernels import preference_conflicts, summed_cosines

DEFAULT_LENGTH = 10
_HEAD_SHARE = 0.2  # of the items: the usual 80/20 line
Kind = Literal["rating", "list", "variety"]
Terms = tuple[Any, Any]  # totals and weights


class Rated(NamedTuple):
    """What a rating metric is computed from. It gives terms for each row."""

    fold: Fold
    true: Doubles
    predicted: Floats


class Listed(NamedTuple):
    """What a list metric is computed from. It gives terms for each list, or one figure."""

    fold: Fold
    k: int
    items: Codes
    grades: Positions  # of `items`; 0 for a miss
    truth: Truth

    @property
    def train(self) -> Dataset:
        return self.fold.train

    @property
    def hits(self) -> Mask:
        return self.grades > 0

    @property
    def relevant(self) -> Positions:
        """Each list's relevant items, or 1 for none."""
        return np.bincount(self.truth.lists, minlength=len(self.items)).clip(1)


@dataclass(frozen=True)
class Metric:
    name: str  # as the user wrote it
    label: str
    kind: Kind
    higher_is_better: bool
    definition: str
    compute: Callable[[Any], Terms | float] = field(repr=False)
    root: bool = False  # whether the value is the square root of the ratio
    k: int = 0

    def value(self, total: Any, weight: Any) -> Any:
        """From summed terms, as numbers, arrays or Polars expressions."""
        return (total / weight) ** 0.5 if self.root else total / weight


def _squared_errors(rated: Rated) -> Terms:
    return (rated.predicted - rated.true) ** 2, 1


def _absolute_errors(rated: Rated) -> Terms:
    return np.abs(rated.predicted - rated.true), 1


def _ndpm(rated: Rated) -> Terms:
    users = rated.fold.rating_test.pairs.query
    distinct, levels = np.unique(rated.true, return_inverse=True)
    order = np.lexsort((levels, rated.predicted, users))
    starts = row_starts(users, len(rated.fold.users))
    contradicted, tied, strict = preference_conflicts(
        starts, levels[order].astype(np.int32), rated.predicted[order], len(distinct)
    )[users].T
    # A user's rows share out one value and a weight of 1.
    weights = (strict > 0) / np.diff(starts)[users]
    return weights * (contradicted + tied / 2) / np.maximum(strict, 1), weights


def _above_threshold(rated: Rated) -> tuple[Mask, Mask]:
    threshold = rated.fold.relevance.threshold
    limit = -np.inf if threshold is None else np.float32(threshold)
    return rated.true > limit, rated.predicted > limit


def _threshold_precision(rated: Rated) -> Terms:
    liked, chosen = _above_threshold(rated)
    return liked & chosen, chosen


def _threshold_recall(rated: Rated) -> Terms:
    liked, chosen = _above_threshold(rated)
    return liked & chosen, liked


def _threshold_f1(rated: Rated) -> Terms:
    liked, chosen = _above_threshold(rated)
    return 2 * (liked & chosen), liked.astype(np.int8) + chosen


def _ranks(listed: Listed) -> Positions:
    return np.arange(1, listed.items.shape[1] + 1)


def _precision(listed: Listed) -> Terms:
    return listed.hits.sum(axis=1) / listed.k, 1


def _recall(listed: Listed) -> Terms:
    return listed.hits.sum(axis=1) / listed.relevant, 1


def _hit(listed: Listed) -> Terms:
    return listed.hits.any(axis=1), 1


def _graded_ndcg(listed: Listed) -> Terms:
    truth, shape = listed.truth, listed.grades.shape
    best = truth.grades[np.lexsort((-truth.grades, truth.lists))]
    places = np.arange(len(best)) - np.searchsorted(truth.lists, truth.lists)
    ideal = np.bincount(truth.lists, best * (places < listed.k) / np.log2(places + 2), shape[0])
    # Both sums run in the same order, so that a perfect list scores exactly 1.
    gains = np.cumsum(listed.grades / np.log2(_ranks(listed) + 1), axis=1)[:, -1]
    return gains / ideal.clip(1), 1


def _ndcg(listed: Listed) -> Terms:
    truth = listed.truth._replace(grades=listed.truth.grades.clip(max=1))
    return _graded_ndcg(listed._replace(grades=listed.grades.clip(max=1), truth=truth))


def _average_precision(listed: Listed, most: float = np.inf) -> Terms:
    precisions = np.cumsum(listed.hits, axis=1) / _ranks(listed)
    return (precisions * listed.hits).sum(axis=1) / np.minimum(listed.relevant, most), 1


def _reciprocal_rank(listed: Listed) -> Terms:
    return (listed.hits / _ranks(listed)).max(axis=1), 1


def _capped_recall(listed: Listed) -> Terms:
    return listed.hits.sum(axis=1) / np.minimum(listed.relevant, listed.k), 1


def _capped_average_precision(listed: Listed) -> Terms:
    return _average_precision(listed, listed.k)


def _within(part: str, compute: Callable[[Listed], Any], listed: Listed) -> Terms:
    """With only the relevant items of the head, or of the tail, and the lists that have some."""
    train = listed.train
    head_size = np.ceil(_HEAD_SHARE * np.count_nonzero(train.popularity))
    inside = np.append(train.popularity_rank < head_size, False) == (part == "head")
    truth = Truth._make(column[inside[listed.truth.items]] for column in listed.truth)
    totals, _ = compute(listed._replace(grades=listed.grades * inside[listed.items], truth=truth))
    return totals, np.bincount(truth.lists, minlength=len(totals)) > 0


def _exposure(listed: Listed) -> Positions:
    return np.bincount(listed.items[listed.items >= 0], minlength=len(listed.train.items))


def _coverage(listed: Listed) -> float:
    return float(np.mean(_exposure(listed) > 0))


def _gini(listed: Listed) -> float:
    counts = np.sort(_exposure(listed)).astype(np.float64)
    places = 2 * np.arange(1, len(counts) + 1) - len(counts) - 1
    return float((places * counts).sum() / (len(counts) * max(counts.sum(), 1)))


def _novelty(listed: Listed) -> Terms:
    train, filled = listed.train, listed.items >= 0
    bits = np.log2(train.has_history.sum() / np.maximum(train.popularity, 1))
    lengths = filled.sum(axis=1)
    return (bits[listed.items] * filled).sum(axis=1) / np.maximum(lengths, 1), lengths > 0


def _diversity(listed: Listed) -> Terms:
    items, features = np.ascontiguousarray(listed.items), listed.fold.item_features
    sums = map_chunks(
        lambda start, stop: summed_cosines(items[start:stop], features), len(items), 2048
    )
    lengths = (items >= 0).sum(axis=1)
    pairs = lengths * (lengths - 1) / 2
    return (pairs - np.concatenate(sums)).clip(0) / np.maximum(pairs, 1), pairs > 0


_POOLED = "pooled over all test ratings, fallbacks included"
# fmt: off
METRICS = {metric.name: metric for metric in (
    Metric("rmse", "RMSE", "rating", False,
           f"The root of the mean squared error, {_POOLED}.", _squared_errors, root=True),
    Metric("mae", "MAE", "rating", False,
           f"The mean absolute error, {_POOLED}.", _absolute_errors),
    Metric("ndpm", "NDPM", "rating", False,
           "Of the pairs that a user rates unequally, the share that the predictions contradict, "
           "with a tie counting half (Yao 1995). The mean over users.", _ndpm),
    Metric("precision", "Precision", "rating", True,
           "Of the predictions above the threshold, the share whose rating is above it too.",
           _threshold_precision),
    Metric("recall", "Recall", "rating", True,
           "Of the ratings above the threshold, the share whose prediction is above it too.",
           _threshold_recall),
    Metric("f1", "F1", "rating", True,
           "The harmonic mean of precision and recall at the threshold.", _threshold_f1),
    Metric("ndcg@k", "nDCG@{k}", "list", True,
           "The sum of 1 / log2(rank + 1) over the hits, divided by that of an ideal list, "
           "which has min(relevant, {k}) hits.", _ndcg),
    Metric("graded-ndcg@k", "Graded nDCG@{k}", "list", True,
           "nDCG in which a hit gains its rating, or else its event's weight, rounded up.",
           _graded_ndcg),
    Metric("precision@k", "Precision@{k}", "list", True, "The hits divided by {k}.", _precision),
    Metric("recall@k", "Recall@{k}", "list", True,
           "The hits divided by the number of relevant items.", _recall),
    Metric("hit@k", "Hit rate@{k}", "list", True, "The share of lists with a hit.", _hit),
    Metric("map@k", "MAP@{k}", "list", True,
           "The sum of the precision at each hit, divided by the number of relevant items.",
           _average_precision),
    Metric("mrr@k", "MRR@{k}", "list", True,
           "1 / the rank of the first hit, or 0 without one.", _reciprocal_rank),
    Metric("capped-recall@k", "Capped recall@{k}", "list", True,
           "The hits divided by min(relevant, {k}).", _capped_recall),
    Metric("capped-map@k", "Capped MAP@{k}", "list", True,
           "The sum of the precision at each hit, divided by min(relevant, {k}).",
           _capped_average_precision),
    Metric("coverage@k", "Coverage@{k}", "variety", True,
           "The share of the catalogue that is in some list.", _coverage),
    Metric("novelty@k", "Novelty@{k}", "variety", True,
           "The mean of -log2(the share of training users who had the item), in bits.", _novelty),
    Metric("diversity@k", "Diversity@{k}", "variety", True,
           "1 less the mean cosine between a list's items: of their categories, or in data "
           "without categories, of their sets of users.", _diversity),
    Metric("gini@k", "Gini@{k}", "variety", False,
           "How unequally the catalogue's items appear in lists: 0 is evenly, 1 is one item only.",
           _gini),
)}
# fmt: on
_OTHER_NAMES = {"hit-rate": "hit", "hitrate": "hit", "hr": "hit", "ap": "map", "rr": "mrr"}


def parse_metric(name: str | Metric) -> Metric:
    """The metric for a name such as `rmse`, `ndcg@10` or `tail-recall@10`."""
    if isinstance(name, Metric):
        return name
    stem, at, length = str(name).strip().lower().replace("_", "-").partition("@")
    part, _, rest = stem.partition("-")
    if (
        part in ("head", "tail")
        and (whole := parse_metric(f"{rest}@{length or DEFAULT_LENGTH}")).kind == "list"
    ):
        among = "among" if part == "head" else "outside"
        return replace(
            whole,
            name=name,
            label=f"{whole.label}, {part}",
            definition=f"{whole.definition} Only items {among} the {_HEAD_SHARE:.0%} that "
            "were most popular in training are relevant.",
            compute=partial(_within, part, whole.compute),
        )
    stem = _OTHER_NAMES.get(stem, stem)
    if not at and stem in METRICS:
        return replace(METRICS[stem], name=name)
    if f"{stem}@k" not in METRICS:
        raise unknown_name("metric", name, [n.replace("@k", f"@{DEFAULT_LENGTH}") for n in METRICS])
    if at and not (length.isdecimal() and len(length) < 10 and int(length) > 0):
        raise LikemindError(f"In the metric {name!r}, a whole number from 1 up should follow @.")
    metric, k = METRICS[f"{stem}@k"], int(length) if at else DEFAULT_LENGTH
    label, definition = metric.label.format(k=k), metric.definition.format(k=k)
    return replace(metric, name=name, label=label, definition=definition, k=k)


def by_ranking(metrics: Sequence[Metric]) -> dict[str, list[Metric]]:
    """The metrics of "rating" and of "list", where there are any. The first of each ranks."""
    of_lists = sorted((m for m in metrics if m.k), key=lambda metric: metric.kind == "variety")
    groups = {"rating": [metric for metric in metrics if not metric.k], "list": of_lists}
    return {kind: group for kind, group in groups.items() if group}
