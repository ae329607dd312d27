"""SLIM (Ning and Karypis 2011): the regression of each item on a few others."""

from functools import partial

from likemind._core.pool import map_chunks
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.scores import Scores
from likemind.models.linear import regression
from likemind.models.linear.coordinate_descent import elastic_nets
from likemind.models.linear.gram import lower_gram, mirror
from likemind.models.linear.regression import BYTES_PER_WEIGHT, Problem, solving_seconds
from likemind.models.selection import Selection

_TARGETS_PER_CHUNK = 64


class SLIMSettings(regression.RegressionSettings):
    sparsity: float = setting(
        0.5, "The penalty on the sum of the weights.", ge=0, search=Range(0.05, 20.0, log=True)
    )
    k: int = setting(200, "The most weights that lead to one item.", ge=1, le=5000)


class SLIM(regression.RegressionModel):
    """A few positive weights for each item, from a sparse linear regression on the others.

    s(u, i) is that of `EASE`. The weights minimise its loss plus 2 * sparsity * their sum. None is
    negative, and at most k lead to an item.

    Example:
        >>> len(lm.SLIM(k=50).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    name = "slim"
    selection = Selection(
        lambda size: size.item_meetings / 150 + solving_seconds(size, 50 * size.items)
    )
    settings: SLIMSettings
    weights: Sparse

    def learn_from(self, histories: Sparse) -> None:
        count, limit = histories.width, self.settings.max_size
        whole = count <= limit
        gram_bytes = 4 * count**2 if whole else 0
        self.require_room(gram_bytes + BYTES_PER_WEIGHT * count * min(self.settings.k, count))
        problem = self.problem(histories)
        if whole:
            self.weights = self._incoming_weights(problem, count).transposed()
        else:
            self.weights = regression.solve_in_groups(problem, limit, self._incoming_weights)

    def _incoming_weights(self, problem: Problem, count: int) -> Sparse:
        gram = lower_gram(problem.by_item, problem.by_user)
        mirror(gram)
        settings = self.settings
        solve = partial(elastic_nets, gram, problem.penalties, settings.sparsity, settings.k)
        rows = Sparse.stack(map_chunks(solve, count, _TARGETS_PER_CHUNK, "Training slim"))
        return rows.with_values(rows.data * problem.discounts[rows.entry_rows()])

    def score_histories(self, histories: Sparse) -> Scores:
        return SparseProduct(histories, self.weights)


class ClassicSLIMSettings(regression.ClassicRegressionSettings, SLIMSettings):
    pass


class ClassicSLIM(SLIM):
    """SLIM as published: `slim` without its refinements, and blind to the ratings' values.

    W >= 0 minimises |X - X W|^2 + regularization * |W|^2 + 2 * sparsity * sum(W), with diag(W) = 0.

    Example:
        >>> len(lm.ClassicSLIM(sparsity=1).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    name = "slim-classic"
    settings: ClassicSLIMSettings
