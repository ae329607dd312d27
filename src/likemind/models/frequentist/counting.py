"""The E-step: counting rows into the cells of groups and categories, and smoothing the counts.

A row's likelihood is the sum over groups g and categories c of
table[key, g, c] * groups[user, g] * categories[item, c], where a key is a rating level in a
context. Kernels take that table flat, with a row for each key and group, padded by `padded_rows`.

A fitted table is groups x categories x rating levels, and each cell's levels add up to 1. For
choices it is groups x 1 x categories: there the outcome is the category that a group picks from.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices
from likemind._core.compiler import inline, kernel
from likemind._core.dense import aligned_zeros
from likemind._core.pool import map_chunks
from likemind._core.simd import dot, load, prefetch, store, zeros
from likemind._core.sparse import Sparse
from likemind.neighbours.clustering.kernels import STRIP, padded_rows

_MOST_CHUNKS, _FEWEST_TO_SPLIT, _ROWS_PER_SUM = 16, 1 << 15, 32
NOTHING = np.empty((0, 0), np.float32)
_LOOK_AHEAD = np.uint32(12)
_ROWS_PER_CHUNK = 1 << 14
_RAREST = np.float32(1e-6)
_SMALLEST_STEP, _LARGEST_STEP = np.float32(0.25), np.float32(4)  # as factors on a share


def likelihoods(tables: Floats, sizes: Floats | None) -> Floats:
    """Tables as levels x groups x categories. `sizes` has each category's share of all choices."""
    if sizes is None:
        return np.moveaxis(tables, -1, -3)
    lifts: Floats = tables.swapaxes(-2, -3) / sizes
    return lifts


def as_tables(cells: Floats, sizes: Floats | None) -> Floats:
    """From the layout of `likelihoods` back to that of tables."""
    return np.moveaxis(cells, -3, -1) if sizes is None else cells.swapaxes(-2, -3)


class ExpectedCounts(NamedTuple):
    """The rows that each part of the model accounts for."""

    cells: Floats  # keys x groups x categories
    groups: Floats  # each user's plus the pseudo-counts, normalised
    categories: Floats  # each item's


class KeyedRows:
    """Users' weighted rows, each of which has a key or -1, in chunks for the threads."""

    def __init__(self, rows: Sparse, keys: Codes, shape: tuple[int, ...]) -> None:
        """`shape` is that of the cells: keys, which may have several axes, groups, categories."""
        self._shape = shape
        # Each chunk has sums of its own, so it must have enough rows to pay for them.
        worthwhile = len(keys) // (_ROWS_PER_SUM * (rows.width + math.prod(shape[:-1])))
        chunks = min(1 << max(worthwhile.bit_length() - 1, 1), _MOST_CHUNKS)
        self._size = -(-rows.height // chunks) if len(keys) > _FEWEST_TO_SPLIT else rows.height

        def runs(start: int, stop: int) -> Runs:
            own_keys = keys[rows.indptr[start] : rows.indptr[stop]]
            return runs_by_key(rows.block(start, stop), own_keys, math.prod(shape[:-2]))

        self._runs = map_chunks(runs, rows.height, self._size)
        width = -(-shape[-1] // STRIP) * STRIP
        # Kept from round to round, since fresh memory is slow to touch.
        self._item_gains = [aligned_zeros(rows.width, width) for _ in self._runs]

    def count(self, groups: Floats, categories: Floats) -> Floats:
        """The rows in each cell, going by the memberships alone."""
        return self.expected_counts(np.ones(self._shape, np.float32), groups, categories).cells

    def expected_counts(
        self, cells: Floats, groups: Floats, categories: Floats, priors: Floats = NOTHING
    ) -> ExpectedCounts:
        """Share each row among the cells of its key, by how well they explain it.

        Groups and categories are counted only with `priors`, which are the users' pseudo-counts.
        """
        table, padded = padded_rows(cells), padded_rows(categories)
        new_groups = groups.copy() if len(priors) else groups

        def gains(start: int, stop: int) -> tuple[Floats, Floats]:
            chunk = start // self._size
            of_items = self._item_gains[chunk] if len(priors) else NOTHING
            of_items.fill(0)
            of_cells = aligned_zeros(*table.shape)
            own = new_groups[start:stop], priors[start:stop]
            em_steps(self._runs[chunk], table, padded, *own, of_items, of_cells)
            return of_cells, of_items

        (of_cells, of_items), *others = map_chunks(gains, len(groups), self._size)
        for more_of_cells, more_of_items in others:
            of_cells += more_of_cells
            of_items += more_of_items
        width = categories.shape[1]
        counts = of_cells[:, :width].reshape(cells.shape) * cells
        by_item = of_items[:, :width] * categories if len(priors) else NOTHING
        return ExpectedCounts(counts, new_groups, by_item)


def smoothed(counts: Floats, prior: Floats, strength: float) -> Floats:
    """(counts + strength * prior) / (total + strength), for each cell of one table or several.

    The prior is first scaled to agree with the marginals: of the whole table, then of each group
    and of each category. So a thin cell follows its group and its category.
    """
    prior = np.broadcast_to(prior, counts.shape)
    margins = [(-3, -2), (-2,), (-3,)] if min(counts.shape[-3:-1]) > 1 else [(-3, -2)]
    for axes in margins:
        prior = scaled_to_margin(prior, counts, strength, axes)
    return normalised(counts + np.float32(strength) * prior)


def scaled_to_margin(
    table: Floats, counts: Floats, strength: float, axes: tuple[int, ...] = (-3, -2)
) -> Floats:
    """Each outcome scaled by how often it was counted, over how often the table expects it."""
    slack = strength * table.mean(axis=axes, keepdims=True)
    observed = counts.sum(axis=axes, keepdims=True) + slack
    expected = (counts.sum(axis=-1, keepdims=True) * table).sum(axis=axes, keepdims=True) + slack
    return normalised(table * (observed / expected))


def normalised(weights: np.ndarray) -> Floats:
    """The last axis as probabilities, none of which is quite 0."""
    shares = np.array(weights, np.float32, order="C")
    normalise_rows(shares.reshape(-1, shares.shape[-1]))
    return shares


class Runs(NamedTuple):
    """Each user's rows, in a run for each key. A run's sums then stay in registers."""

    starts: Indices  # of each user's runs
    keys: Codes  # of each run
    rows: Sparse  # runs x items, with each row's weight


@kernel
def runs_by_key(rows: Sparse, keys: Codes, key_count: int) -> Runs:
    """Rows whose key is -1 are left out."""
    starts, items, weights, width = rows
    most = min(len(keys), (len(starts) - 1) * key_count)
    user_starts, run_starts = np.zeros(len(starts), np.uint32), np.zeros(most + 1, np.uint32)
    run_keys, cursors = np.empty(most, np.int32), np.zeros(key_count, np.uint32)
    new_items, new_weights = np.empty(len(keys), np.uint32), np.empty(len(keys), np.float32)
    count = 0
    for user in range(len(starts) - 1):
        # A counting sort: a key's cursor holds its number of rows, and then its next place.
        first = count
        for entry in range(starts[user], starts[user + 1]):
            key = keys[entry]
            if key >= 0:
                if cursors[key] == 0:
                    run_keys[count] = key
                    count += 1
                cursors[key] += 1
        for run in range(first, count):
            run_starts[run + 1] = run_starts[run] + cursors[run_keys[run]]
            cursors[run_keys[run]] = run_starts[run]
        for entry in range(starts[user], starts[user + 1]):
            key = keys[entry]
            if key >= 0:
                new_items[cursors[key]], new_weights[cursors[key]] = items[entry], weights[entry]
                cursors[key] += 1
        for run in range(first, count):
            cursors[run_keys[run]] = 0
        user_starts[user + 1] = count
    kept = run_starts[count]
    by_run = Sparse(run_starts[: count + 1], new_items[:kept], new_weights[:kept], width)
    return Runs(user_starts, run_keys[:count], by_run)


def em_steps(
    runs: Runs,
    table: Floats,
    categories: Floats,
    groups: Floats,
    priors: Floats,
    category_gains: Floats = NOTHING,
    cell_gains: Floats = NOTHING,
    rounds: int = 1,
) -> None:
    """Steps of EM for each user's `groups`, in place. With no `priors`, they stay as they are.

    The gains grow by the derivatives of the log-likelihood: a parameter times its gain is the
    number of rows that it accounts for.
    """
    width = table.shape[1]
    run_gains = aligned_zeros(len(table) // groups.shape[1], width)
    _expectation_kernel(width)(
        runs, table, categories, groups, priors, category_gains, cell_gains, rounds, run_gains
    )


@cache
def _expectation_kernel(width: int) -> Callable[..., None]:
    @kernel
    def expectation(
        runs: Runs,
        table: Floats,
        categories: Floats,
        groups: Floats,
        priors: Floats,
        category_gains: Floats,
        cell_gains: Floats,
        rounds: int,
        run_gains: Floats,  # for each of a user's runs, the gains of its categories
    ) -> None:
        user_starts, keys, (starts, items, weights, _) = runs
        count, last = np.uint64(groups.shape[1]), np.uint32(len(items) - 1)
        counts_items, counts_cells = len(category_gains) > 0, len(cell_gains) > 0
        gains = np.empty(count, np.float32)
        for user in range(len(groups)):
            first, end = user_starts[user], user_starts[user + 1]
            for _ in range(rounds):
                for run in range(first, end):
                    mixed = run_gain = zeros(width)
                    cells = np.uint64(keys[run]) * count
                    for group in range(count):
                        mixed += groups[user, group] * load(table, cells + group, 0, width)
                    for entry in range(starts[run], starts[run + 1]):
                        item, soon = items[entry], items[min(entry + _LOOK_AHEAD, last)]
                        prefetch(categories, soon, 0, width)
                        of_item = load(categories, item, 0, width)
                        weight = weights[entry] / dot(mixed, of_item)
                        run_gain += weight * of_item
                        if counts_items:
                            prefetch(category_gains, soon, 0, width)
                            gained = load(category_gains, item, 0, width) + weight * mixed
                            store(category_gains, item, 0, gained)
                    store(run_gains, run - first, 0, run_gain)
                for group in range(count):
                    share, total = groups[user, group], zeros(width)
                    for run in range(first, end):
                        cell = np.uint64(keys[run]) * count + group
                        run_gain = load(run_gains, run - first, 0, width)
                        total += run_gain * load(table, cell, 0, width)
                        if counts_cells:
                            gained = load(cell_gains, cell, 0, width) + share * run_gain
                            store(cell_gains, cell, 0, gained)
                    gains[group] = dot(total, zeros(width) + share)
                if len(priors):
                    for group in range(count):
                        groups[user, group] = gains[group] + priors[user, group]
                    _normalise_row(groups, user)

    return expectation


@inline
def _normalise_row(table: Floats, row: int) -> None:
    total = np.float32(1e-30)
    for column in range(table.shape[1]):
        total += table[row, column]
    for column in range(table.shape[1]):
        table[row, column] = max(table[row, column] / total, _RAREST)


@kernel
def normalise_rows(table: Floats) -> None:
    """In place, make each row probabilities, none of which is quite 0."""
    for row in range(len(table)):
        _normalise_row(table, row)
        _normalise_row(table, row)  # for a row of zeros, and for what the floor has added


def extrapolate(
    start: Floats, result: Floats, before: Floats, stretch: float, momentum: float
) -> None:
    """Move `start` on past the `result` that a step of EM made of it. The last axis adds up to 1.

    The step is stretched, and part of the move from the result `before` is made again.
    """
    start, result, before = (each.reshape(-1, each.shape[-1]) for each in (start, result, before))

    def of_rows(first: int, stop: int) -> None:
        _extrapolate(start[first:stop], result[first:stop], before[first:stop], stretch, momentum)

    map_chunks(of_rows, len(start), _ROWS_PER_CHUNK)


@kernel
def _extrapolate(
    start: Floats, result: Floats, before: Floats, stretch: float, momentum: float
) -> None:
    one, longer, again = np.float32(1), np.float32(stretch), np.float32(momentum)
    for row in range(len(start)):
        for column in range(start.shape[1]):
            share = result[row, column]
            step = min(max(share / start[row, column], _SMALLEST_STEP), _LARGEST_STEP)
            move = min(max(share / before[row, column], _SMALLEST_STEP), _LARGEST_STEP)
            factor = (one + longer * (step - one)) * (one + again * (move - one))
            start[row, column] = share * factor
        _normalise_row(start, row)


@kernel
def mix_cells(
    table: Floats, groups: Floats, categories: Floats, users: Codes, items: Codes
) -> Floats:
    """Pairs x keys: the likelihood of each key. The code -1 means the last user or item."""
    count = groups.shape[1]
    out = np.zeros((len(users), len(table) // count), np.float32)
    for pair in range(len(out)):
        shares = groups[users[pair]]
        item = items[pair] if items[pair] >= 0 else len(categories) - 1
        for key in range(out.shape[1]):
            for first in range(0, table.shape[1], STRIP):
                total = zeros(STRIP)
                for group in range(count):
                    total += shares[group] * load(table, key * count + group, first, STRIP)
                out[pair, key] += dot(total, load(categories, item, first, STRIP))
    return out
