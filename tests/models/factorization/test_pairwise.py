import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from likemind._core.sparse import Sparse
from likemind.models.factorization.bpr_kernels import Descent, fold_in_kernel, training_kernel


def sparse(rows):
    return Sparse.from_scipy(csr_array(np.array(rows, np.float32)))


def vectors(count, seed):
    return np.random.default_rng(seed).normal(0, 0.3, (count, 16)).astype(np.float32)


def test_a_step_follows_the_gradient_and_stays_inside_its_part():
    part_of, members = np.array([0, 0, 1, 1], np.uint8), np.array([0, 1], np.int32)
    visits, stepped = sparse([[1, 0, 1, 0]]), 0
    for seed in range(20):
        before = user, items = vectors(1, 0), vectors(4, 1)
        after = user.copy(), items.copy()
        training_kernel(16)(
            visits, members[:1], part_of, 0, members, seed, Descent(0.1, 0.5), *after
        )
        if all(map(np.array_equal, before, after)):
            continue  # the user's own item was drawn as the other one
        stepped += 1
        pull, keep = 0.1 * expit(-user[0] @ (items[0] - items[1])), 1 / 1.05
        assert np.allclose(after[0], keep * user + pull * (items[0] - items[1]), atol=2e-4)
        assert np.allclose(after[1][:2], keep * items[:2] + pull * user * [[1], [-1]], atol=2e-4)
        assert np.array_equal(after[1][2:], items[2:])
    assert 4 < stepped < 16


def test_folding_in_nears_the_optimum_and_its_shares_add_up():
    items, weights = vectors(30, 0), np.array([5, 1, 2])
    gaps = items[:3, None].astype(np.float64) - items[None, 3:]

    def loss(vector):
        losses = np.logaddexp(0, -gaps @ vector).mean(axis=1)
        return np.average(losses, weights=weights) + 0.05 * vector @ vector / 2

    histories = sparse([[0] * 30, [*weights] + [0] * 27])
    found, shares = fold_in_kernel(16)(histories, items, Descent(0.02, 0.05), 20_000, 7)
    assert not found[0].any()
    assert np.allclose(found[1], minimize(loss, np.zeros(16)).x, atol=0.04)
    assert np.isclose(shares.sum(), found[1] @ items[7], atol=1e-4)


def test_a_history_is_folded_in_alike_alone_and_among_others():
    random, items = np.random.default_rng(0), vectors(30, 0)
    histories = sparse(random.integers(3, size=(19, 30)) * (np.arange(19) % 7 > 0)[:, None])
    together, _ = fold_in_kernel(16)(histories, items, Descent(0.08, 0.02), 500, -1)
    for row in range(19):
        alone, _ = fold_in_kernel(16)(
            histories.block(row, row + 1), items, Descent(0.08, 0.02), 500, -1
        )
        assert np.array_equal(alone[0], together[row])
