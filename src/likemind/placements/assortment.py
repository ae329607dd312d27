"""What a shop has on offer now: what sells, what is new, and what no list should show."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Doubles, Floats, Mask
from likemind._core.words import name_key
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.data.histories import Histories
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.data.interactions import Interactions
from likemind.pipeline.scorer import Ranking
from likemind.placements.products import find_categories, find_fees, find_variants

_TREND_DAYS, _USUAL_DAYS = 7, 60  # half-lives; a week evens out the weekdays
_NEW_DAYS = 30
_SILENT_DAYS = 60  # after which any item has stopped selling
_SHORT_SILENCE, _MISSED_SALES = 14, 10  # a steady seller has stopped sooner
_REBUY_DAYS = 60  # after which a purchase counts a quarter, as a sign of the next
_MOST_UNSOLD = 0.1  # of the catalogue: more items without events are old stock, not arrivals
_FULL_CATALOGUE = 0.99  # a table that lists more of the sold items has dropped the others
_LAUNCH_COLUMNS = frozenset(
    [
        "createdat",
        "created",
        "publishedat",
        "published",
        "releasedate",
        "launchdate",
        "dateadded",
        "addedat",
    ]
)


class Offer(NamedTuple):
    """By item code."""

    goods: Mask  # all but fees
    selling: Mask  # goods that have not stopped selling
    products: Codes  # the same for a product's variants
    kinds: Codes  # the same for items that would look alike in a list

    @staticmethod
    def of(items: Entities, is_shop: bool) -> "Offer":
        if not is_shop:
            every, own = np.ones(len(items), np.bool_), np.arange(len(items), dtype=np.int32)
            return Offer(every, every, own, own)
        goods = ~find_fees(items)
        return Offer(goods, goods, *find_variants(items))

    def followed_by(self, new: "Offer") -> "Offer":
        first = np.int32(len(self.goods))
        new = new._replace(products=new.products + first, kinds=new.kinds + first)
        return Offer._make(map(np.concatenate, zip(self, new, strict=True)))


def is_shop(data: Dataset) -> bool:
    """Whether the data records sales. Films and bare sequences have no fees, stock or variants."""
    rows = data.rows
    sold = any(column is not None for column in (rows.basket, rows.quantity, rows.price))
    return not data.is_rating_table and (sold or bool({"purchase", "cart"} & {*data.event_types}))


@dataclass(frozen=True, eq=False)
class Assortment:
    """Facts about the items, as of the end of the data."""

    data: Dataset

    @cached_property
    def offer(self) -> Offer:
        offer = Offer.of(self.data.items, is_shop(self.data))
        return offer._replace(selling=offer.goods & ~self.stopped)

    @cached_property
    def has_variants(self) -> bool:
        return bool((self.offer.kinds != np.arange(len(self.data.items))).any())

    @cached_property
    def categories(self) -> Codes | None:
        return find_categories(self.data.items) if is_shop(self.data) else None

    @cached_property
    def stopped(self) -> Mask:
        """The items that sold once, and have been silent for too long to be still on sale."""
        data, (items, ages) = self.data, self._events
        if not is_shop(data):
            return np.zeros(len(data.items), np.bool_)
        first, last = self._first_and_last
        # The shop's own events are the clock, so a holiday or a quiet shop stops nothing.
        ages = np.sort(ages)
        since, during = np.searchsorted(ages, last), np.searchsorted(ages, first, "right")
        counts = np.bincount(items, minlength=len(data.items))
        missed = (counts - 1) * since / np.maximum(during - since, 1)
        long_silent = (last > _SILENT_DAYS) & (since > np.count_nonzero(counts))
        stopped: Mask = long_silent | ((last > _SHORT_SILENCE) & (missed > _MISSED_SALES))
        if data.items.listed[counts > 0].mean() > _FULL_CATALOGUE:
            stopped |= ~data.items.listed
        return stopped & (counts > 0)

    @cached_property
    def trending(self) -> Ranking:
        """Recent users, times the square root of their growth. Without times, all users."""
        recent, usual = self._users(_TREND_DAYS), self._users(_USUAL_DAYS)
        # A pseudo-count of five users keeps a jump from one to three from being a trend.
        growth = (recent + 5) / (usual * recent.sum() / max(usual.sum(), 1e-9) + 5)
        return self._ranking(recent * np.sqrt(growth))

    @cached_property
    def newest(self) -> Ranking:
        """The last month's arrivals by their recent users, then the others, latest first."""
        data, ages = self.data, self._launch_ages()
        if data.rows.time is None and not ages.any():
            arrival = data.rows.arrival if data.rows.arrival is not None else 0
            ages = np.zeros(len(data.items))
            np.maximum.at(ages, data.rows.item, len(data) + _NEW_DAYS - arrival)
        # In a short log, everything was first seen in the last month.
        window = min(_NEW_DAYS, float(ages[np.isfinite(ages)].max(initial=0)) / 4)
        return self._ranking(np.where(ages <= window, 1 + self.trending.scores, 1 / (1 + ages)))

    def purchases(self, histories: Histories) -> tuple[Interactions, Doubles]:
        """The purchases that still stand, and what each says of the next."""
        data = self.data
        rows = histories.rows.take(np.sort(histories.sequences.positions))
        has_orders = "purchase" in data.event_types or not (
            data.event_types or data.is_rating_table
        )
        if rows.event is not None and has_orders:
            rows = rows.take(
                np.isin(histories.event_types, ["purchase", "interaction"])[rows.event]
            )
        if data.rows.time is None or rows.time is None:  # live events always have times
            return rows, np.ones(len(rows))
        days = np.maximum(data.end_time - rows.time, 0) / SECONDS_PER_DAY
        return rows, 1 / (1 + days / _REBUY_DAYS) ** 2

    @property
    def notes(self) -> list[str]:
        offer, notes = self.offer, []
        if fees := self.data.items.titles.filter(~offer.goods).unique().sort().to_list():
            more = f" and {len(fees) - 20:,} more" * (len(fees) > 20)
            notes.append(f"Placements leave out these fees: {', '.join(fees[:20])}{more}.")
        if stopped := np.count_nonzero(self.stopped):
            notes.append(f"Items that have stopped selling come last: {stopped:,} of them.")
        if variants := np.count_nonzero(np.bincount(offer.kinds) > 1):
            notes.append(f"Variants take one slot in a list, in {variants:,} groups of items.")
        return notes

    def _ranking(self, scores: Doubles | Floats) -> Ranking:
        order = np.lexsort([self.data.popularity_rank, -scores, self.stopped])
        return Ranking(order.astype(np.int32), scores.astype(np.float32))

    @cached_property
    def _events(self) -> tuple[Codes, Doubles]:
        """Each event of interest: its item, and its age in days."""
        data, rows = self.data, self.data.interest
        if rows.time is None:
            return rows.item, np.zeros(len(rows))
        return rows.item, (data.end_time - data.clipped_times(rows.time)) / SECONDS_PER_DAY

    @cached_property
    def _first_and_last(self) -> tuple[Doubles, Doubles]:
        """The ages of each item's first and last event. Without any, 0 and infinity."""
        first, last = np.zeros(len(self.data.items)), np.full(len(self.data.items), np.inf)
        np.maximum.at(first, *self._events)
        np.minimum.at(last, *self._events)
        return first, last

    def _users(self, half_life: float) -> Doubles:
        """Each user counts once for an item, by their latest event, so nobody makes a trend."""
        items, ages = (each[self.data.interest.pair_starts[1:] - 1] for each in self._events)
        return np.bincount(items, 0.5 ** (ages / half_life), len(self.data.items)).astype(float)

    def _launch_ages(self) -> Doubles:
        """In days: from the catalogue's date where it has one, else from the first event."""
        ages, unsold = self._first_and_last[0], self.data.popularity == 0
        if unsold.mean() > _MOST_UNSOLD and np.count_nonzero(unsold) > 100:
            ages = np.where(unsold, np.inf, ages)
        for column in self.data.items.attributes:
            if name_key(column.name) in _LAUNCH_COLUMNS and column.dtype == pl.String:
                dates = column.str.head(10).str.to_date("%Y-%m-%d", strict=False)
                if dates.count():
                    days = dates.cast(pl.Float64).to_numpy()
                    now = self.data.end_time / SECONDS_PER_DAY or np.nanmax(days)
                    return np.where(np.isnan(days), ages, (now - days).clip(0))
        return ages
