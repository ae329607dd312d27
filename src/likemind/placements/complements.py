"""What goes with a cart: a softmax regression over measures of the baskets that resemble it.

It learns as it is asked. From each of the latest baskets it sees a few items, and must pick a
hidden one from the candidates that the earlier baskets propose.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from likemind._core.arrays import Codes, Doubles, Floats, Mask
from likemind._core.pool import serial_blas
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.neighbours.content import content_index
from likemind.placements.assortment import rebuy_strengths
from likemind.placements.baskets import (
    BUYERS,
    NEARBY,
    PRESENCE,
    SHARE,
    BasketIndex,
    Baskets,
    gather,
)

CANDIDATES = 100
_OWN_CANDIDATES = 40  # more, from the user's earlier purchases
_LONGEST_CART = 12  # the latest items of a cart that count
_RATE_DAYS = (3, 14, 120)  # the half-lives of an item's rate of sales
_HELD_OUT, _MOST_CASES, _FEWEST_CASES = 0.15, 2500, 50
_FLOORS = np.array([3e-4, 3e-4, 3e-4, 3e-4, 1e-2, 3e-3, 1], np.float32)  # under each logarithm
_OWN_FEATURES = 2  # the last columns
_PENALTY = 5.0  # on leaving `_PRIOR`, in cases' worth of evidence
# The weights with nothing to learn from: shares of baskets, mildly for what sells or was had.
_PRIOR = np.zeros(len(_FLOORS) + len(_RATE_DAYS) + 4 + _OWN_FEATURES)
_PRIOR[[SHARE, NEARBY, BUYERS, len(_FLOORS) + 1, -1]] = 0.6, 0.3, 0.3, 0.1, 0.3


class CartWeights(NamedTuple):
    anonymous: Doubles
    personal: Doubles  # for a user with earlier purchases
    cases: int  # that they were learned from


class Own(NamedTuple):
    """A user's earlier purchases."""

    items: Codes  # sorted
    strengths: Doubles

    @staticmethod
    def of(items: np.ndarray, strengths: np.ndarray) -> "Own":
        distinct, places = np.unique(items.astype(np.int32), return_inverse=True)
        return Own(distinct, np.bincount(places, strengths, len(distinct)).astype(np.float64))


NOBODY = Own(np.empty(0, np.int32), np.empty(0))


@dataclass(frozen=True, eq=False)
class Complements:
    data: Dataset
    baskets: Baskets

    @cached_property
    def _index(self) -> BasketIndex:
        return BasketIndex.of(self.baskets, len(self.data.items))

    @cached_property
    def _rates(self) -> Floats:
        """Items x `_RATE_DAYS`: the share of baskets that hold each."""
        rates = []
        for decay in map(self.baskets.decay, _RATE_DAYS):
            weights = decay[self._index.line_baskets]
            counts = np.bincount(self.baskets.items, weights, len(self.data.items))
            rates.append((counts + 0.5) / (decay.sum() + 1))
        return np.column_stack(rates).astype(np.float32)

    def scores(
        self, weights: CartWeights, cart: Codes, own: Own, allowed: Mask, n: int, lift: float = 0
    ) -> tuple[Codes, Floats]:
        """Candidates, and the chance of each to be in the basket's next line.

        With a `lift`, only those that several users bought with the cart, and that much more often
        than they are bought at all.
        """
        items, features, _ = self._features(cart, own, allowed, max(n, CANDIDATES), lift)
        logits = features @ (weights.personal if len(own.items) else weights.anonymous)
        chances = np.exp(logits - logits.max(initial=-np.inf))
        return items, (chances / chances.sum()).astype(np.float32)

    def _features(
        self, cart: Codes, own: Own, allowed: Mask, count: int, lift: float = 0
    ) -> tuple[Codes, Floats, int]:
        """Candidates, a row for each, and how many of the first ones the baskets proposed."""
        cart = cart[-_LONGEST_CART:]
        found, measures = gather(self._index, cart)
        usable = allowed[found]
        if lift:
            usable &= measures[:, BUYERS] > 1
            usable &= measures[:, PRESENCE] > lift * len(cart) * self._rates[found, -1]
        places = np.flatnonzero(usable)
        promise = measures[places, :3].sum(axis=1) * self._rates[found[places], 1] ** 0.25
        places = places[_largest(promise, count)]
        items, rows, strengths = found[places], measures[places], np.zeros(len(places))
        if len(own.items):
            if not lift:
                more = own.items[_largest(own.strengths, _OWN_CANDIDATES)]
                more = more[allowed[more] & (more[:, None] != np.append(items, cart)).all(axis=1)]
                slots = np.full(len(allowed), -1, np.int32)
                slots[found] = np.arange(len(found))
                padded = np.vstack([measures, np.zeros_like(_FLOORS)])
                items, rows = np.append(items, more), np.vstack([rows, padded[slots[more]]])
            at = np.searchsorted(own.items, items).clip(max=len(own.items) - 1)
            strengths = np.where(own.items[at] == items, own.strengths[at], 0)
        alike = np.zeros((1, len(items)), np.float32)
        if (text := content_index(self.data.items, "text")) is not None:
            alike = text.between(cart[:, None], items[None, :])
        logs = np.log(rows / len(cart) + _FLOORS)
        evidence = np.log1p(rows[:, BUYERS]) * (logs[:, SHARE] - np.log(_FLOORS[SHARE])) / 10
        nearest = alike.max(axis=0)
        columns = logs, np.log(self._rates[items]), evidence, nearest, np.sqrt(nearest)
        features = [*columns, alike.mean(axis=0), strengths > 0, np.log1p(10 * strengths)]
        return items, np.column_stack(features).astype(np.float32), len(places)

    def learn(self) -> CartWeights:
        """Weights from the latest baskets, as if they were still to come."""
        baskets, random = self.baskets, np.random.default_rng(0)
        cut = int(len(baskets.users) * (1 - _HELD_OUT))
        later = cut + np.flatnonzero(np.diff(baskets.starts[cut:]) > 1)
        if len(later) < _FEWEST_CASES:
            return CartWeights(_PRIOR, _PRIOR, 0)
        later = random.permutation(np.tile(later, 2))[:_MOST_CASES]
        past = Complements(self.data, baskets.head(cut))
        purchases, every = past._purchases(), np.ones(len(self.data.items), np.bool_)
        anonymous, personal = [], []
        carts, hidden = baskets.carts(later, random.choice([1, 2, 3, 3, 5], len(later)), 0)
        for cart, target, user in zip(carts, hidden, baskets.users[later], strict=True):
            own = Own.of(*purchases.row(user))
            items, features, proposed = past._features(cart, own, every, CANDIDATES)
            for place in np.flatnonzero(items == target):
                features -= features[place]
                if len(own.items):
                    personal.append(features)
                if place < proposed:
                    anonymous.append(features[:proposed].copy())
                    anonymous[-1][:, -_OWN_FEATURES:] = 0
        return CartWeights(_fitted(anonymous), _fitted(personal), len(later))

    def _purchases(self) -> Sparse:
        """Users x items, as `Own` has them."""
        baskets, lines = self.baskets, self._index.line_baskets
        strengths = rebuy_strengths(baskets.days.max() - baskets.days)[lines]
        pairs = baskets.users[lines], baskets.items
        return Sparse.from_scipy(coo_array((strengths, pairs), self.data.shape))


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    if len(values) <= count:
        return np.arange(len(values))
    return np.argpartition(-values, count)[:count]


def _fitted(cases: list[Floats]) -> Doubles:
    """By Newton's method. A case has a row for each candidate, less the right one's row."""
    if not cases:
        return _PRIOR
    rows, sizes = np.vstack(cases).astype(np.float64), [len(case) for case in cases]
    starts = np.cumsum([0, *sizes[:-1]])

    def loss(weights: Doubles) -> tuple[float, Doubles]:
        odds = np.exp((rows @ weights).clip(max=50))
        totals = np.add.reduceat(odds, starts)
        penalty = _PENALTY / 2 * np.square(weights - _PRIOR).sum()
        return np.log(totals).sum() + penalty, odds / totals.repeat(sizes)

    weights = _PRIOR
    with serial_blas():
        for _ in range(8):
            before, chances = loss(weights)
            weighted = rows * chances[:, None]
            means = np.add.reduceat(weighted, starts)
            hessian = weighted.T @ rows - means.T @ means + _PENALTY * np.eye(len(weights))
            step = np.linalg.solve(hessian, means.sum(axis=0) + _PENALTY * (weights - _PRIOR))
            while loss(weights - step)[0] > before + 1e-6:
                step /= 2
            weights = weights - step
    return weights
