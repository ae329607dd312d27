"""The tables in one file, whose format its first bytes tell."""

import os
import re
from dataclasses import replace
from pathlib import PurePosixPath

import polars as pl
import polars.selectors as cs

from likemind._core.errors import LikemindError
from likemind.data.frames.conversion import flattened
from likemind.data.frames.limits import check_shape
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.table import Table
from likemind.io import movielens
from likemind.io.delimited import read_delimited
from likemind.io.exports import unnested
from likemind.io.json_files import looks_like_json, read_json
from likemind.io.sequences import LINE_FORMATS, read_lines
from likemind.io.sources import Source, as_utf8, is_zip, members
from likemind.io.subjects import Found, Label
from likemind.io.workbooks import read_workbook
from likemind.io.xml_files import looks_like_xml, read_xml

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_OTHER_FORMATS = {
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard. Unpack it first",
    rb"(?s).{257}ustar": "a tar archive. Unpack it first",
    rb"7z\xbc\xaf|Rar!\x1a": "an archive that is not a zip. Unpack it first",
    rb"SQLite format 3": "a SQLite database. For an event store, give its URL: sqlite:///FILE",
    rb"%PDF-": "a PDF document. Export the data as CSV",
    rb"(?i)\s*<(!doctype|html)": "a web page. Export the data as CSV",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`",
}


def tables_in(source: Source, content: bytes, options: ReadOptions) -> list[Found]:
    name = source.name
    if is_zip(content) and (inside := members(source, content)) is not None:
        return [found for each in inside for found in tables_in(each, each.content(), options)]
    if is_zip(content) or content[:4] == _OLD_EXCEL:
        tables = read_workbook(content, name, options)
    elif content[:4] == b"PAR1" or content[:6] == b"ARROW1":
        tables = {"": _columnar(content, name)}
    else:
        tables = _text(source, content, options)
    if len(tables) == 1:
        tables = {source.file_name: tables.popitem()[1]}
    return [
        Found(Label(label), unnested(_with_partitions(table)), options)
        for label, table in tables.items()
    ]


def _with_partitions(table: Table) -> Table:
    """A folder named `key=value` stands for a column, as Spark and Hive write them."""
    folders = (part.partition("=") for part in PurePosixPath(table.name).parent.parts)
    values = {key: pl.lit(value) for key, _, value in folders if value and key not in table.frame}
    return table.with_frame(table.frame.with_columns(**values)) if table.headed else table


def _text(source: Source, content: bytes, options: ReadOptions) -> dict[str, Table]:
    name = source.name
    if looks_like_xml(content[:1000]):
        return {"": read_xml(content, name)}
    for magic, advice in _OTHER_FORMATS.items():
        if re.match(magic, content):
            raise LikemindError(f"{name} is {advice}.")
    if (table := movielens.attribute_table(source, content)) is not None:
        return {"": table}
    content, warning = as_utf8(content, name, options.encoding)
    if re.fullmatch(rb"\s*", content):
        return {}
    if source.file_name.endswith(_JSON_SUFFIXES) or looks_like_json(content):
        tables = read_json(content, name, options)
    elif options.format in LINE_FORMATS:
        tables = {"": read_lines(content, name, options)}
    else:
        tables = {"": read_delimited(content, name, options)}
    return {label: replace(table, warning=warning) for label, table in tables.items()}


def _columnar(content: bytes, name: str) -> Table:
    # Polars refuses a zone such as +05:30 unless told not to. Only the instants matter here.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    try:
        scanner = pl.scan_parquet if content[:4] == b"PAR1" else pl.scan_ipc
        scan = scanner(content)
        check_shape(scan.select(pl.len()).collect().item(), len(scan.collect_schema()), name)
        return Table.of(
            flattened(scan.collect()).with_columns(
                cs.datetime(time_zone="*").dt.convert_time_zone("UTC")
            ),
            name,
        )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise LikemindError(f"Cannot read {name}: it is damaged or cut off ({cause}).") from None
