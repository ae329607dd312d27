"""Coding and sorting the rows of a large table. Each kernel takes a chunk of the rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from likemind.kernels.arrays import Codes, Doubles, Indices, Mask, Positions
from likemind.kernels.compiler import kernel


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
def pack_pairs(
    user: Codes, item: Codes, first_row: int, item_bits: int, row_bits: int, keys: Positions
) -> None:
    for row in range(len(keys)):
        pair = np.int64(user[row]) << item_bits | item[row]
        keys[row] = pair << row_bits | (first_row + row)


@kernel
def unpack_pairs(keys: Positions, item_bits: int, row_bits: int, user: Codes, item: Codes) -> None:
    """The keys become the rows that they were made from."""
    for row in range(len(keys)):
        pair = keys[row] >> row_bits
        user[row], item[row] = pair >> item_bits, pair & ((1 << item_bits) - 1)
        keys[row] &= (1 << row_bits) - 1


@kernel
def sort_runs(starts: Indices, times: Doubles, rows: Positions) -> None:
    """Shell-sort each run by time and then by row. Most runs are short, or already in order."""
    for run in range(len(starts) - 1):
        start, end = int(np.int64(starts[run])), int(np.int64(starts[run + 1]))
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
