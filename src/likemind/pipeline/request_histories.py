"""The histories that a request carries, in the model's codes. Nothing is guessed or set aside."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Floats
from likemind._core.errors import LikemindError
from likemind.data.dataset import Dataset
from likemind.data.frames.conversion import table_of
from likemind.data.frames.names import best_named
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.table import Table
from likemind.data.frames.times import seconds
from likemind.data.ids import Coded, as_ids
from likemind.data.interactions import Interactions
from likemind.pipeline.context import context_codes
from likemind.pipeline.queries import Queries


class RequestHistory(NamedTuple):
    """Events, oldest first. Their `user` is 0 until they are given to queries."""

    rows: Interactions
    item_ids: pl.Series  # for each row
    event_types: Sequence[str] | None = None
    user_ids: pl.Series | None = None  # for each row, if the table says whose they are

    def added_to(self, queries: Queries, owners: np.ndarray | None = None) -> Queries:
        """`owners` has a query's position for each row, or -1 to leave the row out."""
        rows, ids = self.rows, self.item_ids
        if owners is not None:
            rows = replace(rows, user=owners.astype(np.int32)).take(owners >= 0)
            ids = ids.filter(owners >= 0)
        unknown = unknown_items(queries.data, len(queries), rows, ids, self.event_types)
        return replace(queries.with_rows(rows, self.event_types), unknown_items=unknown)


def read_history(data: Dataset, history: Any) -> RequestHistory:
    """From item ids, ids with ratings as a mapping or as pairs, or a table of events."""
    if _is_table(history):
        read = _from_table(data, table_of(history, "the history"))
    else:
        pairs = list(history.items()) if isinstance(history, Mapping) else history
        ratings = None
        if isinstance(pairs, list | tuple) and pairs and all(map(_is_pair, pairs)):
            history, ratings = [item for item, _ in pairs], _ratings([each for _, each in pairs])
        ids = as_ids(history)
        rows = Interactions(np.zeros(len(ids), np.int32), data.items.codes(ids), ratings)
        read = RequestHistory(rows, ids)
    if data.declared_scale and data.has_ratings and (rated := read.rows.rating) is not None:
        low, high = data.scale
        for rating in rated[(rated < low) | (rated > high)]:
            raise LikemindError(f"The rating {rating:g} is outside the scale {low:g} to {high:g}.")
    return read


def unknown_items(
    data: Dataset, count: int, rows: Interactions, ids: Any, event_types: Sequence[str] | None
) -> list[dict[str, bool]] | None:
    """For `Queries.unknown_items`, from events with an id for each. None if all are known."""
    if not len(places := np.flatnonzero(rows.item < 0)):
        return None
    # Numbered among themselves, they can be judged by the same rules as the model's items.
    numbers: dict[str, int] = {}
    codes = [numbers.setdefault(str(ids[place]), len(numbers)) for place in places.tolist()]
    theirs = replace(rows.take(places), item=np.array(codes, np.int32))
    histories = Queries(data, np.full(count, -1, np.int32)).with_rows(theirs, event_types).histories
    names, found = list(numbers), [dict[str, bool]() for _ in range(count)]
    for pairs, rejected in ((histories.seen, False), (histories.rejected, True)):
        for query, code in zip(pairs.entry_rows().tolist(), pairs.indices.tolist(), strict=True):
            found[query][names[code]] = rejected
    return found


def column_for(role: str, frame: pl.DataFrame) -> str | None:
    """The column with one of the usual names for a role."""
    return next(iter(best_named(role, frame.columns)), None)


def _from_table(data: Dataset, table: Table) -> RequestHistory:
    frame = table.frame

    def column(role: str) -> pl.Series | None:
        return frame[name] if (name := column_for(role, frame)) else None

    if (items := column("item")) is None:
        if len(frame) and frame.width > 1:
            raise LikemindError(f"The history needs a column `item`. It has {frame.columns}.")
        items = frame.to_series() if frame.width else pl.Series(dtype=pl.String)
    users = column("user")
    users = column("session") if users is None else users
    if users is not None and (users := as_ids(users)).has_nulls():
        raise LikemindError("A row of the history names no user.")
    time = column("time")
    factors = {name: frame[name] for name in data.context if name in frame}
    rating, quantity = (_numbers(column(role)) for role in ("rating", "quantity"))
    events = column("event")
    if quantity is not None and (quantity < 0).any():  # as in an export of orders
        events = pl.repeat("purchase", len(frame), eager=True) if events is None else events
        events = events.cast(pl.String).set(pl.Series(quantity < 0), "return")
        quantity = abs(quantity)
    types = None if events is None else Coded.of(events.cast(pl.String))
    rows = Interactions(
        np.zeros(len(frame), np.int32),
        data.items.codes(ids := as_ids(items)),
        rating,
        None if time is None or not len(time) else seconds(table, time.name, ReadOptions()),
        None if types is None else types.codes,
        quantity,
        context=context_codes(data, factors, len(frame)),
    )
    return RequestHistory(rows, ids, None if types is None else types.values.to_list(), users)


def _numbers(column: pl.Series | None) -> Floats | None:
    if column is None:
        return None
    numbers = column.cast(pl.Float32, strict=False)
    if numbers.null_count() > column.null_count() or numbers.is_infinite().any():
        raise LikemindError(f"The history's column {column.name!r} must hold finite numbers.")
    return numbers.to_numpy(writable=True)


def _ratings(values: list[Any]) -> Floats:
    try:
        return np.asarray_chkfinite(values, np.float32)
    except (TypeError, ValueError):
        raise LikemindError("The ratings in a history must all be finite numbers.") from None


def _is_table(history: Any) -> bool:
    """A frame, a mapping of columns, or a list of records."""
    if isinstance(history, Mapping):
        return any(np.ndim(values) for values in history.values())
    if isinstance(history, list):
        return bool(history) and isinstance(history[0], Mapping)
    return isinstance(history, pl.LazyFrame) or hasattr(history, "columns")


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 2
