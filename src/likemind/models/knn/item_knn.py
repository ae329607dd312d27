"""Item-based collaborative filtering (Sarwar et al. 2001; Haddad et al. 2015, section 3.2.2).

r(u, i) = base(u, i) + sum of sim(i, j) * (r(u, j) - base(u, j)) / (damping + sum of sim(i, j))
s(u, i) = the sum of sim(i, j) over those of i's k nearest items j that u had
"""

from functools import cached_property

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.sparse import Sparse
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.scores import Scores, dense_scores
from likemind.models.base import stored
from likemind.models.item_weights import history_parts
from likemind.models.knn.collaborative import CollaborativeModel
from likemind.models.knn.neighbourhood import Asked, shared_similarities
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.neighbours.measures import Measure
from likemind.neighbours.top_k_kernels import strongest
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution


class ItemKNN(CollaborativeModel):
    """Items like those that the user chose, and how the user rated those."""

    name = "item-knn"

    def _indexed(self, by_user: Sparse, measure: Measure) -> tuple[Sparse, SimilarityIndex]:
        vectors = by_user.transposed()
        return vectors, SimilarityIndex.build(vectors, measure)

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
        key = ("item lists", self.settings.similarity is None)
        if (whole := shared_similarities(self.data, key, index, lambda: vectors)) is not None:
            return strongest(whole, self.settings.k).transposed()
        every_item = Targets(vectors, np.arange(vectors.height, dtype=np.int32))
        return index.nearest(every_item, self.settings.k).transposed()

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        vectors, index = self.rating_space
        asked = Asked.group(pairs.item, pairs.query)
        targets = Targets(vectors.take(asked.targets), asked.targets)
        whole = shared_similarities(self.data, "items", index, lambda: vectors)
        sums = self.sums(index, targets, asked, self.residuals(queries.ratings, "item"), whole)
        return self.ratings_from(sums, self.bases(queries, pairs, "item"))

    def score(self, queries: Queries) -> Scores:
        if self.settings.rank_by == "rating":
            return super().score(queries)
        return SparseProduct(queries.history, self.weights)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        if self.settings.rank_by == "rating":
            return []
        return history_parts(query.history, self.weights, item, self.data.items)

    def related(self, item: int) -> Floats:
        vectors, index = self.list_space
        target = Targets(vectors.block(item, item + 1), np.array([item], np.int32))
        row: Floats = dense_scores(index.rows(target))[0]
        return row
