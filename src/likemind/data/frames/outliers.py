"""Outliers that would stretch a scale: 9999, -1 or 10 among five stars, or a row dated 2099.

Counts, wide scales and sparse tails have far values too, so a value is an outlier only where the
others plainly end before it.
"""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likemind._core.arrays import Doubles, Mask, Positions
from likemind.data.implicit import SECONDS_PER_DAY

HIGHEST_USUAL_RATING = 10
_CODES_FOR_NONE = (255, *(10**digits - 1 for digits in range(2, 8)))  # with either sign
_USUAL_TOPS = (5, 10, 100)
_LEAST_RATINGS = 10  # to show where a scale ends
_FAR = 3  # times the size of the other ratings
_RARE = 0.01
LEAST_ROWS = 20  # to tell what is usual among them
_GAP_DAYS = (30, 365)  # a gap that cuts off stray dates is as long as the data, within these limits
_TIME_BINS = 2**16  # of 56 days at most, over all 10,000 years that a time may have


def bounds(values: NDArray[Any]) -> tuple[float, float]:
    """The lowest and the highest value that is not NaN. Without any, both are NaN."""
    low, high = (each.reduce(values, initial=np.nan) for each in (np.fmin, np.fmax))
    return float(low), float(high)


def rating_outliers(ratings: NDArray[Any]) -> NDArray[Any]:
    """The distinct values that lie off the scale of the others, in order."""
    low, high = bounds(ratings)
    if not (low < 0 or high > _USUAL_TOPS[0]):
        return ratings[:0]
    values, counts = np.unique(ratings[~np.isnan(ratings)], return_counts=True)
    outliers = _far_out(values, counts)
    if _minus_one_means_none(values[~outliers], counts[~outliers]):
        outliers |= values == -1
    outliers[~outliers] = _beyond_stars(values[~outliers], counts[~outliers])
    return values[outliers]


def time_span(times: Doubles) -> tuple[float, float]:
    """The first and the last time, without the few that a long gap cuts off from the rest."""
    first, last = float(times.min()), float(times.max())
    if last - first <= _GAP_DAYS[0] * SECONDS_PER_DAY:
        return first, last
    bins = min(int((last - first) / SECONDS_PER_DAY), _TIME_BINS)
    counts, edges = np.histogram(times, bins, (first, last))
    used = np.flatnonzero(counts)
    starts, ends, before = edges[used], edges[used + 1], np.cumsum(counts[used])
    few = max(_RARE * len(times), len(times) >= LEAST_ROWS)
    low, high = np.searchsorted(before, [few, len(times) - few - 1], side="right")
    gap = np.clip(ends[high] - starts[low], *np.multiply(_GAP_DAYS, SECONDS_PER_DAY))
    keep = [first, last]
    for cut in np.flatnonzero(starts[1:] - ends[:-1] > gap):
        early, late = before[cut], len(times) - before[cut]
        # 1970 and the future stand for "no date", however many rows have them.
        if early <= few or (early < late and starts[cut] <= SECONDS_PER_DAY >= -ends[cut]):
            keep[0] = float(times.min(initial=last, where=times > ends[cut]))
        elif late <= few or (late < early and starts[cut + 1] > time.time()):
            keep[1] = float(times.max(initial=first, where=times <= ends[cut]))
            break
    return keep[0], keep[1]


def _beyond_stars(values: NDArray[Any], counts: Positions) -> Mask:
    """The rare values outside 0 to 5, or 0 to 10, where the others fill that scale."""
    for top in _USUAL_TOPS[:2]:
        outside: Mask = (values < 0) | (values > top)
        within, slips = counts[~outside].sum(), counts[outside].sum()
        are_few = within >= LEAST_ROWS and slips <= max(1, _RARE * within)
        # On a wider scale, or among counts, the top of this one would be about as rare as they.
        fills_it = counts[values == top].sum() > 2 * slips
        if are_few and fills_it and not _tails_off(values[~outside], counts[~outside]):
            return outside
    return np.zeros(len(values), np.bool_)


def _far_out(values: NDArray[Any], counts: Positions) -> Mask:
    """Those beyond a wide gap, if they are codes for "none" or rare slips, such as 45 for 4.5."""
    sizes = np.abs(values)
    ordered = np.sort(sizes)[1:]  # it takes two values to make a scale
    before_gap = ordered[1:] > np.maximum(_FAR * ordered[:-1], HIGHEST_USUAL_RATING)
    for edge in ordered[:-1][before_gap]:
        far: Mask = sizes > edge
        within, slips = counts[~far].sum(), counts[far & ~np.isin(sizes, _CODES_FOR_NONE)].sum()
        are_slips = slips <= max(1, _RARE * within) and not _tails_off(sizes[~far], counts[~far])
        if within >= _LEAST_RATINGS and (not slips or are_slips):
            return far
    return np.zeros(len(values), np.bool_)


def _minus_one_means_none(values: NDArray[Any], counts: Positions) -> bool:
    """It is a rating on -1 to 1 or -2 to 2, but not below stars or marks out of 10."""
    if values[0] != -1 or len(values) < 4 or counts[1:].sum() < _LEAST_RATINGS:
        return False
    if values[1] == 0:
        return values[-1] in _USUAL_TOPS and not _tails_off(values[1:], counts[1:])
    return bool(values[1] >= 0.5 and values[-1] > 3)


def _tails_off(sizes: NDArray[Any], counts: Positions) -> bool:
    """Whether most are small, as counts are. Then a much larger one is no surprise."""
    return bool(np.average(sizes, weights=counts) < sizes.min() + np.ptp(sizes) / 3)
