"""The context-aware frequentist model (Haddad et al. 2015, equations 1 and 4).

p(e | u, i, q) = sum over groups g and categories c of p(e | g, c, q) * p(g | u) * p(c | i)
r(u, i, q) = sum over rating levels e of e * p(e | u, i, q), or the median of that distribution

A high expected rating does not make an item wanted, so lists have groups, categories and a table
of their own, whose outcome is "chosen or not":

s(u, i, q) = popularity(i) * lift(u, i, q) * liking(u, i, q)

The lift is equation 1 over how many times more often than everyone a group picks from a category.
The liking is the chance of a rating at the mean or above, and 1 for data without ratings.
"""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from likemind._core.arrays import Floats
from likemind.data.dataset import Dataset
from likemind.kernels.lists.dots import BATCH_SIZE, Dots, ItemVectors
from likemind.kernels.lists.scores import Scores
from likemind.models.base import Model, stored
from likemind.models.frequentist import overview
from likemind.models.frequentist.fitting import ClassicSettings, FrequentistSettings, fit_mixture
from likemind.models.frequentist.mixture import Mixture, Reader, rating_levels
from likemind.models.needs import ITEM_ATTRIBUTES, USER_ATTRIBUTES, Need
from likemind.models.selection import Selection
from likemind.models.state import SavedModel
from likemind.neighbours.clustering.clusters import Description
from likemind.pipeline import inputs
from likemind.pipeline.context import Context
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution
from likemind.pipeline.scorer import Tags

# The users that every item is credited with, so that new ones rank too.
_POPULARITY_PRIOR = np.float32(0.5)


class Frequentist(Model):
    """How each group of users rates and picks each category of items, in each context.

    Example:
        >>> model = lm.Frequentist().fit(lm.load("demo:rows=2000"))
        >>> model.distribution("u1", "sku-1", context={"companion": "family"}).height
        1
    """

    name = "frequentist"
    selection = Selection(lambda size: 2.2 * size.pairs + size.cells / 400, tasks=("rating",))
    settings: FrequentistSettings
    main: Mixture  # of the ratings or, in data without any, of the choices
    state_version = 2

    @classmethod
    def migrate(cls, saved: SavedModel) -> None:
        if saved.settings["plain"]:
            saved.name = "frequentist-classic"

    def unmet_needs(self, data: Dataset) -> list[Need]:
        views = {USER_ATTRIBUTES: self.settings.user_view, ITEM_ATTRIBUTES: self.settings.item_view}
        wanted = [need for need, view in views.items() if view in ("attributes", "mixed")]
        return [need for need in wanted if not need.is_met(data)]

    def learn(self, data: Dataset) -> None:
        self.main = fit_mixture(data, self.settings, rating_levels(data))

    @stored
    def choices(self) -> Mixture | None:
        """The second mixture that lists need, where the main one is of ratings."""
        if self.main.levels is None or self.settings.rank_by == "rating":
            return None
        return fit_mixture(self.data, self.settings, None)

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        levels = self.main.outcomes
        if self.settings.estimate == "median":
            below = self.probabilities(queries, pairs).cumsum(axis=1)[:, :-1] < 0.5
            medians: Floats = levels[below.sum(axis=1)]
            return medians
        # Counted from the lowest level, so that rounding cannot move a rating that is certain.
        above = self.main.of_pairs(queries, pairs, self.main.expectation_of(levels - levels[0]))
        ratings: Floats = above[:, 0] + levels[0]
        return ratings

    @property
    def tags(self) -> Tags:
        return Tags(BATCH_SIZE, fallback_name="average-membership", fallback_ratings=self.rate)

    def probabilities(self, queries: Queries, pairs: Pairs) -> Floats:
        """Equation 1: pairs x `main.outcomes`."""
        return self.main.of_pairs(queries, pairs, self.main.distributions)

    def distribution(
        self, users: Any, items: Any, context: Context | None = None, time: Any = None
    ) -> pl.DataFrame:
        """Predict each rating's distribution. The arguments are those of `predict`.

        Returns:
            A row for each pair, and a column of probabilities for each rating level. Without
            ratings the levels are 0 and 1, for chosen or not.
        """
        chances = self.probabilities(*inputs.rating_queries(self.data, users, items, context, time))
        names = [np.format_float_positional(level, trim="-") for level in self.main.outcomes]
        return pl.DataFrame(chances, schema=names, orient="row")

    @cached_property
    def _ranking(self) -> tuple[Mixture, Reader]:
        """The mixture that orders lists, and what is read from its cells."""
        if self.settings.rank_by == "rating":
            return self.main, self.main.expectation_of(self.main.outcomes)
        choices = self.choices or self.main
        return choices, choices.lifts

    @cached_property
    def _item_weights(self) -> Floats:
        if self.settings.rank_by == "rating":
            return np.ones(len(self.data.items), np.float32)
        return self.data.popularity + _POPULARITY_PRIOR

    @cached_property
    def _ranked_items(self) -> ItemVectors:
        vectors = self._ranking[0].categories[:-1] * self._item_weights[:, None]
        return ItemVectors(vectors, vectors.shape[1])

    @cached_property
    def _rated_items(self) -> ItemVectors:
        return ItemVectors(self.main.categories[:-1], self.main.categories.shape[1])

    def _likings(self, queries: Queries) -> Floats:
        """Queries x the categories of the ratings: the chance of the mean rating or more."""
        levels = self.main.outcomes
        liked = levels >= min(self.data.mean_rating, levels[-1])
        return self.main.of_categories(queries, self.main.expectation_of(liked))

    def score(self, queries: Queries) -> Scores:
        mixture, read = self._ranking
        values = mixture.of_categories(queries, read)
        if self.choices is None:
            return self._ranked_items.dots(values)
        likings = self._likings(queries)
        # The nearer a discount is to 1, the fewer items a list has to look at.
        most = likings.max(axis=1, keepdims=True)
        return Dots(values * most, self._ranked_items, self._rated_items.dots(likings / most))

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        mixture, read = self._ranking
        weight = self._item_weights[item]
        if self.choices is not None:
            weight *= self._likings(query)[0] @ self.main.categories[item]
        values = mixture.of_categories(query, read)[0]
        if self.settings.rank_by == "choice":
            verdict = "pick {} {:.1f} times as often as others do"
        else:
            verdict = (
                "pick {} with the chance {:.3f}" if mixture.levels is None else "rate {} {:.2f}"
            )
        return [
            Contribution(
                f"similar users {verdict.format(overview.items_like(category), value)}",
                float(weight * share * value),
            )
            for category, share, value in zip(
                self._categories, mixture.categories[item], values, strict=True
            )
            if share > 0
        ]

    @cached_property
    def _categories(self) -> list[Description]:
        return overview.descriptions(self._ranking[0], self.data, "items")

    def related(self, item: int) -> Floats:
        """The overlap of two items' memberships: the Bhattacharyya coefficient."""
        categories = self._ranking[0].categories[:-1]
        overlaps: Floats = np.einsum("ic,c->i", np.sqrt(categories), np.sqrt(categories[item]))
        return overlaps

    def overview(self) -> dict[str, Any]:
        """The groups and categories in words, the table, and the effect of each context."""
        return overview.summarise(self.main, self.data)


class ClassicFrequentist(Frequentist):
    """The frequentist model as published: unrefined clusters, and lists by expected rating.

    Example:
        >>> lm.ClassicFrequentist().settings.groups
        15
    """

    name = "frequentist-classic"
    settings_class = ClassicSettings
