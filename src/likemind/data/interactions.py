"""What users did, as columns of plain arrays."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Indices, Mask, Positions
from likemind._core.keys import pair_keys
from likemind._core.pool import map_chunks
from likemind._core.sparse import Sparse
from likemind.data.feedback import Kind, kind_of

_FILLERS = {"quantity": 1, "fold": 0, "inferred": 0, "arrival": 0}
_MANY_ROWS = 2**14  # `np.lexsort` is quick while its keys fit a core's cache


@dataclass(frozen=True, eq=False)
class Interactions:
    """A column is None where the data does not have it."""

    user: Codes
    item: Codes
    rating: Floats | None = None  # NaN on an event that carries no rating
    time: Doubles | None = None  # seconds since 1970 in UTC, never NaN
    event: Codes | None = None  # positions in `Dataset.event_types`
    quantity: Floats | None = None  # NaN on a return or a removal of everything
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
        return {name: each for name in _COLUMNS if (each := getattr(self, name)) is not None}

    def take(self, rows: np.ndarray | slice) -> "Interactions":
        if isinstance(rows, slice):
            return Interactions(**{name: column[rows] for name, column in self.columns().items()})
        positions = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        return Interactions(
            **{name: column.take(positions, axis=0) for name, column in self.columns().items()}
        )

    @staticmethod
    def concatenate(parts: Sequence["Interactions"]) -> "Interactions":
        """A column that a part lacks is filled as missing there."""
        tables = [part.columns() for part in parts]
        columns = {}
        for name, like in ChainMap(*tables).items():
            filler = _FILLERS.get(name, np.nan if like.dtype.kind == "f" else -1)
            pieces = [
                table[name]
                if name in table
                else np.full((len(part), *like.shape[1:]), filler, like.dtype)
                for part, table in zip(parts, tables, strict=True)
            ]
            columns[name] = np.concatenate(pieces)
        return Interactions(**columns)

    def pair_keys(self) -> np.ndarray:
        """One number for each row, which is the same for rows of the same user and item."""
        return pair_keys(self.user, self.item)

    def sorted(self) -> "Interactions":
        """By user, item, time and arrival."""
        return self.take(self.pair_order())

    def undoings(self, types: Sequence[str]) -> Mask:
        """The returns and removals of a stated amount. `types` are the names of the events."""
        if self.event is None:
            return np.zeros(len(self), np.bool_)
        undoes = np.isin([kind_of(name) for name in types], [Kind.REMOVE, Kind.RETURN])[self.event]
        return undoes if self.quantity is None else undoes & ~np.isnan(self.quantity)

    def with_last(self, last: Mask) -> "Interactions":
        """In sorted rows, the `last` ones trade places with later rows of their pair and time."""
        if self.time is None or not last.any():
            return self
        begins = np.diff(self.time, prepend=np.nan) != 0
        begins[self.pair_starts[:-1]] = True
        if not (last[:-1] & ~last[1:] & ~begins[1:]).any():
            return self
        order = np.argsort(2 * np.cumsum(begins) + last, kind="stable")
        return replace(self.take(order), arrival=self.arrival)

    def pair_order(self) -> Positions:
        """The positions that put the rows in the order of `sorted`."""
        within = self._clocks()
        if len(self) < _MANY_ROWS or min(self.user.min(), self.item.min()) < 0:
            return np.lexsort([*within, self.item, self.user])
        order = _stable_order(self.user, self.item)
        if within and not all((key[1:] >= key[:-1]).all() for key in within):
            pairs = Interactions(self.user.take(order), self.item.take(order))
            repeated = pairs.repeated()
            rows, keys = order[repeated], pairs.take(repeated).pair_keys()
            order[repeated] = rows[_order_within(keys, [key[rows] for key in within])]
        return order

    @cached_property
    def time_order(self) -> Indices:
        """In sorted rows, the positions that order each user's by time, then by arrival."""
        if self.arrival is None or len(self) < _MANY_ROWS:
            return _order_within(self.user, self._clocks())
        order = _stable_order(self.user, self.arrival).astype(np.uint32)
        if self.time is None:
            return order
        times = self.time[order]
        in_order = (times[1:] >= times[:-1]) | (self.user[1:] != self.user[:-1])
        if in_order.all():
            return order
        seconds = (times - times.min()).clip(max=2**31 - 1).astype(np.int32)
        if np.array_equal(seconds + times.min(), times):  # whole seconds sort several times faster
            return order[_stable_order(self.user, seconds)]
        return order[_order_within(self.user, [times])]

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

    def superseded(self, factors: list[bool]) -> Positions:
        """The ratings that a later one replaces, among sorted rows.

        The later is by time, and then by arrival. Ratings that differ in their fold or in the
        chosen context `factors` never replace each other. With context, only a later time does.
        """
        if self.rating is None:
            return np.empty(0, np.intp)
        rivals = self.repeated()
        rivals = rivals[~np.isnan(self.rating[rivals])]
        among = self.take(rivals)
        same = [among.user, among.item]
        if among.fold is not None:
            same.append(among.fold)
        if among.context is not None:
            same.extend(among.context.T[factors])
        times = np.zeros(len(rivals)) if among.time is None else among.time
        order = np.lexsort(same[::-1])
        followed = np.zeros(len(rivals), np.bool_)
        followed[:-1] = np.logical_and.reduce([key[order][1:] == key[order][:-1] for key in same])
        if any(factors):
            lasts = np.flatnonzero(~followed)
            latest = np.repeat(times[order][lasts], np.diff(lasts, prepend=-1))
            followed = times[order] < latest
        return rivals[order[followed]]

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


_COLUMNS = [field.name for field in fields(Interactions)]


def codes_among(names: Sequence[str], among: Sequence[str]) -> Codes:
    """Each name's position or -1, and a last -1 so that the code -1 maps to itself."""
    position = {name: code for code, name in enumerate(among)}
    return np.array([*(position.get(name, -1) for name in names), -1], np.int32)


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


def _stable_order(*columns: Codes) -> Positions:
    """The stable order by these codes. NumPy sorts numbers far faster than it finds their order."""
    *widths, row_bits = (
        int(top).bit_length()
        for top in (*(each.max(initial=0) for each in columns), len(columns[0]))
    )
    if sum(widths) + row_bits > 64:
        order = _stable_order(*columns[1:])
        return order[_stable_order(columns[0][order])]
    keys = np.zeros(len(columns[0]), np.uint64)
    for column, width in zip(columns, [*widths[1:], row_bits], strict=True):
        keys |= column.view(np.uint32)
        keys <<= np.uint64(width)
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    keys &= np.uint64(2**row_bits - 1)
    return keys.view(np.intp)
