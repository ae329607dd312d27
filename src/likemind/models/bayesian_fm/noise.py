"""How far ratings scatter: some users are steadier than others, and some items divide opinion."""

from dataclasses import dataclass

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.sparse import Sparse
from likemind.data.interactions import Interactions
from likemind.models.bayesian_fm.fields import draw_precisions
from likemind.models.bayesian_fm.gibbs_kernels import pair_weights, weighted_squares

_FIRST_PRECISION = 1.5
# Of the gamma prior of each user's and item's steadiness. The likeliest shape is often smaller, but
# predicts worse: those who give everything the same rating then drown out the others.
_SHAPE = 10.0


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
        weights = ratings.with_values(1 / self.item_noise[ratings.indices]).row_sums()
        return vector_errors(weights / self.user_noise[users], self.user_prior)


def vector_errors(weights: np.ndarray, prior: Floats) -> Floats:
    """The variance that a vector adds to a prediction, after ratings of this total precision.

    `prior` is what each lane adds before any rating. The lanes are taken as independent.
    """
    errors: Floats = (1 / (1 / prior + weights[:, None])).sum(axis=1, dtype=np.float32)
    return errors


class NoiseSampler:
    """A rating's weight is a common precision times its user's and its item's steadiness."""

    def __init__(self, rows: Interactions, shape: tuple[int, int]) -> None:
        self._codes = rows.user.view(np.uint32), rows.item.view(np.uint32)
        self._counts = [
            np.bincount(codes, minlength=count)
            for codes, count in zip(self._codes, shape, strict=True)
        ]
        self._steadiness = [np.ones(count, np.float32) for count in shape]
        self._precision = np.float32(_FIRST_PRECISION)
        self.weights = np.full(len(rows), self._precision)

    def draw(self, random: np.random.Generator, residuals: Floats) -> None:
        codes, steadiness = self._codes, self._steadiness
        for side, other in ((0, 1), (1, 0)):
            counts = self._counts[side]
            squares = weighted_squares(
                residuals, codes[side], len(counts), codes[other], steadiness[other]
            )
            draws = random.standard_gamma(_SHAPE + counts / 2)
            steadiness[side][:] = draws / (_SHAPE + self._precision * squares / 2)
        self._precision = np.float32(
            draw_precisions(random, squares @ steadiness[1], len(residuals))
        )
        pair_weights(
            steadiness[0] * self._precision, codes[0], steadiness[1], codes[1], self.weights
        )

    def variances(self) -> tuple[Floats, Floats]:
        """As `Uncertainty.user_noise` and `Uncertainty.item_noise`."""
        unknown = np.float32(_SHAPE / (_SHAPE - 1))
        users, items = (np.reciprocal(each) for each in self._steadiness)
        return np.append(users, unknown) / self._precision, np.append(items, unknown)
