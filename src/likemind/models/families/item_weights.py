"""Reading an items x items matrix whose entry (j, i) is what having j adds to the score of i."""

import numpy as np

from likemind.data.entities import Entities
from likemind.kernels.arrays import Floats, Indices
from likemind.kernels.sparse import Sparse
from likemind.models.engine.answers import Part


def history_parts(history: Sparse, weights: Sparse, item: int, items: Entities) -> list[Part]:
    """What each item of a single history adds to the score of `item`."""
    rows = weights.take(history.columns.view(np.int32))
    hits = rows.columns == item
    places = rows.entry_rows()[hits]
    return named_parts(history.columns[places], rows.values[hits] * history.values[places], items)


def named_parts(codes: Indices, amounts: Floats, items: Entities) -> list[Part]:
    titles = items.titles.gather(codes)
    return [
        Part(f"{title} is in the history", float(amount))
        for title, amount in zip(titles, amounts, strict=True)
    ]
