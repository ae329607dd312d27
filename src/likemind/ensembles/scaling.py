"""Putting different models' scores on one scale, and adding them up."""

from collections.abc import Sequence

import numpy as np

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.compiler import kernel
from likemind.pipeline.scorer import Retrieval

DEPTH, HEAD = 50, 20
FLOOR = -3.0


def blended(
    members: Sequence[Retrieval], weights: Floats, items: Codes | None, repeats: bool
) -> tuple[Floats, Mask]:
    """The weighted sum of standard scores, and which items have a score from any member.

    On the standard scale a user's `HEAD` best items average 1, and the `DEPTH`-th is 0.
    """
    shape = members[0].scores.shape if items is None else items.shape
    total, scored = np.zeros(shape, np.float32), np.zeros(shape, np.bool_)
    for member, weight in zip(members, weights, strict=True):
        _add_standard(member.at(items), *member.best(DEPTH, repeats), weight, total, scored)
    return total, scored


def standard_scores(member: Retrieval, items: Codes, repeats: bool) -> Floats:
    return blended([member], np.ones(1, np.float32), items, repeats)[0]


@kernel
def _add_standard(
    table: Floats, best: Codes, best_scores: Floats, weight: np.float32, total: Floats, scored: Mask
) -> None:
    """Below 0, values bend so that they near `FLOOR`, which is that of an item without a score."""
    floor = np.float32(FLOOR)
    for row in range(len(table)):
        count = best.shape[1]
        while count and best[row, count - 1] < 0:
            count -= 1
        zero, heights = best_scores[row, count - 1] if count else np.float32(0), np.float32(0)
        for place in range(min(count, HEAD)):
            heights += best_scores[row, place] - zero
        scale = np.float32(min(count, HEAD)) / heights if heights > 0 else np.float32(1)
        for item in range(table.shape[1]):
            value, has_score = (table[row, item] - zero) * scale, table[row, item] > -np.inf
            bent = value * floor / (floor + min(value, np.float32(0)))
            total[row, item] += weight * (bent if has_score else floor)
            scored[row, item] |= has_score
