"""Counting rows into cells of a group and a category, and smoothing the counts.

A table is groups x categories x rating levels, and each cell's levels add up to 1. For choices it
is groups x 1 x categories: there the outcome is the category that a group picks from.
"""

import numpy as np

from likemind.kernels.arrays import Codes, Floats
from likemind.kernels.dense import aligned_zeros
from likemind.kernels.memberships import NOTHING, expect, in_lanes
from likemind.kernels.pool import map_chunks
from likemind.kernels.sparse import Sparse

_MOST_CHUNKS, _FEWEST_CHUNK_ROWS, _ROWS_PER_SUM = 16, 1 << 14, 16
_RAREST = np.float32(1e-6)


def likelihoods(tables: Floats, sizes: Floats | None) -> Floats:
    """Tables as levels x groups x categories. `sizes` has each category's share of all choices."""
    if sizes is None:
        return np.moveaxis(tables, -1, -3)
    lifts: Floats = tables.swapaxes(-2, -3) / sizes
    return lifts


def as_tables(cells: Floats, sizes: Floats | None) -> Floats:
    """From the layout of `likelihoods` back to that of tables."""
    return np.moveaxis(cells, -3, -1) if sizes is None else cells.swapaxes(-2, -3)


def share_out(
    rows: Sparse,
    keys: Codes,
    cells: Floats,
    groups: Floats,
    categories: Floats,
    priors: Floats = NOTHING,
) -> tuple[Floats, Floats]:
    """Share each row among the cells of its key, by how well they explain it.

    Gives the rows in each of `cells`, and in each category of each item. Only with `priors` is
    the latter counted, and `groups` then moves on by one step.
    """
    table, padded = in_lanes(cells), in_lanes(categories)

    def gains(start: int, stop: int) -> tuple[Floats, Floats]:
        of_items = aligned_zeros(*padded.shape) if len(priors) else NOTHING
        of_cells = aligned_zeros(*table.shape)
        own_keys = keys[rows.starts[start] : rows.starts[stop]]
        own = groups[start:stop], priors[start:stop]
        expect(rows.block(start, stop), own_keys, table, padded, *own, 1, of_items, of_cells)
        return of_cells, of_items

    # Each chunk has sums of its own, so it must have enough rows to pay for them.
    worthwhile = len(keys) // max(_ROWS_PER_SUM * (len(padded) + len(table)), _FEWEST_CHUNK_ROWS)
    chunks = min(1 << max(worthwhile.bit_length() - 1, 0), _MOST_CHUNKS)
    (of_cells, of_items), *others = map_chunks(gains, rows.height, -(-rows.height // chunks))
    for more_of_cells, more_of_items in others:
        of_cells += more_of_cells
        of_items += more_of_items
    width = categories.shape[1]
    counts = of_cells[:, :width].reshape(cells.shape) * cells
    return counts, of_items[:, :width] * categories if len(priors) else NOTHING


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
    totals = np.maximum(weights.sum(axis=-1, keepdims=True), np.finfo(np.float32).tiny)
    shares: Floats = np.maximum(weights / totals, _RAREST, dtype=np.float32, order="C")
    shares /= shares.sum(axis=-1, keepdims=True)
    return shares
