"""Tables from pandas, Arrow and plain Python, as Polars frames."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError
from likemind._core.forks import require_polars
from likemind.data.frames.limits import DEEPEST_NESTING, check_shape, too_deep
from likemind.data.frames.table import Table, distinct_names, renamed
from likemind.data.ids import text_or_none

_LISTS = (list, tuple, set, np.ndarray)


def table_of(frame: Any, name: str) -> Table:
    require_polars("Reading data")
    headed = True
    try:
        if hasattr(frame, "iloc") and hasattr(frame, "columns"):
            headed = list(frame.columns) != list(range(frame.shape[1]))
            converted = _from_pandas(frame)
        elif isinstance(frame, pl.DataFrame | pl.LazyFrame):
            converted = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
        elif isinstance(frame, Mapping):
            converted = pl.DataFrame([_column(str(key), each) for key, each in frame.items()])
        elif isinstance(frame, list) and frame and isinstance(frame[0], Mapping):
            converted = from_records(frame)
        elif isinstance(frame, list) or (isinstance(frame, np.ndarray) and not frame.dtype.names):
            headed, columns = False, enumerate(zip(*frame, strict=True), 1)
            converted = pl.DataFrame([series_of(str(at), list(each)) for at, each in columns])
        elif isinstance(frame, str) or hasattr(frame, "__fspath__"):
            raise LikemindError(f"{frame!r} is not a table. To read a file, call likemind.load.")
        else:
            converted = pl.DataFrame(frame)
    except LikemindError:
        raise
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise LikemindError(
            f"Cannot read {name}, a {type(frame).__name__}, as a table: {error}"
        ) from None
    return replace(Table.of(flattened(converted), name, from_file=False), headed=headed)


def from_records(records: list[Any], name: str = "the records", depth: int = 1) -> pl.DataFrame:
    """A column for each key, and a column `a.b` for each field `b` of a nested record `a`."""
    keys = dict.fromkeys(key for record in records for key in record)
    check_shape(len(records), len(keys), name)
    if depth > DEEPEST_NESTING:
        raise too_deep(name)
    columns: dict[str, pl.Series] = {}
    for key in keys:
        values = [each.get(key) for each in records]
        if dict in set(map(type, values)):
            inner = from_records(
                [each if type(each) is dict else {} for each in values], name, depth + 1
            )
            columns |= {field_name(str(key), column.name): column for column in inner}
            if not any(values := [None if type(each) is dict else each for each in values]):
                continue
        columns[str(key)] = series_of(name, values, depth)
    return pl.DataFrame(columns)


def series_of(name: str, values: list[Any], depth: int = 0) -> pl.Series:
    """A column of any Python values. Where their types differ, it holds their text."""
    kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, _LISTS) for kind in kinds):
        if depth >= DEEPEST_NESTING:
            raise too_deep(name)
        lists = [each if each is None or isinstance(each, _LISTS) else [each] for each in values]
        members = [member for each in lists if each is not None for member in each]
        if any(isinstance(each, dict) and each for each in members):
            records = [each if isinstance(each, dict) else {} for each in members]
            flat = from_records(records, name, depth + 2).to_struct()
        else:
            flat = (
                series_of(name, members, depth + 1)
                if list in map(type, members)
                else pl.Series([*map(text_or_none, members)], dtype=pl.String)
            )
        owners = pl.Series(
            np.repeat(np.arange(len(lists)), [0 if each is None else len(each) for each in lists])
        )
        grouped = flat.to_frame("members").group_by(owners.alias("row")).agg("members")
        rows = pl.DataFrame(
            {"row": np.arange(len(lists)), "given": [each is not None for each in lists]}
        )
        joined = rows.join(grouped, "row", "left", maintain_order="left")
        return (
            joined.select(pl.when("given").then(pl.col("members").fill_null([])))
            .to_series()
            .alias(name)
        )
    numeric = all(issubclass(kind, int | float | np.number) for kind in kinds)
    if len(kinds) > 1 and numeric and not any(abs(each or 0) > 2**53 for each in values):
        return pl.Series(name, values, pl.Float64, strict=False)
    if len(kinds) == 1:
        with suppress(pl.exceptions.PolarsError, TypeError, ValueError, OverflowError):
            if (column := pl.Series(name, values)).dtype != pl.Object:
                return column
    return pl.Series(name, [*map(text_or_none, values)], pl.String)


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """With a column `a.b` for each field `b` of a record `a`. Context keeps its own names."""
    while any(isinstance(dtype, pl.Struct) for dtype in frame.dtypes):
        columns, names = [], []
        for column in frame:
            nested = isinstance(column.dtype, pl.Struct)
            for part in column.struct.unnest() if nested else [column]:
                columns.append(part)
                names.append(field_name(column.name, part.name) if nested else part.name)
        frame = pl.DataFrame(dict(zip(distinct_names(names), columns, strict=True)))
    # Parquet keeps a UUID as 16 bytes.
    uuids = (
        column.bin.encode("hex").str.replace(r"(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
        for column in frame
        if column.dtype == pl.Binary and (column.bin.size() == 16).all()
    )
    return renamed(frame.with_columns(uuids), frame.columns)


def field_name(record: str, field: str) -> str:
    return field if record in ("", "context") else f"{record}.{field}"


def _column(name: str, values: Any) -> pl.Series:
    if hasattr(values, "iloc"):
        return _from_pandas_column(name, values)
    if isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object):
        return series_of(name, list(values))
    return pl.Series(name, values)


def _from_pandas(frame: Any) -> pl.DataFrame:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = distinct_names(frame.columns)
    columns = zip(names, frame.items(), strict=True)
    return pl.DataFrame([_from_pandas_column(name, column) for name, (_, column) in columns])


def _from_pandas_column(name: str, column: Any) -> pl.Series:
    """Polars's own conversion needs pyarrow, and fails on a column of mixed types."""
    dtype = column.dtype
    if dtype.kind == "M":
        naive = column if column.dt.tz is None else column.dt.tz_convert(None)
        return pl.Series(name, naive.to_numpy("datetime64[us]"))
    if isinstance(dtype, np.dtype) and dtype.kind in "iufb":
        return pl.Series(name, column.to_numpy())
    if dtype.name == "category":
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        return _from_pandas_column(name, dtype.categories.to_series()).gather(codes)
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(name, column.array.__arrow_array__())
    if dtype.kind in "iufb" and hasattr(dtype, "numpy_dtype"):
        filled = pl.Series(name, column.to_numpy(dtype.numpy_dtype, na_value=0))
        return filled.set(pl.Series(column.isna().to_numpy()), None)
    return series_of(name, column.to_numpy(object, na_value=None).tolist())
