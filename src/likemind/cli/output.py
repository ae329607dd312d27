"""Results on stdout: tables for people, CSV for pipes, JSON for programs."""

import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from likemind._core.progress import notice

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS_SHOWN = 200
_WIDTH_IN_A_PIPE = 200
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Users' text, unable to steer the terminal."""
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", str(text))


def print_json(document: Any) -> None:
    # JSON has no NaN or infinity.
    plain = json.loads(json.dumps(document, default=str), parse_constant=lambda _: None)
    print(json.dumps(plain, indent=2))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "", width: int = 0
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, name in enumerate(header):
        numeric = any(isinstance(row[place], int | float) for row in rows)
        table.add_column(
            Text(printable(name)), justify="right" if numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console(width=width or (None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE))
    if title:
        console.print(Text(printable(title), style="bold"))
    console.print(table)


def check_destination(out: Path | None, *inputs: Path) -> None:
    from likemind._core.files import check_writable
    from likemind._core.tables import table_format

    if out is not None:
        check_writable(out, inputs)
        table_format(out)


def emit(table: "pl.DataFrame", out: Path | None, json_key: str | None = None) -> None:
    """To the file `out`, or else to stdout: as JSON under `json_key`, as a table or as CSV."""
    from likemind._core.tables import for_spreadsheets, write_table

    if out is not None:
        write_table(table, out)
        announce_written(len(table), out, bool(json_key))
    elif json_key:
        print(f'{{"{json_key}": {table.write_json()}}}')
    elif sys.stdout.isatty():
        print_table(table.columns, table.head(_MOST_ROWS_SHOWN).iter_rows())
        if len(table) > _MOST_ROWS_SHOWN:
            notice(f"{len(table) - _MOST_ROWS_SHOWN:,} more rows. Add --out FILE for all of them.")
    else:
        table = for_spreadsheets(table)
        sys.stdout.write(table.clear().write_csv())
        for part in table.iter_slices(1 << 18):
            sys.stdout.write(part.write_csv(include_header=False))


def announce_written(rows: int, out: Path, as_json: bool) -> None:
    notice(f"Wrote {rows:,} rows to {out}.")
    if as_json:
        print_json({"rows": rows, "out": out})


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return f"{value:.4f}" if isinstance(value, float) else printable(value)
