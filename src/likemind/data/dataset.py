"""A dataset: who did what with which item, and what is known about both."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Floats, Indices, Mask, Positions
from likemind._core.errors import LikemindError
from likemind._core.forks import require_polars
from likemind._core.sparse import Sparse
from likemind._core.words import counted
from likemind.data.biases import Biases
from likemind.data.contents import Contents
from likemind.data.entities import Entities
from likemind.data.frames.builder import DatasetBuilder
from likemind.data.frames.conversion import table_of
from likemind.data.frames.options import ReadOptions
from likemind.data.histories import Histories, Sequences
from likemind.data.implicit import ImplicitRatings
from likemind.data.interactions import Interactions, codes_among
from likemind.data.sharing import SharedWork

Result = TypeVar("Result")


class Dataset(Contents):
    """Ratings or events, with optional time, context and attributes. It never changes.

    Args:
        frame: The interactions, as a pandas, Polars or Arrow table, or a dict of columns.
        users: A table of user attributes.
        items: A table of item attributes.
        columns: The column for each role that names do not give away, or None to ignore a role.
        context: The columns, or calendar features, that describe each interaction's situation.
        scale: The lowest and the highest rating.
        weights: The weight of each event type, in place of the default.

    Example:
        >>> lm.Dataset({"user": ["ann", "bob"], "item": ["lamp", "lamp"], "rating": [5, 3]})
        <Dataset: 2 ratings by 2 users of 1 item>
    """

    def __init__(
        self,
        frame: Any,
        users: Any = None,
        items: Any = None,
        *,
        columns: Mapping[str, str | None] | None = None,
        context: Sequence[str] | None = None,
        scale: tuple[float, float] | None = None,
        weights: Mapping[str, float] | None = None,
    ) -> None:
        builder = DatasetBuilder(
            table_of(frame, "the frame"),
            [] if users is None else [table_of(users, "the user table")],
            [] if items is None else [table_of(items, "the item table")],
            ReadOptions(columns or {}, context, scale, weights or {}),
        )
        builder.warn()
        vars(self).update(vars(builder.contents))

    @classmethod
    def of(cls, contents: Contents, **changes: Any) -> "Dataset":
        """From contents that are already checked, coded and sorted."""
        dataset = object.__new__(cls)
        parts = {field.name: getattr(contents, field.name) for field in fields(Contents)}
        vars(dataset).update(parts | changes)
        return dataset

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Dataset: {self.description}>"

    @property
    def kind(self) -> Literal["ratings", "events"]:
        """What to call the rows. A log in which some events are ratings is one of events."""
        return "ratings" if self.has_ratings and not self.event_types else "events"

    @property
    def description(self) -> str:
        """Such as "100,000 ratings by 943 users of 1,682 items"."""
        rows = counted(len(self), "generated " * self.generated + self.kind.removesuffix("s"))
        users = counted(int(np.count_nonzero(np.diff(self.user_starts))), "user")
        items = counted(int(np.count_nonzero(np.bincount(self.rows.item))), "item")
        return f"{rows} by {users} of {items}"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @cached_property
    def histories(self) -> Histories:
        """Every user's events in order."""
        # A copy, as a cycle of references would keep a large dataset in memory after its use.
        return Histories(copy(self), self.rows, len(self.users), self.event_types)

    @property
    def user_starts(self) -> Indices:
        """Where each user's rows begin."""
        return self.histories.indptr

    @property
    def interest(self) -> Interactions:
        """The rows whose interest still stands: not exposure, nor what was rejected or undone."""
        return self.histories.interest

    @property
    def history(self) -> Sparse:
        """Users x items: the strength of each pair of `interest`."""
        return self.histories.matrix

    @property
    def seen(self) -> Sparse:
        """Users x items: the pairs with any event but exposure."""
        return self.histories.seen

    @property
    def rejected(self) -> Sparse:
        """Users x items: the pairs that were disliked, rated low or returned in full."""
        return self.histories.rejected

    @property
    def sequences(self) -> Sequences:
        """Each user's items of `interest`, oldest first."""
        return self.histories.sequences

    @cached_property
    def history_by_item(self) -> Sparse:
        return self.history.transposed()

    @cached_property
    def has_history(self) -> Mask:
        """By user, with a last False so that a new user's code -1 can index it."""
        return np.append(self.history.lengths() > 0, False)

    @cached_property
    def ratings(self) -> Sparse:
        """Users x items: the pairs that have a rating."""
        return self.rows.rating_matrix(self.shape)

    @cached_property
    def ratings_by_item(self) -> Sparse:
        return self.ratings.transposed()

    @cached_property
    def mean_rating(self) -> float:
        return float(self.ratings.data.mean(dtype=np.float64))

    @cached_property
    def item_means(self) -> Floats:
        """Each item's mean rating, or the mean of all for an item without ratings."""
        return self.ratings_by_item.row_means(self.mean_rating)

    @cached_property
    def biases(self) -> Biases:
        return Biases.fit(self.ratings)

    @cached_property
    def popularity(self) -> Floats:
        """The number of users of each item."""
        return self.history.column_counts().astype(np.float32)

    @cached_property
    def popular_order(self) -> Codes:
        """The items by falling popularity, then by id."""
        return np.argsort(-self.popularity, kind="stable").astype(np.int32)

    @cached_property
    def popularity_rank(self) -> Codes:
        return np.argsort(self.popular_order).astype(np.int32)

    def rows_of(self, users: Codes) -> Interactions:
        """These users' rows, with each one's position in `users` in place of their code."""
        return self.histories.take(users).rows

    def take(self, rows: Positions | Mask) -> "Dataset":
        """The dataset that these rows alone would have made: nothing of the others remains.

        Args:
            rows: Positions in `self.rows`, or a mask over them.

        Returns:
            A new dataset, with codes of its own.

        Example:
            >>> data = lm.load("demo:rows=2000")
            >>> len(data.take(data.rows.time < data.end_time))
            1999
        """
        kept = self.rows.take(rows if rows.dtype == np.bool_ else np.sort(rows.astype(np.intp)))
        users, user = _compact_entities(self.users, kept.user)
        items, item = _compact_entities(self.items, kept.item)
        kept = replace(kept, user=user, item=item)
        context, event_types = dict(self.context), self.event_types
        if kept.context is not None:
            for factor, name in enumerate(context):
                context[name], kept.context[:, factor] = _compact_names(
                    context[name], kept.context[:, factor]
                )
        if kept.event is not None:
            event_types, kept.event[:] = _compact_names(event_types, kept.event)
        subset = Dataset.of(
            self, rows=kept, users=users, items=items, context=context, event_types=event_types
        )
        if self.implicit is None:
            return subset
        return subset.with_implicit_ratings(self.implicit.half_life)

    def with_implicit_ratings(self, half_life: float | None = None) -> "Dataset":
        """With a rating inferred from the events of each pair that has no explicit one.

        `take` infers them anew from the rows that it keeps, so a split leaks nothing.

        Args:
            half_life: Days after which an event counts half.

        Returns:
            A new dataset with the same rows.

        Example:
            >>> data = lm.Dataset({"user": ["ann"], "item": ["lamp"], "event": ["print"]})
            >>> data.with_implicit_ratings().ratings.data.tolist()
            [3.0]
        """
        if half_life is not None and (self.rows.time is None or not half_life > 0):
            raise LikemindError("A half-life must be above 0 days, and the data must have times.")
        data = Dataset.of(self, implicit=ImplicitRatings(half_life))
        return Dataset.of(data, rows=data.histories.with_inferred_ratings(half_life).rows)

    def recode(self, other: "Dataset", *, keep_types: bool = False) -> Interactions:
        """Another dataset's rows in this one's codes, with -1 for whatever is unknown here."""
        rows = other.rows
        context = None
        if self.context:
            context = np.full((len(rows), len(self.context)), -1, np.int32)
            for factor, (name, values) in enumerate(self.context.items()):
                if rows.context is not None and name in other.context:
                    theirs = rows.context[:, list(other.context).index(name)]
                    context[:, factor] = codes_among(other.context[name], values)[theirs]
        event = rows.event
        if event is not None and not keep_types:
            event = codes_among(other.event_types, self.event_types)[event]
        user = _recoded(rows.user, other.users, self.users)
        item = _recoded(rows.item, other.items, self.items)
        return replace(rows, user=user, item=item, event=event, context=context)

    def to_frame(self, *, aligned: bool = True) -> pl.DataFrame:
        """The interactions with their ids and values, as `Dataset` would take them.

        Args:
            aligned: Whether to sort them like `self.rows`, by user and item. False keeps the
                order of arrival, which sequences without times need.

        Returns:
            A Polars table with a column for each role and context.

        Example:
            >>> lm.Dataset({"user": ["bob", "ann"], "item": [7, 8]}).to_frame(aligned=False).rows()
            [('bob', 7), ('ann', 8)]
        """
        require_polars("Making a table")
        rows = self.rows if aligned else self.rows.take(self.rows.arrival_order())
        columns = {
            "user": self.users.ids.gather(rows.user),
            "item": self.items.ids.gather(rows.item),
        }
        if rows.rating is not None:
            columns["rating"] = pl.Series(rows.rating).fill_nan(None)
        if rows.time is not None:
            microseconds = np.rint(rows.time * 1e6).astype(np.int64)
            columns["time"] = pl.Series(microseconds).cast(pl.Datetime("us", "UTC"))
        if rows.event is not None:
            columns["event"] = pl.Series(self.event_types).gather(rows.event)
        for name in ("quantity", "price", "basket", "session"):
            if (column := getattr(rows, name)) is not None:
                columns[name] = pl.Series(column, nan_to_null=True)
        for name in {"basket", "session"} & columns.keys():
            ids, codes = self.labels.get(name), columns[name]
            codes = codes.set(
                (codes < 0) | (codes >= (2**31 - 1 if ids is None else len(ids))), None
            )
            columns[name] = codes if ids is None else ids.gather(codes)
        if rows.context is not None:
            for factor, (name, values) in enumerate(self.context.items()):
                labels = pl.Series([*values, None], dtype=pl.String)
                heading = f"context_{name}" if name in columns else name  # such as `time`
                columns[heading] = labels.gather(rows.context[:, factor])
        return pl.DataFrame(columns)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that can change a result. Row order counts only where times tie."""
        described = (self.context, self.event_types, self.declared_scale, self.implicit)
        digest = hashlib.sha256(repr((*described, self.event_weights.tolist())).encode())
        columns = self.rows.columns() | {"arrival": self.rows.time_order}
        for name, column in sorted(columns.items()):
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(column).data)
        for entities in (self.users, self.items):
            digest.update(repr((entities.title_column, entities.category_column)).encode())
            digest.update(entities.listed.data)
            for table in (entities.ids.cast(pl.String).to_frame("id"), entities.attributes):
                digest.update(table.write_ndjson().encode())
        return digest.hexdigest()[:16]

    @cached_property
    def shared_work(self) -> SharedWork | None:
        """The benchmark runner sets this while a grid of models trains on the dataset."""
        return None

    def shared(self, key: Hashable, compute: Callable[[], Result], size_bytes: int = 0) -> Result:
        """`compute()`, which a grid does only once for each `key`. Do not change the result."""
        if self.shared_work is None:
            return compute()
        return self.shared_work.get(key, compute, size_bytes)


def _recoded(codes: Codes, source: Entities, target: Entities) -> Codes:
    return codes.copy() if source.ids is target.ids else target.codes(source.ids)[codes]


def _compact_entities(entities: Entities, codes: Codes) -> tuple[Entities, Codes]:
    kept = entities.listed.copy()
    kept[codes] = True
    if kept.all():
        return entities, codes
    return entities.keep(kept), (np.cumsum(kept, dtype=np.int32) - 1).take(codes)


def _compact_names(names: tuple[str, ...], codes: Codes) -> tuple[tuple[str, ...], Codes]:
    counts = np.bincount(codes + 1, minlength=len(names) + 1)[1:]
    kept = tuple(name for name, count in zip(names, counts, strict=True) if count)
    return kept, codes_among(names, kept)[codes]
