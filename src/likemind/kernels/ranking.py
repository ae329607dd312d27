"""From scores to top-N lists."""

from typing import NamedTuple

import numpy as np

from likemind.kernels.arrays import Codes, Floats, Mask
from likemind.kernels.compiler import inline, kernel
from likemind.kernels.sparse import Sparse

_STRIDE = 64
_LOWEST_SCORE = np.finfo(np.float32).min


class Rules(NamedTuple):
    """What a list may hold, and in which order."""

    excluded: Sparse  # a row of sorted items for each list
    allowed: Mask  # by item
    tie_rank: Codes  # by item: of equal scores, the lower rank comes first


@inline
def _is_excluded(rules: Rules, row: int, item: int) -> bool:
    starts, columns, _, _ = rules.excluded
    low, end = np.int64(starts[row]), np.int64(starts[row + 1])
    high = end
    while low < high:
        middle = (low + high) >> 1
        if columns[middle] < item:
            low = middle + 1
        else:
            high = middle
    return bool(low < end and columns[low] == item)


@inline
def _key(score: float, tie_rank: int) -> int:
    """One integer that grows with the score and, among equal scores, falls with the rank."""
    bits = np.int64(np.float32(score).view(np.int32))
    ordered = -(bits & 0x7FFFFFFF) if bits < 0 else bits
    return int((ordered << 32) - tie_rank)


@inline
def _replace_worst(
    keys: np.ndarray, items: Codes, scores: Floats, size: int, key: int, item: int, score: float
) -> None:
    """Put an entry in place of the root of a heap that has its worst entry on top."""
    place = 0
    while 2 * place + 1 < size:
        left = 2 * place + 1
        right = min(left + 1, size - 1)
        child = right if keys[right] < keys[left] else left
        if keys[child] >= key:
            break
        keys[place], items[place], scores[place] = keys[child], items[child], scores[child]
        place = child
    keys[place], items[place], scores[place] = key, item, score


@inline
def _empty_heap(size: int) -> tuple[np.ndarray, Codes, Floats]:
    return np.empty(size, np.int64), np.empty(size, np.int32), np.empty(size, np.float32)


@inline
def _reset(keys: np.ndarray, items: Codes, scores: Floats) -> None:
    for place in range(len(keys)):
        keys[place], items[place], scores[place] = -(1 << 63) + 1, -1, _LOWEST_SCORE


@inline
def _write_best_first(
    keys: np.ndarray, items: Codes, scores: Floats, out_items: Codes, out_scores: Floats
) -> None:
    for last in range(len(keys) - 1, -1, -1):
        out_items[last], out_scores[last] = items[0], scores[0]
        _replace_worst(keys, items, scores, last, keys[last], items[last], scores[last])


@kernel
def top_of_dense(table: Floats, rules: Rules, out_items: Codes, out_scores: Floats) -> None:
    """The best items of each row, then -1. NaN and -inf never enter."""
    starts, excluded, _, _ = rules.excluded
    allowed, tie_rank = rules.allowed, rules.tie_rank
    length, width = out_items.shape[1], table.shape[1]
    line = np.full(width + _STRIDE, -np.inf, np.float32)
    keys, items, scores = _empty_heap(length)
    for row in range(len(table)):
        # A copy, because the table may be a model's own state.
        for item in range(width):
            line[item] = table[row, item] if allowed[item] else np.float32(-np.inf)
        for entry in range(starts[row], starts[row + 1]):
            line[excluded[entry]] = -np.inf
        _reset(keys, items, scores)
        for first in range(0, width, _STRIDE):
            # Once the heap has warmed up, most strides fail this one vectorised test.
            worst, promising = scores[0], False
            for step in range(_STRIDE):
                promising |= line[np.uint64(first + step)] >= worst
            if not promising:
                continue
            for item in range(np.uint64(first), np.uint64(first + _STRIDE)):
                score = line[item]
                if score >= worst:
                    key = _key(score, tie_rank[item])
                    if key > keys[0]:
                        _replace_worst(keys, items, scores, length, key, item, score)
                        worst = scores[0]
        _write_best_first(keys, items, scores, out_items[row], out_scores[row])


@kernel
def top_of_sparse(table: Sparse, rules: Rules, out_items: Codes, out_scores: Floats) -> None:
    """The same, among the entries that each row has."""
    starts, columns, values, _ = table
    allowed, tie_rank = rules.allowed, rules.tie_rank
    length = out_items.shape[1]
    keys, items, scores = _empty_heap(length)
    for row in range(len(starts) - 1):
        _reset(keys, items, scores)
        for entry in range(starts[row], starts[row + 1]):
            item, score = columns[entry], values[entry]
            if score >= scores[0] and allowed[item]:
                key = _key(score, tie_rank[item])
                if key > keys[0] and not _is_excluded(rules, row, item):
                    _replace_worst(keys, items, scores, length, key, item, score)
        _write_best_first(keys, items, scores, out_items[row], out_scores[row])


@kernel
def fill_in_order(
    order: Codes, item_scores: Floats, rules: Rules, out_items: Codes, out_scores: Floats
) -> Codes:
    """Complete short lists with the first fitting items of `order`. Gives their former lengths."""
    height, length = out_items.shape
    former_lengths = np.empty(height, np.int32)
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
            if listed_in[item] != row + 1 and not _is_excluded(rules, row, item):
                out_items[row, filled], out_scores[row, filled] = item, item_scores[item]
                filled += 1
    return former_lengths
