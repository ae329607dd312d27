"""Tables whose rows are a bias, then factors, then zeros up to a multiple of `STRIP`.

A row on the left and a row on the right predict the sum of their biases plus the dot product of
their factors.
"""

from collections.abc import Callable

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.compiler import kernel
from likemind._core.dense import aligned_zeros
from likemind._core.pool import map_chunks
from likemind._core.simd import dot, load, store
from likemind._core.sparse import Sparse

STRIP = 16  # the columns of a table that a kernel takes at once
_PAIRS_PER_CHUNK, _RATINGS_PER_CHUNK = 1 << 15, 1 << 14
_MOST_CHUNKS = 64


def biased_width(factors: int) -> int:
    return (factors // STRIP + 1) * STRIP


def biased_zeros(height: int, factors: int) -> Floats:
    return aligned_zeros(height, biased_width(factors))


def regressors(table: Floats) -> Floats:
    """What multiplies a row of the other side: 1 for its bias, then these factors."""
    copy = aligned_zeros(*table.shape)
    copy[:] = table
    copy[:, 0] = 1
    return copy


def map_rows(work: Callable[[int, int], None], rows: int, ratings: int) -> None:
    """`map_chunks` over a table's rows, in chunks with enough ratings to be worth a thread."""
    map_chunks(work, rows, max(_RATINGS_PER_CHUNK * rows // ratings, rows // _MOST_CHUNKS, 1))


def pair_predictions(left: Floats, rows: Codes, right: Floats, columns: Codes) -> Floats:
    predictions = np.empty(len(rows), np.float32)

    def fill(start: int, stop: int) -> None:
        _predict(left, rows[start:stop], right, columns[start:stop], predictions[start:stop])

    map_chunks(fill, len(rows), _PAIRS_PER_CHUNK)
    return predictions


@kernel
def _predict(left: Floats, rows: Codes, right: Floats, columns: Codes, out: Floats) -> None:
    for pair in range(len(out)):
        row, column = np.uint32(rows[pair]), np.uint32(columns[pair])
        total = left[row, 0] + right[column, 0] - left[row, 0] * right[column, 0]
        for first in range(0, left.shape[1], STRIP):
            total += dot(load(left, row, first, STRIP), load(right, column, first, STRIP))
        out[pair] = total


@kernel
def add_loadings(features: Sparse, loadings: Floats, vectors: Floats) -> None:
    """`vectors += features @ loadings`."""
    starts, columns, values, _ = features
    for row in range(len(vectors)):
        for first in range(0, vectors.shape[1], STRIP):
            total = load(vectors, row, first, STRIP)
            for entry in range(starts[row], starts[row + 1]):
                total += values[entry] * load(loadings, columns[entry], first, STRIP)
            store(vectors, row, first, total)


@kernel
def add_rows(matrix: Sparse, rows: Codes, scale: float, table: Floats) -> None:
    """`table += scale * matrix[rows]`, where -1 is an empty row."""
    starts, columns, values, _ = matrix
    for place in range(len(rows)):
        if rows[place] >= 0:
            for entry in range(starts[rows[place]], starts[rows[place] + 1]):
                table[place, columns[entry]] += np.float32(scale) * values[entry]
