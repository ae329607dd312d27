"""A protocol is a split and a way of judging. Whatever is not given is chosen from the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from likemind._core.arrays import Mask
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.keys import pair_keys
from likemind.data.dataset import Dataset
from likemind.evaluation.fold import Fold, Relevance
from likemind.evaluation.splits import (
    Given,
    Holdout,
    Last,
    Split,
    SplitMasks,
    Time,
    occasions,
    parse_split,
)

_MOST_ROWS_FOR_FOLDS = 300_000
_FEWEST_ROWS_OF_KNOWN_USERS = 0.2  # as a share of the rows after a cut in time
_THRESHOLD_ON_SCALE = 0.625  # 3.5 on a scale of 1 to 5
_REPEATS_FOR_BUY_AGAIN = 0.15


@dataclass(frozen=True)
class Protocol:
    """It holds no data. With `split` None, the test rows are a dataset of their own."""

    split: Split | None
    judging: Relevance

    def count(self, data: Dataset) -> int:
        return 1 if self.split is None else self.split.count(data)

    def folds(self, data: Dataset, test: Dataset | None = None) -> Iterator[Fold]:
        return (self.fold(data, number, test) for number in range(self.count(data)))

    def fold(self, data: Dataset, number: int = 0, test: Dataset | None = None) -> Fold:
        """`number` counts from 0."""
        if self.split is None:
            if test is None:
                raise LikemindError("A protocol without a split needs test data.")
            return Fold(Dataset.of(data), _rated_like(data, test), self.judging)
        division = _divided(self.split, data, number)
        shown = None if division.shown is None else _part(data, division.shown)
        timed = isinstance(self.split, Last)
        return Fold(
            data.take(division.train), _part(data, division.test), self.judging, shown, timed
        )

    def inside(self, train: Dataset) -> "Protocol":
        """A protocol with one fold for a training set, which splits and judges like this one."""
        if self.split is not None and not isinstance(self.split, Given):
            split = self.split.validation()
        elif _suits_a_cut(train):
            split = Time()
        else:
            split = Holdout(by="row" if self.judging.repeats else "pair", seed=self.judging.seed)
        return Protocol(split, self.judging)

    def validation_fold(self, train: Dataset) -> Fold:
        return self.inside(train).fold(train)


def choose_protocol(
    data: Dataset,
    split: str | Split | None = None,
    *,
    test: Dataset | None = None,
    threshold: float | None = None,
    repeats: bool | None = None,
    events: Sequence[str] = (),
    lists_per: Literal["user", "context"] = "user",
    test_users: int | None = None,
    seed: int = 0,
) -> Protocol:
    """The threshold and the repeats are chosen from the first fold's training rows alone."""
    if split is not None and test is not None:
        raise LikemindError("Give either a split or test data, not both.")
    for event in events:
        if event not in data.event_types:
            raise unknown_name("event type", event, data.event_types)
    if isinstance(split, str):
        split = parse_split(split, seed)
    elif split is None and test is None:
        split = default_split(data, seed)
    train = data
    if split is not None:
        split.count(data)
        train = Dataset.of(data, rows=data.rows.take(_divided(split, data, 0).train))
    low, high = train.scale
    if threshold is None and train.has_ratings and low < high:
        threshold = round(low + _THRESHOLD_ON_SCALE * (high - low), 6)
    can_repeat = split is None or not split.keeps_pairs_whole(data)
    if repeats is None:
        repeats = can_repeat and repeat_share(train) >= _REPEATS_FOR_BUY_AGAIN
    return Protocol(
        split, Relevance(threshold, repeats, tuple(events), lists_per, test_users, seed)
    )


def default_split(data: Dataset, seed: int = 0) -> Split:
    """A log of events is cut in time. Ratings use their own folds, or random ones."""
    rows = data.rows
    if rows.fold is not None and rows.fold.any():
        return parse_split("given")
    if _suits_a_cut(data):
        return Time()
    if len(data) > _MOST_ROWS_FOR_FOLDS:
        return parse_split("holdout:test=0.2", seed)
    return parse_split(f"kfold:folds={min(max(len(rows.pair_starts) - 1, 2), 5)}", seed)


def default_metrics(data: Dataset) -> list[str]:
    """The first of each kind is the one that ranks."""
    names = ["rmse", "mae"] if data.has_ratings else []
    names += ["ndcg@10", "precision@10", "recall@10", "hit@10", "coverage@10", "novelty@10"]
    return names if data.items.category_column is None else [*names, "diversity@10"]


def repeat_share(data: Dataset) -> float:
    """How often a user comes back to an item, in the strongest type of event that a log has."""
    if not len(data) or not _is_log(data):
        return 0.0
    sizes = np.diff(data.rows.pair_starts)
    pairs = np.arange(len(sizes)).repeat(sizes)
    visits = pair_keys(pairs, occasions(data))
    if data.rows.event is not None:
        weights = data.event_weights[data.rows.event]
        visits = visits[weights == weights.max()]
    visits.sort()
    distinct_pairs, distinct_visits = (
        np.count_nonzero(np.diff(keys)) + 1 for keys in (visits >> 32, visits)
    )
    return float(1 - distinct_pairs / distinct_visits)


def _divided(split: Split, data: Dataset, number: int) -> SplitMasks:
    division = split.divide(data, number)
    if not division.test.any() or not division.train.any():
        side = "training" if division.test.any() else "test"
        raise LikemindError(
            f"The split {split.spec!r} leaves no {side} rows in fold {number + 1}: "
            "the data is too small for it. Choose another with --split."
        )
    return division


def _suits_a_cut(data: Dataset) -> bool:
    """Whether the data is a log in which enough users appear on both sides of a cut."""
    rows = data.rows
    if not _is_log(data) or rows.time is None or rows.time.min() == rows.time.max():
        return False
    later = Time().divide(data, 0).test
    known = np.zeros(len(data.users), np.bool_)
    known[rows.user[~later]] = True
    return bool(known[rows.user[later]].mean() >= _FEWEST_ROWS_OF_KNOWN_USERS)


def _is_log(data: Dataset) -> bool:
    return bool(data.event_types) or data.implicit is not None or not data.has_ratings


def _part(data: Dataset, rows: Mask) -> Dataset:
    """Some of the rows under the same codes, with implicit ratings from these rows alone."""
    return _rated_like(data, Dataset.of(data, rows=data.rows.take(rows)))


def _rated_like(data: Dataset, test: Dataset) -> Dataset:
    """With ratings inferred from its events, if those of `data` are."""
    if data.implicit is None:
        return test
    scaled = Dataset.of(test, declared_scale=data.scale)
    return scaled.with_implicit_ratings(data.implicit.half_life)
