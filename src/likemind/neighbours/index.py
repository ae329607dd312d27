"""Neighbour search: the similarities of any vectors to a fixed set, a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.cluster import spread_chunks
from likemind._core.sparse import Sparse
from likemind.kernels.lists.products import product_work
from likemind.neighbours.cooccurrence import Bitsets
from likemind.neighbours.measures import Measure
from likemind.neighbours.similarity_kernels import similarity_kernel, vector_sizes
from likemind.neighbours.top_k_kernels import strongest

Result = TypeVar("Result")
_BLOCK_ENTRIES = 1 << 18
_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 16, 4096
# With fewer multiplications, bitsets save less time than it takes to load their kernel.
_WORK_WORTH_BITSETS = 1 << 25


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
    def build(
        vectors: Sparse, measure: Measure, transposed: Sparse | None = None
    ) -> "SimilarityIndex":
        """A caller who has the vectors `transposed`, with sorted rows, may save that work."""
        centres = measure.centres(vectors)
        centred = measure.centred(vectors, centres)
        sizes = vector_sizes(centred, measure.formula)
        if transposed is None or centred is not vectors:
            transposed = centred.transposed()
        return SimilarityIndex(measure, centres, transposed, sizes)

    def rows(self, targets: Targets, k: int = 0, bitsets: Bitsets | None = None) -> Sparse:
        """Targets x indexed vectors, with an entry for each positive similarity. On one thread.

        With `k`, a row may lack entries that are not among its k largest.
        """
        measure, binary = self.measure, bitsets is not None
        vectors = measure.centred(targets.vectors, self.centres)
        parts = similarity_kernel(measure.formula, measure.common, measure.counts_overlap, binary)(
            vectors,
            vector_sizes(vectors, measure.formula),
            targets.own,
            product_work(vectors, self.inverted),
            self.inverted,
            self.sizes,
            measure.terms,
            k,
            bitsets,
        )
        return Sparse(*parts, self.inverted.width)

    def map_rows(self, targets: Targets, use: Callable[[Sparse, int, int], Result]) -> list[Result]:
        """`use(rows, start, stop)` for each block of targets, in parallel and in bounded memory.

        `use` must return what it finds, since it may run on another machine.
        """
        return spread_chunks(
            lambda start, stop: use(self.rows(targets.block(start, stop)), start, stop),
            len(targets.own),
            self._block_rows(targets, _BLOCK_ENTRIES),
            "Finding neighbours",
        )

    def nearest(self, targets: Targets, k: int) -> Sparse:
        """Each target's k most similar vectors."""
        k = min(k, self.inverted.width)
        bitsets = Bitsets.of(self.inverted) if self._is_worth_counting(targets) else None
        blocks = spread_chunks(
            lambda start, stop: strongest(self.rows(targets.block(start, stop), k, bitsets), k),
            len(targets.own),
            self._block_rows(targets, 4 * _BLOCK_ENTRIES),  # few of them are written
            "Finding neighbours",
        )
        return Sparse.stack(blocks)

    def _is_worth_counting(self, targets: Targets) -> bool:
        """Whether this is a large search whose sums are only counts of shared features."""
        measure, values, indexed = self.measure, targets.vectors.data, self.inverted.data
        least_work = len(values) * len(indexed) // max(self.inverted.height, 1)
        if least_work < _WORK_WORTH_BITSETS or 4 * len(values) < len(indexed) or measure.common:
            return False
        if measure.name == "cosine":
            return bool((values == 1).all() and (indexed == 1).all())
        return measure.name == "jaccard"

    def _block_rows(self, targets: Targets, entries: int) -> int:
        row_length = max(self.most_entries(targets) // max(len(targets.own), 1), 1)
        return min(max(entries // row_length, _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)

    def most_entries(self, targets: Targets) -> int:
        """A bound on the number of similarities that these targets have."""
        if self.measure.terms.min_overlap == 0:
            return len(targets.own) * self.inverted.width
        work = product_work(targets.vectors, self.inverted)
        return int(np.minimum(work, self.inverted.width).sum())
