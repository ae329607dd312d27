"""EASE's exact weights without inverting an items x items matrix.

EASE needs P = (X'X + diag(l))^-1. Split the rows of X into heavy users H and light users L, so
that X'X = L'L + H'H. Then P is the top left block of the inverse of

    | L'L + diag(l)   H' |
    | H               -I |

Pick a set of items of which no two share a light user; most rare items qualify. Their block of
this matrix is a diagonal D, which block elimination removes at little cost. The rows that remain,
the other items and the heavy users, are called the core. Only its Schur complement is inverted,
which gives K, and P = D^-1 + Z'KZ for a sparse Z. If every user is heavy, the core is users x
users, and this is Woodbury's identity.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.dense import ROWS_PER_TILE, dot_rows, padded_zeros, product, sum_rows
from likemind._core.sparse import Sparse
from likemind.models.linear.gram import (
    lower_gram,
    negated_inverse,
    orthogonal_rows,
    quadratic_forms,
)
from likemind.models.linear.regression import Problem

# Against an item, a user in the core makes each list slower.
_USER_COST = 1.5
_DENSE_ADVANTAGE = 4  # of `product` over `sum_rows`, for each cell
_LEAST_PRECISION = 1e-5  # what is left of a diagonal entry after a subtraction


class Core(NamedTuple):
    items: Mask
    users: Mask

    @property
    def size(self) -> int:
        return int(self.items.sum() + self.users.sum())

    @property
    def cost(self) -> float:
        return float(self.items.sum() + _USER_COST * self.users.sum())


def cheapest_core(problem: Problem, most_rows: int) -> Core | None:
    """Tries the users with more than 0, 1, 2, 4 and so on items as H. None if no core fits."""
    lengths = problem.by_user.lengths()
    rarest_first = np.argsort(problem.by_item.lengths(), kind="stable")
    cores = []
    for longest in (0, *2 ** np.arange(int(lengths.max()).bit_length() + 1)):
        users = lengths > longest
        if users.sum() <= min(most_rows, len(rarest_first)):
            items = ~orthogonal_rows(problem.by_item, rarest_first, users)
            items[0] |= not (items.any() or users.any())  # a core is never empty
            cores.append(Core(items, users))
    fitting = (core for core in cores if core.size <= most_rows)
    return min(fitting, key=lambda core: core.cost, default=None)


@dataclass(frozen=True, eq=False)
class CoreInverse:
    """w(j, i) = (Z' inverse Z)(j, i) * scales[i], unless j is i."""

    to_core: Sparse  # Z'
    inverse: Floats  # -K
    diagonal: Floats  # of Z' inverse Z
    scales: Floats  # the discounts over the diagonal of P

    @staticmethod
    def solve(problem: Problem, core: Core) -> "CoreInverse":
        """Raises `LinAlgError` if the penalties are too small for 32 bits."""
        from scipy.sparse import diags_array, eye_array, hstack, vstack

        rows, kept = problem.by_user.to_scipy(), np.flatnonzero(core.items)
        light, heavy = rows[~core.users], rows[core.users]
        reciprocals = ~core.items / (problem.penalties + light.power(2).sum(axis=0))  # D^-1
        roots = diags_array(np.sqrt(reciprocals, dtype=np.float32))
        # Both have a column for each of the core's items, and then for each of its users.
        to_items = eye_array(len(core.items), dtype=np.float32, format="csc")[:, kept]
        to_items.resize(len(core.items), core.size)
        links = hstack([roots @ light.T @ light[:, kept], roots @ heavy.T], "csr")

        shared = light @ to_items
        table = lower_gram(
            Sparse.from_scipy(vstack([shared, links], "csr").T),
            Sparse.from_scipy(vstack([shared, -links], "csr")),
        )
        table[len(kept) :, : len(kept)] += heavy[:, kept].toarray()
        table[np.diag_indices(core.size)] += np.append(
            problem.penalties[kept], np.full(heavy.shape[0], -1)
        )
        negated_inverse(table, positive=len(kept))

        to_core = Sparse.from_scipy(to_items - roots @ links)
        diagonal = quadratic_forms(to_core, table)
        if not (reciprocals - diagonal > _LEAST_PRECISION * reciprocals).all():
            raise np.linalg.LinAlgError
        scales = problem.discounts / (reciprocals - diagonal)
        return CoreInverse(to_core, table, diagonal, scales.astype(np.float32))

    def scores(self, histories: Sparse) -> Floats:
        scores = self._unscaled_scores(histories)
        scores *= self.scales
        return scores

    def incoming(self, items: Codes) -> Floats:
        """For each of these items, a row of the weights that lead to it."""
        each = np.arange(len(items), dtype=np.int32)
        shape = len(items), len(self.scales)
        alone = Sparse.from_sorted(each, items, np.ones(len(items), np.float32), shape)
        weights: Floats = self._unscaled_scores(alone) * self.scales[items, None]
        weights[each, items] = 0
        return weights

    def _unscaled_scores(self, histories: Sparse) -> Floats:
        reach, size = histories.to_scipy() @ self._to_core, len(self.inverse)
        # Both add up the same terms in the same order, so the batch changes no score.
        if reach.nnz * _DENSE_ADVANTAGE > max(histories.height, ROWS_PER_TILE) * size:
            in_core = product(reach.toarray(), self.inverse, size)
        else:
            in_core = sum_rows(Sparse.from_scipy(reach), self.inverse, padded_zeros(1, size) + 1)
        sums = dot_rows(in_core, self.to_core)
        own = histories.indices
        sums[histories.entry_rows(), own] -= histories.data * self.diagonal[own]
        return sums

    @cached_property
    def _to_core(self) -> Any:
        return self.to_core.to_scipy()
