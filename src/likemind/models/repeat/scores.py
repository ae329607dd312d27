"""Repeat purchases and new items as one table of chances, of which a list needs only a few."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices, Mask
from likemind._core.compiler import inline, kernel
from likemind._core.sparse import Sparse
from likemind.kernels.lists.ranking import ItemFilter
from likemind.kernels.lists.scores import Deferred, write_top
from likemind.models.base import Model
from likemind.pipeline.inference import Ranking, best_of, score_table
from likemind.pipeline.queries import Queries

TOP_PLACES = 10


class Outlook(NamedTuple):
    """What some users' purchases say of the coming period."""

    again: Sparse  # users x items: the chance of each item that they have bought
    reluctance: Floats  # the odds against their buying the first of the new items


def first_time_chance(score: Any, best: Any, last: Any, reluctance: Any, steepness: Any) -> Any:
    """Of numbers or arrays. `best` and `last` are the scores at the ends of the top places.

    The odds against an item grow as a power of its place. That is read off the scores, which
    keeps their order and spares sorting them.
    """
    zero, one = np.float32(0), np.float32(1)
    places_per_score = np.float32(TOP_PLACES - 1) / (best - last + np.float32(best == last))
    place = np.maximum(best - score, zero) * places_per_score + one
    return one / (place**steepness * reluctance + one)


_first_time_chance = inline(first_time_chance)


@kernel
def contenders(
    outlook: Outlook,
    history: Sparse,
    order: Codes,
    scores: Floats,
    allowed: Mask,
    steepness: np.float32,
    n: int,
) -> tuple[Indices, Indices, Floats]:
    """Each user's chances for their own items and for the first `n` allowed others.

    It is for a discovery model that has one `order` of falling `scores` for everyone.
    """
    (again_starts, bought, again, _), reluctance = outlook
    history_starts, seen, _, width = history
    capacity = len(seen) + len(reluctance) * n
    starts = np.zeros(len(history_starts), np.uint32)
    items, chances = np.empty(capacity, np.uint32), np.empty(capacity, np.float32)
    is_seen, kept = np.zeros(width, np.bool_), 0
    for user in range(len(reluctance)):
        own = seen[history_starts[user] : history_starts[user + 1]]
        for item in own:
            is_seen[item] = True
        best, last, places = np.float32(0), np.float32(0), 0
        for item in order:
            if not is_seen[item]:
                best, last, places = best if places else scores[item], scores[item], places + 1
                if places == TOP_PLACES:
                    break

        ceiling, full = np.float32(1), kept + n
        for item in order:
            if allowed[item] and not is_seen[item]:
                chance = _first_time_chance(scores[item], best, last, reluctance[user], steepness)
                items[kept], chances[kept] = item, min(chance, ceiling)
                # Rounding must not make a tie, or a longer list could start with other items.
                ceiling, kept = np.nextafter(chances[kept], np.float32(0)), kept + 1
                if kept == full:
                    break

        entry = np.int64(again_starts[user])
        for item in own:
            is_seen[item] = False
            if entry < again_starts[user + 1] and bought[entry] == item:
                items[kept], chances[kept] = item, again[entry]
                kept, entry = kept + 1, entry + 1
            elif scores[item] > -np.inf:
                chance = _first_time_chance(scores[item], best, last, reluctance[user], steepness)
                items[kept], chances[kept] = item, chance
                kept += 1
        starts[user + 1] = kept
    return starts, items[:kept], chances[:kept]


@dataclass(frozen=True, eq=False)
class PurchaseChances(Deferred):
    queries: Queries
    outlook: Outlook
    steepness: np.float32
    discovery: Model
    ranking: Ranking | None  # the discovery model's, if it is the same for everyone

    @property
    def shape(self) -> tuple[int, int]:
        return self.outlook.again.shape

    def table(self) -> Floats:
        scores, (again, reluctance) = score_table(self.discovery, self.queries), self.outlook
        items, top = best_of(scores, self.queries, TOP_PLACES, repeats=False)
        best = np.where(items[:, :1] >= 0, top[:, :1], np.float32(0))
        last = np.where(items >= 0, top, best).min(axis=1, keepdims=True)
        with np.errstate(over="ignore"):
            table: Floats = first_time_chance(
                scores, best, last, reluctance[:, None], self.steepness
            )
        table[~np.isfinite(scores)] = -np.inf
        table[again.entry_rows(), again.indices] = again.data
        return table

    def write_top(self, rules: ItemFilter, items: Codes, scores: Floats) -> None:
        if self.ranking is None:
            write_top(self.table(), rules, items, scores)
            return
        history, n = self.queries.history, items.shape[1]
        parts = contenders(self.outlook, history, *self.ranking, rules.allowed, self.steepness, n)
        write_top(Sparse(*parts, history.width), rules, items, scores)
