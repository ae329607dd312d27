"""Delimited text: CSV, TSV, `::`, spaces and the like."""

import csv
import io
import re
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError
from likemind._core.words import counted
from likemind.data.frames.limits import LONGEST_LINE, check_lines, check_shape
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
from likemind.io.sequences import refuse_lists

# Among equals the earlier wins: `u;a;4,5` has a decimal comma.
_SEPARATORS = ("::", "\t", ";", ",", "|", "\x01", " ")
_STAND_IN = "\x1f"  # for a separator of several bytes, which no parser takes
_HEAD_BYTES = 2**18
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n')


def read_delimited(content: bytes, name: str, options: ReadOptions) -> Table:
    """Every cell as text. `content` is UTF-8."""
    if content.find(b"\r", 0, _HEAD_BYTES) >= 0 and b"\n" not in content[:_HEAD_BYTES].rstrip():
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    check_lines(content, name)
    head = content[: content.find(b"\n", _HEAD_BYTES) + 1 or None].decode()
    if len(re.findall("[\0\2-\b\16-\32]", head[:4000])) > 2 + len(head[:4000]) / 40:
        raise LikemindError(
            f"{name} is not text, nor in another format that likemind reads. If it is text in "
            "an unusual encoding, name that, as in --encoding utf-16-le."
        )
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    top = list(islice(io.StringIO(head, newline=""), HEAD_ROWS))
    hint = _EXCEL_HINT.match(head)
    separator = options.separator or (hint[1] if hint else _separator(top, options))
    rows, ends = _first_rows(top, separator)
    breaks = content.count(b"\n")
    check_shape(breaks, max(map(len, rows), default=0), name)
    layout = find_layout(rows, options)
    if options.format is None and known_names(layout.header or (), options) == 0:
        refuse_lists(rows, name)
    content, mark = _with_single_mark(content, separator)
    lines = range([0, *ends][layout.first_row] + 1, breaks + 1 + (not content.endswith(b"\n")))
    frame, part = _body(content, name, mark, layout, lines)
    table = Table(frame, name, (part,), separator=separator, flaws=_cut_off(content, mark, frame))
    return laid_out(table, layout, rows)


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


def _body(
    content: bytes, name: str, mark: str, layout: Layout, lines: range
) -> tuple[pl.DataFrame, Part]:
    """The rows below the header, and the line on which each starts."""
    schema = dict.fromkeys(map(str, range(layout.width)), pl.String)
    parse = partial(
        pl.read_csv,
        has_header=False,
        separator=mark,
        schema=schema,
        missing_columns="insert",
        raise_if_empty=False,
    )
    quoted = mark != _STAND_IN and b'"' in content
    skipped = lines.start - 1
    # A quote after a space opens a value, unless it closes one such as "CARD, ".
    spaced_quote = re.escape(f'{mark} "') + f"[^{re.escape(mark)}\r\n]"
    odd_quotes = quoted and (b'\\"' in content or re.search(spaced_quote.encode(), content))
    if not odd_quotes and (layout.header is None or len(layout.header) == layout.width):
        with suppress(pl.exceptions.PolarsError):
            frame = parse(content, quote_char='"' if quoted else None, skip_lines=skipped)
            if len(frame) == len(lines):
                return frame, Part(name, lines)
    styles: list[dict[str, Any]] = [{"strict": True}] if quoted else []
    if quoted and b'\\"' in content:
        styles.append({"strict": True, "escapechar": "\\"})
    # Files with tabs or bars mostly have no quoting, so a quote in them is just text.
    if not quoted or (mark not in ",;" and not content.startswith(b'"')):
        styles.append({"quoting": csv.QUOTE_NONE})
    errors = []
    for style in styles:
        try:
            text, part = _standardised(
                _reader(content, mark, skipped, **style), name, layout, skipped
            )
            return parse(text, separator=","), part
        except LikemindError as error:
            errors.append(error)
    raise errors[0]


def _standardised(reader: Any, name: str, layout: Layout, skipped: int) -> tuple[bytes, Part]:
    """Ragged rows and stray quotes as RFC 4180. Polars can neither read them nor name a line."""
    allowed, lines = len(layout.header or range(layout.width)), [skipped + 1]
    writer = csv.writer(text := io.StringIO())
    try:
        for row in reader:
            if len(row) > allowed and filled(row[allowed:]):
                raise LikemindError(
                    f"{name}, line {lines[-1]}: {counted(len(row), 'field')}, where the table "
                    f"has {allowed}. A value that contains the separator needs quotes around it."
                )
            writer.writerow((row + [""] * layout.width)[: layout.width])
            lines.append(skipped + reader.line_num + 1)
    except csv.Error as error:
        raise LikemindError(
            f"{name}, line {lines[-1]}: a quote opens a value and does not close it ({error})."
        ) from None
    return text.getvalue().encode(), Part(name, np.array(lines[:-1], np.intp))


def _cut_off(content: bytes, mark: str, frame: pl.DataFrame) -> dict[int, str]:
    """A last line that lacks both its end and some fields may end in half an id."""
    if len(frame) < 2 or content.endswith((b"\n", b"\r")) or frame[-1, -1] is not None:
        return {}
    before, last = content[-LONGEST_LINE:].rsplit(b"\n", 2)[-2:]
    short = last.count(mark.encode()) < min(before.count(mark.encode()), frame.width - 1)
    return {len(frame) - 1: "cut off at the end of the file"} if short and last.strip() else {}
