"""Products with dense tables. A row's result depends on no other row, thread or batch."""

import numpy as np
from numpy.typing import DTypeLike

from likemind._core.arrays import Codes, Floats
from likemind._core.compiler import kernel
from likemind._core.simd import CACHE_LINE_BYTES, WIDE_REGISTERS, load, prefetch, store, zeros
from likemind._core.sparse import Sparse

# Both are as many columns as keep the running sums in registers.
_TILE = 64 if WIDE_REGISTERS else 16
_STRIP = 128 if WIDE_REGISTERS else 64
ROWS_PER_TILE = 4  # `multiply` takes as long for fewer
_PADDING = 128
_ROWS_AT_ONCE = 16
_LOOK_AHEAD = np.uint64(12)


def aligned_zeros(height: int, width: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """A table that starts on a cache line."""
    size = height * width * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE_BYTES, np.uint8)
    first = -memory.ctypes.data % CACHE_LINE_BYTES
    return memory[first : first + size].view(dtype).reshape(height, width)


def padded_zeros(height: int, width: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """A table with the spare columns that the right side of a product needs."""
    # An odd multiple, so that the rows of one strip do not compete for the same cache sets.
    return aligned_zeros(height, (-(-width // _PADDING) | 1) * _PADDING, dtype)


def product(left: Floats, right: Floats, width: int) -> Floats:
    """`left @ right[:, :width]`, for a padded `right`. Spare columns of `left` are ignored."""
    table = np.empty((len(left), width), np.float32)
    multiply(left, right, table, width, False)
    return table


@kernel
def multiply(left: Floats, right: Floats, out: Floats, width: int, add: bool) -> None:
    """Write `left @ right` to `out`, or add it to a padded `out`, for `width` columns or more."""
    last = len(left) - 1
    for column in range(0, width, _TILE):
        for first in range(0, len(left), ROWS_PER_TILE):
            # Past the end, the last row is computed again.
            second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
            for row in (first, second, third, fourth):
                prefetch(out, row, column, _TILE)
            sum1 = sum2 = sum3 = sum4 = zeros(_TILE)
            for middle in range(np.uint64(len(right))):
                line = load(right, middle, column, _TILE)
                sum1 += left[first, middle] * line
                sum2 += left[second, middle] * line
                sum3 += left[third, middle] * line
                sum4 += left[fourth, middle] * line
            if add:
                sum1 += load(out, first, column, _TILE)
                sum2 += load(out, second, column, _TILE)
                sum3 += load(out, third, column, _TILE)
                sum4 += load(out, fourth, column, _TILE)
            store(out, first, column, sum1)
            store(out, second, column, sum2)
            store(out, third, column, sum3)
            store(out, fourth, column, sum4)


@kernel
def sum_rows(left: Sparse, right: np.ndarray, scales: Floats) -> Floats:
    """`left @ right * scales`, for a padded, square `right` and one padded row of `scales`."""
    starts, rows, weights, width = left
    table = np.empty((len(starts) - 1, width), np.float32)
    final = np.uint64(len(rows) - 1)
    # One strip of `right` at a time, which stays in the cache for the whole batch.
    for column in range(0, width, _STRIP):
        for row in range(len(table)):
            total = zeros(_STRIP)
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                prefetch(right, rows[min(entry + _LOOK_AHEAD, final)], column, _STRIP)
                total += weights[entry] * load(right, rows[entry], column, _STRIP)
            store(table, row, column, total * load(scales, 0, column, _STRIP))
    return table


def dot_rows(left: Floats, right: Sparse) -> Floats:
    """`left @ right.T`."""
    return _dot_rows(left, right, aligned_zeros(right.width, _ROWS_AT_ONCE))


@kernel
def _dot_rows(left: Floats, right: Sparse, turned: Floats) -> Floats:
    starts, columns, values, width = right
    table = np.empty((len(left), len(starts) - 1), np.float32)
    sums = np.empty((_STRIP, _ROWS_AT_ONCE), np.float32)
    # With some rows of `left` turned into columns, one pass over `right` serves them all.
    for first in range(0, len(left), _ROWS_AT_ONCE):
        rows, out = left[first : first + _ROWS_AT_ONCE], table[first : first + _ROWS_AT_ONCE]
        for column in range(width):
            for row in range(len(rows)):
                turned[column, row] = rows[row, column]
        for start in range(0, table.shape[1], _STRIP):
            count = np.uint64(min(_STRIP, table.shape[1] - start))
            for place in range(count):
                other, total = np.uint64(start) + place, zeros(_ROWS_AT_ONCE)
                for entry in range(starts[other], starts[other + np.uint64(1)]):
                    total += values[entry] * load(turned, columns[entry], 0, _ROWS_AT_ONCE)
                store(sums, place, 0, total)
            for row in range(len(rows)):
                for place in range(count):
                    out[row, np.uint64(start) + place] = sums[place, row]
    return table


@kernel
def spread_columns(table: Floats, columns: Codes, width: int) -> Floats:
    """A wider table of scores that has these columns, and no score in the others."""
    wider = np.full((len(table), width), -np.inf, np.float32)
    for row in range(len(table)):
        for place in range(len(columns)):
            wider[row, np.uint32(columns[place])] = table[row, place]
    return wider
