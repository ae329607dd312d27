"""The past as a ranker learns from it: folds inside the data, and their lists as examples."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Mask
from likemind._core.cluster import spread_chunks
from likemind._core.errors import LikemindError
from likemind._core.hashing import uniform_pairs
from likemind.data.dataset import Dataset
from likemind.ensembles.ranker.features import Feature, FirstStage
from likemind.ensembles.ranker.trees import Examples
from likemind.ensembles.weighing import hit_gains
from likemind.evaluation.fold import Fold
from likemind.evaluation.protocol import Protocol
from likemind.evaluation.splits import Split
from likemind.evaluation.temporal import Last, Rolling, Sessions, Time
from likemind.models.base import Model
from likemind.models.selection import DataSize

MOST_LISTS = 30_000
_MOST_STEPS, _EVENTS_PER_STEP = 8, 10  # a history gives up about a tenth of its events at most
_CANDIDATES, _FEWEST_SURE = 1_200_000, 8  # sampled from all lists together; of each list's first
_PERIOD, _MOST_PERIODS = 0.1, 4  # a period is this share of the rows up to its end
_REPLAYING_SECONDS = 25  # for all members, as their costs estimate it
_MILLION_CELLS_PER_SECOND = 30  # of users x items, in making candidates and their features
_MOST_ROWS_FOR_PERIODS = 10_000_000  # each period copies the data, and one has lists enough
_JUDGED_USERS, _JUDGED_ONE_IN = 3000, 6
_BATCH = 128


class Replays(NamedTuple):
    split: Split | None
    folds: list[Fold]  # to learn from, the latest first
    held_out: Fold | None = None  # other lists than theirs

    @staticmethod
    def of(
        data: Dataset,
        protocol: Protocol,
        periods: int,
        latest: Fold | None = None,
        most_lists: int = MOST_LISTS,
    ) -> "Replays":
        """`latest` is the protocol's last fold of `data`, if that has been made already."""
        split, relevance = protocol.split, replace(protocol.relevance, test_users=most_lists)
        if isinstance(split, Last) and (steps := _steps(data, split, most_lists)) > 1:
            return Replays(split, _last_steps(data, Protocol(split, relevance), steps))
        latest = latest or protocol.fold(data, protocol.count(data) - 1)
        folds = [replace(latest, relevance=relevance)]
        earlier = split.inner() if isinstance(split, Rolling) else Time(test=_PERIOD)
        with suppress(LikemindError):  # the data has no more periods
            while isinstance(split, Time | Rolling) and len(folds) < periods:
                folds.append(Protocol(earlier, relevance).fold(folds[-1].train))
        return Replays(split, folds)

    def with_judge(self, given: Fold | None) -> "Replays":
        """With lists to judge on: those given, or the latest period's, or else some users'."""
        if given or (len(self.folds) > 1 and not isinstance(self.split, Last)):
            fold = given or self.folds[0]
            relevance = replace(fold.relevance, test_users=_JUDGED_USERS)
            return self._replace(held_out=replace(fold, relevance=relevance))
        users, seed = self.folds[0].all_users, self.folds[0].relevance.seed
        count = min(len(users) // _JUDGED_ONE_IN + 1, _JUDGED_USERS)
        judged = np.random.default_rng(seed).permutation(users)[:count]
        folds = [_of_users(fold, judged, invert=True) for fold in self.folds]
        return Replays(self.split, folds, _of_users(self.folds[0], judged, invert=False))

    def judging(self, repeats: bool) -> "Replays":
        folds = [fold_judging(fold, repeats) for fold in self.folds]
        return Replays(self.split, folds, self.held_out and fold_judging(self.held_out, repeats))

    @property
    def judge(self) -> Fold:
        assert self.held_out is not None
        return self.held_out

    @property
    def judges_by_period(self) -> bool:
        """Whether the first fold is also the judge, so that a ranker on trial must do without."""
        return self.judge.test is self.folds[0].test

    @property
    def training_sets(self) -> int:
        return len({fold.train for fold in self.folds})

    @property
    def ahead(self) -> bool:
        """Whether what is held out came later."""
        return isinstance(self.split, Time | Rolling | Last | Sessions)

    @property
    def by_step(self) -> bool:
        return is_by_step(self.split, self.folds[0].train)


def is_by_step(split: Split | None, data: Dataset) -> bool:
    """Whether a list is for the next event, and not for a basket, a period or any time."""
    by_basket = isinstance(split, Last) and split.unit(data) == "basket"
    return isinstance(split, Last | Sessions) and data.has_order and not by_basket


def affordable_periods(models: Sequence[Model], data: Dataset) -> int:
    if len(data) > _MOST_ROWS_FOR_PERIODS:
        return 1
    size = DataSize.of(data)
    seconds = sum(model.selection.seconds(size) for model in models if model.selection)
    seconds += size.cells / _MILLION_CELLS_PER_SECOND
    return int(np.clip(_REPLAYING_SECONDS / seconds, 2, _MOST_PERIODS))


def fold_judging(fold: Fold, repeats: bool) -> Fold:
    return replace(fold, relevance=replace(fold.relevance, repeats=repeats))


def _of_users(fold: Fold, users: Codes, invert: bool) -> Fold:
    rows = fold.test.rows
    kept = rows.take(np.isin(rows.user, users, invert=invert))
    return replace(fold, test=Dataset.of(fold.test, rows=kept))


def _steps(data: Dataset, split: Last, most_lists: int) -> int:
    if split.n > 1 or split.unit(data) == "basket" or not data.has_order:
        return 1
    users = max(int(data.has_history.sum()), 1)
    return min(most_lists // users, len(data) // users // _EVENTS_PER_STEP, _MOST_STEPS)


def _last_steps(data: Dataset, protocol: Protocol, steps: int) -> list[Fold]:
    """A fold for each of the users' last events. They share one training set, which has none."""
    assert isinstance(protocol.split, Last)
    whole = replace(protocol, split=protocol.split.model_copy(update={"n": steps})).fold(data)
    rows, (indptr, _, _, positions) = whole.test.rows, whole.test.sequences
    later = indptr[rows.user[positions] + 1] - np.arange(len(positions)) - 1

    def part(chosen: Mask) -> Dataset:
        return Dataset.of(whole.test, rows=rows.take(np.sort(positions[chosen])))

    return [replace(whole, test=part(later == n), fold_in=part(later > n)) for n in range(steps)]


def examples_of(
    stage: FirstStage,
    fold: Fold,
    names: list[Feature],
    lists_in_all: int,
    most_lists: int,
    seed: int,
) -> Examples:
    """The lists whose candidates have a hit, with all hits and a sample of the misses.

    The first few misses are always kept, and the later ones with a chance that falls with rank.
    """
    test = fold.list_test
    sure = max(_CANDIDATES // 3 // max(lists_in_all, 1), _FEWEST_SURE)
    stride = max(_BATCH * lists_in_all // most_lists, _BATCH)  # any more lists are skipped

    def of_batch(start: int, stop: int) -> Examples:
        candidates = stage.score(test.queries.block(start, stop))
        items = candidates.pool()
        gains = hit_gains(test, start, items)
        rows, places = np.indices(items.shape, np.int32)
        chances = np.where(gains > 0, 1, np.minimum(sure / (places + 1), 1)).astype(np.float32)
        draws = uniform_pairs(seed, rows.ravel() + np.int32(start), places.ravel())
        useful = gains.any(axis=1) & ~candidates.queries.cold_start
        kept = (draws.reshape(items.shape) < chances) & (items >= 0) & useful[:, None]
        sizes = kept.sum(axis=1, dtype=np.int32)
        # Moved to the front, so that features are computed for few others.
        front = np.argsort(~kept, axis=1, kind="stable")[:, : max(sizes.max(initial=0), 1)]
        table = candidates.features(np.take_along_axis(items, front, axis=1), names)
        features = table.transpose(1, 2, 0)[np.take_along_axis(kept, front, axis=1)]
        return Examples(features, gains[kept], -np.log(chances[kept]), sizes[useful])

    def of_chunk(start: int, stop: int) -> Examples:
        return of_batch(start, min(start + _BATCH, stop))

    if not len(test.queries):
        none = np.empty(0, np.float32)
        return Examples(none.reshape(0, len(names)), none, none, np.empty(0, np.int32))
    stage.feature_names()
    return Examples.joined(spread_chunks(of_chunk, len(test.queries), stride, "Replaying"))
