"""A training set, and the test rows as questions for a model and their right answers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Mask, Positions
from likemind._core.keys import pair_keys
from likemind._core.positions import run_positions
from likemind._core.sparse import Sparse
from likemind.data.categories import item_categories
from likemind.data.dataset import Dataset
from likemind.data.implicit import explicit_ratings
from likemind.data.interactions import Interactions
from likemind.evaluation.temporal import session_keys
from likemind.pipeline.queries import Pairs, Queries

_LONGEST_PREFIX = 200  # steps; all prefixes together grow with the square of a session's length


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


class Truth(NamedTuple):
    """An entry for each relevant item of each list, in the order of the lists."""

    lists: Codes
    items: Codes  # -1 for an item that training never saw
    test_items: Codes  # the same items in the codes of `Fold.test`
    grades: Positions  # the highest rating, or else event weight, rounded up


class ListTest(NamedTuple):
    """The lists to ask for: only those that have a relevant item."""

    queries: Queries
    owners: Codes  # each list's position in `Fold.users`
    truth: Truth
    counts: Positions  # each list's relevant items, unknown ones included
    keys: np.ndarray  # sorted `pair_keys` of list and known item
    key_grades: Positions

    def grades(self, items: Codes, first: int = 0) -> Positions:
        """Each entry's grade, or 0 if it is not relevant, in a table of the lists from `first`."""
        keys = pair_keys(first + np.arange(len(items))[:, None], items)
        if not len(self.keys):
            return np.zeros(keys.shape, np.intp)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.key_grades[places], 0)

    def hits(self, items: Codes, first: int = 0) -> Mask:
        return self.grades(items, first) > 0


@dataclass(frozen=True, eq=False)
class Fold:
    """`test` and `fold_in` share their codes, which need not be those of `train`."""

    train: Dataset
    test: Dataset
    relevance: Relevance = Relevance()
    fold_in: Dataset | None = None  # history that the model gets only when it is asked
    timed: bool = False  # whether each list is asked for at the time of its first test row
    # The protocol's own validation rows, with the same `train`: to choose on, never to learn from.
    validation: "Fold | None" = None

    @cached_property
    def all_users(self) -> Codes:
        """Everyone who has a test row, in the codes of `test`."""
        return np.flatnonzero(np.diff(self.test.user_starts)).astype(np.int32)

    @cached_property
    def users(self) -> Codes:
        """The users who are judged. Per-user values come in this order."""
        most = self.relevance.test_users
        if most is None or len(self.all_users) <= most:
            return self.all_users
        # One order of all users, so that every fold samples the same people where it can.
        priority = np.random.default_rng(self.relevance.seed).permutation(len(self.test.users))
        return np.sort(self.all_users[np.argpartition(priority[self.all_users], most)[:most]])

    @cached_property
    def queries(self) -> Queries:
        """One query for each of `users`."""
        return self._queries(self.users)

    @cached_property
    def activity(self) -> Codes:
        """The number of items that a model knows each of `users` to have had."""
        return self.queries.history.lengths()

    @cached_property
    def item_features(self) -> Sparse:
        """What diversity compares: the items' categories, or without any, their users."""
        items = self.train.items
        return item_categories(items) if items.category_column else self.train.history_by_item

    @cached_property
    def listed_users(self) -> int:
        return int(np.count_nonzero(np.bincount(self.list_test.owners)))

    @cached_property
    def skipped_users(self) -> int:
        """Those who could have had a list, but have no relevant test item."""
        if self.fold_in is not None:
            untested = np.diff(self.test.user_starts) == 0
            others = int(np.count_nonzero(np.diff(self.fold_in.user_starts)[untested]))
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
        return RatingTest(self.queries, pairs.take(rated), ratings[rated])

    @cached_property
    def list_test(self) -> ListTest:
        original, rows = self._rows
        wanted = self._relevant(original)
        # What the pipeline may not list, such as seen items, is no right answer either.
        wanted &= ~self._in(self.queries.item_filter(self.relevance.repeats).excluded)
        situations = rows.user
        if self.relevance.lists_per == "context" and rows.context is not None:
            described = np.column_stack([rows.user, rows.context])
            situations = np.unique(described, axis=0, return_inverse=True)[1].astype(np.int32)
        asked, firsts, lists = np.unique(situations[wanted], return_index=True, return_inverse=True)
        owners = rows.user[wanted][firsts]
        queries = replace(
            self._queries(self.users[owners]),
            context=None if rows.context is None else _agreed(rows.context, situations)[asked],
            time=_least(rows.time, situations)[asked]
            if self.timed and rows.time is not None
            else None,
        )
        return self._list_test(queries, owners, lists, np.flatnonzero(wanted))

    def _in(self, pairs: Sparse) -> Mask:
        """The judged rows that are entries of a matrix of queries x items."""
        keys, asked = pair_keys(pairs.entry_rows(), pairs.indices), self._rows[1].pair_keys()
        keys.sort()  # `np.isin` takes many times as long
        return np.asarray(np.searchsorted(keys, asked, "right") > np.searchsorted(keys, asked))

    def _list_test(
        self, queries: Queries, owners: Codes, lists: Positions, at: Positions
    ) -> ListTest:
        """From the positions of the relevant rows, and the list that each belongs to."""
        original, rows = (each.take(at) for each in self._rows)
        weights = 1 if original.event is None else self.test.event_weights[original.event]
        ratings = explicit_ratings(original)
        grades = np.ceil(np.where(np.isnan(ratings), weights, ratings)).clip(1).astype(np.intp)
        best_first = np.argsort(-grades, kind="stable")
        # Codes of `test` tell the unknown items apart, which are all -1 in those of `train`.
        keys = pair_keys(lists, original.item)[best_first]
        kept = best_first[np.unique(keys, return_index=True)[1]]
        truth = Truth(
            lists[kept].astype(np.int32), rows.item[kept], original.item[kept], grades[kept]
        )
        keys = pair_keys(truth.lists, truth.items)
        known = np.argsort(keys)[np.count_nonzero(truth.items < 0) :]
        counts = np.bincount(truth.lists)
        return ListTest(queries, owners, truth, counts, keys[known], truth.grades[known])

    @cached_property
    def _rows(self) -> tuple[Interactions, Interactions]:
        """The judged rows as they came, and in training codes with a position in `users`."""
        return self._rows_of(self.test, self.users)

    def _rows_of(self, source: Dataset, users: Codes) -> tuple[Interactions, Interactions]:
        rows = source.histories.take(users).rows
        original = replace(rows, user=users[rows.user])
        recoded = self.train.recode(Dataset.of(source, rows=original), keep_types=True)
        return original, replace(recoded, user=rows.user)

    def _queries(self, users: Codes) -> Queries:
        queries = Queries(self.train, self.train.users.codes(self.test.users.ids.gather(users)))
        if self.fold_in is None:
            return queries
        return queries.with_rows(self._rows_of(self.fold_in, users)[1], self.fold_in.event_types)

    def _relevant(self, rows: Interactions) -> Mask:
        """The rows of interest that still stands, unless the pair has only low ratings."""
        relevant = np.zeros(len(rows), np.bool_)
        scale = (self.train if self.train.has_ratings else self.test).scale
        relevant[Dataset.of(self.test, rows=rows, declared_scale=scale).sequences.positions] = True
        if self.relevance.threshold is not None and len(rows):
            ratings, threshold = explicit_ratings(rows), self.relevance.threshold
            best = np.fmax.reduceat(ratings, rows.pair_starts[:-1])
            relevant &= ~(
                (ratings <= threshold) | (best <= threshold).repeat(np.diff(rows.pair_starts))
            )
        if self.relevance.events and rows.event is not None:
            relevant &= np.isin(self.test.event_types, self.relevance.events)[rows.event]
        return relevant


@dataclass(frozen=True, eq=False)
class SessionFold(Fold):
    """A list for each step of each test session, from the earlier steps and nothing else."""

    every_step: bool = True  # or only the last

    @cached_property
    def list_test(self) -> ListTest:
        original, rows = self._rows
        sessions, order = session_keys(original), original.time_order.astype(np.intp)
        order = order[np.argsort(sessions[order], kind="stable")]
        sessions = sessions[order]
        earlier = np.arange(len(order)) - np.searchsorted(sessions, sessions)
        wanted = self._relevant(original)[order] & (earlier > 0)
        if not self.every_step:
            wanted[:-1] &= earlier[1:] == 0
        if not self.relevance.repeats:
            visits = pair_keys(np.cumsum(earlier == 0), original.item[order])
            wanted &= np.isin(np.arange(len(order)), np.unique(visits, return_index=True)[1])
        steps = np.flatnonzero(wanted)
        lengths, lists = np.minimum(earlier[steps], _LONGEST_PREFIX), np.arange(len(steps))
        prefixes = rows.take(order[run_positions(steps - lengths, lengths)])
        targets = rows.take(order[steps])
        queries = Queries(
            self.train,
            np.full(len(steps), -1, np.int32),
            context=targets.context,
            time=targets.time,
        ).with_rows(
            replace(prefixes, user=lists.astype(np.int32).repeat(lengths)), self.test.event_types
        )
        return self._list_test(queries, targets.user, lists, order[steps])

    @cached_property
    def activity(self) -> Codes:
        """The most items that any of a user's lists was made from."""
        most = np.zeros(len(self.users), np.int32)
        np.maximum.at(most, self.list_test.owners, self.list_test.queries.history.lengths())
        return most

    @cached_property
    def skipped_users(self) -> int:
        return len(self.users) - self.listed_users

    def _queries(self, users: Codes) -> Queries:
        return Queries(self.train, np.full(len(users), -1, np.int32))


def _least(values: np.ndarray, groups: Codes) -> np.ndarray:
    least = np.empty((groups.max(initial=-1) + 1, *values.shape[1:]), values.dtype)
    least[groups] = values
    np.minimum.at(least, groups, values)
    return least


def _agreed(context: Codes, groups: Codes) -> Codes:
    """For each group of rows, the value of each factor that they all have, or -1."""
    least = _least(context, groups)
    return np.where(least == -_least(-context, groups), least, np.int32(-1))
