"""The largest weights of the next-item regression: exact, or without a dense matrix.

For the latter, each input keeps only the targets that it meets most, and the inputs that it
overlaps most. Sweeps of Gauss-Seidel then solve each target's equations. Weights are held at 0 or
above, which bounds them however the Gram matrix was pruned.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array, diags_array

from likemind._core.arrays import Doubles, Floats
from likemind._core.cluster import spread_chunks
from likemind._core.compiler import kernel
from likemind._core.dense import padded_zeros
from likemind._core.pool import map_chunks
from likemind._core.sparse import Sparse
from likemind.models.linear.gram import negated_inverse
from likemind.models.sequential.pairs import Pairs
from likemind.neighbours.top_k_kernels import strongest

# With these, lists validated as well as those of the exact solution.
_OVERLAPS, _SWEEPS = 100, 3
_FEWEST_ITEMS_PER_CHUNK, _MOST_CHUNKS = 128, 512  # each chunk clears a line of the catalogue


@dataclass(frozen=True)
class Ridge:
    """Both solutions give inputs x targets, with at most `most` weights from each input."""

    pairs: Callable[[int, int], Pairs]  # of a range of inputs
    penalty: float
    discounts: Floats  # what the weights that lead to each item are multiplied by
    most: int

    def exact(self) -> Sparse:
        count = len(self.discounts)
        inverse, sides = padded_zeros(count, count), padded_zeros(count, count)

        def fill(start: int, stop: int) -> Doubles:
            pairs = self.pairs(start, stop)
            cells = start + pairs.gram.entry_rows(), pairs.gram.indices
            inverse[cells], sides[cells] = pairs.gram.data, pairs.sides.data
            return np.stack([pairs.squares, pairs.repeats])

        def weights(start: int, stop: int) -> Sparse:
            rows = inverse[start:stop, :count] @ sides[:, :count] * -self.discounts
            if count > self.most:
                sizes = np.abs(rows)
                rows[sizes < np.partition(sizes, -self.most)[:, [-self.most]]] = 0
            return Sparse.from_scipy(csr_array(rows))

        squares, repeats = np.hstack(map_chunks(fill, count, self._chunk, "Counting pairs"))
        diagonal = np.diag_indices(count)
        inverse[diagonal] += self.penalty
        sides[diagonal] = self._own_sides(squares, repeats)
        negated_inverse(inverse, positive=count)
        return Sparse.stack(map_chunks(weights, count, self._chunk, "Solving"))

    def sparse(self) -> Sparse:
        def pruned(start: int, stop: int) -> Pairs:
            gram, sides, *diagonals = self.pairs(start, stop)
            return Pairs(strongest(gram, _OVERLAPS), strongest(sides, self.most), *diagonals)

        count = len(self.discounts)
        parts = list(zip(*spread_chunks(pruned, count, self._chunk, "Counting pairs"), strict=True))
        (gram, sides), (squares, repeats) = map(Sparse.stack, parts[:2]), map(np.hstack, parts[2:])
        own = diags_array(self._own_sides(squares, repeats), dtype=np.float32)
        sides = Sparse.from_scipy(sides.transposed().to_scipy() + own)
        solve = partial(_solve, sides, gram, (squares + self.penalty).astype(np.float32), _SWEEPS)
        weights = np.concatenate(spread_chunks(solve, count, self._chunk, "Solving"))
        weights *= self.discounts.repeat(sides.lengths())
        return strongest(sides.with_values(weights).transposed(), self.most)

    @property
    def _chunk(self) -> int:
        return max(len(self.discounts) // _MOST_CHUNKS, _FEWEST_ITEMS_PER_CHUNK)

    def _own_sides(self, squares: Doubles, repeats: Doubles) -> Doubles:
        """The penalty draws each item's weight on itself towards the repeat rate of all."""
        own: Doubles = repeats + self.penalty * repeats.sum() / squares.sum()
        return own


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
