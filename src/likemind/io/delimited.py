"""Delimited text: CSV, TSV, `::`, spaces and the like."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError
from likemind._core.words import counted
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.table import Part, Table
from likemind.io.layout import (
    HEAD_ROWS,
    Layout,
    filled,
    find_layout,
    known_names,
    laid_out,
    usual_width,
)
from likemind.io.limits import LONGEST_LINE, check_lines, check_shape
from likemind.io.plain import read_plain
from likemind.io.sources import Content

# Among equals the earlier wins: `u;a;4,5` has a decimal comma.
_SEPARATORS = ("::", "\t", ";", ",", "|", "\x01", " ")
_STAND_IN = "\x1f"  # for a separator of several bytes, which no parser takes
_HEAD_BYTES = 2**18
_BATCH_ROWS = 50_000
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n')


class _Head(NamedTuple):
    """What the first lines of a file show."""

    lines: list[str]
    separator: str
    rows: list[list[str]]
    layout: Layout
    skipped: int  # the lines before the first row of data

    @staticmethod
    def of(text: str, name: str, options: ReadOptions) -> "_Head":
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        if len(re.findall("[\0\2-\b\16-\32]", text[:4000])) > 2 + len(text[:4000]) / 40:
            raise LikemindError(
                f"{name} is not text, nor in another format that likemind reads. If it is text in "
                "an unusual encoding, name that, as in --encoding utf-16-le."
            )
        lines = list(islice(io.StringIO(text, newline=""), HEAD_ROWS))
        hint = _EXCEL_HINT.match(text)
        separator = options.separator or (hint[1] if hint else _separator(lines, options))
        rows, ends = _first_rows(lines, separator)
        check_shape(1, max(map(len, rows), default=0), name)
        layout = find_layout(rows, options)
        skipped = [0, *ends][layout.first_row]
        return _Head(lines, separator, rows, layout, skipped)

    def check_size(self, size: int, name: str) -> None:
        rows = size * len(self.lines) // max(sum(map(len, self.lines)), 1)
        check_shape(rows, self.layout.width, name)

    def table(self, frame: pl.DataFrame, part: Part, flaws: dict[int, str]) -> Table:
        table = Table(frame, part.name, (part,), separator=self.separator, flaws=flaws)
        return laid_out(table, self.layout, self.rows)


def read_delimited(content: bytes, name: str, options: ReadOptions) -> Table:
    """`content` is UTF-8."""
    if content.find(b"\r", 0, _HEAD_BYTES) >= 0 and b"\n" not in content[:_HEAD_BYTES].rstrip():
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    check_lines(content, name)
    head = _Head.of(content[: content.find(b"\n", _HEAD_BYTES) + 1 or None].decode(), name, options)
    head.check_size(len(content), name)
    body = _Body(content, name, head.separator, head.layout, head.skipped)
    frame, numbers = body.regular() or body.irregular()
    return head.table(frame, Part(name, numbers), body.cut_off(frame))


def read_if_plain(content: Content, name: str, options: ReadOptions) -> Table | None:
    """The table of `read_delimited`, much faster, for UTF-8 with a full row on each line."""
    start = content[: content.rfind(b"\n", 0, _HEAD_BYTES) + 1]
    head = _Head.of(start.decode("utf-8-sig", errors="replace"), name, options)
    sample, width = head.rows[head.layout.first_row :], head.layout.width
    if not sample or len(sample[0]) != width or len(head.layout.header or sample[0]) != width:
        return None
    head.check_size(len(content), name)
    above = "".join(head.lines[: head.skipped]).encode()
    if (offset := start.find(above, 3 * start.startswith(codecs.BOM_UTF8), len(above) + 3)) < 0:
        return None
    if (frame := read_plain(content, offset + len(above), head.separator, sample)) is None:
        return None
    return head.table(frame, Part(name, range(head.skipped + 1, head.skipped + len(frame) + 1)), {})


def _separator(lines: list[str], options: ReadOptions) -> str:
    """The one that gives a header of known names, or else the most rows of one width."""

    def merit(separator: str) -> tuple[bool, int]:
        rows = _first_rows(lines, separator)[0]
        width, count = usual_width([row for row in rows if len(row) > 1])
        top = [row for row in rows[:30] if len(row) > 1 and width - 1 <= len(row)]
        if separator == " ":  # which also splits titles and names into words
            top, width = [row for row in top if not re.search("[,;|\t]", " ".join(row))], 2
        named = any(known_names(row, options) > 1 for row in top[:5])
        return named, count * min(width, 3) ** 2

    present = [each for each in _SEPARATORS if any(each in line for line in lines)]
    if len(present) < 2:
        return next(iter(present), ",")
    first = next(line for line in lines if line.strip())
    in_first = [each for each in present if each in first]
    if len(in_first) == 1 and in_first != [" "] and merit(in_first[0])[0]:
        return in_first[0]
    return max(present, key=merit)


def _first_rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows in these lines, and the number of the line on which each ends."""
    content, mark = _with_single_mark("".join(lines).encode(), separator)
    quoting = csv.QUOTE_NONE if mark == _STAND_IN else csv.QUOTE_MINIMAL
    reader = _reader(content, mark, quoting=quoting)
    numbered = [(row, reader.line_num) for row in reader]
    return [row for row, _ in numbered], [end for _, end in numbered]


def _with_single_mark(content: bytes, separator: str) -> tuple[bytes, str]:
    if separator == " " and any(each in content for each in (b"  ", b"\t", b"\n ", b" \n", b" \r")):
        content = re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"[ \t]+", b" ", content))
    if len(separator.encode()) > 1:
        return content.replace(separator.encode(), _STAND_IN.encode()), _STAND_IN
    return content, separator


def _reader(content: bytes, mark: str, skipped: int = 0, **style: Any) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    return csv.reader(
        islice(lines, skipped, None), delimiter=mark, skipinitialspace=mark != " ", **style
    )


class _Body:
    """The rows below the header, as text."""

    def __init__(
        self, content: bytes, name: str, separator: str, layout: Layout, skipped: int
    ) -> None:
        self._content, self._mark = _with_single_mark(content, separator)
        self._name, self._layout, self._skipped = name, layout, skipped
        self._schema = dict.fromkeys(map(str, range(layout.width)), pl.String)
        self._quoted = self._mark != _STAND_IN and b'"' in content

    def regular(self) -> tuple[pl.DataFrame, range] | None:
        """By Polars, if each line is one row of the header's width with standard quotes."""
        content, header = self._content, self._layout.header
        if header is not None and len(header) < self._layout.width:
            return None
        head, spaced_mark = content[:_HEAD_BYTES], f"{self._mark} ".encode()
        padded = head.count(spaced_mark) >= head.count(b"\n")
        if self._quoted and (b'\\"' in content or (padded and spaced_mark + b'"' in content)):
            return None
        try:
            frame = pl.read_csv(
                content,
                has_header=False,
                separator=self._mark,
                quote_char='"' if self._quoted else None,
                skip_lines=self._skipped,
                schema=self._schema,
                missing_columns="insert",
            )
        except (pl.exceptions.PolarsError, OSError):
            return None
        last = self._skipped + len(frame)
        if self._quoted and last != content.count(b"\n") + (not content.endswith(b"\n")):
            return None
        return frame, range(self._skipped + 1, last + 1)

    def irregular(self) -> tuple[pl.DataFrame, np.ndarray]:
        """By the csv module, which knows the line of each row and of each mistake."""
        unquoted: dict[str, Any] = {"quoting": csv.QUOTE_NONE}
        styles: list[dict[str, Any]] = [{"strict": True}] if self._quoted else [unquoted]
        if self._quoted and b'\\"' in self._content:
            styles.append({"strict": True, "escapechar": "\\"})
        # Files with tabs or bars mostly have no quoting, so a quote in them is just text.
        if self._quoted and self._mark not in ",;" and not self._content.startswith(b'"'):
            styles.append(unquoted)
        errors = []
        for style in styles:
            numbers: list[int] = []
            try:
                rows = self._rows(style, numbers)
                frames = [pl.DataFrame(schema=self._schema)]
                while batch := list(islice(rows, _BATCH_ROWS)):
                    columns = list(zip(*batch, strict=True))
                    frames.append(pl.DataFrame(columns, self._schema, orient="col"))
            except LikemindError as error:
                errors.append(error)
            else:
                frame = pl.concat(frames).select(pl.all().replace("", None))
                return frame, np.array(numbers, np.intp)
        raise errors[0]

    def _rows(self, style: dict[str, Any], numbers: list[int]) -> Iterator[list[str]]:
        width, header = self._layout.width, self._layout.header
        allowed = width if header is None else len(header)
        reader = _reader(self._content, self._mark, self._skipped, **style)
        line = self._skipped + 1
        try:
            for row in reader:
                if len(row) > allowed and filled(row[allowed:]):
                    raise LikemindError(
                        f"{self._name}, line {line}: {counted(len(row), 'field')}, where the table "
                        f"has {allowed}. A value that contains the separator needs quotes around "
                        "it."
                    )
                numbers.append(line)
                line = self._skipped + reader.line_num + 1
                yield row if len(row) == width else (row + [""] * width)[:width]
        except csv.Error as error:
            raise LikemindError(
                f"{self._name}, line {line}: a quote opens a value and does not close it ({error})."
            ) from None

    def cut_off(self, frame: pl.DataFrame) -> dict[int, str]:
        """A last line that lacks both its end and some fields may end in half an id."""
        content = self._content
        if len(frame) < 2 or content.endswith((b"\n", b"\r")) or frame[-1, -1] is not None:
            return {}
        two_lines = content[content.rfind(b"\n", 0, content.rfind(b"\n")) + 1 :]
        before, _, last = two_lines.rpartition(b"\n")
        marks = last.count(self._mark.encode())
        short = marks < min(before.count(self._mark.encode()), self._layout.width - 1)
        return {len(frame) - 1: "cut off at the end of the file"} if short and last.strip() else {}
