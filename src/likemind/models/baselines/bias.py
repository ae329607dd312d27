"""The baseline estimate (Koren 2010, section 2.1).

b(u, i) = mean + b(u) + b(i), where each bias is the sum of its residuals divided by their number
plus a damping term. Items and users are solved in turn.
"""

from functools import cached_property

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.settings import Range, Settings, setting
from likemind.data.biases import ITEM_DAMPING, SWEEPS, USER_DAMPING, Biases
from likemind.data.dataset import Dataset
from likemind.kernels.lists.dots import BATCH_SIZE, Dots, ItemVectors
from likemind.models.base import Model
from likemind.models.needs import RATINGS
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution


class BiasSettings(Settings):
    user_damping: float = setting(
        USER_DAMPING, "Pulls a user's bias towards 0.", ge=0, search=Range(0.5, 50.0, log=True)
    )
    item_damping: float = setting(
        ITEM_DAMPING, "Pulls an item's bias towards 0.", ge=0, search=Range(0.5, 50.0, log=True)
    )
    sweeps: int = setting(SWEEPS, "How often items and users are solved in turn.", ge=1)


class Bias(Model):
    """The mean rating, plus how far the user and the item usually lie from it."""

    name = "bias"
    needs = (RATINGS,)
    settings: BiasSettings
    biases: Biases

    def learn(self, data: Dataset) -> None:
        self.biases = Biases.fit(data.ratings, **dict(self.settings))

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        return self.biases.estimate(queries.ratings, pairs.query, pairs.item)

    fallback_ratings = rate

    def score(self, queries: Queries) -> Dots:
        users = self.biases.users(queries.ratings) + np.float32(self.biases.mean)
        return self._items.dots(users[:, None])

    @cached_property
    def _items(self) -> ItemVectors:
        return ItemVectors(np.ones((len(self.data.items), 1), np.float32), 1, self.biases.items)

    @property
    def batch_size(self) -> int:
        return BATCH_SIZE

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        return [
            Contribution("the mean rating", self.biases.mean),
            Contribution("how the user tends to rate", float(self.biases.users(query.ratings)[0])),
            Contribution("how the item tends to be rated", float(self.biases.items[item])),
        ]
