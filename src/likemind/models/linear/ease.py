"""EASE (Steck 2019): the regression of each item on all the others, in closed form."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from likemind._core.arrays import Floats
from likemind._core.dense import sum_rows
from likemind._core.errors import LikemindError
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.scores import Scores
from likemind.models.linear.core_inverse import CoreInverse, cheapest_core
from likemind.models.linear.gram import in_16_bits
from likemind.models.linear.regression import (
    BYTES_PER_WEIGHT,
    ClassicRegressionSettings,
    Problem,
    RegressionModel,
    solve_in_groups,
    solving_seconds,
)
from likemind.models.selection import DataSize, Selection
from likemind.pipeline.scorer import Tags

# A table of all the weights scores fastest, so a core must save much of a noticeable time.
_SMALL_CATALOGUE, _DEAREST_CORE = 2500, 0.75  # items, and a share of the items
_WEIGHTS_PER_ITEM = 300
_SMALLEST_SHARE = 0.005  # of the largest weight that leads to the same item
_SCORES_PER_BATCH = 1 << 23


class DenseWeights(NamedTuple):
    """w(j, i) = shorts[j, i] * scales[0, i]. Sixteen bits halve the size and the time to score."""

    shorts: np.ndarray
    scales: Floats


def _seconds(size: DataSize) -> float:
    return size.item_meetings / 400 + size.cells / 200 + solving_seconds(size, 6e6 * size.dense**3)


def _variants(data: Dataset) -> list[str]:
    """Runs of items in time order add rows, which pays only where users outnumber items anyway."""
    pays = data.rows.time is not None and len(data.users) > np.count_nonzero(data.popularity)
    return ["locality=0.5"] if pays else []


class EASE(RegressionModel):
    """A weight for each pair of items, from one linear regression in closed form.

    s(u, i) = (n(i) / mean n)^-discount * the sum over j in H(u) of x(u, j) * w(j, i)

    H(u) is u's history, x(u, j) the weight of j in it, and n(i) the number of users of i.
    With w(i, i) = 0, the weights minimise

        the sum over u and i of a(u) * (x(u, i) - the sum over j of x(u, j) * w(j, i))^2
        + the sum over j and i of l(j) * w(j, i)^2

    A user's weight a(u) is proportional to |H(u)|^-normalization, and averages 1 by entry.
    An item's penalty l(j) is regularization * (n(j) / mean n)^penalty_exponent. The solution is
    w(j, i) = -P(j, i) / P(i, i), where P is the inverse of X' diag(a) X + diag(l).

    Example:
        >>> len(lm.EASE(regularization=100).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    name = "ease"
    selection = Selection(_seconds, variants=_variants, recency=True)
    # One of the three is set. The first two are exact.
    dense_weights: DenseWeights | None
    core_inverse: CoreInverse | None
    sparse_weights: Sparse | None

    def learn_from(self, histories: Sparse) -> None:
        self.dense_weights = self.core_inverse = self.sparse_weights = None
        try:
            self._solve(self.problem(histories))
        except np.linalg.LinAlgError:
            raise LikemindError(
                "The regularization of ease is too small for this data. Raise it."
            ) from None

    def _solve(self, problem: Problem) -> None:
        (users, items), limit = problem.by_user.shape, self.settings.max_size
        if min(users, items) > limit:
            self.require_room(BYTES_PER_WEIGHT * _WEIGHTS_PER_ITEM * items)
            self.sparse_weights = solve_in_groups(problem, limit, _largest_weights)
            return
        core = cheapest_core(problem, limit) if items > min(_SMALL_CATALOGUE, limit) else None
        if core and (items > limit or core.cost < _DEAREST_CORE * items):
            self.require_room(5 * core.size**2)
            self.core_inverse = CoreInverse.solve(problem, core)
        else:
            self.require_room(6 * items**2)
            self.dense_weights = _dense_weights(problem)

    def score_histories(self, histories: Sparse) -> Scores:
        if self.dense_weights is not None:
            return sum_rows(histories, *self.dense_weights)
        if self.core_inverse is not None:
            return self.core_inverse.scores(histories)
        assert self.sparse_weights is not None
        return SparseProduct(histories, self.sparse_weights)

    def shares(self, history: Sparse, item: int) -> Floats:
        if self.core_inverse is None:
            return super().shares(history, item)
        weights: Floats = self.core_inverse.incoming(np.array([item], np.int32))[0]
        return history.data * weights[history.indices]

    @property
    def tags(self) -> Tags:
        """Large batches read the weights less often."""
        return Tags(batch_size=min(max(_SCORES_PER_BATCH // len(self.data.items), 32), 512))


class ClassicEASE(EASE):
    """EASE as published: `ease` without its refinements, and blind to the ratings' values.

    w(j, i) = -P(j, i) / P(i, i), where P is the inverse of X'X + regularization * I

    Example:
        >>> len(lm.ClassicEASE().fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    name = "ease-classic"
    settings: ClassicRegressionSettings


def _unscaled_weights(problem: Problem) -> tuple[Floats, Floats]:
    """A symmetric table, and what to multiply its entries for each item by."""
    table = problem.negated_inverse()
    diagonal = np.diag_indices(len(table))
    scales = problem.discounts / -table[diagonal]
    table[diagonal] = 0
    return table, scales


def _dense_weights(problem: Problem) -> DenseWeights:
    table, scales = _unscaled_weights(problem)
    shorts, units = in_16_bits(table)
    units[0, : len(table)] *= scales
    return DenseWeights(shorts, units)


def _largest_weights(group: Problem, count: int) -> Sparse:
    """A row for each of the first `count` items, with the largest weights that lead to it."""
    items = group.by_item.height
    if core := cheapest_core(group, int(_DEAREST_CORE * items)):
        weights = CoreInverse.solve(group, core).incoming(np.arange(count, dtype=np.int32))
    else:
        table, scales = _unscaled_weights(group)
        weights = table[:count, :items] * scales[:count, None]
    sizes = np.abs(weights)
    floors = sizes.max(axis=1) * _SMALLEST_SHARE
    if items > _WEIGHTS_PER_ITEM:
        floors = np.maximum(floors, np.partition(sizes, -_WEIGHTS_PER_ITEM)[:, -_WEIGHTS_PER_ITEM])
    weights[sizes < floors[:, None]] = 0
    return Sparse.from_scipy(csr_array(weights))
