"""What EASE and SLIM share: the regression that `likemind.models.linear.ease` sets out."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats
from likemind._core.hashing import uniform_pairs
from likemind._core.memory import require_memory
from likemind._core.pool import map_chunks
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.models.history_model import HistoryModel, HistorySettings
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.neighbours.measures import Measure

_DEFAULTS = {
    "regularization": 300.0,
    "normalization": 0.5,
    "penalty_exponent": 0.3,
    "discount": 0.1,
}
BYTES_PER_WEIGHT = 32  # while sparse weights are put together
_RUN_LENGTH = 20
_GROUP_INPUTS, _INPUTS_PER_TARGET, _NEIGHBOURS = 2048, 8, 50


def _refinement(name: str, description: str, search: Range) -> Any:
    """A setting that the published model lacks."""
    default = f"By default {_DEFAULTS[name]:g}, but 0 once `regularization` is named."
    return setting(None, f"{description} {default}", ge=0, le=2, search=search)


class RegressionSettings(HistorySettings):
    regularization: float | None = setting(
        None,
        f"The penalty on squared weights. By default {_DEFAULTS['regularization']:g}.",
        gt=0,
        le=1e12,
        search=Range(20.0, 2000.0, log=True),
    )
    normalization: float | None = _refinement(
        "normalization", "How far users with long histories are weighed down.", Range(0.0, 1.0)
    )
    penalty_exponent: float | None = _refinement(
        "penalty_exponent", "How fast an item's penalty grows with its popularity.", Range(0.0, 0.7)
    )
    discount: float | None = _refinement(
        "discount", "How far the scores of popular items are held back.", Range(0.0, 0.4)
    )
    locality: float = setting(
        0.0,
        f"If the data has times, the share of the loss that is on runs of {_RUN_LENGTH} items "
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

    def value(self, name: str) -> float:
        given: float | None = getattr(self, name)
        if given is not None:
            return given
        return _DEFAULTS[name] if self.regularization is None else 0.0


class Problem(NamedTuple):
    by_item: Sparse  # x, with each user's entries scaled by the root of the user's weight
    by_user: Sparse
    penalties: Floats
    discounts: Floats  # what the weights that lead to each item are multiplied by

    def among(self, items: Codes) -> "Problem":
        """With these items alone, and the users that have any."""
        by_item = self.by_item.take(items)
        present = np.zeros(by_item.width, np.bool_)
        present[by_item.indices] = True
        places = np.cumsum(present, dtype=np.uint32) - np.uint32(1)
        by_item = by_item._replace(indices=places[by_item.indices], width=int(present.sum()))
        return Problem(by_item, by_item.transposed(), self.penalties[items], self.discounts[items])


class RegressionModel(HistoryModel):
    settings: RegressionSettings

    def problem(self, histories: Sparse) -> Problem:
        value, locality = self.settings.value, self.settings.locality
        users = np.bincount(histories.indices)
        popularity = (users / users.mean()).astype(np.float32)
        if value("normalization"):
            lengths = histories.lengths()
            weights = lengths ** -value("normalization")
            roots = np.sqrt(weights / np.average(weights, weights=lengths)).astype(np.float32)
            histories = histories.with_values(histories.data * np.repeat(roots, lengths))
        if locality and (times := self.training_times()) is not None:
            histories = _with_runs(histories, times, locality)
        penalties = value("regularization") * popularity ** value("penalty_exponent")
        return Problem(
            histories.transposed(), histories, penalties, popularity ** -value("discount")
        )

    def require_room(self, needed_bytes: float) -> None:
        require_memory(needed_bytes, self.spec, "Lower max_size.")

    def solve_in_groups(self, problem: Problem, solve: Callable[[Problem, int], Sparse]) -> Sparse:
        """Weights from many small problems, much as in Steck's sparse approximation (2019).

        A group of similar items is regressed on itself and on its members' nearest neighbours.
        `solve(part, count)` gives a row of incoming weights for each of a part's first items.
        """
        count = problem.by_item.height
        inputs = min(_GROUP_INPUTS, self.settings.max_size)
        index = SimilarityIndex.build(problem.by_item, Measure("cosine", "all", 5.0, 1))
        everything = Targets(problem.by_item, np.arange(count, dtype=np.int32))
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
