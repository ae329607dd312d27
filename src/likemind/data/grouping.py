"""Coding and sorting the rows of a large table. Each kernel takes a chunk of the rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from likemind._core.arrays import Codes, Doubles, Mask, Positions
from likemind._core.compiler import kernel


class KeyLayout(NamedTuple):
    """A sort key holds the low bits of a user, an item and a row. The high bits name a bucket."""

    user_bits: int
    item_bits: int
    row_bits: int


@kernel
def mark_present(numbers: NDArray[Any], present: Mask) -> None:
    """-1 marks the last place."""
    for row in range(len(numbers)):
        # Threads that only read do not take the memory from each other.
        if not present[numbers[row]]:
            present[numbers[row]] = True


@kernel
def look_up(table: NDArray[Any], places: NDArray[Any], out: NDArray[Any]) -> None:
    """`out[:] = table[places]`, without NumPy's copy of the places and its bounds checks."""
    for row in range(len(places)):
        out[row] = table[places[row]]


@kernel
def count_buckets(user: Codes, layout: KeyLayout, counts: Positions) -> None:
    for row in range(len(user)):
        counts[np.uint32(user[row] >> layout.user_bits)] += 1


@kernel
def deal_keys(
    user: Codes, item: Codes, first_row: int, layout: KeyLayout, cursors: Positions, keys: Positions
) -> None:
    """Write each row's key at the cursor of its bucket."""
    user_bits, item_bits, row_bits = layout
    for row in range(len(user)):
        bucket = np.uint32(user[row] >> user_bits)
        pair = (np.int64(user[row]) & ((1 << user_bits) - 1)) << item_bits | item[row]
        keys[np.uint64(cursors[bucket])] = pair << row_bits | (first_row + row)
        cursors[bucket] += 1


@kernel
def unpack_keys(keys: Positions, bucket: int, layout: KeyLayout, user: Codes, item: Codes) -> None:
    """The keys become the rows that they were made from."""
    user_bits, item_bits, row_bits = layout
    for row in range(len(keys)):
        pair = keys[row] >> row_bits
        user[row] = bucket << user_bits | pair >> item_bits
        item[row] = pair & ((1 << item_bits) - 1)
        keys[row] &= (1 << row_bits) - 1


@kernel
def sort_pairs_by_time(user: Codes, item: Codes, times: Doubles, rows: Positions) -> None:
    """Shell-sort the `times` and `rows` of each pair. Most have few, or have them in order."""
    start = 0
    for end in range(1, len(user) + 1):
        if end < len(user) and item[end] == item[start] and user[end] == user[start]:
            continue
        gap = end - start
        while gap > 1:
            gap = 1 if gap < 16 else gap * 5 // 11
            for entry in range(start + gap, end):
                time, row, place = times[entry], rows[entry], entry
                while place - gap >= start and (
                    times[place - gap] > time
                    or (times[place - gap] == time and rows[place - gap] > row)
                ):
                    times[place], rows[place] = times[place - gap], rows[place - gap]
                    place -= gap
                times[place], rows[place] = time, row
        start = end
