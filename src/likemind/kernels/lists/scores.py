"""The forms that a table of queries x items can take."""

from abc import ABC, abstractmethod

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.selection import renumbered
from likemind._core.sparse import Sparse
from likemind.kernels.lists.ranking import ItemFilter, entries_at, top_of_dense, top_of_sparse


class Deferred(ABC):
    """Scores that can give their best items for less than it costs to work them all out."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def table(self) -> Floats:
        """Every score in a new table, with -inf where there is none."""

    @abstractmethod
    def write_top(self, rules: ItemFilter, items: Codes, scores: Floats) -> None:
        """Exactly the lists that `table` would give."""

    def at(self, items: Codes) -> Floats:
        """The scores of a row of items for each query. Those for the padding, -1, are ignored."""
        return np.take_along_axis(self.table(), items, axis=1)


Scores = Floats | Sparse | Deferred


def dense_scores(scores: Scores) -> Floats:
    """Scores of any form as a table, with -inf where there is none."""
    if isinstance(scores, Deferred):
        return scores.table()
    if not isinstance(scores, Sparse):
        return scores
    table = np.full(scores.shape, -np.inf, np.float32)
    table[scores.entry_rows(), scores.indices] = scores.data
    return table


def scores_at(scores: Scores, items: Codes | None) -> Floats:
    """The scores of a row of items for each query, or of all for None. -1 gets -inf."""
    if items is None:
        return dense_scores(scores)
    if isinstance(scores, Deferred):
        found = scores.at(items)
    elif isinstance(scores, Sparse):
        found = entries_at(scores, items)
    else:
        found = np.take_along_axis(scores, items, axis=1)
    return np.where((items >= 0) & (found > -np.inf), found, np.float32(-np.inf))


def write_top(table: Scores, rules: ItemFilter, items: Codes, scores: Floats) -> None:
    """Fill each row of `items` with that row's best items, then -1."""
    if isinstance(table, Deferred):
        table.write_top(rules, items, scores)
    elif isinstance(table, Sparse):
        top_of_sparse(table, rules, items, scores)
    else:
        top_of_dense(table, rules, items, scores)


def narrowed(rules: ItemFilter, items: Codes, places: Codes, tie_rank: Codes) -> ItemFilter:
    """The rules for scores of `items` alone. The lists still name items of the whole catalogue.

    `places` gives each item's position among them, or -1, and `tie_rank` is theirs.
    """
    excluded = renumbered(rules.excluded.ones(), places, len(items), 1.0)
    allowed = rules.allowed[: len(items)] if rules.allowed.all() else rules.allowed[items]
    return ItemFilter(excluded, allowed, tie_rank, rules.by_rank)
