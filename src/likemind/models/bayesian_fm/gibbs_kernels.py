"""The conditional draws of a Gibbs sampler for ratings.

Each draw is over-relaxed (Adler 1981): it lands on the far side of the conditional mean from the
old value. That leaves the posterior as it is, and makes averages over draws settle sooner. The
standard normal `noise` comes from the caller, so no thread changes it.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Indices
from likemind._core.compiler import inline, kernel
from likemind._core.hashing import mix
from likemind._core.simd import load, store, zeros
from likemind._core.sparse import Sparse
from likemind.models.factorization.biased_kernels import LANES

# new = mean + OVERSHOOT * (mean - old) + sqrt(1 - OVERSHOOT^2) * deviation * noise
OVERSHOOT = np.float32(0.6)
GAIN, JITTER = 1 + OVERSHOOT, np.sqrt(1 - OVERSHOOT**2)
# Keeps the weights within 32 bits where the ratings have no noise at all.
_LEAST_SQUARE = np.float32(1e-3)
# Picking among evenly spaced quantiles is several times faster than NumPy's normal draws.
_QUANTILE_BITS, _DRAWS_PER_HASH = 12, 5
_QUANTILES = np.array(
    [NormalDist().inv_cdf((step + 0.5) / 2**_QUANTILE_BITS) for step in range(2**_QUANTILE_BITS)],
    np.float32,
)
_QUANTILES /= _QUANTILES.std()


def normals(seed: int, *shape: int) -> Floats:
    """Standard normal noise."""
    return _normals(seed, math.prod(shape)).reshape(shape)


@kernel
def _normals(seed: int, count: int) -> Floats:
    draws = np.empty((count // _DRAWS_PER_HASH + 1, _DRAWS_PER_HASH), np.float32)
    stream = mix(seed, 0)
    for step in range(len(draws)):
        bits = mix(stream, step)
        for place in range(_DRAWS_PER_HASH):
            draws[step, place] = _QUANTILES[bits & np.uint64(len(_QUANTILES) - 1)]
            bits >>= np.uint64(_QUANTILE_BITS)
    return draws.ravel()[:count]


@kernel
def draw_loadings(
    features: Sparse,
    groups: Codes,
    ratios: Floats,
    spreads: Floats,
    noise: Floats,
    loadings: Floats,
    residuals: Floats,
) -> Floats:
    """Draw each feature's loadings in turn, and keep `residuals` up to date.

    `features` is features x holders, and a residual is a holder's vector less its features'
    loadings. For each lane, `ratios` has a group's prior precision over that of the residuals, and
    the one row of `spreads` the residuals' deviation. Returns each group's sums of squares.
    """
    starts, holders, values, _ = features
    line, sums = np.empty((1, LANES), np.float32), np.zeros_like(ratios)
    for lane in range(0, loadings.shape[1], LANES):
        jitter = JITTER * load(spreads, 0, lane, LANES)
        for feature in range(len(loadings)):
            first, last = starts[feature], starts[feature + 1]
            if first == last:
                continue
            total, squares = zeros(LANES), np.float32(0)
            for entry in range(first, last):
                total += values[entry] * load(residuals, holders[entry], lane, LANES)
                squares += values[entry] * values[entry]
            old = load(loadings, feature, lane, LANES)
            ratio = load(ratios, groups[feature], lane, LANES)
            store(line, 0, 0, ratio + squares)
            for place in range(LANES):
                line[0, place] = np.sqrt(line[0, place])
            root = load(line, 0, 0, LANES)
            shake = jitter * load(noise, feature, lane, LANES)
            step = (GAIN * (total - ratio * old) / root + shake) / root
            new = old + step
            store(loadings, feature, lane, new)
            store(sums, groups[feature], lane, load(sums, groups[feature], lane, LANES) + new * new)
            for entry in range(first, last):
                residual = load(residuals, holders[entry], lane, LANES) - values[entry] * step
                store(residuals, holders[entry], lane, residual)
    return sums


@kernel
def draw_offsets(
    cells: Indices,
    weights: Floats,
    precision: float,
    scale: float,
    noise: Floats,
    offsets: Floats,
    residuals: Floats,
) -> float:
    """Draw the offset that the ratings of each cell share, and keep `residuals` up to date.

    An offset is a standard normal `scale` times a normal value of this `precision`. The new scale
    is returned: drawing it too lets offsets that the data lacks vanish quickly (Gelman 2006).
    `noise` has a last entry for it.
    """
    sums = np.zeros((len(offsets), 2), np.float32)
    for rating in range(len(cells)):
        sums[cells[rating], 0] += weights[rating] * residuals[rating]
        sums[cells[rating], 1] += weights[rating]
    values = np.empty(len(offsets), np.float32)
    old_scale, scale_pull, scale_precision = np.float32(scale), 0.0, 1.0
    for cell in range(len(offsets)):
        weight = sums[cell, 1]
        pull = sums[cell, 0] + weight * offsets[cell]
        own_precision = np.float32(precision) + weight * old_scale * old_scale
        value = _drawn(offsets[cell] / old_scale, pull * old_scale, own_precision, noise[cell])
        values[cell] = value
        scale_pull += value * pull
        scale_precision += value * value * weight
    new_scale = np.float32(_drawn(scale, scale_pull, scale_precision, noise[-1]))
    for cell in range(len(offsets)):
        new = new_scale * values[cell]
        values[cell], offsets[cell] = new - offsets[cell], new
    for rating in range(len(cells)):
        residuals[rating] -= values[cells[rating]]
    return float(new_scale)


@inline
def _drawn(old: Any, pull: Any, precision: Any, noise: Any) -> Any:
    """From the normal distribution with this precision and the mean `pull / precision`."""
    return (GAIN * pull + JITTER * np.sqrt(precision) * noise) / precision - OVERSHOOT * old


@kernel
def weighted_squares(
    residuals: Floats, owners: Indices, count: int, others: Indices, other_weights: Floats
) -> Doubles:
    """For each owner, the sum of its squared residuals, each times the other party's weight."""
    sums = np.zeros(count, np.float64)
    for rating in range(len(residuals)):
        square = residuals[rating] * residuals[rating] + _LEAST_SQUARE
        sums[owners[rating]] += other_weights[others[rating]] * square
    return sums


@kernel
def pair_weights(left: Floats, rows: Indices, right: Floats, columns: Indices, out: Floats) -> None:
    for rating in range(len(out)):
        out[rating] = left[rows[rating]] * right[columns[rating]]
