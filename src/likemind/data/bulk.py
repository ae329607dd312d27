"""On its way out: use NumPy and Polars."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from likemind.data.frames.outliers import bounds

__all__ = ["bounds", "taken", "to_array"]


def to_array(
    column: pl.Series, dtype: DTypeLike, convert: Callable[[pl.Series], Any] = pl.Series.to_numpy
) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        return np.array(convert(column), dtype)


def taken(table: NDArray[Any], places: NDArray[Any]) -> NDArray[Any]:
    found: NDArray[Any] = table[places]
    return found
