"""The vectors that users or items are clustered by (Haddad et al. 2015, section 3.4)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.sparse import Sparse
from likemind.data.features import AttributeEncoder
from likemind.neighbours.attributes import with_column
from likemind.neighbours.clustering.measures import COSINES, OVER_RATINGS_MADE, Block, MeasureName

ViewName = Literal["attributes", "ratings", "mixed"]
# "choices" is who had what, which is all that data without ratings offers.
Reading = Literal["zero", "mean", "choices"]


@dataclass(frozen=True, eq=False)
class View:
    """Turns the attributes and behaviour of anyone, seen in training or not, into blocks."""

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
