"""A ridge regression's largest weights, without a dense matrix.

Each input keeps only the targets that it meets most, and the inputs that it overlaps most. Sweeps
of Gauss-Seidel then solve each target's equations. Weights are held at 0 or above, which bounds
them however the Gram matrix was pruned.
"""

from functools import partial

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.compiler import kernel
from likemind._core.pool import map_chunks
from likemind._core.sparse import Sparse
from likemind.models.linear.regression import Problem
from likemind.neighbours.top_k_kernels import strongest

# With these, lists validated as well as those of the exact solution.
_OVERLAPS, _SWEEPS = 100, 3
_ITEMS_PER_CHUNK = 1024


def sparse_ridge_weights(problem: Problem, sides: Sparse, most: int) -> Sparse:
    """Inputs x targets, with at most `most` weights from each input. `sides` is T'S."""
    by_item, count = problem.by_item, problem.by_item.height
    rows = problem.by_user.to_scipy()

    def overlaps(start: int, stop: int) -> Sparse:
        block = by_item.block(start, stop).to_scipy() @ rows
        return strongest(Sparse.from_scipy(block), _OVERLAPS)

    gram = Sparse.stack(map_chunks(overlaps, count, _ITEMS_PER_CHUNK, "Counting pairs"))
    sides = strongest(sides.transposed(), most).transposed()
    diagonal = (by_item.with_values(by_item.data**2).row_sums() + problem.penalties).astype(
        np.float32
    )
    solve = partial(_solve, sides, gram, diagonal, _SWEEPS)
    weights = np.concatenate(map_chunks(solve, count, _ITEMS_PER_CHUNK, "Solving"))
    weights *= problem.discounts.repeat(sides.lengths())
    return strongest(sides.with_values(weights).transposed(), most)


@kernel
def _solve(
    sides: Sparse, gram: Sparse, diagonal: Floats, sweeps: int, start: int, stop: int
) -> Floats:
    starts, inputs, products, width = sides
    gram_starts, others, overlaps, _ = gram
    found = np.empty(starts[stop] - starts[start], np.float32)
    weights = np.zeros(width, np.float32)
    for target in range(start, stop):
        for _sweep in range(sweeps):
            for entry in range(starts[target], starts[target + 1]):
                item, rest = inputs[entry], products[entry]
                weights[item] = 0
                for other in range(gram_starts[item], gram_starts[item + 1]):
                    rest -= overlaps[other] * weights[others[other]]
                weights[item] = max(rest, np.float32(0)) / diagonal[item]
        for entry in range(starts[target], starts[target + 1]):
            found[entry - starts[start]], weights[inputs[entry]] = weights[inputs[entry]], 0
    return found
