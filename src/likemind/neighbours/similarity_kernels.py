"""Rows of a similarity matrix, from an inverted index of the vectors to compare with."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices
from likemind._core.compiler import inline, inline_in_order, kernel
from likemind._core.simd import add_packed, lowest_bit, prefetch, reaching
from likemind._core.sparse import Sparse
from likemind.kernels.lists.ranking import STRIDE
from likemind.kernels.lists.thresholds import group_count, lower_bound, zero_line
from likemind.neighbours.cooccurrence import Bitsets, count_members, count_postings

COSINE, PEARSON, JACCARD, MSD, EUCLIDEAN, RMSE, MANHATTAN, MAE = range(8)

# Smaller similarities are rounding errors of zero.
_NEGLIGIBLE = np.float32(1e-6)
# Visiting only the touched candidates pays when there are this many times more untouched ones.
_SPARSE_RATIO, _SPARSE_RATIO_FOR_TOP_K = 8, 32
# A large index is read from main memory, so the start of each posting list is asked for early.
_LOOK_AHEAD, _PREFETCHED = np.uint64(2), 128
_ZERO, _ONE = np.float32(0), np.float32(1)


class Terms(NamedTuple):
    """How a similarity is shrunk or dropped, by the number of shared entries."""

    min_overlap: float
    shrinkage: float
    lost_freedom: float  # taken from the overlap before shrinking
    floor: float  # only similarities above it are kept; below 0, all but the negligible


@kernel
def vector_sizes(vectors: Sparse, formula: int) -> Floats:
    """What each whole vector adds to a formula with overlap=all."""
    starts, _, values, _ = vectors
    sizes = np.empty(len(starts) - 1, np.float32)
    for row in range(len(sizes)):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += float(_own_term(formula, values[entry]))
        if formula == COSINE:
            total = 1 / np.sqrt(total) if total > 1e-10 else 0.0
        sizes[row] = total
    return sizes


@inline
def _own_term(formula: int, value: np.float32) -> np.float32:
    if formula == JACCARD:
        return _ONE
    return abs(value) if formula >= MANHATTAN else value * value


@inline
def _shared_term(formula: int, common: bool, x: np.float32, y: np.float32) -> np.float32:
    if formula == JACCARD:
        return _ONE
    if formula <= PEARSON:
        return x * y
    if common:
        return _own_term(formula, x - y)
    # The whole vectors' sizes count this entry as if the other side had a 0 there.
    return abs(x - y) - abs(x) - abs(y) if formula >= MANHATTAN else np.float32(-2) * x * y


@inline
def _correlation(sums: Floats, at: np.uint64) -> np.float32:
    xy, count = np.float64(sums[at]), np.float64(sums[at + np.uint64(1)])
    xx, yy = sums[at + np.uint64(2)] * count, sums[at + np.uint64(3)] * count
    x, y = np.float64(sums[at + np.uint64(4)]), np.float64(sums[at + np.uint64(5)])
    x_spread, y_spread = xx - x * x, yy - y * y
    varied = (x_spread > 1e-5 * xx) & (y_spread > 1e-5 * yy)
    value = np.float32(count * xy - x * y) / np.sqrt(np.float32(x_spread * y_spread))
    return value if varied else _ZERO


@inline
def _closeness(formula: int, total: np.float32, entries: np.float32) -> np.float32:
    """1 / (1 + d), from the summed differences."""
    total = max(total, _ZERO)
    if formula == MSD or formula == RMSE or formula == MAE:  # noqa: SIM109
        total /= max(entries, _ONE)
    if formula == EUCLIDEAN or formula == RMSE:  # noqa: SIM109
        total = np.sqrt(total)
    return _ONE / (_ONE + total)


@inline_in_order
def _similarity(
    formula: int,
    common: bool,
    counted: bool,
    binary: bool,
    sums: Floats,
    at: np.uint64,
    own_size: np.float32,
    other_size: np.float32,
    dimensions: np.float32,
    terms: Terms,
) -> np.float32:
    total = np.float32(np.float32(sums[at]).view(np.int32)) if binary else sums[at]
    overlap = total if binary else sums[at + np.uint64(1)] if counted else _ONE
    if formula == PEARSON:
        value = _correlation(sums, at)
    elif formula == COSINE and common:
        squares = sums[at + np.uint64(2)] * sums[at + np.uint64(3)]
        value = total / np.sqrt(squares) if squares > np.float32(1e-20) else _ZERO
    elif formula == COSINE:
        value = total * own_size * other_size
    elif formula == JACCARD:
        value = total / max(own_size + other_size - total, _ONE)
    elif common:
        value = _closeness(formula, total, overlap)
    else:
        value = _closeness(formula, total + own_size + other_size, dimensions)
    if counted:
        shrinkage = np.float32(terms.shrinkage)
        evidence = max(overlap - np.float32(terms.lost_freedom), _ZERO)
        value *= evidence / (evidence + shrinkage) if shrinkage > 0 else _ONE
        value = value if overlap >= np.float32(terms.min_overlap) else _ZERO
    return value


@inline
def _add_postings(
    formula: int, common: bool, stride: int, targets: Sparse, row: int, index: Sparse, sums: Floats
) -> None:
    starts, features, values, _ = targets
    index_starts, candidates, index_values, _ = index
    candidate_row, value_row = candidates.reshape(1, -1), index_values.reshape(1, -1)
    final = np.uint64(len(features) - 1)
    for entry in range(starts[row], starts[row + 1]):
        coming = index_starts[features[min(entry + _LOOK_AHEAD, final)]]
        prefetch(candidate_row, 0, coming, _PREFETCHED)
        prefetch(value_row, 0, coming, _PREFETCHED)
        feature, x = features[entry], values[entry]
        for posting in range(index_starts[feature], index_starts[feature + 1]):
            other, y = candidates[posting], index_values[posting]
            term = _shared_term(formula, common, x, y)
            if stride == 1:
                sums[other] += term
            elif stride == 2:
                add_packed(sums, other, (term, _ONE))
            elif stride == 4:
                add_packed(sums, other, (term, _ONE, x * x, y * y))
            else:
                add_packed(sums, other, (term, _ONE, x * x, y * y, x, y, _ZERO, _ZERO))


@cache
def similarity_kernel(
    formula: int, common: bool, counted: bool, binary: bool
) -> Callable[..., tuple[Indices, Indices, Floats]]:
    """A kernel for one formula, which keeps only the `stride` sums that this formula reads.

    For `binary` vectors, the only sum is an integer count, and the kernel needs `bitsets`.
    """
    stride = 8 if formula == PEARSON else 4 if formula == COSINE and common else 1 + counted
    stride, counted = 1 if binary else stride, stride > 1

    @kernel
    def similarity_rows(
        targets: Sparse,
        target_sizes: Floats,
        own: Codes,
        work: np.ndarray,
        index: Sparse,
        sizes: Floats,
        terms: Terms,
        k: int,
        bitsets: Bitsets,
    ) -> tuple[Indices, Indices, Floats]:
        """With a `k` above 0, a row may lack entries that are not among its k largest."""
        starts, features, _, _ = targets
        index_starts, candidates, _, width = index
        dimensions, floor = np.float32(targets.width), np.float32(terms.floor)
        everyone = terms.min_overlap == 0
        capacity = 1
        for target in range(len(own)):
            capacity += width if everyone else min(work[target], width)
        out_starts = np.zeros(len(own) + 1, np.uint32)
        out_columns, out_values = np.empty(capacity, np.uint32), np.empty(capacity, np.float32)
        sums, line = zero_line(width * stride), zero_line(width + STRIDE)
        counts, visited_by = sums.view(np.int32), np.zeros(width, np.int32)
        peaks = zero_line(group_count(k))
        ratio, kept = _SPARSE_RATIO_FOR_TOP_K if k else _SPARSE_RATIO, np.uint64(0)

        def similarity(at: np.uint64, size: np.float32, other: np.float32) -> np.float32:
            return _similarity(
                formula, common, counted, binary, sums, at, size, other, dimensions, terms
            )

        for target in range(len(own)):
            size, myself = target_sizes[target], own[target]
            dense = everyone or work[target] * ratio > width
            if binary:
                own_features = features[starts[target] : starts[target + 1]]
                if dense:
                    count_members(own_features, bitsets, counts)
                count_postings(own_features, bitsets.rest if dense else index, counts)
            else:
                _add_postings(formula, common, stride, targets, target, index, sums)
            if dense:
                for other in range(width):
                    at = np.uint64(other * stride)
                    value = similarity(at, size, sizes[other])
                    line[other] = value if (value > floor) & (abs(value) > _NEGLIGIBLE) else _ZERO
                for place in range(width * stride):
                    sums[place] = 0
                if myself >= 0:
                    line[myself] = 0
                least = max(lower_bound(line, k, peaks), _NEGLIGIBLE) if k else _ZERO
                for first in range(0, width if k else 0, STRIDE):
                    found = reaching(line, first, least)
                    while found:
                        best, found = np.uint64(first) + lowest_bit(found), found & (found - 1)
                        out_columns[kept], out_values[kept] = best, line[best]
                        kept += np.uint64(1)
                for other in range(0 if k else width):
                    out_columns[kept], out_values[kept] = other, line[other]
                    kept += np.uint64(line[other] != 0)
            else:
                for entry in range(starts[target], starts[target + 1]):
                    feature = features[entry]
                    for posting in range(index_starts[feature], index_starts[feature + 1]):
                        other = candidates[posting]
                        if visited_by[other] > target:
                            continue
                        visited_by[other], at = target + 1, np.uint64(other * stride)
                        value = similarity(at, size, sizes[other])
                        for offset in range(stride):
                            sums[at + np.uint64(offset)] = 0
                        if value > floor and abs(value) > _NEGLIGIBLE and other != myself:
                            out_columns[kept], out_values[kept] = other, value
                            kept += np.uint64(1)
            out_starts[target + 1] = kept
        return out_starts, out_columns[:kept], out_values[:kept]

    return similarity_rows
