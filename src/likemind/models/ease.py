"""EASE (Steck 2019): the regression of each item on all the others, in closed form.

w(j, i) = -P(j, i) / P(i, i), where P is the inverse of X' diag(a) X + diag(l)
s(u, i) = the sum over j in H(u) of x(u, j) * w(j, i)

`likemind.models.regression` defines the users' weights a and the items' penalties l.
"""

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

_WEIGHTS_PER_ITEM = 300
_SCORES_PER_BATCH = 1 << 21


class DenseWeights(NamedTuple):
    """w(j, i) = shorts[j, i] * scales[0, i]. Sixteen bits halve the size and the time to score."""

    shorts: np.ndarray
    scales: Floats


class UserInverse(NamedTuple):
    """P by Woodbury's identity, which is exact, and smaller where users are fewer than items.

    With Z = diag(a)^1/2 X diag(l)^-1/2 and K = -(Z Z' + I)^-1, P = diag(l)^-1/2 (I + Z' K Z) diag(l)^-1/2.
    """

    matrix: Floats  # K
    diagonal: Floats  # of I + Z' K Z


class EASE(RegressionModel):
    """A weight for each pair of items, from one linear regression in closed form."""

    name = "ease"
    settings: RegressionSettings
    # One of the three is set.
    dense_weights: DenseWeights | None
    user_inverse: UserInverse | None
    sparse_weights: Sparse | None

    def default_regularization(self, histories: Sparse) -> float:
        return 300.0

    def learn_from(self, histories: Sparse) -> None:
        users, items, limit = histories.height, histories.width, self.settings.max_size
        self.dense_weights = self.user_inverse = self.sparse_weights = None
        if users <= limit and (2 * users < items or items > limit):
            self.require_room(4 * users**2)
            self.user_inverse = _invert_by_users(self._scaled[0])
        elif items <= limit:
            self.require_room(6 * items**2)
            self.dense_weights = _dense_weights(self.problem(histories))
        else:
            self.require_room(32 * _WEIGHTS_PER_ITEM * items)
            self.sparse_weights = self.solve_in_groups(self.problem(histories), _largest_weights)

    @cached_property
    def _scaled(self) -> tuple[Sparse, Floats]:
        """Z' and the roots of the penalties."""
        by_item, _, penalties = self.problem(self.training_histories())
        roots = np.sqrt(penalties)
        return by_item.with_values(by_item.values / np.repeat(roots, by_item.lengths())), roots

    @cached_property
    def _scaled_matrix(self) -> Any:
        return self._scaled[0].to_scipy()

    def score_histories(self, histories: Sparse) -> Floats | Sparse:
        if self.dense_weights is not None:
            return sum_rows(histories, *self.dense_weights)
        if self.sparse_weights is not None:
            return sparse_scores(histories, self.sparse_weights)
        assert self.user_inverse is not None
        inverse, diagonal = self.user_inverse
        by_item, roots = self._scaled_matrix, self._scaled[1]
        scaled = histories.with_values(histories.values / roots[histories.columns])
        overlaps = (scaled.to_scipy() @ by_item).toarray()
        sums = (by_item @ product(overlaps, inverse, len(inverse)).T).T
        sums[scaled.entry_rows(), scaled.columns] += scaled.values * (1 - diagonal[scaled.columns])
        scores: Floats = np.multiply(sums, -roots / diagonal, order="C")
        return scores

    @property
    def batch_size(self) -> int:
        """Large batches read the weights less often."""
        return min(max(_SCORES_PER_BATCH // len(self.data.items), 32), 512)


def _inverse(vectors: Sparse, transposed: Sparse, penalties: Floats | float) -> Floats:
    """Minus the inverse of the vectors' Gram matrix with the penalties on its diagonal."""
    table = lower_gram(vectors, transposed)
    table[np.diag_indices(len(table))] += penalties
    try:
        negated_inverse(table)
    except np.linalg.LinAlgError:
        raise LikemindError("The regularization of ease is too small for this data.") from None
    return table


def _without_diagonal(problem: Problem) -> tuple[Floats, Floats]:
    """-P with zeros on its diagonal, and the diagonal of P."""
    table = _inverse(*problem)
    diagonal = -table.diagonal()
    table[np.diag_indices(len(table))] = 0
    return table, diagonal


def _dense_weights(problem: Problem) -> DenseWeights:
    table, diagonal = _without_diagonal(problem)
    shorts, scales = in_16_bits(table)
    scales[0, : len(table)] /= diagonal
    return DenseWeights(shorts, scales)


def _invert_by_users(by_item: Sparse) -> UserInverse:
    inverse = _inverse(by_item.transposed(), by_item, 1.0)
    forms = map_chunks(partial(quadratic_forms, by_item, inverse), by_item.height, 512)
    return UserInverse(inverse, 1 + np.concatenate(forms))


def _largest_weights(problem: Problem, count: int) -> Sparse:
    from scipy.sparse import csr_array

    table, diagonal = _without_diagonal(problem)
    weights = table[:count, : len(table)] / diagonal[:count, None]
    if len(table) > _WEIGHTS_PER_ITEM:
        smallest = np.argpartition(np.abs(weights), -_WEIGHTS_PER_ITEM)[:, :-_WEIGHTS_PER_ITEM]
        np.put_along_axis(weights, smallest, 0, axis=1)
    return Sparse.from_scipy(csr_array(weights))
