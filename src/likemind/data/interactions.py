"""What users did, as columns of plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Indices, Mask, Positions
from likemind._core.keys import pair_keys
from likemind._core.sparse import Sparse


@dataclass(frozen=True, eq=False)
class Interactions:
    """A column is None where the data does not have it."""

    user: Codes
    item: Codes
    rating: Floats | None = None  # NaN on an event that carries no rating
    time: Doubles | None = None  # seconds since 1970 in UTC, never NaN
    event: Codes | None = None  # positions in `Dataset.event_types`
    quantity: Floats | None = None
    basket: Codes | None = None
    context: Codes | None = None  # a column for each of `Dataset.context`; -1 where missing
    fold: Codes | None = None  # the given fold that tests this row, from 1; 0 for none
    inferred: Mask | None = None  # whether the rating was inferred from events

    def __len__(self) -> int:
        return len(self.user)

    def columns(self) -> dict[str, Any]:
        every = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: column for name, column in every.items() if column is not None}

    def take(self, rows: Positions | Mask | slice) -> "Interactions":
        if isinstance(rows, slice):
            return Interactions(**{name: column[rows] for name, column in self.columns().items()})
        positions = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        return Interactions(
            **{name: column.take(positions, axis=0) for name, column in self.columns().items()}
        )

    @staticmethod
    def concatenate(parts: Sequence["Interactions"]) -> "Interactions":
        """The columns of the first part, which the others must have too."""
        return Interactions(
            **{
                name: np.concatenate([getattr(part, name) for part in parts])
                for name in parts[0].columns()
            }
        )

    def pair_keys(self) -> np.ndarray:
        """One number for each row, which is the same for rows of the same user and item."""
        return pair_keys(self.user, self.item)

    def sorted(self) -> "Interactions":
        """By user, item and time, then the other columns: one order however the rows came."""
        rows = self.take(np.argsort(self.pair_keys(), kind="stable"))
        if len(rows.pair_starts) - 1 == len(rows):
            return rows
        sizes = np.diff(rows.pair_starts)
        repeated = np.flatnonzero(np.repeat(sizes > 1, sizes))
        among = rows.take(repeated).columns()
        leading = [among.pop(name) for name in ("user", "item", "time") if name in among]
        keys = [*leading, *(key for column in among.values() for key in np.atleast_2d(column.T))]
        source = repeated[np.lexsort(keys[::-1])]
        for column in rows.columns().values():
            column[repeated] = column[source]
        return rows

    @cached_property
    def pair_starts(self) -> Indices:
        """In sorted rows, where each user-item pair begins, and then the number of rows."""
        begins = np.ones(len(self) + 1, np.bool_)
        begins[1:-1] = (self.item[1:] != self.item[:-1]) | (self.user[1:] != self.user[:-1])
        if begins.all():
            return np.arange(len(begins), dtype=np.uint32)
        return np.flatnonzero(begins).astype(np.uint32)

    def pair_matrix(self, values: Floats, shape: tuple[int, int]) -> Sparse:
        """Sorted rows as users x items, from one value for each pair."""
        if len(values) == len(self):
            return Sparse.from_sorted(self.user, self.item, values, shape)
        firsts = self.pair_starts[:-1]
        return Sparse.from_sorted(self.user[firsts], self.item[firsts], values, shape)

    def rating_matrix(self, shape: tuple[int, int]) -> Sparse:
        """Sorted rows as users x items. A pair rated in several contexts has its mean."""
        if self.rating is None:
            return Sparse.empty(*shape)
        if (unrated := np.isnan(self.rating)).any():
            return (
                Interactions(self.user, self.item, self.rating).take(~unrated).rating_matrix(shape)
            )
        if len(self.pair_starts) - 1 == len(self):
            return self.pair_matrix(self.rating, shape)
        sums = np.add.reduceat(self.rating, self.pair_starts[:-1], dtype=np.float64)
        return self.pair_matrix((sums / np.diff(self.pair_starts)).astype(np.float32), shape)
