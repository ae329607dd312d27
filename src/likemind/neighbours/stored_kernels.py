"""Stored lists of neighbours: predicting from them, and keeping them up to date.

Every row's columns are in rising order.
"""

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices, Mask
from likemind._core.compiler import inline, kernel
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


@kernel
def rename_and_order(rows: Sparse, names: Codes) -> None:
    """In place, give each column its name, and put the rows that need it in order."""
    starts, columns, values, _ = rows
    bits = values.view(np.uint32)
    for row in range(len(starts) - 1):
        first, last, previous, in_order = starts[row], starts[row + 1], -1, True
        for entry in range(first, last):
            name = names[columns[entry]]
            in_order &= name > previous
            columns[entry] = previous = name
        if not in_order:
            packed = np.empty(last - first, np.int64)
            for entry in range(first, last):
                packed[entry - first] = np.int64(columns[entry]) << 32 | np.int64(bits[entry])
            packed.sort()
            for entry in range(first, last):
                columns[entry] = packed[entry - first] >> 32
                bits[entry] = packed[entry - first] & 0xFFFFFFFF


def union(first: Sparse, second: Sparse, dropped: Mask | None = None) -> Sparse:
    """The entries of both, less the `dropped` columns of the first. The second's value wins."""
    dropped = np.zeros(first.width, np.bool_) if dropped is None else dropped
    return Sparse(*_union(first, second, dropped), first.width)


@kernel
def _union(first: Sparse, second: Sparse, dropped: Mask) -> tuple[Indices, Indices, Floats]:
    starts, columns, values, _ = first
    other_starts, other_columns, other_values, _ = second
    capacity = len(columns) + len(other_columns)
    out_starts = np.zeros(len(starts), np.uint32)
    out_columns, out_values = np.empty(capacity, np.uint32), np.empty(capacity, np.float32)
    kept, one = np.uint64(0), np.uint64(1)
    for row in range(len(starts) - 1):
        entry, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for other in range(other_starts[row], other_starts[row + 1]):
            column = other_columns[other]
            while entry < end and columns[entry] <= column:
                out_columns[kept], out_values[kept] = columns[entry], values[entry]
                kept += np.uint64((columns[entry] < column) & ~dropped[columns[entry]])
                entry += one
            out_columns[kept], out_values[kept] = column, other_values[other]
            kept += one
        for rest in range(entry, end):
            out_columns[kept], out_values[kept] = columns[rest], values[rest]
            kept += np.uint64(~dropped[columns[rest]])
        out_starts[row + 1] = kept
    return out_starts, out_columns[:kept], out_values[:kept]


@kernel
def changed_entries(before: Sparse, after: Sparse) -> Codes:
    """For each row, how many entries of `after` are new or have another value."""
    starts, columns, values, _ = before
    new_starts, new_columns, new_values, _ = after
    counts = np.zeros(len(starts) - 1, np.int32)
    for row in range(len(counts)):
        entry, end, changed = np.uint64(starts[row]), np.uint64(starts[row + 1]), 0
        for new in range(new_starts[row], new_starts[row + 1]):
            if entry < end and columns[entry] == new_columns[new]:
                changed += values[entry] != new_values[new]
                entry += np.uint64(1)
            else:
                changed += 1
        counts[row] = changed
    return counts


@kernel
def may_miss_neighbours(before: Sparse, after: Sparse, k: int) -> Mask:
    """The full lists whose last place became weaker: one who was left out may now belong."""
    doubtful = np.zeros(len(before.indptr) - 1, np.bool_)
    for row in range(len(doubtful)):
        if before.indptr[row + 1] - before.indptr[row] == k:
            is_short = after.indptr[row + 1] - after.indptr[row] < k
            doubtful[row] = is_short or _last_place(after, row) < _last_place(before, row)
    return doubtful


@inline
def _last_place(rows: Sparse, row: int) -> tuple[np.float32, np.int64]:
    """The weakest value and its negated column, since a tie goes to the lower column."""
    weakest, column = np.float32(np.inf), np.int64(0)
    for entry in range(rows.indptr[row], rows.indptr[row + 1]):
        if rows.data[entry] <= weakest:
            weakest, column = rows.data[entry], np.int64(rows.indices[entry])
    return weakest, -column
