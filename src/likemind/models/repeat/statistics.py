"""From a log of purchases to each pair's habits and each item's norms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import hstack

from likemind._core.arrays import Doubles, Floats, Mask, Positions
from likemind._core.keys import pair_keys
from likemind._core.sparse import Sparse, row_starts
from likemind.data.categories import item_categories
from likemind.data.entities import Entities
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.data.interactions import Interactions
from likemind.models.repeat.statistics_kernels import (
    ITEM_PRIOR,
    Habits,
    ItemNorms,
    Purchases,
    blank_habits,
    count_habits,
    pooled,
)

_LIKELIEST, _OTHERS_STRIDE = 40, 20  # of each user's pairs
_GREATEST_AGE = 2**31 - 1


@dataclass(frozen=True)
class Clock:
    slot_seconds: float  # a day, unless the data is short
    period_slots: float  # the length of "the coming period"

    def slots(self, times: Doubles) -> Positions:
        return np.floor(times / self.slot_seconds).astype(np.intp)

    def days(self, slots: Positions) -> Positions:
        return np.floor(slots * self.slot_seconds / SECONDS_PER_DAY).astype(np.intp)

    def in_words(self, slots: float) -> str:
        days = slots * self.slot_seconds / SECONDS_PER_DAY
        number = f"{days:,.0f}" if days >= 10 else f"{round(days, 3):.2g}"
        return "1 day" if number == "1" else f"{number} days"

    @cached_property
    def weekday_lifts(self) -> Doubles:
        """For each of the next 7 days, its weekday's share of the period against an even one."""
        days = max(round(self.period_slots * self.slot_seconds / SECONDS_PER_DAY), 1)
        return (days // 7 + (np.arange(7) < days % 7)) * 7 / days - 1


def measure_habits(rows: Interactions, now: Doubles, clock: Clock) -> tuple[Habits, Floats]:
    """The habits of each pair and the traits of each user, from sorted purchases.

    `now` is, for each user, the time at which the coming period starts.
    """
    assert rows.time is not None
    slots, today = clock.slots(rows.time), clock.slots(now)
    distinct = _begins_run(slots)
    distinct[rows.pair_starts[:-1]] = True
    users, items, slots = rows.user[distinct], rows.item[distinct], slots[distinct]
    ages = np.minimum(np.maximum(today[users] - slots, 0), _GREATEST_AGE)
    lifts = clock.weekday_lifts[(clock.days(slots) - clock.days(today)[users] - 1) % 7]
    visits = np.sort(pair_keys(users, ages))
    visits = visits[_begins_run(visits)]
    habits = blank_habits(len(rows.pair_starts) - 1)
    traits = count_habits(
        Purchases(row_starts(users, len(now)), items, slots, ages, lifts),
        row_starts((visits >> 32).astype(np.int32), len(now)),
        visits & 0xFFFFFFFF,
        clock.period_slots,
        habits,
    )
    return habits, traits


def _begins_run(values: np.ndarray) -> Mask:
    begins = np.ones(len(values), np.bool_)
    begins[1:] = values[1:] != values[:-1]
    return begins


def instructive_pairs(habits: Habits, most: int) -> Positions:
    """At most `most` pairs to learn from: mainly those that could reach the top of a list."""
    chosen = np.ones(len(habits.user), np.bool_)
    sizes = np.bincount(habits.user)
    ends, places = np.cumsum(sizes), np.arange(sizes.max(initial=0))
    kept = (places < _LIKELIEST) | (places % _OTHERS_STRIDE == 0)
    for size, end in zip(sizes[sizes > _LIKELIEST], ends[sizes > _LIKELIEST], strict=True):
        own = slice(end - size, end)
        chosen[own][np.argsort(-habits.faded_counts[-2, own], kind="stable")] = kept[:size]
    pairs = np.flatnonzero(chosen)
    return pairs[:: len(pairs) // most + 1].copy()


def item_pools(items: Entities) -> Sparse:
    """Items x their categories. The items without any share a last one."""
    known = item_categories(items) if items.category_column else Sparse.empty(len(items), 0)
    return Sparse.from_scipy(hstack([known.to_scipy(), known.lengths()[:, None] == 0]))


def item_norms(habits: Habits, pools: Sparse) -> ItemNorms:
    """Each item's means, pooled with those of its categories, and these with all items'."""
    items, members = habits.item.astype(np.intp), pools.to_scipy()

    def by_item(values: np.ndarray | None) -> Doubles:
        return np.bincount(items, values, pools.height).astype(np.float64)

    def mean(sums: Doubles, counts: Doubles) -> Doubles:
        overall = (sums.sum() + 1) / (counts.sum() + 2)
        by_pool = pooled(sums @ members, counts @ members, overall, ITEM_PRIOR)
        means: Doubles = pooled(sums, counts, members @ by_pool / pools.lengths(), ITEM_PRIOR)
        return means

    buyers, purchases = by_item(None), by_item(habits.times_bought)
    gaps = purchases - buyers
    return ItemNorms(
        log_gap=mean(by_item(habits.log_gap_sums), gaps),
        log_gap_square=mean(by_item(habits.log_gap_squares), gaps),
        repeat_rate=mean(gaps, by_item(habits.visits_since_first)),
        repeaters=mean(by_item(habits.times_bought > 1), buyers),
        trends=np.array([mean(by_item(faded), purchases) for faded in habits.faded_counts]),
        buyers=buyers,
    )
