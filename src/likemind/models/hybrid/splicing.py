"""Replacing runs of an array, or rows of a sparse matrix, in one pass."""

import math
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Indices, Positions
from likemind._core.compiler import inline, kernel
from likemind._core.sparse import Sparse


class Runs(NamedTuple):
    """The old rows from `firsts[r]` up to `ends[r]` give way to `sizes[r]` new ones."""

    firsts: np.ndarray
    ends: np.ndarray
    sizes: np.ndarray


def spliced(old: np.ndarray, new: np.ndarray, runs: Runs) -> np.ndarray:
    """Of arrays whose rows are a whole number of 32-bit words."""
    length = len(old) + len(new) - int((runs.ends - runs.firsts).sum())
    out = np.empty((length, *old.shape[1:]), old.dtype)
    width = old.itemsize * math.prod(old.shape[1:]) // 4
    in_words = Runs(*(each.astype(np.intp) * width for each in runs))
    _splice(_words(old), _words(new), _words(out), in_words)
    return out


def _words(array: np.ndarray) -> Codes:
    return np.ascontiguousarray(array).view(np.int32).ravel()


def with_rows(old: Sparse, rows: Codes, new: Sparse) -> Sparse:
    """With the rows of `new` in place of these, which are in order."""
    runs, lengths = Runs(old.indptr[rows], old.indptr[rows + 1], new.lengths()), old.lengths()
    lengths[rows] = runs.sizes
    starts = np.append(0, np.cumsum(lengths)).astype(np.uint32)
    columns, values = spliced(old.indices, new.indices, runs), spliced(old.data, new.data, runs)
    return Sparse(starts, columns, values, old.width)


@kernel
def rows_of_pairs(
    user_starts: Indices, items: Codes, pair_keys: Positions
) -> tuple[Positions, Positions]:
    """Where each pair's rows begin and end, or would, among rows sorted by user and item."""
    firsts, ends = np.empty(len(pair_keys), np.intp), np.empty(len(pair_keys), np.intp)
    for pair in range(len(pair_keys)):
        user, item = pair_keys[pair] >> 32, pair_keys[pair] & 0xFFFFFFFF
        row, last = np.int64(user_starts[user]), np.int64(user_starts[user + 1])
        firsts[pair] = row = row + np.searchsorted(items[row:last], item)
        while row < last and items[row] == item:
            row += 1
        ends[pair] = row
    return firsts, ends


@inline
def _copy(source: Codes, first: int, count: int, out: Codes, written: int) -> int:
    for step in range(np.uint64(count)):
        out[np.uint64(written) + step] = source[np.uint64(first) + step]
    return written + count


@kernel
def _splice(old: Codes, new: Codes, out: Codes, runs: Runs) -> None:
    read, taken, written = 0, 0, 0
    for run in range(len(runs.firsts)):
        written = _copy(old, read, runs.firsts[run] - read, out, written)
        written = _copy(new, taken, runs.sizes[run], out, written)
        read, taken = runs.ends[run], taken + runs.sizes[run]
    _copy(old, read, len(old) - read, out, written)
