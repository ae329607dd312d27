"""SLIM (Ning and Karypis 2011): the regression of each item on a few others.

The score is that of `ease`. The weights minimise its loss plus 2 * sparsity * their sum. None is
negative, and at most k lead to an item.
"""

from functools import partial

from likemind._core.pool import map_chunks
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.scores import Scores
from likemind.models.linear.coordinate_descent import elastic_nets
from likemind.models.linear.gram import lower_gram, mirror
from likemind.models.linear.regression import (
    BYTES_PER_WEIGHT,
    Problem,
    RegressionModel,
    RegressionSettings,
)

_TARGETS_PER_CHUNK = 64


class SLIMSettings(RegressionSettings):
    sparsity: float = setting(
        0.5, "The penalty on the sum of the weights.", ge=0, search=Range(0.05, 20.0, log=True)
    )
    k: int = setting(200, "The most weights that lead to one item.", ge=1, le=5000)


class SLIM(RegressionModel):
    """A few positive weights for each item, from a sparse linear regression on the others."""

    name = "slim"
    settings: SLIMSettings
    weights: Sparse

    def learn_from(self, histories: Sparse) -> None:
        count = histories.width
        whole = count <= self.settings.max_size
        gram_bytes = 4 * count**2 if whole else 0
        self.require_room(gram_bytes + BYTES_PER_WEIGHT * count * min(self.settings.k, count))
        problem = self.problem(histories)
        if whole:
            self.weights = self._incoming_weights(problem, count).transposed()
        else:
            self.weights = self.solve_in_groups(problem, self._incoming_weights)

    def _incoming_weights(self, problem: Problem, count: int) -> Sparse:
        gram = lower_gram(problem.by_item, problem.by_user)
        mirror(gram)
        settings = self.settings
        solve = partial(elastic_nets, gram, problem.penalties, settings.sparsity, settings.k)
        rows = Sparse.stack(map_chunks(solve, count, _TARGETS_PER_CHUNK, "Training slim"))
        return rows.with_values(rows.data * problem.discounts[rows.entry_rows()])

    def score_histories(self, histories: Sparse) -> Scores:
        return SparseProduct(histories, self.weights)
