"""A protocol is a split and a way of judging. Whatever is not given is chosen from the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from likemind._core.arrays import Mask
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.keys import pair_keys
from likemind._core.specs import parse_spec
from likemind.data.dataset import Dataset
from likemind.evaluation.fold import Fold, Relevance, SessionFold
from likemind.evaluation.splits import (
    Given,
    Holdout,
    KFold,
    Split,
    SplitMasks,
    Users,
    has_given_folds,
)
from likemind.evaluation.temporal import Last, Rolling, Sessions, Time, occasions

SPLITS: dict[str, type[Split]] = {
    kind.name: kind for kind in (KFold, Holdout, Users, Time, Rolling, Last, Sessions, Given)
}
_MOST_ROWS_FOR_FOLDS = 300_000
_FEWEST_ROWS_OF_KNOWN_USERS = 0.2  # as a share of the rows after a cut in time
_THRESHOLD_ON_SCALE = 0.625  # 3.5 on a scale of 1 to 5
_REPEATS_FOR_BUY_AGAIN = 0.15


@dataclass(frozen=True)
class Protocol:
    """How folds are made and judged. It holds no data; `choose_protocol` makes one.

    With `split` None, the test rows are a dataset of their own.
    """

    split: Split | None
    relevance: Relevance

    def count(self, data: Dataset) -> int:
        """The number of folds that `data` gives."""
        return 1 if self.split is None else self.split.count(data)

    def folds(self, data: Dataset, test: Dataset | None = None) -> Iterator[Fold]:
        """Each fold of `data` in turn, or the one that tests on `test`."""
        return (self.fold(data, number, test) for number in range(self.count(data)))

    def fold(self, data: Dataset, number: int = 0, test: Dataset | None = None) -> Fold:
        """One of `folds`. `number` counts from 0."""
        split, fold_in, given = self.split, None, test is not None or has_given_folds(data)
        if test is not None:
            train, test = Dataset.of(data), _rated_like(data, test)
        elif split is None:
            raise LikemindError("A protocol without a split needs test data.")
        else:
            masks = _divided(split, data, number)
            train, test = data.take(masks.train), _part(data, masks.test)
            fold_in = None if masks.fold_in is None else _part(data, masks.fold_in)
        if isinstance(split, Sessions):
            every_step = split.every_step(given)
            return SessionFold(train, test, self.relevance, timed=True, every_step=every_step)
        if not isinstance(split, Last):
            return Fold(train, test, self.relevance, fold_in)
        validation = None if fold_in is None else Fold(train, fold_in, self.relevance, timed=True)
        return Fold(train, test, self.relevance, fold_in, timed=True, validation=validation)

    def inside(self, train: Dataset) -> "Protocol":
        """A protocol with one fold for a training set, which splits and judges like this one."""
        if self.split is not None and not isinstance(self.split, Given):
            split = self.split.inner()
        elif _suits_a_cut(train):
            split = Time()
        else:
            split = Holdout(
                by="row" if self.relevance.repeats else "pair", seed=self.relevance.seed
            )
        return Protocol(split, self.relevance)

    def validation_fold(self, train: Dataset) -> Fold:
        """A fold inside `train`. A fold's own `validation`, where it has one, is the better."""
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
    """A protocol for the data. Defaults come from the first fold's training rows alone.

    Args:
        data: The rows to split, or with `test` the training rows.
        split: A spec such as "last:validation=true". By default, one that suits the data.
        test: Test rows. Only the split "sessions" goes with them.
        threshold: A rating above it is relevant.
        repeats: Whether a user's own items may be listed, and count.
        events: The only event types that make an item relevant.
        lists_per: One list for each "user", or for each of their contexts.
        test_users: Judge a sample of this many users.
        seed: Seeds a random split, and that sample.

    Returns:
        The protocol, whose `folds(data)` are what `evaluate` takes.

    Example:
        >>> data = lm.load("demo:rows=2000")
        >>> choose_protocol(data, "rolling:periods=3").count(data)
        3
    """
    for event in events:
        if event not in data.event_types:
            raise unknown_name("event type", event, data.event_types)
    if isinstance(split, str):
        split = parse_split(split, seed)
    elif split is None and (test is None or _is_anonymous(data)):
        split = default_split(data, seed)
    if test is not None and not isinstance(split, Sessions | None):
        raise LikemindError("Give either a split or test data, not both.")
    train = data
    if split is not None and test is None:
        split.count(data)
        train = Dataset.of(data, rows=data.rows.take(_divided(split, data, 0).train))
    low, high = train.scale
    if threshold is None and train.has_ratings and low < high:
        threshold = round(low + _THRESHOLD_ON_SCALE * (high - low), 6)
    if repeats is None:
        repeats = _judges_repeats(split, train)
    return Protocol(
        split, Relevance(threshold, repeats, tuple(events), lists_per, test_users, seed)
    )


def parse_split(spec: str, seed: int = 0) -> Split:
    """The split for a spec such as `kfold:folds=5`. A seed in the spec outranks `seed`."""
    name, values = parse_spec(spec)
    if name not in SPLITS:
        raise unknown_name("split", name, SPLITS)
    split = SPLITS[name].parse(name, values)
    return split.reseeded(seed) if seed and "seed" not in values else split


def default_split(data: Dataset, seed: int = 0) -> Split:
    """A log with times, order or sessions is tested on its future, and other data at random."""
    rows = data.rows
    if _is_anonymous(data):
        return Sessions()
    if has_given_folds(data):
        return Given()
    if _suits_a_cut(data):
        return Time()
    if is_ordered_log(data):
        if rows.session is not None:
            return Sessions()
        if Last().divide(data, 0).test.any():
            return Last()
        if rows.time is not None:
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


def _judges_repeats(split: Split | None, train: Dataset) -> bool:
    """The papers' protocols fix it: sessions mask nothing, and leave-last-out all seen items."""
    if isinstance(split, Sessions):
        return True
    if isinstance(split, Last) and split.validation and split.unit(train) != "basket":
        return False
    can_repeat = split is None or not split.keeps_pairs_whole(train)
    return can_repeat and repeat_share(train) >= _REPEATS_FOR_BUY_AGAIN


def _is_anonymous(data: Dataset) -> bool:
    """Whether the data is of sessions, with no user who has two."""
    if data.rows.session is None:
        return False
    users, sessions = data.rows.user, data.rows.session
    return not ((users[1:] == users[:-1]) & (sessions[1:] != sessions[:-1])).any()


def is_ordered_log(data: Dataset) -> bool:
    times = data.rows.time
    return _is_log(data) and (data.ordered or (times is not None and bool(np.ptp(times))))


def _divided(split: Split, data: Dataset, number: int) -> SplitMasks:
    masks = split.divide(data, number)
    if not masks.test.any() or not masks.train.any():
        side = "training" if masks.test.any() else "test"
        raise LikemindError(
            f"The split {split.spec!r} leaves no {side} rows in fold {number + 1}: "
            "the data is too small for it. Choose another with --split."
        )
    return masks


def _suits_a_cut(data: Dataset) -> bool:
    """Whether the data is a log in which enough users appear on both sides of a cut."""
    rows = data.rows
    if not _is_log(data) or rows.time is None or not np.ptp(rows.time):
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
