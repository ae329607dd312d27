"""A dataset's size and shape, and what is odd about it, as plain JSON values."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Doubles
from likemind._core.words import counted, shown
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.data.frames.builder import DatasetBuilder
from likemind.data.frames.outliers import bounds
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.data.interactions import Interactions

_MOST_RATING_VALUES = 21
_MANY_SINGLES = 0.3
_OUTSIZED_SHARE, _LEAST_USERS_TO_COMPARE = 0.1, 100
_LEAST_ROWS_TO_JUDGE = 100
_YEAR_1980 = 315_532_800


def summarise(data: Dataset, builder: DatasetBuilder | None = None) -> dict[str, Any]:
    rows, firsts = data.rows, data.rows.pair_starts[:-1]
    per_user, per_item = (
        counts[counts > 0] for counts in map(np.bincount, (rows.user[firsts], rows.item[firsts]))
    )
    pairs = len(firsts)
    types = {} if rows.event is None else _counts(data.event_types, rows.event)
    folds = [] if rows.fold is None else np.bincount(rows.fold).tolist()
    factors = () if rows.context is None else rows.context.T
    return {
        "name": data.name,
        "description": data.description,
        "generated": data.generated,
        "users": len(per_user),
        "items": len(per_item),
        "interactions": len(data),
        "known_users": len(data.users),
        "known_items": len(data.items),
        "pairs": pairs,
        "density": pairs / (len(per_user) * len(per_item)),
        "repeat_share": 1 - pairs / len(data),
        "items_per_user": _spread(per_user),
        "users_per_item": _spread(per_item),
        "ratings": _ratings(data),
        "events": {
            name: {"count": count, "weight": float(str(weight))}
            for (name, count), weight in zip(types.items(), data.event_weights, strict=False)
        },
        "time": None if rows.time is None else _period(rows.time),
        "baskets": None if rows.basket is None else _count_distinct(rows.basket),
        "folds": {str(fold): count for fold, count in enumerate(folds) if fold and count},
        "context": {
            name: _counts(values, codes)
            for (name, values), codes in zip(data.context.items(), factors, strict=False)
        },
        "user_attributes": _attributes(data.users),
        "item_attributes": _attributes(data.items),
        "format": builder and builder.table.format,
        "columns": [] if builder is None else list(_columns(builder)),
        "set_aside": {} if builder is None else builder.rejected.counts(),
        "notes": list(data.notes),
        "oddities": list(_oddities(data)),
        "fingerprint": data.fingerprint,
    }


def _spread(counts: np.ndarray) -> dict[str, float]:
    return {
        "least": int(counts.min()),
        "median": float(np.median(counts)),
        "most": int(counts.max()),
    }


def _count_distinct(codes: Codes) -> int:
    return pl.Series(codes[codes >= 0]).n_unique()


def _counts(names: tuple[str, ...], codes: Codes) -> dict[str, int]:
    missing, *counts = np.bincount(codes + 1, minlength=len(names) + 1).tolist()
    return dict(zip(names, counts, strict=True)) | ({"(missing)": missing} if missing else {})


def _ratings(data: Dataset) -> dict[str, Any] | None:
    if data.rows.rating is None or not data.has_ratings:
        return None
    ratings = data.rows.rating[~np.isnan(data.rows.rating)]
    values, counts = np.unique(ratings, return_counts=True)
    shown_values = zip(values, counts, strict=True) if len(values) <= _MOST_RATING_VALUES else ()
    return {
        "count": len(ratings),
        "scale": [float(f"{bound:g}") for bound in data.scale],
        "mean": float(ratings.mean(dtype=np.float64)),
        "values": {f"{value:g}": int(count) for value, count in shown_values},
    }


def _period(times: Doubles) -> dict[str, str]:
    first, last = (str(np.datetime64(int(each), "s")).replace("T", " ") for each in bounds(times))
    return {"first": first, "last": last}


def _attributes(entities: Entities) -> list[dict[str, Any]]:
    roles = {entities.title_column: "title", entities.category_column: "category"}
    described = []
    for column in entities.attributes:
        is_list = isinstance(column.dtype, pl.List)
        values = column.explode() if is_list else column
        kind = "list of text" if is_list else "number" if column.dtype.is_numeric() else "text"
        kind = "embedding" if isinstance(column.dtype, pl.Array) else kind
        counts = {"distinct": values.drop_nulls().n_unique(), "missing": column.null_count()}
        described.append(
            {"name": column.name, "kind": kind, "role": roles.get(column.name), **counts}
        )
    return described


def _columns(builder: DatasetBuilder) -> Iterator[dict[str, str]]:
    uses = {
        name: use if use == "context" else f"{use} attribute" for name, use in builder.uses.items()
    }
    uses |= {name: role for role, name in builder.roles.items()}
    for column in builder.table.frame:
        example = column.drop_nulls().head(1).to_list()
        yield {
            "name": column.name,
            "use": uses.get(column.name, "not used"),
            "example": shown(example[0]).strip("'") if example else "",
        }


def _oddities(data: Dataset) -> Iterator[str]:
    rows = data.rows
    if copies := _exact_repeats(rows):
        yield f"Kept {counted(copies, 'exact repeat')} of another row."
    if rows.quantity is not None and (zeros := np.count_nonzero(rows.quantity == 0)):
        yield f"Kept {counted(int(zeros), 'row')} with a quantity of 0."
    if data.has_ratings and data.scale[0] == data.scale[1]:
        yield "All ratings are the same, so they say no more than events would."
    if rows.time is not None:
        first, span = rows.time.min(), np.ptp(rows.time)
        if first < _YEAR_1980 or data.end_time > datetime.now(UTC).timestamp() + SECONDS_PER_DAY:
            yield "Some times lie before 1980 or in the future. Only their order may be right."
        elif span < SECONDS_PER_DAY and len(data) >= _LEAST_ROWS_TO_JUDGE:
            yield f"All rows fall within {span / 3600:.1f} hours, too short to learn habits from."
    if len(data) < _LEAST_ROWS_TO_JUDGE:
        return
    for side, other, counts in (
        ("users", "item", data.history.lengths()),
        ("items", "user", data.popularity),
    ):
        share = np.count_nonzero(counts == 1) / (np.count_nonzero(counts) or 1)
        if share >= _MANY_SINGLES:
            yield f"{share:.0%} of the {side} have only one {other}. --core 2 leaves them out."
    sizes = np.diff(data.user_starts)
    share = sizes.max() / len(data)
    if len(sizes) >= _LEAST_USERS_TO_COMPARE and share >= _OUTSIZED_SHARE:
        user = data.users.ids[int(sizes.argmax())]
        yield f"The user {shown(user)} has {share:.0%} of the rows: a robot, or all guests?"


def _exact_repeats(rows: Interactions) -> int:
    """How many of these sorted rows equal the row before them, in all but their arrival."""
    same = np.ones(max(len(rows) - 1, 0), np.bool_)
    for column in replace(rows, arrival=None).columns().values():
        for key in np.atleast_2d(column.T):
            # NaN, which stands for no rating, differs even from itself.
            same &= (key[1:] == key[:-1]) | ((key[1:] != key[1:]) & (key[:-1] != key[:-1]))
    return int(np.count_nonzero(same))
