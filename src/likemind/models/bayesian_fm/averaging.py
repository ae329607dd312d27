"""The mean of many draws of `left @ right.T`, in the space of two.

The draws' factors turn and swap places as the chain runs, so their own means say nothing. Their
products do have a mean, which is kept as a truncated singular value decomposition and updated with
each draw (Brand 2006). Memory and the saved model thus do not grow with the length of the chain.
"""

from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Doubles, Floats
from likemind._core.pool import map_chunks
from likemind.models.factorization.biased_kernels import biased_zeros

# Directions with less of the largest one's variance are rounding noise.
_LEAST_VARIANCE = 1e-6
_ROWS_PER_CHUNK = 2048


class Factorisation(NamedTuple):
    """Two tables as `likemind.models.factorization.biased_kernels` lays them out."""

    left: Floats
    right: Floats
    variances: Floats  # of a new left row around its prior mean, in each column


class ProductMean:
    def __init__(self, rank: int, left_weights: np.ndarray, right_weights: np.ndarray) -> None:
        """A row's weight says how much its errors count when the rank is cut."""
        self._rank, self._count = rank, 0
        self._left, self._right = _Side(left_weights), _Side(right_weights)
        self._covariance = np.zeros((0, 0))
        self._bias_variance = 0.0

    def add(self, draw: Factorisation) -> None:
        from scipy.linalg import block_diag

        left, right = (side[:, : len(draw.variances)] for side in (draw.left, draw.right))
        # Make the right side orthonormal, and keep the directions in which the left is longest.
        lengths, axes = _principal_axes(self._right.gram_with(right))
        stretched = axes * lengths
        _, best = _principal_axes(stretched.T @ self._left.gram_with(left) @ stretched)
        best = best[:, -self._rank :]
        to_left, to_right = stretched @ best, axes / lengths @ best
        self._left.absorb(left, to_left)
        self._right.absorb(right, to_right)
        covariance = block_diag(self._covariance, np.diag(draw.variances[1:]))
        self._covariance = to_left.T @ covariance @ to_left
        self._bias_variance += float(draw.variances[0])
        self._count += 1

    def result(self) -> Factorisation:
        """Turned so that a new left row's columns are independent, and as long on both sides."""
        deviations, axes = _principal_axes(self._covariance / self._count)
        balance = np.sqrt(deviations)
        left = self._left.table(self._rank, self._count, axes / balance / self._count)
        right = self._right.table(self._rank, self._count, axes * balance)
        variances = np.ones(left.shape[1], np.float32)
        variances[: len(balance) + 1] = np.append(self._bias_variance / self._count, deviations)
        return Factorisation(left, right, variances)


class _Side:
    """The sum of the draws' biases, and one side of the sum of the products of their factors."""

    def __init__(self, weights: np.ndarray) -> None:
        self._roots = np.sqrt(weights / weights.sum(), dtype=np.float32)[:, None]
        self._biases = np.zeros(len(weights))
        self._factors = np.zeros((len(weights), 0), np.float32)

    def _beside(self, draw: Floats, start: int, stop: int) -> Floats:
        return np.concatenate([self._factors[start:stop], draw[start:stop, 1:]], axis=1)

    def gram_with(self, draw: Floats) -> Doubles:
        """Of the factors so far and the draw's, side by side."""

        def of_chunk(start: int, stop: int) -> Floats:
            weighted: Floats = self._beside(draw, start, stop) * self._roots[start:stop]
            return weighted.T @ weighted

        gram: Doubles = np.sum(map_chunks(of_chunk, len(draw), _ROWS_PER_CHUNK), 0, np.float64)
        return gram

    def absorb(self, draw: Floats, projection: Doubles) -> None:
        factors = np.empty((len(draw), projection.shape[1]), np.float32)
        matrix = projection.astype(np.float32)

        def project(start: int, stop: int) -> None:
            np.matmul(self._beside(draw, start, stop), matrix, out=factors[start:stop])

        map_chunks(project, len(draw), _ROWS_PER_CHUNK)
        self._factors = factors
        self._biases += draw[:, 0]

    def table(self, rank: int, count: int, projection: Doubles) -> Floats:
        table = biased_zeros(len(self._biases), rank)
        table[:, 0] = self._biases / count
        table[:, 1 : projection.shape[1] + 1] = self._factors @ projection.astype(np.float32)
        return table


def _principal_axes(covariance: Doubles) -> tuple[Doubles, Doubles]:
    """The deviation along each axis, from the smallest up, and the axes as columns."""
    variances, axes = np.linalg.eigh(covariance)
    real = variances > _LEAST_VARIANCE * variances.max(initial=0)
    return np.sqrt(variances[real]), axes[:, real]
