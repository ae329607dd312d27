"""The mean of many draws of `left @ right.T`, in the space of two.

The draws' factors turn and swap places as the chain runs, so their own means say nothing. Their
products do have a mean, which is kept as a truncated singular value decomposition and updated with
each draw (Brand 2006). Memory and the saved model thus do not grow with the length of the chain.
"""

from typing import NamedTuple

import numpy as np

from likemind.kernels.arrays import Doubles, Floats
from likemind.kernels.biased import biased_zeros

# Directions with less of the largest one's variance are rounding noise.
_LEAST_VARIANCE = 1e-6


class Factorisation(NamedTuple):
    """Two tables as `likemind.kernels.biased` lays them out."""

    left: Floats
    right: Floats
    variances: Floats  # of a new left row around its prior mean, in each lane


class ProductMean:
    def __init__(self, rank: int, left_weights: np.ndarray, right_weights: np.ndarray) -> None:
        """A row's weight says how much its errors count when the rank is cut."""
        self._rank, self._count = rank, 0
        self._weights = [
            np.sqrt(each / each.sum(), dtype=np.float32)[:, None]
            for each in (left_weights, right_weights)
        ]
        self._left = np.zeros((len(left_weights), 0), np.float32)
        self._right = np.zeros((len(right_weights), 0), np.float32)
        self._covariance = np.zeros((0, 0))
        self._left_biases, self._right_biases = (
            np.zeros(len(self._left)),
            np.zeros(len(self._right)),
        )
        self._bias_variance = 0.0

    def add(self, draw: Factorisation) -> None:
        size = len(draw.variances)
        self._count += 1
        self._left_biases += draw.left[:, 0]
        self._right_biases += draw.right[:, 0]
        self._bias_variance += float(draw.variances[0])
        left = np.hstack([self._left, draw.left[:, 1:size]])
        right = np.hstack([self._right, draw.right[:, 1:size]])
        covariance = np.diag(np.append(np.zeros(len(self._covariance)), draw.variances[1:]))
        covariance[: len(self._covariance), : len(self._covariance)] = self._covariance
        # Make the right side orthonormal, and keep the directions in which the left is longest.
        lengths, axes = _principal_axes(_gram(right * self._weights[1]))
        stretched = axes * lengths
        _, best = _principal_axes(stretched.T @ _gram(left * self._weights[0]) @ stretched)
        best = best[:, -self._rank :]
        to_left, to_right = stretched @ best, axes / lengths @ best
        self._left = left @ to_left.astype(np.float32)
        self._right = right @ to_right.astype(np.float32)
        self._covariance = to_left.T @ covariance @ to_left

    def result(self) -> Factorisation:
        """Turned so that a new left row's lanes are independent, and as long on both sides."""
        deviations, axes = _principal_axes(self._covariance / self._count)
        balance = np.sqrt(deviations)
        left, right = (biased_zeros(len(side), self._rank) for side in (self._left, self._right))
        size = len(balance) + 1
        left[:, 0], left[:, 1:size] = self._left_biases, self._left @ (axes / balance)
        right[:, 0], right[:, 1:size] = (
            self._right_biases / self._count,
            self._right @ (axes * balance),
        )
        left /= self._count
        variances = np.ones(left.shape[1], np.float32)
        variances[0], variances[1:size] = self._bias_variance / self._count, deviations
        return Factorisation(left, right, variances)


def _gram(table: Floats) -> Doubles:
    return (table.T @ table).astype(np.float64)


def _principal_axes(covariance: Doubles) -> tuple[Doubles, Doubles]:
    """The deviation along each axis, from the smallest up, and the axes as columns."""
    variances, axes = np.linalg.eigh(covariance)
    real = variances > _LEAST_VARIANCE * variances.max(initial=0)
    return np.sqrt(variances[real]), axes[:, real]
