"""From what a user names as their data to tables."""

import os
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from likemind._core.errors import LikemindError
from likemind._core.redaction import redacted
from likemind.data.dataset import Dataset
from likemind.data.frames.builder import DatasetBuilder
from likemind.data.frames.conversion import table_of
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.roles import recognise
from likemind.data.frames.table import Table
from likemind.io import public
from likemind.io.exports import attributes, interactions, is_export, unnested
from likemind.io.folders import Folder, Tables, with_shared_names
from likemind.io.matrix import unpivoted
from likemind.io.sources import Source, sources_at


def _is_location(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def name_of(source: Any) -> str:
    if not _is_location(source):
        return "data"
    return "standard input" if source == "-" else Path(os.path.abspath(source)).name  # noqa: PTH100


def _sources(location: Any) -> list[Source]:
    path = os.fspath(location)
    if ("://" in path or redacted(path) != path) and not os.path.exists(path):  # noqa: PTH110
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


def tables_at(source: Any, options: ReadOptions) -> Tables:
    """The interactions at a location, a list of them or in a frame, and the tables beside them."""
    if isinstance(source, list | tuple) and source and all(map(_is_location, source)):
        sources = [each for location in source for each in _sources(location)]
        tables = Folder(sources, "the list of files", options, chosen=True).tables()
    elif _is_location(source):
        sources = _sources(source)
        is_glob = len(sources) > 1 and not Path(source).expanduser().is_dir()
        tables = Folder(sources, name_of(source), options, is_glob).tables()
    else:
        tables = Tables(unnested(table_of(_records_in(source), "the frame")))
    if options.format == "matrix":
        tables.main = unpivoted(tables.main, options)
        tables.test = tables.test and unpivoted(tables.test, options)
    return tables


def as_dataset(data: Any) -> Dataset:
    """A dataset as it is, or one from a table. A shop's export is read as `load` reads it."""
    if isinstance(data, Dataset):
        return data
    table, options = unnested(table_of(data, "the frame")), ReadOptions()
    builder = DatasetBuilder(
        interactions(table, options) if is_export(table) else table, [], [], options
    )
    builder.warn()
    return Dataset.of(builder.contents)


def _records_in(source: Any) -> Any:
    """The orders of a parsed API answer, which has them under a key, beside any paging details."""
    if not isinstance(source, dict):
        return source
    lists = [each for each in source.values() if isinstance(each, list) and each]
    return lists[0] if len(lists) == 1 and isinstance(lists[0][0], dict) else source


def attribute_tables(source: Any, role: str, options: ReadOptions) -> list[Table]:
    # What the user says about the form of a file is about the interactions.
    form = ReadOptions(options.columns, encoding=options.encoding)
    if _is_location(source):
        tables = Folder(_sources(source), name_of(source), form, chosen=True).attributes(role)
    else:
        tables = [table_of(source, f"the {role} table")]
    return [attributes(table, role, replace(options, format=None)) for table in tables]


def with_test(train: Table, test: Table, options: ReadOptions) -> Table:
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
