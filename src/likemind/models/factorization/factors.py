"""Models whose score is the dot product of a user's vector p(u) and an item's vector q(i).

Only the items' vectors are kept. A user's is worked out from the history when it is needed.
"""

from functools import cached_property

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.dense import aligned_zeros
from likemind._core.hashing import uniform_table
from likemind._core.memory import require_memory
from likemind._core.settings import setting
from likemind._core.sparse import Sparse
from likemind.kernels.lists.dots import BATCH_SIZE, Dots, ItemVectors
from likemind.models.history_model import HistoryModel, HistorySettings
from likemind.pipeline.scorer import Tags

# Each width compiles its own kernel, so nearby factor counts share one.
_WIDTH_STEP = 16


class FactorSettings(HistorySettings):
    factors: int = setting(
        64, "The length of each vector.", ge=1, le=1024, search=[16, 32, 64, 128, 256]
    )
    seed: int = setting(0, "Seeds the random numbers.", ge=0, lt=2**63)


class FactorModel(HistoryModel):
    settings: FactorSettings
    item_vectors: Floats  # zero past the last factor

    def user_vectors(self, histories: Sparse) -> Floats:
        raise NotImplementedError

    @property
    def width(self) -> int:
        return -(-self.settings.factors // _WIDTH_STEP) * _WIDTH_STEP

    def initial_vectors(self, histories: Sparse, length: float) -> tuple[Floats, Floats]:
        """Zeros for the users, and random vectors of about this length for the items."""
        users, items, factors = histories.height, histories.width, self.settings.factors
        needed = 4 * self.width * (users + 3 * items) + 24 * len(histories.data)
        require_memory(needed, self.spec, "Use fewer factors.")
        item_vectors = aligned_zeros(items, self.width)
        draws = uniform_table(self.settings.seed, np.arange(items, dtype=np.int32), factors)
        item_vectors[:, :factors] = (draws - 0.5) * (length * (12 / factors) ** 0.5)
        return aligned_zeros(users, self.width), item_vectors

    @cached_property
    def _items(self) -> ItemVectors:
        return ItemVectors(self.item_vectors, self.settings.factors)

    def score_histories(self, histories: Sparse) -> Dots:
        vectors = self.user_vectors(histories)
        vectors[histories.lengths() == 0] = np.nan
        return self._items.dots(vectors)

    @property
    def tags(self) -> Tags:
        return Tags(batch_size=BATCH_SIZE)

    def similar_scores(self, item: int) -> Floats:
        return self._items.cosines(item)[None]
