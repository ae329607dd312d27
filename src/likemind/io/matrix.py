"""A table with a row for each user and a column for each item."""

from dataclasses import replace

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError
from likemind._core.words import counted
from likemind.data.frames.names import rank
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.samples import Sample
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
    first = frame.to_series()
    ids = first.drop_nulls().cast(pl.String)
    # The first column holds users if its name says so, or if it cannot be one item's ratings.
    is_named = table.headed and (
        first.name in ("1", "(1)", "id") or rank("user", first.name) is not None
    )
    counts = ids.is_unique().all() and len(ids) > 11 and not ids.str.contains("[.,]").any()
    labelled = is_named or bool(counts) or (len(ids) > 0 and not Sample(first).has_numbers())
    users = first if labelled else pl.Series(np.arange(1, len(frame) + 1))
    items = frame.columns[labelled:]
    names = pl.Series(items if table.headed else [str(at + 1) for at in range(len(items))])
    usable = np.ones(len(frame), np.bool_)
    usable[list(table.flaws)] = False
    cells = frame.select(pl.concat_list(pl.col(items).cast(pl.String))).to_series().explode()
    places = np.flatnonzero(cells.is_not_null().to_numpy() & np.repeat(usable, len(items)))
    rows, columns = np.divmod(places, len(items))
    pairs = {"user": users[rows], "item": names[columns], "value": cells[places]}
    long = table.with_frame(users.to_frame()).gather(rows)
    long = replace(long, frame=pl.DataFrame(pairs), headed=True, format="matrix")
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
