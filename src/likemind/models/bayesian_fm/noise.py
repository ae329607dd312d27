"""The noise model: a variance for each user times one for each item, and the ordered probit.

Under the probit (Albert and Chib 1993) a rating names the interval of a latent value, so ratings
need only be in order: the step from 4 to 5 may be longer than that from 3 to 4.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from likemind._core.arrays import Codes, Doubles, Floats
from likemind._core.sparse import Sparse
from likemind.data.interactions import Interactions
from likemind.models.bayesian_fm.fields import draw_precisions
from likemind.models.bayesian_fm.kernels import pair_weights, truncate_uniforms, weighted_squares

_FIRST_PRECISION = 1.5
# Of the gamma prior of each user's and item's precision. The likeliest shape is often smaller, but
# predicts worse: those who give everything the same rating then drown out the others.
_SHAPE = 10.0
_MOST_LEVELS = 21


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

    `prior` is what each column adds before any rating. The columns are taken as independent.
    """
    errors: Floats = (1 / (1 / prior + weights[:, None])).sum(axis=1, dtype=np.float32)
    return errors


class NoiseSampler:
    """A rating's weight is a common precision times its user's and its item's."""

    def __init__(self, rows: Interactions, shape: tuple[int, int]) -> None:
        self._codes = rows.user.view(np.uint32), rows.item.view(np.uint32)
        self._counts = [
            np.bincount(codes, minlength=count)
            for codes, count in zip(self._codes, shape, strict=True)
        ]
        self._precisions = [np.ones(count, np.float32) for count in shape]
        self._precision = np.float32(_FIRST_PRECISION)
        self.weights = np.full(len(rows), self._precision)

    def draw(self, random: np.random.Generator, residuals: Floats) -> None:
        codes, precisions = self._codes, self._precisions
        for side, other in ((0, 1), (1, 0)):
            counts = self._counts[side]
            squares = weighted_squares(
                residuals, codes[side], len(counts), codes[other], precisions[other]
            )
            draws = random.standard_gamma(_SHAPE + counts / 2)
            precisions[side][:] = draws / (_SHAPE + self._precision * squares / 2)
        self._precision = np.float32(
            draw_precisions(random, squares @ precisions[1], len(residuals))
        )
        users, items = precisions[0] * self._precision, precisions[1]
        pair_weights(users, codes[0], items, codes[1], self.weights)

    def variances(self) -> tuple[Floats, Floats]:
        """As `Uncertainty.user_noise` and `Uncertainty.item_noise`."""
        unknown = np.float32(_SHAPE / (_SHAPE - 1))
        users, items = (np.reciprocal(each) for each in self._precisions)
        return np.append(users, unknown) / self._precision, np.append(items, unknown)


@dataclass(frozen=True, eq=False)
class OrdinalScale:
    levels: Doubles  # each level's mean rating, in units
    squares: Doubles  # each level's mean square, which for a bin is more than its mean's
    cuts: Doubles  # between the levels
    centres: Doubles  # the mean latent value of each level

    def latent(self, ratings: Floats) -> Floats:
        return np.interp(ratings, self.levels, self.centres).astype(np.float32)

    def moments(self, latent: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance of the rating, for normal latent values."""
        mean, square = np.full(len(latent), self.levels[0]), self.squares[0]
        deviations, steps = np.sqrt(variances), np.diff([self.levels, self.squares])
        for cut, step, square_step in zip(self.cuts, *steps, strict=True):
            chance = ndtr((latent - cut) / deviations)
            mean += step * chance
            square += square_step * chance
        return mean.astype(np.float32), (square - mean**2).clip(min=0).astype(np.float32)


class OrdinalSampler:
    def __init__(self, ratings: Floats) -> None:
        """Ratings with too many distinct values are binned by their quantiles."""
        tops = np.unique(ratings)
        if len(tops) > _MOST_LEVELS:
            shares = np.linspace(0, 1, _MOST_LEVELS + 1)[1:]
            tops = np.unique(np.quantile(ratings, shares, method="inverted_cdf"))
        self._codes = np.searchsorted(tops, ratings).astype(np.uint32)
        self._counts = np.bincount(self._codes)
        self.levels, self.squares = self.level_means(ratings), self.level_means(ratings**2)
        self._bounds: Doubles = ndtri(np.append(0, np.cumsum(self._counts)) / len(ratings))

    @property
    def cuts(self) -> Doubles:
        return self._bounds[1:-1]

    def level_means(self, values: Floats) -> Doubles:
        return np.bincount(self._codes, values) / self._counts

    def draw(self, random: np.random.Generator, predictions: Floats, weights: Floats) -> Floats:
        """A latent value for each rating. The cuts then take a step towards the likeliest."""
        bounds, shares = self._bounds, random.random(len(predictions))
        slopes, information = truncate_uniforms(predictions, weights, self._codes, bounds, shares)
        latent: Floats = ndtri(shares).astype(np.float32) / np.sqrt(weights) + predictions
        # The outermost cuts stay, which fixes the latent origin and unit. Order is kept.
        gaps = np.diff(self.cuts)
        steps = slopes[2:-2] / (2 * information[2:-2] + 1)
        bounds[2:-2] += steps.clip(-gaps[:-1] / 3, gaps[1:] / 3)
        return latent
