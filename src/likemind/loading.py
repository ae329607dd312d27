"""`likemind.load`: a dataset from wherever it is kept."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from likemind.data import filters
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.data.implicit import explicit_ratings
from likemind.data.intake.assembly import Intake
from likemind.data.intake.attributes import blank_rows
from likemind.data.pairs import pairs_in
from likemind.data.readers import public
from likemind.data.readers.folders import Folder, Tables, with_shared_names
from likemind.data.readers.matrix import unpivoted
from likemind.data.readers.sources import Source, sources_at
from likemind.data.tables.frames import table_of
from likemind.data.tables.options import ReadOptions
from likemind.data.tables.roles import recognise
from likemind.data.tables.table import Table
from likemind.support.errors import LikemindError


@dataclass(frozen=True)
class Reading:
    """A dataset, and how it was taken in, unless it came ready made."""

    data: Dataset
    intake: Intake | None = None


def load(
    source: Any,
    users: Any = None,
    items: Any = None,
    *,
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
) -> Dataset:
    """Read a file, a folder, a glob, a frame, a public set's name, "demo" or a store's URL.

    The result's `notes` say how it was read, and count whatever was set aside.

    Args:
        users: A file or frame of user attributes.
        items: A file or frame of item attributes.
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
        matrix: The table has a row for each user and a column for each item.
    """
    form = date_order, decimal, separator, header, encoding, sheet, matrix
    options = ReadOptions(columns or {}, context, scale, weights or {}, *form)
    reading = read(source, users, items, test, options)
    if reading.intake is not None:
        reading.intake.announce_losses()
    return refined(reading.data, liked, core, implicit, half_life)


def read(source: Any, users: Any, items: Any, test: Any, options: ReadOptions) -> Reading:
    ready = _ready_made(source)
    if ready is None:
        tables, name = _tables(source, options), _name(source)
    elif all(each is None for each in (users, items, test)) and options == ReadOptions():
        return Reading(ready)
    else:
        (tables, options), name = _taken_apart(ready, options), ready.name
    if test is not None:
        tables.test = _tables(test, replace(options, sheet=None)).main
    if tables.test is not None:
        tables.main = _with_test(tables.main, tables.test, options)
    intake = Intake(
        tables.main,
        tables.users if users is None else _attributes(users, "user", options),
        tables.items if items is None else _attributes(items, "item", options),
        options,
    )
    data = Dataset.of(intake.contents, name=name)
    if ready is not None:
        data = Dataset.of(data, generated=ready.generated, notes=(*ready.notes, *data.notes[1:]))
        data = (
            data if ready.implicit is None else data.with_implicit_ratings(ready.implicit.half_life)
        )
    return Reading(data, intake)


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
    """`user`, `item`, and any `time` and context that `data` can use, in the order of the file."""
    options = ReadOptions(columns or {})
    return pairs_in(_tables(source, options).main, data, options)


def _is_location(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _name(source: Any) -> str:
    if not _is_location(source):
        return "data"
    return "standard input" if source == "-" else Path(os.path.abspath(source)).name  # noqa: PTH100


def _ready_made(source: Any) -> Dataset | None:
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
    try:
        from likemind.store.reading import read_dataset
    except ModuleNotFoundError as error:
        raise LikemindError(
            f"An event store needs {error.name}: install likemind with its extra `serve`."
        ) from None
    return read_dataset(source)


def _taken_apart(data: Dataset, options: ReadOptions) -> tuple[Tables, ReadOptions]:
    """The tables behind a dataset, and the options that would rebuild it, under those given."""

    def described(entities: Entities, role: str) -> list[Table]:
        frame = pl.DataFrame([entities.ids.rename(role), *entities.attributes])
        known = (
            entities.listed | ~blank_rows(frame.drop(role)) if frame.width > 1 else entities.listed
        )
        return [table_of(frame.filter(known), f"the {role} table")]

    rows = (
        data.rows
        if data.implicit is None
        else replace(data.rows, rating=explicit_ratings(data.rows))
    )
    frame = Dataset.of(data, rows=rows).to_frame()
    if data.implicit is not None and not frame["rating"].count():
        frame = frame.drop("rating")
    if rows.fold is not None:
        frame = frame.with_columns(fold=rows.fold)
    named = {"title": data.items.title_column, "category": data.items.category_column}
    options = replace(
        options,
        columns={**named, **options.columns},
        context=list(data.context) if options.context is None else options.context,
        scale=options.scale or data.declared_scale,
        weights={**data.given_weights, **options.weights},
    )
    main = replace(table_of(frame, data.name), from_file=True)
    return Tables(main, described(data.users, "user"), described(data.items, "item")), options


def _sources(location: Any) -> list[Source]:
    path = os.fspath(location)
    if "://" in path and not os.path.exists(path):  # noqa: PTH110
        raise LikemindError("Only a local file will do here, not a URL.")
    if found := sources_at(path):
        return found
    if os.path.isdir(path):  # noqa: PTH112
        raise LikemindError(f"The folder {path} is empty.")
    if path in public.CHECKSUMS:
        return sources_at(str(public.fetch(path)))
    beside = [str(each) for each in islice(Path(path).parent.glob("*"), 1000)]
    close = get_close_matches(path, [*beside, *public.CHECKSUMS, "demo"], n=1, cutoff=0.75)
    suggestion = f" Did you mean {close[0]}?" if close else ""
    raise LikemindError(f"There is no file or folder at {path}.{suggestion}")


def _tables(source: Any, options: ReadOptions) -> Tables:
    if isinstance(source, list | tuple) and source and all(map(_is_location, source)):
        sources = [each for location in source for each in _sources(location)]
        tables = Folder(sources, "the list of files", options, chosen=True).tables()
    elif _is_location(source):
        sources = _sources(source)
        is_glob = len(sources) > 1 and not Path(source).expanduser().is_dir()
        tables = Folder(sources, _name(source), options, is_glob).tables()
    else:
        tables = Tables(table_of(source, "the frame"))
    return replace(tables, main=unpivoted(tables.main, options)) if options.matrix else tables


def _attributes(source: Any, role: str, options: ReadOptions) -> list[Table]:
    if not _is_location(source):
        return [table_of(source, f"the {role} table")]
    # What the user says about the form of a file is about the interactions.
    form = ReadOptions(options.columns, encoding=options.encoding)
    return Folder(_sources(source), _name(source), form, chosen=True).attributes(role)


def _with_test(train: Table, test: Table, options: ReadOptions) -> Table:
    """Both as one table, with the test rows as fold 1."""
    roles = recognise(train, options)
    sides = [side.with_frame(side.frame.drop("fold", strict=False)) for side in (train, test)]
    both = with_shared_names(sides, f"{train.name} and {test.name}", options)
    for role in ("rating", "event"):
        if role in roles and not both.frame[roles[role]][len(train) :].count():
            raise LikemindError(f"{test.name} has no {role} column, and {train.name} has one.")
    fold = np.repeat(np.array([0, 1], np.int32), [len(train), len(test)])
    # A role that only the test rows have would leave every training row blank.
    return both.with_frame(both.frame.select(*sides[0].frame.columns, fold=fold))
