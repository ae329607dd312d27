"""Neighbour search among attribute vectors.

Unlike an absent rating, an absent feature is a zero. So a centred measure takes its means over
the zeros too, which would make the vectors dense. With x centred as x - a(x) * m, two more entries
on each side give the same products: (x - a(x) m) . (y - a(y) m) is the product of
[x, a(x) m.m - m.x, -a(x)] and [y, a(y), m.y].
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.cluster import spread_chunks
from likemind._core.pool import map_chunks
from likemind._core.sparse import Sparse
from likemind.neighbours.cooccurrence import Bitsets
from likemind.neighbours.cosine_kernels import Blocks, nearest_in_blocks
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.neighbours.measures import Measure
from likemind.neighbours.similarity_kernels import COSINE, EUCLIDEAN, vector_sizes
from likemind.neighbours.top_k_kernels import strongest

_BY_COLUMN, _BY_ROW = ("adjusted-cosine", "pearson-baseline"), ("centered-cosine", "pearson")
_FAR_AWAY = 1e30
_TARGETS_PER_CHUNK = 1024
_FEWEST_FOR_BLOCKS = 8192  # among fewer vectors, comparing them all is quicker
_FEWEST_FOR_SHORTLISTS, _SHORTLISTS_SHARED = 50_000, 32  # at 40,000, the two took equally long


class _Centred(NamedTuple):
    amounts: Floats  # a(x)
    products: Floats  # m.x
    scales: Floats  # one over the centred length, or 0


@dataclass(frozen=True, eq=False)
class AttributeIndex(SimilarityIndex):
    """A vector without any feature is like no other."""

    origin: Floats | None = None  # m
    by_row: bool = False

    @staticmethod
    def of(vectors: Sparse, measure: Measure) -> "AttributeIndex":
        described = vectors.lengths() > 0
        if measure.overlap == "common" or measure.name not in _BY_COLUMN + _BY_ROW:
            plain = SimilarityIndex.build(vectors, measure)
            sizes = np.where(described | (not measure.is_distance), plain.sizes, _FAR_AWAY)
            return AttributeIndex(measure, plain.centres, plain.inverted, sizes.astype(np.float32))
        by_row, origin = measure.name in _BY_ROW, np.ones(vectors.width, np.float32)
        if not by_row:
            origin *= np.bincount(vectors.indices, vectors.data, vectors.width)
            origin /= max(described.sum(), 1)
        amounts, products, scales = _centred(vectors, origin, by_row)
        inverted = with_column(with_column(vectors, amounts), products).transposed()
        # The two added entries are shared by all, and are no evidence.
        overlap = measure.min_overlap + 2 if measure.min_overlap else 0
        cosine = replace(measure, name="cosine", min_overlap=overlap)
        return AttributeIndex(cosine, None, inverted, scales, origin, by_row)

    def rows(self, targets: Targets, k: int = 0, bitsets: Bitsets | None = None) -> Sparse:
        vectors = targets.vectors
        if self.origin is None:
            rows = super().rows(targets, k, bitsets)
            factors = (vectors.lengths() > 0).astype(np.float32)
            if factors.all():
                return rows
        else:
            amounts, products, scales = _centred(vectors, self.origin, self.by_row)
            first = amounts * np.square(self.origin).sum() - products
            extended = with_column(with_column(vectors, first), -amounts)
            rows = super().rows(Targets(extended, targets.own), k)
            factors = scales / vector_sizes(extended, COSINE).clip(np.float32(1e-20))
        return rows.with_values(rows.data * factors.repeat(rows.lengths()))

    def nearest(self, targets: Targets, k: int) -> Sparse:
        """Equal targets share a search. It finds one too many, since each may find itself."""
        examples, kinds = distinct_rows(targets.vectors)
        vectors, wanted = targets.vectors.take(examples), min(k + 1, self.inverted.width)
        if (blocks := self._blocks) is None:
            found = super().nearest(Targets(vectors, np.full_like(examples, -1)), wanted)
        else:

            def search(start: int, stop: int) -> Sparse:
                return nearest_in_blocks(vectors.block(start, stop), blocks, wanted)

            label = "Finding neighbours"
            found = Sparse.stack(spread_chunks(search, len(examples), _TARGETS_PER_CHUNK, label))
        found = found.take(kinds)
        others = found.indices != targets.own.repeat(found.lengths())
        return strongest(found.with_values(found.data * others), k)

    def among(self, members: Codes) -> "AttributeIndex":
        """An index of only these vectors, which gives the same similarities."""
        inverted = self._vectors.take(members).transposed()
        return replace(self, inverted=inverted, sizes=self.sizes[members])

    @cached_property
    def _vectors(self) -> Sparse:
        return self.inverted.transposed()

    @cached_property
    def _blocks(self) -> Blocks | None:
        """Only the plain cosine has the bounds that they need."""
        is_plain = self.origin is None and self.measure in (Measure(), Measure(min_overlap=0))
        is_large = self.inverted.width >= _FEWEST_FOR_BLOCKS
        return Blocks.of(self._vectors) if is_plain and is_large else None


def nearest_of_each(vectors: Sparse, measure: Measure, k: int) -> Sparse:
    """Each vector's k most similar, itself included.

    In a large set, a measure that has no bounds to search by compares only those vectors that
    are among the 2k nearest by cosine, to the target or to a few beside it.
    """
    index = AttributeIndex.of(vectors, measure)
    everyone = Targets(vectors, np.full(vectors.height, -1, np.int32))
    if vectors.height < _FEWEST_FOR_SHORTLISTS or index._blocks is not None:
        return index.nearest(everyone, k)
    shortlists = AttributeIndex.of(vectors, Measure()).nearest(everyone, 2 * k)

    def search(start: int, stop: int) -> Sparse:
        members = np.union1d(shortlists.block(start, stop).indices, np.uint32(start))
        found = strongest(index.among(members.view(np.int32)).rows(everyone.block(start, stop)), k)
        return found._replace(indices=members[found.indices], width=vectors.height)

    return Sparse.stack(
        map_chunks(search, vectors.height, _SHORTLISTS_SHARED, "Ranking neighbours")
    )


def _centred(vectors: Sparse, origin: Floats, by_row: bool) -> _Centred:
    products = vectors.with_values(vectors.data * origin[vectors.indices]).row_sums()
    amounts = products / vectors.width if by_row else np.ones(vectors.height)
    squares = vector_sizes(vectors, EUCLIDEAN) - 2 * amounts * products
    squares += amounts**2 * np.square(origin).sum()
    usable: Mask = (vectors.lengths() > 0) & (squares > 1e-5)
    scales = usable / np.sqrt(np.maximum(squares, 1e-5))
    return _Centred(*(part.astype(np.float32) for part in (amounts, products, scales)))


def distinct_rows(vectors: Sparse) -> tuple[Codes, Codes]:
    """The first row with each distinct vector, and each row's position among those."""
    content = np.column_stack([vectors.indices, vectors.data.view(np.uint32)]).tobytes()
    bounds = (vectors.indptr.astype(np.int64) * 8).tolist()
    places: dict[bytes, int] = {}
    kinds = [places.setdefault(content[a:b], len(places)) for a, b in pairwise(bounds)]
    return np.unique(kinds, return_index=True)[1].astype(np.int32), np.array(kinds, np.int32)


def with_column(matrix: Sparse, column: Floats) -> Sparse:
    """With one more entry at the end of each row that has any."""
    filled = matrix.lengths() > 0
    ends = matrix.indptr[1:][filled].astype(np.intp)
    return Sparse(
        matrix.indptr + np.append(0, filled.cumsum()).astype(np.uint32),
        np.insert(matrix.indices, ends, matrix.width),
        np.insert(matrix.data, ends, column[filled]),
        matrix.width + 1,
    )
