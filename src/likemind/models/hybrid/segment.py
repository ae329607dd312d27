"""Simple filtering (Degemmis et al. 2004, section 3): what is popular among users alike.

s(u, i) = the weighted mean, over u's attribute values f, of the share of f's users who had i

Each attribute weighs the same, and a number belongs in part to the levels near it. A share is
smoothed as if the segment had `smoothing` more users, who choose as everyone does.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import vstack

from likemind._core.arrays import Codes, Floats
from likemind._core.errors import unknown_name
from likemind._core.positions import places_among
from likemind._core.selection import renumbered
from likemind._core.settings import Range, Settings, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.features import AttributeEncoder
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.ranking import ItemFilter
from likemind.kernels.lists.scores import Scores, narrowed
from likemind.models.base import Model
from likemind.models.needs import USER_ATTRIBUTES
from likemind.models.selection import Selection
from likemind.neighbours.attributes import with_column
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import Contribution

_ROUNDING = np.float32(1.0001)
_HEAD_ITEMS, _LARGE_CATALOGUE = 256, 2048  # fit and all lists: 5x faster at 10,000 items


class Head(NamedTuple):
    """Some columns of a matrix, and a bound on the others."""

    items: Codes
    places: Codes  # by item: its position in `items`, or -1
    columns: Sparse
    largest_of_the_rest: Sparse  # one column

    @staticmethod
    def of(matrix: Sparse, items: Codes) -> "Head":
        places = places_among(items, matrix.width)
        rest = matrix.with_values(matrix.data * (places[matrix.indices] < 0)).to_scipy()
        largest = Sparse.from_scipy(rest.max(axis=1).reshape(-1, 1))
        return Head(items, places, renumbered(matrix, places, len(items), 1.0), largest)


@dataclass(frozen=True, eq=False)
class HeadFirstProduct(SparseProduct):
    """Exact lists from the popular items alone, unless the bound lets another one in."""

    head: Head  # of `right`

    def write_top(self, rules: ItemFilter, items: Codes, scores: Floats) -> None:
        (heads, places, columns, largest), left = self.head, self.left
        in_head = narrowed(rules, heads, places, rules.tie_rank[heads])
        SparseProduct(left, columns).write_top(in_head, items, scores)
        ceilings = SparseProduct(left, largest).table()[:, 0] * _ROUNDING
        if len(unsure := np.flatnonzero(scores[:, -1] <= ceilings).astype(np.int32)):
            again = items[unsure], scores[unsure]
            their_rules = rules._replace(excluded=rules.excluded.take(unsure))
            SparseProduct(left.take(unsure), self.right).write_top(their_rules, *again)
            items[unsure], scores[unsure] = again


class SegmentSettings(Settings):
    attributes: tuple[str, ...] = setting(
        (), "The attributes that make segments, as in age+region. By default, all."
    )
    smoothing: float = setting(
        10.0, "Pulls a small segment towards everyone.", ge=0, search=Range(1.0, 300.0, log=True)
    )


class Segment(Model):
    """The items most popular among users with the same static attributes.

    Example:
        >>> model = lm.Segment().fit(lm.load("demo:rows=2000"))
        >>> len(model.recommend(attributes={"age": 30}, n=3))
        3
    """

    name = "segment"
    selection = Selection(lambda size: size.pairs / 4, tasks=("list",))
    needs = (USER_ATTRIBUTES,)
    settings: SegmentSettings
    encoder: AttributeEncoder
    # Segments x items, with a last row for the share of everyone who chose each item.
    choosers: Sparse
    sizes: Floats  # by segment
    user_weights: Sparse  # users x the rows of `choosers`

    def learn(self, data: Dataset) -> None:
        attributes = data.users.attributes
        for name in self.settings.attributes:
            if name not in attributes.columns:
                raise unknown_name("user attribute", name, attributes.columns)
        chosen = list(dict.fromkeys(self.settings.attributes)) or attributes.columns
        self.encoder = AttributeEncoder.fit(attributes.select(attributes[name] for name in chosen))
        self.encoder.require_features(self.name, "users")
        segments = self._segments(attributes)
        members, active = segments.to_scipy().T.tocsr(), data.has_history[:-1]
        counts = members @ data.history.ones().to_scipy()
        self.choosers = Sparse.from_scipy(vstack([counts, data.popularity[None] / active.sum()]))
        self.sizes = (members @ active).astype(np.float32)
        self.user_weights = self._weights(segments)

    def _segments(self, attributes: pl.DataFrame) -> Sparse:
        """An attribute's features have a length of 1, so their squares share out one user."""
        encoded = self.encoder.encode(attributes)
        return encoded.with_values(encoded.data**2)

    def _weights(self, segments: Sparse) -> Sparse:
        """How much each row of `choosers` counts for people in these segments."""
        smoothing = self.settings.smoothing
        sizes = self.sizes[segments.indices] + smoothing
        shares = segments.data / segments.row_sums()[segments.entry_rows()]
        weights = segments.with_values(
            np.divide(shares, sizes, np.zeros_like(shares), where=sizes > 0)
        )
        return with_column(weights, (weights.row_sums() * smoothing).astype(np.float32))

    def _weights_of(self, queries: Queries) -> Sparse:
        if queries.own_attributes is None:
            return self.user_weights.take(queries.users)
        return self._weights(self._segments(queries.own_attributes))

    def score(self, queries: Queries) -> Scores:
        if len(self.data.items) < _LARGE_CATALOGUE:
            return SparseProduct(self._weights_of(queries), self.choosers)
        return HeadFirstProduct(self._weights_of(queries), self.choosers, self._most_popular)

    @cached_property
    def _most_popular(self) -> Head:
        return Head.of(self.choosers, self.data.popular_order[:_HEAD_ITEMS])

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        segments, weights = self._weights_of(query).row(0)
        *counts, overall = (
            values[items == item].sum() for items, values in map(self.choosers.row, segments)
        )
        parts = []
        for segment, weight, count in zip(segments[:-1], weights[:-1], counts, strict=True):
            share = count / self.sizes[segment] if count else 0
            reason = f"chosen by {share:.0%} of the users with {self.encoder.names[segment]}"
            parts.append(
                Contribution(reason, float(weight * (count + self.settings.smoothing * overall)))
            )
        return parts
