"""Cutting a sparse matrix down to the columns and entries that count."""

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices
from likemind._core.compiler import kernel
from likemind._core.sparse import Sparse

# Products of two or three smaller values would be subnormal, which is slow and imprecise.
NEGLIGIBLE = np.float32(1e-12)


def renumbered(matrix: Sparse, places: Codes, width: int, scale: float) -> Sparse:
    """The positive entries times `scale`, each in its column's new place. -1 drops a column."""
    return Sparse(*_renumbered(matrix, places, scale), width)


@kernel
def _renumbered(matrix: Sparse, places: Codes, scale: float) -> tuple[Indices, Indices, Floats]:
    starts, columns, values, _ = matrix
    new_starts = np.zeros(len(starts), np.uint32)
    new_columns, new_values = np.empty(len(values), np.uint32), np.empty(len(values), np.float32)
    kept = np.uint64(0)
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            place, value = places[columns[entry]], values[entry]
            new_columns[kept], new_values[kept] = place, value * np.float32(scale)
            kept += np.uint64((place >= 0) & (value > NEGLIGIBLE))
        new_starts[row + 1] = kept
    return new_starts, new_columns[:kept], new_values[:kept]
