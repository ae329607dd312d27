"""Simple filtering (Degemmis et al. 2004, section 3): what is popular among users alike.

s(u, i) = the weighted mean, over u's attribute values f, of the share of f's users who had i

Each attribute weighs the same, and a number belongs in part to the levels near it. A share is
smoothed as if the segment had `smoothing` more users, who choose as everyone does.
"""

from functools import cached_property

import numpy as np
import polars as pl

from likemind.data.dataset import Dataset
from likemind.data.features import AttributeEncoder
from likemind.kernels.arrays import Floats
from likemind.kernels.products import dense_scores, sparse_scores
from likemind.kernels.sparse import Sparse
from likemind.models.answers import Part
from likemind.models.model import Model
from likemind.models.needs import USER_ATTRIBUTES
from likemind.models.queries import Queries
from likemind.support.errors import unknown_name
from likemind.support.settings import Range, Settings, setting


class SegmentSettings(Settings):
    attributes: tuple[str, ...] = setting(
        (), "The attributes that make segments, as in age+region. By default, all."
    )
    smoothing: float = setting(
        10.0, "Pulls a small segment towards everyone.", ge=0, search=Range(1.0, 300.0, log=True)
    )


class Segment(Model):
    """The items most popular among users with the same static attributes."""

    name = "segment"
    needs = (USER_ATTRIBUTES,)
    settings: SegmentSettings
    encoder: AttributeEncoder
    choosers: Sparse  # segments x items
    sizes: Floats

    def learn(self, data: Dataset) -> None:
        attributes = data.users.attributes
        for name in self.settings.attributes:
            if name not in attributes.columns:
                raise unknown_name("user attribute", name, attributes.columns)
        chosen = list(dict.fromkeys(self.settings.attributes)) or attributes.columns
        self.encoder = AttributeEncoder.fit(attributes.select(attributes[name] for name in chosen))
        self.encoder.require_features(self.name, "users")
        members = self.user_segments.to_scipy().T.tocsr()
        self.choosers = Sparse.from_scipy(members @ data.history.ones().to_scipy())
        self.sizes = (members @ data.has_history[:-1]).astype(np.float32)

    @cached_property
    def user_segments(self) -> Sparse:
        return self._segments(self.data.users.attributes)

    def _segments(self, attributes: pl.DataFrame) -> Sparse:
        """An attribute's features have a length of 1, so their squares share out one user."""
        encoded = self.encoder.encode(attributes)
        return encoded.with_values(encoded.values**2)

    @cached_property
    def overall_shares(self) -> Floats:
        return self.data.popularity / np.float32(self.data.has_history.sum())

    def _weights(self, queries: Queries) -> Sparse:
        """Queries x segments: what each of a segment's users adds to a score."""
        if queries.own_attributes is None:
            segments = self.user_segments.take(queries.users)
        else:
            segments = self._segments(queries.own_attributes)
        sizes = self.sizes[segments.columns] + self.settings.smoothing
        shares = segments.values / segments.row_sums()[segments.entry_rows()]
        return segments.with_values(
            np.divide(shares, sizes, np.zeros_like(shares), where=sizes > 0)
        )

    def score(self, queries: Queries) -> Floats:
        weights = self._weights(queries)
        scores = np.maximum(dense_scores(sparse_scores(weights, self.choosers)), 0)
        smoothed = (weights.row_sums() * self.settings.smoothing).astype(np.float32)
        scores += smoothed[:, None] * self.overall_shares
        scores[scores == 0] = -np.inf
        return scores

    def contributions(self, query: Queries, item: int) -> list[Part]:
        parts, prior = [], self.settings.smoothing * self.overall_shares[item]
        for segment, weight in zip(*self._weights(query).row(0), strict=True):
            items, counts = self.choosers.row(segment)
            count = counts[items == item].sum()
            share = count / self.sizes[segment] if count else 0
            reason = f"chosen by {share:.0%} of the users with {self.encoder.names[segment]}"
            parts.append(Part(reason, float(weight * (count + prior))))
        return parts
