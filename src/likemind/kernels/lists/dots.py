"""Scores that are a dot product of a user's and an item's vector, plus the item's offset.

For any centre c, p . q <= p . c + |p| |q - c|. A list takes the items in falling order of their
distance from the mean, and stops once none of the rest can enter. Little-known items lie near the
mean, so most of a large catalogue is never scored, and the list is still exact.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats
from likemind._core.compiler import inline, kernel
from likemind._core.dense import aligned_zeros, multiply, padded_zeros, product
from likemind._core.simd import load, lowest_bit, reaching, store
from likemind.kernels.lists.ranking import (
    LOWEST_SCORE,
    STRIDE,
    VACANT,
    ItemFilter,
    drain,
    is_excluded,
    offer,
)
from likemind.kernels.lists.scores import Deferred
from likemind.kernels.lists.thresholds import zero_line

BATCH_SIZE = 256  # users; no table of their scores has to fit in the cache
_BLOCK = 128  # items, whose vectors then stay in the nearest cache
# More than the relative error of a float32 dot product of 1,024 terms.
_ROUNDING = 1e-4
_NO_DISCOUNTS = (np.empty((0, 0), np.float32),) * 2


class _Blocks(NamedTuple):
    items: Codes  # in the order of the search
    vectors: Floats  # blocks x factors x items
    offsets: Floats  # blocks x items, with -inf after the last item
    centre: Doubles
    # The largest on each block or any later one.
    radii: Doubles
    top_offsets: Doubles


class ItemVectors:
    """The first `factors` columns of the items' vectors, laid out for products."""

    def __init__(self, vectors: Floats, factors: int, offsets: Floats | None = None) -> None:
        self.vectors, self.offsets = vectors[:, :factors], offsets

    def dots(self, user_vectors: Floats) -> "Dots":
        """Users x items. A user whose vector is NaN has no scores."""
        return Dots(user_vectors, self)

    def cosines(self, item: int) -> Floats:
        vector = np.ascontiguousarray(self.vectors[item : item + 1])
        dots = product(vector, self.by_factor, len(self.vectors))[0]
        cosines: Floats = dots / (self._lengths * self._lengths[item])
        return cosines

    @cached_property
    def _lengths(self) -> Floats:
        lengths: Floats = np.linalg.norm(self.vectors, axis=1).clip(min=1e-15)
        return lengths

    @cached_property
    def by_factor(self) -> Floats:
        table = padded_zeros(*self.vectors.T.shape)
        table[:, : len(self.vectors)] = self.vectors.T
        return table

    @cached_property
    def blocks(self) -> _Blocks:
        count, factors = self.vectors.shape
        offsets = np.zeros(count, np.float32) if self.offsets is None else self.offsets
        centre = self.vectors.mean(0)
        radii = np.linalg.norm(self.vectors - centre, axis=1).astype(np.float64)
        radii += _ROUNDING * (radii + np.linalg.norm(centre))
        items = np.argsort(-(radii + offsets)).astype(np.int32)
        padded = np.pad(items, (0, -count % _BLOCK)).reshape(-1, _BLOCK)
        vectors = aligned_zeros(len(padded), factors * _BLOCK).reshape(-1, factors, _BLOCK)
        vectors[:] = self.vectors[padded].transpose(0, 2, 1)
        block_offsets = offsets[padded]
        block_offsets.ravel()[count:] = -np.inf

        def suffix_maxima(values: Doubles) -> Doubles:
            return np.maximum.accumulate(values[items][::-1])[::-1][::_BLOCK].copy()

        bounds = map(suffix_maxima, (radii, offsets + _ROUNDING * np.abs(offsets, dtype=float)))
        return _Blocks(items, vectors, block_offsets, centre.astype(np.float64), *bounds)


@dataclass(frozen=True, eq=False)
class Dots(Deferred):
    users: Floats
    items: ItemVectors
    discounts: "Dots | None" = None  # factors up to 1, for scores that are never negative

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items.vectors)

    def table(self) -> Floats:
        table = product(self.users, self.items.by_factor, self.shape[1])
        if self.items.offsets is not None:
            table += self.items.offsets
        if self.discounts is not None:
            table *= self.discounts.table().clip(max=1)
        table[np.isnan(self.users[:, 0])] = -np.inf
        return table

    def write_top(self, rules: ItemFilter, items: Codes, scores: Floats) -> None:
        discounts = _NO_DISCOUNTS
        if self.discounts is not None:
            discounts = self.discounts.users, self.discounts.items.vectors
        _top_of_dots(self.users, self.items.blocks, discounts, rules, items, scores)

    def at(self, items: Codes) -> Floats:
        found = _dots_at(self.users, self.items.vectors, items)
        if self.items.offsets is not None:
            found += self.items.offsets[items]
        if self.discounts is not None:
            found *= self.discounts.at(items).clip(max=1)
        return found


@inline
def _dot(users: Floats, user: int, items: Floats, item: int) -> np.float32:
    total = np.float32(0)
    for factor in range(items.shape[1]):
        total += users[user, factor] * items[item, factor]
    return total


@kernel
def _dots_at(users: Floats, vectors: Floats, items: Codes) -> Floats:
    found = np.zeros(items.shape, np.float32)
    for row in range(len(items)):
        for place in range(items.shape[1]):
            if items[row, place] >= 0:
                found[row, place] = _dot(users, row, vectors, items[row, place])
    return found


@kernel
def _top_of_dots(
    users: Floats,
    blocks: _Blocks,
    discounts: tuple[Floats, ...],
    rules: ItemFilter,
    out_items: Codes,
    out_scores: Floats,
) -> None:
    items, vectors, offsets, centre, radii, top_offsets = blocks
    excluded, allowed, tie_rank, by_rank = rules
    heaps, thresholds = np.full(out_items.shape, VACANT), np.empty(len(users), np.float32)
    at_centre, lengths = np.zeros(len(users)), np.zeros(len(users))
    # The first `searching` places hold the users whose lists can still change.
    rows, left, searching = np.empty(len(users), np.int64), users.copy(), len(users)
    for row in range(len(users)):
        rows[row], thresholds[row] = row, LOWEST_SCORE
        for factor in range(len(centre)):
            at_centre[row] += users[row, factor] * centre[factor]
            lengths[row] += np.float64(users[row, factor]) ** 2
        lengths[row] = np.sqrt(lengths[row])
    table = zero_line(len(users) * _BLOCK).reshape(-1, _BLOCK)
    for block in range(len(vectors)):
        for place in range(searching - 1, -1, -1):
            row = rows[place]
            bound = at_centre[row] + lengths[row] * radii[block] + top_offsets[block]
            if not bound >= thresholds[row]:
                searching -= 1
                rows[place] = rows[searching]
                for factor in range(len(centre)):
                    left[place, factor] = left[searching, factor]
        if searching == 0:
            break
        multiply(left[:searching], vectors[block], table, _BLOCK, False)
        for place in range(searching):
            row, line = rows[place], table[place]
            heap, threshold = heaps[row], thresholds[row]
            store(table, place, 0, load(table, place, 0, _BLOCK) + load(offsets, block, 0, _BLOCK))
            for first in range(0, _BLOCK, STRIDE):
                found = reaching(line, first, threshold)
                while found:
                    step, found = np.uint64(first) + lowest_bit(found), found & (found - 1)
                    item, score = items[np.uint64(block * _BLOCK) + step], line[step]
                    fits = score >= threshold and allowed[item]
                    if fits and not is_excluded(excluded, row, item):
                        if len(discounts[0]):
                            score *= min(_dot(discounts[0], row, discounts[1], item), np.float32(1))
                        threshold = offer(heap, score, tie_rank[item])
            thresholds[row] = threshold
    for row in range(len(users)):
        drain(heaps[row], by_rank, out_items[row], out_scores[row])
