"""The vectors of the users, of the items or of one context's values, and their priors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.sparse import Sparse
from likemind.data.entities import Entities
from likemind.data.features import AttributeEncoder
from likemind.models.bayesian_fm.kernels import (
    Groups,
    Observations,
    Prior,
    draw_loadings,
    draw_vectors,
    noise_width,
    normals,
)
from likemind.models.factorization.biased_kernels import add_loadings, biased_zeros, map_rows

# The prior of every precision counts as one value with this square, in units of the ratings'
# variance. It is vague enough for the data to decide.
_PRIOR_SQUARE = 0.01
_FIRST_PRECISION, _FIRST_LOADING_PRECISION = 10.0, 20.0


def new_seed(random: np.random.Generator) -> int:
    return int(random.integers(2**62))


def draw_precisions(
    random: np.random.Generator,
    squares: np.ndarray | float,
    count: np.ndarray | int,
    share: float = 1,
) -> Floats:
    """The precision of `count` normal values with mean 0 whose squares add up to `squares`."""
    draws = random.gamma((count + 1) / 2, 2 / (squares + share * _PRIOR_SQUARE))
    return np.asarray(draws, np.float32)


@dataclass(frozen=True, eq=False)
class Features:
    """What predicts a vector before its ratings do: a constant, the history and the attributes."""

    implicit: bool
    encoder: AttributeEncoder | None

    @staticmethod
    def choose(entities: Entities, implicit: bool, attributes: bool) -> "Features":
        if not attributes:
            return Features(implicit, None)
        # A title's words name the item, and seldom say what it is like.
        columns = [name for name in entities.attributes.columns if name != entities.title_column]
        encoder = AttributeEncoder.fit(entities.attributes.select(columns))
        return Features(implicit, encoder if encoder.width else None)

    def encode(self, attributes: pl.DataFrame) -> Sparse | None:
        return None if self.encoder is None else self.encoder.encode(attributes)

    def table(self, history: Sparse, attributes: pl.DataFrame) -> tuple[Sparse, Codes]:
        """Features x entities, and each feature's group. A group's loadings share their prior."""
        groups = [np.zeros(1, np.int32)]
        if self.implicit:
            groups.append(np.ones(history.width, np.int32))
        if self.encoder is not None:
            groups.append(self.encoder.owners + len(groups))
        blocks = self._blocks(history, self.encode(attributes))
        return Sparse.stack([block.transposed() for block in blocks]), np.concatenate(groups)

    def priors(self, history: Sparse, encoded: Sparse | None, loadings: Floats) -> Floats:
        """The sum of each entity's loadings, at a cost that the catalogue does not affect."""
        priors, first = np.zeros((history.height, loadings.shape[1]), np.float32), 0
        for block in self._blocks(history, encoded):
            add_loadings(block, loadings[first : first + block.width], priors)
            first += block.width
        return priors

    def _blocks(self, history: Sparse, encoded: Sparse | None) -> Iterator[Sparse]:
        """Entities x features, for each kind of feature."""
        count = history.height
        starts = np.arange(count + 1, dtype=np.uint32)
        yield Sparse(starts, np.zeros(count, np.uint32), np.ones(count, np.float32), 1)
        if self.implicit:
            lengths = history.lengths()
            shares = lengths.clip(min=1).astype(np.float32) ** -0.5
            yield history.with_values(shares.repeat(lengths))
        if encoded is not None:
            yield encoded


class Field:
    """Each vector is the sum of its features' loadings, plus a normal deviation of its own."""

    def __init__(
        self,
        codes: Codes,
        partners: Codes,
        features: tuple[Sparse, Codes],
        factors: int,
        random: np.random.Generator,
    ) -> None:
        """`codes` and `partners` give each rating's row in this table and in the other side's."""
        table, self._feature_groups = features
        self.codes, self._random, self._size = codes, random, factors + 1
        self._groups = _grouped(codes, table.width, partners)
        self.counts = np.diff(self._groups.starts)
        self._rated = int(np.count_nonzero(self.counts))
        # Entities without ratings say nothing about the loadings, and would only slow the chain.
        self._features, self._unrated = _split_entities(table, self.counts > 0)
        self._group_sizes = np.bincount(self._feature_groups, self._features.lengths() > 0)
        self.vectors = biased_zeros(table.width, factors)
        self.loadings = biased_zeros(table.height, factors)
        self.precisions = np.full(self._size, _FIRST_PRECISION, np.float32)
        self._means = np.zeros_like(self.vectors)
        self._loading_precisions = np.full(self._size, _FIRST_LOADING_PRECISION, np.float32)
        self._sums, self._kept = [np.zeros_like(self.vectors), np.zeros_like(self.loadings)], 0

    def draw_vectors(self, observed: Observations) -> None:
        (starts, ratings, partners), seed = self._groups, new_seed(self._random)

        def draw_chunk(start: int, stop: int) -> None:
            groups = Groups(starts[start : stop + 1], ratings, partners)
            prior = Prior(self._means[start:stop], self.precisions)
            noise = normals(seed + start, stop - start, noise_width(self.vectors.shape[1]))
            draw_vectors(groups, observed, prior, noise, self.vectors[start:stop])

        map_rows(draw_chunk, len(self.vectors), len(ratings))

    def draw_prior(self, keep: bool) -> None:
        """Given the vectors. It touches nothing outside this field, so fields may run at once."""
        random, size, width = self._random, self._size, self.vectors.shape[1]
        ratios = np.ones((len(self._group_sizes), width), np.float32)
        ratios[:, :size] = self._loading_precisions / self.precisions
        spreads = np.zeros((1, width), np.float32)
        spreads[:, :size] = self.precisions**-0.5
        noise = normals(new_seed(random), *self.loadings.shape)
        # The means make way for the deviations from them, and are then restored.
        deviations = np.subtract(self.vectors, self._means, out=self._means)
        squares = draw_loadings(
            self._features, self._feature_groups, ratios, spreads, noise, self.loadings, deviations
        )
        # The groups share one prior's worth of variance, or many attributes would add up to noise.
        sizes = self._group_sizes[:, None]
        self._loading_precisions = draw_precisions(random, squares[:, :size], sizes, 1 / len(sizes))
        squares = np.einsum("ij,ij->j", deviations, deviations)
        self.precisions = draw_precisions(random, squares[:size], self._rated)
        np.subtract(self.vectors, deviations, out=self._means)
        if keep:
            self._sums[0] += self.vectors
            self._sums[1] += self.loadings
            self._kept += 1

    def take_means(self) -> tuple[Floats, Floats]:
        """The mean vectors and loadings of the draws that were kept since the last call."""
        vectors, loadings = (total / np.float32(self._kept) for total in self._sums)
        self._sums, self._kept = [np.zeros_like(vectors), np.zeros_like(loadings)], 0
        # An entity without ratings is what its features say.
        add_loadings(self._unrated, loadings, vectors)
        return vectors, loadings

    def input_squares(self) -> Floats:
        """The mean square, over the ratings, of what multiplies each column of the other side."""
        counts = self.counts.astype(np.float32)
        squares: Floats = counts @ np.square(self.vectors)
        squares[0] = len(self.codes)  # a bias is multiplied by 1
        return squares[: self._size] / np.float32(len(self.codes))

    def typical(self, table: Floats) -> Floats:
        """The mean, over the ratings, of a table with a row for each entity."""
        mean: Floats = (self.counts / len(self.codes)).astype(np.float32) @ table
        return mean


def _grouped(codes: Codes, count: int, partners: Codes) -> Groups:
    # Transposing a table with one entry for each rating is a counting sort by code.
    each = np.arange(len(codes) + 1, dtype=np.uint32)
    starts, ratings, moved, _ = Sparse(
        each, codes.view(np.uint32), partners.view(np.float32), count
    ).transposed()
    return Groups(starts, ratings, moved.view(np.uint32))


def _split_entities(table: Sparse, chosen: Mask) -> tuple[Sparse, Sparse]:
    """Features x the chosen entities, and the other entities x features."""
    if chosen.all():
        return table, Sparse.empty(table.width, table.height)
    by_entity, codes = table.transposed(), np.arange(table.width, dtype=np.int32)
    kept, others = np.where(chosen, codes, -1), np.where(chosen, -1, codes)
    return by_entity.take(kept).transposed(), by_entity.take(others)
