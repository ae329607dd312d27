"""From what a caller of `recommend` passes to a placement's queries and anchors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError
from likemind.data.ids import as_ids
from likemind.pipeline import inputs
from likemind.pipeline.context import Context
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import LIST_FALLBACK, MODEL_SOURCE, NEW_SOURCE
from likemind.placements.placement import Anchors, Placement

UNKNOWN_SOURCE = "unknown"


def list_request(
    placement: Placement,
    users: Any,
    item: Any,
    history: Any,
    attributes: Mapping[str, Any] | None = None,
    context: Context | None = None,
    time: Any = None,
) -> tuple[pl.Series, Queries, Anchors | None]:
    """The ids to show, who each list is for, and the product or cart that it is for."""
    data, items = placement.storefront.data, placement.items
    is_for_a_page = item is not None or placement.name == "rerank"
    if users is None and history is None and is_for_a_page:
        users = [None]
    ids, queries = inputs.list_queries(data, users, history, attributes, context, time)
    anchors: list[list[int]] | None = None
    if history is not None and placement.needs_anchors:
        # The cart is the history alone, without the training rows of the user that it follows.
        given = queries if users is None else _without_training_rows(queries, ids, history)
        indptr, codes, *_ = given.sequences
        anchors = [cart.tolist() for cart in np.split(codes, indptr[1:-1])]
        for cart, unknown in zip(anchors, given.unknown_items or (), strict=False):
            cart += [items.code(id_) for id_, rejected in unknown.items() if not rejected]
        if item is None and not given.rejected.indices.size:
            queries = inputs.list_queries(data, [None] * len(ids) if users is None else ids)[1]
    if item is not None:
        codes = items.codes(item).tolist()
        carts = anchors if anchors is not None and placement.name == "cart" else [[]] * len(ids)
        anchors = [cart + codes for cart in carts]
    return ids, queries, anchors


def _without_training_rows(queries: Queries, ids: pl.Series, history: Any) -> Queries:
    read = inputs.read_history(queries.data, history)
    owners = None if read.user_ids is None else inputs._owners(read.user_ids, ids)
    return read.added_to(Queries(queries.data, np.full(len(ids), -1, np.int32)), owners)


def reranked_frame(
    placement: Placement,
    users: pl.Series,
    queries: Queries,
    among: Any,
    n: int | None,
    where: Mapping[str, Any] | None = None,
) -> pl.DataFrame:
    """The ids of `among` as they were given, in each user's order."""
    if among is None or where:
        raise LikemindError(
            "The placement 'rerank' orders the items in `among`, and drops none: give those, and "
            "no `where`."
        )
    if n is not None:
        placement.pipeline._length(1, n)
    ids = as_ids(among)
    codes, length = placement.items.codes(ids), len(ids) if n is None else min(n, len(ids))
    shape, known = (len(queries), length), len(queries.data.items)
    places, scores, sources = (
        np.zeros(shape, int),
        np.zeros(shape, np.float32),
        np.zeros(shape, int),
    )
    for row in range(len(queries)):
        order, lists = placement.rerank(queries.block(row, row + 1), codes)
        places[row], scores[row] = order[:length], lists.scores[0, :length]
        sources[row] = np.where(lists.items < 0, 3, lists.sources(known))[0, :length]
    names = pl.Series([MODEL_SOURCE, LIST_FALLBACK, NEW_SOURCE, UNKNOWN_SOURCE])
    return pl.DataFrame(
        {
            "user": users.gather(np.arange(len(users)).repeat(length)),
            "item": ids.gather(places.ravel()),
            "rank": np.tile(np.arange(1, length + 1, dtype=np.int32), len(users)),
            "score": scores.ravel(),
            "source": names.gather(sources.ravel()),
        }
    )
