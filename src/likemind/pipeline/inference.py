"""From a model's raw scores to answers: seen items, filters, top-N, clipping and fallbacks."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.cluster import spread_chunks
from likemind._core.errors import LikemindError
from likemind._core.memory import require_memory
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.kernels.lists.ranking import ItemFilter, fill_in_order
from likemind.kernels.lists.scores import Deferred, Scores, dense_scores, write_top
from likemind.models.needs import RATINGS
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import LIST_FALLBACK, MODEL_SOURCE, Contribution, Estimates, Lists

if TYPE_CHECKING:
    from likemind.models.base import Model

_MOST_PARTS = 10
_COMMON_BATCH_SIZE = 4096
_LISTS_TOO_SMALL_TO_CHECK = 10**7
_FRAME_BYTES_PER_ROW = 64


class Ranking(NamedTuple):
    order: Codes
    scores: Floats


def top_lists(
    model: "Model", queries: Queries, n: int, allowed: Mask | None, repeats: bool
) -> Lists:
    data = model.data
    length = _list_length(len(queries), n, data)
    if not len(queries):
        return _empty_lists(0, length)
    model.prepare()
    popular = _only(Ranking(data.popular_order, data.popularity), allowed)
    common = _only(model._common_ranking, allowed) if model.same_for_everyone else None

    def of_batch(start: int, stop: int) -> Lists:
        batch = queries.block(start, stop)
        items, scores, _ = _empty_lists(len(batch), length)
        rules = _rules(batch, repeats, allowed)
        if common is not None:
            fill_in_order(*common, rules, items, scores)
        else:
            blank = _nothing_known(batch)
            if blank is None or not blank.all():
                write_top(checked_scores(model, batch), rules, items, scores)
            if blank is not None:
                items[blank] = -1
        return Lists(items, scores, fill_in_order(*popular, rules, items, scores))

    size = _COMMON_BATCH_SIZE if common else model.batch_size
    batches = spread_chunks(of_batch, len(queries), size, "Recommending")
    return (
        batches[0] if len(batches) == 1 else Lists(*map(np.concatenate, zip(*batches, strict=True)))
    )


def checked_scores(model: "Model", queries: Queries) -> Scores:
    """The model's scores, in a form that the kernels can safely read."""
    scores = model.score(queries)
    expected = len(queries), len(model.data.items)
    if not isinstance(scores, Sparse | Deferred):
        scores = np.ascontiguousarray(scores, np.float32)
    if scores.shape != expected:
        raise LikemindError(f"{model.name}.score gave the shape {scores.shape}, not {expected}.")
    return scores


def score_table(model: "Model", queries: Queries) -> Floats:
    """Dense scores of any model, for the models that build on others. Do not change them."""
    return dense_scores(checked_scores(model, queries))


def best_of(table: Scores, queries: Queries, n: int, repeats: bool) -> tuple[Codes, Floats]:
    """The top items of a table of scores, with -1 after the last, and their scores."""
    items, scores, _ = _empty_lists(len(queries), n)
    write_top(table, _rules(queries, repeats), items, scores)
    return items, scores


def common_ranking(model: "Model") -> Ranking:
    scores = score_table(model, Queries(model.data, np.array([-1], np.int32)))[0]
    order = np.lexsort([model.data.popularity_rank, -scores]).astype(np.int32)
    return Ranking(order[scores[order] > -np.inf], scores)


def estimate_ratings(model: "Model", queries: Queries, pairs: Pairs) -> Estimates:
    if not model.data.has_ratings:
        raise LikemindError(
            f"The model's data has no ratings, so it can only recommend. {RATINGS.remedy}"
        )
    answerable = pairs.item >= 0
    if not model.same_for_everyone and (blank := _nothing_known(queries)) is not None:
        answerable &= ~blank[pairs.query]
    ratings = np.full(len(pairs), np.nan, np.float32)
    if answerable.any():
        ratings[answerable] = model.rate(
            queries, pairs if answerable.all() else pairs.take(answerable)
        )
    from_model = np.isfinite(ratings)
    if not from_model.all():
        ratings[~from_model] = model.fallback_ratings(queries, pairs.take(~from_model))
    return Estimates(ratings.clip(*model.data.scale), from_model)


def rate_every_item(model: "Model", queries: Queries) -> Floats:
    width = len(model.data.items)
    pairs = Pairs(
        np.repeat(np.arange(len(queries), dtype=np.int32), width),
        np.tile(np.arange(width, dtype=np.int32), len(queries)),
        None if queries.context is None else np.repeat(queries.context, width, axis=0),
        None if queries.time is None else np.repeat(queries.time, width),
    )
    return model.rate(queries, pairs).reshape(len(queries), width)


def explain_score(
    model: "Model", query: Queries, item: int
) -> tuple[float, str, tuple[Contribution, ...]]:
    model.prepare()
    score = -np.inf
    if model.same_for_everyone or _nothing_known(query) is None:
        score = float(score_table(model, query)[0, item])
    if not score > -np.inf:
        users = float(model.data.popularity[item])
        return users, LIST_FALLBACK, (Contribution(f"chosen by {users:,.0f} users", users),)
    parts = model.contributions(query, item) or [
        Contribution(f"the score from {model.name}", score)
    ]
    parts.sort(key=lambda part: -abs(part.contribution))
    if len(parts) > _MOST_PARTS:
        rest = [part.contribution for part in parts[_MOST_PARTS - 1 :]]
        parts[_MOST_PARTS - 1 :] = [Contribution(f"{len(rest):,} smaller reasons", sum(rest))]
    return score, MODEL_SOURCE, tuple(parts)


def similar_items(model: "Model", item: int, n: int, allowed: Mask | None) -> pl.DataFrame:
    data = model.data
    lists = _empty_lists(1, _list_length(1, n, data))
    model.prepare()
    mask = np.ones(len(data.items), np.bool_) if allowed is None else allowed.copy()
    rules = ItemFilter(Sparse.empty(1, len(mask)), mask, data.popularity_rank, data.popular_order)
    source = MODEL_SOURCE
    if item >= 0:
        mask[item] = False
        if (scores := model.related(item)) is None:
            scores, source = _co_occurrence(data, item), "co-occurrence"
        write_top(np.array([scores], np.float32), rules, lists.items, lists.scores)
    popular = _only(Ranking(data.popular_order, data.popularity), mask)
    lists.from_model[:] = fill_in_order(*popular, rules, lists.items, lists.scores)
    frame = lists.to_frame(pl.Series([0]), data.items).drop("user")
    return frame.with_columns(pl.col("source").replace(MODEL_SOURCE, source))


def _co_occurrence(data: Dataset, item: int) -> Floats:
    """The cosine between the item's set of users and each other item's."""
    users = data.history_by_item.row(item)[0].view(np.int32)
    shared = np.bincount(data.history.take(users).indices, minlength=len(data.items))
    cosines = shared / np.sqrt(np.maximum(data.popularity * len(users), 1))
    return np.where(shared > 0, cosines, -np.inf).astype(np.float32)


def _nothing_known(queries: Queries) -> Mask | None:
    """Who has neither a history nor attributes, or None if nobody is such."""
    if queries.changed:
        blank = queries.history.lengths() == 0
    else:
        blank = ~queries.data.has_history[queries.users]
    if blank.any():
        blank &= ~queries.described
    return blank if blank.any() else None


def _list_length(count: int, n: int, data: Dataset) -> int:
    if not isinstance(n, int | np.integer) or n < 1:
        raise LikemindError(f"n should be a whole number from 1 up, not {n!r}.")
    length = min(int(n), len(data.items))
    if count * length > _LISTS_TOO_SMALL_TO_CHECK:
        job = f"Listing {length:,} items for {count:,} users"
        require_memory(count * length * _FRAME_BYTES_PER_ROW, job, "Ask for fewer users at a time.")
    return length


def _empty_lists(count: int, length: int) -> Lists:
    items = np.full((count, length), -1, np.int32)
    return Lists(items, np.zeros(items.shape, np.float32), np.zeros(count, np.int32))


def _only(ranking: Ranking, allowed: Mask | None) -> Ranking:
    if allowed is None:
        return ranking
    return Ranking(ranking.order[allowed[ranking.order]], ranking.scores)


def _rules(queries: Queries, repeats: bool, allowed: Mask | None = None) -> ItemFilter:
    data = queries.data
    seen = Sparse.empty(len(queries), len(data.items)) if repeats else queries.history
    allowed = np.ones(len(data.items), np.bool_) if allowed is None else allowed
    return ItemFilter(seen, allowed, data.popularity_rank, data.popular_order)
