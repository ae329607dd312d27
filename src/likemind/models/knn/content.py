"""Content-based filtering (Haddad et al. 2015, section 3.2.3), with sim from items' attributes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.scores import Scores, dense_scores
from likemind.models.base import stored
from likemind.models.history_model import weighted_by_rating
from likemind.models.knn.by_attributes import AttributeModel, AttributeSettings
from likemind.models.knn.neighbourhood import shared_similarities
from likemind.models.needs import ITEM_ATTRIBUTES
from likemind.models.selection import Selection
from likemind.neighbours.attributes import AttributeIndex, distinct_rows
from likemind.neighbours.index import Targets
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution


class ContentSettings(AttributeSettings):
    k: int = setting(60, "The number of neighbours.", ge=1, search=Range(10, 400, log=True))
    popularity: float = setting(
        0.5,
        "The power of an item's popularity in a list's score.",
        ge=0,
        le=4,
        search=Range(0.0, 1.5),
    )


class Neighbours(NamedTuple):
    kinds: Codes  # of each item
    weights: Sparse  # entry (kind, i) is what having an item of that kind adds to the score of i


class Content(AttributeModel):
    """Items whose attributes are like those of the items that the user liked.

    r(u, i) = base(u, i) + sum of sim(i, j) * (r(u, j) - base(u, j)) / (damping + sum of sim)
    s(u, i) = users(i)^popularity * the sum of sim(i, j) * x(u, j) over i's k nearest items j

    x is the strength of u's events times the rating's place on the scale. For lists, items with
    the same attributes count as one kind, or identical products would be each other's only
    neighbours. A new item counts as averagely popular, and takes over its neighbours' biases.

    Example:
        >>> len(lm.Content(k=20).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    name = "content"
    selection = Selection(
        lambda size: size.ratings / 2 + 1000 * size.items**2 * (4 if size.ratings else 1)
    )
    needs = (ITEM_ATTRIBUTES,)
    settings: ContentSettings

    @cached_property
    def index(self) -> AttributeIndex:
        return AttributeIndex.of(self.item_vectors, self.measure)

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        residuals = self.residuals(queries.ratings, "item")
        new = self.data.ratings_by_item.lengths()[pairs.item] == 0
        sums = np.empty((len(pairs), 3), np.float32)
        if not new.all():
            sums[~new] = self._sums(pairs.take(~new), residuals)
        if new.any():
            sums[new] = self._sums(pairs.take(new), residuals.shifted(by_column=-self.item_offsets))
        return self.ratings_from(sums, self.bases(queries, pairs, "item"))

    def _sums(self, pairs: Pairs, residuals: Sparse) -> Floats:
        items = Targets(self.item_vectors, np.arange(len(self.data.items), dtype=np.int32))
        whole = shared_similarities(self.data, "content", self.index, lambda: self.item_vectors)
        return self.pair_sums(self.index, items, pairs.item, pairs.query, residuals, whole)

    @stored
    def neighbours(self) -> Neighbours:
        examples, kinds = distinct_rows(self.item_vectors)
        vectors = self.item_vectors.take(examples)
        every_kind = Targets(vectors, np.full(len(examples), -1, np.int32))
        index = AttributeIndex.of(vectors, self.measure)
        nearest = index.nearest(every_kind, self.settings.k).take(kinds)
        users = self.data.popularity
        boosts = np.where(users > 0, users, users.mean(where=users > 0)) ** self.settings.popularity
        boosted = nearest.with_values(nearest.data * boosts.repeat(nearest.lengths()))
        return Neighbours(kinds, boosted.transposed())

    def _likings(self, queries: Queries) -> Sparse:
        """Queries x kinds, with an entry for each item of the history."""
        history, (kinds, weights) = queries.history, self.neighbours
        if self.data.has_ratings:
            history = weighted_by_rating(history, queries.ratings, self.data, 1.0)
        columns = kinds[history.indices].view(np.uint32)
        return history._replace(indices=columns, width=weights.height)

    def score(self, queries: Queries) -> Scores:
        return SparseProduct(self._likings(queries), self.neighbours.weights)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        likings, history = self._likings(query), query.history.indices
        weights = self.neighbours.weights.take(likings.indices.view(np.int32))
        hits = weights.indices == item
        return [
            Contribution(
                self._reason(item, int(history[place])), float(weight * likings.data[place])
            )
            for place, weight in zip(weights.entry_rows()[hits], weights.data[hits], strict=True)
            if likings.data[place]
        ]

    def _reason(self, item: int, other: int) -> str:
        (ours, values), (theirs, _) = self.item_vectors.row(item), self.item_vectors.row(other)
        shared = ours[np.argsort(-values, kind="stable")]
        shared = shared[np.isin(shared, theirs)]
        names = [
            self.item_encoder.attributes[each].name for each in self.item_encoder.owners[shared]
        ]
        alike = f", and is alike in {', '.join(list(dict.fromkeys(names))[:3])}" if names else ""
        return f"{self.data.items.titles[other]} is in the history{alike}"

    def related(self, item: int) -> Floats:
        target = Targets(self.item_vectors.block(item, item + 1), np.array([item], np.int32))
        row = dense_scores(self.index.rows(target))[0]
        return np.where(row > 0, row, np.float32(-np.inf))
