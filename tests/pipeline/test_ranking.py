import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_array, random_array

from likemind._core.sparse import Sparse
from likemind.kernels.lists.dots import ItemVectors
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.ranking import ItemFilter
from likemind.kernels.lists.scores import dense_scores, write_top

SCORES = st.sampled_from([0.0, -0.0, 1.0, 2.5, -1.0, -3.0, 2.0**-100, np.nan, -np.inf])
SHAPES = st.tuples(st.integers(1, 4), st.integers(1, 150))


def assert_lists_equal_a_full_sort(scores, length, seed=0, allowed_share=0.9):
    table, random = dense_scores(scores), np.random.default_rng(seed)
    excluded = random.random(table.shape) < 0.2
    allowed = random.random(table.shape[1]) < allowed_share
    by_rank = random.permutation(table.shape[1]).astype(np.int32)
    tie_rank = np.argsort(by_rank).astype(np.int32)
    rules = ItemFilter(Sparse.from_scipy(csr_array(excluded)), allowed, tie_rank, by_rank)
    items = np.empty((len(table), length), np.int32)
    listed = np.empty(items.shape, np.float32)
    write_top(scores, rules, items, listed)
    for row, line in enumerate(table):
        eligible = np.flatnonzero(allowed & ~excluded[row] & np.isfinite(line))
        best = eligible[np.lexsort([tie_rank[eligible], -line[eligible]])][:length]
        assert items[row].tolist() == [*best, *[-1] * length][:length]
        assert listed[row, : len(best)].tolist() == line[best].tolist()


@given(arrays(np.float32, SHAPES, elements=SCORES), st.integers(1, 20), st.integers(0, 99))
def test_lists_from_a_table(table, length, seed):
    rows, columns = np.indices(table.shape, np.int32).reshape(2, -1)
    for scores in (table, Sparse.from_sorted(rows, columns, table.ravel(), table.shape)):
        assert_lists_equal_a_full_sort(scores, length, seed)


@pytest.mark.parametrize("density", [0.002, 0.015, 0.3])
def test_lists_from_a_sparse_product(density):
    def matrix(seed):
        values = random_array((300, 300), density=density, rng=seed)
        values.data = np.round(values.data * 4 - 1.5)  # ties, zeros and negative scores
        return Sparse.from_scipy(values)

    assert_lists_equal_a_full_sort(SparseProduct(matrix(0), matrix(1)), 5)


@pytest.mark.parametrize("allowed_share", [1, 0.01])
@pytest.mark.parametrize("with_offsets", [False, True])
@pytest.mark.parametrize("factors", [1, 2, 40])
def test_lists_from_dot_products(factors, with_offsets, allowed_share):
    """With few factors the bound is tight, so a search that stopped too soon would show."""
    random = np.random.default_rng(factors)
    lengths = random.lognormal(size=(1500, 1))
    vectors = np.round(random.normal(size=(1500, factors)) * lengths + 2, 1).astype(np.float32)
    offsets = random.normal(0, 4, 1500).astype(np.float32) if with_offsets else None
    users = random.normal(size=(70, factors)).astype(np.float32)
    users[3], users[5] = np.nan, 0
    scores = ItemVectors(vectors, factors, offsets).dots(users)
    expected = np.nan_to_num(users @ vectors.T + (offsets if with_offsets else 0), nan=-np.inf)
    assert np.allclose(scores.table(), expected, atol=1e-3)
    for length in (1, 10, 400):
        assert_lists_equal_a_full_sort(scores, length, allowed_share=allowed_share)
