"""Products of sparse rows with a sparse matrix, which is how neighbour models score."""

from dataclasses import dataclass

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.compiler import inline, kernel
from likemind._core.simd import lowest_bit, prefetch, reaching
from likemind._core.sparse import Sparse
from likemind.kernels.lists.ranking import (
    LOWEST_SCORE,
    STRIDE,
    VACANT,
    ItemFilter,
    drain,
    offer,
)
from likemind.kernels.lists.scores import Deferred
from likemind.kernels.lists.thresholds import group_count, lower_bound, zero_line

# Scanning a dense row costs about this much less, for each cell, than revisiting a touched one.
_DENSE_ADVANTAGE = 16
# A large matrix is read from main memory, so the start of each row is asked for early.
_LOOK_AHEAD, _PREFETCHED = np.uint64(2), 64


@dataclass(frozen=True, eq=False)
class SparseProduct(Deferred):
    """`left @ right`. A cell that comes to 0 has no score."""

    left: Sparse
    right: Sparse

    @property
    def shape(self) -> tuple[int, int]:
        return self.left.height, self.right.width

    def table(self) -> Floats:
        return _whole_product(self.left, self.right)

    def write_top(self, rules: ItemFilter, items: Codes, scores: Floats) -> None:
        _top_of_product(self.left, self.right, rules, items, scores)

    def at(self, items: Codes) -> Floats:
        return _product_at(self.left, self.right, items)


@kernel
def product_work(left: Sparse, right: Sparse) -> np.ndarray:
    """The multiplications that each row of `left @ right` takes."""
    work = np.empty(len(left.indptr) - 1, np.int64)
    starts, columns, right_starts = left.indptr, left.indices, right.indptr
    for row in range(len(work)):
        total = np.int64(0)
        for entry in range(starts[row], starts[row + 1]):
            total += np.int64(right_starts[columns[entry] + 1] - right_starts[columns[entry]])
        work[row] = total
    return work


@inline
def _add_row(left: Sparse, row: int, right: Sparse, line: Floats) -> None:
    starts, middles, weights, _ = left
    right_starts, columns, values, _ = right
    final = np.uint64(len(middles) - 1)
    column_row, value_row = columns.reshape(1, -1), values.reshape(1, -1)
    for entry in range(starts[row], starts[row + 1]):
        coming = right_starts[middles[min(entry + _LOOK_AHEAD, final)]]
        prefetch(column_row, 0, coming, _PREFETCHED)
        prefetch(value_row, 0, coming, _PREFETCHED)
        middle, weight = middles[entry], weights[entry]
        for other in range(right_starts[middle], right_starts[middle + 1]):
            line[columns[other]] += weight * values[other]


@kernel
def _whole_product(left: Sparse, right: Sparse) -> Floats:
    table = np.empty((len(left.indptr) - 1, right.width), np.float32)
    for row in range(len(table)):
        line = table[row]
        for column in range(right.width):
            line[column] = 0
        _add_row(left, row, right, line)
        for column in range(right.width):
            line[column] = line[column] if line[column] != 0 else np.float32(-np.inf)
    return table


@kernel
def _product_at(left: Sparse, right: Sparse, items: Codes) -> Floats:
    line, found = np.zeros(right.width, np.float32), np.empty(items.shape, np.float32)
    for row in range(len(items)):
        # Only the cells that are read have to start from 0.
        for place in range(items.shape[1]):
            line[items[row, place]] = 0
        _add_row(left, row, right, line)
        for place in range(items.shape[1]):
            score = line[items[row, place]]
            found[row, place] = score if score != 0 else np.float32(-np.inf)
    return found


@kernel
def _top_of_product(
    left: Sparse, right: Sparse, rules: ItemFilter, out_items: Codes, out_scores: Floats
) -> None:
    starts, middles, _, _ = left
    right_starts, columns, _, width = right
    (excluded_starts, excluded, _, _), allowed, tie_rank, by_rank = rules
    work = product_work(left, right)
    line = zero_line(width + STRIDE)
    heap = np.full(out_items.shape[1], VACANT)
    peaks, all_allowed = zero_line(group_count(len(heap))), True
    for column in range(width):
        all_allowed &= allowed[column]
    for row in range(len(out_items)):
        _add_row(left, row, right, line)
        for entry in range(excluded_starts[row], excluded_starts[row + 1]):
            line[excluded[entry]] = 0
        threshold = LOWEST_SCORE
        if work[row] * _DENSE_ADVANTAGE >= width:
            for column in range(0 if all_allowed else width):
                line[column] = line[column] if allowed[column] else np.float32(0)
            least = lower_bound(line, len(heap), peaks)
            threshold = least = least if least > 0 else LOWEST_SCORE
            for first in range(0, width, STRIDE):
                found = reaching(line, first, threshold)
                while found:
                    item, found = np.uint64(first) + lowest_bit(found), found & (found - 1)
                    if line[item] >= threshold and line[item] != 0:
                        threshold = max(offer(heap, line[item], tie_rank[item]), least)
            for column in range(width):
                line[column] = 0
        else:
            for entry in range(starts[row], starts[row + 1]):
                for other in range(right_starts[middles[entry]], right_starts[middles[entry] + 1]):
                    touched = columns[other]
                    score, line[touched] = line[touched], 0
                    if score >= threshold and score != 0 and allowed[touched]:
                        threshold = offer(heap, score, tie_rank[touched])
        drain(heap, by_rank, out_items[row], out_scores[row])
