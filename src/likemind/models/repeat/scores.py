"""Repeat purchases and new items as one table of chances, of which a list needs only a few."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.keys import pair_keys
from likemind._core.sparse import Sparse
from likemind.kernels.lists.ranking import ItemFilter
from likemind.kernels.lists.scores import Deferred, scores_at, write_top
from likemind.models.base import Model
from likemind.pipeline.queries import Queries
from likemind.pipeline.retrieval import best_of, in_order, score_table
from likemind.pipeline.scorer import Ranking

TOP_PLACES = 10


class RepeatScores(NamedTuple):
    """Some users' probabilities for the coming period."""

    repeats: Sparse  # users x items: the chance of each item that they have bought
    new_item_odds: Floats  # the odds against their buying the first of the new items


@dataclass(frozen=True, eq=False)
class PurchaseProbabilities(Deferred):
    queries: Queries
    repeat_scores: RepeatScores
    steepness: np.float32
    discovery: Model
    ranking: Ranking | None  # the discovery model's, if it is the same for everyone

    @property
    def shape(self) -> tuple[int, int]:
        return self.repeat_scores.repeats.shape

    def table(self) -> Floats:
        scores, repeats = score_table(self.discovery, self.queries), self.repeat_scores.repeats
        top = best_of(scores, self.queries, TOP_PLACES, repeats=False)
        table = self._new_item_probabilities(scores, np.arange(len(scores))[:, None], *top)
        table[repeats.entry_rows(), repeats.indices] = repeats.data
        return table

    def at(self, items: Codes) -> Floats:
        if (ranking := self.ranking) is None:
            return super().at(items)
        top = in_order(ranking, self.queries.item_filter(repeats=False), TOP_PLACES)
        rows = np.arange(len(items))[:, None]
        new = self._new_item_probabilities(ranking.scores[items], rows, *top)
        repeats = scores_at(self.repeat_scores.repeats, items)
        return np.where(repeats > -np.inf, repeats, new)

    def write_top(self, rules: ItemFilter, items: Codes, scores: Floats) -> None:
        """With one ranking for everyone, merge the best seen items with the first unseen ones."""
        if (ranking := self.ranking) is None:
            write_top(self.table(), rules, items, scores)
            return
        seen, repeats, n = self.queries.seen, self.repeat_scores.repeats, items.shape[1]
        top = in_order(ranking, self.queries.item_filter(repeats=False), TOP_PLACES)
        own = self._new_item_probabilities(ranking.scores[seen.indices], seen.entry_rows(), *top)
        own[np.searchsorted(_keys(seen), _keys(repeats))] = repeats.data
        write_top(seen.with_values(own), rules, items, scores)
        new, theirs = in_order(ranking, rules._replace(excluded=seen), n)
        rows = np.arange(len(new))[:, None]
        theirs = np.minimum.accumulate(self._new_item_probabilities(theirs, rows, *top), axis=1)
        both, values = np.hstack([items, new]), np.hstack([scores, theirs])
        # A tie from rounding must not reorder the new items, or longer lists would start otherwise.
        ties = np.hstack([rules.tie_rank[items], np.maximum.accumulate(rules.tie_rank[new], 1)])
        best = np.lexsort([ties, -values, both < 0])[:, :n]
        items[:], scores[:] = both[rows, best], values[rows, best]

    def _new_item_probabilities(
        self, scores: Floats, rows: np.ndarray, top_items: Codes, top: Floats
    ) -> Floats:
        """The odds against an item grow as a power of its rank, which the top scores estimate."""
        best = np.where(top_items[:, 0] >= 0, top[:, 0], np.float32(0))
        last = np.where(top_items >= 0, top, best[:, None]).min(axis=1)
        ranks_per_score = np.float32(TOP_PLACES - 1) / (best - last + (best == last))
        ranks = np.maximum(best[rows] - scores, 0) * ranks_per_score[rows] + 1
        with np.errstate(over="ignore"):
            odds = ranks**self.steepness * self.repeat_scores.new_item_odds[rows]
        return np.where(np.isfinite(scores), 1 / (odds + 1), np.float32(-np.inf))


def _keys(matrix: Sparse) -> np.ndarray:
    return pair_keys(matrix.entry_rows(), matrix.indices)
