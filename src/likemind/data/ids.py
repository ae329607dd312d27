"""What counts as the same id, and how ids become codes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from likemind.kernels.arrays import Codes


def id_text(id_: object) -> str:
    """The spelling under which an id is looked up."""
    if isinstance(id_, float | np.floating) and float(id_).is_integer():
        return str(int(id_))
    return str(id_)


def as_ids(values: Any) -> pl.Series:
    """One id or many, in any container, as whole numbers or as text."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    if not isinstance(values, pl.Series):
        values = np.asarray(values) if hasattr(values, "__array__") else list(values)
        if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
            values = pl.Series(values)
        elif all(isinstance(value, int | np.integer) and abs(value) < 2**63 for value in values):
            values = pl.Series(np.array(values, np.int64))
        else:
            values = pl.Series([_text_or_none(value) for value in values], dtype=pl.String)
    ids: pl.Series = values
    if ids.dtype.is_float():
        # A column of whole numbers with a gap arrives from pandas as floats.
        ids = ids.fill_nan(None)
        if ((whole := ids.cast(pl.Int64, strict=False)).eq_missing(ids)).all():
            return whole
        return pl.Series([_text_or_none(value) for value in ids], dtype=pl.String)
    return ids if ids.dtype.is_integer() else ids.cast(pl.String)


def _text_or_none(value: object) -> str | None:
    missing = value is None or (isinstance(value, float) and np.isnan(value))
    return None if missing else id_text(value)


def encode(ids: pl.Series) -> tuple[pl.Series, Codes]:
    """The distinct ids in order, and each row's position among them. No id may be null.

    Text sorts by length first, which puts digits in the order of the numbers they spell.
    """
    if ids.dtype.is_integer() and len(ids):
        numbers = ids.to_numpy()
        low, high = int(numbers.min()), int(numbers.max())
        if low >= 0 and high < 4 * len(numbers):
            present = np.zeros(high + 1, np.bool_)
            present[numbers] = True
            codes = np.cumsum(present, dtype=np.int32) - 1
            return pl.Series(np.flatnonzero(present)).cast(ids.dtype), codes.take(numbers)
    distinct = ids.unique().rename("").sort()
    if distinct.dtype == pl.String:
        distinct = distinct.gather(np.argsort(distinct.str.len_bytes().to_numpy(), kind="stable"))
    positions = pl.int_range(len(distinct), dtype=pl.Int32, eager=True)
    found = ids.replace_strict(distinct, positions, return_dtype=pl.Int32)
    return distinct, found.to_numpy(writable=True)
