"""What a model is asked: a batch of people, and for ratings the pairs to rate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Doubles, Floats, Mask
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.implicit import explicit_ratings, strengths
from likemind.data.interactions import Interactions
from likemind.kernels.lists.ranking import ItemFilter


@dataclass(frozen=True, eq=False)
class Queries:
    """People to score for, in the codes of the model's training `data`.

    They may be its users, strangers with a history, or its users with newer events.
    """

    data: Dataset
    users: Codes  # -1 for a stranger
    own_rows: Interactions | None = None  # sorted; they replace the training rows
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
        return self.own_rows is not None

    @cached_property
    def fitted(self) -> Mask:
        """For whom the parameters learned in training still hold. The others need folding in."""
        return np.zeros(len(self), np.bool_) if self.changed else self.users >= 0

    @cached_property
    def rows(self) -> Interactions:
        """Their interactions, sorted, with each query's position in place of the user."""
        return self.data.rows_of(self.users) if self.own_rows is None else self.own_rows

    @cached_property
    def history(self) -> Sparse:
        """Queries x items, like `Dataset.history`."""
        if self.own_rows is None:
            return self.data.history.take(self.users)
        values = strengths(self.own_rows, self.data.event_weights)
        return self.own_rows.pair_matrix(values, (len(self), len(self.data.items)))

    @cached_property
    def ratings(self) -> Sparse:
        """Queries x items, like `Dataset.ratings`."""
        if self.own_rows is None:
            return self.data.ratings.take(self.users)
        return self.own_rows.rating_matrix((len(self), len(self.data.items)))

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
        return self.own_attributes.select(pl.any_horizontal(pl.all().is_not_null()))[
            :, 0
        ].to_numpy()

    @cached_property
    def cold_start(self) -> Mask:
        """The queries with neither a history nor attributes."""
        cold = self.history.lengths() == 0 if self.changed else ~self.data.has_history[self.users]
        return cold & ~self.described if cold.any() else cold

    def item_filter(self, repeats: bool, allowed: Mask | None = None) -> ItemFilter:
        """What their lists may hold. Equal scores go to the more popular item."""
        data = self.data
        excluded = Sparse.empty(len(self), len(data.items)) if repeats else self.history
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
        rows = self.own_rows
        if rows is not None:
            rows = rows.take(slice(*np.searchsorted(rows.user, np.array([start, stop], np.int32))))
            rows = replace(rows, user=rows.user - np.int32(start))
        return Queries(
            self.data,
            self.users[start:stop],
            rows,
            None if self.context is None else self.context[start:stop],
            None if self.time is None else self.time[start:stop],
            None if self.own_attributes is None else self.own_attributes[start:stop],
            None if self.unknown_items is None else self.unknown_items[start:stop],
        )

    def with_rows(self, added: Interactions) -> "Queries":
        """With more interactions, whose `user` is a query's position. Unknown items are dropped.

        A new rating of an item replaces the old one.
        """
        data, before = self.data, self.rows
        added = in_training_columns(added.take(added.item >= 0), data)
        if before.rating is not None and added.rating is not None:
            rerated = added.pair_keys()[~np.isnan(added.rating)]
            outdated = np.isin(before.pair_keys(), rerated)
            before = replace(before, rating=np.where(outdated, np.float32(np.nan), before.rating))
        rows = Interactions.concatenate([before, added]).sorted()
        if data.implicit is not None:
            rows = data.implicit.apply(rows, data.event_weights, data.scale, data.end_time)
        return replace(self, own_rows=rows)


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


def in_training_columns(rows: Interactions, data: Dataset) -> Interactions:
    """Fill the gaps: a bare item was liked, just now, in the strongest way that the data knows."""
    strongest = int(data.event_weights.argmax())
    fillers = {"time": data.end_time, "event": strongest, "quantity": 1, "fold": 0, "inferred": 0}
    columns = {}
    for name, model_column in data.rows.columns().items():
        shape = (len(rows), *model_column.shape[1:])
        column = getattr(rows, name)
        if name == "rating":
            column = _ratings_or_liked(rows, data)
        elif column is None:
            column = np.full(shape, fillers.get(name, -1), model_column.dtype)
        elif name == "event":
            weights = data.event_weights
            mildest = np.int32(np.where(weights >= 0, weights, np.inf).argmin())
            column = np.where(column < 0, mildest, column)
        columns[name] = column
    return Interactions(**columns)


def _ratings_or_liked(rows: Interactions, data: Dataset) -> Floats:
    if rows.rating is None and rows.event is None and data.implicit is None:
        return np.full(len(rows), data.scale[1], np.float32)
    return explicit_ratings(rows)
