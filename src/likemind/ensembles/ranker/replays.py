"""The past as a ranker learns from it: folds inside the data, and their lists as examples."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Mask
from likemind._core.errors import LikemindError
from likemind._core.hashing import uniform_pairs
from likemind._core.pool import map_chunks
from likemind.data.dataset import Dataset
from likemind.ensembles.ranker.features import Feature, FirstStage
from likemind.ensembles.ranker.trees import Examples
from likemind.ensembles.weighing import hit_gains
from likemind.evaluation.fold import Fold
from likemind.evaluation.protocol import Protocol
from likemind.evaluation.temporal import Last, Rolling, Sessions, Time

MOST_LISTS = 40_000
_MOST_STEPS, _EVENTS_PER_STEP = 8, 10  # a history gives up about a tenth of its events at most
_CANDIDATES, _FEWEST_SURE = 1_200_000, 8  # sampled from all lists together; of each list's first
_BATCH = 128


class Replays(NamedTuple):
    folds: list[Fold]  # the latest first
    by_step: bool  # whether a list is for the next event
    by_period: bool  # whether each fold lies wholly before the one that precedes it here

    @staticmethod
    def of(data: Dataset, protocol: Protocol, periods: int, first: Fold | None = None) -> "Replays":
        """`first` is the protocol's fold of `data`, if that has been made already."""
        split, relevance = protocol.split, replace(protocol.relevance, test_users=MOST_LISTS)
        if isinstance(split, Last) and (steps := _steps(data, split)) > 1:
            return Replays(_last_steps(data, Protocol(split, relevance), steps), True, False)
        folds = [replace(first or protocol.fold(data), relevance=relevance)]
        if not isinstance(split, Time | Rolling):
            return Replays(folds, Replays.are_by_step(data, protocol), False)
        earlier = Protocol(
            split.inner() if isinstance(split, Rolling) else Time(test=0.1), relevance
        )
        try:
            while len(folds) < periods:
                folds.append(earlier.fold(folds[-1].train))
        except LikemindError:
            pass  # the data has no more periods
        return Replays(folds, False, len(folds) > 1)

    @staticmethod
    def are_by_step(data: Dataset, protocol: Protocol) -> bool:
        split = protocol.split
        by_basket = isinstance(split, Last) and split.unit(data) == "basket"
        return isinstance(split, Last | Sessions) and data.has_order and not by_basket

    def judging(self, repeats: bool) -> "Replays":
        return self._replace(folds=[fold_judging(fold, repeats) for fold in self.folds])


def fold_judging(fold: Fold, repeats: bool) -> Fold:
    if fold.relevance.repeats == repeats:
        return fold
    return replace(fold, relevance=replace(fold.relevance, repeats=repeats))


def with_test_rows(fold: Fold, kept: Mask) -> Fold:
    return replace(fold, test=Dataset.of(fold.test, rows=fold.test.rows.take(kept)))


def _steps(data: Dataset, split: Last) -> int:
    if split.n > 1 or split.unit(data) == "basket" or not data.has_order:
        return 1
    users = max(int(data.has_history.sum()), 1)
    return min(MOST_LISTS // users, len(data) // users // _EVENTS_PER_STEP, _MOST_STEPS)


def _last_steps(data: Dataset, protocol: Protocol, steps: int) -> list[Fold]:
    """A fold for each of the users' last events. They share one training set, which has none."""
    assert isinstance(protocol.split, Last)
    splits = [protocol.split.model_copy(update={"n": n + 1}) for n in range(steps)]
    masks = [split.divide(data, 0) for split in splits]
    train, folds, later = data.take(masks[-1].train), [], np.zeros(len(data), np.bool_)
    for mask in masks:
        parts = mask.test & ~later, masks[-1].test & mask.train
        test, earlier = (Dataset.of(data, rows=data.rows.take(part)) for part in parts)
        folds.append(Fold(train, test, protocol.relevance, earlier, timed=True))
        later = mask.test
    return folds


def examples_of(
    stage: FirstStage, fold: Fold, names: list[Feature], lists_in_all: int, seed: int
) -> Examples:
    """The lists whose candidates have a hit, with all hits and a sample of the misses.

    The first few misses are always kept, and the later ones with a chance that falls with rank.
    """
    test = fold.list_test
    sure = max(_CANDIDATES // 3 // max(lists_in_all, 1), _FEWEST_SURE)
    stride = -(-lists_in_all // (2 * MOST_LISTS))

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
        return Examples(np.empty((0, len(names)), "f"), *np.empty((2, 0), "f"), np.empty(0, "i"))
    stage.feature_names()
    return Examples.joined(map_chunks(of_chunk, len(test.queries), _BATCH * stride, "Replaying"))
