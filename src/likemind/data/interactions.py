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
_FEW_ROWS = 2**10  # below this, `np.lexsort` is the quickest
_BLOCK_ROWS = 2**16  # whose keys fit a core's cache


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
        return Interactions(**_gathered(self.columns(), positions))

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

    def sorted(self, *, with_arrival: bool = False) -> "Interactions":
        """By user, item, time and arrival. `with_arrival` records the present order as that."""
        user, item, order = self._sorted_pairs()
        others = self.columns()
        del others["user"], others["item"]
        rows = Interactions(user, item, **_gathered(others, order))
        return replace(rows, arrival=order) if with_arrival else rows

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

    def pair_order(self) -> Codes:
        """The positions that put the rows in the order of `sorted`."""
        return self._sorted_pairs()[2]

    def _sorted_pairs(self) -> tuple[Codes, Codes, Codes]:
        """The users and items in the order of `sorted`, and the positions that they come from."""
        clocks = self._clocks()
        if len(self) < _FEW_ROWS or min(self.user.min(), self.item.min()) < 0:
            order = np.lexsort([*clocks, self.item, self.user])
            return self.user[order], self.item[order], order.astype(np.int32)
        user, item, positions = _sorted_codes(self.user, self.item)
        if not all((key[1:] >= key[:-1]).all() for key in clocks):
            repeated = Interactions(user, item).repeated()
            rows, pairs = positions[repeated], pair_keys(user[repeated], item[repeated])
            positions[repeated] = rows[_order_within(pairs, [key[rows] for key in clocks])]
        return user, item, positions

    @cached_property
    def time_order(self) -> Indices:
        """In sorted rows, the positions that order each user's by time, then by arrival."""
        return _order_within(self.user, self._clocks())

    def arrival_order(self) -> Positions:
        """The positions that put the rows back in the order in which they came."""
        if self.arrival is None:
            return np.arange(len(self))
        return _sorted_codes(self.arrival)[-1].astype(np.intp)

    def _clocks(self) -> list[np.ndarray]:
        return [key for key in (self.arrival, self.time) if key is not None]

    def repeated(self) -> Positions:
        """In sorted rows, those whose pair has other rows too."""
        if not self.has_repeats:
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
    def has_repeats(self) -> bool:
        """In sorted rows, whether any user-item pair has several."""
        same_item = np.flatnonzero(self.item[1:] == self.item[:-1])
        return bool((self.user[same_item] == self.user[same_item + 1]).any())

    @cached_property
    def pair_starts(self) -> Indices:
        """In sorted rows, where each user-item pair begins, and then the number of rows."""
        if not self.has_repeats:
            return np.arange(len(self) + 1, dtype=np.uint32)
        begins = np.ones(len(self) + 1, np.bool_)
        begins[1:-1] = (self.item[1:] != self.item[:-1]) | (self.user[1:] != self.user[:-1])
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
        if not self.has_repeats:
            return self.pair_matrix(self.rating, shape)
        sums = np.add.reduceat(self.rating, self.pair_starts[:-1], dtype=np.float64)
        return self.pair_matrix((sums / np.diff(self.pair_starts)).astype(np.float32), shape)


_COLUMNS = [field.name for field in fields(Interactions)]


def codes_among(names: Sequence[str], among: Sequence[str]) -> Codes:
    """Each name's position or -1, and a last -1 so that the code -1 maps to itself."""
    position = {name: code for code, name in enumerate(among)}
    return np.array([*(position.get(name, -1) for name in names), -1], np.int32)


def _gathered(columns: dict[str, Any], positions: np.ndarray) -> dict[str, Any]:
    if len(positions) <= _BLOCK_ROWS or not columns:
        return {name: column.take(positions, axis=0) for name, column in columns.items()}
    taken = {
        name: np.empty((len(positions), *column.shape[1:]), column.dtype)
        for name, column in columns.items()
    }

    def gather(start: int, stop: int) -> None:
        rows = positions[start:stop].astype(np.intp, copy=False)
        for name, column in columns.items():
            taken[name][start:stop] = column[rows]

    map_chunks(gather, len(positions), _BLOCK_ROWS, "Arranging rows")
    return taken


def _order_within(groups: np.ndarray, keys: Sequence[np.ndarray]) -> Indices:
    """The stable order by sorted `groups`, then by `keys`, of which the last counts most."""
    if len(groups) < _FEW_ROWS:
        return np.lexsort([*keys, groups]).astype(np.uint32)
    edges = [*np.unique(np.searchsorted(groups, groups[::_BLOCK_ROWS])), len(groups)]
    whole = np.empty(len(groups), np.uint32)

    def sort(block: int, after: int) -> None:
        rows = slice(edges[block], edges[after])
        begins = np.append(False, groups[rows][1:] != groups[rows][:-1])
        numbers, order = np.cumsum(begins, dtype=np.int32), np.arange(len(begins))
        for key in keys:
            values = key[rows][order]
            if not ((values[1:] >= values[:-1]) | begins[1:]).all():
                order = order.take(_sorted_codes(numbers, _as_codes(values))[-1])
        whole[rows] = order + rows.start

    map_chunks(sort, len(edges) - 1, 1, "Sorting")
    return whole


def _as_codes(values: np.ndarray) -> Codes:
    """Numbers from 0 that order as the values do. Whole seconds need no ranking."""
    offsets = values - values.min()
    codes: Codes = offsets.clip(max=2**31 - 1).astype(np.int32)
    if np.array_equal(codes, offsets):
        return codes
    return np.unique(values, return_inverse=True)[1].astype(np.int32)


def _sorted_codes(*columns: Codes) -> list[Codes]:
    """The columns sorted together, stably, and then each row's former position.

    NumPy sorts numbers far faster than it finds their order, so each row is packed into one.
    """
    size = len(columns[0])
    widths = [int(top).bit_length() for top in (*(each.max(initial=0) for each in columns), size)]
    if sum(widths) > 64:
        *others, order = _sorted_codes(*columns[1:])
        first, again = _sorted_codes(columns[0][order])
        return [first, *(each[again] for each in (*others, order))]
    # In one array, the results are sooner large enough for NumPy to ask for huge pages.
    keys, results = np.empty(size, np.uint64), [*np.empty((len(widths), size), np.int32)]

    def pack(start: int, stop: int) -> None:
        block = keys[start:stop]
        block[:] = columns[0][start:stop]
        fields = [*(each[start:stop] for each in columns[1:]), np.arange(start, stop, dtype="i4")]
        for field, width in zip(fields, widths[1:], strict=True):
            block <<= width
            block |= field.view(np.uint32)

    def unpack(start: int, stop: int) -> None:
        block = keys[start:stop]
        for result, width in zip(results[::-1], widths[::-1], strict=True):
            result[start:stop] = block
            result[start:stop] &= 2**width - 1
            block >>= width

    map_chunks(pack, size, 2 * _BLOCK_ROWS, "Sorting")
    keys.sort()
    map_chunks(unpack, size, 2 * _BLOCK_ROWS, "Sorting")
    return results
