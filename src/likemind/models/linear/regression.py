"""The ridge regression of items on items that EASE and SLIM share, whole or in groups."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats
from likemind._core.hashing import uniform_pairs
from likemind._core.memory import require_memory
from likemind._core.pool import map_chunks
from likemind._core.selection import NEGLIGIBLE
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.models.history_model import HistoryModel, HistorySettings, rating_power
from likemind.models.linear.gram import lower_gram, negated_inverse
from likemind.models.needs import ORDER
from likemind.models.selection import DataSize
from likemind.models.state import SavedModel
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.neighbours.measures import Measure

BYTES_PER_WEIGHT = 32  # while sparse weights are put together
_RUN_LENGTH = 20
_GROUP_INPUTS, _INPUTS_PER_TARGET, _NEIGHBOURS = 2048, 8, 50
_NORMALIZATION = "How far users with long histories are weighed down."
_PENALTY_EXPONENT = "How fast an item's penalty grows with its popularity."
_DISCOUNT = "How far the scores of popular items are held back."


class RegressionSettings(HistorySettings):
    regularization: float = setting(
        300.0, "The penalty on squared weights.", gt=0, le=1e12, search=Range(20.0, 2e3, log=True)
    )
    normalization: float = setting(0.5, _NORMALIZATION, ge=0, le=2, search=Range(0.0, 1.0))
    penalty_exponent: float = setting(0.3, _PENALTY_EXPONENT, ge=0, le=2, search=Range(0.0, 0.7))
    discount: float = setting(0.1, _DISCOUNT, ge=0, le=2, search=Range(0.0, 0.4))
    locality: float = setting(
        0.0,
        f"If the data has an order, the share of the loss that is on runs of {_RUN_LENGTH} items "
        "that a user chose in a row, and not on whole histories.",
        ge=0,
        lt=1,
        search=Range(0.0, 0.8),
    )
    max_size: int = setting(
        20_000,
        "The most rows of a dense matrix. Larger catalogues are solved in overlapping groups.",
        ge=16,
    )


class ClassicRegressionSettings(RegressionSettings):
    rating_power: float = rating_power(0.0)
    normalization: float = setting(0.0, _NORMALIZATION, ge=0, le=2)
    penalty_exponent: float = setting(0.0, _PENALTY_EXPONENT, ge=0, le=2)
    discount: float = setting(0.0, _DISCOUNT, ge=0, le=2)


class Problem(NamedTuple):
    """The regression of S, which is rows x items, on itself."""

    by_item: Sparse  # S transposed
    by_user: Sparse  # S
    penalties: Floats  # on the squared weights from each item
    discounts: Floats  # what the weights that lead to each item are multiplied by

    def among(self, items: Codes) -> "Problem":
        """With these items alone, and the rows whose inputs have any."""
        by_item = self.by_item.take(items)
        present = np.zeros(by_item.width, np.bool_)
        present[by_item.indices] = True
        places = np.cumsum(present, dtype=np.uint32) - np.uint32(1)
        by_item = by_item._replace(indices=places[by_item.indices], width=int(present.sum()))
        return Problem(by_item, by_item.transposed(), self.penalties[items], self.discounts[items])

    def negated_inverse(self) -> Floats:
        """-(S'S + diag(penalties))^-1, in a padded table."""
        table = lower_gram(self.by_item, self.by_user)
        table[np.diag_indices(len(table))] += self.penalties
        negated_inverse(table, positive=len(table))
        return table


class RegressionModel(HistoryModel):
    settings: RegressionSettings

    @classmethod
    def migrate(cls, saved: SavedModel) -> None:
        """In version 1, naming `regularization` turned off the refinements that were not named."""
        super().migrate(saved)
        named = {key: value for key, value in saved.settings.items() if value is not None}
        if "regularization" in named:
            named = {"normalization": 0.0, "penalty_exponent": 0.0, "discount": 0.0} | named
        saved.settings = named

    def problem(self, histories: Sparse) -> Problem:
        settings, locality = self.settings, self.settings.locality
        users = histories.column_counts()
        popularity = (users / users.mean()).astype(np.float32)
        if settings.normalization:
            lengths = histories.lengths()
            weights = lengths**-settings.normalization
            roots = np.sqrt(weights / np.average(weights, weights=lengths)).astype(np.float32)
            histories = histories.with_values(histories.data * np.repeat(roots, lengths))
        if locality and self.data.has_order:
            histories = _with_runs(histories, self._first_moments(), locality)
        penalties = settings.regularization * popularity**settings.penalty_exponent
        return Problem(histories.transposed(), histories, penalties, popularity**-settings.discount)

    def _first_moments(self) -> Doubles:
        """For each entry of the training histories, its first time, or else its place in order."""
        rows = self.data.interest
        moments = np.argsort(rows.time_order).astype(float) if rows.time is None else rows.time
        return moments[rows.pair_starts[:-1][self._training_strengths.data > NEGLIGIBLE]]

    @property
    def notes(self) -> Sequence[str]:
        is_idle = self.settings.locality and not self.data.has_order
        return [f"locality had no effect: it needs {ORDER.name}. {ORDER.remedy}"] if is_idle else []

    def require_room(self, needed_bytes: float) -> None:
        require_memory(needed_bytes, self.spec, "Lower max_size.")


def solving_seconds(size: DataSize, whole: float) -> float:
    """`whole` is for one dense matrix. Past the default `max_size`, groups are solved instead."""
    return whole if size.dense <= 0.02 else size.items * (200 + 70 * size.pairs)


def solve_in_groups(
    problem: Problem, max_size: int, solve: Callable[[Problem, int], Sparse]
) -> Sparse:
    """Weights from many small problems, much as in Steck's sparse approximation (2019).

    A group of similar items is regressed on itself and on its members' nearest neighbours.
    `solve(part, count)` gives a row of incoming weights for each of a part's first items.
    """
    count = problem.by_item.height
    inputs = min(_GROUP_INPUTS, max_size)
    index = SimilarityIndex.build(problem.by_item, Measure("cosine", "all", 5.0, 1))
    everything = Targets.of_all(problem.by_item)
    neighbours = index.nearest(everything, _NEIGHBOURS)
    order = _similar_items_together(neighbours)

    def solve_group(start: int, stop: int) -> Sparse:
        targets = order[start:stop]
        near = neighbours.take(targets)
        closeness = np.bincount(near.indices, near.data, count)
        closeness[targets] = 0
        others = np.flatnonzero(closeness).astype(np.int32)
        others = others[np.argsort(-closeness[others], kind="stable")]
        items = np.concatenate([targets, others])[:inputs]
        rows = solve(problem.among(items), len(targets))
        return rows._replace(indices=items.view(np.uint32)[rows.indices], width=count)

    groups = map_chunks(solve_group, count, inputs // _INPUTS_PER_TARGET, "Solving groups")
    return Sparse.stack(groups).take(np.argsort(order).astype(np.int32)).transposed()


def _with_runs(histories: Sparse, times: Doubles, share: float) -> Sparse:
    """The histories, and each cut into runs in two ways, with their weight shared out."""
    users = histories.entry_rows()
    # Ties fall at random, or items with neighbouring ids would seem to belong together.
    ties = uniform_pairs(0, users, histories.indices.view(np.int32))
    order = np.lexsort((ties, times, users))
    places = np.arange(len(users)) - histories.indptr[users]
    blocks = [histories.with_values(histories.data * (1 - share) ** 0.5)]
    values = (histories.data[order] * (share / 2) ** 0.5).astype(np.float32)
    for offset in (0, _RUN_LENGTH // 2):
        firsts = np.flatnonzero((places == 0) | (places % _RUN_LENGTH == offset))
        starts = np.append(firsts, len(users)).astype(np.uint32)
        blocks.append(Sparse(starts, histories.indices[order], values, histories.width))
    # Transposing twice sorts each row.
    return Sparse.stack(blocks).transposed().transposed()


def _similar_items_together(neighbours: Sparse) -> Codes:
    """The order of a depth-first walk through the tree of the strongest similarities."""
    from scipy.sparse import csgraph, eye_array

    # A faint chain through all the items joins those that have nothing in common.
    graph = neighbours.to_scipy().maximum(eye_array(neighbours.height, k=1) * 1e-9)
    graph.data = 2 - graph.data
    tree = csgraph.minimum_spanning_tree(graph)
    order: Codes = csgraph.depth_first_order(tree, 0, directed=False, return_predecessors=False)
    return order
