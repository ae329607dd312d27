"""Non-negative elastic nets on a Gram matrix G, one for each target t.

Each minimises w' G w / 2 - G[t] . w + the sum of (penalty * w^2 / 2 + sparsity * w), with w[t] = 0.
"""

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices, Mask
from likemind._core.compiler import kernel
from likemind._core.dense import padded_zeros, sum_rows
from likemind._core.sparse import Sparse
from likemind.neighbours.top_k_kernels import strongest

_MOST_ROUNDS, _MOST_SWEEPS = 10, 20
_TOLERANCE, _NOTABLE_CHANGE = np.float32(1e-4), np.float32(2e-3)  # of a weight
_ALREADY_CHOSEN = np.finfo(np.float32).max


def elastic_nets(
    gram: Floats, penalties: Floats, sparsity: float, most: int, start: int, stop: int
) -> Sparse:
    """A row of at most `most` weights for each target from `start` up to `stop`.

    Each round adds the most promising inputs to those in use, and descends on these alone.
    """
    size = len(gram)
    weights, curvatures = Sparse.empty(stop - start, size), gram.diagonal() + penalties
    ones = padded_zeros(1, size) + 1
    targets = np.arange(start, stop, dtype=np.int32)
    finished, order = [], []
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        slopes = sum_rows(weights, gram, ones)
        gains = Sparse(*_candidates(gram, targets, weights, sparsity, curvatures, slopes), size)
        # Weights only lower the others' slopes, so the first round's candidates are all there are.
        saw_all = (gains.lengths() <= most) & (weights.lengths() == 0)
        parts, moved, settled = _descend(gram, penalties, weights, slopes, strongest(gains, most))
        weights = Sparse(*parts, size)
        closed = saw_all | (weights.lengths() == most)  # to new inputs
        going = moved & ~(closed & settled) & (rounds_left > 0)
        rows = np.arange(len(targets), dtype=np.int32)
        finished.append(weights.take(rows[~going]))
        order.append(targets[~going])
        weights, targets = weights.take(rows[going]), targets[going]
        if not len(targets):
            break
    return Sparse.stack(finished).take(np.argsort(np.concatenate(order)).astype(np.int32))


@kernel
def _candidates(
    gram: Floats,
    targets: Codes,
    weights: Sparse,
    sparsity: float,
    curvatures: Floats,
    slopes: Floats,
) -> tuple[Indices, Indices, Floats]:
    """What each input would gain. `slopes` goes from G w to G[t] - G w - sparsity."""
    height, size = slopes.shape
    starts = np.zeros(height + 1, np.uint32)
    columns, gains = np.empty(slopes.size + 1, np.uint32), np.empty(slopes.size + 1, np.float32)
    line, kept = np.empty(size, np.float32), np.uint64(0)
    for row in range(height):
        shared, own_slopes = gram[targets[row]], slopes[row]
        for column in range(size):
            slope = shared[column] - own_slopes[column] - np.float32(sparsity)
            own_slopes[column] = slope
            line[column] = slope * slope / curvatures[column] if slope > 0 else np.float32(0)
        for entry in range(weights.indptr[row], weights.indptr[row + 1]):
            line[weights.indices[entry]] = _ALREADY_CHOSEN
        line[targets[row]] = 0
        for column in range(size):
            columns[kept], gains[kept] = column, line[column]
            kept += np.uint64(line[column] > 0)
        starts[row + 1] = kept
    return starts, columns[:kept], gains[:kept]


@kernel
def _descend(
    gram: Floats, penalties: Floats, weights: Sparse, all_slopes: Floats, working: Sparse
) -> tuple[tuple[Indices, Indices, Floats], Mask, Mask]:
    """Better weights for the working inputs, which rows changed notably, and which converged."""
    starts = np.zeros(len(working.indptr), np.uint32)
    columns, values = working.indices.copy(), working.data.copy()
    longest = 0
    for row in range(len(all_slopes)):
        longest = max(longest, int(np.int64(working.indptr[row + 1] - working.indptr[row])))
    own_gram, gathered = np.empty((longest, longest), np.float32), np.empty(longest, np.bool_)
    own, slopes, reach = np.empty((3, longest), np.float32)
    moved, settled = np.zeros((2, len(all_slopes)), np.bool_)
    kept = 0
    for row in range(len(all_slopes)):
        inputs = working.indices[working.indptr[row] : working.indptr[row + 1]]
        entry = weights.indptr[row]
        for place, column in enumerate(inputs):
            own[place], gathered[place] = 0, False
            if entry < weights.indptr[row + 1] and weights.indices[entry] == column:
                own[place] = weights.data[entry]
                entry += 1
            slopes[place] = all_slopes[row, column] - penalties[column] * own[place]
            reach[place] = 1 / (gram[column, column] + penalties[column])
        for _ in range(_MOST_SWEEPS):
            settled[row] = True
            for place, column in enumerate(inputs):
                change = max(slopes[place] * reach[place], -own[place])
                leaves = own[place] > 0 and change == -own[place]
                if abs(change) < _TOLERANCE and not leaves:
                    continue
                if not gathered[place]:
                    for other in range(len(inputs)):
                        own_gram[place, other] = gram[column, inputs[other]]
                    own_gram[place, place] += penalties[column]
                    gathered[place] = True
                for other in range(len(inputs)):
                    slopes[other] -= change * own_gram[place, other]
                own[place] += change
                moved[row] |= abs(change) > _NOTABLE_CHANGE
                settled[row] = False
            if settled[row]:
                break
        for place, column in enumerate(inputs):
            if own[place] > 0:
                columns[kept], values[kept] = column, own[place]
                kept += 1
        starts[row + 1] = kept
    return (starts, columns[:kept], values[:kept]), moved, settled
