"""Each draw against the normal distribution that it should come from."""

import numpy as np
import pytest
from scipy import sparse, stats

from likemind._core.sparse import Sparse
from likemind.models.bayesian_fm import kernels
from likemind.models.bayesian_fm.kernels import (
    Groups,
    Observations,
    Prior,
    draw_vectors,
    noise_width,
    truncate_uniforms,
)
from likemind.models.factorization.biased_kernels import (
    add_loadings,
    add_rows,
    biased_zeros,
    pair_predictions,
)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def floats(values):
    return np.array(values, np.float32)


def table(random, height, factors):
    vectors = biased_zeros(height, factors)
    vectors[:, : factors + 1] = random.normal(size=(height, factors + 1))
    return vectors


def relaxed(old, mean, deviation):
    return mean + kernels.OVERSHOOT * (mean - old) + np.sqrt(1 - kernels.OVERSHOOT**2) * deviation


def test_normals_are_standard_and_independent():
    draws = kernels.normals(0, 40_001, 5)
    assert stats.kstest(draws.ravel(), "norm").statistic < 0.004
    assert np.allclose(np.cov(draws.T), np.eye(5), atol=0.02)
    assert abs(np.mean(draws * kernels.normals(1, 40_001, 5))) < 0.01


@pytest.mark.parametrize("factors", [1, 10, 15, 20])
@pytest.mark.parametrize("count", [1, 3, 8, 9, 16, 17, 300])
def test_vectors_come_from_their_conditional(random, factors, count):
    """A draw is linear in its noise, so unit noises give its covariance exactly."""
    size, ratings, partners = (
        factors + 1,
        random.permutation(count),
        random.integers(50, size=count),
    )
    others, means, old = (table(random, height, factors) for height in (50, 2, 2))
    targets, weights = floats(random.normal(size=count)), floats(random.uniform(0.5, 2, count))
    precisions = floats(random.uniform(1, 9, size))
    groups = Groups(*(np.array(each, np.uint32) for each in ([0, 0, count], ratings, partners)))

    def draw(noise):
        new, observed = old.copy(), Observations(others, targets, weights)
        draw_vectors(groups, observed, Prior(means, precisions), floats([noise] * 2), new)
        assert np.array_equal(new[0], old[0])
        assert not new[:, size:].any()
        return new[1, :size]

    inputs = others[partners, :size].astype(np.float64)
    wanted = targets[ratings] - inputs[:, 0]
    inputs[:, 0] = 1
    weighted = inputs.T * weights[ratings]
    covariance = np.linalg.inv(weighted @ inputs + np.diag(precisions))
    mean = covariance @ (weighted @ wanted + precisions * means[1, :size])
    units = np.eye(noise_width(old.shape[1]))
    centre = draw(0 * units[0])
    shifts = np.array([draw(unit) - centre for unit in units])
    assert np.allclose(centre, relaxed(old[1, :size], mean, 0), atol=1e-3)
    assert np.allclose(shifts.T @ shifts, (1 - kernels.OVERSHOOT**2) * covariance, atol=2e-5)


def test_loadings_are_drawn_one_after_another(random):
    features = sparse.random_array((6, 30), density=0.4, rng=random).toarray()
    features[2] = 0
    groups, ratios = np.array([0, 0, 0, 1, 1, 1], np.int32), floats(random.uniform(1, 3, (2, 32)))
    vectors, loadings, noise = (table(random, height, 20) for height in (30, 6, 6))
    expected = loadings.astype(np.float64)
    for feature in (0, 1, 3, 4, 5):
        values = features[feature]
        rest = vectors - features.T @ expected + np.outer(values, expected[feature])
        precision = values @ values + ratios[groups[feature]]
        mean, deviation = values @ rest / precision, 0.5 * noise[feature] / np.sqrt(precision)
        expected[feature] = relaxed(expected[feature], mean, deviation)

    rows = Sparse.from_scipy(sparse.csr_array(features))
    residuals = vectors.copy()
    add_loadings(rows.transposed(), -loadings, residuals)
    spreads = np.full((1, 32), 0.5, np.float32)
    squares = kernels.draw_loadings(rows, groups, ratios, spreads, noise, loadings, residuals)
    assert np.allclose(
        squares, [(expected[each] ** 2).sum(0) for each in ([0, 1], [3, 4, 5])], atol=1e-3
    )
    assert np.allclose(loadings, expected, atol=1e-4)
    assert np.allclose(residuals, vectors - features.T @ expected, atol=1e-4)


def test_offsets_and_then_their_scale(random):
    cells, precision, scale = random.integers(7, size=60).astype(np.uint32), 3.0, 0.5
    weights, targets = floats(random.uniform(0.5, 2, 60)), floats(random.normal(size=60))
    offsets, noise = floats(random.normal(size=7)), floats(random.normal(size=8))
    pulls, totals = np.bincount(cells, weights * targets), np.bincount(cells, weights)
    own = precision + scale**2 * totals
    values = relaxed(offsets / scale, scale * pulls / own, noise[:7] / np.sqrt(own))
    joint = 1 + values**2 @ totals
    expected = relaxed(scale, values @ pulls / joint, noise[7] / np.sqrt(joint))

    residuals = targets - offsets[cells]
    drawn = kernels.draw_offsets(cells, weights, precision, scale, noise, offsets, residuals)
    assert drawn == pytest.approx(expected, rel=1e-4)
    assert np.allclose(offsets, expected * values, atol=1e-4)
    assert np.allclose(residuals, targets - offsets[cells], atol=1e-5)


def test_weighted_squares(random):
    users, items = random.integers(4, size=(2, 50)).astype(np.uint32)
    by_item, residuals = floats(random.uniform(1, 2, 4)), floats(random.normal(size=50))
    squares = kernels.weighted_squares(residuals, users, 5, items, by_item)
    assert np.allclose(squares, np.bincount(users, by_item[items] * residuals**2, 5), rtol=0.01)


def test_shares_fall_in_their_interval_and_slopes_match_the_likelihood(random):
    bounds, levels = np.array([-np.inf, -1, 0.2, 1, np.inf]), random.integers(4, size=200)
    means, weights = floats(random.normal(0, 0.5, 200)), floats(random.uniform(0.5, 2, 200))

    def below(bounds):
        return [stats.norm.cdf(bounds[levels + side], means, weights**-0.5) for side in (0, 1)]

    def log_likelihood(bounds):
        low, high = below(bounds)
        return np.log(high - low).sum()

    uniforms = random.random(200)
    shares, (low, high) = uniforms.copy(), below(bounds)
    slopes, _ = truncate_uniforms(means, weights, levels.astype(np.uint32), bounds, shares)
    assert np.allclose(shares, low + (high - low) * uniforms, atol=1e-5)
    for cut in (1, 2, 3):
        rise = log_likelihood(bounds + 1e-5 * (np.arange(5) == cut)) - log_likelihood(bounds)
        assert slopes[cut] == pytest.approx(rise / 1e-5, abs=0.1)


def test_pair_predictions(random):
    left, right = table(random, 9, 20), table(random, 9, 20)
    rows, columns = random.integers(9, size=(2, 40), dtype=np.int32)
    expected = left[rows, 0] + right[columns, 0] + (left[rows] * right[columns])[:, 1:].sum(axis=1)
    assert np.allclose(pair_predictions(left, rows, right, columns), expected, atol=1e-4)


def test_add_rows():
    scores, rows = np.ones((3, 2), np.float32), np.array([1, -1, 0], np.int32)
    add_rows(Sparse.from_scipy(sparse.csr_array([[1, 0], [2, 3]])), rows, 10.0, scores)
    assert scores.tolist() == [[21, 31], [1, 1], [11, 1]]
