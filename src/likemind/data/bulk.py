"""Operations on columns of millions of rows, in chunks that fit a core's cache.

On such columns, the first touch of fresh memory costs more than the arithmetic. So these make no
copy of a whole column but the one that they return.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from likemind._core.arrays import Mask
from likemind._core.pool import map_chunks
from likemind.data.grouping import look_up, mark_present

Key = TypeVar("Key")
Result = TypeVar("Result")

# Below this many rows, loading a kernel takes longer than it saves.
MANY_ROWS = 200_000
_CHUNK_ROWS = 2**17


def in_chunks(work: Callable[[slice], object], total: int) -> None:
    map_chunks(lambda start, stop: work(slice(start, stop)), total, _CHUNK_ROWS, "Indexing")


def side_by_side(
    work: Callable[[Key], Result], keys: Sequence[Key], rows: int
) -> dict[Key, Result]:
    """The result for each key. If the work is on many `rows`, each has a thread."""
    if rows < MANY_ROWS or len(keys) < 2:
        return {key: work(key) for key in keys}
    results = map_chunks(lambda place, _: work(keys[place]), len(keys), 1, "Indexing")
    return dict(zip(keys, results, strict=True))


def to_array(
    column: pl.Series, dtype: DTypeLike, convert: Callable[[pl.Series], Any] = pl.Series.to_numpy
) -> NDArray[Any]:
    """A new array, filled with what `convert` makes of each chunk of the column."""
    array = np.empty(len(column), dtype)

    def fill(rows: slice) -> None:
        with np.errstate(over="ignore"):
            array[rows] = convert(column.slice(rows.start, rows.stop - rows.start))

    in_chunks(fill, len(column))
    return array


def taken(
    table: NDArray[Any], places: NDArray[Any], out: NDArray[Any] | None = None
) -> NDArray[Any]:
    """`table[places]`, for places that are known to lie inside it. `out` may be the places."""
    if len(places) < MANY_ROWS:
        return table.take(places, out=out)
    out = np.empty(len(places), table.dtype) if out is None else out
    table = np.ascontiguousarray(table)
    in_chunks(lambda rows: take_into(table, places[rows], out[rows]), len(places))
    return out


def take_into(table: NDArray[Any], places: NDArray[Any], out: NDArray[Any]) -> None:
    """`taken` for one chunk."""
    if table.ndim > 1:
        table.take(places, axis=0, out=out, mode="clip")
    else:
        # A kernel for each size of value will do, whatever its type.
        unsigned = f"u{table.itemsize}"
        look_up(table.view(unsigned), places, out.view(unsigned))


def present(numbers: NDArray[Any], size: int) -> Mask:
    """Which numbers below `size` occur. -1 counts as the last."""
    found = np.zeros(size, np.bool_)
    if len(numbers) < MANY_ROWS:
        found[numbers] = True
    else:
        in_chunks(lambda rows: mark_present(numbers[rows], found), len(numbers))
    return found


def bounds(values: NDArray[Any]) -> tuple[float, float]:
    """The lowest and the highest value that is not NaN. Without any, both are NaN."""
    low, high = (each.reduce(values, initial=np.nan) for each in (np.fmin, np.fmax))
    return float(low), float(high)
