"""The frequentist model's kernels and back-off against slow versions."""

import numpy as np
import pytest

from likemind._core.sparse import Sparse
from likemind.models.frequentist.counting import KeyedRows, extrapolate, smoothed
from likemind.models.frequentist.mixture import _PENALTY, ContextTables, _ridge, distinct_situations

RANDOM = np.random.default_rng(0)


def shares(*shape):
    return RANDOM.dirichlet(np.ones(shape[-1]), shape[:-1]).astype(np.float32)


@pytest.mark.parametrize(("count", "width"), [(60, 3), (70_000, 35)])
def test_a_step_of_em(count, width):
    user, item = (
        np.sort(RANDOM.integers(9, size=count, dtype="i4")),
        RANDOM.integers(7, size=count, dtype="i4"),
    )
    keys, weights = RANDOM.integers(-1, 4, count, dtype="i4"), RANDOM.random(count, "f4")
    groups, categories, cells, priors = (
        shares(9, 2),
        shares(7, width),
        shares(4, 2, width),
        shares(9, 2),
    )
    joint = cells[keys] * groups[user][:, :, None] * categories[item][:, None]
    joint = joint / joint.sum(axis=(1, 2), keepdims=True) * (weights * (keys >= 0))[:, None, None]
    by_key, by_user, by_item = (
        np.zeros(cells.shape),
        priors.astype(float),
        np.zeros(categories.shape),
    )
    np.add.at(by_key, keys, joint)
    np.add.at(by_user, user, joint.sum(axis=2))
    np.add.at(by_item, item, joint.sum(axis=1))

    rows = Sparse.from_sorted(user, item, weights, (9, 7))
    found = KeyedRows(rows, keys, cells.shape).expected_counts(cells, groups, categories, priors)
    assert found.cells == pytest.approx(by_key, rel=1e-3)
    assert found.categories == pytest.approx(by_item, rel=1e-3)
    assert found.groups == pytest.approx(by_user / by_user.sum(axis=1, keepdims=True), rel=1e-3)


def test_a_leap_stretches_the_step_and_repeats_the_move():
    start, result, before = shares(3, 5, 4)
    step, move = ((result / each).clip(0.25, 4) - 1 for each in (start, before))
    expected = result * (1 + 0.3 * step) * (1 + 0.8 * move)
    extrapolate(start, result, before, 0.3, 0.8)
    assert start == pytest.approx(expected / expected.sum(axis=1, keepdims=True), rel=1e-4)


def test_smoothing_follows_its_formula():
    counts, prior, strength = RANDOM.poisson(2, (3, 4, 5)).astype("f4"), shares(3, 4, 5), 2
    expected = prior.astype(float)
    for cells in [
        np.s_[:, :],
        *(np.s_[g : g + 1, :] for g in range(3)),
        *(np.s_[:, c : c + 1] for c in range(4)),
    ]:
        slack = strength * expected[cells].mean(axis=(0, 1))
        due = (counts[cells].sum(axis=2, keepdims=True) * expected[cells]).sum(axis=(0, 1))
        expected[cells] *= (counts[cells].sum(axis=(0, 1)) + slack) / (due + slack)
        expected /= expected.sum(axis=2, keepdims=True)
    expected = (counts + strength * expected) / (counts.sum(axis=2, keepdims=True) + strength)
    assert smoothed(counts, prior, strength) == pytest.approx(expected, rel=1e-4)


def test_an_empty_cell_follows_its_group():
    counts = np.array([[[90, 10], [0, 0]], [[10, 90], [10, 90]]], np.float32)
    table = smoothed(counts, np.array([0.5, 0.5], np.float32), 1)
    assert table[0, 1] == pytest.approx([0.9, 0.1], abs=0.02)


def test_factors_multiply_unless_their_combination_has_a_table():
    plain, (first, second, both) = shares(2, 2, 3), shares(3, 2, 2, 3)
    situations = np.array([[0, -1], [-1, 0], [1, 0]], np.int32)
    tables = ContextTables(plain, situations, np.stack([first, second, both]))
    product = first * second / plain
    for situation, expected in [
        ([0, 0], product / product.sum(axis=2, keepdims=True)),
        ([1, 0], both),
        ([7, 0], second),
        ([7, -1], plain),
    ]:
        assert tables.table(np.array(situation)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("values", [3, 10**6])
def test_distinct_situations(values):
    context = RANDOM.integers(-1, values, (200, 6), dtype="i4")
    situations, positions = distinct_situations(context)
    assert np.array_equal(situations, np.unique(context, axis=0))
    assert np.array_equal(situations[positions], context)


def test_ridge_regression():
    from scipy.sparse import csr_array

    features, targets = RANDOM.random((40, 6)) * (RANDOM.random((40, 6)) < 0.5), shares(40, 3)
    expected = np.linalg.solve(features.T @ features + _PENALTY * np.eye(6), features.T @ targets)
    assert _ridge(Sparse.from_scipy(csr_array(features)), targets) == pytest.approx(
        expected, abs=1e-4
    )
