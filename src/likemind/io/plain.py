"""Large delimited files with one row on each line, read straight into integers and categories.

Holding each cell as text first would take several times the time and memory. Nothing is lost:
a column becomes integers or moments only if each of its cells has the one plain spelling.
"""

import re
import secrets
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Codes
from likemind._core.pool import map_chunks, thread_count
from likemind.data.bulk import side_by_side
from likemind.data.ids import Coded
from likemind.io import cells
from likemind.io.cells import Bytes, Longs, Words
from likemind.io.sources import Content

_BLOCK_BYTES = 2**19
_MOST_BLOCKS_AT_ONCE = 512
_MOST_COLUMNS = 32
_INTEGER = re.compile(r"0|[1-9]\d{0,17}")
_STANDARD_QUOTES = r'^([^"]*|"([^"]|"")*")$'
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.0+)?(Z| UTC|\+00:?00)?", re.ASCII)


class _Form(NamedTuple):
    """What each cell of a column is taken to be."""

    dtype: type[np.generic]
    pattern: str | None  # None for words, and empty for integers


_WORDS, _SHORT, _LONG = _Form(np.int32, None), _Form(np.int32, ""), _Form(np.int64, "")


def read_plain(
    content: Content, start: int, separator: str, sample: Sequence[Sequence[str]]
) -> pl.DataFrame | None:
    """The lines from the byte `start`, or None unless all are as wide as the `sample` rows."""
    width = len(sample[0])
    if width > _MOST_COLUMNS or any(len(row) != width for row in sample):
        return None
    if len(set(separator)) > 1 or len(separator) > 2 or not separator.isascii():
        return None
    if len(separator) > 1 and content.find(b'"', start) >= 0:
        return None  # beside `::`, a quote is just text
    forms = {column: _form([row[column] for row in sample]) for column in range(width)}
    columns: dict[int, pl.Series] = {}
    try:
        lines = _Lines(_blocks(content, start), separator, width)
        # A column that turns out to hold other things than the sample did is read again.
        while forms:
            columns |= lines.read(forms)
            left = {column: form for column, form in forms.items() if column not in columns}
            forms = {column: _LONG if form == _SHORT else _WORDS for column, form in left.items()}
    except _NotPlainError:
        return None
    return pl.DataFrame({str(column): columns[column] for column in range(width)})


class _NotPlainError(Exception):
    pass


def _form(sample: list[str]) -> _Form:
    if all(map(_INTEGER.fullmatch, sample)):
        return _SHORT if max(map(int, sample)) < 2**31 else _LONG
    if all(map(_MOMENT.fullmatch, sample)):
        return _Form(np.int64, re.sub(r"\d", "0", sample[0]))
    return _WORDS


def _blocks(content: Content, start: int) -> list[Bytes]:
    """Runs of whole lines, each small enough to stay in a core's cache."""
    edges = [start]
    while (place := edges[-1] + _BLOCK_BYTES) + _BLOCK_BYTES < len(content):
        edges.append(content.find(b"\n", place, place + _BLOCK_BYTES // 2) + 1)
        if not edges[-1]:
            raise _NotPlainError
    ending = b"\r\n" if content.find(b"\r\n", edges[-1]) >= 0 else b"\n"
    last = content[edges[-1] :].rstrip(b"\r\n") + ending
    text = np.frombuffer(content, np.uint8)
    return [
        *(text[first:end] for first, end in pairwise(edges)),
        np.frombuffer(last + bytes(cells.PADDING), np.uint8, len(last)),
    ]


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

    def read(self, forms: dict[int, _Form]) -> dict[int, pl.Series]:
        """The columns that have their form throughout."""
        out = {column: np.empty(self._rows[-1], form.dtype) for column, form in forms.items()}
        failed: set[int] = set()

        def read_blocks(first: int, last: int) -> dict[int, "_Vocabulary"]:
            rows = slice(self._rows[first], self._rows[last])
            words = {column: _Vocabulary(rows) for column, form in forms.items() if form == _WORDS}
            starts = np.empty(2 * _BLOCK_BYTES + 3, np.uint32)
            for block in range(first, last):
                text, rows = self._blocks[block], slice(*self._rows[block : block + 2])
                self._find_cells(text, starts, rows.stop - rows.start)
                for column, form in forms.items():
                    place = text, starts, column * self._step, self._width
                    if form.pattern is None:
                        words[column].number(*place, out[column][rows])
                    elif column not in failed and not _read_numbers(
                        form.pattern, *place, out[column][rows]
                    ):
                        failed.add(column)
            return words

        size = min(-(-len(self._blocks) // thread_count()), _MOST_BLOCKS_AT_ONCE)
        pieces = map_chunks(read_blocks, len(self._blocks), size, "Reading")

        def finished(column: int) -> pl.Series:
            if (pattern := forms[column].pattern) is None:
                return _joined(out[column], [piece[column] for piece in pieces])
            numbers = pl.Series(out[column])
            return numbers.cast(pl.Datetime("us")) if pattern else numbers

        read = [column for column in forms if column not in failed]
        return side_by_side(finished, read, self._rows[-1])

    def _find_cells(self, text: Bytes, starts: np.ndarray, rows: int) -> None:
        if not cells.find_cells(text, self._mark, self._width, rows, starts):
            raise _NotPlainError
        table = starts[: rows * self._width].reshape(rows, self._width)
        for gap in range(1, self._width, 2) if self._step == 2 else ():
            if (table[:, gap + 1] - table[:, gap] != 1).any():
                raise _NotPlainError


def _read_numbers(
    pattern: str, text: Bytes, starts: np.ndarray, column: int, width: int, out: Longs
) -> bool:
    if not pattern:
        return cells.read_integers(text, starts, column, width, out)
    form = np.frombuffer(pattern.encode(), np.uint8)
    return cells.read_moments(text, starts, column, width, form, _month_starts(), out)


@cache
def _month_starts() -> Longs:
    months = np.arange("0000-01", "10000-02", dtype="datetime64[M]")
    return months.astype("datetime64[D]").astype(np.int64)


class _Vocabulary:
    """The distinct cells that one thread has met in its `rows` of one column."""

    def __init__(self, rows: slice) -> None:
        self.rows = rows
        seed = np.uint64(secrets.randbits(64))  # so that no file can be made of collisions
        self._words = Words(
            np.empty(0, np.int32), np.zeros(1, np.int64), np.empty(0, np.uint8), seed
        )
        self._count = 0

    def number(self, text: Bytes, starts: np.ndarray, column: int, width: int, out: Codes) -> None:
        words, most = self._words, self._count + len(out)
        if (needed := words.starts[self._count] + len(text) + cells.PADDING) > len(words.pool):
            words = words._replace(pool=_grown(words.pool, 2 * needed))
        if 2 * most > len(words.slots):
            size = 1 << (2 * most).bit_length()
            words = words._replace(
                slots=np.full(size, -1, np.int32), starts=_grown(words.starts, size)
            )
            cells.fill_slots(words, self._count)
        self._words = words
        self._count = cells.number_words(text, starts, column, width, words, self._count, out)

    def values(self) -> pl.Series:
        lines = self._words.pool[: self._words.starts[self._count]].tobytes()
        if b"\r" in (lines := lines.replace(b"\r\n", b"\n")):
            raise _NotPlainError
        try:
            text = pl.Series([lines[:-1]]).cast(pl.String)
        except pl.exceptions.PolarsError:  # it is not UTF-8
            raise _NotPlainError from None
        words: pl.Series = text.str.split("\n")[0]
        if b'"' in lines:
            if not words.str.contains(_STANDARD_QUOTES).all():
                raise _NotPlainError
            words = words.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"')
        return words.replace("", None)


def _grown(array: np.ndarray, size: int) -> np.ndarray:
    larger = np.empty(size, array.dtype)
    larger[: len(array)] = array
    return larger


def _joined(codes: Codes, pieces: list[_Vocabulary]) -> pl.Series:
    """One column from the codes that each piece of the rows has in its own vocabulary."""
    values = [piece.values() for piece in pieces]
    for piece, offset in zip(pieces[1:], accumulate(map(len, values)), strict=False):
        codes[piece.rows] += offset
    every = pl.concat(values, rechunk=True)
    if len(every) < len(codes) / 4:
        # In the order of ids, so that their codes need no second pass.
        every = every.cast(pl.Enum(Coded.by_sorting(every.unique()).values))
    return every.gather(pl.Series(codes.view(np.uint32)))
