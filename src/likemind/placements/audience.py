"""The users for a product."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from likemind._core.arrays import Floats, Positions
from likemind._core.cluster import spread_chunks
from likemind._core.errors import LikemindError
from likemind.pipeline import Pipeline
from likemind.pipeline.queries import Queries
from likemind.pipeline.scorer import batch_size


def audience(
    pipeline: Pipeline, item: int, n: int, groups: Sequence[Queries], repeats: bool | None = None
) -> tuple[Positions, Floats]:
    """The `n` queries most likely to want an item, by position in all groups, and their scores.

    Nobody who rejected it is among them, nor without `repeats` anyone who has had it.
    """
    if not isinstance(n, int | np.integer) or n < 1:
        raise LikemindError(f"n should be a whole number from 1 up, not {n!r}.")
    while (inner := pipeline.model.tags.across_users) is not None:
        pipeline = replace(pipeline, model=inner)
    model, catalogue = pipeline.model, pipeline.catalogue
    pipeline.prepare()

    def of_batch(queries: Queries, start: int, stop: int) -> Floats:
        batch = queries.block(start, stop)
        if catalogue is not None and catalogue.is_new(item):
            place = item - len(model.data.items)
            scores = pipeline._new_item_scores(batch)[:, place]
            eligible = catalogue.eligible_new_items(batch, None, bool(repeats))[:, place]
            return np.where(eligible, scores, np.float32(np.nan))
        scores = pipeline.scores(batch, np.full((len(batch), 1), item, np.int32))[:, 0]
        excluded = batch.item_filter(bool(repeats)).excluded
        scores[excluded.entry_rows()[excluded.indices == item]] = np.nan
        return scores

    batches, lengths = [np.empty(0, np.float32)], [np.empty(0, np.int32)]
    for queries in groups:
        work = partial(of_batch, queries)
        batches += spread_chunks(work, len(queries), batch_size(model), "Scoring users")
        lengths.append(queries.history.lengths())
    scores = np.concatenate(batches)
    # Where the model cannot tell users apart, the more active are the likelier.
    order = np.lexsort([-np.concatenate(lengths), -scores])
    order = order[~np.isnan(scores[order])][:n]
    scores = scores[order]
    scored = np.isfinite(scores)
    return order, np.where(scored, scores, scores[scored].min(initial=0))
