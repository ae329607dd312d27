"""Reading an items x items matrix whose entry (j, i) is what having j adds to the score of i."""

import numpy as np

from likemind._core.arrays import Floats, Indices
from likemind._core.sparse import Sparse
from likemind.data.entities import Entities
from likemind.pipeline.results import Contribution


def history_parts(
    history: Sparse, weights: Sparse, item: int, items: Entities
) -> list[Contribution]:
    """What each item of a single history adds to the score of `item`."""
    rows = weights.take(history.indices.view(np.int32))
    hits = rows.indices == item
    places = rows.entry_rows()[hits]
    return named_parts(history.indices[places], rows.data[hits] * history.data[places], items)


def named_parts(codes: Indices, amounts: Floats, items: Entities) -> list[Contribution]:
    titles = items.titles.gather(codes)
    return [
        Contribution(f"{title} is in the history", float(amount))
        for title, amount in zip(titles, amounts, strict=True)
    ]
