"""Repeat purchases and new items as one table of chances, of which a list needs only a few."""

from dataclasses import dataclass

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.sparse import Sparse
from likemind.kernels.lists.ranking import ItemFilter
from likemind.kernels.lists.scores import Deferred, write_top
from likemind.models.base import Model
from likemind.models.repeat.discovery_kernels import (
    TOP_PLACES,
    Outlook,
    contenders,
    first_time_chance,
)
from likemind.pipeline.inference import Ranking, best_of, score_table
from likemind.pipeline.queries import Queries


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
