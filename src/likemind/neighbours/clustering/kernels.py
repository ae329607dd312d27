"""Distances from sparse rows to dense centres, and the centres of weighted rows.

A table has a column for each cluster.
"""

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.compiler import kernel
from likemind._core.dense import aligned_zeros
from likemind._core.pool import map_chunks
from likemind._core.simd import CACHE_LINE_BYTES, load, store, zeros
from likemind._core.sparse import Sparse

STRIP = 32  # the columns of a table that a kernel takes at once
_ENTRIES_PER_CHUNK = 1 << 18


def rows_per_chunk(matrix: Sparse) -> int:
    return max(matrix.height * _ENTRIES_PER_CHUNK // max(len(matrix.data), 1), 1)


def padded_rows(table: np.ndarray) -> Floats:
    """The table in two dimensions, with zeros up to a multiple of `STRIP`. It may be no copy."""
    rows = table.reshape(-1, table.shape[-1])
    fits = rows.dtype == np.float32 and rows.flags.c_contiguous and rows.shape[1] % STRIP == 0
    if fits and rows.ctypes.data % CACHE_LINE_BYTES == 0:
        return rows
    padded = aligned_zeros(len(rows), -(-rows.shape[1] // STRIP) * STRIP)
    padded[:, : rows.shape[1]] = rows
    return padded


def times_table(matrix: Sparse, table: np.ndarray) -> Floats:
    """`matrix @ table`, for a narrow table, on all cores."""
    padded, out = padded_rows(table), aligned_zeros(matrix.height, table.shape[1])
    map_chunks(
        lambda start, stop: _times_table(matrix.block(start, stop), padded, out[start:stop]),
        matrix.height,
        rows_per_chunk(matrix),
    )
    return out


@kernel
def _times_table(matrix: Sparse, table: Floats, out: Floats) -> None:
    starts, columns, values, _ = matrix
    for row in range(len(out)):
        for first in range(0, out.shape[1], STRIP):
            total = zeros(STRIP)
            for entry in range(starts[row], starts[row + 1]):
                total += values[entry] * load(table, columns[entry], first, STRIP)
            store(out, row, first, total)


@kernel
def absolute_differences(vectors: Sparse, centres: Floats, less_centre: bool) -> Floats:
    """The sum of |x - c| over each row's entries; with `less_centre`, of |x - c| - |c|."""
    starts, columns, values, _ = vectors
    sums = np.zeros((len(starts) - 1, centres.shape[1]), np.float32)
    share = np.float32(less_centre)
    for row in range(len(sums)):
        line = sums[row]
        for entry in range(starts[row], starts[row + 1]):
            value, column = values[entry], columns[entry]
            for cluster in range(len(line)):
                centre = centres[column, cluster]
                line[cluster] += abs(value - centre) - share * abs(centre)
    return sums


@kernel
def weighted_medians(
    by_column: Sparse, weights: Floats, totals: Floats, height: int, prior: float
) -> Floats:
    """Each cluster's median of each column, whose entries come in rising order.

    With a `height`, a column has that many values, which weigh `totals`, and the absent ones are
    zeros. Every cluster also gives the weight `prior` to the column as a whole.
    """
    starts, rows, values, _ = by_column
    count = weights.shape[1]
    medians = np.zeros((len(starts) - 1, count), np.float32)
    stored, wanting = np.empty(count, np.float32), np.empty(count, np.float32)
    for column in range(len(medians)):
        first, last = np.int64(starts[column]), np.int64(starts[column + 1])
        extra, line = np.float32(prior / max(height, int(last - first), 1)), medians[column]
        for cluster in range(count):
            stored[cluster] = 0
        for entry in range(first, last):
            for cluster in range(count):
                stored[cluster] += weights[rows[entry], cluster] + extra
        for cluster in range(count):
            wanting[cluster] = (totals[cluster] + prior if height else stored[cluster]) / 2
        zeros_due = height > 0
        for entry in range(first, last + 1):
            if zeros_due and (entry == last or values[entry] >= 0):
                zeros_due = False
                for cluster in range(count):
                    line[cluster] = 0 if wanting[cluster] > 0 else line[cluster]
                    wanting[cluster] -= totals[cluster] + prior - stored[cluster]
            if entry < last:
                value, row = values[entry], rows[entry]
                for cluster in range(count):
                    line[cluster] = value if wanting[cluster] > 0 else line[cluster]
                    wanting[cluster] -= weights[row, cluster] + extra
    return medians
