"""S'S and S'T of the next-item regression, counted straight from the steps.

S has a window of items for each step, and would take many times the memory of the data. Its
weights fade exponentially, so each occurrence of an item needs only one pass over its neighbours.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from likemind._core.arrays import Doubles, Floats, Indices
from likemind._core.compiler import inline, kernel
from likemind._core.sparse import Sparse

LONGEST_WINDOW = 200
_FAINT = 1e-20


class Chains(NamedTuple):
    """The training steps. Each but a user's last gives a row of S, and the next a row of T."""

    items: Sparse  # steps x items
    by_item: Sparse
    fades: Floats  # the share of its weight that an earlier step keeps when this one comes
    reach: NDArray[np.uint8]  # the rows of S, from its own on, in which a step counts


class Pairs(NamedTuple):
    """The rows of some inputs. The columns of a row are in no order."""

    gram: Sparse  # S'S
    sides: Sparse  # S'T + symmetry * T'S, with 0 on the diagonal
    squares: Doubles  # the diagonal of S'S
    repeats: Doubles  # the diagonal of S'T


def count_pairs(chains: Chains, symmetry: float, partners: int, start: int, stop: int) -> Pairs:
    """Of the inputs `start` to `stop`. One occurrence of an item meets at most `partners`."""
    by_item, width = chains.by_item.block(start, stop), chains.items.width
    room = int(np.minimum(by_item.lengths().astype(np.int64) * partners + 1, width).sum())
    starts, columns, gram, sides, diagonals = _count(chains, by_item, start, symmetry, room)
    pattern = Sparse(starts, columns, gram, width)
    return Pairs(pattern, pattern.with_values(sides), *diagonals)


@inline
def _add(
    items: Sparse, step: int, gram: float, side: float, line: Doubles, met: Indices, size: int
) -> int:
    """Add to the line of each item of a step. An item whose line was empty joins `met`."""
    if gram + side < _FAINT:
        return size
    for entry in range(items.indptr[step], items.indptr[step + 1]):
        item, value = items.indices[entry], items.data[entry]
        met[size] = item
        size += line[item, 0] + line[item, 1] == 0
        line[item, 0] += gram * value
        line[item, 1] += side * value
    return size


@kernel
def _count(
    chains: Chains, by_item: Sparse, first_item: int, symmetry: float, room: int
) -> tuple[Indices, Indices, Floats, Floats, Doubles]:
    items, _, fades, reach = chains
    count, line = len(by_item.indptr) - 1, np.zeros((items.width, 2))
    starts, met = np.zeros(count + 1, np.uint32), np.empty(room + 1, np.uint32)
    grams, sides = np.empty(room, np.float32), np.empty(room, np.float32)
    diagonals, size = np.zeros((2, count)), 0
    # The occurrence's weight in each row that it reaches, and the sums of their squares.
    weights, squares = np.zeros(LONGEST_WINDOW + 1), np.zeros(LONGEST_WINDOW + 1)
    for row in range(count):
        own = met[size] = first_item + row
        line[own, 0], size = _FAINT, size + 1
        for entry in range(by_item.indptr[row], by_item.indptr[row + 1]):
            at, value = int(np.int64(by_item.indices[entry])), np.float64(by_item.data[entry])
            rows, weight = int(np.int64(reach[at])), 1.0
            for ahead in range(rows):
                weights[ahead], squares[ahead + 1] = weight, squares[ahead] + weight * weight
                weight *= fades[at + ahead + 1]
            shared = 0.0  # with the step that is `ahead`, over all the rows that hold both
            for ahead in range(rows, 0, -1):
                follows = value * weights[ahead - 1]
                size = _add(items, at + ahead, value * shared, follows, line, met, size)
                shared = weights[ahead - 1] + shared * fades[at + ahead]
            size = _add(items, at, value * shared, 0.0, line, met, size)
            repeats, before, weight = line[own, 1], at - 1, value
            while before >= 0 and before + np.int64(reach[before]) >= at:
                gram = weight * fades[at] * squares[before + np.int64(reach[before]) - at]
                size = _add(items, before, gram, symmetry * weight, line, met, size)
                weight *= fades[before]
                before -= 1
            line[own, 1] = repeats
        diagonals[0, row], diagonals[1, row], line[own, 1] = line[own, 0], line[own, 1], 0
        for place in range(starts[row], size):
            item = met[place]
            grams[place], sides[place] = line[item, 0], line[item, 1]
            line[item, 0] = line[item, 1] = 0
        starts[row + 1] = size
    return starts, met[:size], grams[:size], sides[:size], diagonals
