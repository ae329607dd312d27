"""Users and categories of items: the features that rules read, and scores that follow interests."""

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Indices, Mask
from likemind._core.compiler import inline, kernel
from likemind._core.sparse import Sparse

SHARE, COUNT, FIRST_EVENT = range(3)


@inline
def _percent(part: float, whole: float) -> float:
    """A whole number, since it may be printed as a rule's threshold."""
    return float(np.rint(100 * part / whole)) if whole else 0.0


@kernel
def behaviour_features(
    starts: Indices,
    items: Codes,
    events: Codes,
    ratings: Floats,
    categories: Sparse,
    event_count: int,
    rated: bool,
) -> Doubles:
    """Categories x features x users, from rows that are sorted by user and item.

    The features are the category's percentage of the user's items and their number; the same
    for each type of event (-1 counts for none); and if `rated`, how far the ratings in the
    category lie above the user's mean, to a quarter.
    """
    category_starts, category_codes, _, everything = categories
    width = FIRST_EVENT + 2 * event_count + rated
    features = np.empty((everything, width, len(starts) - 1))
    # A row for each category and a last for all. The types of event follow the first columns.
    totals = np.empty((everything + 1, 3 + event_count))
    for user in range(len(starts) - 1):
        totals.fill(0)
        for row in range(starts[user], starts[user + 1]):
            item, rating = items[row], ratings[row]
            is_first = row == starts[user] or item != items[row - 1]
            last = np.int64(category_starts[item + 1])
            for entry in range(np.int64(category_starts[item]), last + 1):
                category = np.int64(category_codes[entry]) if entry < last else everything
                totals[category, 0] += is_first
                if not np.isnan(rating):
                    totals[category, 1] += rating
                    totals[category, 2] += 1
                if events[row] >= 0:
                    totals[category, 3 + events[row]] += 1
        overall = totals[everything]
        for category in range(everything):
            own = totals[category]
            features[category, SHARE, user] = _percent(own[0], overall[0])
            features[category, COUNT, user] = own[0]
            for event in range(event_count):
                place, count = FIRST_EVENT + 2 * event, own[3 + event]
                features[category, place, user] = _percent(count, overall[3 + event])
                features[category, place + 1, user] = count
            if rated:
                excess = own[1] - own[2] * overall[1] / max(overall[2], 1)
                features[category, width - 1, user] = np.rint(4 * excess / max(own[2], 1)) / 4
    return features


@kernel
def favoured(
    scores: Floats, interested: Mask, category_items: Sparse, boosts: Floats, prune: bool
) -> Floats:
    """Each user's scores, with their boost added for the items in their categories of interest.

    With `prune`, a user who has any interest gets no score for the other items.
    """
    starts, items, _, _ = category_items
    table = np.empty_like(scores)
    for user in range(len(table)):
        line, own, boost = table[user], scores[user], boosts[user]
        narrowed = prune and interested[user].any()
        for item in range(len(line)):
            line[item] = np.float32(-np.inf) if narrowed else own[item]
        for category in range(len(starts) - 1):
            if interested[user, category]:
                for entry in range(starts[category], starts[category + 1]):
                    line[items[entry]] = own[items[entry]] + boost
    return table
