"""A dataset with more events, and the codes that its users and items have there."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Codes
from likemind._core.errors import LikemindError
from likemind._core.positions import run_positions
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.data.frames.conversion import table_of
from likemind.data.frames.outliers import rating_outliers
from likemind.data.histories import Histories
from likemind.data.ids import encode
from likemind.data.implicit import explicit_ratings
from likemind.data.interactions import Interactions


class IndexMap(NamedTuple):
    """Where newcomers pushed the old codes, which keep their order."""

    new_codes: Codes  # by old code
    total: int

    def spread(self, values: np.ndarray) -> np.ndarray:
        """An array by old code as one by new code, with zeros for the newcomers."""
        spread = np.zeros((self.total, *values.shape[1:]), values.dtype)
        spread[self.new_codes] = values
        return spread

    def of(self, codes: np.ndarray) -> np.ndarray:
        """These old codes as new ones."""
        unmoved = not len(self.new_codes) or self.new_codes[-1] == len(self.new_codes) - 1
        return codes if unmoved else self.new_codes[codes].view(codes.dtype)


class DatasetUpdate(NamedTuple):
    data: Dataset
    users: IndexMap
    items: IndexMap

    def moved(self, by_user: Sparse, columns: IndexMap) -> Sparse:
        """A matrix in the new codes, with empty rows for the new users."""
        starts = np.append(0, np.cumsum(self.users.spread(by_user.lengths()))).astype(np.uint32)
        return Sparse(starts, columns.of(by_user.indices), by_user.data, columns.total)


def new_events(data: Dataset, events: Any) -> Dataset | None:
    """A `Dataset` or a table, read as `data` was. None if it has no rows."""
    if isinstance(events, Dataset):
        return events
    table = table_of(events, "the new events").frame
    factors = [name for name in data.context if name in table.columns]
    return Dataset(events, context=factors, scale=data.declared_scale) if len(table) else None


def updated_dataset(data: Dataset, events: Dataset) -> DatasetUpdate:
    """As in one file, the later rating of a pair counts."""
    _check(data, events)
    users, user_map = _with_newcomers(data.users, events.users, "user")
    items, item_map = _with_newcomers(data.items, events.items, "item")
    user, item = user_map.of(data.rows.user), item_map.of(data.rows.item)
    # Ratings in different folds would not replace each other.
    rows = replace(data.rows, user=user, item=item, fold=None)
    context = {
        name: _extended(values, events.context.get(name, ()))
        for name, values in data.context.items()
    }
    types = _extended(data.event_types, events.event_types)
    wider = Dataset.of(
        data, rows=rows, users=users, items=items, context=context, event_types=types, labels={}
    )
    added = wider.recode(events)
    for name in ("basket", "session"):
        if (old := getattr(rows, name)) is not None and (new := getattr(added, name)) is not None:
            added = replace(added, **{name: np.where(new < 0, new, new + old.max() + 1)})
    touched, places = np.unique(added.user, return_inverse=True)
    changed = wider.histories.take(touched).append(
        replace(added, user=places.astype(np.int32)), clean=False
    )
    grown = Dataset.of(wider, rows=_with_histories(wider, touched, changed))
    if data.implicit is not None:
        grown = grown.with_implicit_ratings(data.implicit.half_life)
    return DatasetUpdate(grown, user_map, item_map)


def _check(data: Dataset, events: Dataset) -> None:
    if events.event_types and not data.event_types:
        raise LikemindError("The new events have types, and the model's data has none. Fit anew.")
    (low, high), ratings = data.scale, explicit_ratings(events.rows)
    outside = ratings[(ratings < low) | (ratings > high)]
    if len(outside) and not data.declared_scale:
        # A few new rows cannot show by themselves that 9999 is no rating.
        together = np.append(explicit_ratings(data.rows), ratings)
        outside = outside[np.isin(outside, rating_outliers(together))]
    if len(outside):
        raise LikemindError(f"The rating {outside[0]:g} is outside the scale {low:g} to {high:g}.")


def _extended(names: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*names, *more]))


def _with_newcomers(known: Entities, given: Entities, role: str) -> tuple[Entities, IndexMap]:
    is_new = known.codes(given.ids) < 0
    if not is_new.any():
        return known, IndexMap(np.arange(len(known), dtype=np.int32), len(known))
    new = given.keep(is_new)
    new_ids = new.ids.cast(known.ids.dtype, strict=False)
    for id_ in new.ids.filter(new_ids.cast(pl.String).ne_missing(new.ids.cast(pl.String))):
        raise LikemindError(
            f"The {role} {id_!r} does not fit the model's ids, which are {known.ids.dtype}."
        )
    ids, codes = encode(pl.concat([known.ids, new_ids]))
    order, attributes = np.argsort(codes, kind="stable"), known.attributes
    if attributes.width:
        blank = pl.Series([None] * len(new))
        described = {
            name: new.attributes.get_column(name, default=blank).cast(dtype, strict=False)
            for name, dtype in attributes.schema.items()
        }
        attributes = pl.concat([attributes, pl.DataFrame(described)])[order]
    listed = np.append(known.listed, new.listed & bool(attributes.width))[order]
    merged = replace(known, ids=ids, attributes=attributes, listed=listed)
    return merged, IndexMap(codes[: len(known)], len(ids))


def _with_histories(data: Dataset, users: Codes, new: Histories) -> Interactions:
    """The data's rows and columns, with `new` in place of these users' rows."""
    firsts, ends = data.user_starts[:-1].astype(np.intp), data.user_starts[1:].astype(np.intp)
    firsts[users], ends[users] = new.indptr[:-1] + len(data), new.indptr[1:] + len(data)
    old = (
        replace(data.rows, arrival=np.arange(len(data), dtype=np.int32))
        if data.rows.arrival is None
        else data.rows
    )
    columns = {name: getattr(new.rows, name) for name in old.columns()}
    columns["user"] = users[new.rows.user]
    both = Interactions.concatenate([old, Interactions(**columns)])
    return both.take(run_positions(firsts, ends - firsts))


def with_rows(old: Sparse, rows: Codes, new: Sparse) -> Sparse:
    """With the rows of `new` in place of these."""
    sources = np.arange(old.height, dtype=np.int32)
    sources[rows] = old.height + np.arange(len(rows))
    return Sparse.stack([old, new]).take(sources)
