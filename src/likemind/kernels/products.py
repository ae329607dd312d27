"""Products of sparse rows with a sparse matrix, which is how neighbour models score."""

import numpy as np

from likemind.kernels.arrays import Floats, Indices
from likemind.kernels.compiler import kernel
from likemind.kernels.sparse import Sparse

# Scanning a dense row costs about this much less, for each cell, than tracking a touched one.
_DENSE_ADVANTAGE = 16


def sparse_scores(left: Sparse, right: Sparse) -> Floats | Sparse:
    """`left @ right` as scores, in whichever form is cheaper. Untouched cells have no score."""
    work = int(product_work(left, right).sum())
    if work * _DENSE_ADVANTAGE >= left.height * right.width:
        return _dense_product(left, right)
    return Sparse(*_sparse_product(left, right, work), right.width)


@kernel
def product_work(left: Sparse, right: Sparse) -> np.ndarray:
    """The multiplications that each row of `left @ right` takes."""
    work = np.empty(len(left.starts) - 1, np.int64)
    starts, columns, right_starts = left.starts, left.columns, right.starts
    for row in range(len(work)):
        total = np.int64(0)
        for entry in range(starts[row], starts[row + 1]):
            total += np.int64(right_starts[columns[entry] + 1] - right_starts[columns[entry]])
        work[row] = total
    return work


@kernel
def _dense_product(left: Sparse, right: Sparse) -> Floats:
    starts, middles, weights, _ = left
    right_starts, columns, values, width = right
    table = np.empty((len(starts) - 1, width), np.float32)
    for row in range(len(table)):
        line = table[row]
        for column in range(width):
            line[column] = 0
        for entry in range(starts[row], starts[row + 1]):
            middle, weight = middles[entry], weights[entry]
            for other in range(right_starts[middle], right_starts[middle + 1]):
                line[columns[other]] += weight * values[other]
        for column in range(width):
            line[column] = line[column] if line[column] != 0 else np.float32(-np.inf)
    return table


@kernel
def _sparse_product(left: Sparse, right: Sparse, work: int) -> tuple[Indices, Indices, Floats]:
    starts, middles, weights, _ = left
    right_starts, columns, values, width = right
    out_starts = np.zeros(len(starts), np.uint32)
    out_columns, out_values = np.empty(work, np.uint32), np.empty(work, np.float32)
    line = np.zeros(width, np.float32)
    kept = 0
    for row in range(len(starts) - 1):
        first = touched = kept
        for entry in range(starts[row], starts[row + 1]):
            middle, weight = middles[entry], weights[entry]
            for other in range(right_starts[middle], right_starts[middle + 1]):
                line[columns[other]] += weight * values[other]
                out_columns[touched] = columns[other]
                touched += 1
        for place in range(first, touched):
            column = out_columns[place]
            out_columns[kept], out_values[kept] = column, line[column]
            kept += line[column] != 0
            line[column] = 0
        out_starts[row + 1] = kept
    return out_starts, out_columns[:kept], out_values[:kept]


def dense_scores(scores: Floats | Sparse) -> Floats:
    """Scores of either form as a table, with -inf where there is none."""
    if not isinstance(scores, Sparse):
        return scores
    table = np.full((scores.height, scores.width), -np.inf, np.float32)
    table[scores.entry_rows(), scores.columns] = scores.values
    return table
