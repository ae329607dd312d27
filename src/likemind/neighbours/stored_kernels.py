"""Stored lists of neighbours: predicting from them, and keeping them up to date.

Every row's columns are in rising order.
"""

import numpy as np

from likemind._core.arrays import Codes, Floats, Mask, Positions
from likemind._core.compiler import kernel
from likemind._core.keys import pair_keys
from likemind._core.sparse import Sparse


@kernel
def stored_sums(neighbours: Sparse, asked: Sparse, ratings: Sparse, out: Floats) -> None:
    """For each entry (target, item) of `asked`, a row of `out` as `neighbour_sums` writes it.

    With a short list for each target, reading the neighbours' ratings beats reading an item's.
    """
    starts, users, weights, _ = neighbours
    asked_starts, asked_items, _, _ = asked
    rating_starts, items, values, width = ratings
    wanted, sums = np.zeros(width, np.bool_), np.zeros((width, 3), np.float32)
    for target in range(len(starts) - 1):
        for pair in range(asked_starts[target], asked_starts[target + 1]):
            item = asked_items[pair]
            wanted[item], sums[item, 0], sums[item, 1], sums[item, 2] = True, 0, 0, 0
        for entry in range(starts[target], starts[target + 1]):
            user, weight = users[entry], weights[entry]
            for rated in range(rating_starts[user], rating_starts[user + 1]):
                item = items[rated]
                if wanted[item]:
                    sums[item, 0] += weight * values[rated]
                    sums[item, 1] += weight
                    sums[item, 2] += 1
        for pair in range(asked_starts[target], asked_starts[target + 1]):
            item = asked_items[pair]
            wanted[item] = False
            out[pair, 0], out[pair, 1], out[pair, 2] = sums[item, 0], sums[item, 1], sums[item, 2]


def union(first: Sparse, second: Sparse) -> Sparse:
    """The positive entries of both, with the larger value where both have one."""
    return Sparse.from_scipy(first.to_scipy().maximum(second.to_scipy()))


@kernel
def positions_in(wanted: Sparse, among: Sparse) -> Positions:
    """For each entry of `wanted`, the entry of `among` in the same row and column, or -1."""
    positions = np.full(len(wanted.indices), -1, np.int64)
    for row in range(len(wanted.indptr) - 1):
        other, end = np.int64(among.indptr[row]), np.int64(among.indptr[row + 1])
        for entry in range(wanted.indptr[row], wanted.indptr[row + 1]):
            while other < end and among.indices[other] < wanted.indices[entry]:
                other += 1
            if other < end and among.indices[other] == wanted.indices[entry]:
                positions[entry] = other
    return positions


def changed_entries(before: Sparse, after: Sparse) -> Codes:
    """For each row, how many entries of `after` are new or have another value."""
    old = np.append(before.data, np.float32(np.nan))[positions_in(after, before)]
    return after.with_values(old != after.data).row_sums().astype(np.int32)


def may_miss_neighbours(before: Sparse, after: Sparse, k: int) -> Mask:
    """The full lists whose last place became weaker: one who was left out may now belong."""
    weaker: Mask = _last_places(after, k) < _last_places(before, k)
    return weaker


def _last_places(rows: Sparse, k: int) -> np.ndarray:
    """A key for each full row's weakest entry, or else -1. A tie goes to the lower column."""
    full = np.flatnonzero(rows.lengths() == k).astype(np.int32)
    taken, keys = rows.take(full), np.full(rows.height, -1)
    ranks = pair_keys(taken.data.view(np.int32), rows.width - taken.indices.view(np.int32))
    keys[full] = ranks.reshape(-1, k).min(axis=1)
    return keys
