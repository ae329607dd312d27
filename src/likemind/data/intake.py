"""From tables to a dataset's contents."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from likemind.data.contents import Contents
from likemind.data.entities import Entities
from likemind.data.ids import as_ids, encode
from likemind.data.interactions import Interactions
from likemind.kernels.arrays import Codes
from likemind.support.errors import LikemindError


def take_in(
    frame: Any,
    users: Any,
    items: Any,
    columns: Mapping[str, str],
    context: Sequence[str] | None,
    scale: tuple[float, float] | None,
    weights: Mapping[str, float],
) -> Contents:
    table = pl.DataFrame(frame).rename({name: role for role, name in columns.items()}, strict=False)
    for role in ("user", "item"):
        if role not in table.columns:
            raise LikemindError(f"The data has no {role} column.")
    known_users, user = _entities(table["user"], users, "user")
    known_items, item = _entities(table["item"], items, "item")
    parts: dict[str, Any] = {}
    for role in {"rating", "quantity"} & set(table.columns):
        parts[role] = table[role].cast(pl.Float32).to_numpy()
    if "time" in table.columns:
        time = table["time"]
        seconds = time.dt.epoch("us") / 1e6 if time.dtype.is_temporal() else time
        parts["time"] = seconds.cast(pl.Float64).to_numpy()
    if "basket" in table.columns:
        parts["basket"] = encode(as_ids(table["basket"]))[1]
    if "fold" in table.columns:
        parts["fold"] = table["fold"].cast(pl.Int32).to_numpy()
    event_types: tuple[str, ...] = ()
    if "event" in table.columns:
        event_types, parts["event"] = _labels(table["event"])
    factors = {name: _labels(table[name]) for name in context or ()}
    if factors:
        parts["context"] = np.column_stack([codes for _, codes in factors.values()])
    return Contents(
        Interactions(user, item, **parts).sorted(),
        known_users,
        known_items,
        {name: values for name, (values, _) in factors.items()},
        event_types,
        dict(weights),
        scale,
    )


def _labels(column: pl.Series) -> tuple[tuple[str, ...], Codes]:
    text = column.cast(pl.String)
    values = tuple(text.drop_nulls().unique().sort())
    codes = text.cast(pl.Enum(values)).to_physical().cast(pl.Int32).fill_null(-1)
    return values, codes.to_numpy()


def _entities(ids: pl.Series, attributes: Any, role: str) -> tuple[Entities, Codes]:
    ids = as_ids(ids)
    if attributes is None:
        distinct, codes = encode(ids)
        return Entities(distinct, pl.DataFrame(), np.zeros(len(distinct), np.bool_)), codes
    table = pl.DataFrame(attributes)
    distinct, codes = encode(pl.concat([ids, as_ids(table[role]).cast(ids.dtype)]))
    source = np.full(len(distinct), -1)
    source[codes[len(ids) :]] = np.arange(len(table))
    table = table.drop(role).select(pl.all().gather(pl.Series(source).replace(-1, None)))
    title, category = (name if name in table.columns else None for name in ("title", "category"))
    return Entities(distinct, table, source >= 0, title, category), codes[: len(ids)]
