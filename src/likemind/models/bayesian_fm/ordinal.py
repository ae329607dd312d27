"""The ordered probit (Albert and Chib 1993): a rating names the interval of a latent value.

Ratings then need only be in order: the step from 4 to 5 may be longer than that from 3 to 4.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from likemind._core.arrays import Doubles, Floats
from likemind.models.bayesian_fm.probit_kernels import confine_shares

_MOST_LEVELS = 21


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
        slopes, information = confine_shares(predictions, weights, self._codes, bounds, shares)
        latent: Floats = ndtri(shares).astype(np.float32) / np.sqrt(weights) + predictions
        # The outermost cuts stay, which fixes the latent origin and unit. Order is kept.
        gaps = np.diff(self.cuts)
        steps = slopes[2:-2] / (2 * information[2:-2] + 1)
        bounds[2:-2] += steps.clip(-gaps[:-1] / 3, gaps[1:] / 3)
        return latent
