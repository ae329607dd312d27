"""Counting rows into cells of a group and a category, and smoothing the counts.

A table is groups x categories x rating levels, and each cell's levels add up to 1. For choices it
is groups x 1 x categories: there the outcome is the category that a group picks from.
"""

import math
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.dense import aligned_zeros
from likemind._core.pool import map_chunks
from likemind._core.sparse import Sparse
from likemind.models.frequentist.kernels import NOTHING, Runs, expect, normalise_rows, runs_by_key
from likemind.neighbours.clustering.kernels import LANES, in_lanes

_MOST_CHUNKS, _FEWEST_TO_SPLIT, _ROWS_PER_SUM = 16, 1 << 15, 32


def likelihoods(tables: Floats, sizes: Floats | None) -> Floats:
    """Tables as levels x groups x categories. `sizes` has each category's share of all choices."""
    if sizes is None:
        return np.moveaxis(tables, -1, -3)
    lifts: Floats = tables.swapaxes(-2, -3) / sizes
    return lifts


def as_tables(cells: Floats, sizes: Floats | None) -> Floats:
    """From the layout of `likelihoods` back to that of tables."""
    return np.moveaxis(cells, -3, -1) if sizes is None else cells.swapaxes(-2, -3)


class Shares(NamedTuple):
    """The rows that each part of the model accounts for."""

    cells: Floats  # keys x groups x categories
    groups: Floats  # each user's with the imagined ones, as shares of their sum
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
        lanes = -(-shape[-1] // LANES) * LANES
        # Kept from round to round, since fresh memory is slow to touch.
        self._item_gains = [aligned_zeros(rows.width, lanes) for _ in self._runs]

    def count(self, groups: Floats, categories: Floats) -> Floats:
        """The rows in each cell, going by the memberships alone."""
        return self.share_out(np.ones(self._shape, np.float32), groups, categories).cells

    def share_out(
        self, cells: Floats, groups: Floats, categories: Floats, priors: Floats = NOTHING
    ) -> Shares:
        """Share each row among the cells of its key, by how well they explain it.

        Groups and categories are counted only with `priors`, which are the users' imagined rows.
        """
        table, padded = in_lanes(cells), in_lanes(categories)
        new_groups = groups.copy() if len(priors) else groups

        def gains(start: int, stop: int) -> tuple[Floats, Floats]:
            chunk = start // self._size
            of_items = self._item_gains[chunk] if len(priors) else NOTHING
            of_items.fill(0)
            of_cells = aligned_zeros(*table.shape)
            own = new_groups[start:stop], priors[start:stop]
            expect(self._runs[chunk], table, padded, *own, of_items, of_cells)
            return of_cells, of_items

        (of_cells, of_items), *others = map_chunks(gains, len(groups), self._size)
        for more_of_cells, more_of_items in others:
            of_cells += more_of_cells
            of_items += more_of_items
        width = categories.shape[1]
        counts = of_cells[:, :width].reshape(cells.shape) * cells
        by_item = of_items[:, :width] * categories if len(priors) else NOTHING
        return Shares(counts, new_groups, by_item)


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
