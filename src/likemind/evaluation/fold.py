"""A training set, and the test rows as questions for a model and their right answers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Mask, Positions
from likemind._core.keys import pair_keys
from likemind._core.sparse import row_starts
from likemind.data.dataset import Dataset
from likemind.data.implicit import explicit_ratings, strengths
from likemind.data.interactions import Interactions
from likemind.pipeline.queries import Pairs, Queries


@dataclass(frozen=True)
class Relevance:
    """What counts as a right answer. It holds for the lists and for the truth alike."""

    threshold: float | None = None  # a rating above it is relevant; with None, any rating is
    repeats: bool = False  # "buy again" (True) or "discover"
    events: tuple[str, ...] = ()  # the only event types that make an item relevant
    lists_per: Literal["user", "context"] = "user"
    test_users: int | None = None  # with more test users, a sample of this many is judged
    seed: int = 0


class RatingTest(NamedTuple):
    queries: Queries  # one for each of `Fold.users`
    pairs: Pairs
    ratings: Floats


class ListTest(NamedTuple):
    """The lists to ask for: only those that have a relevant item."""

    queries: Queries
    owners: Codes  # each list's position in `Fold.users`
    relevant: np.ndarray  # sorted `pair_keys` of list and item, without the unknown items
    counts: Positions  # each list's relevant items, unknown ones included

    def hits(self, items: Codes, first: int = 0) -> Mask:
        """Which entries are relevant, in a table of the lists from `first` on."""
        lists = first + np.arange(len(items))
        return _among(pair_keys(lists[:, None], items), self.relevant)


@dataclass(frozen=True, eq=False)
class Fold:
    """`test` and `shown` share their codes, which need not be those of `train`."""

    train: Dataset
    test: Dataset
    judging: Relevance = Relevance()
    shown: Dataset | None = None  # the histories of held-out users
    timed: bool = False  # whether each list is asked for at the time of its first test row

    @cached_property
    def all_users(self) -> Codes:
        """Everyone who has a test row, in the codes of `test`."""
        return np.flatnonzero(np.diff(self.test.user_starts)).astype(np.int32)

    @cached_property
    def users(self) -> Codes:
        """The users who are judged. Per-user values come in this order."""
        most = self.judging.test_users
        if most is None or len(self.all_users) <= most:
            return self.all_users
        # One order of all users, so that every fold samples the same people where it can.
        priority = np.random.default_rng(self.judging.seed).permutation(len(self.test.users))
        return np.sort(self.all_users[np.argpartition(priority[self.all_users], most)[:most]])

    @cached_property
    def people(self) -> Queries:
        """One query for each of `users`."""
        return self._queries(self.users)

    @cached_property
    def activity(self) -> Codes:
        """The number of items that a model knows each of `users` to have had."""
        return self.people.history.lengths()

    @cached_property
    def listed_users(self) -> int:
        return len(_distinct(self.list_test.owners))

    @cached_property
    def skipped_users(self) -> int:
        """Those who could have had a list, but have no relevant test item."""
        if self.shown is not None:
            others = np.setdiff1d(self.shown.rows.user, self.all_users).size
        else:
            tested = self.train.users.codes(self.test.users.ids.gather(self.all_users))
            others = int(self.train.has_history.sum() - self.train.has_history[tested].sum())
        return others + len(self.users) - self.listed_users

    @cached_property
    def rating_test(self) -> RatingTest:
        rows = self._rows[1]
        ratings = np.full(len(rows), np.nan, np.float32) if rows.rating is None else rows.rating
        rated = ~np.isnan(ratings)
        pairs = Pairs(rows.user, rows.item, rows.context, rows.time)
        return RatingTest(self.people, pairs.take(rated), ratings[rated])

    @cached_property
    def list_test(self) -> ListTest:
        original, rows = self._rows
        wanted = self._relevant(original)
        if not self.judging.repeats:
            history = self.people.history
            seen = pair_keys(history.entry_rows(), history.indices)
            wanted &= ~_among(pair_keys(rows.user, rows.item), seen)
        situations = rows.user
        if self.judging.lists_per == "context" and rows.context is not None:
            described = np.column_stack([rows.user, rows.context])
            situations = np.unique(described, axis=0, return_inverse=True)[1].astype(np.int32)
        asked, firsts, lists = np.unique(situations[wanted], return_index=True, return_inverse=True)
        owners = rows.user[wanted][firsts]
        # Codes of `test` tell the unknown items apart, which are all -1 in those of `train`.
        counts = np.bincount(_distinct(pair_keys(lists, original.item[wanted])) >> 32)
        relevant = _distinct(pair_keys(lists, rows.item[wanted]))
        queries = replace(
            self._queries(self.users[owners]),
            context=None if rows.context is None else _agreed(rows.context, situations)[asked],
            time=_least(rows.time, situations)[asked]
            if self.timed and rows.time is not None
            else None,
        )
        return ListTest(queries, owners, relevant[relevant >= 0], counts)

    @cached_property
    def _rows(self) -> tuple[Interactions, Interactions]:
        """The judged rows as they came, and in training codes with a position in `users`."""
        original, positions = _rows_of(self.test, self.users)
        return original, self._recoded(self.test, original, positions)

    def _recoded(self, source: Dataset, rows: Interactions, positions: Codes) -> Interactions:
        return replace(self.train.recode(Dataset.of(source, rows=rows)), user=positions)

    def _queries(self, users: Codes) -> Queries:
        queries = Queries(self.train, self.train.users.codes(self.test.users.ids.gather(users)))
        if self.shown is None:
            return queries
        return queries.with_rows(self._recoded(self.shown, *_rows_of(self.shown, users)))

    def _relevant(self, rows: Interactions) -> Mask:
        """A rating decides for its pair. Without one, the events must add up to some interest."""
        if not len(rows):
            return np.zeros(0, np.bool_)
        ratings, sizes = explicit_ratings(rows), np.diff(rows.pair_starts)
        threshold = -np.inf if self.judging.threshold is None else self.judging.threshold
        unrated = np.logical_and.reduceat(np.isnan(ratings), rows.pair_starts[:-1])
        liked = np.logical_or.reduceat(ratings > threshold, rows.pair_starts[:-1])
        interesting = np.where(unrated, strengths(rows, self.test.event_weights) > 0, liked)
        relevant: Mask = interesting.repeat(sizes) & ~(ratings <= threshold)
        if self.judging.events and rows.event is not None:
            relevant &= np.isin(self.test.event_types, self.judging.events)[rows.event]
        return relevant


def _distinct(keys: np.ndarray) -> np.ndarray:
    """Sorted. Asked for the values alone, NumPy hashes them, which takes far longer."""
    return np.unique_counts(keys).values


def _among(keys: np.ndarray, sorted_keys: np.ndarray) -> Mask:
    if not len(sorted_keys):
        return np.zeros(keys.shape, np.bool_)
    found: Mask = sorted_keys.take(np.searchsorted(sorted_keys, keys), mode="clip") == keys
    return found


def _rows_of(data: Dataset, users: Codes) -> tuple[Interactions, Codes]:
    """These users' rows, and each row's position in `users`."""
    rows = Queries(data, users).rows
    return replace(rows, user=users[rows.user]), rows.user


def _least(values: np.ndarray, groups: Codes) -> np.ndarray:
    order = np.argsort(groups, kind="stable")
    starts = row_starts(groups[order], int(groups.max(initial=-1)) + 1)
    least: np.ndarray = np.minimum.reduceat(values[order], starts[:-1])
    return least


def _agreed(context: Codes, groups: Codes) -> Codes:
    """For each group of rows, the value of each factor that they all have, or -1."""
    least = _least(context, groups)
    return np.where(least == -_least(-context, groups), least, np.int32(-1))
