"""The draw of a user's or an item's vector given its ratings, for the sampler of `gibbs.py`."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Floats, Indices
from likemind._core.compiler import inline, kernel
from likemind._core.simd import dot, load, store, zeros
from likemind.models.bayesian_fm.gibbs_kernels import GAIN, JITTER, OVERSHOOT
from likemind.models.factorization.biased_kernels import LANES

_BLOCK = 128
# Keeps the systems solvable in 32 bits where the ratings have no noise at all.
_DIAGONAL_MARGIN = np.float32(1 + 1e-5)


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
    """The noise that `draw_vectors` takes for a row: one for each lane, then for a few ratings."""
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

        The corrections are a Kalman filter's. They cost ratings^2 steps, and not lanes^2.
        """
        starts, ratings, partners = groups
        others, targets, weights = observed
        few, masks = noise.shape[1] - width, _bias_masks(width)
        factors_only, one_for_bias = load(masks, 0, 0, width), load(masks, 1, 0, width)
        spreads = np.zeros((1, width), np.float32)
        for lane, precision in enumerate(prior.precisions):
            spreads[0, lane] = 1 / np.sqrt(precision)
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
            for lane in range(size):
                store(system, lane, 0, zeros(width))
                system[lane, lane] = precisions[lane]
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
            for lane in range(size):
                right[0, lane] = GAIN * (right[0, lane] + precisions[lane] * means[row, lane])
                system[lane, lane] *= _DIAGONAL_MARGIN
            # Elimination leaves U, with system = U' D^-1 U for the diagonal D of U.
            for lane in range(np.uint64(size)):
                # No pivot lies below the prior's precision, unless by rounding.
                pivot, value = max(system[lane, lane], precisions[lane]), right[0, lane]
                scaled = load(system, lane, 0, width) * (np.float32(1) / pivot)
                for later in range(lane + np.uint64(1), np.uint64(size)):
                    reduced = load(system, later, 0, width) - system[lane, later] * scaled
                    store(system, later, 0, reduced)
                store(system, lane, 0, scaled)
                store(right, 0, 0, load(right, 0, 0, width) - value * scaled)
                solution[0, lane] = (value + JITTER * np.sqrt(pivot) * noise[row, lane]) / pivot
            for lane in range(size - 1, 0, -1):
                solved = solution[0, np.uint64(lane)]
                for earlier in range(np.uint64(lane)):
                    solution[0, earlier] -= system[earlier, np.uint64(lane)] * solved
            vector = load(solution, 0, 0, width)
            store(vectors, row, 0, vector - OVERSHOOT * load(vectors, row, 0, width))

    return draw_from_many


@inline
def _add_products(left: Floats, right: Floats, count: int, size: int, total: Floats) -> None:
    """Add `left[:count].T @ right[:count]` to the upper triangle of the first `size` rows."""
    for column in range(0, size, LANES):
        for row in range(0, min(size, column + LANES), 4):
            sum1 = sum2 = sum3 = sum4 = zeros(LANES)
            for place in range(np.uint64(count)):
                line = load(right, place, column, LANES)
                sum1 += left[place, np.uint64(row)] * line
                sum2 += left[place, np.uint64(row + 1)] * line
                sum3 += left[place, np.uint64(row + 2)] * line
                sum4 += left[place, np.uint64(row + 3)] * line
            store(total, row, column, load(total, row, column, LANES) + sum1)
            store(total, row + 1, column, load(total, row + 1, column, LANES) + sum2)
            store(total, row + 2, column, load(total, row + 2, column, LANES) + sum3)
            store(total, row + 3, column, load(total, row + 3, column, LANES) + sum4)
