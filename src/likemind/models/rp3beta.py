"""RP3beta (Paudel et al. 2016): a random walk from an item, through a user, to another item.

w(j, i) = the sum over u of (P(u | j) * P(i | u))^alpha / n(i)^beta, for the k largest of each j
s(u, i) = the sum over j in H(u) of x(u, j) * w(j, i)

The probabilities P of the two steps are in proportion to x, and n(i) is i's number of users.
"""

import numpy as np

from likemind.kernels.arrays import Floats
from likemind.kernels.products import sparse_scores
from likemind.kernels.similarity import COSINE, vector_sizes
from likemind.kernels.sparse import Sparse
from likemind.models.history_model import HistoryModel, HistorySettings
from likemind.similarity.index import SimilarityIndex, Targets
from likemind.similarity.measures import Measure
from likemind.support.memory import require_memory
from likemind.support.settings import Range, setting

_BYTES_PER_WEIGHT = 24
# The neighbour search takes tiny values for rounding errors, so the walks are scaled up for it.
_MAGNIFIED = 1e20


class RP3BetaSettings(HistorySettings):
    k: int = setting(200, "The weights kept for each item.", ge=1, search=Range(20, 800, log=True))
    alpha: float = setting(
        0.7, "The power of each step's probability.", ge=0, le=2, search=Range(0.3, 1.2)
    )
    beta: float = setting(
        0.6, "How far popular items are held back.", ge=0, le=2, search=Range(0.2, 0.85)
    )
    normalize: bool = setting(
        True, "Whether each item's kept weights add up to 1.", search=[True, False]
    )


class RP3Beta(HistoryModel):
    """Where a short random walk from the user's items ends, with popular items held back."""

    name = "rp3beta"
    settings: RP3BetaSettings
    weights: Sparse

    def learn_from(self, histories: Sparse) -> None:
        settings, count = self.settings, histories.width
        require_memory(_BYTES_PER_WEIGHT * count * min(settings.k, count), self.spec, "Lower k.")
        by_item = histories.transposed()
        users = by_item.lengths()
        to_users = _powers(by_item, by_item.row_sums() / users, settings.alpha)
        to_items = _powers(histories, histories.row_sums(), settings.alpha)
        # A walk is a cosine, but for the factors that stand for the two vectors' lengths.
        discounts = (_MAGNIFIED * users**-settings.beta).astype(np.float32)
        index = SimilarityIndex(Measure("cosine"), None, to_items, discounts)
        walks = index.nearest(Targets(to_users, np.arange(count, dtype=np.int32)), settings.k)
        if settings.normalize:
            self.weights = _powers(walks, walks.row_sums(), 1.0)
        else:
            totals = _MAGNIFIED * users**settings.alpha * vector_sizes(to_users, COSINE)
            self.weights = _powers(walks, totals, 1.0)

    def score_histories(self, histories: Sparse) -> Floats | Sparse:
        return sparse_scores(histories, self.weights)


def _powers(rows: Sparse, divisors: np.ndarray, exponent: float) -> Sparse:
    """Each entry over its row's divisor, to a power."""
    ratios = np.repeat(divisors.astype(np.float32), rows.lengths())
    np.divide(rows.values, ratios, out=ratios)
    ratios **= exponent
    return rows.with_values(ratios)
