"""What a ranker knows of each item from the training rows: its sales over time, and its habits."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Indices
from likemind._core.keys import pair_keys
from likemind._core.pool import map_chunks
from likemind._core.sparse import row_starts
from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.ensembles.ranker.kernels import PAIR_COLUMNS, pair_table

Columns = dict[str, np.ndarray]  # by the feature's name
_FEWEST_SLOTS = 128
_TICKS_PER_SLOT, _TICK_BITS = 4096, 2**31 - 1
_LAST_TICK = _TICK_BITS - 1  # so that the moment after it fits 32 bits too
_ROWS_PER_CHUNK = 1 << 20
_WINDOWS = (2, 7, 21, 63)  # in slots
_RATES = "share", "repeat rate"  # the columns that are given as logarithms
_PRIOR = 5  # the observations that an overall mean counts for


def slot_seconds(data: Dataset) -> float:
    """What features call a day: a real one, unless the data spans few."""
    return min(SECONDS_PER_DAY, max(data.end_time - data.start_time, 1) / _FEWEST_SLOTS)


class Timeline(NamedTuple):
    """The events of `data.sequences` by item, and for each item oldest first."""

    starts: Indices  # by item
    events: Indices  # positions in the sequences
    keys: np.ndarray  # of item and tick
    ticks: Codes  # of all events, sorted


@dataclass(frozen=True, eq=False)
class ItemStatistics:
    """Everything is derived from `data`, so nothing of it is saved."""

    data: Dataset
    slot: float  # in seconds

    @cached_property
    def users(self) -> Codes:
        """The user of each event of `data.sequences`."""
        return self.data.interest.user

    @property
    def is_timed(self) -> bool:
        """Sessions without times are taken to have come in order."""
        data = self.data
        return data.rows.time is not None or (data.rows.session is not None and data.ordered)

    def _ticks(self, slots: Doubles) -> Codes:
        slots = (slots - self.data.start_time / self.slot) * _TICKS_PER_SLOT
        return slots.clip(0, _LAST_TICK, out=slots).astype(np.int32)

    def _event_ticks(self) -> Codes:
        """When each event of `data.sequences` happened."""
        data = self.data
        if (times := data.sequences.times) is not None:
            return self._ticks(data.clipped_times(times) / self.slot)
        if not self.is_timed:
            return np.zeros(len(self.users), np.int32)
        arrivals = np.argsort(data.rows.arrival_order())[data.sequences.positions]
        return self._ticks(arrivals.astype(np.float64) * (_FEWEST_SLOTS / len(data)))

    @cached_property
    def timeline(self) -> Timeline:
        ticks, items = self._event_ticks(), self.data.sequences.items
        events = np.argsort(keys := pair_keys(items, ticks), kind="stable").astype(np.uint32)
        keys.sort()
        ticks.sort()
        return Timeline(row_starts(items[events], len(self.data.items)), events, keys, ticks)

    def sales(self, items: Codes, times: Doubles | None) -> Columns:
        """The sales of a row of items before each time, or by default up to the data's end."""
        if not self.is_timed:
            return {}
        if times is None or self.data.rows.time is None or (times >= self.data.end_time).all():
            return {name: column[items] for name, column in self._latest_sales.items()}
        end = self.timeline.ticks[-1] + 1
        ticks = np.where(times >= self.data.end_time, end, self._ticks(times / self.slot))
        return self._sales_before(items, ticks[:, None])

    @cached_property
    def _latest_sales(self) -> Columns:
        return self._sales_before(np.arange(len(self.data.items)), self.timeline.ticks[-1:] + 1)

    def _sales_before(self, items: np.ndarray, now: np.ndarray) -> Columns:
        starts, _, keys, ticks = self.timeline
        first = starts[items].astype(np.intp)
        own, everyone = np.searchsorted(keys, pair_keys(items, now)), np.searchsorted(ticks, now)
        columns, shares = {}, []
        for window in _WINDOWS:
            since = np.maximum(now - window * _TICKS_PER_SLOT, 0)
            count = own - np.searchsorted(keys, pair_keys(items, since))
            mean = (everyone - np.searchsorted(ticks, since)) / len(self.data.items)
            shares.append(np.log((count + 0.5) / (mean + 0.5)))
            columns[f"share of the last {window} days"] = shares[-1]
        shares.append(np.log((own - first + 0.5) / (everyone / len(self.data.items) + 0.5)))
        columns["share so far"] = shares[-1]
        for window, shorter, longer in zip(_WINDOWS, shares, shares[1:], strict=False):
            columns[f"trend over {window} days"] = shorter - longer
        for name, place in (("age", first), ("days since the last sale", own - 1)):
            ago = (now - (keys.take(place, mode="clip") & _TICK_BITS)) / _TICKS_PER_SLOT
            columns[name] = np.where(own > first, np.log1p(ago.clip(min=0)), -1)
        return {name: column.astype(np.float32) for name, column in columns.items()}

    @cached_property
    def trending(self) -> Floats:
        """A score for each item that favours recent sales."""
        if not self.is_timed:
            return self.data.popularity
        sales = self._latest_sales
        return sales["share of the last 7 days"] + sales["share of the last 21 days"]

    @cached_property
    def profile(self) -> Columns:
        """What does not depend on the time of the request."""
        data, users = self.data, self.data.popularity
        columns = {"popularity": np.log((users + 1) / (users.mean() + 1))}
        if data.has_ratings:
            columns["usual rating"] = data.biases.items
        size = _ROWS_PER_CHUNK * len(data.users) // len(data) + 1
        blocks = map_chunks(self._totals, len(data.users), size, "Describing items")
        for name in blocks[0]:
            total, count = reduce(np.add, (block[name] for block in blocks))
            # Shrunk towards the mean of all items.
            means = (total + _PRIOR * total.sum() / max(count.sum(), 1)) / (count + _PRIOR)
            if name != "price" or count.any():
                columns[name] = np.log(means + 1e-3) if name.startswith(_RATES) else means
        return {name: column.astype(np.float32) for name, column in columns.items()}

    def _totals(self, start: int, stop: int) -> dict[str, Any]:
        """For a range of users: each item's sum of some quantities, and their count."""
        data, totals = self.data, {}

        def add(name: str, items: np.ndarray, sums: np.ndarray, counts: Any = None) -> None:
            totals[name] = np.stack(
                [np.bincount(items, x, len(data.items)) for x in (sums, counts)]
            )

        rows = slice(*np.searchsorted(self.users, np.array([start, stop], np.int32)))
        if (prices := data.interest.price) is not None:
            known = prices[rows] > 0
            add("price", data.interest.item[rows][known], np.log(prices[rows][known]))
        if not data.has_order:
            return totals
        indptr, items, times, _ = data.sequences
        history = data.history.block(start, stop)
        indptr, items = indptr[start : stop + 1] - indptr[start], items[rows]
        users = self.users[rows] - start
        places = np.arange(len(items)) - indptr[users]
        add("share at the end of histories", items, places == np.diff(indptr)[users] - 1)
        add("usual place in histories", items, np.log1p(places))
        slots = places.astype(np.float64) if times is None else times[rows] / self.slot
        pairs = dict(zip(PAIR_COLUMNS, pair_table(history, indptr, items, slots).T, strict=True))
        owned, again = history.indices, pairs["visits"] > 1
        spans = (pairs["days since first"] - pairs["days since last"])[again]
        add("repeat rate", owned, pairs["visits"] - 1, pairs["visits since first"])
        add("share who come back", owned, again)
        add("usual gap", owned[again], np.log1p(spans / (pairs["visits"][again] - 1)))
        return totals

    def context_lifts(self, items: Codes, context: Codes | None) -> Columns:
        """For each factor, how much more often than usual the items are chosen in its value."""
        columns: Columns = dict.fromkeys(self.data.context, np.zeros(1))
        for factor, (name, values) in enumerate(self.data.context.items()):
            keys, shares = self._contexts[factor]
            if context is None:
                continue
            value = np.where(context[:, [factor]] < len(values), context[:, [factor]], -1)
            wanted = pair_keys(items, value.clip(min=0))
            count = np.searchsorted(keys, wanted, "right") - np.searchsorted(keys, wanted)
            expected = np.diff(self.timeline.starts)[items] * shares[value]
            columns[name] = np.log((count + _PRIOR) / (expected + _PRIOR)) * (value >= 0)
        return columns

    @cached_property
    def _contexts(self) -> list[tuple[np.ndarray, Doubles]]:
        rows, factors = self.data.interest, []
        assert rows.context is not None
        for values, names in zip(rows.context.T, self.data.context.values(), strict=True):
            shares = np.bincount(values[values >= 0], minlength=len(names) + 1) / max(len(rows), 1)
            factors.append((np.sort(pair_keys(rows.item, values)), shares))
        return factors
