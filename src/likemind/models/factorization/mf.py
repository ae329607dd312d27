"""Biased matrix factorisation (Koren, Bell and Volinsky 2009), by alternating least squares."""

from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Doubles, Floats
from likemind._core.hashing import uniform_table
from likemind._core.memory import require_memory
from likemind._core.pool import serial_blas
from likemind._core.progress import steps
from likemind._core.settings import Range, Settings, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.kernels.lists.dots import BATCH_SIZE
from likemind.models.factorization.biased_kernels import (
    biased_width,
    biased_zeros,
    map_rows,
    pair_predictions,
    regressors,
)
from likemind.models.factorization.rating_factors import (
    RatingFactorModel,
    RidgeProblem,
    even_sample,
)
from likemind.models.selection import Selection
from likemind.models.state import SavedModel
from likemind.pipeline.queries import Queries
from likemind.pipeline.scorer import Tags

# Variances, in units.
_FIRST_NOISE, _FIRST_BIAS_PRIOR = 0.6, 0.15
_LEAST_NOISE, _LEAST_PRIOR = 1e-3, 0.003
_TRAINING_STEPS = 2


class MFSettings(Settings):
    factors: int = setting(31, "The length of each vector.", ge=1, le=1023, search=[15, 31, 63])
    iterations: int = setting(12, "Passes over the items and the users.", ge=1)
    regularization: float = setting(
        1.0,
        "Multiplies the penalties, which are learned.",
        gt=0,
        le=1e12,
        search=Range(0.7, 1.5, log=True),
    )
    seed: int = setting(0, "Seeds the first vectors.", ge=0, lt=2**63)


class Penalties(NamedTuple):
    """The penalties are `diagonals[0] + diagonals[1] * the rated partners' summed variances`."""

    diagonals: Floats
    variances: Floats

    def ridge_problem(self, ratings: Sparse, baselines: Floats, unit: float) -> RidgeProblem:
        residuals = ratings.shifted(by_column=baselines).data / np.float32(unit)
        variances = ratings.with_values(self.variances.take(ratings.indices)).row_sums()
        return RidgeProblem(ratings.ones(), residuals, self.diagonals, variances.astype(np.float32))


class MF(RatingFactorModel):
    """Biases and vectors for users and items, fitted by least squares to the ratings.

    r(u, i) = mean + unit * (b(u) + b(i) + p(u) . q(i)), where unit is the ratings' deviation

    The penalties are learned, as in variational Bayes (Lim and Teh 2007). A user's factor f has

        noise / prior(f) + the sum over the user's items i of variance(q(i, f))

    and the items mirror it. prior(f) is the factor's mean square, so a factor that the data does
    not need fades away. The second term keeps a user from leaning on items that are hardly known.

    Example:
        >>> model = lm.MF(factors=8).fit(lm.load("demo:kind=ratings,rows=2000"))
        >>> model.predict("u1", ["sku-1", "sku-2"]).shape
        (2,)
    """

    name = "mf"
    selection = Selection(lambda size: size.ratings / 4 + size.cells / 600, ("rating",), tune=False)
    settings: MFSettings
    penalties: Penalties
    state_version = 2

    @classmethod
    def migrate(cls, saved: SavedModel) -> None:
        old = saved.state["penalties"]
        saved.state["penalties"] = {"diagonals": old["lanes"], "variances": old["doubts"]}

    def learn(self, data: Dataset) -> None:
        settings, factors = self.settings, self.settings.factors
        needed = 16 * biased_width(factors) * sum(data.shape) + 12 * len(data.ratings.data)
        require_memory(needed, self.spec, "Use fewer factors.")
        self.set_units(data.ratings.data)
        ratings = self._winsorised_rows(data.ratings)
        users = _Side(ratings, factors)
        items = _Side(self._winsorised_rows(data.ratings_by_item), factors)
        users.initialise(settings.seed)
        sample = even_sample(len(ratings.data))
        rows, columns = ratings.entry_rows()[sample], ratings.indices[sample].view(np.int32)
        targets, noise = self.in_units(ratings.data[sample]), _FIRST_NOISE
        with serial_blas():
            for _ in steps("Training mf", settings.iterations):
                noise = max(noise * settings.regularization, _LEAST_NOISE)
                self._refit(items, users, noise)
                _balance(users, items)
                self.penalties = self._refit(users, items, noise)
                errors = targets - pair_predictions(users.vectors, rows, items.vectors, columns)
                noise = float(errors @ errors) / len(errors) + _error_from_variances(users, items)
        self.user_vectors, self.item_vectors = users.vectors, items.vectors

    def _winsorised_rows(self, ratings: Sparse) -> Sparse:
        return ratings.with_values(self.winsorised(ratings.data))

    def _refit(self, side: "_Side", other: "_Side", noise: float) -> Penalties:
        inputs, baselines = regressors(other.vectors), self.on_scale(other.vectors[:, 0])
        penalties = other.penalties(noise / side.priors)

        def refit(start: int, stop: int) -> None:
            problem = penalties.ridge_problem(side.ratings.block(start, stop), baselines, self.unit)
            problem.solve(inputs, _TRAINING_STEPS, side.vectors[start:stop])

        map_rows(refit, len(side.vectors), len(side.ratings.data))
        side.update_variances(other.input_squares(), noise)
        return penalties

    @property
    def tags(self) -> Tags:
        return Tags(batch_size=BATCH_SIZE)

    def ridge_problem(self, queries: Queries) -> tuple[Floats, RidgeProblem]:
        priors = np.zeros((len(queries), self.item_vectors.shape[1]), np.float32)
        ratings = self._winsorised_rows(queries.ratings)
        return priors, self.penalties.ridge_problem(ratings, self.item_ratings, self.unit)


class _Side:
    """The users or the items. Rows with equally many ratings share their variances."""

    def __init__(self, ratings: Sparse, factors: int) -> None:
        self.ratings, self.factor_columns = ratings, slice(1, factors + 1)
        self.vectors = biased_zeros(ratings.height, factors)
        self._lengths = ratings.lengths().astype(np.float32)
        self._counts, self._count_of_row, holders = np.unique(
            self._lengths, return_inverse=True, return_counts=True
        )
        self._rated = np.count_nonzero(self._lengths)
        self._row_shares = holders * (self._counts > 0) / self._rated
        self._rating_shares = holders * self._counts / len(ratings.data)
        self.priors = np.append(_FIRST_BIAS_PRIOR, np.full(factors, factors**-0.5))
        self._variances = np.zeros((len(self._counts), factors + 1))

    def initialise(self, seed: int) -> None:
        rated = np.flatnonzero(self._lengths).astype(np.int32)
        draws = uniform_table(seed, rated, len(self.priors) - 1) - 0.5
        spreads = np.sqrt(12 * self.priors[1:], dtype=np.float32)
        self.vectors[rated, self.factor_columns] = draws * spreads

    def mean_variances(self) -> Doubles:
        """Of each column, over the ratings."""
        return self._rating_shares @ self._variances

    def input_squares(self) -> Doubles:
        """The expected square, over the ratings, of what multiplies the other side's columns."""
        sums = np.einsum("i,ij,ij->j", self._lengths, self.vectors, self.vectors)
        squares = sums[self.factor_columns]
        return np.append(1, squares / len(self.ratings.data) + self.mean_variances()[1:])

    def penalties(self, of_priors: Doubles) -> Penalties:
        """For the other side."""
        diagonals = np.zeros((2, self.vectors.shape[1]), np.float32)
        variances = self.mean_variances()
        diagonals[0] = 1
        diagonals[0, : len(of_priors)] = of_priors
        diagonals[1, self.factor_columns] = variances[1:] / (variances[1:].sum() or 1)
        return Penalties(
            diagonals, self._variances[:, 1:].sum(axis=1, dtype=np.float32)[self._count_of_row]
        )

    def update_variances(self, input_squares: Doubles, noise: float) -> None:
        self._variances = 1 / (1 / self.priors + np.outer(self._counts, input_squares / noise))
        biases, variance = self.vectors[:, 0], self._row_shares @ self._variances[:, 0]
        self.priors[0] = biases @ biases / self._rated + variance + _LEAST_PRIOR

    def second_moments(self) -> Doubles:
        factors = self.vectors[:, self.factor_columns]
        variance = self._row_shares @ self._variances[:, 1:]
        return factors.T @ factors / self._rated + np.diag(variance)

    def transform(self, matrix: Doubles, priors: Doubles) -> None:
        factors = self.vectors[:, self.factor_columns]
        factors[:] = factors @ matrix.astype(np.float32)
        self._variances[:, 1:] = self._variances[:, 1:] @ matrix**2
        self.priors[1:] = priors + _LEAST_PRIOR


def _balance(users: _Side, items: _Side) -> None:
    """Make the factors uncorrelated, and as large on both sides (Ilin and Raiko 2010).

    No prediction changes, but each factor's prior then settles in a few passes.
    """
    root = np.linalg.cholesky(items.second_moments())
    squares, axes = np.linalg.eigh(root.T @ users.second_moments() @ root)
    priors = np.sqrt(squares.clip(min=_LEAST_PRIOR**4))
    items.transform(np.linalg.solve(root.T, axes) * np.sqrt(priors), priors)
    users.transform(root @ axes / np.sqrt(priors), priors)


def _error_from_variances(users: _Side, items: _Side) -> float:
    """What the vectors' variances add to the mean squared error."""
    of_users, of_items = users.mean_variances(), items.mean_variances()
    each_side = of_users @ items.input_squares() + of_items @ users.input_squares()
    return float(each_side - of_users[1:] @ of_items[1:])  # which both sides counted
