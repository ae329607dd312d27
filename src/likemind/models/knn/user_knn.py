"""User-based collaborative filtering (Resnick et al. 1994; Haddad et al. 2015, section 3.2.1).

r(u, i) = base(u, i) + sum of sim(u, v) * (r(v, i) - base(v, i)) / (damping + sum of sim(u, v))
s(u, i) = the sum of sim(u, v) over those of u's k nearest users v who had i
"""

from functools import cached_property

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.sparse import Sparse
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.scores import Scores
from likemind.models.base import stored
from likemind.models.knn.collaborative import CollaborativeModel
from likemind.models.knn.neighbourhood import Asked, shared_similarities
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution


class UserKNN(CollaborativeModel):
    """What the most like-minded users chose, and how they rated it."""

    name = "user-knn"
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
        return self.data.history.ones()

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        asked = Asked.group(pairs.query, pairs.item)
        vectors = self.rating_vectors(queries.ratings).take(asked.targets)
        whole = None
        if not queries.changed:
            whole = shared_similarities(
                self.data,
                "users",
                self.rating_index,
                lambda: self.rating_vectors(self.data.ratings),
            )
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
        users, similarities = self.nearest_users(query).row(0)
        had_it = np.isin(users, self.data.history_by_item.row(item)[0])
        # Explanations reach shoppers, so they do not name other users.
        reason = f"chosen by {had_it.sum()} of the {len(users)} most like-minded users"
        return [Contribution(reason, float(similarities[had_it].sum()))]
