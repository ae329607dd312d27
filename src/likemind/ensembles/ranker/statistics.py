"""What a ranker knows of each item from the training rows: its sales over time, and its habits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Indices
from likemind._core.keys import pair_keys
from likemind._core.sparse import row_starts
from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.ensembles.ranker.kernels import PAIR_COLUMNS, pair_table

Columns = dict[str, np.ndarray]  # by the feature's name
_FEWEST_SLOTS = 128
_TICKS_PER_SLOT, _LAST_TICK = 4096, 2**31 - 1
_WINDOWS = (2, 7, 21, 63)  # in slots
_PRIOR = 5  # the observations that an overall mean counts for


def slot_seconds(data: Dataset) -> float:
    """What features call a day: a real one, unless the data spans few."""
    return min(SECONDS_PER_DAY, max(data.end_time - data.start_time, 1) / _FEWEST_SLOTS)


@dataclass(frozen=True, eq=False)
class ItemStatistics:
    """Everything is derived from `data`, so nothing of it is saved."""

    data: Dataset
    slot: float  # in seconds

    @cached_property
    def users(self) -> Codes:
        """The user of each event of `data.sequences`."""
        return self.data.interest.user

    @cached_property
    def slots(self) -> Doubles | None:
        """When each event happened. Sessions without times are taken to have come in order."""
        data, rows = self.data, self.data.rows
        if (times := data.sequences.times) is not None:
            return data.clipped_times(times) / self.slot
        if rows.session is None or not data.ordered:
            return None
        arrivals = np.argsort(rows.arrival_order())[data.sequences.positions]
        return np.asarray(arrivals * (_FEWEST_SLOTS / len(data)), np.float64)

    @cached_property
    def moments(self) -> tuple[Indices, Indices]:
        """Where each item's events begin, and their positions in the sequences, oldest first."""
        items = self.data.sequences.items
        order = np.argsort(pair_keys(items, self._event_ticks), kind="stable").astype(np.uint32)
        return row_starts(items[order], len(self.data.items)), order

    def _ticks(self, slots: Doubles) -> np.ndarray:
        start = self.data.start_time / self.slot
        return ((slots - start) * _TICKS_PER_SLOT).clip(0, _LAST_TICK).astype(np.int64)

    @cached_property
    def _event_ticks(self) -> np.ndarray:
        slots = self.slots
        return np.zeros(len(self.users), np.int64) if slots is None else self._ticks(slots)

    @cached_property
    def _timeline(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted keys of item and tick, and the sorted ticks."""
        keys = pair_keys(self.data.sequences.items, self._event_ticks)[self.moments[1]]
        return keys, np.sort(self._event_ticks)

    def sales(self, items: Codes, times: Doubles | None) -> Columns:
        """The sales of a row of items before each time, or by default up to the data's end."""
        if self.slots is None:
            return {}
        if times is None or self.data.rows.time is None or (times >= self.data.end_time).all():
            return {name: column[items] for name, column in self._latest_sales.items()}
        end = self._timeline[1][-1] + 1
        ticks = np.where(times >= self.data.end_time, end, self._ticks(times / self.slot))
        return self._sales_before(items, ticks[:, None])

    @cached_property
    def _latest_sales(self) -> Columns:
        return self._sales_before(np.arange(len(self.data.items)), self._timeline[1][-1:] + 1)

    def _sales_before(self, items: np.ndarray, now: np.ndarray) -> Columns:
        (keys, ticks), first = self._timeline, self.moments[0][items].astype(np.intp)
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
            ago = (now - (keys.take(place, mode="clip") & _LAST_TICK)) / _TICKS_PER_SLOT
            columns[name] = np.where(own > first, np.log1p(ago.clip(min=0)), -1)
        return {name: column.astype(np.float32) for name, column in columns.items()}

    @cached_property
    def trending(self) -> Floats:
        """A score for each item that favours recent sales."""
        if self.slots is None:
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
        if (prices := data.interest.price) is not None and (known := prices > 0).any():
            columns["price"] = self._means(data.interest.item[known], np.log(prices[known]))
        if data.has_order:
            indptr, items, times, _ = data.sequences
            places = np.arange(len(items)) - indptr[self.users]
            ends = places == np.diff(indptr)[self.users] - 1
            columns["share at the end of histories"] = np.log(self._means(items, ends) + 1e-3)
            columns["usual place in histories"] = self._means(items, np.log1p(places))
            slots = places.astype(np.float64) if times is None else times / self.slot
            pairs = dict(
                zip(PAIR_COLUMNS, pair_table(data.history, indptr, items, slots).T, strict=True)
            )
            owned, again = data.history.indices, pairs["visits"] > 1
            spans = (pairs["days since first"] - pairs["days since last"])[again]
            gaps = np.log1p(spans / (pairs["visits"][again] - 1))
            rates = self._means(owned, pairs["visits"] - 1, pairs["visits since first"])
            columns["repeat rate"] = np.log(rates + 1e-3)
            columns["share who come back"] = np.log(self._means(owned, again) + 1e-3)
            columns["usual gap"] = self._means(owned[again], gaps)
        return {name: column.astype(np.float32) for name, column in columns.items()}

    def _means(self, items: np.ndarray, sums: np.ndarray, counts: Floats | None = None) -> Doubles:
        """By item, shrunk towards the mean of all."""
        total, count = (np.bincount(items, each, len(self.data.items)) for each in (sums, counts))
        means: Doubles = (total + _PRIOR * total.sum() / max(count.sum(), 1)) / (count + _PRIOR)
        return means

    def context_lifts(self, items: Codes, context: Codes | None) -> Columns:
        """For each factor, how much more often than usual the items are chosen in its value."""
        columns = {}
        for factor, (name, values) in enumerate(self.data.context.items()):
            keys, shares = self._contexts[factor]
            value = np.full((len(items), 1), -1) if context is None else context[:, [factor]]
            value = np.where(value < len(values), value, -1)
            wanted = pair_keys(items, value.clip(min=0))
            count = np.searchsorted(keys, wanted, "right") - np.searchsorted(keys, wanted)
            expected = np.diff(self.moments[0])[items] * shares[value]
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
