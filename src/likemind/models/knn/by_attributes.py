"""Content-based and demographic filtering (Haddad et al. 2015, sections 3.2.3 and 3.2.4)."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Positions
from likemind._core.pool import map_chunks
from likemind._core.positions import places_among
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.features import AttributeEncoder, encoder_of
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.scores import Scores, dense_scores
from likemind.models.base import stored
from likemind.models.history_model import preferences, rating_power, weighted_by_rating
from likemind.models.knn.neighbourhood import (
    DAMPING,
    GroupedPairs,
    NeighbourhoodModel,
    NeighbourhoodSettings,
    chosen_by,
    shared_similarities,
)
from likemind.models.needs import ITEM_ATTRIBUTES, USER_ATTRIBUTES, Need
from likemind.models.selection import Selection
from likemind.models.state import SavedModel
from likemind.neighbours.attributes import AttributeIndex, distinct_rows, nearest_of_each
from likemind.neighbours.index import Targets
from likemind.neighbours.top_k_kernels import strongest
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution
from likemind.pipeline.scorer import Tags

_RATINGS_PER_BATCH = 1024
_MOST_SUMS = 1 << 22  # of a user's neighbours for one item, at a time
_COST_OF_A_BATCH = 200_000  # in similarities


class AttributeSettings(NeighbourhoodSettings):
    damping: float = setting(2.0, DAMPING, ge=0, search=Range(0.2, 20.0, log=True))
    min_overlap: int = setting(0, "The fewest shared features that make a neighbour.", ge=0)


class AttributeModel(NeighbourhoodModel):
    """Neighbours found from attributes."""

    item_encoder: AttributeEncoder

    def unmet_needs(self, data: Dataset) -> list[Need]:
        if missing := super().unmet_needs(data):
            return missing
        entities, need = (
            (data.users, USER_ATTRIBUTES) if self.side == "user" else (data.items, ITEM_ATTRIBUTES)
        )
        if encoder_of(entities).width:
            return []
        return [need._replace(name=f"{need.name} other than ids and constants")]

    def learn(self, data: Dataset) -> None:
        self.item_encoder = encoder_of(data.items)

    @cached_property
    def item_vectors(self) -> Sparse:
        return self.item_encoder.vectors_of(self.data.items)

    @cached_property
    def item_offsets(self) -> Floats:
        """Each item's own part of the base, which an unrated item must get from its neighbours."""
        if self.settings.estimator == "baseline":
            return self.data.biases.items
        if self.settings.estimator == "centered" and self.side == "item":
            return self.data.item_means - np.float32(self.data.mean_rating)
        return np.zeros(len(self.data.items), np.float32)

    def pair_sums(
        self,
        index: AttributeIndex,
        everyone: Targets,
        targets: Codes,
        others: Codes,
        residuals: Sparse,
        whole: Sparse | None = None,
    ) -> Floats:
        """`sums`, for pairs of one of `everyone` and a row of `residuals`.

        Nearly all attribute vectors have some similarity, but only those in a pair's row count.
        So where it saves work, a few rows at a time get an index of just their columns.
        """
        may_narrow = whole is None and self.settings.neighbours == "raters"
        if not may_narrow or not (batches := _batches(targets, others, residuals)):
            asked = GroupedPairs.group(targets, others)
            return self.sums(index, everyone.take(asked.targets), asked, residuals, whole)
        sums = np.empty((len(targets), 3), np.float32)

        def add_up(number: int, _: int) -> None:
            pairs = batches[number]
            rows, positions = np.unique(others[pairs], return_inverse=True)
            ratings = residuals.take(rows)
            members, columns = np.unique(ratings.indices.view(np.int32), return_inverse=True)
            ratings = ratings._replace(indices=columns.astype(np.uint32), width=len(members))
            asked = GroupedPairs.group(targets[pairs], positions.astype(np.int32))
            vectors, own = everyone.take(asked.targets)
            narrowed = Targets(vectors, _places_with_unknown(members, residuals.width)[own])
            sums[pairs] = self.sums(index.among(members), narrowed, asked, ratings)

        map_chunks(add_up, len(batches), 1, "Predicting")
        return sums


def _batches(targets: Codes, others: Codes, residuals: Sparse) -> list[Positions]:
    """The pairs of a few `others` at a time, or nothing if whole rows of similarities cost less."""
    whole_cost = np.count_nonzero(np.bincount(targets)) * residuals.width
    if whole_cost < 2 * _COST_OF_A_BATCH:
        return []
    ratings = residuals.lengths() * (np.bincount(others, minlength=residuals.height) > 0)
    batch_of_row = ratings.cumsum() // _RATINGS_PER_BATCH
    batch_of_pair = batch_of_row[others]
    sizes, widths = np.bincount(batch_of_pair), np.bincount(batch_of_row, ratings)
    cost = widths[batch_of_pair].sum() + np.count_nonzero(sizes) * _COST_OF_A_BATCH
    if cost > whole_cost:
        return []
    return np.split(np.argsort(batch_of_pair, kind="stable"), sizes[sizes > 0].cumsum()[:-1])


def _places_with_unknown(members: Codes, count: int) -> Codes:
    """Each code's position among `members` or -1, and a last -1 for the code -1."""
    return places_among(members, count + 1)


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
        items = Targets.of_all(self.item_vectors)
        whole = shared_similarities(self.data, "content", self.index, lambda: self.item_vectors)
        return self.pair_sums(self.index, items, pairs.item, pairs.query, residuals, whole)

    @stored
    def neighbours(self) -> Neighbours:
        examples, kinds = distinct_rows(self.item_vectors)
        vectors = self.item_vectors.take(examples)
        nearest = nearest_of_each(vectors, self.measure, self.settings.k).take(kinds)
        users = self.data.popularity
        boosts = np.where(users > 0, users, users.mean(where=users > 0)) ** self.settings.popularity
        boosted = nearest.with_values(nearest.data * boosts.repeat(nearest.lengths()))
        return Neighbours(kinds, boosted.transposed())

    def _liked_kinds(self, queries: Queries) -> Sparse:
        """Queries x kinds, with an entry for each item of the history."""
        history, (kinds, weights) = queries.history, self.neighbours
        if self.data.has_ratings:
            history = weighted_by_rating(history, queries.ratings, self.data, 1.0)
        columns = kinds[history.indices].view(np.uint32)
        return history._replace(indices=columns, width=weights.height)

    def score(self, queries: Queries) -> Scores:
        return SparseProduct(self._liked_kinds(queries), self.neighbours.weights)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        liked, history = self._liked_kinds(query), query.history.indices
        weights = self.neighbours.weights.take(liked.indices.view(np.int32))
        hits = weights.indices == item
        return [
            Contribution(self._reason(item, int(history[place])), float(weight * liked.data[place]))
            for place, weight in zip(weights.entry_rows()[hits], weights.data[hits], strict=True)
            if liked.data[place]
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
        return _places_with_unknown(self.pool, len(self.data.users))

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
        return _places_with_unknown(self.rated_items, len(self.data.items))

    @cached_property
    def item_index(self) -> AttributeIndex:
        return AttributeIndex.of(self.item_vectors.take(self.rated_items), self.measure)

    def _users(self, queries: Queries) -> Targets:
        if queries.own_attributes is None:
            return Targets(self.user_vectors, self.places).take(queries.users)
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
    def tags(self) -> Tags:
        # Users with the same attributes share a search, which pays in large batches.
        return super().tags._replace(batch_size=1024)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        nearest = self.index.nearest(self._users(query), self.settings.k)
        return chosen_by(nearest, self.choices, item, "users with the closest attributes")


def _by_falling_count(counts: Codes) -> Codes:
    """Those whose count is above 0. An index cannot be empty, so there is always one."""
    order = np.argsort(-counts, kind="stable").astype(np.int32)
    return order[: max(np.count_nonzero(counts), 1)]
