"""The items that could stand in for one: alike in their description, and in who wants them."""

import numpy as np

from likemind._core.arrays import Codes, Floats, Mask
from likemind.data.dataset import Dataset
from likemind.neighbours.content import content_index
from likemind.placements.assortment import Assortment

_MOST_ENTRIES = 30_000  # of histories, read for one item
_SHRINKAGE = 10  # users added to each item's count, so that rare items are not alike by chance
# What is left of either kind of likeness when it is 0, so that the other can still order items.
_LEAST_BEHAVIOUR, _LEAST_CONTENT = 0.02, 0.05
_OTHER_CATEGORY = 0.1  # a shared "Premium" does not make cat food a substitute for shoes


def substitutes(
    assortment: Assortment, item: int, allowed: Mask, is_shop: bool
) -> tuple[Codes, Floats]:
    """Candidates and their scores, which multiply the two kinds of likeness.

    In a shop, what shares buyers is as often a complement, so the description counts for more.
    """
    data, categories = assortment.data, assortment.categories
    shared = _shared_users(data, item)
    # The words of a film's title say little about it.
    index = content_index(data.items, "all" if is_shop else "attributes")
    content = np.zeros(len(shared), np.float32)
    if index is not None:
        content = index.to_items(np.array([item], np.int32))[0]
    near = (shared > 1) | (content > content[item] / 3)
    items = np.flatnonzero(near & allowed).astype(np.int32)
    counts, users = shared[items], data.popularity[items]
    # Less one standard deviation, a single shared user counts for nothing.
    behaviour = (counts - np.sqrt(counts)) / np.sqrt(
        (users + _SHRINKAGE) * (shared[item] + _SHRINKAGE)
    )
    behaviour *= np.sqrt(data.popularity[item] / max(shared[item], 1))
    behaviour += _LEAST_BEHAVIOUR * (users + 1) / (users + _SHRINKAGE)
    scores = behaviour * (content[items] + _LEAST_CONTENT) ** (3 if is_shop else 0.5)
    if categories is not None:
        scores[categories[items] != categories[item]] *= _OTHER_CATEGORY
    return items, scores.astype(np.float32)


def _shared_users(data: Dataset, item: int) -> Floats:
    """For each item, how many of this one's users had it. Of very many, an even sample counts."""
    users, starts = data.history_by_item.row(item)[0].view(np.int32), data.history.indptr
    entries = int((starts[users + 1] - starts[users]).sum())
    users = np.ascontiguousarray(users[:: 1 + entries // _MOST_ENTRIES])
    theirs = data.history.take(users).indices
    return np.bincount(theirs, minlength=len(data.items)).astype(np.float32)
