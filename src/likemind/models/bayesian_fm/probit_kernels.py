"""The ordered probit: a rating is the interval in which a latent normal value falls."""

import math

import numpy as np

from likemind._core.arrays import Doubles, Floats, Indices
from likemind._core.compiler import inline, kernel

# The normal distribution function is read off a table, which also gives the density as its slope.
_REACH, _STEPS_PER_UNIT = 7, 256
_TABLE = np.array(
    [
        math.erfc(-step / _STEPS_PER_UNIT / math.sqrt(2)) / 2
        for step in range(-_REACH * _STEPS_PER_UNIT, _REACH * _STEPS_PER_UNIT + 2)
    ]
)
# Keeps one rating that the model holds impossible from swamping the slopes.
_LEAST_CHANCE = 1e-7


@inline
def _normal(value: float) -> tuple[float, float]:
    """The share of the standard normal distribution below `value`, and its density there."""
    place = (min(max(value, -_REACH), _REACH) + _REACH) * _STEPS_PER_UNIT
    step = np.uint32(place)
    rise = _TABLE[step + 1] - _TABLE[step]
    return _TABLE[step] + (place - step) * rise, rise * _STEPS_PER_UNIT


@kernel
def confine_shares(
    predictions: Floats, weights: Floats, levels: Indices, bounds: Doubles, shares: Doubles
) -> Doubles:
    """Squeeze uniform `shares` into each rating's interval, as shares of its normal distribution.

    Level l lies between `bounds[l]` and `bounds[l + 1]`. Returns two rows: the slope of the
    log-likelihood in each bound, and the sum of the squares of that slope's terms.
    """
    sums = np.zeros((2, len(bounds)))
    for rating in range(len(levels)):
        level, sharpness = levels[rating], np.sqrt(weights[rating])
        low, low_density = _normal((bounds[level] - predictions[rating]) * sharpness)
        high, high_density = _normal((bounds[level + 1] - predictions[rating]) * sharpness)
        shares[rating] = low + (high - low) * shares[rating]
        gain = sharpness / (high - low + _LEAST_CHANCE)
        sums[0, level] -= gain * low_density
        sums[1, level] += (gain * low_density) ** 2
        sums[0, level + 1] += gain * high_density
        sums[1, level + 1] += (gain * high_density) ** 2
    return sums
