"""The categories of items, as a matrix. An item may have several, or none."""

import numpy as np
import polars as pl

from likemind._core.sparse import Sparse
from likemind.data.entities import Entities
from likemind.data.ids import as_text


def item_categories(items: Entities, names: tuple[str, ...] | None = None) -> Sparse:
    """Items x `names`, which are by default all of `category_names`."""
    names = category_names(items) if names is None else names
    code = pl.col("name").cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int32)
    entries = _entries(items).select("item", code).drop_nulls().unique().sort("item", "name")
    rows, columns = (column.cast(pl.Int32).to_numpy() for column in entries)
    ones = np.ones(len(rows), np.float32)
    return Sparse.from_sorted(rows, columns, ones, (len(items), len(names)))


def category_names(items: Entities) -> tuple[str, ...]:
    return tuple(_entries(items)["name"].unique().sort())


def _entries(items: Entities) -> pl.DataFrame:
    entries = items.attributes.select(name=items.category_column).with_row_index("item")
    if isinstance(entries["name"].dtype, pl.List):
        entries = entries.explode("name")
    return entries.with_columns(as_text(entries["name"])).drop_nulls()
