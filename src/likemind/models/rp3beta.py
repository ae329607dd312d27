"""RP3beta (Paudel et al. 2016): a random walk from an item, through a user, to another item.

w(j, i) = the sum over u of (P(u | j) * P(i | u))^alpha / n(i)^beta, for the k largest of each i
s(u, i) = the sum over j in H(u) of x(u, j) * w(j, i)

The probabilities P of the two steps are in proportion to x, and n(i) is i's number of users.
"""

import numpy as np

from likemind.kernels.arrays import Doubles, Floats
from likemind.kernels.products import SparseProduct
from likemind.kernels.scores import Scores
from likemind.kernels.similarity import COSINE, vector_sizes
from likemind.kernels.sparse import Sparse
from likemind.models.history_model import HistoryModel, HistorySettings
from likemind.similarity.index import SimilarityIndex, Targets
from likemind.similarity.measures import Measure
from likemind.support.memory import require_memory
from likemind.support.settings import Range, setting

_BYTES_PER_WEIGHT = 24
# The neighbour search takes tiny values for rounding errors, so the walks are scaled up for it.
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
    """Where a short random walk from the user's items ends, with popular items held back."""

    name = "rp3beta"
    settings: RP3BetaSettings
    weights: Sparse

    def learn_from(self, histories: Sparse) -> None:
        settings, count = self.settings, histories.width
        k = min(settings.k or round(6 * len(histories.values) ** 0.25), count)
        require_memory(_BYTES_PER_WEIGHT * count * k, self.spec, "Lower k.")
        by_item = histories.transposed()
        to_users = _steps(histories, by_item.row_sums(), settings.alpha)
        to_items = _steps(by_item, histories.row_sums(), settings.alpha)
        to_items.values[:] *= _MAGNIFIED
        # The walks that end in an item are a row of cosines, but for the vectors' lengths.
        sizes = np.full(count, _MAGNIFIED**2, np.float32)
        index = SimilarityIndex(Measure("cosine"), None, to_users, sizes)
        walks = index.nearest(Targets(to_items, np.arange(count, dtype=np.int32)), k)
        divisors = (
            _MAGNIFIED**3 * by_item.lengths() ** settings.beta * vector_sizes(to_items, COSINE)
        )
        weights = _rows_over(walks, divisors).transposed()
        self.weights = _rows_over(weights, weights.row_sums()) if settings.normalize else weights

    def score_histories(self, histories: Sparse) -> Scores:
        return SparseProduct(histories, self.weights)


def _steps(rows: Sparse, column_sums: Doubles, alpha: float) -> Sparse:
    """The probability of the step from each entry's column to its row, to the power alpha."""
    values = column_sums.astype(np.float32).take(rows.columns)
    np.divide(rows.values, values, out=values)
    values **= alpha
    return rows.with_values(values)


def _rows_over(rows: Sparse, divisors: Floats | Doubles) -> Sparse:
    return rows.with_values(rows.values / np.repeat(divisors.clip(min=1e-30), rows.lengths()))
