"""How often, how lately and how regularly each user has bought each item.

Time is counted in slots, which are days unless the data is short. Purchases of an item within one
slot count once, and a slot with any purchase is one of the user's visits.
"""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.special import log_ndtr

from likemind.data.implicit import SECONDS_PER_DAY
from likemind.data.interactions import Interactions
from likemind.kernels.arrays import Codes, Doubles, Floats
from likemind.kernels.keys import pair_keys

HALF_LIVES = (0.125, 0.5, 2.0, 6.0)  # in periods
_RECENT_VISITS, _RECENT_PERIODS = 4, 3
_ITEM_PRIOR, _PAIR_PRIOR = 10.0, 2.0  # how many observations the wider pool counts for
_LEAST_SPREAD = 0.05
_LIKELIEST, _OTHERS_STRIDE = 40, 20  # of each user's pairs


@dataclass(frozen=True)
class Clock:
    slot_seconds: float
    period_slots: float  # the length of "the coming period"

    def slots(self, times: Doubles) -> np.ndarray:
        slots: np.ndarray = np.floor(times / self.slot_seconds).astype(np.int64)
        return slots

    def weekdays(self, slots: np.ndarray) -> np.ndarray:
        days: np.ndarray = slots * self.slot_seconds // SECONDS_PER_DAY
        return days.astype(np.int64) % 7


@dataclass(frozen=True, eq=False)
class Habits:
    """A value for each user-item pair, except where a field says "by user"."""

    user: Codes
    item: Codes
    count: Doubles
    faded_counts: list[Doubles]  # one for each half-life
    recent_counts: list[Doubles]  # in each of the last few visits, then periods
    slots_since_first: Doubles
    slots_since_last: Doubles
    visits_since_last: Doubles
    visits_since_first: Doubles
    log_gap_sums: Doubles
    log_gap_squares: Doubles
    weekday_lift: Doubles  # above 0 if the coming period has the usual weekdays
    user_traits: Floats  # by user: logs of the visits, faded visits, absence and variety


def measure_habits(rows: Interactions, now: Doubles, clock: Clock) -> Habits:
    """From sorted purchases, and for each user the time at which the coming period starts."""
    assert rows.time is not None
    slots, today = clock.slots(rows.time), clock.slots(now)
    begins_pair = np.zeros(len(rows) + 1, np.bool_)
    begins_pair[rows.pair_starts] = True
    distinct = begins_pair[:-1] | (np.diff(slots, prepend=0) != 0)
    user, slots, begins_pair = rows.user[distinct], slots[distinct], begins_pair[:-1][distinct]
    pair, firsts = np.cumsum(begins_pair) - 1, np.flatnonzero(begins_pair)
    count = np.diff(firsts, append=len(pair))
    lasts, pair_user = firsts + count - 1, user[firsts]

    def by_pair(values: np.ndarray) -> Doubles:
        return np.bincount(pair, values, len(firsts)).astype(np.float64)

    ages = np.maximum(today[user] - slots, 0)
    log_gaps = np.log(np.where(begins_pair, 1, np.diff(slots, prepend=0)))
    visits, visit = np.unique(pair_keys(user, ages), return_inverse=True)
    visitor, visit_ages = visits >> 32, visits & 0xFFFFFFFF
    latest_visits = np.searchsorted(visitor, np.arange(len(now)))
    later_visits = (visit - latest_visits[user]).astype(np.float64)

    def by_user(users: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(users, values, len(now))

    def faded(slot_ages: np.ndarray) -> list[np.ndarray]:
        return [np.exp2(-slot_ages / (life * clock.period_slots)) for life in HALF_LIVES]

    traits = [
        by_user(visitor),
        *(by_user(visitor, weights) for weights in faded(visit_ages)),
        np.append(visit_ages, 0)[latest_visits] * (by_user(visitor) > 0),
        by_user(pair_user),
        by_user(user),
    ]
    # The share of purchases on the coming period's weekdays, against an even spread.
    days = max(round(clock.period_slots * clock.slot_seconds / SECONDS_PER_DAY), 1)
    days_ahead = (clock.weekdays(slots) - clock.weekdays(today)[user] - 1) % 7
    lift = (days // 7 + (days_ahead < days % 7)) * 7 / days - 1
    user_lift = by_user(user, lift) / (by_user(user) + _PAIR_PRIOR)
    return Habits(
        user=pair_user,
        item=rows.item[distinct][firsts],
        count=count.astype(np.float64),
        faded_counts=[by_pair(weights) for weights in faded(ages)],
        recent_counts=[
            *(by_pair(later_visits == back) for back in range(_RECENT_VISITS)),
            *(by_pair(ages // clock.period_slots == back) for back in range(_RECENT_PERIODS)),
        ],
        slots_since_first=ages[firsts].astype(np.float64),
        slots_since_last=ages[lasts].astype(np.float64),
        visits_since_last=later_visits[lasts],
        visits_since_first=later_visits[firsts],
        log_gap_sums=by_pair(log_gaps),
        log_gap_squares=by_pair(log_gaps**2),
        weekday_lift=_pooled(by_pair(lift), count, user_lift[pair_user], _PAIR_PRIOR),
        user_traits=np.log1p(np.column_stack(traits)).astype(np.float32),
    )


def likeliest_and_some(habits: Habits, most: int) -> Habits:
    """At most about `most` pairs to learn from: mainly those that could reach the top of a list."""
    order = np.lexsort((-habits.faded_counts[-2], habits.user))
    places = np.arange(len(order)) - np.searchsorted(habits.user, habits.user)
    chosen = np.sort(order[(places < _LIKELIEST) | (places % _OTHERS_STRIDE == 0)])
    chosen = chosen[:: len(chosen) // most + 1]
    by_pair = {
        name: [each[chosen] for each in value] if isinstance(value, list) else value[chosen]
        for name, value in vars(habits).items()
        if name != "user_traits"
    }
    return replace(habits, **cast(dict[str, Any], by_pair))


@dataclass(frozen=True, eq=False)
class ItemNorms:
    """What is usual for each item, pooled with its category and then with all items."""

    log_gap: Doubles
    log_gap_square: Doubles
    repeat_rate: Doubles  # purchases for each visit after the first purchase
    repeaters: Doubles  # the share of its buyers who came back
    trends: list[Doubles]  # how much of its sales are recent, for each half-life
    buyers: Doubles

    @staticmethod
    def measure(habits: Habits, categories: Codes) -> "ItemNorms":
        def mean(sums: np.ndarray, counts: np.ndarray) -> Doubles:
            sums, counts = (
                np.bincount(habits.item, each, len(categories)) for each in (sums, counts)
            )
            overall = (sums.sum() + 1) / (counts.sum() + 2)
            in_category = [np.bincount(categories, each) for each in (sums, counts)]
            by_category = _pooled(in_category[0], in_category[1], overall, _ITEM_PRIOR)
            return _pooled(sums, counts, by_category[categories], _ITEM_PRIOR)

        gaps, ones = habits.count - 1, np.ones_like(habits.count)
        return ItemNorms(
            mean(habits.log_gap_sums, gaps),
            mean(habits.log_gap_squares, gaps),
            mean(gaps, habits.visits_since_first),
            mean(np.minimum(gaps, 1), ones),
            [mean(faded, habits.count) for faded in habits.faded_counts],
            np.bincount(habits.item, ones, len(categories)).astype(np.float64),
        )


def usual_log_gaps(habits: Habits, norms: ItemNorms) -> tuple[Doubles, Doubles]:
    """The mean and spread of each pair's log interval, pooled with the item's."""
    gaps = habits.count - 1
    mean = _pooled(habits.log_gap_sums, gaps, norms.log_gap[habits.item], _PAIR_PRIOR)
    square = _pooled(habits.log_gap_squares, gaps, norms.log_gap_square[habits.item], _PAIR_PRIOR)
    return mean, np.sqrt(np.maximum(square - mean**2, _LEAST_SPREAD))


def due_chance(mean: Doubles, spread: Doubles, elapsed: Doubles, period: float) -> Doubles:
    """The chance that a log-normal interval, open for `elapsed`, ends within `period` more."""
    open_now, open_later = (
        log_ndtr((mean - np.log(time + 0.5)) / spread) for time in (elapsed, elapsed + period)
    )
    chance: Doubles = -np.expm1(open_later - open_now)
    return chance


def pair_features(habits: Habits, norms: ItemNorms, clock: Clock) -> Floats:
    """A row for each pair."""
    item, gaps = habits.item, habits.count - 1
    mean, spread = usual_log_gaps(habits, norms)
    elapsed, frequency = np.log1p(habits.slots_since_last), np.log(habits.count)
    overdue, repeated = elapsed - mean, np.minimum(gaps, 1)
    due = due_chance(mean, spread, habits.slots_since_last, clock.period_slots)
    skipped = np.log1p(habits.visits_since_last)
    rate = _pooled(gaps, habits.visits_since_first, norms.repeat_rate[item], _ITEM_PRIOR)
    columns = [
        *(frequency, frequency**2, repeated, np.log(rate)),
        *(np.log(faded + 0.1) for faded in habits.faded_counts),
        *(elapsed, elapsed**2, skipped, skipped**2, elapsed * frequency, skipped * frequency),
        *map(np.log1p, habits.recent_counts),
        *map(np.log1p, (habits.visits_since_first, habits.slots_since_first)),
        np.log1p(habits.slots_since_first - habits.slots_since_last),
        *(mean, spread, due, due * frequency, np.abs(overdue), np.maximum(overdue, 0) * frequency),
        habits.weekday_lift,
        *(np.log(norms.repeat_rate[item]), np.log(norms.repeaters[item])),
        np.log(norms.repeaters[item]) * frequency,
        *(np.log(trend[item]) for trend in norms.trends),
        np.log1p(norms.buyers[item]),
        *habits.user_traits[habits.user].T,
    ]
    return np.array(columns, np.float32).T


def _pooled(sums: np.ndarray, counts: np.ndarray, prior: Doubles | float, weight: float) -> Doubles:
    pooled: Doubles = (sums + weight * prior) / (counts + weight)
    return pooled
