"""Array operations that matter on millions of rows: by kernels there, and by NumPy on few."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from likemind.kernels.arrays import Mask
from likemind.kernels.grouping import look_up, mark_present
from likemind.kernels.pool import map_chunks

# Below this many rows, loading a kernel takes longer than it saves.
MANY_ROWS = 200_000
_CHUNK_ROWS = 2**17


def in_chunks(work: Callable[[slice], object], total: int) -> None:
    map_chunks(lambda start, stop: work(slice(start, stop)), total, _CHUNK_ROWS, "Indexing")


def taken(table: NDArray[Any], places: NDArray[Any]) -> NDArray[Any]:
    """`table[places]`, for places that are known to lie inside it."""
    if len(places) < MANY_ROWS or table.ndim > 1:
        return table.take(places, axis=0)
    out = np.empty(len(places), table.dtype)
    # A kernel for each size of value will do, whatever its type.
    source, target = (
        each.view(f"u{table.itemsize}") for each in (np.ascontiguousarray(table), out)
    )
    in_chunks(lambda rows: look_up(source, places[rows], target[rows]), len(places))
    return out


def present(numbers: NDArray[Any], size: int) -> Mask:
    """Which numbers below `size` occur."""
    found = np.zeros(size, np.bool_)
    if len(numbers) < MANY_ROWS:
        found[numbers] = True
    else:
        in_chunks(lambda rows: mark_present(numbers[rows], found), len(numbers))
    return found
