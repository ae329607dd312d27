"""U(PE)², the hybrid of UPE and the Profile Extractor (Degemmis et al. 2004, section 3.3).

Rules put users into overlapping groups, one for each category of interest, and UPE compares users
only inside a group. A user's neighbours are the k nearest from all their groups together, and the
formulas are those of `upe`.
"""

from typing import Self

import numpy as np

from likemind._core.arrays import Mask
from likemind._core.settings import setting
from likemind.data.dataset import Dataset
from likemind.kernels.lists.scores import Scores, dense_scores
from likemind.models.hybrid.profiled import ProfiledModel
from likemind.models.hybrid.updates import DatasetUpdate
from likemind.models.hybrid.upe import UPE, UPESettings
from likemind.models.selection import Selection
from likemind.neighbours.groups import Groups
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import Contribution
from likemind.profiles.analyzer import GroupSettings, form_groups
from likemind.profiles.extractor import Interests


class UPE2Settings(GroupSettings, UPESettings):
    narrow_items: bool = setting(False, "Whether lists keep to the user's categories of interest.")


class UPE2(ProfiledModel, UPE):
    """UPE inside groups of users with the same interests, which compares far fewer pairs.

    Example:
        >>> model = lm.UPE2(k=20).fit(lm.load("demo:rows=2000"))
        >>> len(model.recommend(["u1"], n=3))
        3
    """

    name = "upe2"
    selection = Selection(lambda size: size.user_meetings / 800 + size.rows / 2, tasks=())
    settings: UPE2Settings

    def form_groups(self, data: Dataset) -> Groups:
        self.extract_profiles(data)
        return form_groups(self.interests, self.settings)

    def groups_of(self, queries: Queries) -> Groups:
        return form_groups(self.interests_of(queries), self.settings, self.index.sizes)

    def regroup(self, old: Self, update: DatasetUpdate, due: Mask) -> Groups:
        """The rules stay as they are, and classify again those whom the update weighs again."""
        self.extractor = old.extractor.for_items_of(update.data)
        self.interests = Interests(*map(update.users.spread, old.interests))
        again = np.flatnonzero(due).astype(np.int32)
        found = self.extractor.classify(
            update.data, update.data.histories.take(again).interest, len(again)
        )
        for table, rows in zip(self.interests, found, strict=True):
            table[again] = rows
        return form_groups(self.interests, self.settings)

    def score(self, queries: Queries) -> Scores:
        scores = super().score(queries)
        if not self.settings.narrow_items:
            return scores
        return self.pruned(dense_scores(scores), queries)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        found, ((reason, score),) = self.interests_of(query), super().contributions(query, item)
        groups = [
            self.interest_in_words(found, group)
            if found.interested[0, group]
            else f"{self.extractor.categories[group]} (the likeliest: no rule finds an interest)"
            for group in np.flatnonzero(self.groups_of(query).searched[0, :-1]).tolist()
        ]
        among = f"those interested in {' or '.join(groups)}" if groups else "everyone"
        return [Contribution(f"{reason} among {among}", score)]
