import numpy as np
import pytest
from scipy.sparse import random_array

from likemind._core.dense import (
    aligned_zeros,
    dot_rows,
    padded_zeros,
    product,
    spread_columns,
    sum_rows,
)
from likemind._core.sparse import Sparse


def padded(values):
    table = padded_zeros(*values.shape, values.dtype)
    table[:, : values.shape[1]] = values
    return table


@pytest.mark.parametrize(
    ("height", "depth", "width"), [(0, 3, 5), (1, 1, 1), (7, 20, 64), (9, 5, 201)]
)
def test_a_product_matches_numpy_and_no_row_depends_on_its_batch(height, depth, width):
    random = np.random.default_rng(0)
    left = random.normal(size=(height, depth)).astype(np.float32)
    right = random.normal(size=(depth, width)).astype(np.float32)
    whole = product(left, padded(right), width)
    assert np.allclose(whole, left @ right, atol=1e-5)
    for row in range(height):
        assert np.array_equal(product(left[row : row + 1], padded(right), width)[0], whole[row])


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
@pytest.mark.parametrize("size", [3, 128, 300])
def test_summed_rows_match_numpy(dtype, size):
    random = np.random.default_rng(0)
    left = random_array((20, size), density=0.2, rng=random)
    right = random.integers(-9, 9, (size, size)).astype(dtype)
    scales = random.random((1, size), np.float32)
    sums = sum_rows(Sparse.from_scipy(left), padded(right), padded(scales))
    assert np.allclose(sums, left @ right * scales, atol=1e-4)


@pytest.mark.parametrize(("height", "others"), [(0, 4), (1, 1), (16, 128), (37, 300)])
def test_dots_with_sparse_rows_match_numpy(height, others):
    random = np.random.default_rng(0)
    left, right = (
        random.random((height, 9), np.float32),
        random_array((others, 9), density=0.3, rng=random),
    )
    assert np.allclose(dot_rows(left, Sparse.from_scipy(right)), left @ right.T, atol=1e-5)


def test_spread_columns_leaves_the_others_without_a_score():
    wider = spread_columns(np.array([[1, 0]], np.float32), np.array([1, 3], np.int32), 4)
    assert wider.tolist() == [[-np.inf, 1, -np.inf, 0]]


def test_tables_start_on_a_cache_line():
    assert {aligned_zeros(height, 16).ctypes.data % 64 for height in range(1, 9)} == {0}
