"""What a model is asked: a batch of users, and for ratings the pairs to rate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Doubles, Mask
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.histories import Histories, Sequences
from likemind.data.interactions import Interactions
from likemind.kernels.lists.ranking import ItemFilter


@dataclass(frozen=True, eq=False)
class Queries:
    """Users to score for, in the codes of the model's training `data`.

    They may be its users, new users with a history, or its users with newer events.
    """

    data: Dataset
    users: Codes  # -1 for a new user
    own: Histories | None = None  # whole histories, in place of those in the training data
    context: Codes | None = None  # a row for each query, -1 where not given
    time: Doubles | None = None  # when the list is for; by default the end of the data
    own_attributes: pl.DataFrame | None = None
    # For each query, the ids in its history that the model does not know, and if each was rejected.
    unknown_items: Sequence[Mapping[str, bool]] | None = None

    def __len__(self) -> int:
        return len(self.users)

    @property
    def changed(self) -> bool:
        """Whether the histories differ from those that the model trained on."""
        return self.own is not None

    @cached_property
    def fitted(self) -> Mask:
        """For whom the parameters learned in training still hold. The others need folding in."""
        return np.zeros(len(self), np.bool_) if self.changed else self.users >= 0

    @cached_property
    def histories(self) -> Histories:
        """Their events, with each query's position in place of the user."""
        return self.data.histories.take(self.users) if self.own is None else self.own

    @property
    def rows(self) -> Interactions:
        """Every event, by query, item and time."""
        return self.histories.rows

    @property
    def interest(self) -> Interactions:
        """The events that show interest, and were not undone."""
        return self.histories.interest

    @property
    def sequences(self) -> Sequences:
        """The items of interest, oldest first."""
        return self.histories.sequences

    @cached_property
    def history(self) -> Sparse:
        """Queries x items, like `Dataset.history`."""
        return self.data.history.take(self.users) if self.own is None else self.own.matrix

    @cached_property
    def ratings(self) -> Sparse:
        """Queries x items, like `Dataset.ratings`."""
        return self.data.ratings.take(self.users) if self.own is None else self.own.ratings

    @cached_property
    def seen(self) -> Sparse:
        """Queries x items: those with any event but an impression."""
        if self.own is not None:
            return self.own.seen
        seen = self.data.seen
        return self.history if seen is self.data.history else seen.take(self.users)

    @cached_property
    def rejected(self) -> Sparse:
        """Queries x items: those that were disliked, rated low or returned."""
        return self.data.rejected.take(self.users) if self.own is None else self.own.rejected

    @cached_property
    def attributes(self) -> pl.DataFrame:
        """A row for each query, like `Dataset.users.attributes`; nulls where nothing is known."""
        if self.own_attributes is not None:
            return self.own_attributes
        codes = pl.Series(self.users).replace(-1, None)
        return self.data.users.attributes.select(pl.all().gather(codes))

    @cached_property
    def described(self) -> Mask:
        """Who has any attribute."""
        if self.own_attributes is None:
            return (self.users >= 0) & self.data.users.described[self.users]
        known = [column.is_not_null().to_numpy() for column in self.own_attributes]
        described: Mask = np.logical_or.reduce([np.zeros(len(self), np.bool_), *known])
        return described

    @cached_property
    def cold_start(self) -> Mask:
        """The queries with neither a history nor attributes."""
        cold = self.history.lengths() == 0 if self.changed else ~self.data.has_history[self.users]
        return cold & ~self.described if cold.any() else cold

    def item_filter(self, repeats: bool, allowed: Mask | None = None) -> ItemFilter:
        """What their lists may hold. Equal scores go to the more popular item."""
        data = self.data
        excluded = self.rejected if repeats else self.seen
        allowed = _every_item(len(data.items)) if allowed is None else allowed
        return ItemFilter(excluded, allowed, data.popularity_rank, data.popular_order)

    def all_pairs(self) -> "Pairs":
        """Every item for each query in turn."""
        width = len(self.data.items)
        return Pairs(
            np.repeat(np.arange(len(self), dtype=np.int32), width),
            np.tile(np.arange(width, dtype=np.int32), len(self)),
            None if self.context is None else np.repeat(self.context, width, axis=0),
            None if self.time is None else np.repeat(self.time, width),
        )

    def block(self, start: int, stop: int) -> "Queries":
        if stop - start == len(self):
            return self
        return Queries(
            self.data,
            self.users[start:stop],
            None if self.own is None else self.own.block(start, stop),
            None if self.context is None else self.context[start:stop],
            None if self.time is None else self.time[start:stop],
            None if self.own_attributes is None else self.own_attributes[start:stop],
            None if self.unknown_items is None else self.unknown_items[start:stop],
        )

    def with_rows(self, added: Interactions, event_types: Sequence[str] | None = None) -> "Queries":
        """With more events, whose `user` is a query's position, as in `Histories.append`."""
        return replace(self, own=self.histories.append(added, event_types))


@dataclass(frozen=True, eq=False)
class Pairs:
    """The ratings that are asked for."""

    query: Codes  # a position in the `Queries`
    item: Codes
    context: Codes | None = None  # a row for each pair, -1 where not given
    time: Doubles | None = None

    def __len__(self) -> int:
        return len(self.query)

    def take(self, kept: Mask) -> "Pairs":
        context = None if self.context is None else self.context[kept]
        time = None if self.time is None else self.time[kept]
        return Pairs(self.query[kept], self.item[kept], context, time)


@lru_cache(maxsize=4)
def _every_item(count: int) -> Mask:
    return np.ones(count, np.bool_)


def queries_for_pairs(data: Dataset, users: Codes) -> tuple[Queries, Codes]:
    """One query for each distinct user, and each given user's position among them."""
    if len(users) < len(data.users) // 16:
        distinct, inverse = np.unique(users, return_inverse=True)
        return Queries(data, distinct), inverse.astype(np.int32)
    present = np.zeros(len(data.users) + 1, np.bool_)
    present[users + 1] = True
    positions = (np.cumsum(present, dtype=np.int32) - 1).take(users + 1)
    return Queries(data, np.flatnonzero(present).astype(np.int32) - 1), positions
