"""The two metrics that compare every pair within a user's ratings or list."""

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Indices
from likemind._core.compiler import inline, kernel
from likemind._core.sparse import Sparse


@inline
def _count_below(tree: np.ndarray, level: int) -> int:
    count = 0
    while level > 0:
        count += tree[level]
        level &= level - 1
    return count


@inline
def _add(tree: np.ndarray, level: int, amount: int) -> None:
    level += 1
    while level < len(tree):
        tree[level] += amount
        level += level & -level


@kernel
def preference_conflicts(
    starts: Indices, levels: Codes, predictions: Floats, width: int
) -> Doubles:
    """For each user: the pairs contradicted, tied only by the predictions, and strictly rated.

    `levels` rank the true ratings from 0 to `width`. A user's rows come by prediction, then level.
    """
    counts = np.zeros((len(starts) - 1, 3))
    tree = np.zeros(width + 1, np.int64)  # a Fenwick tree of the levels passed so far
    for user in range(len(counts)):
        first, end = int(np.int64(starts[user])), int(np.int64(starts[user + 1]))
        tie_start = level_start = first
        for row in range(first, end):
            if predictions[row] != predictions[tie_start]:
                tie_start = level_start = row
            if levels[row] != levels[level_start]:
                level_start = row
            higher = row - first - _count_below(tree, levels[row] + 1)
            counts[user, 0] += higher
            counts[user, 1] += level_start - tie_start
            counts[user, 2] += higher + _count_below(tree, levels[row])
            _add(tree, levels[row], 1)
        for row in range(first, end):
            _add(tree, levels[row], -1)
    return counts


@kernel
def summed_cosines(lists: Codes, features: Sparse) -> Doubles:
    """For each list, the sum over its pairs of items of the cosine of their sets of features."""
    starts, columns, _, width = features
    sums, so_far = np.zeros(len(lists)), np.zeros(width)
    for row in range(len(lists)):
        for item in lists[row]:
            if item >= 0:
                weight = 1 / np.sqrt(max(starts[item + 1] - starts[item], 1))
                for entry in range(starts[item], starts[item + 1]):
                    sums[row] += so_far[columns[entry]] * weight
                    so_far[columns[entry]] += weight
        for item in lists[row]:
            if item >= 0:
                for entry in range(starts[item], starts[item + 1]):
                    so_far[columns[entry]] = 0
    return sums
