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
