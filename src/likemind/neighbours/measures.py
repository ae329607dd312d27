"""The similarity measures, and the centring that each one asks for."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.sparse import Sparse
from likemind.neighbours import similarity_kernels as formulas

SimilarityName = Literal[
    "cosine",
    "adjusted-cosine",
    "centered-cosine",
    "pearson",
    "pearson-baseline",
    "msd",
    "jaccard",
    "euclidean",
    "manhattan",
    "mae",
    "rmse",
]
Overlap = Literal["all", "common"]

_OTHER_THAN_COSINE = {
    "jaccard": formulas.JACCARD,
    "msd": formulas.MSD,
    "euclidean": formulas.EUCLIDEAN,
    "manhattan": formulas.MANHATTAN,
    "mae": formulas.MAE,
    "rmse": formulas.RMSE,
}


@dataclass(frozen=True)
class Measure:
    """With `min_overlap=0`, a distance also compares vectors that share no entry."""

    name: SimilarityName = "cosine"
    overlap: Overlap = "all"
    shrinkage: float = 0.0
    min_overlap: int = 1
    keep_negative: bool = False

    @property
    def formula(self) -> int:
        if self.name == "pearson" and self.overlap == "common":
            return formulas.PEARSON
        return _OTHER_THAN_COSINE.get(self.name, formulas.COSINE)

    @property
    def common(self) -> bool:
        """Whether the formula's sums run over the shared entries alone."""
        return self.overlap == "common" and self.name != "jaccard"

    @property
    def is_distance(self) -> bool:
        return self.formula >= formulas.MSD

    @property
    def counts_overlap(self) -> bool:
        return self.is_distance or self.shrinkage > 0 or self.min_overlap > 1

    @property
    def terms(self) -> formulas.Terms:
        compares_everyone = self.is_distance and self.overlap == "all"
        return formulas.Terms(
            float(max(self.min_overlap, 0 if compares_everyone else 1)),
            float(self.shrinkage),
            float(self.name == "pearson-baseline"),
            -2.0 if self.keep_negative else 0.0,
        )

    def centres(self, vectors: Sparse) -> Floats | None:
        """What is taken from each column of these vectors, and of any compared with them."""
        if self.formula == formulas.PEARSON:
            # A common shift changes no correlation, and a whole one keeps the sums exact.
            shift = np.round(vectors.data.mean()) if len(vectors.data) else 0
            return np.full(vectors.width, shift, np.float32)
        if self.name != "adjusted-cosine":
            return None
        sums = np.bincount(vectors.indices, vectors.data, vectors.width)
        counts = np.bincount(vectors.indices, minlength=vectors.width)
        return (sums / np.maximum(counts, 1)).astype(np.float32)

    def centred(self, vectors: Sparse, centres: Floats | None) -> Sparse:
        """For pearson-baseline, the caller has already taken the baseline from the ratings."""
        if centres is not None:
            return vectors.shifted(by_column=centres)
        if self.name in ("centered-cosine", "pearson"):
            return vectors.shifted(by_row=vectors.row_means())
        return vectors
