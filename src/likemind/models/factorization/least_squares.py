"""The half step of alternating least squares: each row's vector, given the columns'."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.compiler import kernel
from likemind._core.simd import dot, load, prefetch, store, zeros
from likemind._core.sparse import Sparse

_LOOK_AHEAD = np.uint64(16)
_SAMPLE = np.uint64(16)  # of a row's entries: enough for a preconditioner
# Dot products and sums take turns in runs of entries, as registers cannot hold both.
_RUN = np.uint64(64)
_ROWS_IN_CACHE = np.uint64(2048)  # a longer row's vectors are gone from it by the next step


class Effort(NamedTuple):
    """When a row's conjugate gradients stop, and how far its vector then moves."""

    steps: int  # at most
    # Stop once the squared residual is this share of the first. Rounding allows little less.
    reduction: float = 1e-9
    relaxation: float = 1.0  # times the move that was found; any below 2 lowers the loss
    # For each row, the length of its last step if that alone met `reduction`, and else 0. A row
    # that has one takes a step of that length unchecked, which saves a pass over its entries.
    lengths: Floats = np.empty(0, np.float32)


@cache
def solver(width: int) -> Callable[..., None]:
    """A kernel for vectors of this many floats."""

    @kernel
    def improve(
        weights: Sparse,
        targets: Floats,
        others: Floats,
        diagonals: Floats,
        penalties: Floats,
        effort: Effort,
        vectors: Floats,
    ) -> None:
        """Move each row's x towards solving (A + penalty B + sum w y y') x = sum t y.

        The sums run over the row's entries, with t from `targets` and y from `others`. A and B are
        the rows of `diagonals`. The method is conjugate gradients with Jacobi's preconditioner.
        """
        starts, columns, values, _ = weights
        final = np.uint64(len(columns) - 1)
        steps, reduction, relaxation, lengths = effort
        amounts = np.empty(_RUN, np.float32)
        for row in range(len(vectors)):
            first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
            vector, move = load(vectors, row, 0, width), zeros(width)
            base = load(diagonals, 0, 0, width) + penalties[row] * load(diagonals, 1, 0, width)
            residual = move - base * vector
            for start in range(first, last, _RUN):
                run = range(np.uint64(start), min(np.uint64(start) + _RUN, last))
                for entry in run:
                    prefetch(others, columns[min(entry + _LOOK_AHEAD, final)], 0, width)
                    fitted = dot(load(others, columns[entry], 0, width), vector)
                    amounts[entry % _RUN] = targets[entry] - values[entry] * fitted
                for entry in run:
                    residual += amounts[entry % _RUN] * load(others, columns[entry], 0, width)
            stride, diagonal, sampled = (last - first) // _SAMPLE + np.uint64(1), zeros(width), 0
            for entry in range(first, last, stride):
                other = load(others, columns[entry], 0, width)
                diagonal += values[entry] * other * other
                sampled += 1
            diagonal = base + np.float32((last - first) / max(sampled, 1)) * diagonal
            direction = residual / diagonal
            if len(lengths) and lengths[row] > 0:
                store(vectors, row, 0, vector + relaxation * lengths[row] * direction)
                continue
            error = dot(residual, direction)
            enough = max(np.float32(reduction) * error, np.float32(1e-30))
            for step in range(steps):
                if error <= enough:
                    break
                image = base * direction
                for start in range(first, last, _RUN):
                    run = range(np.uint64(start), min(np.uint64(start) + _RUN, last))
                    for entry in run:
                        if last - first > _ROWS_IN_CACHE:
                            prefetch(others, columns[min(entry + _LOOK_AHEAD, final)], 0, width)
                        other = load(others, columns[entry], 0, width)
                        amounts[entry % _RUN] = values[entry] * dot(other, direction)
                    for entry in run:
                        image += amounts[entry % _RUN] * load(others, columns[entry], 0, width)
                length = error / dot(direction, image)
                move += length * direction
                residual -= length * image
                scaled = residual / diagonal
                error, previous = dot(residual, scaled), error
                direction = scaled + error / previous * direction
                if len(lengths) and step == 0 and error <= enough:
                    lengths[row] = min(length, 1)
            store(vectors, row, 0, vector + relaxation * move)

    return improve
