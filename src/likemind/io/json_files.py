"""JSON Lines, and JSON documents that hold lists of records."""

import json
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError
from likemind.data.frames.conversion import flattened, from_records
from likemind.data.frames.limits import DEEPEST_NESTING, check_lines, check_shape, too_deep
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.table import Part, Table
from likemind.io.layout import known_names, table_in_grid
from likemind.io.sequences import LINE_FORMATS, from_histories, from_lists

# Numbers stay as they were spelt, so that no id is rounded.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_START = re.compile(rb'\s*(\{\s*["}]|\[\s*[\[{\]])')
_ONE_PER_LINE = re.compile(rb"\s*\{[^\n]*\}[ \t\r]*\n\s*\{")
_SPACE = re.compile(r"\s*")


def looks_like_json(content: bytes) -> bool:
    return _START.match(content) is not None


def read_json(content: bytes, name: str, options: ReadOptions) -> dict[str, Table]:
    """One table, or one for each list of records in an object. `content` is UTF-8."""
    if _ONE_PER_LINE.match(content):
        check_lines(content, name)
        if (table := _regular_lines(content, name)) is not None:
            return {"": table}
    lines, values = [], []
    for line, value in _documents(content.decode(), name):
        lines.append(line)
        values.append(value)
    document = values[0] if len(values) == 1 else None
    lists = document if isinstance(document, list) else values
    if options.format in LINE_FORMATS and all(isinstance(each, list) for each in lists):
        return {
            "": from_lists(lists, Part(name, range(1, len(lists) + 1), "record"), options.format)
        }
    if isinstance(document, list):
        return {"": _listed(document, name)}
    if isinstance(document, dict) and (tables := _in_object(document, name, options)):
        return tables
    return {"": _table(values, Part(name, np.array(lines, np.intp)))}


def _regular_lines(content: bytes, name: str) -> Table | None:
    """By Polars, if every line is a flat object, or one with few enough brackets to be shallow."""
    line = pl.col("line")
    lines = pl.read_lines(content).select(
        filled=line.str.strip_chars() != "",
        brackets=line.str.count_matches("{", literal=True)
        + line.str.count_matches("[", literal=True),
    )
    if (lines["brackets"] > DEEPEST_NESTING).any():
        return None
    try:
        schema = pl.scan_ndjson(content, infer_schema_length=None).collect_schema()
        check_shape(len(lines), _leaves(pl.Struct(schema)), name)
        frame = pl.read_ndjson(
            content, schema={key: _as_text(dtype) for key, dtype in schema.items()}
        )
    except pl.exceptions.PolarsError:
        return None
    numbers = np.flatnonzero(lines["filled"].to_numpy()) + 1
    if len(numbers) != len(frame):
        return None
    return Table(flattened(frame), name, (Part(name, numbers),), textual=True)


def _as_text(dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _as_text(field.dtype) for field in dtype.fields})
    return pl.List(_as_text(dtype.inner)) if isinstance(dtype, pl.List) else pl.String


def _leaves(dtype: Any) -> int:
    if isinstance(dtype, pl.Struct):
        return sum(_leaves(field.dtype) for field in dtype.fields)
    return 1


def _documents(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each value at the top of the text, with the line on which it starts."""
    line, counted_to, end = 1, 0, 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, counted_to = line + text.count("\n", counted_to, start), start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except RecursionError:
            raise too_deep(f"{name}, line {line}") from None
        except json.JSONDecodeError as error:
            place = f"{name}, line {error.lineno}, column {error.colno}"
            raise LikemindError(f"{place}: this is not valid JSON ({error.msg}).") from None
        yield line, value


def _in_object(document: dict[str, Any], name: str, options: ReadOptions) -> dict[str, Table]:
    """Lists of records under any keys, and the forms that pandas writes."""
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return {"": _listed([document["columns"], *document["data"]], name)}
    lists = {
        key: each
        for key, each in document.items()
        if isinstance(each, list) and each and isinstance(each[0], dict)
    }
    if lists:
        return {key: _listed(each, f"{name} [{key}]") for key, each in lists.items()}
    columns = list(document.values())
    if len(columns) == 1 and isinstance(columns[0], dict):
        return _in_object(columns[0], name, options)
    if columns and all(isinstance(each, dict) for each in columns):
        if not all(key.isdecimal() for key in columns[0]):
            return {"": _listed([{"id": key} | each for key, each in document.items()], name)}
        records = [{key: each.get(row) for key, each in document.items()} for row in columns[0]]
        return {"": _listed(records, name)}
    if not columns or not all(isinstance(each, list) for each in columns):
        return {}
    if len(set(map(len, columns))) > 1 or not known_names([*document], options):
        return {"": from_histories(document, name)}
    return {
        "": _listed(
            [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)], name
        )
    }


def _listed(records: list[Any], name: str) -> Table:
    return _table(records, Part(name, range(1, len(records) + 1), "record"))


def _table(records: list[Any], part: Part) -> Table:
    if records and all(isinstance(record, list) for record in records):
        return _from_arrays(records, part)
    table = Table(pl.DataFrame(), part.name, (part,), textual=True)
    for row in (row for row, record in enumerate(records) if not isinstance(record, dict)):
        raise LikemindError(f"{table.place(row)}: a record should be an object, with named fields.")
    return table.with_frame(flattened(from_records(records, part.name)))


def _from_arrays(records: list[list[Any]], part: Part) -> Table:
    check_shape(len(records), max(map(len, records)), part.name)
    columns = (
        pl.Series(str(place), ["" if cell is None else str(cell) for cell in cells])
        for place, cells in enumerate(zip_longest(*records))
    )
    return table_in_grid(pl.DataFrame(list(columns)), part, ReadOptions())
