"""What content-based and demographic filtering share: neighbours found from attributes."""

from functools import cached_property

import numpy as np

from likemind._core.arrays import Codes, Floats, Positions
from likemind._core.pool import map_chunks
from likemind._core.positions import places_among
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.features import AttributeEncoder, encoder_of
from likemind.models.knn.neighbourhood import (
    DAMPING,
    Asked,
    NeighbourhoodModel,
    NeighbourhoodSettings,
)
from likemind.models.needs import ITEM_ATTRIBUTES, USER_ATTRIBUTES, Need
from likemind.neighbours.attributes import AttributeIndex
from likemind.neighbours.index import Targets

_RATINGS_PER_BATCH = 1024
_COST_OF_A_BATCH = 200_000  # in similarities


class AttributeSettings(NeighbourhoodSettings):
    damping: float = setting(2.0, DAMPING, ge=0, search=Range(0.2, 20.0, log=True))
    min_overlap: int = setting(0, "The fewest shared features that make a neighbour.", ge=0)


class AttributeModel(NeighbourhoodModel):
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
            asked = Asked.group(targets, others)
            return self.sums(index, _take(everyone, asked.targets), asked, residuals, whole)
        sums = np.empty((len(targets), 3), np.float32)

        def add_up(number: int, _: int) -> None:
            pairs = batches[number]
            rows, positions = np.unique(others[pairs], return_inverse=True)
            ratings = residuals.take(rows)
            members, columns = np.unique(ratings.indices.view(np.int32), return_inverse=True)
            ratings = ratings._replace(indices=columns.astype(np.uint32), width=len(members))
            asked = Asked.group(targets[pairs], positions.astype(np.int32))
            vectors, own = _take(everyone, asked.targets)
            narrowed = Targets(vectors, places_with_unknown(members, residuals.width)[own])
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


def _take(targets: Targets, rows: Codes) -> Targets:
    return Targets(targets.vectors.take(rows), targets.own[rows])


def places_with_unknown(members: Codes, count: int) -> Codes:
    """Each code's position among `members` or -1, and a last -1 for the code -1."""
    return places_among(members, count + 1)
