"""Writing a table to a file, in the format that its name asks for."""

from pathlib import Path

import polars as pl

from likemind._core.errors import LikemindError
from likemind._core.files import PathLike, atomic_write

_FORMATS = (".csv", ".tsv", ".parquet", ".jsonl")
# A cell that a spreadsheet would run as a formula, and the escaped forms of such a cell.
_FORMULA_START = r"^'*[=+\-@\t\r]"
_NUMBER = r"^-\d+(\.\d+)?$"


def table_format(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise LikemindError(f"Cannot write {path}: its name should end in {', '.join(_FORMATS)}.")
    return suffix


def write_table(table: pl.DataFrame, path: PathLike) -> None:
    suffix = table_format(path)
    with atomic_write(path) as file:
        if suffix == ".parquet":
            table.write_parquet(file)
        elif suffix == ".jsonl":
            table.write_ndjson(file)
        else:
            for_spreadsheets(table).write_csv(file, separator="," if suffix == ".csv" else "\t")


def for_spreadsheets(table: pl.DataFrame) -> pl.DataFrame:
    """With an apostrophe before any text that would open as a formula."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(_FORMULA_START) & ~text.str.contains(_NUMBER)
    escaped = pl.when(is_formula).then("'" + text).otherwise(text).name.keep()
    names = pl.DataFrame({"name": table.columns}).select(escaped)["name"]
    return table.with_columns(escaped).rename(dict(zip(table.columns, names, strict=True)))


def unescaped(text: pl.Expr) -> pl.Expr:
    """Text as it was before `for_spreadsheets`."""
    is_escaped = text.str.starts_with("'") & text.str.contains(_FORMULA_START)
    return pl.when(is_escaped).then(text.str.slice(1)).otherwise(text)
