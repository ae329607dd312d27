"""Numbers among ratings that are no ratings, such as 9999 or -1 for "not rated" among stars.

One of them would stretch the scale and every mean. Counts and wide scales have large values too,
so a value is wild only where the others plainly end before it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from likemind._core.arrays import Mask, Positions
from likemind.data.bulk import bounds

HIGHEST_USUAL_RATING = 10
_CODES_FOR_NONE = (255, *(10**digits - 1 for digits in range(2, 8)))  # with either sign
_USUAL_TOPS = (5, 10, 100)
_LEAST_RATINGS = 10  # to show where a scale ends
_FAR = 3  # times the size of the other ratings
_RARE = 0.01


def wild_values(ratings: NDArray[Any]) -> NDArray[Any]:
    """The distinct values that lie off the scale of the others, in order."""
    low, high = bounds(ratings)
    if low != -1 and not max(-low, high) > HIGHEST_USUAL_RATING:
        return ratings[:0]
    values, counts = np.unique(ratings[~np.isnan(ratings)], return_counts=True)
    wild = _far_out(values, counts)
    if _minus_one_means_none(values[~wild], counts[~wild]):
        wild |= values == -1
    return values[wild]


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
