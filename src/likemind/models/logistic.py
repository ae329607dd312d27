"""A logistic regression whose state is two plain values."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from likemind.kernels.arrays import Floats, Mask
from likemind.kernels.pool import serial_blas


@dataclass(frozen=True, eq=False)
class Logistic:
    weights: Floats
    intercept: float

    @staticmethod
    def fit(features: Floats, outcomes: Mask) -> "Logistic":
        if outcomes.all() or not outcomes.any():
            odds = (outcomes.sum() + 0.5) / ((~outcomes).sum() + 0.5)
            return Logistic(np.zeros(features.shape[1], np.float32), float(np.log(odds)))
        from sklearn.linear_model import LogisticRegression

        table = features.astype(np.float64)
        centre = table.mean(axis=0)
        table -= centre
        with serial_blas():
            fitted = LogisticRegression(solver="newton-cholesky").fit(table, outcomes)
        weights = fitted.coef_[0]
        return Logistic(weights.astype(np.float32), float(fitted.intercept_[0] - weights @ centre))

    def log_odds(self, features: Floats) -> Floats:
        # Not a matrix product, whose rounding would depend on the number of rows.
        total = np.full(len(features), self.intercept, np.float32)
        for weight, column in zip(self.weights, features.T, strict=True):
            total += weight * column
        return total

    def chances(self, features: Floats) -> Floats:
        chances: Floats = expit(self.log_odds(features))
        return chances
