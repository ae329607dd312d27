"""Profiles applied after any model (Degemmis et al. 2004, section 2.3, the second design).

s(u, i) = base(u, i) + boost * spread(u), if i is in one of u's categories of interest

spread(u) is the distance between the base model's best and 50th best score for u, which makes one
boost suit every model. With `mode=prune`, the other items are left out instead.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import field_validator

from likemind._core.arrays import Codes, Floats
from likemind._core.settings import Range, setting
from likemind.data.dataset import Dataset
from likemind.kernels.lists.scores import Scores
from likemind.models import lookup
from likemind.models.base import Model
from likemind.models.hybrid.profiled import ProfiledModel
from likemind.models.needs import Need
from likemind.models.selection import Selection
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution
from likemind.pipeline.retrieval import retrievals, score_table
from likemind.pipeline.scorer import Retrieval, Stages, Tags, batch_size, default_batch_size
from likemind.profiles.behaviour_kernels import favoured
from likemind.profiles.extractor import ProfileSettings

_SPREAD_PLACES = 50
_LARGE_CATALOGUE = 8192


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
        lookup.model(spec)
        return spec


class ProfileRerank(ProfiledModel):
    """Another model's lists, re-ranked or pruned by the user's categories of interest.

    Example:
        >>> len(lm.ProfileRerank().fit(lm.load("demo:rows=2000")).recommend(["u1"], n=3))
        3
    """

    name = "profile-rerank"
    selection = Selection(
        lambda size: size.item_meetings / 400 + size.rows / 2 + size.cells / 200, tasks=()
    )
    settings: ProfileRerankSettings
    base: Model

    @property
    def _inner(self) -> Model:
        """The base model, which is untrained before `fit`."""
        return getattr(self, "base", None) or lookup.model(self.settings.base)

    def unmet_needs(self, data: Dataset) -> list[Need]:
        return super().unmet_needs(data) + self._inner.unmet_needs(data)

    def learn(self, data: Dataset) -> None:
        self.extract_profiles(data)
        self.base = lookup.model(self.settings.base).fit(data)

    def score(self, queries: Queries) -> Scores:
        if self.settings.mode == "prune":
            return self.pruned(score_table(self.base, queries), queries)
        return self._rank(retrievals([self.base], queries), None)

    def _rank(self, found: Sequence[Retrieval], items: Codes | None) -> Floats:
        scores, boosts = found[0].at(items), self._boosts(found[0])
        interested = self.interests_of(found[0].queries).interested
        if items is None:
            return favoured(scores, interested, self.items_by_category, boosts, False)
        categories = self.extractor.behaviour.of_items.take(items.ravel())
        liked = interested[categories.entry_rows() // items.shape[1], categories.indices]
        suits = categories.with_values(liked).row_sums().reshape(items.shape) > 0
        return scores + boosts[:, None] * suits

    def _boosts(self, base: Retrieval) -> Floats:
        items, best = base.best(_SPREAD_PLACES)
        spreads = best[:, 0] - np.where(items >= 0, best, best[:, :1]).min(axis=1)
        # Among equal scores, any boost will do.
        return np.where(spreads > 0, spreads, 1) * np.float32(self.settings.boost)

    @property
    def tags(self) -> Tags:
        # On a small catalogue, one pass over every score is quicker than two stages.
        staged = self.settings.mode == "rerank" and len(self.data.items) >= _LARGE_CATALOGUE
        stages = Stages([self.base], _SPREAD_PLACES, self._rank, most_lift=self._boosts)
        return self.base.tags._replace(
            batch_size=min(batch_size(self.base), default_batch_size(self.data)),
            same_for_everyone=False,
            stages=stages if staged else None,
        )

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        (base,), found = retrievals([self.base], query), self.interests_of(query)
        score = float(base.at(np.array([[item]], np.int32))[0, 0])
        parts = self.base.contributions(query, item)
        parts = parts or [Contribution(f"the score from {self.base.name}", score)]
        categories = self.extractor.behaviour.of_items.row(item)[0]
        liked = categories[found.interested[0, categories]]
        if interests := " and ".join(self.interest_in_words(found, each) for each in liked):
            boost = self._boosts(base)[0] if self.settings.mode == "rerank" else 0
            parts.append(Contribution(f"the user is interested in {interests}", float(boost)))
        return parts

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        return self.base.rate(queries, pairs)

    def related(self, item: int) -> Floats | None:
        return self.base.related(item)

    @property
    def predicts_ratings(self) -> bool:
        return self._inner.predicts_ratings
