"""How often, how lately and how regularly each user has bought each item.

Time is counted in slots. Purchases of an item within one slot count once, a slot with any
purchase is one of the user's visits, and an age is a number of slots before the user's present.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import hstack

from likemind._core.arrays import Codes, Doubles, Floats, Indices, Mask, Positions
from likemind._core.compiler import inline, kernel
from likemind._core.keys import pair_keys
from likemind._core.sparse import Sparse, row_starts
from likemind.data.categories import item_categories
from likemind.data.entities import Entities
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.data.interactions import Interactions

HALF_LIVES = (0.125, 0.5, 2.0, 6.0)  # in periods
ITEM_PRIOR, PAIR_PRIOR = 10.0, 2.0  # how many observations the wider pool counts for
_RECENT_VISITS, _RECENT_PERIODS = 4, 3
_LEAST_VARIANCE = 0.05
_USER_FEATURES = 4 + len(HALF_LIVES)
_FEATURES = 24 + 2 * len(HALF_LIVES) + _RECENT_VISITS + _RECENT_PERIODS + _USER_FEATURES
_LIKELIEST, _OTHERS_STRIDE = 40, 20  # of each user's pairs
_GREATEST_AGE = 2**31 - 1


class Purchases(NamedTuple):
    """Sorted by user, item and time, with one entry for each slot of a pair."""

    starts: Indices  # by user
    items: Codes
    slots: Positions
    ages: Positions
    weekday_lifts: Doubles  # above 0 on a weekday that the coming period has more often than most


class PairStatistics(NamedTuple):
    """A value for each user-item pair."""

    user: Codes
    item: Codes
    times_bought: Codes
    slots_since_first: Codes
    slots_since_last: Codes
    visits_since_first: Codes
    visits_since_last: Codes
    log_gap_sums: Doubles
    log_gap_squares: Doubles
    weekday_lift: Doubles
    decayed_counts: Doubles  # a row for each half-life
    recent_counts: Codes  # a row for each of the last few visits, then periods


class ItemStatistics(NamedTuple):
    """Means over each item's buyers, shrunk towards its categories'."""

    log_gap: Doubles
    log_gap_square: Doubles
    repeat_rate: Doubles  # purchases for each visit after the first purchase
    repeaters: Doubles  # the share of its buyers who came back
    trends: Doubles  # a row for each half-life: how much of its sales are recent
    buyers: Doubles


def pooled(total: Any, count: Any, prior: Any, weight: float) -> Any:
    """A mean that has `weight` more observations of `prior`. Of numbers or arrays."""
    return (total + weight * prior) / (count + weight)


_pooled = inline(pooled)


@kernel
def _count_pairs(
    purchases: Purchases,
    visit_starts: Indices,
    visit_ages: Positions,
    period: float,
    out: PairStatistics,
) -> Floats:
    """Fill `out`, which holds zeros. Each user's `visit_ages` rise.

    Returns each user's features: the logs of their visits, plain and decayed, of their absence,
    and of their numbers of items and purchases.
    """
    starts, items, slots, ages, lifts = purchases
    user_features = np.zeros((len(starts) - 1, _USER_FEATURES), np.float32)
    pair = -1
    for user in range(len(user_features)):
        first, end, first_pair = np.int64(starts[user]), np.int64(starts[user + 1]), pair + 1
        if first == end:
            continue
        visits = visit_ages[visit_starts[user] : visit_starts[user + 1]]
        decay = np.empty((len(HALF_LIVES), len(visits)))
        for life in range(len(HALF_LIVES)):
            for visit in range(len(visits)):
                decay[life, visit] = np.exp2(-visits[visit] / (HALF_LIVES[life] * period))
            user_features[user, 1 + life] = np.log1p(decay[life].sum())
        for row in range(first, end):
            age = ages[row]
            visit = np.searchsorted(visits, age)
            if row == first or items[row] != items[row - 1]:
                pair += 1
                out.user[pair], out.item[pair] = user, items[row]
                out.slots_since_first[pair], out.visits_since_first[pair] = age, visit
            else:
                log_gap = np.log(slots[row] - slots[row - 1])
                out.log_gap_sums[pair] += log_gap
                out.log_gap_squares[pair] += log_gap**2
            out.slots_since_last[pair], out.visits_since_last[pair] = age, visit
            out.times_bought[pair] += 1
            out.weekday_lift[pair] += lifts[row]
            for life in range(len(HALF_LIVES)):
                out.decayed_counts[life, pair] += decay[life, visit]
            if visit < _RECENT_VISITS:
                out.recent_counts[visit, pair] += 1
            for back in range(_RECENT_PERIODS):
                if back * period <= age < (back + 1) * period:
                    out.recent_counts[_RECENT_VISITS + back, pair] += 1
        usual_lift = _pooled(lifts[first:end].sum(), end - first, 0.0, PAIR_PRIOR)
        for own in range(first_pair, pair + 1):
            total = out.weekday_lift[own]
            out.weekday_lift[own] = _pooled(total, out.times_bought[own], usual_lift, PAIR_PRIOR)
        user_features[user, 0], user_features[user, -3] = np.log1p(len(visits)), np.log1p(visits[0])
        user_features[user, -2] = np.log1p(pair + 1 - first_pair)
        user_features[user, -1] = np.log1p(end - first)
    return user_features


@kernel
def usual_log_gap(
    stats: PairStatistics, pair: int, item_stats: ItemStatistics
) -> tuple[float, float]:
    """The mean and spread of a pair's log interval, pooled with the item's."""
    item, gaps = stats.item[pair], stats.times_bought[pair] - 1
    mean = _pooled(stats.log_gap_sums[pair], gaps, item_stats.log_gap[item], PAIR_PRIOR)
    square = _pooled(stats.log_gap_squares[pair], gaps, item_stats.log_gap_square[item], PAIR_PRIOR)
    return mean, np.sqrt(max(square - mean**2, _LEAST_VARIANCE))


@inline
def _log_normal_tail(z: float) -> float:
    """The log of the chance that a standard normal value is above z."""
    if z < 30:
        return math.log(math.erfc(z / math.sqrt(2)) / 2)
    # The chance itself would soon underflow.
    return math.log((1 - 1 / z**2 + 3 / z**4) / (z * math.sqrt(2 * math.pi))) - z**2 / 2


@kernel
def due_probability(mean: float, spread: float, elapsed: float, period: float) -> float:
    """The chance that a log-normal interval, open for `elapsed`, ends within `period` more."""
    open_now = _log_normal_tail((math.log(elapsed + 0.5) - mean) / spread)
    open_later = _log_normal_tail((math.log(elapsed + period + 0.5) - mean) / spread)
    return -math.expm1(open_later - open_now)


@inline
def _put(column: Floats, place: int, values: tuple[float, ...]) -> int:
    for step in range(len(values)):
        column[place + step] = values[step]
    return place + len(values)


@kernel
def pair_features(
    stats: PairStatistics,
    user_features: Floats,
    pairs: Positions,
    item_stats: ItemStatistics,
    period: float,
) -> Floats:
    """A row for each of these pairs."""
    features = np.empty((len(pairs), _FEATURES), np.float32)
    for place in range(len(pairs)):
        row, pair = features[place], pairs[place]
        item, gaps = stats.item[pair], stats.times_bought[pair] - 1.0
        since_first, since_last = stats.slots_since_first[pair], stats.slots_since_last[pair]
        visits = stats.visits_since_first[pair]
        skipped = np.log(stats.visits_since_last[pair] + 1.0)
        frequency, elapsed = np.log(gaps + 1), np.log(since_last + 1.0)
        mean, spread = usual_log_gap(stats, pair, item_stats)
        due, overdue = due_probability(mean, spread, float(since_last), period), elapsed - mean
        rate = _pooled(gaps, visits, item_stats.repeat_rate[item], ITEM_PRIOR)
        repeaters = np.log(item_stats.repeaters[item])

        at = _put(row, 0, (frequency, frequency**2, min(gaps, 1.0), np.log(rate)))
        for life in range(len(HALF_LIVES)):
            at = _put(row, at, (np.log(stats.decayed_counts[life, pair] + 0.1),))
        at = _put(row, at, (elapsed, elapsed**2, skipped, skipped**2))
        at = _put(row, at, (elapsed * frequency, skipped * frequency))
        for recent in range(_RECENT_VISITS + _RECENT_PERIODS):
            count = stats.recent_counts[recent, pair]
            at = _put(row, at, (np.log(count + 1.0) if count else 0.0,))
        at = _put(row, at, (np.log(visits + 1.0), np.log(since_first + 1.0)))
        at = _put(row, at, (np.log(since_first - since_last + 1.0), mean, spread, due))
        at = _put(row, at, (due * frequency, abs(overdue), max(overdue, 0.0) * frequency))
        at = _put(row, at, (stats.weekday_lift[pair], np.log(item_stats.repeat_rate[item])))
        at = _put(row, at, (repeaters, repeaters * frequency))
        for life in range(len(HALF_LIVES)):
            at = _put(row, at, (np.log(item_stats.trends[life, item]),))
        at = _put(row, at, (np.log(item_stats.buyers[item] + 1),))
        for feature in range(_USER_FEATURES):
            row[at + feature] = user_features[stats.user[pair], feature]
    return features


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


def pair_statistics(
    rows: Interactions, now: Doubles, clock: Clock
) -> tuple[PairStatistics, Floats]:
    """The statistics of each pair and the features of each user, from sorted purchases.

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
    size = len(rows.pair_starts) - 1
    stats = PairStatistics._make([
        *np.zeros((7, size), np.int32), *np.zeros((3, size)), np.zeros((len(HALF_LIVES), size)),
        np.zeros((_RECENT_VISITS + _RECENT_PERIODS, size), np.int32),
    ])  # fmt: skip
    user_features = _count_pairs(
        Purchases(row_starts(users, len(now)), items, slots, ages, lifts),
        row_starts((visits >> 32).astype(np.int32), len(now)),
        visits & 0xFFFFFFFF,
        clock.period_slots,
        stats,
    )
    return stats, user_features


def _begins_run(values: np.ndarray) -> Mask:
    begins = np.ones(len(values), np.bool_)
    begins[1:] = values[1:] != values[:-1]
    return begins


def training_pairs(stats: PairStatistics, most: int) -> Positions:
    """At most `most` pairs to learn from: mainly those that could reach the top of a list."""
    chosen = np.ones(len(stats.user), np.bool_)
    sizes = np.bincount(stats.user)
    ends, places = np.cumsum(sizes), np.arange(sizes.max(initial=0))
    kept = (places < _LIKELIEST) | (places % _OTHERS_STRIDE == 0)
    for size, end in zip(sizes[sizes > _LIKELIEST], ends[sizes > _LIKELIEST], strict=True):
        own = slice(end - size, end)
        chosen[own][np.argsort(-stats.decayed_counts[-2, own], kind="stable")] = kept[:size]
    pairs = np.flatnonzero(chosen)
    return pairs[:: len(pairs) // most + 1].copy()


def item_pools(items: Entities) -> Sparse:
    """Items x their categories. The items without any share a last one."""
    known = item_categories(items) if items.category_column else Sparse.empty(len(items), 0)
    return Sparse.from_scipy(hstack([known.to_scipy(), known.lengths()[:, None] == 0]))


def item_statistics(stats: PairStatistics, pools: Sparse) -> ItemStatistics:
    """Each item's means, pooled with those of its categories, and these with all items'."""
    items, members = stats.item.astype(np.intp), pools.to_scipy()

    def by_item(values: np.ndarray | None) -> Doubles:
        return np.bincount(items, values, pools.height).astype(np.float64)

    def mean(sums: Doubles, counts: Doubles) -> Doubles:
        overall = (sums.sum() + 1) / (counts.sum() + 2)
        by_pool = pooled(sums @ members, counts @ members, overall, ITEM_PRIOR)
        means: Doubles = pooled(sums, counts, members @ by_pool / pools.lengths(), ITEM_PRIOR)
        return means

    buyers, purchases = by_item(None), by_item(stats.times_bought)
    gaps = purchases - buyers
    return ItemStatistics(
        log_gap=mean(by_item(stats.log_gap_sums), gaps),
        log_gap_square=mean(by_item(stats.log_gap_squares), gaps),
        repeat_rate=mean(gaps, by_item(stats.visits_since_first)),
        repeaters=mean(by_item(stats.times_bought > 1), buyers),
        trends=np.array([mean(by_item(decayed), purchases) for decayed in stats.decayed_counts]),
        buyers=buyers,
    )
