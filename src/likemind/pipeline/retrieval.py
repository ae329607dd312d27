"""Retrieving and ranking: the best items of one model, or of a second stage over several."""

from collections.abc import Sequence

import numpy as np

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.errors import LikemindError
from likemind._core.sparse import Sparse
from likemind.kernels.lists.ranking import ItemFilter, fill_in_order
from likemind.kernels.lists.scores import Deferred, Scores, dense_scores, scores_at
from likemind.pipeline.queries import Queries
from likemind.pipeline.scorer import Ranking, Retrieval, Retriever, Scorer, Stages, top_items

# A second stage gets at least this many candidates from each retriever for each place in a list.
_CANDIDATES_PER_PLACE = 2


def checked_scores(model: Retriever, queries: Queries) -> Scores:
    """The model's scores, in a form that the kernels can safely read."""
    scores = model.score(queries)
    expected = len(queries), len(model.data.items)
    if not isinstance(scores, Sparse | Deferred):
        scores = np.ascontiguousarray(scores, np.float32)
    if scores.shape != expected:
        raise LikemindError(f"{model.name}.score gave the shape {scores.shape}, not {expected}.")
    return scores


def score_table(model: Scorer, queries: Queries) -> Floats:
    """Dense scores of any model. They may be its own state, so do not change them."""
    return dense_scores(checked_scores(model, queries))


def best_of(table: Scores, queries: Queries, n: int, repeats: bool) -> tuple[Codes, Floats]:
    """The top items of a table of scores, padded with -1, and their scores."""
    return top_items(table, queries.item_filter(repeats), n)


def common_ranking(model: Scorer) -> Ranking:
    """The ranking of a model whose scores are the same for everyone."""
    scores = score_table(model, Queries(model.data, np.array([-1], np.int32)))[0]
    order = np.lexsort([model.data.popularity_rank, -scores]).astype(np.int32)
    return Ranking(order[scores[order] > -np.inf], scores)


def retrievals(models: Sequence[Retriever], queries: Queries) -> list[Retrieval]:
    return [Retrieval(queries, checked_scores(model, queries)) for model in models]


def candidate_scores(model: Scorer, queries: Queries, items: Codes) -> Floats:
    """The scores of a row of items for each query, with -inf for padding and for no opinion."""
    if (stages := model.tags.stages) is None:
        return scores_at(checked_scores(model, queries), items)
    return np.where(items >= 0, stages.rank(retrievals(stages.retrievers, queries), items), -np.inf)


def in_order(ranking: Ranking, rules: ItemFilter, n: int) -> tuple[Codes, Floats]:
    """The first `n` items of a common ranking that each query's filter lets through."""
    items = np.full((rules.excluded.height, n), -1, np.int32)
    scores = np.zeros(items.shape, np.float32)
    fill_in_order(*ranking, rules, items, scores)
    return items, scores


def candidates(proposals: Sequence[Codes]) -> Codes:
    """The union of several lists for each query. A repeated item becomes -1."""
    items = np.sort(np.hstack(proposals), axis=1)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
    return items


def ranked(
    model: Scorer,
    queries: Queries,
    n: int,
    allowed: Mask | None,
    repeats: bool,
    places: int | None = None,
) -> tuple[Codes, Floats]:
    """The model's own top items. A lone model scores, filters and selects in one pass."""
    if (stages := model.tags.stages) is not None:
        return _in_two_stages(stages, queries, n, allowed, repeats, places or n)
    return top_items(checked_scores(model, queries), queries.item_filter(repeats, allowed), n)


def _in_two_stages(
    stages: Stages, queries: Queries, n: int, allowed: Mask | None, repeats: bool, places: int
) -> tuple[Codes, Floats]:
    data, rules = queries.data, queries.item_filter(repeats, allowed)
    # In whole multiples, so that lists of about the same length rank the same candidates.
    depth = stages.depth * -(-max(n, places * _CANDIDATES_PER_PLACE) // stages.depth)
    found = retrievals(stages.retrievers, queries)
    tops = [
        each.best(depth, repeats) if allowed is None else top_items(each.scores, rules, depth)
        for each in found
    ]
    if stages.with_popular:
        tops.append(in_order(Ranking(data.popular_order, data.popularity), rules, depth))
    pool = candidates([items for items, _ in tops])
    real, shape = pool >= 0, (len(queries), len(data.items))
    rows = np.nonzero(real)[0].astype(np.int32)
    table = Sparse.from_sorted(rows, pool[real], stages.rank(found, pool)[real], shape)
    items, scores = top_items(table, rules, n)
    if stages.most_lift is not None:
        last, last_scores = (column[:, -1] for column in tops[0])
        unsure = (last >= 0) & (scores[:, -1] <= last_scores + stages.most_lift(found[0]))
        for row in np.flatnonzero(unsure).tolist():
            query = queries.block(row, row + 1)
            whole = stages.rank(retrievals(stages.retrievers, query), None)
            items[row], scores[row] = top_items(whole, query.item_filter(repeats, allowed), n)
    return items, scores
