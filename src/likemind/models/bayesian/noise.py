"""How far ratings scatter: some users are steadier than others, and some items divide opinion."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from likemind.data.interactions import Interactions
from likemind.kernels.arrays import Codes, Doubles, Floats
from likemind.kernels.gibbs import pair_weights, weighted_squares
from likemind.kernels.sparse import Sparse
from likemind.models.bayesian.fields import draw_precisions

_FIRST_PRECISION, _FIRST_SHAPE = 1.5, 10.0
# Below 2, a stranger's variance has no steady mean. At 500 all are alike.
_SHAPES = 2.0, 500.0
_SHAPE_STEP = 0.3


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Variances. Each array has a last entry for the unknown user or item."""

    user_noise: Floats  # a rating's variance around its expectation is this times `item_noise`
    item_noise: Floats
    item_errors: Floats  # what not knowing the item's vector adds to the expectation's variance
    user_prior: Floats  # see `vector_errors`

    def noise(self, users: Codes, items: Codes) -> Floats:
        return self.user_noise[users] * self.item_noise[items]

    def user_errors(self, users: Codes, ratings: Sparse) -> Floats:
        weights = ratings.with_values(1 / self.item_noise[ratings.columns]).row_sums()
        return vector_errors(weights / self.user_noise[users], self.user_prior)


def vector_errors(weights: Doubles, prior: Floats) -> Floats:
    """The variance that a vector adds to a prediction, after ratings of this total precision.

    `prior` is what each lane adds before any rating. The lanes are taken as independent.
    """
    errors: Floats = (1 / (1 / prior + weights[:, None])).sum(axis=1, dtype=np.float32)
    return errors


class _Steadiness:
    """A factor on the precision for each user or item, from a gamma distribution with mean 1."""

    def __init__(self, codes: Codes, count: int) -> None:
        self.codes = codes.view(np.uint32)
        self.factors = np.ones(count, np.float32)
        self._half_counts = np.bincount(codes, minlength=count) / 2
        self._distinct_counts = np.unique(self._half_counts, return_counts=True)
        self._shape = _FIRST_SHAPE

    def draw(self, random: np.random.Generator, squares: Doubles) -> None:
        # A Metropolis step for the shape, with the factors integrated out.
        proposal = self._shape * np.exp(_SHAPE_STEP * random.standard_normal())
        gain = self._log_likelihood(proposal, squares) - self._log_likelihood(self._shape, squares)
        if gain > -random.exponential() and _SHAPES[0] <= proposal <= _SHAPES[1]:
            self._shape = proposal
        draws = random.standard_gamma(self._shape + self._half_counts)
        self.factors[:] = draws / (self._shape + squares / 2)

    def _log_likelihood(self, shape: float, squares: Doubles) -> float:
        half_counts, holders = self._distinct_counts
        constants = shape * np.log(shape) - gammaln(shape) + gammaln(shape + half_counts)
        return float(
            holders @ constants - (shape + self._half_counts) @ np.log(shape + squares / 2)
        )

    def variances(self) -> Floats:
        return np.append(1 / self.factors, np.float32(self._shape / (self._shape - 1)))


class NoiseSampler:
    """A rating's weight is a common precision times a factor for its user and one for its item."""

    def __init__(self, rows: Interactions, shape: tuple[int, int]) -> None:
        self.precision = _FIRST_PRECISION
        self.users, self.items = _Steadiness(rows.user, shape[0]), _Steadiness(rows.item, shape[1])
        self.weights = np.full(len(rows), self.precision, np.float32)

    def draw(self, random: np.random.Generator, residuals: Floats) -> None:
        users, items = self.users, self.items
        for side, other in ((users, items), (items, users)):
            count = len(side.factors)
            squares = weighted_squares(residuals, side.codes, count, other.codes, other.factors)
            side.draw(random, self.precision * squares)
        self.precision = float(draw_precisions(random, squares @ items.factors, len(residuals)))
        by_user = users.factors * np.float32(self.precision)
        pair_weights(by_user, users.codes, items.factors, items.codes, self.weights)
