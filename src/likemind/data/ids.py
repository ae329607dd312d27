"""What counts as the same id, and how ids become codes."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Mask, Positions


def id_text(id_: object) -> str:
    """The spelling under which an id is looked up."""
    if isinstance(id_, float | np.floating) and float(id_).is_integer():
        return str(int(id_))
    return str(id_)


def email_hash(id_: str) -> str:
    """The id that stands for an e-mail address in a model file. Any other id stays as it is."""
    return hashlib.sha256(id_.strip().lower().encode()).hexdigest() if "@" in id_ else id_


def as_ids(values: Any) -> pl.Series:
    """One id or many, in any container, as whole numbers or as text."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    if not isinstance(values, pl.Series):
        values = np.asarray(values) if hasattr(values, "__array__") else list(values)
        if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
            values = pl.Series(values)
        elif all(
            isinstance(value, int | np.integer) and abs(int(value)) < 2**63 for value in values
        ):
            values = pl.Series(np.array(values, np.int64))
        else:
            values = pl.Series([text_or_none(value) for value in values], dtype=pl.String)
    ids: pl.Series = values
    if ids.dtype.is_float():
        # A column of whole numbers with a gap arrives from pandas as floats.
        if (whole := as_integers(ids)) is not None:
            return whole
        return pl.Series([text_or_none(value) for value in ids], dtype=pl.String)
    return ids if ids.dtype.is_integer() else ids.cast(pl.String)


def as_integers(numbers: pl.Series) -> pl.Series | None:
    """The same numbers as integers, with null for NaN, if all are whole."""
    numbers = numbers.fill_nan(None) if numbers.dtype.is_float() else numbers
    whole = numbers.cast(pl.Int64, strict=False)
    return whole if whole.eq_missing(numbers).all() else None


def text_or_none(value: object) -> str | None:
    """None for the missing values of Python, NumPy and pandas."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    return None if isinstance(value, float | np.floating) and np.isnan(value) else id_text(value)


def as_text(column: pl.Series) -> pl.Series:
    """Any single values as text, and whole numbers without a `.0`."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def encode(ids: pl.Series) -> "Coded":
    """The distinct ids in order, and each row's position among them, or -1 for a null."""
    coded = Coded.of(ids)
    return coded.renamed(coded.values) if coded.values.dtype == pl.String else coded


class Coded(NamedTuple):
    """A column as its distinct values, and each row's position among them or -1.

    Whatever is done to the few values need not be done to the many rows.
    """

    values: pl.Series
    codes: Codes

    @staticmethod
    def of(column: pl.Series) -> "Coded":
        """Integers come in order, and other values in none."""
        if column.dtype.is_integer() and (dense := _dense_integers(column)):
            return dense
        if isinstance(column.dtype, pl.Enum):
            return Coded(column.dtype.categories, _numbered(column)).compacted()
        if column.dtype in (pl.String, pl.Categorical, pl.Null):
            column = column.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
            codes = _numbered(column)
            # Threads may leave gaps as they number the categories.
            numbers = pl.int_range(codes.max(initial=-1) + 1, dtype=pl.UInt32, eager=True)
            used = Coded(numbers, codes).compacted()
            return used._replace(values=used.values.cat.to(column.dtype).cast(pl.String).rename(""))
        values = column.drop_nulls().unique().sort().rename("")
        positions = pl.int_range(len(values), dtype=pl.Int32, eager=True)
        found = column.replace_strict(values, positions, default=-1, return_dtype=pl.Int32)
        return Coded(values, found.to_numpy(writable=True))

    def positions(self) -> pl.Series:
        """The codes, with null for -1, to `gather` with."""
        codes = pl.Series(self.codes)
        return codes.set(codes < 0, None) if self.codes.min(initial=0) < 0 else codes

    def column(self) -> pl.Series:
        return self.values.gather(self.positions())

    def counts(self) -> Positions:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def rows_with(self, chosen: pl.Series) -> Mask:
        """The rows whose value is among the `chosen`."""
        return np.append(chosen.fill_null(False).to_numpy(), False)[self.codes]

    @staticmethod
    def by_sorting(column: pl.Series, alphabetical: bool = False) -> "Coded":
        """For a column with few repeats. Its values come in order.

        Text sorts by length first, which puts digits in the order of the numbers they spell.
        """
        order = column.arg_sort(nulls_last=True).to_numpy()[: column.count()]
        if column.dtype == pl.String and not alphabetical:
            lengths = column.str.len_bytes().fill_null(0).to_numpy()
            order = order[np.argsort(lengths[order], kind="stable")]
        ordered = column.gather(order).rename("")
        is_new = ordered.ne_missing(ordered.shift())
        codes = np.full(len(column), -1, np.int32)
        codes[order] = np.cumsum(is_new.to_numpy()) - 1
        return Coded(ordered.filter(is_new), codes)

    def renamed(self, values: pl.Series, alphabetical: bool = False) -> "Coded":
        """With new values in place of the old, in order. Equal ones merge, and null is missing."""
        return self._through(Coded.by_sorting(values, alphabetical))

    def compacted(self, rows: Mask | None = None) -> "Coded":
        """These rows, or all, without the values that they do not use."""
        kept = self if rows is None else self._replace(codes=self.codes[rows])
        used = _present(kept.codes, len(self.values) + 1)
        if used[:-1].all():
            return kept
        places = np.cumsum(used[:-1], dtype=np.int32) - 1
        return kept._through(Coded(self.values.filter(pl.Series(used[:-1])), places))

    def _through(self, new: "Coded") -> "Coded":
        """`new` holds a code for each of the present values."""
        if np.array_equal(new.codes, np.arange(len(new.codes))):
            return Coded(new.values, self.codes)
        return Coded(new.values, np.append(new.codes, np.int32(-1))[self.codes])


def _numbered(column: pl.Series) -> Codes:
    """The numbers behind an Enum or a Categorical."""
    return column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def _present(numbers: np.ndarray, size: int) -> Mask:
    """Which numbers below `size` occur. -1 counts as the last."""
    found = np.zeros(size, np.bool_)
    found[numbers] = True
    return found


def _dense_integers(column: pl.Series) -> Coded | None:
    """Codes from a table of all the numbers in the column's range, if that is small."""
    if column.has_nulls() or not len(column) or column.dtype in (pl.Int128, pl.UInt128):
        return None
    low, high = cast(int, column.min()), cast(int, column.max())
    if low < 0 or high - low >= (limit := min(8 * len(column), 2**31)):
        return None
    low = 0 if high < limit else low  # which saves a pass
    offsets = column.to_numpy() - low if low else column.to_numpy()
    found = _present(offsets, high - low + 1)
    codes = (np.cumsum(found, dtype=np.int32) - 1)[offsets]
    values = np.flatnonzero(found).astype(np.uint64) + np.uint64(low)
    return Coded(pl.Series(values).cast(column.dtype), codes)
