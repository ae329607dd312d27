"""Profiles applied after any model (Degemmis et al. 2004, section 2.3, the second design).

s(u, i) = base(u, i) + boost * spread(u), if i is in one of u's categories of interest

spread(u) is the distance between the base model's best and 50th best score for u, which makes one
boost suit every model. With `mode=prune`, the other items are left out instead.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import field_validator

from likemind._core.arrays import Codes, Floats
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.kernels.lists.ranking import ItemFilter
from likemind.kernels.lists.scores import Deferred, Scores, dense_scores, write_top
from likemind.models import registry
from likemind.models.base import Model
from likemind.models.hybrid.profiled import ProfiledModel
from likemind.models.needs import Need
from likemind.pipeline.inference import best_of, checked_scores, score_table
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution
from likemind.profiles.behaviour_kernels import favoured
from likemind.profiles.extractor import ProfileSettings

_SPREAD_PLACES = 50
_LARGE_CATALOGUE, _SHORTLIST_LENGTHS = 8192, 5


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

    def score(self, queries: Queries) -> Scores:
        if self.settings.mode == "prune":
            return self.pruned(score_table(self.base, queries), queries)
        base = checked_scores(self.base, queries)
        if len(self.data.items) < _LARGE_CATALOGUE:
            return self.reranked(dense_scores(base), queries)
        return _Reranked(self, queries, base)

    def reranked(self, scores: Floats, queries: Queries) -> Floats:
        interested, boosts = self.interests_of(queries).interested, self.boosts(scores, queries)
        return favoured(scores, interested, self.items_by_category, boosts, False)

    def boosts(self, scores: Scores, queries: Queries) -> Floats:
        items, best = best_of(scores, queries, _SPREAD_PLACES, repeats=True)
        spreads = best[:, 0] - np.where(items >= 0, best, best[:, :1]).min(axis=1)
        # Among equal scores, any boost will do.
        return np.where(spreads > 0, spreads, 1) * np.float32(self.settings.boost)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        scores, found = score_table(self.base, query), self.interests_of(query)
        parts = self.base.contributions(query, item)
        parts = parts or [Contribution(f"the score from {self.base.name}", float(scores[0, item]))]
        categories = self.extractor.behaviour.of_items.row(item)[0]
        liked = categories[found.interested[0, categories]]
        if interests := " and ".join(self.interest_in_words(found, each) for each in liked):
            boost = self.boosts(scores, query)[0] if self.settings.mode == "rerank" else 0
            parts.append(Contribution(f"the user is interested in {interests}", float(boost)))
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
        return min(super().batch_size, self.base.batch_size)

    @property
    def predicts_ratings(self) -> bool:
        return self._inner.predicts_ratings

    @property
    def recommends_repeats(self) -> bool:
        return self._inner.recommends_repeats


@dataclass(frozen=True, eq=False)
class _Reranked(Deferred):
    """A list comes from a longer one of the base model, unless a later item could rise into it."""

    model: ProfileRerank
    queries: Queries
    base: Scores

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.queries), len(self.model.data.items)

    def table(self) -> Floats:
        return self.model.reranked(dense_scores(self.base), self.queries)

    def write_top(self, rules: ItemFilter, items: Codes, scores: Floats) -> None:
        model, queries = self.model, self.queries
        shape = len(queries), min(items.shape[1] * _SHORTLIST_LENGTHS, self.shape[1])
        leaders, their_scores = np.empty(shape, np.int32), np.empty(shape, np.float32)
        write_top(self.base, rules, leaders, their_scores)
        interested = model.interests_of(queries).interested
        boosts = model.boosts(self.base, queries) * interested.any(axis=1)

        users, listed = np.nonzero(leaders >= 0)[0].astype(np.int32), leaders[leaders >= 0]
        categories = model.extractor.behaviour.of_items.take(listed)
        liked = interested[users[categories.entry_rows()], categories.indices]
        suits = categories.with_values(liked).row_sums() > 0
        lifted = their_scores[leaders >= 0] + boosts[users] * suits
        write_top(Sparse.from_sorted(users, listed, lifted, self.shape), rules, items, scores)

        unsure = (leaders[:, -1] >= 0) & (scores[:, -1] <= their_scores[:, -1] + boosts)
        for row in np.flatnonzero(unsure).tolist():
            query, own = queries.block(row, row + 1), slice(row, row + 1)
            own_rules = rules._replace(excluded=rules.excluded.block(row, row + 1))
            write_top(score_table(model, query), own_rules, items[own], scores[own])
