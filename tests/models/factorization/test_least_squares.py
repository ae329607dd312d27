import numpy as np
from scipy.sparse import random_array

import likemind as lm
from likemind._core.sparse import Sparse
from likemind.models.factorization import ials
from likemind.models.factorization.least_squares import Effort, solver


def test_enough_steps_solve_each_system_from_any_start():
    random = np.random.default_rng(0)
    weights = Sparse.from_scipy(random_array((30, 50), density=0.3, rng=random))
    weights = weights.take(np.array([*range(29), -1], np.int32))
    targets = random.normal(size=len(weights.data)).astype(np.float32)
    others, vectors = (random.normal(size=(count, 16)).astype(np.float32) for count in (50, 30))
    diagonals, penalties = random.random((2, 16), np.float32), 1 + random.random(30, np.float32)
    solver(16)(weights, targets, others, diagonals, penalties, Effort(100), vectors)
    for row, vector in enumerate(vectors):
        columns, values = weights.row(row)
        chosen = others[columns].astype(np.float64)
        system = (chosen.T * values) @ chosen + np.diag(
            diagonals[0] + penalties[row] * diagonals[1]
        )
        side = weights.with_values(targets).row(row)[1] @ chosen
        assert np.allclose(vector, np.linalg.solve(system, side), atol=1e-3)


def test_short_cuts_in_training_reach_as_low_a_loss_as_full_steps(monkeypatch):
    data = lm.load("demo:rows=20000")

    def loss():
        model = lm.IALS(factors=16, confidence=20).fit(data)
        histories = model.training_histories()
        weights, items = model._confidences(histories), model.item_vectors
        users = model.user_vectors(histories)
        scores = users.astype(np.float64) @ items.T
        misses = weights.data @ (1 - scores[weights.entry_rows(), weights.indices]) ** 2
        user_sizes = ials._weights(weights) @ np.square(users).sum(1)
        item_sizes = ials._weights(weights.transposed()) @ np.square(items).sum(1)
        sizes = user_sizes + item_sizes * len(items) / len(users)
        return np.square(scores).sum() + misses + model.user_penalty * sizes

    quick = loss()
    monkeypatch.setattr(ials, "_TRAINING", Effort(50))
    assert quick < 1.0005 * loss()
