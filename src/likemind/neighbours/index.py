"""Neighbour search: the similarities of any vectors to a fixed set, a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.cluster import spread_chunks
from likemind._core.sparse import Sparse
from likemind.kernels.lists.products import product_work
from likemind.neighbours.measures import Measure
from likemind.neighbours.similarity_kernels import similarity_kernel, vector_sizes
from likemind.neighbours.top_k_kernels import strongest

Result = TypeVar("Result")
_BLOCK_ENTRIES = 1 << 18
_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 16, 4096


class Targets(NamedTuple):
    """Vectors to find neighbours for."""

    vectors: Sparse
    own: Codes  # each one's place in the indexed set, or -1: nobody is their own neighbour

    @staticmethod
    def of_all(indexed: Sparse) -> "Targets":
        return Targets(indexed, np.arange(indexed.height, dtype=np.int32))

    def take(self, rows: Codes) -> "Targets":
        return Targets(self.vectors.take(rows), self.own[rows])

    def block(self, start: int, stop: int) -> "Targets":
        return Targets(self.vectors.block(start, stop), self.own[start:stop])


@dataclass(frozen=True, eq=False)
class SimilarityIndex:
    measure: Measure
    centres: Floats | None
    inverted: Sparse  # features x the indexed vectors
    sizes: Floats

    @staticmethod
    def build(vectors: Sparse, measure: Measure) -> "SimilarityIndex":
        centres = measure.centres(vectors)
        centred = measure.centred(vectors, centres)
        sizes = vector_sizes(centred, measure.formula)
        return SimilarityIndex(measure, centres, centred.transposed(), sizes)

    def rows(self, targets: Targets) -> Sparse:
        """Targets x indexed vectors, with an entry for each positive similarity. On one thread."""
        measure = self.measure
        vectors = measure.centred(targets.vectors, self.centres)
        common = measure.overlap == "common" and measure.name != "jaccard"
        parts = similarity_kernel(measure.formula, common, measure.counts_overlap)(
            vectors,
            vector_sizes(vectors, measure.formula),
            targets.own,
            product_work(vectors, self.inverted),
            self.inverted,
            self.sizes,
            measure.terms,
        )
        return Sparse(*parts, self.inverted.width)

    def map_rows(self, targets: Targets, use: Callable[[Sparse, int, int], Result]) -> list[Result]:
        """`use(rows, start, stop)` for each block of targets, in parallel and in bounded memory.

        `use` must return what it finds, since it may run on another machine.
        """
        row_length = max(self.most_entries(targets) // max(len(targets.own), 1), 1)
        size = min(max(_BLOCK_ENTRIES // row_length, _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)
        return spread_chunks(
            lambda start, stop: use(self.rows(targets.block(start, stop)), start, stop),
            len(targets.own),
            size,
            "Finding neighbours",
        )

    def nearest(self, targets: Targets, k: int) -> Sparse:
        """Each target's k most similar vectors."""
        return Sparse.stack(self.map_rows(targets, lambda rows, *_: strongest(rows, k)))

    def most_entries(self, targets: Targets) -> int:
        """A bound on the number of similarities that these targets have."""
        if self.measure.terms.min_overlap == 0:
            return len(targets.own) * self.inverted.width
        work = product_work(targets.vectors, self.inverted)
        return int(np.minimum(work, self.inverted.width).sum())
