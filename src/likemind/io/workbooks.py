"""Excel and OpenDocument workbooks: a table for each sheet."""

import re
from typing import Any

from likemind._core.errors import LikemindError
from likemind.data.frames.limits import MOST_SHEET_CELLS, check_shape
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.table import Part, Table
from likemind.io.layout import table_in_grid
from likemind.io.sources import is_zip, workbook_parts

_LETTERS = 26
_AS_TEXT: dict[str, Any] = {"header_row": None, "skip_rows": 0, "dtypes": "string"}


def read_workbook(content: bytes, name: str, options: ReadOptions) -> dict[str, Table]:
    import fastexcel

    for part, xml in workbook_parts(name, content) if is_zip(content) else ():
        if "worksheets/" in part:
            _check_extent(xml, name)
    try:
        workbook = fastexcel.read_excel(content)
        sheets = {
            sheet: workbook.load_sheet(sheet, **_AS_TEXT).to_polars()
            for sheet in workbook.sheet_names
        }
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise LikemindError(f"Cannot read {name} as a workbook: {cause}.") from None
    tables = {}
    for sheet, cells in sheets.items():
        check_shape(1, cells.width, name)
        label = name if len(sheets) == 1 else f"{name} [{sheet}]"
        if len(cells):
            tables[sheet] = table_in_grid(
                cells, Part(label, range(1, len(cells) + 1), "row"), options
            )
    return tables


def _check_extent(xml: bytes, name: str) -> None:
    """One stray cell far from the others makes the reader allocate all those between."""
    last_row = re.compile(rb'<row [^>]*?r="(\d+)"').match(xml, max(xml.rfind(b"<row "), 0))
    columns = set(re.findall(rb' r="([A-Z]{2,3})\d', xml))
    width = max(map(_column_number, columns), default=_LETTERS)
    if last_row and int(last_row[1]) * width > MOST_SHEET_CELLS:
        raise LikemindError(
            f"{name} has a sheet of {int(last_row[1]):,} rows by {width:,} columns, and the limit "
            f"is {MOST_SHEET_CELLS:,} cells. Delete the unused rows and columns, or save it as CSV."
        )


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = number * _LETTERS + letter - ord("A") + 1
    return number
