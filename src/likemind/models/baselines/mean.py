"""The simplest predictors of a rating.

r(u, i) = the mean of all ratings, of the user's ratings, or of the item's.
"""

from typing import Literal

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.settings import Settings, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.kernels.lists.scores import Scores
from likemind.models.base import Model
from likemind.models.needs import RATINGS
from likemind.pipeline.queries import Pairs, Queries


class MeanSettings(Settings):
    of: Literal["all", "user", "item"] = setting("all", "Whose ratings are averaged.")


class Mean(Model):
    """The mean rating: of everything, of the user or of the item."""

    name = "mean"
    needs = (RATINGS,)
    settings: MeanSettings
    item_means: Floats

    def learn(self, data: Dataset) -> None:
        if self.settings.of == "item":
            self.item_means = data.ratings_by_item.row_means(empty=np.nan)
        else:
            self.item_means = np.full(len(data.items), data.mean_rating, np.float32)

    @property
    def same_for_everyone(self) -> bool:
        return self.settings.of != "user"

    def score(self, queries: Queries) -> Scores:
        if self.settings.of == "user":  # the same for every item, so lists are left to the fallback
            return Sparse.empty(len(queries), len(self.data.items))
        return super().score(queries)

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        if self.settings.of == "user":
            return queries.ratings.row_means(empty=np.nan)[pairs.query]
        return self.item_means[pairs.item]

    def fallback_ratings(self, queries: Queries, pairs: Pairs) -> Floats:
        overall = self.data.mean_rating
        if self.settings.of == "user":
            return queries.ratings.row_means(empty=overall)[pairs.query]
        return np.full(len(pairs), overall, np.float32)

    @property
    def fallback_name(self) -> str:
        return "mean"
