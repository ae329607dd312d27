"""The frequentist model's loops. A row's likelihood is the sum over groups g and categories c of
table[key, g, c] * groups[user, g] * categories[item, c].

A table is flat: it has a row for each key and group. Categories are padded to a number of lanes.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from likemind.kernels.arrays import Codes, Floats
from likemind.kernels.compiler import kernel
from likemind.kernels.dense import aligned_zeros
from likemind.kernels.sparse import Sparse
from likemind.kernels.vectors import dot, load, prefetch, store, zeros

NOTHING = np.empty((0, 0), np.float32)
_LANES, _AHEAD = 32, np.uint32(8)


def in_lanes(table: np.ndarray) -> Floats:
    """With two dimensions, and the last one padded with zeros."""
    width = table.shape[-1]
    padded = aligned_zeros(table.size // width, -(-width // _LANES) * _LANES)
    padded[:, :width] = table.reshape(-1, width)
    return padded


def expect(
    rows: Sparse,
    keys: Codes,
    table: Floats,
    categories: Floats,
    groups: Floats,
    priors: Floats,
    rounds: int = 1,
    category_gains: Floats = NOTHING,
    cell_gains: Floats = NOTHING,
) -> None:
    """EM steps for each user's `groups`, in place, from weighted rows that have a key.

    The gains grow by the derivatives of the log-likelihood: a parameter times its gain is the
    number of rows that it accounts for. With no `priors`, the groups stay as they are.
    """
    lanes = table.shape[1]
    scratch = aligned_zeros(2 * len(table) // groups.shape[1], lanes)
    _expectation_kernel(lanes)(
        rows, keys, table, categories, groups, priors, rounds, category_gains, cell_gains, scratch
    )


@cache
def _expectation_kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def expectation(
        rows: Sparse,
        keys: Codes,
        table: Floats,
        categories: Floats,
        groups: Floats,
        priors: Floats,
        rounds: int,
        category_gains: Floats,
        cell_gains: Floats,
        scratch: Floats,
    ) -> None:
        starts, items, weights, _ = rows
        count, last = groups.shape[1], np.uint32(len(items) - 1)
        key_count = len(table) // count
        mixed, pulls = scratch[:key_count], scratch[key_count:]
        used, in_use = np.empty(key_count, np.int64), np.zeros(key_count, np.bool_)
        gains = np.empty(count, np.float32)
        for user in range(len(groups)):
            for _ in range(rounds):
                used_count = 0
                for entry in range(starts[user], starts[user + 1]):
                    key, item, soon = keys[entry], items[entry], items[min(entry + _AHEAD, last)]
                    prefetch(categories, soon, 0, lanes)
                    prefetch(category_gains, soon, 0, lanes)
                    if key < 0:
                        continue
                    if not in_use[key]:
                        in_use[key], used[used_count] = True, key
                        used_count += 1
                        total = zeros(lanes)
                        store(pulls, key, 0, total)
                        for group in range(count):
                            total += groups[user, group] * load(
                                table, key * count + group, 0, lanes
                            )
                        store(mixed, key, 0, total)
                    mine, its = load(mixed, key, 0, lanes), load(categories, item, 0, lanes)
                    weight = weights[entry] / dot(mine, its)
                    store(pulls, key, 0, load(pulls, key, 0, lanes) + weight * its)
                    if len(category_gains):
                        gained = load(category_gains, item, 0, lanes) + weight * mine
                        store(category_gains, item, 0, gained)
                for group in range(count):
                    share, total = groups[user, group], zeros(lanes)
                    for place in range(used_count):
                        cell, pull = used[place] * count + group, load(pulls, used[place], 0, lanes)
                        total += pull * load(table, cell, 0, lanes)
                        if len(cell_gains):
                            store(
                                cell_gains, cell, 0, load(cell_gains, cell, 0, lanes) + share * pull
                            )
                    gains[group] = dot(total, zeros(lanes) + share)
                for place in range(used_count):
                    in_use[used[place]] = False
                if len(priors):
                    whole = np.float32(0)
                    for group in range(count):
                        gains[group] += priors[user, group]
                        whole += gains[group]
                    for group in range(count):
                        groups[user, group] = gains[group] / whole

    return expectation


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
            for first in range(0, table.shape[1], _LANES):
                total = zeros(_LANES)
                for group in range(count):
                    total += shares[group] * load(table, key * count + group, first, _LANES)
                out[pair, key] += dot(total, load(categories, item, first, _LANES))
    return out
