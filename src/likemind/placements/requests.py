"""From what a caller of `recommend` passes to a placement's queries and anchors."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Codes
from likemind._core.errors import LikemindError
from likemind.data.ids import as_ids
from likemind.pipeline import inputs
from likemind.pipeline.context import Context
from likemind.pipeline.queries import Queries
from likemind.pipeline.request_histories import RequestHistory, read_history
from likemind.pipeline.results import Listing
from likemind.placements.custom import RuledPlacement
from likemind.placements.placement import Anchors, Placement


class Carts(NamedTuple):
    """A request's history as carts, without the training rows of the users that it follows."""

    items: list[list[int]]
    has_rejections: bool

    @staticmethod
    def of(
        placement: Placement, read: RequestHistory, count: int = 1, owners: Codes | None = None
    ) -> "Carts":
        """`owners` is as in `RequestHistory.added_to`, for `count` lists."""
        code, rows = (placement.pipeline.catalogue or placement.items).code, read.rows
        if owners is None and rows.rating is None and rows.event is None and rows.time is None:
            # Bare ids need no reading as events, which would take a third of the request's time.
            known = zip(rows.item.tolist(), read.item_ids, strict=True)
            return Carts([[at if at >= 0 else code(str(id_)) for at, id_ in known]], False)
        nobody = Queries(placement.storefront.data, np.full(count, -1, np.int32))
        given = read.added_to(nobody, owners)
        indptr, codes, *_ = given.sequences
        carts = [cart.tolist() for cart in np.split(codes, indptr[1:-1])]
        for cart, unknown in zip(carts, given.unknown_items or (), strict=False):
            cart += [code(id_) for id_, rejected in unknown.items() if not rejected]
        return Carts(carts, bool(given.rejected.indices.size))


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
    data, carts = placement.storefront.data, None
    if users is None and history is None and is_for_nobody(placement, item):
        users = [None]
    read = None if history is None else read_history(data, history)
    ids, queries, owners = inputs.request_queries(data, users, read, attributes, context, time)
    if read is not None and placement.needs_anchors:
        carts = Carts.of(placement, read, len(ids), owners)
    if read is not None and not is_only_a_cart(carts, item):
        queries = read.added_to(queries, owners)
    return ids, queries, anchors_of(placement, carts, item, len(ids))


def is_for_nobody(placement: Placement, item: Any) -> bool:
    """Whether a request that names no user asks for one list, and not for everyone's."""
    return item is not None or placement.name == "rerank"


def is_only_a_cart(given: Carts | None, item: Any) -> bool:
    """Whether a given history says what a list is for, and nothing about its user."""
    return given is not None and item is None and not given.has_rejections


def anchors_of(placement: Placement, carts: Carts | None, item: Any, count: int) -> Anchors | None:
    """For each of `count` lists: the items of its cart, and the page's product."""
    code = (placement.pipeline.catalogue or placement.items).code
    anchors = None if carts is None else carts.items
    if item is None:
        return anchors
    page = [code(item)] if isinstance(item, str) else placement.items.codes(item).tolist()
    return [
        cart + page for cart in (anchors if anchors and placement.name == "cart" else [[]] * count)
    ]


def check_rerank(among: Any, where: Mapping[str, Any] | None) -> None:
    if among is None or where:
        raise LikemindError(
            "The placement 'rerank' orders the items in `among`, and drops none: give those, and "
            "no `where`."
        )


def reranked_frame(
    ruled: RuledPlacement,
    users: pl.Series,
    queries: Queries,
    anchors: Anchors | None,
    among: Any,
    n: int | None,
) -> pl.DataFrame:
    """The ids of `among` as they were given, in each user's order."""
    if n is not None:
        ruled.base.pipeline._length(1, n)
    ids = as_ids(among)
    codes, length = ruled.base.items.codes(ids), len(ids) if n is None else min(n, len(ids))
    out = Listing.vacant(len(queries), length)  # with positions in `among` for items
    for row in range(len(queries)):
        query = queries.block(row, row + 1)
        order, listing = ruled.rerank(query, codes, anchors[row] if anchors else ())
        out.items[row] = order[:length]
        _, out.scores[row], out.sources[row] = listing.places(slice(length))
    return out.to_frame(users, ids, ruled.source)


def audience_frame(
    ruled: RuledPlacement,
    item: Any,
    n: int,
    users: pl.Series,
    groups: Sequence[Queries],
    repeats: bool | None,
) -> pl.DataFrame:
    """`users` has the id of each query of each group in turn."""
    if (code := ruled.base.items.code(item)) < 0:
        raise LikemindError(f"The model knows no item {item!r}.")
    best, scores = ruled.audience(code, n, groups, repeats)
    ranks = np.arange(1, len(best) + 1, dtype=np.int32)
    return pl.DataFrame({"user": users.gather(best), "rank": ranks, "score": scores})
