"""Users' events in order, and the matrices and sequences that models read from them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Indices, Mask
from likemind._core.positions import run_positions
from likemind._core.sparse import Sparse, row_starts
from likemind.data.calendar import calendar_factor
from likemind.data.contents import Contents
from likemind.data.feedback import Kind, event_type, kind_of, standing_interest, weights_of
from likemind.data.implicit import SECONDS_PER_DAY, explicit_ratings, implied_ratings, strengths
from likemind.data.interactions import Interactions, codes_among

_UNTYPED = ("interaction", "purchase", "rating")  # for a bare row, an order line, a rated row
_EVERYTHING = np.float32(1e30)  # stands in for a quantity of NaN
_UNBOUNDED = (-np.inf, np.inf)


class Sequences(NamedTuple):
    """Items of interest, oldest first: user u has those from `indptr[u]` up to `indptr[u + 1]`."""

    indptr: Indices
    items: Codes
    times: Doubles | None
    positions: Indices  # in `Histories.rows`


@dataclass(frozen=True, eq=False)
class Histories:
    """The events of users 0 to `count - 1`, in the item codes of the training `data`."""

    data: Contents
    rows: Interactions  # every event, sorted; there may be more columns than the data has
    count: int
    event_types: tuple[str, ...]  # those of the data, then those that only appended events have

    def __len__(self) -> int:
        return self.count

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, len(self.data.items)

    @cached_property
    def indptr(self) -> Indices:
        """Where each user's rows begin."""
        return row_starts(self.rows.user, self.count)

    @property
    def order(self) -> Indices:
        """The positions of all rows by user, time and arrival."""
        return self.rows.time_order

    @cached_property
    def interest(self) -> Interactions:
        """The events whose interest still stands, in the data's columns and event types."""
        rows, data = self.rows, self.data
        if self._standing is not None:
            rows = rows.take(self._standing[0])
        if self.rows is data.rows:
            return rows
        columns = {name: getattr(rows, name) for name in [*data.rows.columns(), "arrival"]}
        if data.event_types and len(self.event_types) > len(data.event_types):
            # A type that the model never saw counts as the one nearest to it in weight.
            weights = weights_of(self.event_types, data.given_weights)
            known = np.where(data.event_weights > 0, data.event_weights, np.inf)
            nearest = np.abs(weights[:, None] - known).argmin(axis=1).astype(np.int32)
            nearest[: len(known)] = np.arange(len(known))
            columns["event"] = nearest[rows.event]
        return Interactions(**columns)

    @cached_property
    def matrix(self) -> Sparse:
        """Users x items: the strength of each pair of `interest`."""
        return self.strengths()

    def strengths(self, half_life: float | None = None) -> Sparse:
        """`matrix`, with events that count half after `half_life` days."""
        now = self.data.end_time if half_life else 0.0
        values = strengths(self.interest, self.data.event_weights, half_life, now)
        if len(values) == len(self.rows):
            return Sparse(self.indptr, self.rows.item.view(np.uint32), values, self.shape[1])
        return self.interest.pair_matrix(values, self.shape)

    @cached_property
    def ratings(self) -> Sparse:
        """Users x items: the pairs that have a rating. One that was rejected has a low one."""
        rows, data = self.rows, self.data
        if data.rows.rating is None or rows.rating is None:
            return Sparse.empty(*self.shape)
        if self._standing is not None and self._standing[1].any():
            # Models of ratings can hear a dislike or a return only as the lowest rating.
            rated_low = np.logical_or.reduceat(rows.rating < data.low_rating, rows.pair_starts[:-1])
            rejected = (self._standing[1] & ~rated_low).repeat(np.diff(rows.pair_starts))
            rows = replace(rows, rating=np.where(rejected, np.float32(data.scale[0]), rows.rating))
        return rows.rating_matrix(self.shape)

    @cached_property
    def seen(self) -> Sparse:
        """Users x items: the pairs with any event but exposure."""
        return self.matrix if self._standing is None else self._pairs(self._engaged)

    @cached_property
    def rejected(self) -> Sparse:
        """Users x items: the pairs that no list may hold, even one with repeats."""
        found = self._resolve(True) if self.data.is_rating_table else self._standing
        return Sparse.empty(*self.shape) if found is None else self._pairs(found[1])

    @cached_property
    def sequences(self) -> Sequences:
        """`interest` by time, then by arrival."""
        rows, order = self.interest, self.interest.time_order
        times = None if rows.time is None else rows.time[order]
        positions = order
        if self._standing is not None:
            positions = np.flatnonzero(self._standing[0]).astype(np.uint32)[order]
        return Sequences(row_starts(rows.user, self.count), rows.item[order], times, positions)

    def with_inferred_ratings(self, half_life: float | None = None) -> "Histories":
        """Rate the last row of each seen pair that has no explicit rating."""
        rows, starts = self.rows, self.rows.pair_starts
        ratings, inferred = explicit_ratings(rows), np.zeros(len(rows), np.bool_)
        if len(rows):
            strength = np.zeros(len(starts) - 1, np.float32)
            unrated = np.logical_and.reduceat(np.isnan(ratings), starts[:-1])
            liked: Mask | slice = slice(None)
            if self._standing is not None:
                liked = np.logical_or.reduceat(self._standing[0], starts[:-1])
                unrated &= self._engaged
            strength[liked] = self.strengths(half_life).data
            lasts = starts[1:][unrated] - 1
            ratings[lasts] = implied_ratings(strength[unrated], self.data.scale)
            inferred[lasts] = True
        return replace(self, rows=replace(rows, rating=ratings, inferred=inferred))

    def take(self, users: Codes) -> "Histories":
        """These users' histories, with an empty one for each -1."""
        firsts = self.indptr[users].astype(np.intp)
        counts = np.where(users >= 0, self.indptr[users + 1] - firsts, 0)
        columns = self.rows.take(run_positions(firsts, counts)).columns()
        columns["user"] = np.arange(len(users), dtype=np.int32).repeat(counts)
        return Histories(self.data, Interactions(**columns), len(users), self.event_types)

    def block(self, start: int, stop: int) -> "Histories":
        rows = self.rows.take(slice(self.indptr[start], self.indptr[stop]))
        rows = replace(rows, user=rows.user - np.int32(start))
        return replace(self, rows=rows, count=stop - start)

    def last(self, n: int) -> "Histories":
        """Each user's latest `n` events."""
        remaining = self.indptr[1:][self.rows.user] - np.arange(len(self.rows))
        return replace(self, rows=self.rows.take(np.sort(self.order[remaining <= n])))

    @staticmethod
    def concatenate(parts: Sequence["Histories"]) -> "Histories":
        """The users of one part after those of another."""
        types = tuple(dict.fromkeys(name for part in parts for name in part.event_types))
        rows = Interactions.concatenate([part._typed(types) for part in parts])
        firsts = np.cumsum([0, *map(len, parts)], dtype=np.int32)
        users = rows.user + firsts[:-1].repeat([len(part.rows) for part in parts])
        return Histories(parts[0].data, replace(rows, user=users), int(firsts[-1]), types)

    def append(
        self, added: Interactions, event_types: Sequence[str] | None = None, *, clean: bool = True
    ) -> "Histories":
        """With more events, oldest first. As in a file, the later rating of a pair counts.

        `added.user` is a position here, and `added.event` one in `event_types`, which are by
        default the data's. Rows whose item is -1 are dropped. With `clean`, ratings are clipped
        to the scale, and an impossible time counts as none.
        """
        data, types = self.data, self.event_types
        added = added.take(added.item >= 0)
        if added.event is not None:
            names = data.event_types if event_types is None else event_types
            # -1 stands for a type whose name the caller does not have.
            names = [name if name in types else event_type(name) for name in names]
            names += ["interaction"] * bool((added.event < 0).any())
            types = tuple(dict.fromkeys([*(types or _UNTYPED), *names]))
            added = replace(added, event=codes_among(names, types)[:-1][added.event])
        old = self._typed(types)
        if old.arrival is None:
            old = replace(old, arrival=np.arange(len(old), dtype=np.int32))
        rows = Interactions.concatenate([old, self._completed(added, old, types, clean)])
        last = rows.undoings(types)
        if rows.time is not None:
            last &= ~np.isnan(rows.time)  # events without a time keep the order that they came in
            last[: len(old)] = False
            rows = replace(rows, time=self._times(rows, len(old), clean))
        if rows.inferred is not None:
            rows = replace(rows, rating=explicit_ratings(rows), inferred=None)
        order = rows.pair_order()
        rows = rows.take(order).with_last(last[order])
        grown = Histories(data, self._rerated(rows, added, types), self.count, types)
        return grown.with_inferred_ratings(data.implicit.half_life) if data.implicit else grown

    def _completed(
        self, added: Interactions, old: Interactions, types: tuple[str, ...], clean: bool
    ) -> Interactions:
        """Fill the gaps: a bare item was liked, in the strongest way that the data knows."""
        data, size, columns = self.data, len(added), added.columns()
        assert old.arrival is not None
        order = np.arange(size) if added.arrival is None else added.arrival
        columns["arrival"] = (order + (old.arrival.max(initial=-1) + 1)).astype(np.int32)
        if added.rating is not None:
            columns["rating"] = explicit_ratings(added).clip(*data.scale if clean else _UNBOUNDED)
        elif added.event is None and data.has_ratings and data.implicit is None:
            columns["rating"] = np.full(size, data.scale[1], np.float32)
        columns.pop("inferred", None)
        if added.event is None and types:
            strongest = data.event_weights.argmax() if data.event_types else 0
            columns["event"] = np.full(size, strongest, np.int32)
        elif added.event is not None and (added.quantity is not None or old.quantity is not None):
            given = np.float32(np.nan) if added.quantity is None else added.quantity
            # An undoing without a quantity undoes all, so its NaN stays.
            lacking = np.isnan(given) & (self._kinds_of(types)[added.event] < Kind.REMOVE)
            columns["quantity"] = np.where(lacking, np.float32(1), given)
        return Interactions(**columns)

    def _times(self, rows: Interactions, first_added: int, clean: bool) -> Doubles:
        """An added row without a time happened just now: after all else that its user did."""
        assert rows.time is not None
        times, end = rows.time, self.data.end_time
        if clean:
            impossible = times > max(end, time.time() + SECONDS_PER_DAY)
            if self.data.start_time > 365 * SECONDS_PER_DAY:
                impossible |= np.abs(times) <= SECONDS_PER_DAY  # 1970, which stands for none
                impossible[:first_added] &= times[:first_added] > end
            times = np.where(impossible, np.nan, times)
        if not (lacking := np.isnan(times)).any():
            return times
        times[:first_added][lacking[:first_added]] = end
        latest = np.full(self.count, end)
        np.fmax.at(latest, rows.user, times)
        return np.where(np.isnan(times), latest[rows.user], times)

    def _rerated(
        self, rows: Interactions, added: Interactions, types: tuple[str, ...]
    ) -> Interactions:
        """Without the ratings that added ones replace. One with no context replaces all."""
        if rows.rating is None or not len(rivals := rows.repeated()):
            return rows
        rivals = rivals[np.isin(rows.pair_keys()[rivals], added.pair_keys())]
        placed = added.context is not None and bool((added.context >= 0).any())
        factors = [placed and calendar_factor(name) is None for name in self.data.context]
        outdated = rivals[replace(rows.take(rivals), fold=None).superseded(factors)]
        rows.rating[outdated] = np.nan
        # An event that merely carried the old rating stays.
        if rows.event is not None:
            outdated = outdated[codes_among(types, ["rating"])[rows.event[outdated]] == 0]
        elif not self.data.is_rating_table:
            return rows
        return rows.take(np.delete(np.arange(len(rows)), outdated)) if len(outdated) else rows

    def _typed(self, types: tuple[str, ...]) -> Interactions:
        """The rows, with their events as positions in `types`."""
        rows = self.rows
        if types == self.event_types:
            return rows
        if rows.event is not None:
            return replace(rows, event=codes_among(self.event_types, types)[rows.event])
        is_order = rows.basket is not None or rows.quantity is not None
        places = np.where(np.isnan(explicit_ratings(rows)), is_order, 2)
        return replace(rows, event=codes_among(_UNTYPED, types)[places])

    def _kinds_of(self, types: Sequence[str]) -> np.ndarray:
        given = self.data.given_weights
        kinds = [kind_of(name, given.get(name)) for name in types]
        return np.array(kinds or [Kind.PURCHASE], np.int8)

    @cached_property
    def _standing(self) -> tuple[Mask, Mask] | None:
        """A table of ratings keeps its low ones, which its models weigh by their value."""
        return self._resolve(not self.data.is_rating_table)

    def _resolve(self, low_ratings_reject: bool) -> tuple[Mask, Mask] | None:
        """The result of `standing_interest`, or None if every row shows interest."""
        rows, by_type, low = self.rows, self._kinds_of(self.event_types), None
        if low_ratings_reject and rows.rating is not None:
            low = explicit_ratings(rows) < self.data.low_rating
        if by_type.max() < Kind.EXPOSURE and (low is None or not low.any()):
            return None
        kinds = by_type.repeat(len(rows)) if rows.event is None else by_type[rows.event]
        if low is not None:
            kinds[low] = Kind.REJECTION
        quantities = np.ones(len(rows), np.float32)
        if rows.quantity is not None:
            quantities = np.fmin(rows.quantity, _EVERYTHING)
        return standing_interest(rows.pair_starts, kinds, quantities)

    @property
    def _engaged(self) -> Mask:
        """For each pair, whether it has any event but exposure."""
        rows = self.rows
        if rows.event is None or not len(rows):
            return np.ones(len(rows.pair_starts) - 1, np.bool_)
        engaged = (self._kinds_of(self.event_types) != Kind.EXPOSURE)[rows.event]
        return np.logical_or.reduceat(engaged, rows.pair_starts[:-1])

    def _pairs(self, chosen: Mask) -> Sparse:
        firsts, rows = self.rows.pair_starts[:-1][chosen], self.rows
        ones = np.ones(len(firsts), np.float32)
        return Sparse.from_sorted(rows.user[firsts], rows.item[firsts], ones, self.shape)
