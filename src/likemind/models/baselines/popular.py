"""The same list for everyone.

s(i) = the number of users of i. With a half-life, each counts as 2^(-age / half-life), by the
age of their last interaction with i.
"""

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.settings import Settings, setting
from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.models.base import Model
from likemind.models.needs import TIME, Need
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import Contribution


class PopularSettings(Settings):
    half_life: float | None = setting(None, "Days after which a user counts half.", gt=0)


class Popular(Model):
    """The items with the most users."""

    name = "popular"
    settings: PopularSettings
    user_counts: Floats

    def unmet_needs(self, data: Dataset) -> list[Need]:
        return [TIME] if self.settings.half_life and not TIME.is_met(data) else []

    def learn(self, data: Dataset) -> None:
        self.user_counts = data.popularity
        if self.settings.half_life and data.rows.time is not None:
            days = (data.end_time - data.rows.time[data.rows.pair_starts[1:] - 1]) / SECONDS_PER_DAY
            weights = np.exp2(-days / self.settings.half_life)
            counts = np.bincount(data.history.indices, weights, len(data.items))
            self.user_counts = counts.astype(np.float32)

    @property
    def same_for_everyone(self) -> bool:
        return True

    def score(self, queries: Queries) -> Floats:
        return np.tile(self.user_counts, (len(queries), 1))

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        users = self.data.popularity[item]
        return [Contribution(f"chosen by {users:,.0f} users", float(self.user_counts[item]))]
