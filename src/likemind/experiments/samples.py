"""A few users' lists and histories with their titles, for a reader to judge by eye."""

from typing import Any

import numpy as np
import polars as pl

from likemind._core.arrays import Positions
from likemind.data.implicit import explicit_ratings
from likemind.evaluation.fold import Fold
from likemind.pipeline.results import LIST_FALLBACK, MODEL_SOURCE, Lists

_ACTIVITY_QUANTILES = (0.25, 0.5, 0.85)
_MOST_ITEMS = 10
_TEXT = pl.String
LIST_COLUMNS = {"user": _TEXT, "model": _TEXT, "rank": pl.Int64, "item": _TEXT, "title": _TEXT}
LIST_COLUMNS |= {"hit": pl.Boolean, "source": _TEXT}
HISTORY_COLUMNS = {"user": _TEXT, "activity": pl.Int64, "item": _TEXT, "title": _TEXT}
HISTORY_COLUMNS |= {"rating": pl.Float64}


def sample_lists(fold: Fold, lists: Lists) -> list[dict[str, Any]]:
    hits = fold.list_test.hits(lists.items[:, :_MOST_ITEMS])
    return [
        _named(fold, place, int(item))
        | {
            "rank": rank + 1,
            "hit": bool(hits[place, rank]),
            "source": MODEL_SOURCE if rank < lists.from_model[place] else LIST_FALLBACK,
        }
        for place in _sampled(fold)
        for rank, item in enumerate(lists.items[place, :_MOST_ITEMS])
        if item >= 0
    ]


def sample_histories(fold: Fold) -> list[dict[str, Any]]:
    """Each sampled user's latest items or, in data without time, the best rated."""
    found = []
    for place in _sampled(fold):
        rows = fold.list_test.queries.block(place, place + 1).rows
        ratings = explicit_ratings(rows)
        rated = {
            int(i): float(r) for i, r in zip(rows.item, ratings, strict=True) if not np.isnan(r)
        }
        order = np.argsort(-(ratings if rows.time is None else rows.time), kind="stable")
        items = list(dict.fromkeys(rows.item[order].tolist()))
        found += [
            _named(fold, place, item) | {"activity": len(items), "rating": rated.get(item)}
            for item in items[:_MOST_ITEMS]
        ]
    return found


def _sampled(fold: Fold) -> Positions:
    """The lists of a light, a typical and a heavy user, chosen with no look at any model."""
    owners, firsts = np.unique(fold.list_test.owners, return_index=True)
    activity = fold.activity[owners]
    order = np.argsort(activity, kind="stable")
    if activity.any():
        order = order[activity[order] > 0]
    places = np.unique((np.array(_ACTIVITY_QUANTILES) * len(order)).astype(np.intp))
    return firsts[order[places]] if len(order) else firsts


def _named(fold: Fold, place: int, item: int) -> dict[str, Any]:
    user, items = int(fold.users[fold.list_test.owners[place]]), fold.train.items
    return {
        "user": str(fold.test.users.ids[user]),
        "item": str(items.ids[item]),
        "title": items.titles[item],
    }
