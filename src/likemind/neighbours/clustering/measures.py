"""How far sparse vectors lie from centres, and the centre that suits each measure.

| Measure                 | Sums over        | Centre                     |
| euclidean               | every column     | mean                       |
| manhattan               | every column     | median                     |
| rmse                    | the ratings made | mean of the ratings made   |
| mae                     | the ratings made | median of the ratings made |
| cosine, adjusted-cosine | every column     | mean direction             |
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from likemind._core.arrays import Floats, Mask
from likemind._core.pool import map_chunks
from likemind._core.sparse import Sparse
from likemind.data.features import AttributeEncoder
from likemind.neighbours.attributes import with_column
from likemind.neighbours.clustering.kernels import (
    absolute_differences,
    rows_per_chunk,
    times_table,
    weighted_medians,
)
from likemind.neighbours.similarity_kernels import COSINE, EUCLIDEAN, vector_sizes

MeasureName = Literal["euclidean", "cosine", "adjusted-cosine", "mae", "rmse", "manhattan"]
COSINES = "cosine", "adjusted-cosine"
ABSOLUTE = "manhattan", "mae"
OVER_RATINGS_MADE = "rmse", "mae"
# A centre leans towards the centre of all by this many rows. Few members rate any one item, so
# there it takes some evidence; elsewhere it only settles a cluster that has no such vectors.
_PRIOR_FOR_RATINGS_MADE, _PRIOR = 2.0, 1e-3
ViewName = Literal["attributes", "ratings", "mixed"]
# "choices" is who had what, which is all that data without ratings offers.
Reading = Literal["zero", "mean", "choices"]


@dataclass(frozen=True, eq=False)
class Block:
    """The vectors of one source, such as attributes. An empty row says nothing about its owner."""

    vectors: Sparse
    measure: MeasureName
    complete: bool = True  # whether an absent entry is a zero, or else unknown

    @cached_property
    def points(self) -> Sparse:
        """The vectors as they are compared: for a cosine, of length 1."""
        if self.measure not in COSINES:
            return self.vectors
        scales = vector_sizes(self.vectors, COSINE).repeat(self.vectors.lengths())
        return self.vectors.with_values(self.vectors.data * scales)

    @cached_property
    def present(self) -> Mask:
        return self.vectors.lengths() > 0

    @cached_property
    def by_column(self) -> Sparse:
        columns = self.points.transposed()
        if self.measure not in ABSOLUTE:
            return columns
        rising = np.lexsort([columns.data, columns.entry_rows()])
        return columns._replace(indices=columns.indices[rising], data=columns.data[rising])

    @cached_property
    def _squared_lengths(self) -> Floats:
        return vector_sizes(self.points, EUCLIDEAN)

    @cached_property
    def _patterns(self) -> tuple[Sparse, Sparse]:
        ones = self.points.ones()
        return ones, self.by_column.with_values(ones.data)

    @cached_property
    def _column_means(self) -> Floats:
        if not self.complete:
            return self.by_column.row_means()
        return (self.by_column.row_sums() / max(self.present.sum(), 1)).astype(np.float32)

    def distances(self, centres: Floats) -> Floats:
        """Rows x clusters: summed absolute or squared differences, and 0 for an empty row."""
        points = self.points
        if self.measure in ABSOLUTE:
            chunks = map_chunks(
                lambda start, stop: absolute_differences(
                    points.block(start, stop), centres, self.complete
                ),
                points.height,
                rows_per_chunk(points),
            )
            sums, of_zero = np.concatenate(chunks), np.abs(centres)
        else:
            sums, of_zero = times_table(points, -2 * centres), centres**2
            sums += self._squared_lengths[:, None]
            if not self.complete:
                sums += times_table(self._patterns[0], of_zero)
        if self.complete:
            sums += of_zero.sum(axis=0)
            sums[~self.present] = 0
        return np.maximum(sums, 0, out=sums)

    def centres(self, weights: Floats) -> Floats:
        """Columns x clusters, from a weight for each row and cluster."""
        prior = _PRIOR if self.complete else _PRIOR_FOR_RATINGS_MADE
        columns = self.by_column
        totals = np.einsum("r,rk->k", self.present.astype(np.float32), weights)
        if self.measure in ABSOLUTE:
            height = int(self.present.sum()) if self.complete else 0
            chunks = map_chunks(
                lambda start, stop: weighted_medians(
                    columns.block(start, stop), weights, totals, height, prior
                ),
                columns.height,
                rows_per_chunk(columns),
            )
            return np.concatenate(chunks)
        centres = times_table(columns, weights)
        centres += prior * self._column_means[:, None]
        if self.measure in COSINES:
            centres /= np.maximum(np.linalg.norm(centres, axis=0), 1e-12)
        else:
            centres /= prior + (
                totals if self.complete else times_table(self._patterns[1], weights)
            )
        return centres

    def spread(self) -> float:
        """The mean distance from the centre of all."""
        everyone = np.ones((self.vectors.height, 1), np.float32)
        total = self.distances(self.centres(everyone)).sum(dtype=np.float64)
        return float(total / max(self.present.sum(), 1))

    def as_euclidean(self) -> Sparse:
        """Vectors whose plain distances resemble this measure's."""
        if self.complete:
            return self.points
        deviations = self.points.shifted(by_column=self._column_means)
        lengths = deviations.lengths()
        return deviations.with_values(
            deviations.data / np.sqrt(lengths, dtype="f4").repeat(lengths)
        )


@dataclass(frozen=True, eq=False)
class View:
    """The vectors that users or items are clustered by (Haddad et al. 2015, section 3.4)."""

    measure: MeasureName
    encoder: AttributeEncoder | None
    reading: Reading | None  # how an unrated item counts, or None to leave behaviour out
    mean: float = 0.0
    column_means: Floats | None = None  # for the adjusted cosine

    @staticmethod
    def fit(
        measure: MeasureName,
        encoder: AttributeEncoder | None,
        reading: Reading | None,
        by_column: Sparse,
    ) -> "View":
        mean = float(by_column.data.mean(dtype=np.float64)) if len(by_column.data) else 0.0
        adjusts = measure == "adjusted-cosine" and reading in ("zero", "mean")
        return View(measure, encoder, reading, mean, by_column.row_means(mean) if adjusts else None)

    def blocks(self, behaviour: Sparse, features: Sparse | None) -> list[Block]:
        """`features` are the attributes as `encoder` gives them, if there is one."""
        blocks = [] if self.reading is None else [self._behaviour(behaviour)]
        return blocks if features is None else [*blocks, Block(features, self.measure)]

    def _behaviour(self, ratings: Sparse) -> Block:
        if self.reading == "choices":
            return Block(ratings.ones(), self.measure)
        if self.measure in OVER_RATINGS_MADE:
            centred = ratings.with_values(ratings.data - np.float32(self.mean))
            return Block(centred, self.measure, complete=False)
        if self.column_means is not None:
            return Block(ratings.shifted(by_column=self.column_means), self.measure)
        if self.reading == "zero":
            return Block(ratings, self.measure)
        means = ratings.row_means()
        deviations = ratings.shifted(by_row=means)
        if self.measure in COSINES:
            return Block(deviations, self.measure)
        # Filling the gaps would make the rows dense. One more column, which stands for the mean
        # in all the others, gives the same Euclidean distances.
        weight = ratings.width ** (0.5 if self.measure == "euclidean" else 1)
        return Block(with_column(deviations, (means - self.mean) * weight), self.measure)
