"""Models that rate by two biases and a dot product, in units of the ratings' deviation.

r(u, i) = s(u, i) = mean + unit * (b(u) + b(i) + p(u) . q(i))

A history that the model did not train on is folded in: with the items fixed, (b(u), p(u)) is
the solution of a ridge regression on that history's ratings.

A few far outliers would take over the factors. So if a rating lies more than four times the width
of the middle 96% outside it, all ratings are first clipped to half that width outside it.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Floats, Mask, Positions
from likemind._core.sparse import Sparse
from likemind.kernels.lists.dots import ItemVectors
from likemind.kernels.lists.scores import Scores
from likemind.models.base import Model
from likemind.models.factorization.biased_kernels import pair_predictions, regressors
from likemind.models.factorization.least_squares import Effort, solver
from likemind.models.needs import RATINGS
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution

_MOST_FOLD_IN_STEPS = 200
_ROUNDING, _LEAST_FACTOR = 2e-5, 1e-3  # in units
_SAMPLE_SIZE = 1 << 16  # ratings
_MIDDLE = (0.02, 0.98)
_FAR_OUT, _CLIPPED_AT = 4.0, 0.5  # in widths of the middle


class RidgeProblem(NamedTuple):
    """A ridge regression for each row, with penalties `diagonals[0] + variance * diagonals[1]`."""

    weights: Sparse  # of each rating
    residuals: Floats  # each rating's weight times how far it lies above what the prior predicts
    diagonals: Floats
    variances: Floats  # one for each row

    def solve(self, inputs: Floats, steps: int, vectors: Floats) -> None:
        weights, residuals, diagonals, variances = self
        improve = solver(inputs.shape[1])
        improve(weights, residuals, inputs, diagonals, variances, Effort(steps), vectors)


class RatingFactorModel(Model):
    needs = (RATINGS,)
    mean: float
    unit: float
    bounds: tuple[float, float] | None  # that ratings are clipped to
    # Both as `likemind.models.factorization.biased_kernels` lays them out.
    user_vectors: Floats
    item_vectors: Floats

    def ridge_problem(self, queries: Queries) -> tuple[Floats, RidgeProblem]:
        """Each query's vector before any rating is weighed, and what its ratings say."""
        raise NotImplementedError

    def fitted(self, queries: Queries) -> Mask:
        return queries.fitted

    def set_units(self, ratings: Floats) -> None:
        self.bounds = _outlier_bounds(ratings)
        ratings = self.winsorised(ratings)
        self.mean = float(ratings.mean(dtype=np.float64))
        self.unit = float(ratings.std(dtype=np.float64)) or 1.0

    def winsorised(self, ratings: Floats) -> Floats:
        return ratings if self.bounds is None else ratings.clip(*self.bounds)

    def in_units(self, ratings: Floats) -> Floats:
        return (self.winsorised(ratings) - np.float32(self.mean)) / np.float32(self.unit)

    def on_scale(self, values: Floats) -> Floats:
        return values * np.float32(self.unit) + np.float32(self.mean)

    def query_vectors(self, queries: Queries) -> Floats:
        """Each query's bias and factors."""
        fitted = self.fitted(queries)
        if fitted.all():
            return self.user_vectors[queries.users]
        priors, problem = self.ridge_problem(queries)
        vectors = np.zeros_like(priors)
        problem.solve(self._regressors, _MOST_FOLD_IN_STEPS, vectors)
        vectors += priors
        vectors[fitted] = self.user_vectors[queries.users[fitted]]
        return vectors

    @cached_property
    def _regressors(self) -> Floats:
        return regressors(self.item_vectors)

    @cached_property
    def _for_scores(self) -> ItemVectors:
        vectors = self._regressors * np.float32(self.unit)
        return ItemVectors(vectors, self.item_vectors.shape[1], self.item_ratings)

    @cached_property
    def _for_cosines(self) -> ItemVectors:
        factors = np.ascontiguousarray(self.item_vectors[:, 1:])
        return ItemVectors(factors, factors.shape[1])

    @cached_property
    def item_ratings(self) -> Floats:
        return self.on_scale(self.item_vectors[:, 0])

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        vectors = self.query_vectors(queries)
        return self.on_scale(pair_predictions(vectors, pairs.query, self.item_vectors, pairs.item))

    def score(self, queries: Queries) -> Scores:
        return self.score_vectors(self.query_vectors(queries))

    def score_vectors(self, vectors: Floats) -> Scores:
        return self._for_scores.dots(vectors)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        """p(u) is linear in the ratings, so each rating has its own share of p(u) . q(i)."""
        vector, (bias, *factors) = self.query_vectors(query)[0], self.item_vectors[item] * self.unit
        _, (weights, residuals, diagonals, variances) = self.ridge_problem(query)
        rated = self._regressors[weights.indices].astype(np.float64)
        system = (rated.T * weights.data) @ rated + np.diag(
            diagonals[0] + variances[0] * diagonals[1]
        )
        shares = rated @ np.linalg.solve(system, [0, *factors]) * residuals
        items, places = np.unique(weights.indices, return_inverse=True)
        titles = self.data.items.titles.gather(items)
        parts = [
            Contribution("the mean rating", self.mean),
            Contribution("how the user tends to rate", float(vector[0] * self.unit)),
            Contribution("how the item tends to be rated", float(bias)),
        ]
        for title, share in zip(titles, np.bincount(places, shares), strict=True):
            parts.append(Contribution(f"the user's rating of {title}", float(share)))
        if abs(rest := float(vector[1:] @ factors - shares.sum())) > _ROUNDING * self.unit:
            parts.append(Contribution("the rest of the user's taste", rest))
        return parts

    def related(self, item: int) -> Floats | None:
        """The cosine of the factors, unless the ratings were too few to give the item any."""
        has_factors = np.abs(self.item_vectors[item, 1:]).max() > _LEAST_FACTOR
        return self._for_cosines.cosines(item) if has_factors else None


def even_sample(count: int) -> Positions:
    return np.arange(0, count, count // _SAMPLE_SIZE + 1)


def _outlier_bounds(ratings: Floats) -> tuple[float, float] | None:
    """None unless some rating lies far out."""
    low, high = np.quantile(ratings[even_sample(len(ratings))], _MIDDLE).tolist()
    if low == high and len(others := ratings[ratings != low]):
        # Nearly all are one value, so the middle of the rest shows what is usual.
        usual = [low, *np.quantile(others, _MIDDLE, method="nearest").tolist()]
        low, high = min(usual), max(usual)
    width = high - low
    if max(low - ratings.min(), ratings.max() - high) <= _FAR_OUT * width:
        return None
    return low - _CLIPPED_AT * width, high + _CLIPPED_AT * width
