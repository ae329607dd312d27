"""Baselines, which a personalised model must beat."""

from functools import cached_property
from typing import Literal

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.hashing import uniform_pairs, uniform_table
from likemind._core.settings import Range, Settings, setting
from likemind._core.sparse import Sparse
from likemind.data.biases import ITEM_DAMPING, SWEEPS, USER_DAMPING, Biases
from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.kernels.lists.dots import BATCH_SIZE, Dots, ItemVectors
from likemind.kernels.lists.scores import Scores
from likemind.models.base import Model
from likemind.models.needs import RATINGS, TIME, Need
from likemind.models.selection import Selection
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution
from likemind.pipeline.scorer import Tags

_QUANTILES = 1024


class MeanSettings(Settings):
    of: Literal["all", "user", "item"] = setting("all", "Whose ratings are averaged.")


class Mean(Model):
    """The mean rating: of everything, of the user or of the item.

    r(u, i) = the mean of all ratings, of the user's ratings, or of the item's.

    Example:
        >>> model = lm.Mean(of="item").fit(lm.load("demo:kind=ratings,rows=2000"))
        >>> model.predict("u1", ["sku-1", "sku-2"]).shape
        (2,)
    """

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
    def tags(self) -> Tags:
        shared = self.settings.of != "user"
        return Tags(same_for_everyone=shared, fallback_name="mean", fallback_ratings=self._fallback)

    def score(self, queries: Queries) -> Scores:
        if self.settings.of == "user":  # the same for every item, so lists are left to the fallback
            return Sparse.empty(len(queries), len(self.data.items))
        return super().score(queries)

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        if self.settings.of == "user":
            return queries.ratings.row_means(empty=np.nan)[pairs.query]
        return self.item_means[pairs.item]

    def _fallback(self, queries: Queries, pairs: Pairs) -> Floats:
        overall = self.data.mean_rating
        if self.settings.of == "user":
            return queries.ratings.row_means(empty=overall)[pairs.query]
        return np.full(len(pairs), overall, np.float32)


class BiasSettings(Settings):
    user_damping: float = setting(
        USER_DAMPING, "Pulls a user's bias towards 0.", ge=0, search=Range(0.5, 50.0, log=True)
    )
    item_damping: float = setting(
        ITEM_DAMPING, "Pulls an item's bias towards 0.", ge=0, search=Range(0.5, 50.0, log=True)
    )
    sweeps: int = setting(SWEEPS, "How often items and users are solved in turn.", ge=1)


class Bias(Model):
    """The mean rating, plus how far the user and the item usually lie from it.

    b(u, i) = mean + b(u) + b(i), where each bias is the sum of its residuals divided by their
    number plus a damping term. Items and users are solved in turn (Koren 2010).

    Example:
        >>> model = lm.Bias().fit(lm.load("demo:kind=ratings,rows=2000"))
        >>> model.predict("u1", ["sku-1", "sku-2"]).shape
        (2,)
    """

    name = "bias"
    needs = (RATINGS,)
    selection = Selection(lambda size: size.ratings / 20, ("rating",), baseline=True)
    settings: BiasSettings
    biases: Biases

    def learn(self, data: Dataset) -> None:
        self.biases = Biases.fit(data.ratings, **dict(self.settings))

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        return self.biases.estimate(queries.ratings, pairs.query, pairs.item)

    def score(self, queries: Queries) -> Dots:
        users = self.biases.users(queries.ratings) + np.float32(self.biases.mean)
        return self._items.dots(users[:, None])

    @cached_property
    def _items(self) -> ItemVectors:
        return ItemVectors(np.ones((len(self.data.items), 1), np.float32), 1, self.biases.items)

    @property
    def tags(self) -> Tags:
        return Tags(batch_size=BATCH_SIZE, fallback_ratings=self.rate)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        return [
            Contribution("the mean rating", self.biases.mean),
            Contribution("how the user tends to rate", float(self.biases.users(query.ratings)[0])),
            Contribution("how the item tends to be rated", float(self.biases.items[item])),
        ]


class PopularSettings(Settings):
    half_life: float | None = setting(None, "Days after which a user counts half.", gt=0)


class Popular(Model):
    """The items with the most users.

    s(i) = the number of users of i. With a half-life, each counts as 2^(-age / half-life), by the
    age of their last interaction with i.

    Example:
        >>> len(lm.Popular(half_life=7).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    name = "popular"
    selection = Selection(lambda size: size.pairs / 100, ("list",), recency=True, baseline=True)
    settings: PopularSettings
    user_counts: Floats

    def unmet_needs(self, data: Dataset) -> list[Need]:
        return [TIME] if self.settings.half_life and not TIME.is_met(data) else []

    def learn(self, data: Dataset) -> None:
        self.user_counts = data.popularity
        if self.settings.half_life and (times := data.interest.time) is not None:
            ages = (data.end_time - times[data.interest.pair_starts[1:] - 1]).clip(min=0)
            weights = np.exp2(-ages / SECONDS_PER_DAY / self.settings.half_life)
            counts = np.bincount(data.history.indices, weights, len(data.items))
            self.user_counts = counts.astype(np.float32)

    @property
    def tags(self) -> Tags:
        return Tags(same_for_everyone=True)

    def score(self, queries: Queries) -> Floats:
        return np.tile(self.user_counts, (len(queries), 1))

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        users = self.data.popularity[item]
        return [Contribution(f"chosen by {users:,.0f} users", float(self.user_counts[item]))]


class RandomSettings(Settings):
    seed: int = setting(0, "Picks the random draw.", ge=0, lt=2**32)


class Random(Model):
    """Random lists, and ratings drawn from the data's distribution.

    s(u, i) is uniform between 0 and 1, and r(u, i) is the training rating at that quantile. Both
    are a hash of the seed, the user and the item, so asking again gives the same answer.

    Example:
        >>> len(lm.Random(seed=1).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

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
