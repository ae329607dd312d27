"""Putting different models' scores on one scale, and adding them up."""

import numpy as np

from likemind._core.arrays import Floats, Mask
from likemind._core.compiler import inline, kernel
from likemind._core.sparse import Sparse

DEPTH, HEAD = 50, 20
FLOOR = -3.0
_LANES, _STRIDE = 128, 32
_NO_SCORE = np.float32(-1e30)


@inline
def _bound_on_best(line: Floats, maxima: Floats) -> float:
    """A score that `DEPTH` items reach and few more, found without branches."""
    maxima[:] = _NO_SCORE
    for first in range(0, len(line), _LANES):
        for lane in range(_LANES):
            score = line[np.uint64(first + lane)]
            maxima[lane] = score if score > maxima[lane] else maxima[lane]
    bound = _NO_SCORE
    for candidate in maxima:
        reaching = np.int32(0)
        for lane in range(_LANES):
            reaching = np.int32(reaching + (maxima[lane] >= candidate))
        bound = max(bound, candidate if reaching >= DEPTH else _NO_SCORE)
    return float(bound)


@inline
def _insert(best: Floats, score: np.float32) -> None:
    """Keep `best` in falling order, and drop its last."""
    place = len(best) - 1
    while place and best[place - 1] < score:
        best[place] = best[place - 1]
        place -= 1
    best[place] = score


@inline
def _zero_and_unit(line: Floats, maxima: Floats, best: Floats) -> tuple[np.float32, np.float32]:
    """The last of the `DEPTH` best scores, and how far the `HEAD` best lie above it on average."""
    best[:] = _bound_on_best(line, maxima)
    for first in range(0, len(line), _STRIDE):
        # Most strides fail this one vectorised test.
        worst, promising = best[-1], False
        for step in range(_STRIDE):
            promising |= line[np.uint64(first + step)] > worst
        if promising:
            for item in range(np.uint64(first), np.uint64(first + _STRIDE)):
                if line[item] > worst:
                    _insert(best, line[item])
                    worst = best[-1]
    count = DEPTH
    while count > 1 and best[count - 1] == _NO_SCORE:
        count -= 1
    zero, heights = best[count - 1], np.float32(0)
    for place in range(min(count, HEAD)):
        heights += best[place] - zero
    if zero == _NO_SCORE:
        zero = np.float32(0)
    return zero, heights / np.float32(min(count, HEAD)) if heights > 0 else np.float32(1)


@kernel
def add_standard_scores(
    table: Floats, seen: Sparse, weight: np.float32, total: Floats, scored: Mask
) -> None:
    """Add `weight * (score - zero) / unit` to `total`, and mark the items that have a score.

    Each row's unseen items set its zero and unit. Below 0, values bend so that they near `FLOOR`,
    which is the value of an item without a score.
    """
    floor, width = np.float32(FLOOR), table.shape[1]
    line = np.full(-(-width // _LANES) * _LANES, _NO_SCORE, np.float32)
    maxima, best = np.empty(_LANES, np.float32), np.empty(DEPTH, np.float32)
    for row in range(len(table)):
        for item in range(width):
            line[item] = table[row, item]
        for entry in range(seen.indptr[row], seen.indptr[row + 1]):
            line[seen.indices[entry]] = _NO_SCORE
        zero, unit = _zero_and_unit(line, maxima, best)
        scale = np.float32(1) / unit
        for item in range(width):
            value, has_score = (table[row, item] - zero) * scale, table[row, item] > _NO_SCORE
            bent = value * floor / (floor + min(value, np.float32(0)))
            total[row, item] += weight * (bent if has_score else floor)
            scored[row, item] |= has_score
