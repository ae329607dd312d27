"""The one estimator behind every neighbourhood model (Haddad et al. 2015, equations 2 and 3).

r(u, i) = base(u, i) + sum of w * (r(v, j) - base(v, j)) / (damping + sum of w)

The sums run over the known ratings of u's neighbours v for i's neighbours j, and w is the product
of the two similarities. A model that has neighbours on one side only keeps v = u or j = i.
"""

from collections.abc import Callable, Hashable
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices
from likemind._core.keys import pair_keys
from likemind._core.pool import map_chunks
from likemind._core.settings import Range, Settings, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.models.base import Model
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.neighbours.measures import Measure, Overlap, SimilarityName
from likemind.neighbours.top_k_kernels import neighbour_sums, strongest
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution
from likemind.pipeline.scorer import Tags

Side = Literal["user", "item"]
Estimator = Literal["mean", "weighted-mean", "centered", "baseline"]
SHRINKAGE = "Shrinks a similarity by n / (n + this), for n shared."
DAMPING = "Pulls a centered or baseline rating from weak neighbours towards its base."
_BYTES_PER_ENTRY = 8
_TARGETS_PER_CHUNK = 128


class NeighbourhoodSettings(Settings):
    k: int = setting(40, "The number of neighbours.", ge=1, search=Range(10, 400, log=True))
    similarity: SimilarityName = setting("cosine", "How two vectors are compared.")
    overlap: Overlap = setting(
        "all",
        "Whether sums run over the shared entries (common) or over whole vectors (all).",
        search=["all", "common"],
    )
    neighbours: Literal["raters", "global"] = setting(
        "raters", "The k nearest that have a rating to offer (raters), or of all (global)."
    )
    estimator: Estimator = setting(
        "baseline", "How the neighbours' ratings combine.", search=["centered", "baseline"]
    )
    shrinkage: float = setting(0.0, SHRINKAGE, ge=0)
    damping: float = setting(0.0, DAMPING, ge=0)
    min_overlap: int = setting(1, "The fewest shared entries that make a neighbour.", ge=0)
    min_neighbours: int = setting(1, "With fewer neighbours, the fallback answers.", ge=1)
    fallback: Literal["base", "bias", "user-mean"] = setting(
        "base", "The rating without neighbours. base: the mean that `centered` adds, else bias."
    )


class GroupedPairs(NamedTuple):
    """Pairs grouped by their target, which is the side that has the neighbours."""

    targets: Codes  # the distinct ones
    others: Sparse  # a row for each target
    order: np.ndarray  # each entry's position among the pairs

    @staticmethod
    def group(targets: Codes, others: Codes) -> "GroupedPairs":
        keys = pair_keys(targets, np.arange(len(targets)))
        keys.sort()
        order, in_order = keys & 0xFFFFFFFF, (keys >> 32).astype(np.int32)
        starts = np.flatnonzero(np.diff(in_order, prepend=-1, append=-1)).astype(np.uint32)
        columns = others[order].view(np.uint32)
        rows = Sparse(starts, columns, np.empty(len(columns), np.float32), 0)
        return GroupedPairs(in_order[starts[:-1]], rows, order)


class NeighbourhoodModel(Model):
    """Subclasses say where the neighbours come from; this turns them into ratings."""

    side: ClassVar[Side] = "item"  # whose mean the centered estimator starts from
    settings: NeighbourhoodSettings

    @property
    def measure(self) -> Measure:
        settings = self.settings
        return Measure(
            settings.similarity, settings.overlap, settings.shrinkage, settings.min_overlap
        )

    def residuals(self, ratings: Sparse, side: Side) -> Sparse:
        """Users x items: each rating less its base, for neighbours on this side."""
        if self.settings.estimator == "baseline":
            return self.data.biases.residuals(ratings)
        if self.settings.estimator != "centered":
            return ratings
        if side == "user":
            return ratings.shifted(by_row=ratings.row_means())
        return ratings.shifted(by_column=self.data.item_means)

    def bases(self, queries: Queries, pairs: Pairs, side: Side) -> Floats:
        if self.settings.estimator == "baseline":
            return self.data.biases.estimate(queries.ratings, pairs.query, pairs.item)
        if self.settings.estimator != "centered":
            return np.zeros(len(pairs), np.float32)
        if side == "user":
            return queries.ratings.row_means(self.data.mean_rating)[pairs.query]
        return self.data.item_means[pairs.item]

    def sums(
        self,
        index: SimilarityIndex,
        targets: Targets,
        asked: GroupedPairs,
        residuals: Sparse,
        whole: Sparse | None = None,
    ) -> Floats:
        """For each pair: the weighted sum of the neighbours' residuals, their weight and number.

        `targets` are those of `asked`, and `residuals` has a row for each of its others. `whole`
        holds the similarity rows of all indexed vectors, where a grid shares them.
        """
        settings = self.settings
        k, weighted = min(settings.k, residuals.width), settings.estimator != "mean"

        def add_up(
            similarities: Sparse, start: int, stop: int, rows: Codes | None = None
        ) -> Floats:
            if settings.neighbours == "global":
                chosen = similarities if rows is None else similarities.take(rows)
                similarities, rows = strongest(chosen, k), None
            rows = np.arange(stop - start, dtype=np.int32) if rows is None else rows
            others = asked.others.block(start, stop)
            out = np.empty((len(others.indices), 3), np.float32)
            neighbour_sums(similarities, rows, others, residuals, k, weighted, out)
            return out

        if whole is None or (targets.own < 0).any():
            blocks = index.map_rows(targets, add_up)
        else:
            blocks = map_chunks(
                lambda start, stop: add_up(whole, start, stop, targets.own[start:stop]),
                len(targets.own),
                _TARGETS_PER_CHUNK,
                "Predicting",
            )
        sums = np.empty((len(asked.order), 3), np.float32)
        sums[asked.order] = np.concatenate(blocks)
        return sums

    def ratings_from(self, sums: Floats, bases: Floats) -> Floats:
        total, weight, count = sums.T
        if self.settings.estimator in ("centered", "baseline"):
            weight = weight + np.float32(self.settings.damping)
        enough = count >= self.settings.min_neighbours
        mean: Floats = np.divide(total, weight, out=np.full_like(total, np.nan), where=enough)
        return bases + mean

    @property
    def tags(self) -> Tags:
        name: str = self.settings.fallback
        if name == "base":
            name = f"{self.side}-mean" if self.settings.estimator == "centered" else "bias"
        return Tags(fallback_name=name, fallback_ratings=None if name == "bias" else self._means)

    def _means(self, queries: Queries, pairs: Pairs) -> Floats:
        user_means = queries.ratings.row_means(self.data.mean_rating)[pairs.query]
        if self.tags.fallback_name == "user-mean":
            return user_means
        rated = (pairs.item >= 0) & (self.data.ratings_by_item.lengths()[pairs.item] > 0)
        return np.where(rated, self.data.item_means[pairs.item], user_means)


def shared_similarities(
    data: Dataset, key: Hashable, index: SimilarityIndex, vectors: Callable[[], Sparse]
) -> Sparse | None:
    """All similarities among the indexed vectors, if a grid is sharing work and they fit."""
    count = index.inverted.width
    key, size = ("similarities", key, index.measure), count * count * _BYTES_PER_ENTRY
    if data.shared_work is None or not data.shared_work.fits(key, size):
        return None

    def compute() -> Sparse:
        return Sparse.stack(index.map_rows(Targets.of_all(vectors()), lambda rows, *_: rows))

    return data.shared(key, compute, size)


def chosen_by(nearest: Sparse, choices: Sparse, item: int, who: str) -> list[Contribution]:
    """One query's neighbours as the reason for an item. It reaches shoppers, so it names nobody."""
    weights = column_of(choices, nearest.indices, item)
    reason = f"chosen by {np.count_nonzero(weights)} of the {len(weights)} {who}"
    return [Contribution(reason, float(nearest.data @ weights))]


def column_of(matrix: Sparse, rows: Indices, column: int) -> Floats:
    values: Floats = matrix.take(rows.view(np.int32)).to_scipy()[:, [column]].toarray()[:, 0]
    return values
