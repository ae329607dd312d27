"""A table with a row for each user and a column for each item."""

from dataclasses import replace

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError
from likemind._core.words import counted
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.table import Table
from likemind.data.frames.values import numbers

_MOST_ZEROS_AMONG_RATINGS = 0.5


def unpivoted(table: Table, options: ReadOptions) -> Table:
    """A row for each cell that holds something. Without a header, positions are the ids."""
    frame = table.frame
    if frame.width < 2 or not len(frame):
        raise LikemindError(
            f"{table.name} is no matrix: it needs a column of users and others of items."
        )
    users = frame.to_series() if table.headed else pl.Series(np.arange(1, len(frame) + 1))
    items = frame.columns[table.headed :]
    usable = np.ones(len(frame), np.bool_)
    usable[list(table.flaws)] = False
    cells = pl.concat([column.cast(pl.String).rename("value") for column in frame[items]])
    places = np.flatnonzero(cells.is_not_null().to_numpy() & np.tile(usable, len(items)))
    rows, columns = places % len(frame), places // len(frame)
    order = np.argsort(rows, kind="stable")
    places, rows, columns = places[order], rows[order], columns[order]
    origins = table.origins(rows).partition_by("file", maintain_order=True)
    parts = tuple(
        table.parts[0]._replace(name=each["file"][0], lines=each["line"].to_numpy())
        for each in origins
    )
    pairs = {"user": users.gather(rows), "item": pl.Series(items).gather(columns)}
    long = replace(
        table,
        frame=pl.DataFrame(pairs | {"value": cells.gather(places)}),
        parts=parts,
        headed=True,
        flaws={},
    )
    values = numbers(long, "value", options.decimal, small=True)
    filled, notes = values.is_not_null(), table.notes
    zeros = int((values == 0).sum())
    # Zeros are ratings only if the matrix has another way to leave a cell empty.
    if zeros and (
        values.count() == usable.sum() * len(items)
        or zeros > _MOST_ZEROS_AMONG_RATINGS * values.count()
        or set(values.drop_nulls().unique()) <= {0, 1}
    ):
        filled &= (values != 0).fill_null(False)
        notes += (f"Read {counted(zeros, 'zero')} in {table.name} as empty cells.",)
    return replace(long.take(filled.to_numpy()), notes=notes)
