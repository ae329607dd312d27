import numpy as np
import pytest
from scipy.sparse import csr_array

from likemind._core.sparse import Sparse
from likemind.neighbours import index as index_module
from likemind.neighbours.cooccurrence import Bitsets, count_members, count_postings
from likemind.neighbours.cosine_kernels import Blocks, nearest_in_blocks
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.neighbours.measures import Measure
from likemind.neighbours.top_k_kernels import strongest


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


def binary_vectors(count):
    """Some have most features, and some have none."""
    random = np.random.default_rng(0)
    return random.random((count, 700)) < random.permutation(np.geomspace(1e-4, 1, count))[:, None]


@pytest.mark.parametrize("count", [300, 1000, 3000])
def test_bitsets_and_postings_together_count_the_shared_features(count):
    vectors = binary_vectors(count)
    bitsets = Bitsets.of(Sparse.from_scipy(csr_array(vectors.T)))
    assert len(bitsets.members) == {300: 0, 1000: 1000, 3000: 2048}[count]
    for length in (0, 1, 7, 8, 9, 255, 256, 700):
        features, counts = np.arange(length, dtype=np.uint32), np.zeros(count, np.int32)
        count_members(features, bitsets, counts)
        count_postings(features, bitsets.rest, counts)
        assert np.array_equal(counts, vectors[:, :length].sum(axis=1))


@pytest.mark.parametrize("least_work", [0, 2**62])
@pytest.mark.parametrize("measure", [Measure(shrinkage=2.0), Measure("jaccard")])
def test_nearest_is_exactly_the_top_of_the_whole_rows(measure, least_work, monkeypatch):
    monkeypatch.setattr(index_module, "_WORK_WORTH_BITSETS", least_work)
    vectors = Sparse.from_scipy(csr_array(binary_vectors(1500)))
    index, everyone = SimilarityIndex.build(vectors, measure), Targets.of_all(vectors)
    for k in (1, 100, 2000):
        found, expected = index.nearest(everyone, k), strongest(index.rows(everyone), k)
        assert (found.to_scipy() != expected.to_scipy()).nnz == 0
