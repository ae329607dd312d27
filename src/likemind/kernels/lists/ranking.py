"""From scores to top-N lists.

A list under way is a heap of integer keys with its worst entry on top. A key holds both the score
and the item's rank among equal scores, so one comparison settles the order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.compiler import inline, kernel
from likemind._core.simd import lowest_bit, reaching
from likemind._core.sparse import Sparse

Heap = NDArray[np.int64]
STRIDE = 64  # the scores that `reaching` compares at once
LOWEST_SCORE = np.finfo(np.float32).min
_LAST_RANK = 0xFFFFFFFF
VACANT = -0x7F7FFFFF << 32  # the key of the lowest score at the last rank


class ItemFilter(NamedTuple):
    """What a list may hold, and in which order."""

    excluded: Sparse  # a row of sorted items for each list
    allowed: Mask  # by item
    tie_rank: Codes  # by item: of equal scores, the lower rank comes first
    by_rank: Codes  # the item that each rank stands for


@inline
def is_excluded(excluded: Sparse, row: int, item: int) -> bool:
    low = np.uint64(excluded.indptr[row])
    count = np.uint64(excluded.indptr[row + 1]) - low
    while count > 1:
        half = count >> np.uint64(1)
        low += half * np.uint64(excluded.indices[low + half] <= item)
        count -= half
    return bool(count == 1 and excluded.indices[low] == item)


@inline
def offer(heap: Heap, score: np.float32, tie_rank: int) -> np.float32:
    """Keep the entry if it beats the worst. Gives the score that the next must reach."""
    bits = np.int64(np.float32(score).view(np.int32))
    key = (-(bits & 0x7FFFFFFF) if bits < 0 else bits) << 32 | (_LAST_RANK - tie_rank)
    if key > heap[0]:
        _replace_worst(heap, len(heap), key)
    return _score_of(heap[0])


@inline
def _score_of(key: np.int64) -> np.float32:
    size = np.float32(np.int32(abs(key >> 32)).view(np.float32))
    return -size if key < 0 else size


@inline
def _replace_worst(heap: Heap, size: int, key: np.int64) -> None:
    place = 0
    while 2 * place + 1 < size:
        left = 2 * place + 1
        right = min(left + 1, size - 1)
        child = right if heap[right] < heap[left] else left
        if heap[child] >= key:
            break
        heap[place], place = heap[child], child
    heap[place] = key


@inline
def drain(heap: Heap, by_rank: Codes, items: Codes, scores: Floats) -> None:
    """Write the entries best first, then -1, and leave the heap vacant."""
    for last in range(len(heap) - 1, -1, -1):
        key = heap[0]
        items[last] = -1 if key == VACANT else by_rank[_LAST_RANK - (key & _LAST_RANK)]
        scores[last] = _score_of(key)
        _replace_worst(heap, last, heap[last])
        heap[last] = VACANT


@kernel
def top_of_dense(table: Floats, rules: ItemFilter, out_items: Codes, out_scores: Floats) -> None:
    """The best items of each row, then -1. NaN and -inf never enter."""
    (starts, excluded, _, _), allowed, tie_rank, by_rank = rules
    width = table.shape[1]
    line = np.full(width + STRIDE, -np.inf, np.float32)
    heap = np.full(out_items.shape[1], VACANT)
    for row in range(len(table)):
        # A copy, because the table may be a model's own state.
        for item in range(width):
            line[item] = table[row, item] if allowed[item] else np.float32(-np.inf)
        for entry in range(starts[row], starts[row + 1]):
            line[excluded[entry]] = -np.inf
        threshold = LOWEST_SCORE
        for first in range(0, width, STRIDE):
            found = reaching(line, first, threshold)
            while found:
                item, found = np.uint64(first) + lowest_bit(found), found & (found - 1)
                if line[item] >= threshold:
                    threshold = offer(heap, line[item], tie_rank[item])
        drain(heap, by_rank, out_items[row], out_scores[row])


@kernel
def top_of_sparse(table: Sparse, rules: ItemFilter, out_items: Codes, out_scores: Floats) -> None:
    """The same, among the entries that each row has."""
    starts, columns, values, _ = table
    excluded, allowed, tie_rank, by_rank = rules
    heap = np.full(out_items.shape[1], VACANT)
    for row in range(len(starts) - 1):
        threshold = LOWEST_SCORE
        for entry in range(starts[row], starts[row + 1]):
            item, score = columns[entry], values[entry]
            if score >= threshold and allowed[item] and not is_excluded(excluded, row, item):
                threshold = offer(heap, score, tie_rank[item])
        drain(heap, by_rank, out_items[row], out_scores[row])


@kernel
def entries_at(table: Sparse, items: Codes) -> Floats:
    """The entries in a row of columns for each row, with -inf where there is none."""
    starts, columns, values, width = table
    line, found = np.full(width, -np.inf, np.float32), np.empty(items.shape, np.float32)
    for row in range(len(items)):
        for entry in range(starts[row], starts[row + 1]):
            line[columns[entry]] = values[entry]
        for place in range(items.shape[1]):
            found[row, place] = line[items[row, place]]
        for entry in range(starts[row], starts[row + 1]):
            line[columns[entry]] = -np.inf
    return found


@kernel
def fill_in_order(
    order: Codes, item_scores: Floats, rules: ItemFilter, out_items: Codes, out_scores: Floats
) -> Codes:
    """Complete short lists with the first fitting items of `order`. Gives their former lengths."""
    height, length = out_items.shape
    former_lengths, all_full = np.empty(height, np.int32), True
    for row in range(height):
        former_lengths[row] = length
        all_full &= out_items[row, -1] >= 0
    if all_full:
        return former_lengths
    listed_in = np.zeros(len(item_scores), np.int32)
    for row in range(height):
        filled = 0
        while filled < length and out_items[row, filled] >= 0:
            listed_in[out_items[row, filled]] = row + 1
            filled += 1
        former_lengths[row] = filled
        for item in order:
            if filled == length:
                break
            fits = listed_in[item] != row + 1 and rules.allowed[item]
            if fits and not is_excluded(rules.excluded, row, item):
                out_items[row, filled], out_scores[row, filled] = item, item_scores[item]
                filled += 1
    return former_lengths
