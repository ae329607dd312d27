"""EASE (Steck 2019): the regression of each item on all the others, in closed form.

w(j, i) = -P(j, i) / P(i, i), where P is the inverse of X' diag(a) X + diag(l)
s(u, i) = the sum over j in H(u) of x(u, j) * w(j, i), before any discount

`likemind.models.regression` defines the users' weights a, the items' penalties l and the discount.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from likemind.kernels.arrays import Floats
from likemind.kernels.dense import product, sum_rows
from likemind.kernels.gram import in_16_bits, lower_gram, negated_inverse, quadratic_forms
from likemind.kernels.pool import map_chunks
from likemind.kernels.products import sparse_scores
from likemind.kernels.sparse import Sparse
from likemind.models.regression import Problem, RegressionModel, RegressionSettings
from likemind.support.errors import LikemindError

_WEIGHTS_PER_ITEM, _BYTES_PER_WEIGHT = 300, 32
_SMALLEST_SHARE = 0.005  # of the largest weight that leads to the same item
_SCORES_PER_BATCH = 1 << 23
_ITEMS_PER_CHUNK = 512
_TOO_LITTLE_PENALTY = "The regularization of ease is too small for this data. Raise it."


class DenseWeights(NamedTuple):
    """w(j, i) = shorts[j, i] * scales[0, i]. Sixteen bits halve the size and the time to score."""

    shorts: np.ndarray
    scales: Floats


@dataclass(frozen=True, eq=False)
class UserInverse:
    """The exact weights by Woodbury's identity, for data with fewer users than items.

    With R = diag(l)^1/2, Z = diag(a)^1/2 X / R and K = -(Z Z' + I)^-1, R P R is I + Z' K Z.
    """

    by_item: Sparse  # Z'
    inverse: Floats  # K
    diagonal: Floats  # of R P R
    roots: Floats
    scales: Floats  # -R / diagonal, with the discounts

    @staticmethod
    def solve(problem: Problem) -> "UserInverse":
        roots, by_item = np.sqrt(problem.penalties), problem.by_item
        by_item = by_item.with_values(by_item.values / np.repeat(roots, by_item.lengths()))
        inverse = _negated_inverse(by_item.transposed(), by_item, 1.0)
        forms = map_chunks(partial(quadratic_forms, by_item, inverse), len(roots), _ITEMS_PER_CHUNK)
        diagonal = 1 + np.concatenate(forms)
        if not (diagonal > 1e-5).all():
            raise LikemindError(_TOO_LITTLE_PENALTY)
        scales = np.array(-roots / diagonal * problem.discounts, np.float32)
        return UserInverse(by_item, inverse, diagonal, roots, scales)

    @cached_property
    def _matrix(self) -> Any:
        return self.by_item.to_scipy()

    def scores(self, histories: Sparse) -> Floats:
        own = histories.with_values(histories.values / self.roots[histories.columns])
        overlaps = (own.to_scipy() @ self._matrix).toarray()
        sums = (self._matrix @ product(overlaps, self.inverse, len(self.inverse)).T).T
        # An item has no weight on itself.
        sums[own.entry_rows(), own.columns] += own.values * (1 - self.diagonal[own.columns])
        scores: Floats = np.multiply(sums, self.scales, order="C")
        return scores


class EASE(RegressionModel):
    """A weight for each pair of items, from one linear regression in closed form."""

    name = "ease"
    settings: RegressionSettings
    # One of the three is set.
    dense_weights: DenseWeights | None
    user_inverse: UserInverse | None
    sparse_weights: Sparse | None

    def learn_from(self, histories: Sparse) -> None:
        self.dense_weights = self.user_inverse = self.sparse_weights = None
        problem = self.problem(histories)
        users, items, limit = problem.by_user.height, histories.width, self.settings.max_size
        if users <= limit and (2 * users < items or items > limit):
            self.require_room(4 * users**2)
            self.user_inverse = UserInverse.solve(problem)
        elif items <= limit:
            self.require_room(6 * items**2)
            self.dense_weights = _dense_weights(problem)
        else:
            self.require_room(_BYTES_PER_WEIGHT * _WEIGHTS_PER_ITEM * items)
            self.sparse_weights = self.solve_in_groups(problem, _largest_weights)

    def score_histories(self, histories: Sparse) -> Floats | Sparse:
        if self.dense_weights is not None:
            return sum_rows(histories, *self.dense_weights)
        if self.user_inverse is not None:
            return self.user_inverse.scores(histories)
        assert self.sparse_weights is not None
        return sparse_scores(histories, self.sparse_weights)

    @property
    def batch_size(self) -> int:
        """Large batches read the weights less often."""
        return min(max(_SCORES_PER_BATCH // len(self.data.items), 32), 512)


def _negated_inverse(vectors: Sparse, transposed: Sparse, penalties: Floats | float) -> Floats:
    """Of the vectors' Gram matrix, with the penalties on its diagonal."""
    table = lower_gram(vectors, transposed)
    table[np.diag_indices(len(table))] += penalties
    try:
        negated_inverse(table)
    except np.linalg.LinAlgError:
        raise LikemindError(_TOO_LITTLE_PENALTY) from None
    return table


def _unscaled_weights(problem: Problem) -> tuple[Floats, Floats]:
    """A symmetric table, and what to multiply its entries for each item by."""
    table = _negated_inverse(problem.by_item, problem.by_user, problem.penalties)
    scales = problem.discounts / -table.diagonal()
    table[np.diag_indices(len(table))] = 0
    return table, scales


def _dense_weights(problem: Problem) -> DenseWeights:
    table, scales = _unscaled_weights(problem)
    shorts, units = in_16_bits(table)
    units[0, : len(table)] *= scales
    return DenseWeights(shorts, units)


def _largest_weights(problem: Problem, count: int) -> Sparse:
    from scipy.sparse import csr_array

    table, scales = _unscaled_weights(problem)
    weights = table[:count, : len(table)] * scales[:count, None]
    sizes = np.abs(weights)
    floors = sizes.max(axis=1) * _SMALLEST_SHARE
    if len(table) > _WEIGHTS_PER_ITEM:
        floors = np.maximum(floors, np.partition(sizes, -_WEIGHTS_PER_ITEM)[:, -_WEIGHTS_PER_ITEM])
    weights[sizes < floors[:, None]] = 0
    return Sparse.from_scipy(csr_array(weights))
