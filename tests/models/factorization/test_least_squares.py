import numpy as np
from scipy.sparse import random_array

from likemind._core.sparse import Sparse
from likemind.models.factorization.least_squares import solver


def test_enough_steps_solve_each_system_from_any_start():
    random = np.random.default_rng(0)
    weights = Sparse.from_scipy(random_array((30, 50), density=0.3, rng=random))
    weights = weights.take(np.array([*range(29), -1], np.int32))
    targets = random.normal(size=len(weights.data)).astype(np.float32)
    others, vectors = (random.normal(size=(count, 16)).astype(np.float32) for count in (50, 30))
    diagonals, penalties = random.random((2, 16), np.float32), 1 + random.random(30, np.float32)
    solver(16)(weights, targets, others, diagonals, penalties, 100, vectors)
    for row, vector in enumerate(vectors):
        columns, values = weights.row(row)
        chosen = others[columns].astype(np.float64)
        system = (chosen.T * values) @ chosen + np.diag(
            diagonals[0] + penalties[row] * diagonals[1]
        )
        side = weights.with_values(targets).row(row)[1] @ chosen
        assert np.allclose(vector, np.linalg.solve(system, side), atol=1e-3)
