import numpy as np
import pytest
from scipy.sparse import csr_array

from likemind._core.sparse import Sparse
from likemind.neighbours.cosine_kernels import Blocks, nearest_in_blocks


def search(targets, vectors, k):
    blocks = Blocks.of(Sparse.from_scipy(csr_array(vectors)))
    return nearest_in_blocks(Sparse.from_scipy(csr_array(targets)), blocks, k).to_scipy().toarray()


@pytest.mark.parametrize("k", [1, 7, 200, 5000])
def test_the_search_finds_the_largest_cosines(k):
    random = np.random.default_rng(0)
    vectors = random.random((3050, 40)) * (random.random((3050, 40)) < 1 / np.arange(2, 42))
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    cosines, found = units[:50] @ units[50:].T, search(vectors[:50], vectors[50:], k)
    assert np.allclose(found, cosines * (found > 0), atol=1e-5)
    assert np.allclose(np.sort(found)[:, -k:], np.sort(cosines)[:, -k:], atol=1e-5)
    assert np.count_nonzero(found, axis=1).max() <= k


def test_ties_go_to_the_first_vectors():
    vectors = np.tile([[1, 0, 1], [1, 1, 0], [0, 1, 1]], (400, 1))
    assert np.flatnonzero(search([[1, 0, 0]], vectors, 5)).tolist() == [0, 1, 3, 4, 6]


def test_vectors_without_features_have_no_neighbours():
    assert not search([[1, 0], [0, 0]], [[0, 0], [0, 0]], 3).any()
