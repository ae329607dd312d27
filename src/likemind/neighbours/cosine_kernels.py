"""The nearest of many sparse, positive vectors by the cosine, without a look at most of them.

Like vectors stand together on shelves. A shelf's largest value of each feature bounds the cosine
of all that stands on it. A search takes the shelves with the highest bounds first, and stops once
no other can hold one of the nearest, so the result is exact.
"""

from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices
from likemind._core.compiler import inline, kernel
from likemind._core.keys import pair_keys
from likemind._core.sparse import Sparse, row_starts
from likemind.neighbours.similarity_kernels import COSINE, vector_sizes
from likemind.neighbours.top_k_kernels import strongest_entries

_SHELF = 64
_SORTED_FEATURES = 10
_ROUNDING = np.float32(1.0001)


class Shelves(NamedTuple):
    names: Codes  # of the vectors, in their order on the shelves
    scales: Floats  # one over each one's length
    inverted: Sparse  # features x places on the shelves
    peaks: Sparse  # features x shelves: the largest scaled value
    firsts: Indices  # for each peak, where the values that it stands for begin in `inverted`

    @staticmethod
    def of(vectors: Sparse) -> "Shelves":
        names = _like_with_like(vectors)
        scales, inverted = vector_sizes(vectors, COSINE)[names], vectors.take(names).transposed()
        features, shelves = inverted.entry_rows(), inverted.indices // _SHELF
        firsts = np.flatnonzero(np.diff(pair_keys(features, shelves), prepend=-1))
        peaks = Sparse(
            row_starts(features[firsts], inverted.height),
            shelves[firsts],
            np.maximum.reduceat(inverted.data * scales[inverted.indices], firsts),
            -(-len(names) // _SHELF),
        )
        bounds = np.append(firsts, len(features)).astype(np.uint32)
        return Shelves(names, scales, inverted, peaks, bounds)


def _like_with_like(vectors: Sparse) -> Codes:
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
def _find_peak(starts: Indices, shelves: Indices, feature: int, shelf: int) -> int:
    """Its entry among the peaks, or -1."""
    low = np.uint64(starts[feature])
    count = np.uint64(starts[feature + 1]) - low
    while count > 1:
        half = count >> np.uint64(1)
        low += half * np.uint64(shelves[low + half] <= shelf)
        count -= half
    return int(np.int64(low)) if count == 1 and shelves[low] == shelf else -1


@kernel
def nearest_on_shelves(targets: Sparse, shelves: Shelves, k: int) -> Sparse:
    """The k largest cosines of each target. Ties go to the lower column."""
    starts, features, values, _ = targets
    names, scales, (_, places, indexed_values, width), peaks, firsts = shelves
    peak_starts, peak_shelves, peak_values, shelf_count = peaks
    target_scales, k = vector_sizes(targets, COSINE), min(k, width)
    out_starts = np.zeros(len(starts), np.uint32)
    out_columns = np.empty(len(target_scales) * k, np.uint32)
    out_values = np.empty(len(out_columns), np.float32)
    bounds, products = np.empty(shelf_count, np.float32), np.zeros(_SHELF, np.float32)
    every_shelf = Sparse(
        np.array([0, shelf_count], np.uint32),
        np.arange(shelf_count).astype(np.uint32),
        bounds,
        shelf_count,
    )
    ends = np.zeros(2, np.uint32)
    found = Sparse(ends, np.empty(width + 1, np.uint32), np.empty(width + 1, np.float32), width)
    found_names, cosines = found.indices, found.data
    for target in range(len(target_scales)):
        scale = target_scales[target]
        for shelf in range(shelf_count):
            bounds[shelf] = 0
        for entry in range(starts[target], starts[target + 1]):
            feature, value = features[entry], values[entry] * scale * _ROUNDING
            for peak in range(peak_starts[feature], peak_starts[feature + 1]):
                bounds[peak_shelves[peak]] += value * peak_values[peak]
        count, bar, at_once = 0, np.float32(0), 2 * k // _SHELF + 2
        while True:
            chosen = strongest_entries(every_shelf, at_once)[1]
            for shelf in chosen:
                bounds[shelf] = 0
                for entry in range(starts[target], starts[target + 1]):
                    peak = _find_peak(peak_starts, peak_shelves, features[entry], shelf)
                    if peak >= 0:
                        value = values[entry]
                        for posting in range(firsts[peak], firsts[peak + 1]):
                            products[places[posting] % _SHELF] += value * indexed_values[posting]
                first = np.uint64(shelf * _SHELF)
                for step in range(min(np.uint64(_SHELF), np.uint64(width) - first)):
                    cosine, products[step] = products[step] * scale * scales[first + step], 0
                    found_names[count], cosines[count] = names[first + step], cosine
                    count += cosine >= bar
            ends[1] = count
            _, best_names, best = strongest_entries(found, k)
            count = len(best)
            for place in range(count):
                found_names[place], cosines[place] = best_names[place], best[place]
            if len(chosen) < at_once:
                break
            bar, at_once = best.min() if count == k else bar, 2 * at_once
            for shelf in range(shelf_count):
                bounds[shelf] = bounds[shelf] if bounds[shelf] >= bar else np.float32(0)
        kept = out_starts[target]
        for place in range(count):
            out_columns[kept + place], out_values[kept + place] = found_names[place], cosines[place]
        out_starts[target + 1] = kept + count
    return Sparse(out_starts, out_columns[: out_starts[-1]], out_values[: out_starts[-1]], width)
