"""Gradient steps on log sigmoid(p . (q(i) - q(j))), for a chosen item i and another item j."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices
from likemind._core.compiler import inline, kernel
from likemind._core.hashing import mix, uniform
from likemind._core.simd import dot, load, prefetch, store
from likemind._core.sparse import Sparse

_WIDEST_MARGIN, _CELLS = 8, 2048
# The sigmoid of minus each margin. Looking it up is several times quicker than exp.
_SIGMOIDS = (1 / (1 + np.exp(np.linspace(-1, 1, _CELLS + 1) * _WIDEST_MARGIN))).astype(np.float32)
_LOOK_AHEAD, _ENTRIES_FETCHED = 4, 96
_ROWS_AT_ONCE = 8  # each has one bit of a byte


class Descent(NamedTuple):
    rate: float
    penalty: float


@inline
def _sigmoid_of_minus(margin: np.float32) -> np.float32:
    cell = margin * np.float32(_CELLS / (2 * _WIDEST_MARGIN)) + np.float32(_CELLS / 2 + 0.5)
    cell = cell if cell > 0 else np.float32(0)  # also for NaN
    slope: np.float32 = _SIGMOIDS[np.uint32(min(cell, np.float32(_CELLS)))]
    return slope


@inline
def _below(bits: np.uint64, count: np.uint64 | int) -> np.uint64:
    """A number below `count`, from the low half of the bits."""
    return (bits & np.uint64(0xFFFFFFFF)) * np.uint64(count) >> np.uint64(32)


@cache
def training_kernel(width: int) -> Callable[..., None]:
    """A kernel for vectors of this many floats."""

    @kernel
    def train(
        visits: Sparse,
        users: Codes,
        part_of: np.ndarray,
        part: int,
        members: Codes,
        seed: int,
        descent: Descent,
        user_vectors: Floats,
        item_vectors: Floats,
    ) -> None:
        """Step through the pairs of these users with the `members` of one part of the items.

        `visits` holds how often each pair is stepped on, on average. No other vector is touched.
        """
        starts, items, counts, _ = visits
        rate, keep = np.float32(descent.rate), np.float32(1 / (1 + descent.rate * descent.penalty))
        held_by = np.full(len(part_of), -1, np.int32)
        entries = np.empty(len(members) + 1, np.uint32)
        positives = negatives = np.empty(0, np.uint32)
        item_row, count_row = items.reshape(1, -1), counts.reshape(1, -1)
        for turn, user in enumerate(users):
            coming = users[min(turn + 1, len(users) - 1)]
            prefetch(user_vectors, coming, 0, width)
            prefetch(item_row, 0, starts[coming], _ENTRIES_FETCHED)
            prefetch(count_row, 0, starts[coming], _ENTRIES_FETCHED)
            found, total = np.uint64(0), 0.0
            for entry in range(starts[user], starts[user + 1]):
                entries[found] = entry
                found += np.uint64(part_of[items[entry]] == part)
            for place in range(found):
                held_by[items[entries[place]]] = user
                total += counts[entries[place]]
            room = int(total) + 2 + _LOOK_AHEAD
            if room > len(positives):
                positives = np.zeros(2 * room, np.uint32)
                negatives = np.zeros(2 * room, np.uint32)
            stream, steps = mix(seed, user), np.uint64(0)
            due = np.float64(uniform(stream))
            for place in range(found):
                due += counts[entries[place]]
                while due >= 1:
                    # Fisher and Yates's shuffle, as the list grows.
                    bits = mix(stream, steps)
                    swap = _below(bits, steps + np.uint64(1))
                    positives[steps] = positives[swap]
                    positives[swap] = items[entries[place]]
                    negatives[steps] = members[_below(bits >> np.uint64(32), len(members))]
                    due, steps = due - 1, steps + np.uint64(1)
            vector = load(user_vectors, user, 0, width)
            for step in range(steps):
                prefetch(item_vectors, positives[step + np.uint64(_LOOK_AHEAD)], 0, width)
                prefetch(item_vectors, negatives[step + np.uint64(_LOOK_AHEAD)], 0, width)
                if held_by[negatives[step]] == user:
                    continue
                better = load(item_vectors, positives[step], 0, width)
                worse = load(item_vectors, negatives[step], 0, width)
                gap = better - worse
                slope = rate * _sigmoid_of_minus(dot(vector, gap))
                store(item_vectors, positives[step], 0, keep * better + slope * vector)
                store(item_vectors, negatives[step], 0, keep * worse - slope * vector)
                vector = keep * vector + slope * gap
            store(user_vectors, user, 0, vector)

    return train


@inline
def _spread_over(values: Floats, first: int, last: int, order: Indices, entries: Indices) -> None:
    """Give each step one of a row's entries, at evenly spaced points on their summed values."""
    total = 0.0
    for entry in range(first, last):
        total += values[entry]
    covered, done = 0.0, np.uint64(0)
    for entry in range(first, last):
        covered += values[entry]
        due = min(np.uint64(covered / total * len(order) + 0.5), np.uint64(len(order)))
        for point in range(done, due):
            entries[order[point]] = entry
        done = due


@kernel
def _shuffle_and_draw(steps: int, count: int) -> tuple[Indices, Indices]:
    """The steps in a random order, and a random number below `count` for each."""
    order, drawn = np.empty(steps, np.uint32), np.zeros(steps + _LOOK_AHEAD, np.uint32)
    for step in range(steps):
        order[step] = step
    for step in range(steps - 1, -1, -1):
        bits = mix(0, step)
        swap = _below(bits, step + 1)
        order[step], order[swap] = order[swap], order[step]
        drawn[step] = _below(bits >> np.uint64(32), count)
    return order, drawn


@cache
def fold_in_kernel(width: int) -> Callable[..., tuple[Floats, Floats]]:
    """A kernel for vectors of this many floats."""

    @kernel
    def fold_in(
        histories: Sparse, item_vectors: Floats, descent: Descent, steps: int, probe: int
    ) -> tuple[Floats, Floats]:
        """Each history's vector, by steps that shrink to nothing and leave the items as they are.

        Also, unless `probe` is -1, what the steps on each entry add to the score of that item.
        """
        starts, items, values, count = histories
        vectors = np.zeros((len(starts) - 1, width), np.float32)
        shares = np.zeros(len(items), np.float32)
        order, negatives = _shuffle_and_draw(steps, count)
        positives, held_by = np.zeros((_ROWS_AT_ONCE, steps), np.uint32), np.zeros(count, np.uint8)
        # Until the end a vector is scale * its row, so that shrinking it shrinks the shares too.
        scales = np.ones(len(vectors), np.float32)
        # A step waits for the one before it, so several rows take turns.
        for first in range(0, len(vectors), _ROWS_AT_ONCE):
            last, empty = min(first + _ROWS_AT_ONCE, len(vectors)), 0
            for row in range(first, last):
                _spread_over(values, starts[row], starts[row + 1], order, positives[row - first])
                empty |= (starts[row] == starts[row + 1]) << (row - first)
                for entry in range(starts[row], starts[row + 1]):
                    held_by[items[entry]] |= 1 << (row - first)
            for step in range(steps):
                prefetch(item_vectors, negatives[step + _LOOK_AHEAD], 0, width)
                rate = np.float32(descent.rate * (steps - step) / steps)
                keep = np.float32(1 - rate * descent.penalty)
                idle = empty | held_by[negatives[step]]
                worse = load(item_vectors, negatives[step], 0, width)
                for turn in range(np.uint64(last - first)):
                    if idle >> np.int64(turn) & 1:
                        continue
                    own, entry = np.uint64(first) + turn, positives[turn, np.uint64(step)]
                    vector = load(vectors, own, 0, width)
                    gap = load(item_vectors, items[entry], 0, width) - worse
                    slope = _sigmoid_of_minus(scales[own] * dot(vector, gap))
                    scales[own] *= keep
                    slope *= rate / scales[own]
                    store(vectors, own, 0, vector + slope * gap)
                    if probe >= 0:
                        shares[entry] += slope * dot(gap, load(item_vectors, probe, 0, width))
            for row in range(first, last):
                store(vectors, row, 0, scales[row] * load(vectors, row, 0, width))
                for entry in range(starts[row], starts[row + 1]):
                    shares[entry] *= scales[row]
                    held_by[items[entry]] = 0
        return vectors, shares

    return fold_in
