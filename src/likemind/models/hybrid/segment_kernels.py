"""Lists from a product of matrices without negative entries, in which few columns are heavy.

The list is made from the head of the catalogue. Only where an item of the tail could still enter
it is the whole product worked out, so the list is exact.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.positions import places_among
from likemind._core.selection import renumbered
from likemind._core.sparse import Sparse
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.ranking import ItemFilter
from likemind.kernels.lists.scores import narrowed

_ROUNDING = np.float32(1.0001)


class Head(NamedTuple):
    """Some columns of a matrix, and a bound on the others."""

    items: Codes
    places: Codes  # by item: its position in `items`, or -1
    columns: Sparse
    largest_of_the_rest: Sparse  # one column

    @staticmethod
    def of(matrix: Sparse, items: Codes) -> "Head":
        places = places_among(items, matrix.width)
        rest = matrix.with_values(matrix.data * (places[matrix.indices] < 0)).to_scipy()
        largest = Sparse.from_scipy(rest.max(axis=1).reshape(-1, 1))
        return Head(items, places, renumbered(matrix, places, len(items), 1.0), largest)


@dataclass(frozen=True, eq=False)
class HeadFirstProduct(SparseProduct):
    head: Head  # of `right`

    def write_top(self, rules: ItemFilter, items: Codes, scores: Floats) -> None:
        (heads, places, columns, largest), left = self.head, self.left
        in_head = narrowed(rules, heads, places, rules.tie_rank[heads])
        SparseProduct(left, columns).write_top(in_head, items, scores)
        ceilings = SparseProduct(left, largest).table()[:, 0] * _ROUNDING
        if len(unsure := np.flatnonzero(scores[:, -1] <= ceilings).astype(np.int32)):
            again = items[unsure], scores[unsure]
            their_rules = rules._replace(excluded=rules.excluded.take(unsure))
            SparseProduct(left.take(unsure), self.right).write_top(their_rules, *again)
            items[unsure], scores[unsure] = again
