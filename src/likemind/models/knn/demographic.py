"""Demographic filtering (Haddad et al. 2015, section 3.2.4), with sim from attributes."""

from functools import cached_property

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.features import AttributeEncoder, encoder_of
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.scores import Scores
from likemind.models.history_model import preferences, rating_power
from likemind.models.knn.by_attributes import (
    AttributeModel,
    AttributeSettings,
    places_with_unknown,
)
from likemind.models.knn.neighbourhood import chosen_by
from likemind.models.needs import ITEM_ATTRIBUTES, USER_ATTRIBUTES, Need
from likemind.models.selection import Selection
from likemind.models.state import SavedModel
from likemind.neighbours.attributes import AttributeIndex
from likemind.neighbours.index import Targets
from likemind.neighbours.top_k_kernels import strongest
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution

_BATCH_SIZE = 1024  # users, of whom those with the same attributes share a search
_MOST_SUMS = 1 << 22  # of a user's neighbours for one item, at a time


class DemographicSettings(AttributeSettings):
    k: int = setting(
        200, "The number of neighbouring users.", ge=1, search=Range(20, 1000, log=True)
    )
    item_k: int = setting(
        5, "The number of neighbouring items.", ge=1, search=Range(1, 30, log=True)
    )
    own_item: bool = setting(True, "Whether an item is the first of its own neighbours.")
    pool: int = setting(20_000, "Neighbours come from this many of the most active users.", ge=1)
    rating_power: float = rating_power(1.0)


class Demographic(AttributeModel):
    """What users with similar attributes chose, and how they rated it and items like it.

    r(u, i) = base(u, i) + sum of w * (r(v, j) - base(v, j)) / (damping + sum of w), over u's k
              nearest users v and i's item_k nearest items j, with w = sim(u, v) * sim(i, j)
    s(u, i) = the sum of sim(u, v) * x(v, i) over u's k nearest users v, where x weighs v's rating

    Without item attributes, an item's only neighbour is itself. An item without ratings takes over
    its neighbours' biases too.

    Example:
        >>> len(lm.Demographic(k=50).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    name = "demographic"
    selection = Selection(
        lambda size: size.pairs + (4000 * size.items**2 if size.ratings else 0), tasks=()
    )
    needs = (USER_ATTRIBUTES,)
    side = "user"
    state_version = 2
    settings: DemographicSettings
    user_encoder: AttributeEncoder
    pool: Codes  # the most active come first, and so win ties

    @classmethod
    def migrate(cls, saved: SavedModel) -> None:
        if saved.data.has_ratings:
            saved.settings["rating_power"] = 0.0

    def unmet_needs(self, data: Dataset) -> list[Need]:
        lacks_items = not self.settings.own_item and not ITEM_ATTRIBUTES.is_met(data)
        return super().unmet_needs(data) + [ITEM_ATTRIBUTES] * lacks_items

    def learn(self, data: Dataset) -> None:
        super().learn(data)
        self.user_encoder = encoder_of(data.users)
        activity = data.history.lengths() * (self.user_vectors.lengths() > 0)
        self.pool = _by_falling_count(activity)[: self.settings.pool]

    @cached_property
    def user_vectors(self) -> Sparse:
        return self.user_encoder.vectors_of(self.data.users)

    @cached_property
    def index(self) -> AttributeIndex:
        return AttributeIndex.of(self.user_vectors.take(self.pool), self.measure)

    @cached_property
    def places(self) -> Codes:
        return places_with_unknown(self.pool, len(self.data.users))

    @cached_property
    def residuals_by_item(self) -> Sparse:
        return self.residuals(self.data.ratings, "user").take(self.pool).transposed()

    @cached_property
    def choices(self) -> Sparse:
        everyone = preferences(self.data.history.ones(), self.data, self.settings.rating_power)
        return everyone.take(self.pool)

    @cached_property
    def rated_items(self) -> Codes:
        """The items that can be neighbours. The most rated come first, and so win ties."""
        return _by_falling_count(self.residuals_by_item.lengths())

    @cached_property
    def item_places(self) -> Codes:
        return places_with_unknown(self.rated_items, len(self.data.items))

    @cached_property
    def item_index(self) -> AttributeIndex:
        return AttributeIndex.of(self.item_vectors.take(self.rated_items), self.measure)

    def _users(self, queries: Queries) -> Targets:
        if queries.own_attributes is None:
            return Targets(self.user_vectors.take(queries.users), self.places[queries.users])
        return Targets(self.user_encoder.encode(queries.own_attributes), self.places[queries.users])

    def item_neighbours(self, items: Codes) -> Sparse:
        """A row for each of these items. One that nobody rated has only others to go by."""
        settings, places = self.settings, self.item_places[items]
        own = settings.own_item & (places >= 0)
        # Above 1, so that an item comes before others with the same attributes.
        rows, columns, values = np.flatnonzero(own), places[own], np.full(own.sum(), 2, np.float32)
        wanting = np.flatnonzero(~own | (settings.item_k > 1))
        if self.item_encoder.width and len(wanting):
            targets = Targets(self.item_vectors.take(items[wanting]), places[wanting])
            nearest = self.item_index.nearest(targets, settings.item_k)
            rows = np.append(rows, wanting[nearest.entry_rows()])
            columns = np.append(columns, nearest.indices.view(np.int32))
            values = np.append(values, nearest.data)
        order, shape = np.argsort(rows, kind="stable"), (len(items), len(self.data.items))
        found = Sparse.from_sorted(
            rows[order].astype(np.int32), columns[order], values[order], shape
        )
        found = strongest(found, settings.item_k)
        found = found._replace(indices=self.rated_items[found.indices].view(np.uint32))
        if settings.estimator == "mean":
            return found.ones()
        return found.with_values(found.data.clip(max=1))

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        targets, sums = self._users(queries), np.zeros((len(pairs), 3), np.float32)
        items, positions = np.unique(pairs.item, return_inverse=True)
        neighbours = self.item_neighbours(items)
        new = self.data.ratings_by_item.lengths()[pairs.item] == 0
        # In order of user, so that few need their similarities in two parts.
        order = np.argsort(pairs.query, kind="stable")
        most = len(pairs) * int(neighbours.lengths().max())
        for part in np.array_split(order, most // _MOST_SUMS + 1):
            near = neighbours.take(positions[part].astype(np.int32))
            owners, others = near.entry_rows(), near.indices.view(np.int32)
            if not len(owners):
                continue
            users = pairs.query[part][owners]
            by_item = self.pair_sums(self.index, targets, users, others, self.residuals_by_item)
            by_item[:, 0] += by_item[:, 1] * self.item_offsets[others] * new[part][owners]
            by_item[:, :2] *= near.data[:, None]
            sums[part] = np.column_stack(
                [np.bincount(owners, each, len(part)) for each in by_item.T]
            )
        return self.ratings_from(sums, self.bases(queries, pairs, "user"))

    def score(self, queries: Queries) -> Scores:
        nearest = self.index.nearest(self._users(queries), self.settings.k)
        return SparseProduct(nearest, self.choices)

    @property
    def batch_size(self) -> int:
        return _BATCH_SIZE

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        nearest = self.index.nearest(self._users(query), self.settings.k)
        return chosen_by(nearest, self.choices, item, "users with the closest attributes")


def _by_falling_count(counts: Codes) -> Codes:
    """Those whose count is above 0. An index cannot be empty, so there is always one."""
    order = np.argsort(-counts, kind="stable").astype(np.int32)
    return order[: max(np.count_nonzero(counts), 1)]
