"""From ranked candidates to a list in which each product has one slot."""

import numpy as np

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.compiler import kernel
from likemind._core.sparse import Sparse
from likemind.kernels.lists.ranking import is_excluded


@kernel
def fill_slots(
    items: Codes,
    scores: Floats,
    fallback: Codes,
    fallback_scores: Floats,
    allowed: Mask,
    excluded: Sparse,
    anchors: Codes,
    kinds: Codes,
    products: Codes,
    out_items: Codes,
    out_scores: Floats,
) -> Codes:
    """One of each kind from each row of `items`, then from `fallback`. Counts the former.

    An anchor counts as listed. A list that is still short takes the fallback's other products
    of the same kinds.
    """
    from_model = np.zeros(len(items), np.int32)
    has_kind, has_product = np.zeros(len(kinds), np.bool_), np.zeros(len(kinds), np.bool_)
    for row in range(len(items)):
        filled = 0
        for item in anchors[row]:
            if item >= 0:
                has_kind[kinds[item]] = has_product[products[item]] = True
        for stage in range(3):
            source = items[row] if stage == 0 else fallback
            for place, item in enumerate(source):
                if filled == out_items.shape[1]:
                    break
                if item < 0 or not allowed[item]:
                    continue
                if has_product[products[item]] or is_excluded(excluded, row, item):
                    continue
                if stage < 2 and has_kind[kinds[item]]:
                    continue
                has_kind[kinds[item]] = has_product[products[item]] = True
                out_items[row, filled] = item
                out_scores[row, filled] = fallback_scores[item] if stage else scores[row, place]
                filled += 1
            if stage == 0:
                from_model[row] = filled
        for marked in (anchors[row], out_items[row]):
            for item in marked:
                has_kind[kinds[item]] = has_product[products[item]] = False
    return from_model
