"""Gram matrices and their inverses, in padded tables and on all cores."""

from functools import partial
from itertools import pairwise

import numpy as np

from likemind._core.arrays import Floats, Mask, Positions
from likemind._core.compiler import kernel
from likemind._core.dense import multiply, padded_zeros
from likemind._core.pool import map_chunks, serial_blas
from likemind._core.progress import Progress
from likemind._core.sparse import Sparse

_BLOCK = 192  # a multiple of the widest tile of `multiply`
_ROWS_PER_CHUNK, _FORMS_PER_CHUNK = 64, 512
_LARGEST_SHORT = 32_767


def lower_gram(vectors: Sparse, transposed: Sparse) -> Floats:
    """The lower triangle of `vectors @ transposed`. The two may differ in their values only."""
    table = padded_zeros(vectors.height, vectors.height)
    fill = partial(_gram_rows, vectors, transposed, table)
    map_chunks(fill, len(table), _ROWS_PER_CHUNK, "Counting pairs")
    return table


@kernel
def _gram_rows(vectors: Sparse, transposed: Sparse, table: Floats, start: int, stop: int) -> None:
    starts, features, values, _ = vectors
    other_starts, others, other_values, _ = transposed
    for row in range(start, stop):
        line = table[row]
        for entry in range(starts[row], starts[row + 1]):
            value, place = values[entry], np.uint64(other_starts[features[entry]])
            # The row itself is among the sorted others, so it ends the loop.
            while others[place] < row:
                line[others[place]] += value * other_values[place]
                place += np.uint64(1)
            line[row] += value * other_values[place]


def mirror(table: Floats) -> None:
    """Copy the lower triangle to the upper."""

    def copy(start: int, stop: int) -> None:
        corner = table[start:stop, start:stop]
        corner[:] = np.tril(corner) + np.tril(corner, -1).T
        table[start:stop, stop : len(table)] = table[stop:, start:stop].T

    map_chunks(copy, len(table), _ROWS_PER_CHUNK)


def negated_inverse(table: Floats, positive: int) -> None:
    """Replace a symmetric matrix, given by its lower triangle, with minus its inverse.

    The block of the first `positive` rows is positive definite, and that of the rest negative.
    This is the sweep operator, a block at a time. It takes the n^3 operations of LAPACK's
    Cholesky route, but its rounding does not depend on the number of threads.
    """
    size = len(table)
    panel = padded_zeros(min(_BLOCK, size), size)
    cuts = [*range(0, positive, _BLOCK), *range(positive, size, _BLOCK), size]
    with serial_blas(), Progress("Inverting", size) as progress:
        for first, last in pairwise(cuts):
            _sweep(table, first, last, 1 if first < positive else -1, panel[: last - first])
            progress.advance(last - first)
    mirror(table)


def _sweep(table: Floats, first: int, last: int, sign: int, panel: Floats) -> None:
    from scipy.linalg import cholesky, lapack

    size = len(table)
    pivots = sign * table[first:last, first:last].astype(np.float64)
    root = cholesky(pivots, lower=True, check_finite=False)
    whitening = lapack.dtrtri(root, lower=True)[0].astype(np.float32)
    table[first:last, first:last] = -np.eye(last - first, dtype=np.float32)

    def move_to_panel(start: int, stop: int) -> None:
        # Past the diagonal, the pivots' rows are stored as columns.
        turn = min(max(last, start), stop)
        as_rows, as_columns = table[first:last, start:turn], table[turn:stop, first:last].T
        np.matmul(whitening, as_rows, out=panel[:, start:turn])
        np.matmul(whitening, as_columns, out=panel[:, turn:stop])
        as_rows[:] = as_columns[:] = 0

    def subtract_square(start: int, stop: int) -> None:
        start, stop = size - stop, size - start  # the longest rows first
        left = np.multiply(panel[:, start:stop].T, -sign, order="C")
        multiply(left, panel, table[start:stop], stop, True)

    map_chunks(move_to_panel, size, _BLOCK)
    map_chunks(subtract_square, size, _BLOCK)


def in_16_bits(table: Floats) -> tuple[np.ndarray, Floats]:
    """A symmetric matrix as whole numbers, and the padded row that scales each column back."""
    size = len(table)
    shorts, scales = padded_zeros(size, size, np.int16), padded_zeros(1, size)
    per_unit = np.empty(size, np.float32)

    def measure(start: int, stop: int) -> None:
        rows = table[start:stop, :size]
        largest = np.maximum(rows.max(axis=1), -rows.min(axis=1)).clip(min=1e-30)
        scales[0, start:stop] = largest / _LARGEST_SHORT
        per_unit[start:stop] = _LARGEST_SHORT / largest

    def round_rows(start: int, stop: int) -> None:
        shorts[start:stop, :size] = np.rint(table[start:stop, :size] * per_unit)

    map_chunks(measure, size, _ROWS_PER_CHUNK)
    map_chunks(round_rows, size, _ROWS_PER_CHUNK)
    return shorts, scales


def quadratic_forms(vectors: Sparse, table: Floats) -> Floats:
    """v' table v for each row v, where the table is symmetric."""
    forms = map_chunks(partial(_quadratic_forms, vectors, table), vectors.height, _FORMS_PER_CHUNK)
    return np.concatenate(forms)


@kernel
def _quadratic_forms(vectors: Sparse, table: Floats, start: int, stop: int) -> Floats:
    starts, columns, values, _ = vectors
    forms = np.empty(stop - start, np.float32)
    for row in range(start, stop):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            line, value, earlier = table[columns[entry]], values[entry], np.float32(0)
            for other in range(starts[row], entry):
                earlier += values[other] * line[columns[other]]
            total += value * (2 * earlier + value * line[columns[entry]])
        forms[row - start] = total
    return forms


@kernel
def orthogonal_rows(vectors: Sparse, order: Positions, ignored: Mask) -> Mask:
    """Rows of which no two share a column, bar the `ignored` ones. Taken greedily in `order`."""
    starts, columns, _, width = vectors
    chosen, taken = np.zeros(len(order), np.bool_), np.zeros(width, np.bool_)
    for row in order:
        for entry in range(starts[row], starts[row + 1]):
            if taken[columns[entry]]:
                break
        else:
            chosen[row] = True
            for entry in range(starts[row], starts[row + 1]):
                taken[columns[entry]] = not ignored[columns[entry]]
    return chosen
