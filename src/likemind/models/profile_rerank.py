"""Profiles applied after any model (Degemmis et al. 2004, section 2.3, the second design).

s(u, i) = base(u, i) + boost * spread(u), if i is in one of u's categories of interest

spread(u) is the distance between the base model's best and 50th best score for u, which makes one
boost suit every model. With `mode=prune`, the other items are left out instead.
"""

from typing import Literal

import numpy as np
from pydantic import field_validator

from likemind.data.dataset import Dataset
from likemind.kernels.arrays import Floats
from likemind.kernels.behaviour import favoured
from likemind.models import registry
from likemind.models.answers import Part
from likemind.models.engine import best_of, score_table
from likemind.models.model import Model
from likemind.models.needs import Need
from likemind.models.profiled import ProfiledModel
from likemind.models.queries import Pairs, Queries
from likemind.profiles.extractor import ProfileSettings
from likemind.support.settings import Range, setting

_SPREAD_PLACES = 50
_CELLS_PER_BATCH = 1 << 17  # two such tables stay in the CPU's cache


class ProfileRerankSettings(ProfileSettings):
    base: str = setting("item-knn", "The spec of the model whose lists are changed.")
    mode: Literal["rerank", "prune"] = setting(
        "rerank", "Whether items of interest move up, or the others are left out."
    )
    boost: float = setting(
        0.2,
        "How far they move, as a share of the gap between the best and the 50th best score.",
        ge=0,
        search=Range(0.01, 2.0, log=True),
    )

    @field_validator("base")
    @classmethod
    def _is_a_model(cls, spec: str) -> str:
        registry.model(spec)
        return spec


class ProfileRerank(ProfiledModel):
    """Another model's lists, re-ranked or pruned by the user's categories of interest."""

    name = "profile-rerank"
    settings: ProfileRerankSettings
    base: Model

    @property
    def _inner(self) -> Model:
        """The base model, which is untrained before `fit`."""
        return getattr(self, "base", None) or registry.model(self.settings.base)

    def unmet_needs(self, data: Dataset) -> list[Need]:
        return super().unmet_needs(data) + self._inner.unmet_needs(data)

    def learn(self, data: Dataset) -> None:
        self.extract_profiles(data)
        self.base = registry.model(self.settings.base).fit(data)

    def score(self, queries: Queries) -> Floats:
        scores = score_table(self.base, queries)
        if self.settings.mode == "prune":
            return self.pruned(scores, queries)
        interested, boosts = self.interests_of(queries).interested, self._boosts(scores, queries)
        return favoured(scores, interested, self.items_by_category, boosts, False)

    def _boosts(self, scores: Floats, queries: Queries) -> Floats:
        items, best = best_of(scores, queries, _SPREAD_PLACES, repeats=True)
        spreads = best[:, 0] - np.where(items >= 0, best, best[:, :1]).min(axis=1)
        # Among equal scores, any boost will do.
        return np.where(spreads > 0, spreads, 1) * np.float32(self.settings.boost)

    def contributions(self, query: Queries, item: int) -> list[Part]:
        scores, found = score_table(self.base, query), self.interests_of(query)
        parts = self.base.contributions(query, item)
        parts = parts or [Part(f"the score from {self.base.name}", float(scores[0, item]))]
        categories = self.extractor.behaviour.of_items.row(item)[0]
        liked = categories[found.interested[0, categories]]
        if interests := " and ".join(self.interest_in_words(found, each) for each in liked):
            boost = self._boosts(scores, query)[0] if self.settings.mode == "rerank" else 0
            parts.append(Part(f"the user is interested in {interests}", float(boost)))
        return parts

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        return self.base.rate(queries, pairs)

    def fallback_ratings(self, queries: Queries, pairs: Pairs) -> Floats:
        return self.base.fallback_ratings(queries, pairs)

    def related(self, item: int) -> Floats | None:
        return self.base.related(item)

    @property
    def fallback_name(self) -> str:
        return self._inner.fallback_name

    @property
    def batch_size(self) -> int:
        return min(max(_CELLS_PER_BATCH // len(self.data.items), 4), self.base.batch_size)

    @property
    def predicts_ratings(self) -> bool:
        return self._inner.predicts_ratings

    @property
    def recommends_repeats(self) -> bool:
        return self._inner.recommends_repeats
