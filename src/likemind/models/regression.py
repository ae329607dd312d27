"""What EASE and SLIM share: each item's column of x is regressed on those of the other items.

s(u, i) = the sum over j in H(u) of x(u, j) * w(j, i), where the weights minimise

    the sum over u and i of a(u) * (x(u, i) - s(u, i))^2 + the sum over j and i of l(j) * w(j, i)^2

with w(i, i) = 0. A user's weight a(u) is proportional to |H(u)|^-normalization, and averages 1
over the interactions. An item's penalty l(j) is regularization * (n(j) / mean n)^penalty_exponent,
where n(j) is its number of users.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from likemind.kernels.arrays import Codes, Floats
from likemind.kernels.pool import map_chunks
from likemind.kernels.sparse import Sparse
from likemind.models.history_model import HistoryModel, HistorySettings
from likemind.similarity.index import SimilarityIndex, Targets
from likemind.similarity.measures import Measure
from likemind.support.memory import require_memory
from likemind.support.settings import Range, setting

_NORMALIZATION, _PENALTY_EXPONENT = 0.5, 0.3
_GROUP_INPUTS, _INPUTS_PER_TARGET, _NEIGHBOURS = 2048, 8, 50


class RegressionSettings(HistorySettings):
    regularization: float | None = setting(
        None,
        "The penalty on squared weights. By default it follows the size of the data.",
        gt=0,
        search=Range(5.0, 5000.0, log=True),
    )
    normalization: float | None = setting(
        None,
        "A user weighs the length of their history to minus this power. "
        f"By default {_NORMALIZATION:g}, but 0 once `regularization` is named.",
        ge=0,
        le=2,
        search=Range(0.0, 1.0),
    )
    penalty_exponent: float | None = setting(
        None,
        "An item's penalty grows with its popularity to this power. "
        f"By default {_PENALTY_EXPONENT:g}, but 0 once `regularization` is named.",
        ge=0,
        le=2,
        search=Range(0.0, 0.8),
    )
    max_size: int = setting(
        20_000,
        "The most rows of a dense matrix. Larger catalogues are solved in overlapping groups.",
        ge=16,
    )


class Problem(NamedTuple):
    by_item: Sparse  # x, with each user's entries scaled by the root of the user's weight
    by_user: Sparse
    penalties: Floats

    def among(self, items: Codes) -> "Problem":
        by_item = self.by_item.take(items)
        return Problem(by_item, by_item.transposed(), self.penalties[items])


class RegressionModel(HistoryModel):
    settings: RegressionSettings

    def default_regularization(self, histories: Sparse) -> float:
        raise NotImplementedError

    def problem(self, histories: Sparse) -> Problem:
        settings = self.settings
        plain = settings.regularization is not None
        normalization, exponent = settings.normalization, settings.penalty_exponent
        if normalization is None:
            normalization = 0.0 if plain else _NORMALIZATION
        if exponent is None:
            exponent = 0.0 if plain else _PENALTY_EXPONENT
        if normalization:
            lengths = histories.lengths()
            weights = lengths**-normalization
            roots = np.sqrt(weights / np.average(weights, weights=lengths)).astype(np.float32)
            histories = histories.with_values(histories.values * np.repeat(roots, lengths))
        by_item = histories.transposed()
        regularization = settings.regularization or self.default_regularization(histories)
        penalties = regularization * (by_item.lengths() / by_item.lengths().mean()) ** exponent
        return Problem(by_item, histories, penalties.astype(np.float32))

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
            closeness = np.bincount(near.columns, near.values, count)
            closeness[targets] = 0
            others = np.flatnonzero(closeness).astype(np.int32)
            others = others[np.argsort(-closeness[others], kind="stable")]
            items = np.concatenate([targets, others])[:inputs]
            rows = solve(problem.among(items), len(targets))
            return rows._replace(columns=items.view(np.uint32)[rows.columns], width=count)

        groups = map_chunks(solve_group, count, inputs // _INPUTS_PER_TARGET, "Solving groups")
        return Sparse.stack(groups).take(np.argsort(order).astype(np.int32)).transposed()


def _similar_items_together(neighbours: Sparse) -> Codes:
    """The order of a depth-first walk through the tree of the strongest similarities."""
    from scipy.sparse import block_array, csgraph

    count = neighbours.height
    distances = neighbours.with_values(2 - neighbours.values).to_scipy()
    # An extra node, far from every item, joins the parts that have nothing in common.
    graph = block_array([[distances, np.full((count, 1), 3.0)], [None, np.zeros((1, 1))]])
    tree = csgraph.minimum_spanning_tree(graph)
    walk = csgraph.depth_first_order(tree, count, directed=False, return_predecessors=False)
    order: Codes = walk[1:].astype(np.int32)
    return order
