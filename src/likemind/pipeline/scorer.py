"""What the pipeline needs of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.kernels.lists.ranking import ItemFilter
from likemind.kernels.lists.scores import Scores, scores_at, write_top
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution


class Ranking(NamedTuple):
    """One order of the items for everyone."""

    order: Codes
    scores: Floats  # by item


@dataclass(frozen=True, eq=False)
class Retrieval:
    """One model's scores for a batch of queries, worked out only as far as they are read."""

    queries: Queries
    scores: Scores
    _found: dict[tuple[int, bool | None], tuple[Codes, Floats]] = field(default_factory=dict)

    def best(self, n: int, repeats: bool | None = None) -> tuple[Codes, Floats]:
        """The top items, padded with -1, and their scores, whatever the request's filters.

        They are those that a list with this `repeats` may hold, or for None any at all.
        """
        if (n, repeats) not in self._found:
            rules = self.queries.item_filter(repeats is not False)
            if repeats is None:
                rules = rules._replace(excluded=Sparse.empty(*self.scores.shape))
            self._found[n, repeats] = top_items(self.scores, rules, n)
        return self._found[n, repeats]

    def at(self, items: Codes | None) -> Floats:
        """The scores of a row of candidates for each query, or of every item for None."""
        return scores_at(self.scores, items)


class Stages(NamedTuple):
    """How a two-stage model makes lists: other models propose candidates, and it ranks them."""

    retrievers: Sequence["Retriever"]
    depth: int  # the candidates from each retriever, or more if the list is longer
    # Scores for a row of candidates for each query, or for every item if they are None.
    rank: Callable[[Sequence[Retrieval], Codes | None], Floats]
    with_popular: bool = False  # whether the most popular items are candidates too
    # For one retriever: the most that ranking adds to its scores, by query. Where an item that
    # was not retrieved could then enter a list, every item is ranked, so that lists are exact.
    most_lift: Callable[[Retrieval], Floats] | None = None


class Tags(NamedTuple):
    """How the pipeline should treat a fitted model."""

    batch_size: int | None = None  # queries for each `score`; by default its table fits the cache
    same_for_everyone: bool = False  # one ranking serves all, cold-start users too
    repeats: bool = False  # whether lists include the user's own items by default
    fallback_name: str = "bias"
    # Ratings for the pairs that `rate` leaves open, in place of the biases. Unknown items are -1.
    fallback_ratings: Callable[[Queries, Pairs], Floats] | None = None
    stages: Stages | None = None
    # What fills short lists and serves cold-start users, in place of all-time popularity. It should
    # order every item, and each score is a number of users.
    fallback_ranking: Ranking | None = None
    # A model of the same data, for the lists whose `repeats` is not the default.
    other_lists: "Scorer | None" = None
    # Whose scores to compare between users, if this model's only order the items of one.
    across_users: "Scorer | None" = None


class Retriever(Protocol):
    """What proposes candidates to a second stage."""

    name: ClassVar[str]

    @property
    def data(self) -> Dataset: ...

    def score(self, queries: Queries) -> Scores: ...


class Scorer(Retriever, Protocol):
    """A fitted model. `likemind.Model` documents each member."""

    @property
    def tags(self) -> Tags: ...

    @property
    def _common_ranking(self) -> Ranking: ...

    def _prepare(self) -> None: ...

    def rate(self, queries: Queries, pairs: Pairs) -> Floats: ...

    def contributions(self, query: Queries, item: int) -> list[Contribution]: ...

    def related(self, item: int) -> Floats | None: ...


def batch_size(model: Scorer) -> int:
    """How many queries the model scores at once."""
    return model.tags.batch_size or default_batch_size(model.data)


def default_batch_size(data: Dataset) -> int:
    """A table of 2**18 scores takes 1 MB, which stays in a core's cache."""
    return min(max((1 << 18) // len(data.items), 32), 512)


def top_items(table: Scores, rules: ItemFilter, n: int) -> tuple[Codes, Floats]:
    """The `n` best items of each row that pass the filter, padded with -1, and their scores."""
    items = np.full((table.shape[0], n), -1, np.int32)
    scores = np.zeros(items.shape, np.float32)
    write_top(table, rules, items, scores)
    return items, scores
