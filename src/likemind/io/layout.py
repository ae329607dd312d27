"""Where the table is among the first rows of a file or a sheet, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from likemind._core.words import counted, name_key
from likemind.data.frames.names import is_usual_name, rank
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.table import Part, Table, distinct_names
from likemind.data.frames.values import NO_VALUE

HEAD_ROWS = 100
_MOST_ROWS_ABOVE = 30
_MOST_NAMES_LOOKED_AT = 100
_LAST_ROWS = 50
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")
_TOTALS = ("total", "totals", "grandtotal", "sum", "summe", "gesamt")
_RECBOLE_TYPE = re.compile(r":(token|token_seq|float|float_seq)$")
Row = Sequence[str]


class Layout(NamedTuple):
    above: int  # the rows before the header, or before the data if there is none
    header: Row | None
    width: int

    @property
    def first_row(self) -> int:
        """Where the data begins."""
        return self.above + (self.header is not None)


def filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in rows if _has_text(row))
    return max(widths.items(), key=lambda found: (found[1], found[0]), default=(0, 0))


def known_names(row: Row, options: ReadOptions) -> int:
    """How many of a row's cells are names that we know for a column. Data has none."""
    given = {name_key(str(name)) for name in options.columns.values()} | {"id"}
    cells = [_RECBOLE_TYPE.sub("", cell) for cell in filled(row[:_MOST_NAMES_LOOKED_AT])]
    if any(map(_NUMBER.fullmatch, cells[:3])):
        return 0
    return sum(name_key(cell) in given or is_usual_name(cell) for cell in cells)


def find_layout(rows: Sequence[Row], options: ReadOptions) -> Layout:
    if not (content := [place for place, row in enumerate(rows) if _has_text(row)]):
        return Layout(len(rows), None, 0)
    top = content[:_MOST_ROWS_ABOVE]
    # Titles, remarks and group names fill fewer cells than the rows of the table do.
    least = min(3, usual_width([filled(rows[place]) for place in content[-_LAST_ROWS:]])[0])
    first = next((place for place in top if not _is_remark(rows[place], least, options)), top[0])
    named = {place: known_names(rows[place], options) for place in top if place < first + 3}
    best = max(named, key=lambda place: (named[place], -abs(place - first)))
    if options.header is not False and named[best] >= 2 and not _recurs(rows[best], rows[best:]):
        first, headed = best, True
    elif options.header is not None:
        headed = options.header
    elif options.format == "matrix":
        headed = _are_labels(rows[first][1:])
    else:
        headed = _is_header(rows[first], [rows[at] for at in content if at > first], options)
    if not headed and options.header is None and _is_numbering(rows[first], rows[first + 1 :]):
        first += 1
    width = max(len(rows[first]), usual_width(rows[first:])[0])
    return Layout(first, rows[first] if headed else None, width)


def _are_labels(row: Row) -> bool:
    """Unlike a matrix's ratings, labels are words, or whole numbers that all differ."""
    cells = [cell for cell in filled(row) if cell.lower() not in NO_VALUE]
    if not all(map(_NUMBER.fullmatch, cells)):
        return True
    distinct = len({*filter(str.isdecimal, cells)}) == len(cells) > 1
    return distinct and (cells == sorted(cells) or max(map(len, cells)) > 1)


def _is_numbering(first: Row, below: Sequence[Row]) -> bool:
    """Whether this is the 0,1,2 that pandas writes above columns without names."""
    if len(first) < 3 or list(first) != [str(place) for place in range(len(first))]:
        return False
    columns = zip(*(row for row in below if len(row) == len(first)), strict=True)
    return any(not any(map(str.isdecimal, column)) for column in columns)


def _has_text(row: Row) -> bool:
    return bool("".join(row).strip())


def _recurs(first: Row, rows: Sequence[Row]) -> bool:
    """Whether the row's first cell is a value, as other rows begin with it too."""
    return any(row and row[0] == first[0] and row[0].strip() and row != first for row in rows)


def _is_remark(row: Row, least: int, options: ReadOptions) -> bool:
    cells = filled(row)
    if len(cells) > 1 and len(filled(row[: len(cells)])) == len(cells) < len(row) <= least:
        return False  # a row of the table whose last cell is blank
    if len(cells) > 1 and (known_names(row, options) > 1 or any(map(_NUMBER.fullmatch, cells[:2]))):
        return cells[0].startswith("# ") and len(cells) < least
    return len(cells) < least or cells[0].startswith("# ")


def _is_header(first: Row, below: Sequence[Row], options: ReadOptions) -> bool:
    """A header differs in kind from the cells below it: words over numbers, mostly."""
    columns = [
        (cell.strip(), filled([row[place] for row in below if place < len(row)]))
        for place, cell in enumerate(first[:_MOST_NAMES_LOOKED_AT])
    ]
    corner, ids = columns[0]
    if not corner and len(columns) > 3 and ids and all(cell for cell, _ in columns[1:]):
        return True  # a matrix, or a frame that was saved with its index
    if rank("user", corner) is not None and corner not in ids and len(columns) > 3:
        return True
    differs = False
    for cell, cells in columns:
        cells = [each for each in cells if each.lower() not in NO_VALUE]
        if _NUMBER.fullmatch(cell) or cell in cells:
            return False
        if re.search(r"\d", cell) and _shape(cell) in map(_shape, cells):
            return False
        if cell.lower() not in NO_VALUE and cells:
            test = _NUMBER.fullmatch if re.search(r"\d", cell) else re.compile(r"\d").search
            differs |= sum(bool(test(each)) for each in cells) > 0.8 * len(cells)
    return (
        differs
        or known_names(first[:1], options) > 0
        or (not below and known_names(first, options) > 1)
    )


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def table_in_grid(cells: pl.DataFrame, part: Part, options: ReadOptions) -> Table:
    """The table among cells of text, which may have a title and a header."""
    rows = cells.head(HEAD_ROWS).fill_null("").rows()
    layout = find_layout(rows, options)._replace(width=cells.width)
    data = part._replace(lines=part.lines[layout.first_row :])
    return laid_out(Table(cells[layout.first_row :], part.name, (data,)), layout, rows)


def laid_out(table: Table, layout: Layout, first_rows: Sequence[Row]) -> Table:
    """Cells under their column names, with the rows around the data accounted for."""
    header = [cell.strip() for cell in layout.header or ()]
    header += [""] * (layout.width - len(header))
    columns = {}
    names = distinct_names(_RECBOLE_TYPE.sub("", name).lstrip("#") for name in header)
    for name, heading, column in zip(names, header, table.frame, strict=True):
        if heading.endswith(":token_seq") and rank("title", name) is None:
            columns[name] = column.cast(pl.String).str.split(" ")
        elif heading or column.null_count() < len(column):
            columns[name] = column
    frame = pl.DataFrame(columns)
    notes = table.notes
    if titles := sum(bool(filled(row)) for row in first_rows[: layout.above]):
        notes += (f"Skipped {counted(titles, 'line')} above the table in {table.name}.",)
    flaws = {**table.flaws, **_totals(frame)}
    if any(map(_RECBOLE_TYPE.search, header)):
        table = replace(table, format="recbole")
    return replace(
        table, frame=frame, textual=True, headed=layout.header is not None, flaws=flaws, notes=notes
    )


def _totals(frame: pl.DataFrame) -> dict[int, str]:
    last = frame.tail(_LAST_ROWS)
    for row, cells in reversed(list(enumerate(last.iter_rows(), len(frame) - len(last)))):
        if texts := filled([str(cell) for cell in cells if cell is not None]):
            if texts == ["```"]:
                return {row: "closing a code block"}
            is_sum = all(re.fullmatch(r"[-+\d.,eE\s]+", text) for text in texts[1:])
            alone = cells[0] is not None and is_sum and name_key(texts[0]) in _TOTALS
            is_total = alone and (frame.to_series() == cells[0]).sum() == 1
            return {row: "of totals"} if is_total else {}
    return {}
