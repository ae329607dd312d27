"""Large delimited files without quotes, read straight into integers and categories.

Holding each cell as text first would take several times the time and memory. Nothing is lost:
a column becomes integers or moments only if each of its cells has the one plain spelling.
"""

import re
import secrets
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from likemind.data.readers.sources import Content
from likemind.kernels import cells
from likemind.kernels.arrays import Codes
from likemind.kernels.cells import Bytes, Longs, Words
from likemind.kernels.pool import map_chunks, thread_count

_BLOCK_BYTES = 2**19
_LONGEST_LINE = 2**14
_MOST_COLUMNS = 32
_INTEGER = re.compile(r"0|[1-9]\d{0,17}")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.0+)?(Z| UTC|\+00:?00)?", re.ASCII)


def read_plain(
    content: Content, start: int, separator: str, sample: Sequence[Sequence[str]]
) -> pl.DataFrame | None:
    """The lines from the byte `start`, or None unless all are as wide as the `sample` rows."""
    width, end = len(sample[0]), len(content)
    if width > _MOST_COLUMNS or any(len(row) != width for row in sample):
        return None
    if len(set(separator)) > 1 or len(separator) > 2 or not separator.isascii():
        return None
    edges = [start]
    while edges[-1] < end:
        place = min(edges[-1] + _BLOCK_BYTES, end - 1)
        newline = content.find(b"\n", place, place + _LONGEST_LINE)
        if newline < 0 and place + _LONGEST_LINE < end:
            return None
        edges.append(end if newline < 0 else newline + 1)
    text = np.frombuffer(content, np.uint8)
    blocks = [text[first:last] for first, last in pairwise(edges)]
    if last := blocks.pop().tobytes().rstrip(b"\r\n"):
        blocks.append(np.frombuffer(last + b"\n", np.uint8))
    lines = _Lines(blocks, separator, width)
    forms = {column: _form([row[column] for row in sample]) for column in range(width)}
    columns: dict[int, pl.Series] = {}
    # A column that turns out to hold other things than the sample did is read again, as words.
    while forms:
        if (found := lines.read(forms)) is None:
            return None
        columns |= found
        forms = {column: None for column in forms if column not in found}
    return pl.DataFrame({str(column): columns[column] for column in range(width)})


def _form(sample: list[str]) -> str | None:
    """ "0" for integers, a pattern for moments, and None for words."""
    if all(map(_INTEGER.fullmatch, sample)):
        return "0"
    return re.sub(r"\d", "0", sample[0]) if all(map(_MOMENT.fullmatch, sample)) else None


class _Lines:
    def __init__(self, blocks: list[Bytes], separator: str, width: int) -> None:
        self._blocks, self._mark = blocks, ord(separator[0])
        # `::` is read as `:` with an empty cell in between.
        self._step = len(separator)
        self._width = (width - 1) * self._step + 1
        counts = map_chunks(
            lambda at, stop: [*map(cells.count_lines, blocks[at:stop])], len(blocks), 16, "Reading"
        )
        self._rows = np.cumsum([0, *(count for part in counts for count in part)])

    def read(self, forms: dict[int, str | None]) -> dict[int, pl.Series] | None:
        """The columns that have their form throughout, or None if the text is not plain."""
        out = {
            column: np.empty(self._rows[-1], np.int64 if form else np.int32)
            for column, form in forms.items()
        }
        failed: set[int | None] = set()

        def read_blocks(first: int, last: int) -> tuple[slice, dict[int, "_Vocabulary"]]:
            vocabularies = {column: _Vocabulary() for column, form in forms.items() if not form}
            starts = np.empty(_BLOCK_BYTES + _LONGEST_LINE + 3, np.uint32)
            for block in range(first, last):
                text, rows = self._blocks[block], slice(*self._rows[block : block + 2])
                if None in failed or not self._find_cells(text, starts, rows.stop - rows.start):
                    failed.add(None)
                    break
                for column in forms.keys() - failed:
                    place = text, starts, column * self._step, self._width
                    if (form := forms[column]) is None:
                        vocabularies[column].number(*place, out[column][rows])
                    elif not _read_numbers(form, *place, out[column][rows]):
                        failed.add(column)
            return slice(self._rows[first], self._rows[last]), vocabularies

        size = min(-(-len(self._blocks) // thread_count()), 512)
        pieces = map_chunks(read_blocks, len(self._blocks), size, "Reading")
        if None in failed:
            return None
        columns = {}
        for column in forms.keys() - failed:
            if (form := forms[column]) is not None:
                numbers = pl.Series(out[column])
                columns[column] = numbers if form == "0" else numbers.cast(pl.Datetime("us"))
            elif (
                words := _joined(out[column], [(rows, each[column]) for rows, each in pieces])
            ) is None:
                return None
            else:
                columns[column] = words
        return columns

    def _find_cells(self, text: Bytes, starts: np.ndarray, rows: int) -> bool:
        if not cells.find_cells(text, self._mark, self._width, starts):
            return False
        table = starts[: rows * self._width].reshape(rows, self._width)
        gaps = range(1, self._width, 2) if self._step == 2 else ()
        return all((table[:, gap + 1] - table[:, gap] == 1).all() for gap in gaps)


def _read_numbers(
    form: str, text: Bytes, starts: np.ndarray, column: int, width: int, out: Longs
) -> bool:
    if form == "0":
        return cells.read_integers(text, starts, column, width, out)
    pattern = np.frombuffer(form.encode(), np.uint8)
    return cells.read_moments(text, starts, column, width, pattern, _month_starts(), out)


@cache
def _month_starts() -> Longs:
    months = np.arange("0000-01", "10000-02", dtype="datetime64[M]")
    return months.astype("datetime64[D]").astype(np.int64)


class _Vocabulary:
    """The distinct cells that one thread has met in one column."""

    def __init__(self) -> None:
        seed = np.uint64(secrets.randbits(63))  # so that no file can be made of collisions
        self._words = Words(
            np.empty(0, np.int32), np.zeros(1, np.int64), np.empty(0, np.uint8), seed
        )
        self._count = 0

    def number(self, text: Bytes, starts: np.ndarray, column: int, width: int, out: Codes) -> None:
        words, most = self._words, self._count + len(out)
        if (needed := words.starts[self._count] + len(text)) > len(words.pool):
            words = words._replace(pool=_grown(words.pool, 2 * needed))
        if 2 * most > len(words.slots):
            size = 1 << (2 * most).bit_length()
            words = words._replace(
                slots=np.full(size, -1, np.int32), starts=_grown(words.starts, size)
            )
            cells.fill_slots(words, self._count)
        self._words = words
        self._count = cells.number_words(text, starts, column, width, words, self._count, out)

    def values(self) -> pl.Series | None:
        """None if any is quoted, holds a line break, or is not UTF-8."""
        lines = self._words.pool[: self._words.starts[self._count]].tobytes()
        if b'"' in lines or b"\r" in lines:
            return None
        try:
            text = pl.Series([lines[:-1]]).cast(pl.String)
        except pl.exceptions.PolarsError:
            return None
        return text.str.split("\n")[0].replace("", None)


def _grown(array: np.ndarray, size: int) -> np.ndarray:
    larger = np.empty(size, array.dtype)
    larger[: len(array)] = array
    return larger


def _joined(codes: Codes, pieces: list[tuple[slice, _Vocabulary]]) -> pl.Series | None:
    """One column from the codes that each piece of the rows has in its own vocabulary."""
    values = [each for _, vocabulary in pieces if (each := vocabulary.values()) is not None]
    if len(values) < len(pieces):
        return None
    offsets = np.cumsum([0, *map(len, values)])
    for (rows, _), offset in zip(pieces[1:], offsets[1:], strict=False):
        codes[rows] += np.int32(offset)
    every = pl.concat(values)
    if len(every) < len(codes) / 4:
        every = every.cast(pl.Enum(every.drop_nulls().unique()))
    return every.gather(pl.Series(codes.view(np.uint32)))
