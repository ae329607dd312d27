"""Counting the features that binary vectors share.

The vectors with the most features hold most of an inverted index. Each feature keeps those as a
row of bits, and carry-save adders (the Harley-Seal method) sum such rows a SIMD register at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices
from likemind._core.compiler import inline, kernel
from likemind._core.dense import aligned_zeros
from likemind._core.positions import places_among
from likemind._core.simd import load, prefetch, store, zeros
from likemind._core.sparse import Sparse

_WORDS = 32  # of 32 bits, in the strip that is summed at once
_STRIP = 32 * _WORDS
# Bits are quicker than postings for a vector that has one feature in this many.
_MOST_BITS_PER_ENTRY = 200
_GROUP = 8  # rows that the adders take at once
_LOOK_AHEAD, _PREFETCHED = 6, 64
_BITS_OF_BYTE = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.float32)


class Bitsets(NamedTuple):
    """An inverted index of binary vectors, in two parts."""

    members: Indices  # the vectors that are kept as bits
    bits: Floats  # features and a last, empty row x words; floats only because SIMD vectors are
    rest: Sparse  # features x the other vectors, without values

    @staticmethod
    def of(inverted: Sparse) -> "Bitsets":
        lengths = inverted.column_counts().astype(np.int64)
        strips = round(np.sum(lengths * _MOST_BITS_PER_ENTRY > inverted.height) / _STRIP)
        members = np.sort(np.argsort(-lengths)[: strips * _STRIP]).astype(np.int32)
        bits = aligned_zeros(inverted.height + 1, strips * _STRIP // 8, np.uint8)
        starts, columns = np.zeros_like(inverted.indptr), np.empty_like(inverted.indices)
        _split(inverted, places_among(members, inverted.width), bits, starts, columns)
        rest = Sparse(starts, columns[: starts[-1]], np.empty(0, np.float32), inverted.width)
        return Bitsets(members.view(np.uint32), bits.view(np.float32), rest)


@kernel
def _split(inverted: Sparse, places: Codes, bits: np.ndarray, ends: Indices, rest: Indices) -> None:
    starts, columns, _, _ = inverted
    kept, row_places = np.uint64(0), np.empty(len(places) + 1, np.uint32)
    for row in range(len(starts) - 1):
        found = np.uint64(0)
        for entry in range(starts[row], starts[row + 1]):
            place = places[columns[entry]]
            rest[kept], row_places[found] = columns[entry], place
            kept += np.uint64(place < 0)
            found += np.uint64(place >= 0)
        ends[row + 1] = kept
        for place in row_places[:found]:
            bits[row, place >> 3] |= 1 << (place & 7)


@inline
def _add(first: Any, second: Any, third: Any) -> tuple[Any, Any]:
    """The low and the high bit of each sum of three bits."""
    either = first ^ second
    return either ^ third, (first & second) | (either & third)


@kernel
def count_members(features: Indices, bitsets: Bitsets, counts: Codes) -> None:
    """Set each member's count to the number of these features that it has."""
    members, bits, _ = bitsets
    rows = np.full(len(features) + 4 * _GROUP, len(bits) - 1, np.uint32)
    for place in range(len(features)):
        rows[place] = features[place]
    depth = 3
    while len(features) >> depth:
        depth += 1
    # Row d holds binary digit d of each count.
    digits, sums = np.empty((depth, _WORDS), np.float32), np.empty((1, _STRIP), np.float32)
    digit_bytes = digits.view(np.uint8)
    for column in range(0, bits.shape[1], _WORDS):
        ones = twos = fours = zeros(_WORDS)
        for digit in range(depth):
            store(digits, digit, 0, ones)
        for first in range(0, len(features), _GROUP):
            for place in range(_GROUP):
                prefetch(bits, rows[np.uint64(first + 3 * _GROUP + place)], column, _WORDS)
            ones, twos, carry = _add_four(bits, rows, first, column, ones, twos)
            ones, twos, other_carry = _add_four(bits, rows, first + 4, column, ones, twos)
            fours, carry = _add(fours, carry, other_carry)
            for digit in range(3, depth):
                before = load(digits, digit, 0, _WORDS)
                store(digits, digit, 0, before ^ carry)
                carry = before & carry
        store(digits, 0, 0, ones)
        store(digits, 1, 0, twos)
        store(digits, 2, 0, fours)
        for byte in range(0, _STRIP // 8, 2):
            low = high = zeros(8)
            for digit in range(depth - 1, -1, -1):
                low = 2 * low + load(_BITS_OF_BYTE, digit_bytes[np.uint64(digit), byte], 0, 8)
                high = 2 * high + load(_BITS_OF_BYTE, digit_bytes[np.uint64(digit), byte + 1], 0, 8)
            store(sums, 0, 8 * byte, low)
            store(sums, 0, 8 * byte + 8, high)
        strip = members[32 * column : 32 * column + _STRIP]
        for place in range(len(strip)):
            counts[strip[place]] = np.int32(sums[0, place])


@inline
def _add_four(
    bits: Floats, rows: Indices, first: int, column: int, ones: Any, twos: Any
) -> tuple[Any, Any, Any]:
    """The two lowest digits after four more rows, and the carry into the third."""
    carries = zeros(_WORDS), zeros(_WORDS)
    for place in range(first, first + 4, 2):
        one = load(bits, rows[np.uint64(place)], column, _WORDS)
        ones, carry = _add(ones, one, load(bits, rows[np.uint64(place + 1)], column, _WORDS))
        carries = carries[1], carry
    twos, carry = _add(twos, carries[0], carries[1])
    return ones, twos, carry


@kernel
def count_postings(features: Indices, inverted: Sparse, counts: Codes) -> None:
    """Add to each vector's count the number of these features that it has."""
    starts, vectors, _, _ = inverted
    start_row, vector_row, last = starts.reshape(1, -1), vectors.reshape(1, -1), len(features) - 1
    for place in range(len(features)):
        prefetch(start_row, 0, features[min(place + 2 * _LOOK_AHEAD, last)], 1)
        prefetch(vector_row, 0, starts[features[min(place + _LOOK_AHEAD, last)]], _PREFETCHED)
        for posting in range(starts[features[place]], starts[features[place] + 1]):
            counts[vectors[posting]] += 1
