import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

from likemind._core.pool import threads
from likemind._core.sparse import Sparse
from likemind.models.linear.gram import (
    in_16_bits,
    lower_gram,
    mirror,
    negated_inverse,
    orthogonal_rows,
    quadratic_forms,
)


def gram_of(size):
    matrix = random_array((size, 90), density=0.1, rng=0)
    vectors = Sparse.from_scipy(matrix)
    return vectors, lower_gram(vectors, vectors.transposed()), (matrix @ matrix.T).toarray()


@pytest.mark.parametrize("size", [1, 70, 192, 450])
def test_the_inverse_matches_numpy_and_is_the_same_on_any_threads(size):
    inverses = []
    for count in (1, 2):
        with threads(count):
            _, table, expected = gram_of(size)
            assert np.allclose(table[:, :size], np.tril(expected), atol=1e-5)
            table[np.diag_indices(size)] += 2
            negated_inverse(table, positive=size)
            inverses.append(table[:, :size])
    assert np.array_equal(*inverses)
    assert np.allclose(-inverses[0], np.linalg.inv(expected + 2 * np.eye(size)), atol=1e-5)


def test_sixteen_bits_keep_each_column_to_half_a_step():
    _, table, expected = gram_of(200)
    mirror(table)
    shorts, scales = in_16_bits(table)
    errors = np.abs((shorts * scales)[:, :200] - expected)
    assert (errors <= expected.max(axis=0) / 60_000 + 1e-30).all()


def test_quadratic_forms_match_numpy():
    vectors, table, expected = gram_of(90)
    mirror(table)
    rows = vectors.to_scipy().toarray()
    forms = np.einsum("ri,ij,rj->r", rows, expected, rows)
    assert np.allclose(quadratic_forms(vectors, table), forms, rtol=1e-5)


@pytest.mark.parametrize("positive", [0, 100, 250])
def test_the_inverse_of_a_matrix_with_a_negative_block(positive):
    _, table, matrix = gram_of(450)
    matrix += 2 * np.eye(450)
    matrix[positive:, positive:] *= -1
    table[:, :450] = np.tril(matrix)
    negated_inverse(table, positive)
    assert np.allclose(-table[:, :450], np.linalg.inv(matrix), atol=1e-4)


def test_orthogonal_rows_are_taken_greedily():
    rows = csr_array(np.array([[1, 1, 0, 1], [0, 1, 1, 1], [1, 0, 0, 1], [0, 0, 0, 1]]))
    ignored = np.array([False, False, False, True])
    for order, expected in (([0, 1, 2, 3], [0, 3]), ([3, 2, 1, 0], [1, 2, 3])):
        chosen = orthogonal_rows(Sparse.from_scipy(rows), np.array(order), ignored)
        assert np.flatnonzero(chosen).tolist() == expected
