"""Files with a list of items on each line: users' sequences, sessions or baskets."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError
from likemind.data.frames.names import rank
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.table import Part, Table

LINE_FORMATS = {
    "sequences": "a user and then their items",
    "sessions": "a session's items",
    "baskets": "a basket's items",
}
_SEPARATORS = "\t;,| "


def read_lines(content: bytes, name: str, options: ReadOptions) -> Table:
    """A row for each item, in the order of the file. `content` is UTF-8."""
    text = content.decode()
    mark = options.separator or next((each for each in _SEPARATORS if each in text), " ")
    if len(mark) > 1:
        text, mark = text.replace(mark, "\x1f"), "\x1f"
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=mark, skipinitialspace=True, strict=True
    )
    try:
        rows = {line: [*filter(None, row)] for line, row in enumerate(reader, 1) if any(row)}
    except csv.Error as error:
        raise LikemindError(f"{name}, line {reader.line_num}: {error}.") from None
    first = next(iter(rows.values()), [""])[0]
    named = any(rank(role, first) is not None for role in ("user", "basket"))
    if rows and (named if options.header is None else options.header):
        del rows[min(rows)]
    if options.format == "sequences" and all(len(row) == 2 for row in rows.values()):
        # The items share one cell, as in `u1<tab>a b c`.
        rows = {
            line: [user, *re.findall(r"[^\s,|'\"\[\]]+", items)]
            for line, (user, items) in rows.items()
        }
    return from_lists([*rows.values()], Part(name, np.array([*rows], np.intp)), options.format)


def from_lists(lists: Sequence[Sequence[Any]], part: Part, format: str | None) -> Table:
    """A row for each item of each list. `numbered` later gives lists without a user their ids."""
    skip = int(format == "sequences")
    users = pl.Series([str(each[0]) if skip and each else "1" for each in lists], dtype=pl.String)
    table = Table(users.to_frame("user"), part.name, (part,), textual=True, format=format)
    table = table.gather(np.repeat(np.arange(len(lists)), [len(each[skip:]) for each in lists]))
    items = pl.Series(
        [*chain.from_iterable(each[skip:] for each in lists)], dtype=pl.String, strict=False
    )
    return table.with_frame(table.frame.with_columns(item=items))


def from_histories(histories: dict[str, list[Any]], name: str) -> Table:
    """From JSON with each user's items, or each user's baskets, oldest first."""
    lists = [
        [user, *(each if isinstance(each, list) else [each])]
        for user, history in histories.items()
        for each in history
    ]
    records = np.repeat(np.arange(len(histories)) + 1, [*map(len, histories.values())])
    table = from_lists(lists, Part(name, records, "record"), "sequences")
    if not any(isinstance(each, list) for each in chain.from_iterable(histories.values())):
        return table
    baskets = np.repeat(np.arange(len(lists)), [len(each) - 1 for each in lists])
    return replace(table, frame=table.frame.with_columns(basket=baskets), format="baskets")


def numbered(table: Table) -> Table:
    """Each session or basket as a user of its own, counted through all the files."""
    if table.format not in ("sessions", "baskets") or "basket" in table.frame:
        return table
    starts = np.concatenate([np.diff(part.lines, prepend=-1) != 0 for part in table.parts])
    ids = pl.Series(np.cumsum(starts))
    return table.with_frame(table.frame.with_columns(ids.alias(table.format[:-1]), user=ids))


def with_times(table: Table, times: Table) -> Table:
    """With the times from a file that has a time in the place of each item."""
    aligned = np.array_equal(table.parts[0].lines, times.parts[0].lines)
    if not aligned or not table.frame["user"].equals(times.frame["user"]):
        raise LikemindError(
            f"{times.name} does not have a time for each item of {table.name}, line by line."
        )
    return table.with_frame(table.frame.with_columns(time=times.frame["item"]))


def refuse_lists(rows: Sequence[Sequence[str]], name: str) -> None:
    """Stop at a file without a header whose lines have many lengths: it is no table."""
    rows = [cells for row in rows if (cells := [*filter(None, row)])]
    lengths = Counter(map(len, rows))
    if len(lengths) >= 3 and max(lengths) > 4 and max(lengths.values()) < 0.8 * len(rows):
        seen = f"its first lines have from {min(lengths)} to {max(lengths)} fields"
        raise LikemindError(f"{name} is no table: {seen}. {line_format_advice(rows, name)}")


def line_format_advice(rows: Sequence[Sequence[str]], name: str) -> str:
    """The three options, with the likeliest first."""
    firsts, others = [row[0] for row in rows], {cell for row in rows for cell in row[1:]}
    counting = all(map(str.isdecimal, firsts)) and all(
        int(a) + 1 == int(b) for a, b in pairwise(firsts)
    )
    likely = "sessions" if all(map(str.isdecimal, others)) else "baskets"
    if len(set(firsts)) == len(firsts) and (counting or others.isdisjoint(firsts)):
        likely = "sequences"
    order = sorted(LINE_FORMATS, key=lambda each: (each[:-1] not in name.lower(), each != likely))
    first, *rest = (f"--format {each} if each line has {LINE_FORMATS[each]}" for each in order)
    return f"Add {first}. Otherwise, add {', or '.join(rest)}."
