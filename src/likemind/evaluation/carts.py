"""Cart completion: a test basket shows up to three random items, and hides one more."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Mask
from likemind.evaluation.fold import Fold
from likemind.pipeline.queries import Queries
from likemind.placements.baskets import Baskets

_SHOWN = 3


class CartTest(NamedTuple):
    """In the training codes, where an item that training never saw is -1."""

    queries: Queries  # each basket's user
    carts: list[Codes]
    hidden: Codes
    owners: Codes  # each basket's user, in the codes of the test rows

    @property
    def anonymous(self) -> Queries:
        return replace(self.queries, users=np.full(len(self.hidden), -1, np.int32))

    def hits(self, lists: Codes) -> Mask:
        hits: Mask = (lists == self.hidden[:, None]).any(axis=1) & (self.hidden >= 0)
        return hits


def cart_test(fold: Fold, most: int | None = None, draws: int = 1) -> CartTest:
    """`draws` cases for each test basket of several items, or for a sample of `most` of them."""
    baskets, train, seed = Baskets.of(fold.test), fold.train, fold.relevance.seed
    chosen = np.flatnonzero(np.diff(baskets.starts) > 1)
    chosen = np.sort(np.random.default_rng(seed).permutation(chosen)[:most]).repeat(draws)
    carts, hidden = baskets.carts(chosen, np.full(len(chosen), _SHOWN), seed)
    items, owners = train.items.codes(fold.test.items.ids), baskets.users[chosen]
    queries = Queries(train, train.users.codes(fold.test.users.ids)[owners])
    return CartTest(queries, [items[cart] for cart in carts], items[hidden], owners)
