"""The conditional draws of a Gibbs sampler for ratings.

Each draw is over-relaxed (Adler 1981): it lands on the far side of the conditional mean from the
old value. That leaves the posterior as it is, and makes averages over draws settle sooner. The
standard normal `noise` comes from the caller, so no thread changes it.
"""

import math
from collections.abc import Callable
from functools import cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Indices
from likemind._core.compiler import inline, kernel
from likemind._core.hashing import mix
from likemind._core.simd import dot, load, store, zeros
from likemind._core.sparse import Sparse
from likemind.models.factorization.biased_kernels import STRIP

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
_BLOCK = 128
# Neighbouring ratings add to the same sum, and each addition waits for the last. Going through this
# many stretches of them side by side is up to 3 times as fast.
_LANES = 4
# Keeps the systems solvable in 32 bits where the ratings have no noise at all.
_DIAGONAL_MARGIN = np.float32(1 + 1e-5)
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

    `features` is features x entities, and a residual is an entity's vector less its features'
    loadings. For each column, `ratios` has a group's prior precision over that of the residuals,
    and the one row of `spreads` the residuals' deviation. Returns each group's sums of squares.
    """
    starts, entities, values, _ = features
    line, sums = np.empty((1, STRIP), np.float32), np.zeros(ratios.shape, np.float32)
    for strip in range(0, loadings.shape[1], STRIP):
        jitter = JITTER * load(spreads, 0, strip, STRIP)
        for feature in range(len(loadings)):
            first, last = starts[feature], starts[feature + 1]
            if first == last:
                continue
            total, squares = zeros(STRIP), np.float32(0)
            for entry in range(first, last):
                total += values[entry] * load(residuals, entities[entry], strip, STRIP)
                squares += values[entry] * values[entry]
            old = load(loadings, feature, strip, STRIP)
            ratio = load(ratios, groups[feature], strip, STRIP)
            store(line, 0, 0, ratio + squares)
            for place in range(STRIP):
                line[0, place] = np.sqrt(line[0, place])
            root = load(line, 0, 0, STRIP)
            shake = jitter * load(noise, feature, strip, STRIP)
            step = (GAIN * (total - ratio * old) / root + shake) / root
            new = old + step
            store(loadings, feature, strip, new)
            store(
                sums, groups[feature], strip, load(sums, groups[feature], strip, STRIP) + new * new
            )
            for entry in range(first, last):
                residual = load(residuals, entities[entry], strip, STRIP) - values[entry] * step
                store(residuals, entities[entry], strip, residual)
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
    stretch = len(cells) // _LANES + 1
    for step in range(stretch):
        for lane in range(_LANES):
            rating = np.uint64(lane * stretch + step)
            if rating < np.uint64(len(cells)):
                own, share = cells[rating], weights[rating]
                sums[own, 0] += share * residuals[rating]
                sums[own, 1] += share
    values = np.empty(len(offsets), np.float32)
    old_scale, scale_pull, scale_precision = np.float32(scale), 0.0, 1.0
    for cell in range(len(offsets)):
        weight = sums[cell, 1]
        pull = sums[cell, 0] + weight * offsets[cell]
        own_precision = np.float32(precision) + weight * old_scale * old_scale
        value = _overrelaxed(
            offsets[cell] / old_scale, pull * old_scale, own_precision, noise[cell]
        )
        values[cell] = value
        scale_pull += value * pull
        scale_precision += value * value * weight
    new_scale = np.float32(_overrelaxed(scale, scale_pull, scale_precision, noise[-1]))
    for cell in range(len(offsets)):
        new = new_scale * values[cell]
        values[cell], offsets[cell] = new - offsets[cell], new
    for place in range(len(cells)):
        residuals[place] -= values[cells[place]]
    return float(new_scale)


@inline
def _overrelaxed(old: Any, pull: Any, precision: Any, noise: Any) -> Any:
    """From the normal distribution with this precision and the mean `pull / precision`."""
    return (GAIN * pull + JITTER * np.sqrt(precision) * noise) / precision - OVERSHOOT * old


@kernel
def pair_weights(left: Floats, rows: Indices, right: Floats, columns: Indices, out: Floats) -> None:
    """NumPy's two gathers and product made a whole fit 40% slower."""
    for rating in range(len(out)):
        out[rating] = left[rows[rating]] * right[columns[rating]]


@kernel
def weighted_squares(
    residuals: Floats, owners: Indices, count: int, others: Indices, other_weights: Floats
) -> Doubles:
    """For each owner, the sum of its squared residuals, each times the other party's weight."""
    sums = np.zeros(count, np.float64)
    stretch = len(residuals) // _LANES + 1
    for step in range(stretch):
        for lane in range(_LANES):
            rating = np.uint64(lane * stretch + step)
            if rating < np.uint64(len(residuals)):
                square = residuals[rating] * residuals[rating] + _LEAST_SQUARE
                sums[owners[rating]] += other_weights[others[rating]] * square
    return sums


class Groups(NamedTuple):
    """Ratings grouped by whose vector they inform."""

    starts: Indices
    ratings: Indices  # positions in the targets and the weights
    partners: Indices  # rows of the other side's table


class Observations(NamedTuple):
    """A target is what a vector and its partner predict, plus noise. Its weight is 1 / variance."""

    others: Floats  # the partners' table
    targets: Floats
    weights: Floats


class Prior(NamedTuple):
    """Independent normal distributions."""

    means: Floats  # a row for each vector
    precisions: Floats  # one for the bias and for each factor


def noise_width(width: int) -> int:
    """The draws that `draw_vectors` takes for a row: one a column, then those of a few ratings."""
    return width + width // 2


def draw_vectors(
    groups: Groups, observed: Observations, prior: Prior, noise: Floats, vectors: Floats
) -> None:
    """Draw each row of `vectors` as a whole. A row without ratings is left as it is.

    The tables are as `likemind.models.factorization.biased_kernels` lays them out.
    """
    width = vectors.shape[1]
    for sampler in (_few_ratings_sampler, _many_ratings_sampler):
        sampler(width)(groups, observed, prior, noise, vectors)


@inline
def _bias_masks(width: int) -> Floats:
    """Times the first row, plus the second, puts a 1 in the place of a partner's bias."""
    masks = np.zeros((2, width), np.float32)
    masks[0, 1:], masks[1, 0] = 1, 1
    return masks


@cache
def _few_ratings_sampler(width: int) -> Callable[..., None]:
    @kernel
    def draw_from_few(
        groups: Groups, observed: Observations, prior: Prior, noise: Floats, vectors: Floats
    ) -> None:
        """Draw from the prior, and correct that for one noisy rating after another.

        The corrections are a Kalman filter's. They cost ratings^2 steps, and not width^2.
        """
        starts, ratings, partners = groups
        others, targets, weights = observed
        few, masks = noise.shape[1] - width, _bias_masks(width)
        factors_only, one_for_bias = load(masks, 0, 0, width), load(masks, 1, 0, width)
        spreads = np.zeros((1, width), np.float32)
        for column, precision in enumerate(prior.precisions):
            spreads[0, column] = 1 / np.sqrt(precision)
        spread = load(spreads, 0, 0, width)
        # For each rating: the vector's covariance with it, and that over the rating's variance.
        covariances, gains = np.empty((few, width), np.float32), np.empty((few, width), np.float32)
        for row in range(len(vectors)):
            first, count = np.uint64(starts[row]), np.uint64(starts[row + 1] - starts[row])
            if not 0 < count <= few:
                continue
            vector = GAIN * load(prior.means, row, 0, width)
            vector += JITTER * spread * load(noise, row, 0, width)
            for place in range(count):
                rating, partner = ratings[first + place], partners[first + place]
                other = load(others, partner, 0, width) * factors_only + one_for_bias
                covariance = spread * spread * other
                for earlier in range(place):
                    explained = dot(load(covariances, earlier, 0, width), other)
                    covariance -= explained * load(gains, earlier, 0, width)
                variance = np.float32(1) / weights[rating]
                gain = covariance / (max(dot(covariance, other), np.float32(0)) + variance)
                target = GAIN * (targets[rating] - others[partner, 0])
                target += JITTER * np.sqrt(variance) * noise[row, np.uint64(width) + place]
                vector += (target - dot(vector, other)) * gain
                store(covariances, place, 0, covariance)
                store(gains, place, 0, gain)
            store(vectors, row, 0, vector - OVERSHOOT * load(vectors, row, 0, width))

    return draw_from_few


@cache
def _many_ratings_sampler(width: int) -> Callable[..., None]:
    @kernel
    def draw_from_many(
        groups: Groups, observed: Observations, prior: Prior, noise: Floats, vectors: Floats
    ) -> None:
        """Set up the normal equations, and add the noise midway through solving them."""
        starts, ratings, partners = groups.starts.astype(np.int64), groups.ratings, groups.partners
        others, targets, weights = observed
        means, precisions = prior
        size, few, masks = len(precisions), noise.shape[1] - width, _bias_masks(width)
        factors_only, one_for_bias = load(masks, 0, 0, width), load(masks, 1, 0, width)
        system = np.zeros((width, width), np.float32)
        plain = np.empty((_BLOCK, width), np.float32)
        weighted = np.empty((_BLOCK, width), np.float32)
        right, solution = np.zeros((1, width), np.float32), np.zeros((1, width), np.float32)
        for row in range(len(vectors)):
            first, last = starts[row], starts[row + 1]
            if last - first <= few:
                continue
            for column in range(size):
                store(system, column, 0, zeros(width))
                system[column, column] = precisions[column]
            pull = zeros(width)
            for start in range(first, last, _BLOCK):
                count = min(_BLOCK, last - start)
                for place in range(count):
                    entry = np.uint64(start + place)
                    rating, partner = ratings[entry], partners[entry]
                    other = load(others, partner, 0, width) * factors_only + one_for_bias
                    store(plain, place, 0, other)
                    other = other * weights[rating]
                    store(weighted, place, 0, other)
                    pull += (targets[rating] - others[partner, 0]) * other
                _add_products(weighted, plain, count, size, system)
            store(right, 0, 0, pull)
            for column in range(size):
                right[0, column] = GAIN * (
                    right[0, column] + precisions[column] * means[row, column]
                )
                system[column, column] *= _DIAGONAL_MARGIN
            # Elimination leaves U, with system = U' D^-1 U for the diagonal D of U.
            for column in range(np.uint64(size)):
                # No pivot lies below the prior's precision, unless by rounding.
                pivot, value = max(system[column, column], precisions[column]), right[0, column]
                scaled = load(system, column, 0, width) * (np.float32(1) / pivot)
                for later in range(column + np.uint64(1), np.uint64(size)):
                    reduced = load(system, later, 0, width) - system[column, later] * scaled
                    store(system, later, 0, reduced)
                store(system, column, 0, scaled)
                store(right, 0, 0, load(right, 0, 0, width) - value * scaled)
                solution[0, column] = (value + JITTER * np.sqrt(pivot) * noise[row, column]) / pivot
            for column in range(size - 1, 0, -1):
                solved = solution[0, np.uint64(column)]
                for earlier in range(np.uint64(column)):
                    solution[0, earlier] -= system[earlier, np.uint64(column)] * solved
            vector = load(solution, 0, 0, width)
            store(vectors, row, 0, vector - OVERSHOOT * load(vectors, row, 0, width))

    return draw_from_many


@inline
def _add_products(left: Floats, right: Floats, count: int, size: int, total: Floats) -> None:
    """Add `left[:count].T @ right[:count]` to the upper triangle of the first `size` rows."""
    for column in range(0, size, STRIP):
        for row in range(0, min(size, column + STRIP), 4):
            sum1 = sum2 = sum3 = sum4 = zeros(STRIP)
            for place in range(np.uint64(count)):
                line = load(right, place, column, STRIP)
                sum1 += left[place, np.uint64(row)] * line
                sum2 += left[place, np.uint64(row + 1)] * line
                sum3 += left[place, np.uint64(row + 2)] * line
                sum4 += left[place, np.uint64(row + 3)] * line
            store(total, row, column, load(total, row, column, STRIP) + sum1)
            store(total, row + 1, column, load(total, row + 1, column, STRIP) + sum2)
            store(total, row + 2, column, load(total, row + 2, column, STRIP) + sum3)
            store(total, row + 3, column, load(total, row + 3, column, STRIP) + sum4)


@inline
def _normal(value: float) -> tuple[float, float]:
    """The share of the standard normal distribution below `value`, and its density there."""
    place = (min(max(value, -_REACH), _REACH) + _REACH) * _STEPS_PER_UNIT
    step = np.uint32(place)
    rise = _TABLE[step + 1] - _TABLE[step]
    return _TABLE[step] + (place - step) * rise, rise * _STEPS_PER_UNIT


@kernel
def truncate_uniforms(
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
