"""Exact top-k cosines among sparse, positive vectors, by a block-max index.

Similar vectors are sorted into blocks. A block's largest value of each feature bounds the cosine
of all its vectors. A search reads the blocks with the highest bounds first, and stops once no
other can hold one of the top k.
"""

from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices
from likemind._core.compiler import inline, kernel
from likemind._core.keys import pair_keys
from likemind._core.simd import lowest_bit, reaching
from likemind._core.sparse import Sparse, row_starts
from likemind.kernels.lists.ranking import STRIDE
from likemind.kernels.lists.thresholds import group_count, lower_bound, zero_line
from likemind.neighbours.similarity_kernels import COSINE, vector_sizes
from likemind.neighbours.top_k_kernels import strongest_entries

_BLOCK = 64
_SORTED_FEATURES = 10
_ROUNDING, _TINY = np.float32(1.0001), np.finfo(np.float32).tiny


class Blocks(NamedTuple):
    codes: Codes  # of the vectors, in their order in the blocks
    scales: Floats  # one over each one's length
    inverted: Sparse  # features x places in the blocks
    peaks: Sparse  # features x blocks: the largest scaled value
    firsts: Indices  # for each peak, where the values that it stands for begin in `inverted`

    @staticmethod
    def of(vectors: Sparse) -> "Blocks":
        codes = _sorted_by_features(vectors)
        scales, inverted = vector_sizes(vectors, COSINE)[codes], vectors.take(codes).transposed()
        features, blocks = inverted.entry_rows(), inverted.indices // _BLOCK
        firsts = np.flatnonzero(np.diff(pair_keys(features, blocks), prepend=-1))
        peaks = Sparse(
            row_starts(features[firsts], inverted.height),
            blocks[firsts],
            np.maximum.reduceat(inverted.data * scales[inverted.indices], firsts),
            -(-len(codes) // _BLOCK),
        )
        bounds = np.append(firsts, len(features)).astype(np.uint32)
        return Blocks(codes, scales, inverted, peaks, bounds)


def _sorted_by_features(vectors: Sparse) -> Codes:
    """The rows in the order of their features, of which those that weigh most in all come first."""
    weights = np.bincount(vectors.indices, vectors.data**2, vectors.width)
    ranks = np.argsort(np.argsort(-weights, kind="stable"))
    rows = vectors.entry_rows()
    ranked = np.sort(pair_keys(rows, ranks[vectors.indices])).astype(np.int32)
    places = np.arange(len(rows)) - vectors.indptr[rows]
    leading = places < _SORTED_FEATURES
    table = np.full((_SORTED_FEATURES, vectors.height), vectors.width, np.int32)
    table[places[leading], rows[leading]] = ranked[leading]
    return np.lexsort(table[::-1]).astype(np.int32)


@inline
def _find_peak(starts: Indices, blocks: Indices, feature: int, block: int) -> int:
    """Its entry among the peaks, or -1."""
    low = np.uint64(starts[feature])
    count = np.uint64(starts[feature + 1]) - low
    while count > 1:
        half = count >> np.uint64(1)
        low += half * np.uint64(blocks[low + half] <= block)
        count -= half
    return int(np.int64(low)) if count == 1 and blocks[low] == block else -1


@inline
def _highest_blocks(bounds: Floats, threshold: np.float32, most: int, scratch: Sparse) -> Indices:
    """At most so many blocks, of those whose bounds are positive and reach the threshold."""
    ends, blocks, values, count = scratch
    least = max(threshold, lower_bound(bounds, most, zero_line(group_count(most))), _TINY)
    kept = np.uint64(0)
    for first in range(0, count, STRIDE):
        found = reaching(bounds, first, least)
        while found:
            block, found = np.uint64(first) + lowest_bit(found), found & (found - 1)
            blocks[kept], values[kept] = block, bounds[block]
            kept += np.uint64(1)
    ends[1] = kept
    return strongest_entries(scratch, most)[1]


@kernel
def nearest_in_blocks(targets: Sparse, blocks: Blocks, k: int) -> Sparse:
    """The k largest cosines of each target. Ties go to the lower column."""
    starts, features, values, _ = targets
    codes, scales, (_, places, indexed_values, width), peaks, firsts = blocks
    peak_starts, peak_blocks, peak_values, block_count = peaks
    target_scales, k = vector_sizes(targets, COSINE), min(k, width)
    out_starts = np.zeros(len(starts), np.uint32)
    out_columns = np.empty(len(target_scales) * k, np.uint32)
    out_values = np.empty(len(out_columns), np.float32)
    bounds, products = zero_line(block_count + STRIDE), np.zeros(_BLOCK, np.float32)
    promising = Sparse(
        np.zeros(2, np.uint32),
        np.empty(block_count, np.uint32),
        np.empty(block_count, np.float32),
        block_count,
    )
    ends = np.zeros(2, np.uint32)
    found = Sparse(ends, np.empty(width + 1, np.uint32), np.empty(width + 1, np.float32), width)
    found_codes, cosines = found.indices, found.data
    for target in range(len(target_scales)):
        scale = target_scales[target]
        for block in range(block_count):
            bounds[block] = 0
        for entry in range(starts[target], starts[target + 1]):
            feature, value = features[entry], values[entry] * scale * _ROUNDING
            for peak in range(peak_starts[feature], peak_starts[feature + 1]):
                bounds[peak_blocks[peak]] += value * peak_values[peak]
        count, threshold, at_once = 0, np.float32(0), 2 * k // _BLOCK + 2
        while True:
            chosen = _highest_blocks(bounds, threshold, at_once, promising)
            for block in chosen:
                bounds[block] = 0
                for entry in range(starts[target], starts[target + 1]):
                    peak = _find_peak(peak_starts, peak_blocks, features[entry], block)
                    if peak >= 0:
                        value = values[entry]
                        for posting in range(firsts[peak], firsts[peak + 1]):
                            products[places[posting] % _BLOCK] += value * indexed_values[posting]
                first = np.uint64(block * _BLOCK)
                for step in range(min(np.uint64(_BLOCK), np.uint64(width) - first)):
                    cosine, products[step] = products[step] * scale * scales[first + step], 0
                    found_codes[count], cosines[count] = codes[first + step], cosine
                    count += cosine >= threshold
            ends[1] = count
            _, best_codes, best = strongest_entries(found, k)
            count, weakest = len(best), np.float32(np.inf)
            for place in range(count):
                found_codes[place], cosines[place] = best_codes[place], best[place]
                weakest = min(weakest, best[place])
            if len(chosen) < at_once:
                break
            threshold, at_once = weakest if count == k else threshold, 2 * at_once
        kept = out_starts[target]
        for place in range(count):
            out_columns[kept + place], out_values[kept + place] = found_codes[place], cosines[place]
        out_starts[target + 1] = kept + count
    return Sparse(out_starts, out_columns[: out_starts[-1]], out_values[: out_starts[-1]], width)
