"""Distances, centres and memberships against their dense definitions."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from likemind._core.sparse import Sparse
from likemind.neighbours.clustering.measures import Block, View
from likemind.neighbours.clustering.methods import Centres, find_centres

RANDOM = np.random.default_rng(0)
STORED = RANDOM.random((50, 12)) < 0.6
STORED[:, 0] = True
VALUES = np.where(STORED, RANDOM.normal(0.5, 2, STORED.shape), 0)
VECTORS = Sparse.from_scipy(csr_array(VALUES))
WEIGHTS = RANDOM.dirichlet(np.full(35, 0.3), 50).astype(np.float32)
CENTRES = RANDOM.normal(size=(12, 35)).astype(np.float32)
CASES = [("euclidean", True), ("manhattan", True), ("rmse", False), ("mae", False)]


def losses(measure, complete, centres):
    """Rows x columns x clusters."""
    differences = np.abs(VALUES[:, :, None] - centres) ** (
        2 if measure in ("euclidean", "rmse") else 1
    )
    return differences if complete else differences * STORED[:, :, None]


@pytest.mark.parametrize(("measure", "complete"), CASES)
def test_distances(measure, complete):
    expected = losses(measure, complete, CENTRES).sum(axis=1)
    assert Block(VECTORS, measure, complete).distances(CENTRES) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("measure", "complete"), CASES)
def test_no_other_centre_has_a_smaller_weighted_loss(measure, complete):
    prior = 1e-3 / 50 if complete else 2 / STORED.sum(axis=0)[None, :, None]

    def total(centres):
        return (losses(measure, complete, centres) * (WEIGHTS[:, None] + prior)).sum(axis=0)

    centres = Block(VECTORS, measure, complete).centres(WEIGHTS)
    rivals = [centres + 0.01, centres - 0.01, *(row[:, None] for row in VALUES)]
    assert all((total(centres) <= total(rival) + 1e-5).all() for rival in rivals)


def test_the_cosine_has_the_mean_direction_as_its_centre():
    unit = VALUES / np.linalg.norm(VALUES, axis=1, keepdims=True)
    directions = unit.T @ WEIGHTS / np.linalg.norm(unit.T @ WEIGHTS, axis=0)
    block = Block(VECTORS, "cosine")
    centres = block.centres(WEIGHTS)
    assert centres == pytest.approx(directions, abs=2e-3)
    assert block.distances(centres) == pytest.approx(2 - 2 * unit @ centres, abs=1e-5)


def seen_through(measure, reading):
    view = View.fit(measure, None, reading, VECTORS.transposed())
    return view.blocks(VECTORS, None)[0].vectors.to_scipy().toarray()


def test_sparse_rows_keep_the_distances_of_rows_filled_with_their_mean():
    filled = np.where(STORED, VALUES, VALUES.mean(axis=1, where=STORED, keepdims=True))
    rows = seen_through("euclidean", "mean")
    expected = np.linalg.norm(filled - filled[0], axis=1)
    assert np.linalg.norm(rows - rows[0], axis=1) == pytest.approx(expected, abs=1e-4)


def test_the_adjusted_cosine_takes_off_the_other_sides_means():
    expected = (VALUES - VALUES.mean(axis=0, where=STORED)) * STORED
    assert seen_through("adjusted-cosine", "zero") == pytest.approx(expected, abs=1e-5)


def test_memberships_follow_their_formulas():
    distances, shares = (
        np.array([[1, 2, 4], [9, 9, 9]], np.float32),
        np.array([0.5, 0.3, 0.2], "f4"),
    )
    for method, softness, weights in [
        ("k-means", 1, np.array([1, 0, 0])),
        ("c-means", 1.5, distances[0] ** -2),
        ("em", 2, shares * np.exp(-distances[0] / 2)),
    ]:
        found = Centres(method, (), (), shares, softness).memberships(
            distances, np.array([True, False])
        )
        assert found == pytest.approx(np.array([weights / weights.sum(), shares]), abs=1e-5)


def test_k_means_ends_with_each_row_at_the_nearest_mean():
    centres, memberships = find_centres([Block(VECTORS, "euclidean")], 4)
    means = VALUES.T @ memberships / memberships.sum(axis=0)
    assert centres.tables[0] == pytest.approx(means, abs=2e-3)
    nearest = losses("euclidean", True, means).sum(axis=1).argmin(axis=1)
    assert np.array_equal(nearest, memberships.argmax(axis=1))


def test_balanced_blocks_ignore_the_unit_of_either():
    other = Sparse.from_scipy(csr_array(np.random.default_rng(1).normal(size=(50, 3))))
    results = [
        find_centres([Block(VECTORS, "euclidean"), Block(each, "euclidean")], 4)[1]
        for each in (other, other.with_values(other.data * 1024))
    ]
    assert np.array_equal(*results)
