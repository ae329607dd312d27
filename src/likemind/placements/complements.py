"""What goes with a cart: a softmax regression over measures of the baskets that resemble it.

It learns as it is asked. From each of the latest baskets it sees a few items, and must pick a
hidden one from the candidates that the earlier baskets propose.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Mask, Positions
from likemind._core.keys import pair_keys
from likemind._core.pool import map_chunks
from likemind.data.dataset import Dataset
from likemind.placements.baskets import (
    BUYERS,
    NEARBY,
    OWN_COUNT,
    OWN_SHARE,
    PRESENCE,
    RECENT,
    SHARE,
    BasketIndex,
    Baskets,
    gather,
)

_CANDIDATES = 150
_LONGEST_CART = 12  # the latest items of a cart that count
# An item's rates of sales: a half-life in days, and the power of its size that divides a basket.
_RATES = ((120, 0), (14, 0), (3, 0), (120, 1), (30, 1), (14, 0.5))
_HELD_OUT = 0.15  # of the baskets
_FEWEST_BASKETS, _CARTS_PER_BASKET = 50, 4
_MOST_CARTS = 3000  # 5,000 gave no more hits on the validation periods of benchmarks/cart.py
_BATCH_SIZE = 200  # carts, whose features then stay in a core's cache
_CART_SIZES = (1, 2, 3, 3, 3, 5)
_LEAST_LIFT = 2  # milk is in every basket, and goes with nothing in particular
_LEAST_BUYERS = 0.08  # of the commonest companion's: among thousands of items, some meet by luck
# Each measure enters as log(1 + measure / scale), with a scale near its least telling value.
_SCALES = np.array([1e-3, 1e-3, 1e-3, 3e-4, 3e-2, 1e-2, 3, 0.1, 5e-3, 5e-3, 1, 1, 1], np.float32)
_PENALTY = 5.0  # on leaving `_PRIOR`, in carts' worth of evidence
_LOSS_NOISE = 0.01  # above the rounding error of single precision
# The weights with nothing to learn from: the shares of baskets, and the user's own.
_PRIOR = np.zeros(len(_SCALES) + len(_RATES) + 7)
_PRIOR[[SHARE, NEARBY, BUYERS, OWN_SHARE]] = 0.6, 0.3, 0.3, 0.5


class CartWeights(NamedTuple):
    anonymous: Doubles
    personal: Doubles  # for a user with earlier baskets


class Evidence(NamedTuple):
    """What `gather` gives."""

    items: Codes
    measures: Floats
    familiar: float
    own_items: int

    def best(self, usable: Mask | bool, count: int, personal: bool) -> Positions:
        """The places of the most promising candidates, by a rough score."""
        promise = self.measures[:, SHARE] + self.measures[:, RECENT] + self.measures[:, NEARBY]
        if personal:
            promise += 2 * self.measures[:, OWN_SHARE]
        places = np.flatnonzero(usable & (promise > 0))
        if len(places) <= count:
            return places
        return places[np.argpartition(-promise[places], count)[:count]]


@dataclass(frozen=True, eq=False)
class Complements:
    data: Dataset
    baskets: Baskets

    def for_cart(
        self, weights: CartWeights, cart: Codes, user: int, allowed: Mask, n: int
    ) -> tuple[Codes, Floats]:
        """Candidates, and the chance of each to join the cart."""
        found = self._evidence(cart, user)
        return self._scored(weights, found, allowed[found.items], n)

    def bought_together(
        self, weights: CartWeights, cart: Codes, user: int, allowed: Mask, n: int
    ) -> tuple[Codes, Floats]:
        """The same, of items that clearly more users bought with these than chance would give."""
        found = self._evidence(cart, user)
        # By basket and by line, since either alone favours what is in small or in large baskets.
        presence = found.measures[:, PRESENCE] / max(found.measures[:, PRESENCE].sum(), 1e-9)
        shares = np.minimum(found.measures[:, SHARE] / len(cart), presence)
        lift = shares / self._line_shares[found.items]
        # Less one standard deviation, so that a single user proves nothing.
        buyers = found.measures[:, BUYERS]
        lift *= (1 - 1 / np.sqrt(buyers.clip(1))) * (buyers > _LEAST_BUYERS * buyers.max(initial=0))
        usable = allowed[found.items] & (lift > min(_LEAST_LIFT, lift.max(initial=0) / 2))
        items, chances = self._scored(weights, found, usable, n)
        return items, (chances / self._line_shares[items] ** 0.25).astype(np.float32)

    def learn(self) -> CartWeights:
        """Weights from the latest baskets, as if they were still to come."""
        baskets, random = self.baskets, np.random.default_rng(0)
        cut = int(len(baskets.users) * (1 - _HELD_OUT))
        later = cut + np.flatnonzero(np.diff(baskets.starts[cut:]) > 1)
        if len(later) < _FEWEST_BASKETS:
            return CartWeights(_PRIOR, _PRIOR)
        later = random.permutation(np.tile(later, _CARTS_PER_BASKET))[:_MOST_CARTS]
        past = Complements(self.data, baskets.head(cut))
        carts, hidden = baskets.carts(later, random.choice(_CART_SIZES, len(later)), 0)
        _ = past._traits  # before the threads would each compute them

        def of_batch(start: int, stop: int) -> list[_Cases]:
            cases: tuple[list[Floats], list[Floats]] = [], []
            for case in range(start, stop):
                found = past._evidence(carts[case], int(baskets.users[later[case]]))
                if not (is_hidden := found.items == hidden[case]).any():
                    continue
                # The anonymous weights are fewer: half of the known users' carts are enough.
                is_known = found.own_items > 0
                for personal in {is_known, is_known and case > _MOST_CARTS / 2}:
                    places = found.best(True, _CANDIDATES, personal)
                    for right in np.flatnonzero(is_hidden[places]):
                        features = past._features(found, places, personal)
                        cases[personal].append(features - features[right])
            return [_Cases.of(each) for each in cases]

        batches = map_chunks(of_batch, len(carts), _BATCH_SIZE, "Learning from carts")
        return CartWeights(*map(_fitted, zip(*batches, strict=True)))

    def _evidence(self, cart: Codes, user: int) -> Evidence:
        return Evidence(*gather(self._index, cart[-_LONGEST_CART:], user))

    def _scored(
        self, weights: CartWeights, found: Evidence, usable: Mask, n: int
    ) -> tuple[Codes, Floats]:
        personal = found.own_items > 0
        places = found.best(usable, max(n, _CANDIDATES), personal)
        logits = self._features(found, places, personal) @ weights[personal]
        odds = np.exp(logits - logits.max(initial=-np.inf))
        return found.items[places], (odds / odds.sum()).astype(np.float32)

    def _features(self, found: Evidence, places: Positions, personal: bool) -> Floats:
        logs, traits = np.log1p(found.measures[places] / _SCALES), self._traits[found.items[places]]
        logs[:, OWN_COUNT:] *= personal
        # A purchase says more of the next if the cart is a usual one, or the item a staple.
        habits = np.array([found.familiar, np.log1p(found.own_items)], np.float32)
        had = (logs[:, OWN_COUNT] > 0).astype(np.float32)
        columns = logs[:, SHARE] * logs[:, BUYERS] / 10, had, had * traits[:, -1]
        return np.column_stack([logs, traits[:, :-1], *columns, had[:, None] * habits])

    @cached_property
    def _index(self) -> BasketIndex:
        return BasketIndex.of(self.baskets, self.data.shape)

    @cached_property
    def _traits(self) -> Floats:
        """By item, in logarithms: `_RATES`, days since its first and last sale, sales per buyer."""
        baskets, lines, width = self.baskets, self._index.line_baskets, len(self.data.items)
        traits, sizes, now = [], np.diff(baskets.starts), baskets.days.max(initial=0)
        for half_life, power in _RATES:
            weights = (baskets.decay(half_life) / sizes**power)[lines]
            counts = np.bincount(baskets.items, weights, width) + 0.5 / (sizes**power).mean()
            traits.append(counts / counts.sum())
        first, last = np.full(width, now), np.zeros(width)
        np.minimum.at(first, baskets.items, baskets.days[lines])
        np.maximum.at(last, baskets.items, baskets.days[lines])
        traits += [1 + now - first, 1 + now - last]
        pairs = np.sort(pair_keys(baskets.items, baskets.users[lines]))
        buyers = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] >> 32, minlength=width)
        traits.append((self._index.lines.lengths() + 3) / (buyers + 3))
        return np.asarray(np.log(np.column_stack(traits)), np.float32)

    @cached_property
    def _line_shares(self) -> Floats:
        return np.exp(self._traits[:, 0])


class _Cases(NamedTuple):
    """Carts x candidates x features, each less the hidden item's. Padding has zeros."""

    features: Floats
    real: Mask

    @staticmethod
    def of(cases: list[Floats]) -> "_Cases":
        real = np.arange(_CANDIDATES) < np.array([len(case) for case in cases])[:, None]
        features = np.zeros((*real.shape, len(_PRIOR)), np.float32)
        for table, case in zip(features, cases, strict=True):
            table[: len(case)] = case
        return _Cases(features, real)

    def terms(self, weights: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        """The softmax loss, its gradient and its Hessian."""
        rows = self.features.reshape(-1, len(weights))
        logits = (rows @ weights.astype(np.float32)).reshape(self.real.shape)
        odds = np.exp(logits.clip(-30, 50)) * self.real
        totals = odds.sum(axis=1, keepdims=True)
        chances = odds / totals
        means = (chances[:, None] @ self.features)[:, 0].astype(np.float64)
        hessian = (rows * chances.reshape(-1, 1)).T @ rows - means.T @ means
        return np.log(totals, dtype=np.float64).sum(), means.sum(axis=0), hessian


def _fitted(batches: Sequence[_Cases]) -> Doubles:
    """By Newton's method, halving a step that raises the loss."""

    def terms(weights: Doubles) -> list[Doubles]:
        gap = weights - _PRIOR
        penalty = _PENALTY / 2 * gap @ gap, _PENALTY * gap, _PENALTY * np.eye(len(gap))
        parts = map_chunks(lambda at, _: batches[at].terms(weights), len(batches), 1)
        return [np.sum(each, axis=0) for each in zip(penalty, *parts, strict=True)]

    weights, (loss, gradient, hessian) = _PRIOR, terms(_PRIOR)
    for _ in range(6):
        step = np.linalg.solve(hessian, gradient)
        while (after := terms(weights - step))[0] > loss + _LOSS_NOISE:
            step /= 2
        weights, (loss, gradient, hessian) = weights - step, after
    return weights
