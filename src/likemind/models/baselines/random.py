"""What chance alone achieves.

s(u, i) is uniform between 0 and 1, and r(u, i) is the training rating at that quantile. Both are
a hash of the seed, the user and the item, so asking again gives the same answer.
"""

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.hashing import uniform_pairs, uniform_table
from likemind._core.settings import Settings, setting
from likemind.data.dataset import Dataset
from likemind.models.base import Model
from likemind.pipeline.queries import Pairs, Queries

_QUANTILES = 1024


class RandomSettings(Settings):
    seed: int = setting(0, "Picks the random draw.", ge=0, lt=2**32)


class Random(Model):
    """Random lists, and ratings drawn from the data's distribution."""

    name = "random"
    settings: RandomSettings
    quantiles: Floats

    def learn(self, data: Dataset) -> None:
        ratings = np.sort(data.ratings.data)
        places = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * len(ratings)
        self.quantiles = ratings[places.astype(np.intp)] if len(ratings) else ratings

    def score(self, queries: Queries) -> Floats:
        return uniform_table(self.settings.seed, queries.users, len(self.data.items))

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        draws = uniform_pairs(self.settings.seed, queries.users[pairs.query], pairs.item)
        return self.quantiles[(draws * _QUANTILES).astype(np.intp)]
