"""The value that the k largest of many scores reach, found without sorting them."""

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.compiler import inline
from likemind._core.simd import CACHE_LINE_BYTES

_GROUP_STEP = 256  # fewer groups would each wait for their last store


@inline
def zero_line(length: int) -> Floats:
    """Zeros that start on a cache line, so that no SIMD load of them spans two."""
    memory = np.zeros(length + CACHE_LINE_BYTES // 4, np.float32)
    first = -np.int64(memory.ctypes.data) % CACHE_LINE_BYTES // 4
    return memory[first : first + length]


@inline
def _count_above(bits: Codes, first: np.uint64, last: np.uint64, cut: np.int32) -> np.int32:
    count = np.int32(0)
    for place in range(first, last):
        count = np.int32(count + (bits[place] > cut))
    return count


@inline
def cut_at(bits: Codes, first: np.uint64, last: np.uint64, k: int) -> tuple[np.int32, int]:
    """A value such that the k largest positive ones are those above it, and so many at it.

    Positive floats order as their bits do. Bisecting those takes a few branch-free, vectorised
    passes, which beats a heap or a partition.
    """
    positive, high = np.int32(0), np.int32(0)
    for place in range(first, last):
        positive = np.int32(positive + (bits[place] > 0))
        high = max(high, bits[place])
    if positive <= k:
        return np.int32(0), 0
    low, above_high = np.int32(0), np.int32(0)
    # Halve the value until the k-th is bracketed, since it is seldom far below the largest.
    step = np.int32(1 << 23)
    while high - low > 1:
        middle = np.int32(max(high - step, low + (high - low) // 2))
        above = _count_above(bits, first, last, middle)
        if above == k:
            return middle, 0
        if above > k:
            low = middle
        else:
            high, above_high, step = middle, above, np.int32(min(2 * int(step), 1 << 29))
    return high, k - int(above_high)


@inline
def group_count(k: int) -> int:
    """Enough groups for `lower_bound` that few of the k largest scores share one."""
    return (2 * k // _GROUP_STEP + 1) * _GROUP_STEP


@inline
def lower_bound(line: Floats, k: int, peaks: Floats) -> np.float32:
    """A score that k of the line reach, or 0: the k-th largest of the maxima of some groups.

    `peaks` has room for `group_count(k)` of them.
    """
    groups = len(peaks)
    for group in range(groups):
        peaks[group] = 0
    for first in range(0, len(line) - groups + 1, groups):
        for group in range(np.uint64(groups)):
            score, peak = line[np.uint64(first) + group], peaks[group]
            peaks[group] = score if score > peak else peak
    cut, _ = cut_at(peaks.view(np.int32), np.uint64(0), np.uint64(groups), k)
    return np.float32(np.int32(cut).view(np.float32))
