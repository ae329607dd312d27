"""User-based (Resnick et al. 1994) and item-based (Sarwar et al. 2001) collaborative filtering."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.selection import renumbered
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.kernels.lists.dots import BATCH_SIZE
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.scores import Scores, dense_scores
from likemind.models.base import stored
from likemind.models.history_model import history_contributions, preferences, rating_power
from likemind.models.knn.neighbourhood import (
    DAMPING,
    SHRINKAGE,
    GroupedPairs,
    NeighbourhoodModel,
    NeighbourhoodSettings,
    chosen_by,
    column_of,
    shared_similarities,
)
from likemind.models.needs import RATINGS, Need
from likemind.models.selection import Selection
from likemind.models.state import SavedModel
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.neighbours.measures import Measure, SimilarityName
from likemind.neighbours.top_k_kernels import strongest
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution
from likemind.pipeline.scorer import Tags

# These make no sense of vectors that are all ones.
_NEED_RATINGS = ("adjusted-cosine", "centered-cosine", "pearson", "pearson-baseline")
_LIST_VECTORS = "What cosine and jaccard compare to make lists. The other measures compare ratings."
_RATINGS_PER_BATCH = 1 << 22


class _SharedSettings(NeighbourhoodSettings):
    k: int = setting(60, "The number of neighbours.", ge=1, search=Range(10, 400, log=True))
    rank_by: Literal["similarity", "rating"] = setting(
        "similarity", "Whether lists rank by summed similarity or by predicted rating."
    )


class CollaborativeSettings(_SharedSettings):
    similarity: SimilarityName | None = setting(  # type: ignore[assignment]
        None, "By default, pearson-baseline for ratings and cosine for lists."
    )
    # Enough that one shared item never makes a perfect neighbour. With overlap=all, more does harm.
    shrinkage: float = setting(2.0, SHRINKAGE, ge=0, search=Range(0.5, 300.0, log=True))
    damping: float = setting(0.3, DAMPING, ge=0, search=Range(0.02, 3.0, log=True))
    rating_power: float = rating_power(1.0)
    list_vectors: Literal["history", "ratings"] = setting("history", _LIST_VECTORS)


class ClassicSettings(_SharedSettings):
    rating_power: float = rating_power(0.0)
    list_vectors: Literal["history", "ratings"] = setting("ratings", _LIST_VECTORS)


class CollaborativeModel(NeighbourhoodModel):
    """Neighbours found from behaviour."""

    state_version = 2
    settings: CollaborativeSettings

    @classmethod
    def migrate(cls, saved: SavedModel) -> None:
        """In version 1, naming `similarity` changed the defaults of other settings."""
        named = {key: value for key, value in saved.settings.items() if value is not None}
        if "similarity" in named:
            named = {"shrinkage": 0.0, "damping": 0.0, "list_vectors": "ratings"} | named
        saved.settings = named | ({"rating_power": 0.0} if saved.data.has_ratings else {})

    def unmet_needs(self, data: Dataset) -> list[Need]:
        settings = self.settings
        needs_ratings = settings.rank_by == "rating" or settings.similarity in _NEED_RATINGS
        missing = [RATINGS] if needs_ratings and not data.has_ratings else []
        return missing + super().unmet_needs(data)

    @property
    def measure(self) -> Measure:
        return replace(super().measure, name=self.settings.similarity or "pearson-baseline")

    @property
    def list_measure(self) -> Measure:
        return replace(super().measure, name=self.settings.similarity or "cosine")

    def rating_vectors(self, ratings: Sparse) -> Sparse:
        """Users x items, as the measure compares them to predict ratings."""
        if self.measure.name == "pearson-baseline":
            return self.data.biases.residuals(ratings)
        return ratings

    def liked(self, users: Queries | Dataset) -> Sparse:
        """Their history weighted by their ratings, without the entries that then weigh nothing."""
        history = preferences(users.history, users, self.settings.rating_power)
        if history is users.history:
            return history
        return renumbered(history, self._every_item, history.width, 1.0)

    @cached_property
    def _every_item(self) -> Codes:
        return np.arange(len(self.data.items), dtype=np.int32)

    def list_vectors(self, users: Queries | Dataset) -> Sparse:
        """Users x items, as the measure compares them to make lists."""
        by_history = self.list_measure.name in ("cosine", "jaccard")
        if self.data.has_ratings and (self.settings.list_vectors == "ratings" or not by_history):
            by_residuals = self.list_measure.name == "pearson-baseline"
            return self.rating_vectors(users.ratings) if by_residuals else users.ratings
        return self.liked(users)

    @property
    def tags(self) -> Tags:
        size = max(_RATINGS_PER_BATCH // len(self.data.items), 1)
        size = size if self.settings.rank_by == "rating" else BATCH_SIZE
        return super().tags._replace(batch_size=size)


class UserKNN(CollaborativeModel):
    """What the most like-minded users chose, and how they rated it.

    r(u, i) = base(u, i) + sum of sim(u, v) * (r(v, i) - base(v, i)) / (damping + sum of sim)
    s(u, i) = the sum of sim(u, v) * x(v, i) over u's k nearest users v, where x weighs v's rating

    Example:
        >>> len(lm.UserKNN(k=20).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    name = "user-knn"
    selection = Selection(lambda size: size.judged_meetings / 500)
    side = "user"

    @cached_property
    def rating_index(self) -> SimilarityIndex:
        return self.data.shared(
            ("user index", self.measure),
            lambda: SimilarityIndex.build(self.rating_vectors(self.data.ratings), self.measure),
        )

    @cached_property
    def residuals_by_item(self) -> Sparse:
        return self.data.shared(
            ("residuals by item", self.settings.estimator),
            lambda: self.residuals(self.data.ratings, "user").transposed(),
        )

    @stored
    def list_index(self) -> SimilarityIndex:
        return SimilarityIndex.build(self.list_vectors(self.data), self.list_measure)

    @cached_property
    def choices(self) -> Sparse:
        return preferences(self.data.history.ones(), self.data, self.settings.rating_power)

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        asked = GroupedPairs.group(pairs.query, pairs.item)
        vectors = self.rating_vectors(queries.ratings).take(asked.targets)
        whole = None
        if not queries.changed:
            everyone = partial(self.rating_vectors, self.data.ratings)
            whole = shared_similarities(self.data, "users", self.rating_index, everyone)
        targets = Targets(vectors, queries.users[asked.targets])
        sums = self.sums(self.rating_index, targets, asked, self.residuals_by_item, whole)
        return self.ratings_from(sums, self.bases(queries, pairs, "user"))

    def nearest_users(self, queries: Queries) -> Sparse:
        targets = Targets(self.list_vectors(queries), queries.users)
        return self.list_index.nearest(targets, self.settings.k)

    def score(self, queries: Queries) -> Scores:
        if self.settings.rank_by == "rating":
            return super().score(queries)
        return SparseProduct(self.nearest_users(queries), self.choices)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        if self.settings.rank_by == "rating":
            return []
        return chosen_by(self.nearest_users(query), self.choices, item, "most like-minded users")


class ClassicUserKNN(UserKNN):
    """The textbook `user-knn`: one similarity of ratings, with no shrinkage or damping.

    The formulas are those of `UserKNN`, with damping = 0 and x blind to the ratings' values.

    Example:
        >>> model = lm.ClassicUserKNN(k=40).fit(lm.load("demo:kind=ratings,rows=2000"))
        >>> model.predict("u1", ["sku-1", "sku-2"]).shape
        (2,)
    """

    name = "user-knn-classic"
    settings: ClassicSettings  # type: ignore[assignment]


class ItemKNN(CollaborativeModel):
    """Items like those that the user chose, and how the user rated those.

    r(u, i) = base(u, i) + sum of sim(i, j) * (r(u, j) - base(u, j)) / (damping + sum of sim)
    s(u, i) = the sum of sim(i, j) * x(u, j) over i's k nearest items j, where x weighs u's history

    Example:
        >>> len(lm.ItemKNN(k=20).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    name = "item-knn"
    selection = Selection(lambda size: size.item_meetings / 400)

    def _indexed(self, by_user: Sparse, measure: Measure) -> tuple[Sparse, SimilarityIndex]:
        """The items' vectors, and their index."""
        vectors = by_user.transposed()
        return vectors, SimilarityIndex.build(vectors, measure, by_user)

    @cached_property
    def rating_space(self) -> tuple[Sparse, SimilarityIndex]:
        return self.data.shared(
            ("item ratings", self.measure),
            lambda: self._indexed(self.rating_vectors(self.data.ratings), self.measure),
        )

    @cached_property
    def list_space(self) -> tuple[Sparse, SimilarityIndex]:
        return self._indexed(self.list_vectors(self.data), self.list_measure)

    @stored
    def weights(self) -> Sparse:
        """Entry (j, i) is sim(i, j) where j is among the k nearest of i."""
        vectors, index = self.list_space
        key = ("item lists", self.settings.list_vectors, self.settings.rating_power)
        if (whole := shared_similarities(self.data, key, index, lambda: vectors)) is not None:
            return strongest(whole, self.settings.k).transposed()
        return index.nearest(Targets.of_all(vectors), self.settings.k).transposed()

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        vectors, index = self.rating_space
        asked = GroupedPairs.group(pairs.item, pairs.query)
        targets = Targets(vectors.take(asked.targets), asked.targets)
        whole = shared_similarities(self.data, "items", index, lambda: vectors)
        sums = self.sums(index, targets, asked, self.residuals(queries.ratings, "item"), whole)
        return self.ratings_from(sums, self.bases(queries, pairs, "item"))

    def score(self, queries: Queries) -> Scores:
        if self.settings.rank_by == "rating":
            return super().score(queries)
        return SparseProduct(self.liked(queries), self.weights)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        if self.settings.rank_by == "rating":
            return []
        codes, values = self.liked(query).row(0)
        amounts = values * column_of(self.weights, codes, item)
        return history_contributions(codes, amounts, self.data.items)

    def related(self, item: int) -> Floats:
        vectors, index = self.list_space
        target = Targets(vectors.block(item, item + 1), np.array([item], np.int32))
        row: Floats = dense_scores(index.rows(target))[0]
        return row


class ClassicItemKNN(ItemKNN):
    """The textbook `item-knn`: one similarity of ratings, with no shrinkage or damping.

    The formulas are those of `ItemKNN`, with damping = 0 and x blind to the ratings' values.

    Example:
        >>> model = lm.ClassicItemKNN(k=40).fit(lm.load("demo:kind=ratings,rows=2000"))
        >>> model.predict("u1", ["sku-1", "sku-2"]).shape
        (2,)
    """

    name = "item-knn-classic"
    settings: ClassicSettings  # type: ignore[assignment]
