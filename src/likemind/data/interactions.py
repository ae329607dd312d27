"""What users did, as columns of plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Indices, Mask, Positions
from likemind._core.keys import pair_keys
from likemind._core.pool import map_chunks
from likemind._core.sparse import Sparse

_MANY_ROWS = 2**14  # `np.lexsort` is quick while its keys fit a core's cache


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
    session: Codes | None = None  # -1 for none
    price: Floats | None = None  # of one unit; NaN for none
    arrival: Codes | None = None  # breaks ties in time within a user; if None, row order does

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
        """By user, item, time and arrival."""
        return self.take(self.pair_order())

    def pair_order(self) -> Positions:
        """The positions that put the rows in the order of `sorted`."""
        within = self._clocks()
        if len(self) < _MANY_ROWS or min(self.user.min(), self.item.min()) < 0:
            return np.lexsort([*within, self.item, self.user])
        order = _stable_order(self.item)
        order = order[_stable_order(self.user[order])]
        if within:
            pairs = Interactions(self.user[order], self.item[order])
            repeated = pairs.repeated()
            rows, keys = order[repeated], pairs.take(repeated).pair_keys()
            order[repeated] = rows[_order_within(keys, [key[rows] for key in within])]
        return order

    @cached_property
    def time_order(self) -> Indices:
        """In sorted rows, the positions that order each user's by time, then by arrival."""
        return _order_within(self.user, self._clocks())

    def arrival_order(self) -> Positions:
        """The positions that put the rows back in the order in which they came."""
        return np.arange(len(self)) if self.arrival is None else _stable_order(self.arrival)

    def _clocks(self) -> list[np.ndarray]:
        return [key for key in (self.arrival, self.time) if key is not None]

    def repeated(self) -> Positions:
        """In sorted rows, those whose pair has other rows too."""
        if len(self.pair_starts) - 1 == len(self):
            return np.empty(0, np.intp)
        sizes = np.diff(self.pair_starts)
        return np.flatnonzero(np.repeat(sizes > 1, sizes))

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


def _order_within(groups: np.ndarray, keys: Sequence[np.ndarray]) -> Indices:
    """The order by sorted `groups`, then by `keys`, of which the last counts most."""
    if len(groups) < _MANY_ROWS:
        return np.lexsort([*keys, groups]).astype(np.uint32)
    edges = [*np.unique(np.searchsorted(groups, groups[::_MANY_ROWS])), len(groups)]
    order = np.empty(len(groups), np.uint32)

    def sort(block: int, after: int) -> None:
        rows = slice(edges[block], edges[after])
        order[rows] = np.lexsort([key[rows] for key in (*keys, groups)]) + rows.start

    map_chunks(sort, len(edges) - 1, 1, "Sorting")
    return order


def _stable_order(codes: Codes) -> Positions:
    """A stable `argsort`. Sorting codes with their positions uses NumPy's faster SIMD sort."""
    keys = codes.astype(np.intp)
    keys <<= 32
    keys |= np.arange(len(codes), dtype=np.uint32)
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys
