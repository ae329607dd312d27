"""What the MovieLens archives say only in their README files."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from likemind._core.words import spaced
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.table import Table
from likemind.io.delimited import read_delimited
from likemind.io.sources import Source, as_utf8

_GENRES = spaced(
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)
# The codes of the 1M set, under the 100K set's names where it has the same occupation.
_OCCUPATIONS = spaced(
    "other educator artist administrator student customer-service healthcare executive farmer "
    "homemaker pupil lawyer programmer retired marketing scientist self-employed engineer "
    "tradesman none writer"
)
# Each file's separator and columns, and how its first line begins.
_TABLES = {
    "u.user": ("|", ["user", "age", "gender", "occupation", "zip"], rb"\d+\|\d+\|[MF]\|"),
    "u.item": ("|", ["item", "title", "release", "video", "url", *_GENRES], rb"\d+\|"),
    "users.dat": ("::", ["user", "gender", "age", "occupation", "zip"], rb"\d+::[MF]::"),
    "movies.dat": ("::", ["item", "title", "genres"], rb"\d+::"),
}
_OF_100K = ("u.data", "u.user", "u.item")
_EXTRAS = re.compile(r"(tags|links|genome-\w+)\.(csv|dat)")
_TEST_FOLD = re.compile(r"u([1-5])\.test")


def attribute_table(source: Source, content: bytes) -> Table | None:
    """The table of users or of films under its column names, if this file is one."""
    if source.file_name not in _TABLES:
        return None
    separator, names, start = _TABLES[source.file_name]
    if not re.match(start, content):
        return None
    text = as_utf8(content, source.name)[0]
    table = read_delimited(
        text, source.name, ReadOptions(separator=separator, header=False, format="none")
    )
    frame = table.frame.rename({str(at): name for at, name in enumerate(names, 1)}, strict=False)
    if _GENRES[-1] in frame:
        flagged = (
            pl.when(pl.col(genre).cast(pl.String) == "1").then(pl.lit(genre)) for genre in _GENRES
        )
        frame = frame.select("item", "title", genres=pl.concat_list(flagged).list.drop_nulls())
    elif source.file_name == "users.dat" and "occupation" in frame:
        named = {str(code): name for code, name in enumerate(_OCCUPATIONS)}
        frame = frame.with_columns(pl.col("occupation").cast(pl.String).replace(named))
    return replace(table, frame=frame, headed=True)


def needed(sources: Sequence[Source]) -> list[Source]:
    """Without the tags, links and ready-made splits, if these are the files of MovieLens."""
    names = {source.file_name for source in sources}
    if "u.data" in names:
        return [source for source in sources if source.file_name in _OF_100K]
    if {"ratings.csv", "movies.csv"} <= names or {"ratings.dat", "movies.dat"} <= names:
        return [source for source in sources if not _EXTRAS.fullmatch(source.file_name)]
    return list(sources)


def with_folds(table: Table, sources: Sequence[Source]) -> Table:
    """With a column `fold` that says which of u1.test to u5.test holds each rating."""
    if not table.name.endswith("u.data") or table.headed:
        return table
    keys = table.frame.columns[:2]
    pair, tests = pl.col(keys).cast(pl.String), []
    for source in sources:
        if match := _TEST_FOLD.fullmatch(source.file_name):
            text = as_utf8(source.content(), source.name)[0]
            test = read_delimited(text, source.name, ReadOptions())
            tests.append(test.frame.select(pair, fold=int(match[1])))
    if not tests:
        return table
    tested = pl.concat(tests).unique(keys, keep="first", maintain_order=True)
    folds = table.frame.select(pair).join(tested, keys, "left", maintain_order="left")["fold"]
    return table.with_frame(table.frame.with_columns(folds))
