"""`likemind.load`: a dataset from wherever it is kept."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError, unknown_name
from likemind._core.forks import require_polars
from likemind.data import filters
from likemind.data.calendar import calendar_context, calendar_factor
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.data.frames.builder import DatasetBuilder
from likemind.data.frames.conversion import table_of
from likemind.data.frames.id_columns import read_ids
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.roles import recognise
from likemind.data.frames.table import Table, blank_rows
from likemind.data.frames.times import read_times
from likemind.data.frames.values import labels
from likemind.data.implicit import explicit_ratings
from likemind.io import exports, plausibility
from likemind.io.folders import Tables
from likemind.io.formats import FORMATS
from likemind.io.locations import attribute_tables, name_of, tables_at, with_test
from likemind.io.sequences import LINE_FORMATS, numbered

_FORMAT_NAMES = (*LINE_FORMATS, "matrix", *(str(each.name) for each in FORMATS), "none")


@dataclass(frozen=True)
class Reading:
    """A dataset, and how it was taken in, unless it came ready made."""

    data: Dataset
    builder: DatasetBuilder | None = None


def load(
    source: Any,
    users: Any = None,
    items: Any = None,
    *,
    format: str | None = None,
    columns: Mapping[str, str | None] | None = None,
    context: Sequence[str] | None = None,
    scale: tuple[float, float] | None = None,
    weights: Mapping[str, float] | None = None,
    test: Any = None,
    liked: float | None = None,
    core: int | None = None,
    implicit: bool = False,
    half_life: float | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    matrix: bool = False,
    guest: str | int | None = None,
    emails: str | None = None,
) -> Dataset:
    """Read interactions, with any attributes of their users and items, as a dataset.

    Columns are recognised by name, and shop exports by their columns. Where the data is ambiguous
    or the result is hard to believe, the error names the argument to add.

    Args:
        source: A file, a folder, a glob, a list of files, a frame, the name of a MovieLens set,
            "demo", or an event store's URL.
        users: A file or frame of user attributes.
        items: A file or frame of item attributes.
        format: A layout ("sequences", "sessions", "baskets", "matrix"), an export ("shopify",
            "woocommerce", "magento", "ga4", "segment", "personalize", "gorse", "recbole"), or
            "none" to turn the detection of exports off.
        columns: The column of a role, such as `{"user": "buyer"}`. None says that there is none.
        context: Columns of context, or "part-of-day", "weekend" and "season" from the time.
        scale: The lowest and the highest rating.
        weights: The weights of event types.
        test: A file or frame of test rows, which become fold 1 of the split `given`.
        liked: Turn ratings of this value and up into events, and leave out the others.
        core: Keep only users with this many items, and items with this many users.
        implicit: Infer a rating from the events of each pair that has none.
        half_life: The days after which an event counts half towards such a rating.
        date_order: "dmy", "mdy" or "ymd", where the dates do not tell.
        decimal: "point" or "comma", where the numbers do not tell.
        separator: What separates the fields of a text file.
        header: Whether the first row names the columns.
        encoding: The encoding of a text file.
        sheet: The sheet of a workbook that holds the interactions.
        matrix: The same as `format="matrix"`: a row for each user and a column for each item.
        guest: A user id that stands for all guests, and so counts as missing.
        emails: "hash" or "keep" e-mail addresses that serve as user ids. By default, those of a
            shop's export are hashed. A user is found by their address either way.

    Returns:
        The dataset. Its `notes` say how it was read, and count the rows that were set aside.

    Example:
        >>> lm.load({"customer_id": [1, 1, 2], "sku": ["tea", "jam", "tea"]})
        <Dataset: 3 events by 2 users of 2 items>
    """
    form = date_order, decimal, separator, header, encoding, sheet, "matrix" if matrix else format
    options = ReadOptions(columns or {}, context, scale, weights or {}, *form, guest, emails)
    reading = read(source, users, items, test, options)
    if reading.builder is not None:
        reading.builder.warn()
    return refined(reading.data, liked, core, implicit, half_life)


def read(source: Any, users: Any, items: Any, test: Any, options: ReadOptions) -> Reading:
    """`load` before its filters, and without a word on stderr."""
    require_polars("Reading data")
    if options.format not in (None, *_FORMAT_NAMES):
        raise unknown_name("format", options.format, _FORMAT_NAMES)
    ready, as_it_is = _ready_made(source), (ReadOptions(), ReadOptions(emails="keep"))
    if ready is None:
        tables, name = tables_at(source, options), name_of(source)
    elif all(each is None for each in (users, items, test)) and options in as_it_is:
        return Reading(ready)
    else:
        tables, options = _taken_apart(ready, options, keeps_items=items is None)
        name = ready.name
    if test is not None:
        tables.test = tables_at(test, replace(options, sheet=None)).main
    as_stored = ready is not None and options.guest is None and options.emails != "hash"
    main = tables.main if as_stored else exports.interactions(tables.main, options)
    options = replace(options, emails="hash") if main.hashed else options
    if tables.test is not None:
        main = with_test(main, exports.interactions(tables.test, options), options)
    sides = [
        [exports.attributes(table, role, options) for table in beside]
        if given is None
        else attribute_tables(given, role, options)
        for role, given, beside in (("user", users, tables.users), ("item", items, tables.items))
    ]
    builder = DatasetBuilder(numbered(main), sides[0], sides[1], options)
    if ready is None:
        plausibility.check(builder, options)
    ordered = main.format in LINE_FORMATS or (ready is not None and ready.ordered)
    data = Dataset.of(builder.contents, name=name, ordered=ordered)
    if ready is not None:
        data = Dataset.of(data, generated=ready.generated, notes=(*ready.notes, *data.notes[1:]))
        if items is None:
            data = Dataset.of(data, items=replace(data.items, derived=ready.items.derived))
        if users is None:
            data = Dataset.of(data, users=replace(data.users, derived=ready.users.derived))
        if ready.implicit is not None:
            data = data.with_implicit_ratings(ready.implicit.half_life)
    return Reading(data, builder)


def refined(
    data: Dataset, liked: float | None, core: int | None, implicit: bool, half_life: float | None
) -> Dataset:
    if liked is not None:
        data = filters.liked(data, liked)
    if core is not None:
        data = filters.core(data, core)
    return data.with_implicit_ratings(half_life) if implicit or half_life is not None else data


def read_pairs(
    source: Any, data: Dataset, columns: Mapping[str, str] | None = None
) -> pl.DataFrame:
    """`user`, `item`, and any `time` and context that `data` can use.

    Every row but the empty ones stays in its place, so that predictions line up with the file.
    """
    options = ReadOptions(columns or {})
    table = tables_at(source, options).main
    factors = {name: column for name in data.context if (column := table.find(name))}
    wanted = ("user", "item") if data.rows.time is None else ("user", "item", "time")
    roles = recognise(table, replace(options, context=list(factors.values())), wanted)
    for row, reason in table.flaws.items():
        raise LikemindError(f"{table.place(row)}: this row is no pair. It is a row {reason}.")
    table = table.take(~blank_rows(table.frame))
    pairs = {}
    for role, known in (("user", data.users), ("item", data.items)):
        ids = read_ids(table, roles[role], role, known.ids)
        table.refuse(roles[role], ids.codes < 0, f"names no {role}.")
        pairs[role] = ids.column()
    times = read_times(table, roles, options)
    if times is not None:
        microseconds = np.rint(np.nan_to_num(times, nan=data.end_time) * 1e6).astype(np.int64)
        pairs["time"] = pl.Series(microseconds).cast(pl.Datetime("us", "UTC"))
    for name in data.context:
        if name in factors:
            pairs[name] = labels(table, factors[name]).column()
        elif times is not None and (factor := calendar_factor(name)):
            pairs[name] = calendar_context(factor, times).column()
    return pl.DataFrame(pairs)


def _ready_made(source: Any) -> Dataset | None:
    """Imported on use: the demo loads kernels, and the store needs an optional extra."""
    if isinstance(source, Dataset):
        return source
    if not isinstance(source, str):
        return None
    if source.partition(":")[0] == "demo":
        from likemind.data.demo import load_demo

        return load_demo(source)
    if "://" not in source or os.path.exists(source):  # noqa: PTH110, as pathlib's can raise
        return None
    if source.startswith(("http://", "https://", "s3://", "gs://")):
        raise LikemindError("likemind reads local files and event stores. Download the file first.")
    from likemind.store.reading import read_dataset

    return read_dataset(source)


def _taken_apart(
    data: Dataset, options: ReadOptions, keeps_items: bool
) -> tuple[Tables, ReadOptions]:
    """The tables behind a dataset, and the options that would rebuild it, under those given."""

    def described(entities: Entities, role: str) -> list[Table]:
        frame = pl.DataFrame([entities.ids.rename(role), *entities.attributes])
        return [table_of(frame.filter(entities.described), f"the {role} table")]

    rows = data.rows
    if data.implicit is not None:
        rows = replace(rows, rating=explicit_ratings(rows))
    frame = Dataset.of(data, rows=rows).to_frame(aligned=False)
    if data.implicit is not None and not frame["rating"].count():
        frame = frame.drop("rating")
    if rows.fold is not None:
        frame = frame.with_columns(fold=rows.fold[rows.arrival_order()])
    named = {"title": data.items.title_column, "category": data.items.category_column}
    named = named if keeps_items else {}
    options = replace(
        options,
        columns={**named, **options.columns},
        context=list(data.context) if options.context is None else options.context,
        scale=options.scale or data.declared_scale,
        weights={**data.given_weights, **options.weights},
    )
    main = replace(table_of(frame, data.name), from_file=True)
    return Tables(main, described(data.users, "user"), described(data.items, "item")), options
