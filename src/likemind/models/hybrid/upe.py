"""The User Profile Engine (Degemmis et al. 2004, section 3.1).

w(u, v) = the Pearson correlation of u's and v's ratings, explicit and implicit alike
r(u, i) = base(u, i) + sum of w(u, v) * (r(v, i) - base(v, i)) / (damping + sum of w(u, v))
s(u, i) = the sum of w(u, v) * how much v liked i, from 0.2 to 1

The sums run over u's k nearest users v. Fitting stores those, and `update` keeps them current
without comparing every pair again.
"""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.memory import require_memory
from likemind._core.pool import map_chunks
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.histories import Histories
from likemind.io.locations import as_dataset
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.scores import Scores
from likemind.models.hybrid.updates import DatasetUpdate, new_events, updated_dataset, with_rows
from likemind.models.knn.neighbourhood import (
    GroupedPairs,
    NeighbourhoodModel,
    NeighbourhoodSettings,
    chosen_by,
)
from likemind.models.selection import Selection
from likemind.neighbours.groups import GroupedIndex, Groups
from likemind.neighbours.index import Targets
from likemind.neighbours.stored_kernels import (
    changed_entries,
    may_miss_neighbours,
    stored_sums,
    union,
)
from likemind.neighbours.top_k_kernels import strongest
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution

_LEAST_LIKING = 0.2
_USERS_PER_CHUNK = 1024
_BYTES_PER_NEIGHBOUR = 32  # at the peak of a fit


class UPESettings(NeighbourhoodSettings):
    k: int = setting(
        200, "The neighbours stored for each user.", ge=1, search=Range(30, 600, log=True)
    )
    similarity: Literal["pearson"] = setting("pearson", "How two users are compared.")
    neighbours: Literal["global"] = setting("global", "The k nearest of all users are stored.")
    shrinkage: float = setting(
        20.0, "Shrinks a weight by n / (n + this), for n shared.", ge=0, search=Range(0.0, 100.0)
    )
    estimator: Literal["weighted-mean", "centered", "baseline"] = setting(
        "baseline", "How the neighbours' ratings combine.", search=["centered", "baseline"]
    )
    damping: float = setting(
        0.3, "Pulls a rating from few neighbours to its base.", ge=0, search=Range(0.0, 2.0)
    )
    m: int = setting(20, "An update weighs a user again after more than m new ratings.", ge=0)
    n: int = setting(2, "An update passes on a user's new ratings once there are over n.", ge=0)


class UPE(NeighbourhoodModel):
    """Pearson user-based filtering over ratings and actions, which takes in new events cheaply.

    Example:
        >>> model = lm.UPE(k=20).fit(lm.load("demo:rows=2000"))
        >>> len(model.recommend(["u1"], n=3))
        3
    """

    name = "upe"
    side = "user"
    selection = Selection(lambda size: size.user_meetings / 500, tasks=())
    settings: UPESettings
    groups: Groups
    weights: Sparse  # users x users
    # Users x items, as far as each user has passed them on to the neighbours.
    offered_ratings: Sparse
    offered_preferences: Sparse
    # By user: the new ratings that count towards m, and towards n.
    unweighed: Codes
    unoffered: Codes

    def fit(self, data: Any) -> Self:
        """On a log without ratings, the model infers them."""
        data = as_dataset(data)
        return super().fit(data if data.has_ratings else data.with_implicit_ratings())

    def learn(self, data: Dataset) -> None:
        count = len(data.users)
        entries = count * min(self.settings.k, count)
        job = f"Storing {self.settings.k:,} neighbours for {count:,} users"
        require_memory(entries * _BYTES_PER_NEIGHBOUR, job, "Lower k.")
        self.groups = self.form_groups(data)
        self.weights = self._nearest_in(self.index)
        self.offered_ratings, self.offered_preferences = data.ratings, self.preferences
        self.unweighed, self.unoffered = np.zeros(count, np.int32), np.zeros(count, np.int32)

    def form_groups(self, data: Dataset) -> Groups:
        return Groups.of_everyone(len(data.users))

    def groups_of(self, queries: Queries) -> Groups:
        return Groups.of_everyone(len(queries))

    @property
    def pairs_compared(self) -> int:
        """The ordered pairs of users that a fit compares."""
        return self.groups.pairs(self.data.has_history[:-1])

    @cached_property
    def preferences(self) -> Sparse:
        """Users x items: the ratings, and implicit ones for the pairs that have only events."""
        data, ratings = self.data, self.data.rows.rating
        if data.implicit is not None or ratings is None or not np.isnan(ratings.sum()):
            return data.ratings
        return _preferences(data.histories)

    @cached_property
    def index(self) -> GroupedIndex:
        return GroupedIndex(self.preferences, self.groups.members, self.measure)

    def _nearest_in(self, index: GroupedIndex, users: Codes | None = None) -> Sparse:
        """A row of neighbours for each of these users, or for everyone."""
        targets, searched = Targets.of_all(self.preferences), self.groups.searched
        if users is not None:
            targets, searched = targets.take(users), searched[users]
        return index.nearest(targets, searched, self.settings.k)

    def nearest_users(self, queries: Queries) -> Sparse:
        if not queries.changed:
            return self.weights.take(queries.users)
        targets = Targets(_preferences(queries.histories), queries.users)
        return self.index.nearest(targets, self.groups_of(queries).searched, self.settings.k)

    @cached_property
    def offered_residuals(self) -> Sparse:
        return self.residuals(self.offered_ratings, "user")

    @cached_property
    def likings(self) -> Sparse:
        (low, high), offered = self.data.scale, self.offered_preferences
        shortfall = (high - offered.data) / ((high - low) or 1)
        return offered.with_values(1 - (1 - _LEAST_LIKING) * shortfall)

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        asked, residuals = GroupedPairs.group(pairs.query, pairs.item), self.offered_residuals
        nearest, rows = self.weights, queries.users[asked.targets]
        if queries.changed:
            nearest, rows = self.nearest_users(queries), asked.targets
        grouped, starts = np.empty((len(pairs), 3), np.float32), asked.others.indptr

        def add_up(start: int, stop: int) -> None:
            items, out = asked.others.block(start, stop), grouped[starts[start] : starts[stop]]
            stored_sums(nearest.take(rows[start:stop]), items, residuals, out)

        map_chunks(add_up, len(rows), _USERS_PER_CHUNK // 4, "Predicting")
        sums = np.empty_like(grouped)
        sums[asked.order] = grouped
        return self.ratings_from(sums, self.bases(queries, pairs, "user"))

    def score(self, queries: Queries) -> Scores:
        return SparseProduct(self.nearest_users(queries), self.likings)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        return chosen_by(self.nearest_users(query), self.likings, item, "most like-minded users")

    def update(self, events: Any) -> Self:
        """Take in a table or `Dataset` of new events, which may bring new users and items.

        A pair is weighed again when one of the two is new, or has more than m new ratings. A
        user's new ratings reach their neighbours once there are more than n. With m = n = 0, the
        result is that of a fresh fit. If the events are refused, the model stays as it was.

        Args:
            events: A table like the training data, or a `Dataset`.

        Returns:
            This model.

        Example:
            >>> model = lm.UPE(k=20).fit(lm.load("demo:rows=2000"))
            >>> model.update({"user": ["ann"], "item": ["sku-1"], "event": ["cart"]}) is model
            True
        """
        if not (events := new_events(self.data, events)):
            return self
        update = updated_dataset(self.data, events)
        updated = object.__new__(type(self))
        updated.settings, updated._data = self.settings, update.data
        updated._catch_up(self, update)
        self.__dict__ = vars(updated)
        return self

    def _catch_up(self, old: Self, update: DatasetUpdate) -> None:
        settings, ratings, users = self.settings, self.data.ratings, update.users
        changes = changed_entries(update.moved(old.preferences, update.items), self.preferences)
        if ratings is not self.preferences:
            rated = changed_entries(update.moved(old.data.ratings, update.items), ratings)
            changes = np.maximum(changes, rated)
        unweighed = users.spread(old.unweighed) + changes
        unoffered = users.spread(old.unoffered) + changes
        is_newcomer = (changes > 0) & (users.spread(old.preferences.lengths()) == 0)
        due, offering = (unweighed > settings.m) | is_newcomer, unoffered > settings.n

        self.groups = self.regroup(old, update, due)
        self.weights = self._reweighed(update.moved(old.weights, users), due)
        self.offered_ratings = self.offered_preferences = _chosen_rows(
            update.moved(old.offered_preferences, update.items), self.preferences, offering
        )
        if ratings is not self.preferences or old.offered_ratings is not old.offered_preferences:
            before = update.moved(old.offered_ratings, update.items)
            self.offered_ratings = _chosen_rows(before, ratings, offering)
        self.unweighed, self.unoffered = unweighed * ~due, unoffered * ~offering

    def regroup(self, old: Self, update: DatasetUpdate, due: Mask) -> Groups:
        """The groups after an update, which may move the users who are `due`."""
        return self.form_groups(update.data)

    def _reweighed(self, weights: Sparse, due: Mask) -> Sparse:
        """With new weights for the pairs that have a user who is `due`."""
        if not due.any():
            return weights
        k, (members, searched) = self.settings.k, self.groups
        again, exact = np.flatnonzero(due).astype(np.int32), self.settings.m == 0
        index_of_due = GroupedIndex(self.preferences, members & due[:, None], self.measure)
        to_the_due = self._nearest_in(index_of_due)
        if len(again) <= k and np.array_equal(members, searched) and not exact:
            # No weight to the due was cut off, and those from them differ only by rounding.
            found = strongest(to_the_due.transposed().take(again), k)
        else:
            found = self._nearest_in(self.index, again)
        from_the_due = with_rows(Sparse.empty(*weights.shape), again, found)

        def patch(start: int, stop: int) -> Sparse:
            old = weights.block(start, stop)
            standing = old.with_values(old.data * ~due[old.indices])
            rows = union(standing, to_the_due.block(start, stop))
            anew = from_the_due.block(start, stop)
            return _chosen_rows(strongest(rows, k), anew, due[start:stop])

        patched = Sparse.stack(map_chunks(patch, len(due), _USERS_PER_CHUNK, "Updating"))
        if not exact:
            return patched
        doubtful = np.flatnonzero(may_miss_neighbours(weights, patched, k) & ~due).astype(np.int32)
        return with_rows(patched, doubtful, self._nearest_in(self.index, doubtful))


def _preferences(histories: Histories) -> Sparse:
    implicit = histories.data.implicit
    rated = histories.with_inferred_ratings(implicit.half_life if implicit else None)
    return rated.rows.rating_matrix(histories.shape)


def _chosen_rows(old: Sparse, new: Sparse, chosen: Mask) -> Sparse:
    """The `chosen` rows of `new`, and the others of `old`."""
    rows = np.flatnonzero(chosen).astype(np.int32)
    return with_rows(old, rows, new.take(rows)) if len(rows) else old
