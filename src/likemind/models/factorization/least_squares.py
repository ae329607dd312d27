"""The half step of alternating least squares: each row's vector, given the columns'."""

from collections.abc import Callable
from functools import cache

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.compiler import kernel
from likemind._core.simd import dot, load, prefetch, store, zeros
from likemind._core.sparse import Sparse

_LOOK_AHEAD = np.uint64(16)
_ROWS_IN_CACHE = np.uint64(2048)  # a longer row's vectors are gone from it by the next step
# Of the squared residual, relative to the squared right side. Rounding allows little less.
_TOLERANCE = np.float32(1e-9)


@cache
def solver(width: int) -> Callable[[Sparse, Floats, Floats, Floats, Floats, int, Floats], None]:
    """A kernel for vectors of this many floats."""

    @kernel
    def improve(
        weights: Sparse,
        targets: Floats,
        others: Floats,
        diagonals: Floats,
        penalties: Floats,
        steps: int,
        vectors: Floats,
    ) -> None:
        """Move each row's x towards solving (A + penalty B + sum w y y') x = sum t y.

        The sums run over the row's entries, with t from `targets` and y from `others`. A and B are
        the rows of `diagonals`. The method is conjugate gradients with Jacobi's preconditioner.
        """
        starts, columns, values, _ = weights
        final = np.uint64(len(columns) - 1)
        for row in range(len(vectors)):
            first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
            vector = load(vectors, row, 0, width)
            base = load(diagonals, 0, 0, width) + penalties[row] * load(diagonals, 1, 0, width)
            target, reached, diagonal = zeros(width), base * vector, base
            for entry in range(first, last):
                prefetch(others, columns[min(entry + _LOOK_AHEAD, final)], 0, width)
                other = load(others, columns[entry], 0, width)
                weighted = values[entry] * other
                target += targets[entry] * other
                reached += dot(other, vector) * weighted
                diagonal += weighted * other
            residual = target - reached
            direction = residual / diagonal
            error = dot(residual, direction)
            enough = max(_TOLERANCE * dot(target, target / diagonal), np.float32(1e-30))
            for _ in range(steps):
                if error <= enough:
                    break
                image = base * direction
                for entry in range(first, last):
                    if last - first > _ROWS_IN_CACHE:
                        prefetch(others, columns[min(entry + _LOOK_AHEAD, final)], 0, width)
                    other = load(others, columns[entry], 0, width)
                    image += values[entry] * dot(other, direction) * other
                length = error / dot(direction, image)
                vector += length * direction
                residual -= length * image
                scaled = residual / diagonal
                error, previous = dot(residual, scaled), error
                direction = scaled + error / previous * direction
            store(vectors, row, 0, vector)

    return improve
