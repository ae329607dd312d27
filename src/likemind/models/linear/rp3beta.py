"""RP3beta (Paudel et al. 2016): a random walk from an item, through a user, to another item."""

import numpy as np

from likemind._core.arrays import Doubles
from likemind._core.memory import require_memory
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.scores import Scores
from likemind.models.history_model import HistoryModel, HistorySettings
from likemind.models.selection import Selection
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.neighbours.measures import Measure
from likemind.neighbours.similarity_kernels import COSINE, vector_sizes

_BYTES_PER_WEIGHT = 24
# The neighbour search drops tiny values as rounding errors, so the walks are scaled up for it.
_MAGNIFIED = 1e9


class RP3BetaSettings(HistorySettings):
    k: int | None = setting(
        None,
        "The most weights that lead to one item. By default 6 x the fourth root of the number of "
        "user-item pairs, which is 190 for a million.",
        ge=1,
        search=Range(20, 800, log=True),
    )
    alpha: float = setting(
        0.7, "The power of each step's probability.", ge=0, le=2, search=Range(0.3, 1.0)
    )
    beta: float = setting(
        0.3, "How far popular items are held back.", ge=0, le=2, search=Range(0.0, 0.7)
    )
    normalize: bool = setting(
        True, "Whether the weights from each item are scaled to add up to 1.", search=[True, False]
    )


class RP3Beta(HistoryModel):
    """Where a short random walk from the user's items ends, with popular items held back.

    w(j, i) = the sum over u of (P(u | j) * P(i | u))^alpha / n(i)^beta, for the k largest of each i
    s(u, i) = the sum over j in H(u) of x(u, j) * w(j, i)

    The probabilities P of the two steps are in proportion to x, and n(i) is i's number of users.

    Example:
        >>> len(lm.RP3Beta(beta=0.5).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    name = "rp3beta"
    selection = Selection(lambda size: size.item_meetings / 400)
    settings: RP3BetaSettings
    weights: Sparse

    def learn_from(self, histories: Sparse) -> None:
        settings, count = self.settings, histories.width
        k = min(settings.k or round(6 * len(histories.data) ** 0.25), count)
        require_memory(_BYTES_PER_WEIGHT * count * k, self.spec, "Lower k.")
        by_item = histories.transposed()
        to_users = _steps(histories, by_item.row_sums(), settings.alpha)
        to_items = _steps(by_item, histories.row_sums(), settings.alpha)
        walks = _largest_products(to_items, to_users, k)
        weights = _rows_over(walks, by_item.lengths() ** settings.beta).transposed()
        self.weights = _rows_over(weights, weights.row_sums()) if settings.normalize else weights

    def score_histories(self, histories: Sparse) -> Scores:
        return SparseProduct(histories, self.weights)


def _steps(rows: Sparse, column_sums: Doubles, alpha: float) -> Sparse:
    """The probability of the step from each entry's column to its row, to the power alpha."""
    values = column_sums.astype(np.float32).take(rows.indices)
    np.divide(rows.data, values, out=values)
    values **= alpha
    return rows.with_values(values)


def _largest_products(left: Sparse, right: Sparse, k: int) -> Sparse:
    """The k largest entries in each row of `left @ right`, off its diagonal. Changes `left`.

    The neighbour search finds them as cosines, which are such products times two vectors' sizes.
    """
    left.data[:] *= _MAGNIFIED
    sizes = np.full(right.width, _MAGNIFIED**2, np.float32)
    index = SimilarityIndex(Measure("cosine"), None, right, sizes)
    cosines = index.nearest(Targets.of_all(left), k)
    return _rows_over(cosines, _MAGNIFIED**3 * vector_sizes(left, COSINE).astype(np.float64))


def _rows_over(rows: Sparse, divisors: np.ndarray) -> Sparse:
    factors = (1 / divisors.clip(min=1e-30)).astype(np.float32)
    return rows.with_values(rows.data * factors.repeat(rows.lengths()))
