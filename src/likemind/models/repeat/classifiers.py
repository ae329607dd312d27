"""Classifiers that scikit-learn fits, kept as plain arrays so that they can be saved.

They predict in double precision, so that the size of a batch cannot change a tie.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from likemind._core.arrays import Doubles, Floats, Mask
from likemind._core.pool import map_chunks, serial_blas

_HIDDEN_UNITS, _EPOCHS, _FEWEST_EXAMPLES_FOR_NETWORK = 24, 8, 100_000


@dataclass(frozen=True, eq=False)
class Logistic:
    weights: Doubles
    intercept: float

    @staticmethod
    def fit(features: Floats, outcomes: Mask) -> "Logistic":
        if outcomes.all() or not outcomes.any():
            odds = (outcomes.sum() + 0.5) / ((~outcomes).sum() + 0.5)
            return Logistic(np.zeros(features.shape[1]), float(np.log(odds)))
        from sklearn.linear_model import LogisticRegression

        table = features.astype(np.float64)
        centre = table.mean(axis=0)
        table -= centre
        with serial_blas():
            fitted = LogisticRegression(solver="newton-cholesky").fit(table, outcomes)
        weights = fitted.coef_[0]
        return Logistic(weights, float(fitted.intercept_[0] - weights @ centre))

    def log_odds(self, features: np.ndarray) -> Doubles:
        total: Doubles = features @ self.weights + self.intercept
        return total


@dataclass(frozen=True, eq=False)
class Network:
    """One hidden layer of rectified units."""

    hidden_weights: Doubles
    hidden_intercepts: Doubles
    weights: Doubles
    intercept: float

    @staticmethod
    def fit(features: Floats, outcomes: Mask) -> "Network":
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        # NumPy sums accurately only along the axis that is contiguous.
        columns = np.asfortranarray(features)
        centre, spread = columns.mean(axis=0, dtype=np.float64), columns.std(axis=0) + 0.01
        del columns
        network = MLPClassifier(
            (_HIDDEN_UNITS,),
            alpha=0.03,
            batch_size=1024,
            learning_rate_init=0.003,
            max_iter=_EPOCHS,
            random_state=0,
        )
        with serial_blas(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit(((features - centre) / spread).astype(np.float32), outcomes)
        hidden = (network.coefs_[0] / spread[:, None]).astype(np.float64)
        return Network(
            hidden,
            network.intercepts_[0] - centre @ hidden,
            network.coefs_[1][:, 0].astype(np.float64),
            float(network.intercepts_[1][0]),
        )

    def log_odds(self, features: np.ndarray) -> Doubles:
        hidden = np.maximum(features @ self.hidden_weights + self.hidden_intercepts, 0)
        total: Doubles = hidden @ self.weights + self.intercept
        return total


@dataclass(frozen=True, eq=False)
class RepeatClassifier:
    """A logistic regression, averaged with a small network where there is enough to learn from."""

    logistic: Logistic
    network: Network | None

    @staticmethod
    def fit(features: Floats, outcomes: Mask) -> "RepeatClassifier":
        enough = len(outcomes) >= _FEWEST_EXAMPLES_FOR_NETWORK and 0 < outcomes.mean() < 1
        if not enough:
            return RepeatClassifier(Logistic.fit(features, outcomes), None)
        # Two threads must not import scikit-learn at once.
        import sklearn.linear_model
        import sklearn.neural_network  # noqa: F401

        kinds: list[Any] = [Logistic, Network]
        return RepeatClassifier(
            *map_chunks(lambda place, _: kinds[place].fit(features, outcomes), 2, 1, "Learning")
        )

    def predict(self, features: Floats) -> Floats:
        table = features.astype(np.float64)
        chances: Doubles = expit(self.logistic.log_odds(table))
        if self.network is not None:
            chances = (chances + expit(self.network.log_odds(table))) / 2
        return chances.astype(np.float32)
