"""The cells of unquoted delimited text, as integers, moments or numbered words.

`starts` has where each cell starts, line after line, and then where the text ends.
A cell ends one byte before the next starts.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy.typing import NDArray

from likemind.kernels.arrays import Codes, Indices
from likemind.kernels.compiler import inline, kernel

Bytes = NDArray[np.uint8]
Longs = NDArray[np.int64]

_NEWLINE, _RETURN, _ZERO = 10, 13, 48
_MOST_DIGITS = 18
_EACH_BYTE = np.uint64(0x0101010101010101)
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class Words(NamedTuple):
    """A hash table that numbers distinct cells. Word w is `pool[starts[w] : starts[w + 1]]`."""

    slots: Codes  # a word or -1, in a power of two of them
    starts: Longs
    pool: Bytes
    seed: np.uint64


@kernel
def count_lines(text: Bytes) -> int:
    count = np.uint32(0)
    for place in range(len(text)):
        count = np.uint32(count + (text[place] == _NEWLINE))
    return int(count)


@kernel
def find_cells(text: Bytes, mark: int, width: int, lines: int, starts: Indices) -> bool:
    """Fill in where each cell starts, and say whether each of the `lines` has `width` cells."""
    starts[0] = 0
    count, whole = np.uint64(1), np.uint64(len(text)) & ~np.uint64(63)
    for first in range(np.uint64(0), whole, np.uint64(64)):
        ends = np.uint64(0)
        for place in range(64):  # compiles to a few vector comparisons
            byte = text[first + np.uint64(place)]
            ends |= np.uint64((byte == np.uint8(mark)) | (byte == _NEWLINE)) << np.uint64(place)
        while ends:
            starts[count] = first + np.uint64(trailing_zeros(ends) + 1)
            count, ends = count + np.uint64(1), ends & (ends - np.uint64(1))
    for place in range(np.int64(whole), len(text)):
        starts[count] = place + 1
        count += np.uint64((text[place] == mark) | (text[place] == _NEWLINE))
    if count - 1 != lines * width:
        return False
    even = True
    for cell in range(width, np.int64(count), width):
        even &= text[starts[cell] - np.uint32(1)] == _NEWLINE
    return even


# These two have no branch or loop: with one, Numba counts references to the arrays at each call.
@inline
def _span(text: Bytes, starts: Indices, cell: int) -> tuple[Any, Any]:
    start, end = np.uint64(starts[np.uint64(cell)]), np.uint64(starts[np.uint64(cell + 1)] - 1)
    return start, end - np.uint64(text[max(end, start + np.uint64(1)) - np.uint64(1)] == _RETURN)


@inline
def _octet(text: Bytes, start: Any, count: Any) -> Any:
    """From 1 to 8 bytes in the upper end of one number. The text has at least 8."""
    at = min(start, np.uint64(len(text) - 8))
    return _load(text, at) >> np.uint64(8) * (start - at) << np.uint64(8) * (np.uint64(8) - count)


@intrinsic  # type: ignore[untyped-decorator]
def _load(_context: Any, text: Any, place: Any) -> Any:
    """The eight bytes from `place`, as a little-endian machine reads them."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(text)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(text, place), generate


@inline
def _value(digits: Any) -> Any:
    """The number that eight digits spell, by joining them in pairs three times."""
    pairs = (digits * np.uint64(10) + (digits >> np.uint64(8))) & np.uint64(0x00FF00FF00FF00FF)
    fours = (pairs * np.uint64(100) + (pairs >> np.uint64(16))) & np.uint64(0x0000FFFF0000FFFF)
    return (fours * np.uint64(10_000) + (fours >> np.uint64(32))) & np.uint64(0xFFFFFFFF)


@kernel
def read_integers(text: Bytes, starts: Indices, column: int, width: int, out: NDArray[Any]) -> bool:
    """Whether every cell is the one plain spelling of a number that fits, so no text is lost."""
    plain, above_nine = True, np.uint64(0)
    for row in range(len(out)):
        start, end = _span(text, starts, row * width + column)
        length = end - start
        plain &= (0 < length <= _MOST_DIGITS) & ((length == 1) | (text[start] != _ZERO))
        number, count = np.uint64(0), ((length - np.uint64(1)) & np.uint64(7)) + np.uint64(1)
        while start < end:
            zeros = _EACH_BYTE * np.uint64(_ZERO) << np.uint64(8) * (np.uint64(8) - count)
            digits = _octet(text, start, count) ^ zeros
            above_nine |= digits | digits + _EACH_BYTE * np.uint64(128 - 10)
            number = number * np.uint64(10**8) + _value(digits)
            start, count = start + count, np.uint64(8)
        out[row] = number
        plain &= out[row] == np.int64(number)
    return bool(plain and not above_nine & _EACH_BYTE * np.uint64(128))


@inline
def _two_digits(text: Bytes, place: int) -> int:
    return int(np.int64(text[np.uint64(place)]) * 10 + text[np.uint64(place + 1)] - 11 * _ZERO)


@kernel
def read_moments(
    text: Bytes, starts: Indices, column: int, width: int, form: Bytes, months: Longs, out: Longs
) -> bool:
    """Microseconds from cells of the `form` 0000-00-00 00:00:00, in which 0 is any digit.

    `months` has the day on which each month begins, from January of the year 0.
    """
    for row in range(len(out)):
        start, end = _span(text, starts, row * width + column)
        if end - start != len(form):
            return False
        fits = True
        for place in range(np.uint64(len(form))):
            excess = np.uint8(text[start + place] - form[place])
            fits &= bool(excess <= (9 if form[place] == _ZERO and place < 19 else 0))
        at = int(np.int64(start))
        year = _two_digits(text, at) * 100 + _two_digits(text, at + 2)
        month, day = _two_digits(text, at + 5), _two_digits(text, at + 8)
        hour, minute = _two_digits(text, at + 11), _two_digits(text, at + 14)
        second = _two_digits(text, at + 17)
        if not (
            fits and year > 999 and 1 <= month <= 12 and hour < 24 and max(minute, second) < 60
        ):
            return False
        first = months[year * 12 + month - 1]
        if not 1 <= day <= months[year * 12 + month] - first:
            return False
        out[row] = ((((first + day - 1) * 24 + hour) * 60 + minute) * 60 + second) * 1_000_000
    return True


@inline
def _hash(text: Bytes, start: Any, end: Any, seed: Any) -> Any:
    hashed = seed
    while start < end:
        hashed = (hashed ^ _octet(text, start, min(end - start, np.uint64(8)))) * _HASH_FACTOR
        hashed ^= hashed >> np.uint64(32)
        start += np.uint64(8)
    return hashed * _HASH_FACTOR >> np.uint64(32)


@inline
def _is_word(text: Bytes, start: Any, end: Any, offsets: Longs, pool: Bytes, word: int) -> bool:
    offset = np.uint64(offsets[np.uint64(word)])
    same = np.uint64(offsets[np.uint64(word + 1)] - 1) - offset == end - start
    while same and start < end:
        count = min(end - start, np.uint64(8))
        same = _octet(text, start, count) == _octet(pool, offset, count)
        start, offset = start + np.uint64(8), offset + np.uint64(8)
    return bool(same)


@kernel
def number_words(
    text: Bytes, starts: Indices, column: int, width: int, words: Words, count: int, out: Codes
) -> int:
    """Number each cell, adding the new ones to `words`, which has room. Returns their count."""
    slots, offsets, pool, seed = words
    last = np.uint64(len(slots) - 1)
    for row in range(len(out)):
        start, end = _span(text, starts, row * width + column)
        slot = _hash(text, start, end, seed) & last
        while slots[slot] >= 0 and not _is_word(text, start, end, offsets, pool, slots[slot]):
            slot = (slot + np.uint64(1)) & last
        if slots[slot] < 0:
            offset, length = offsets[count], np.int64(end - start)
            for place in range(length):
                pool[offset + place] = text[np.int64(start) + place]
            pool[offset + length] = _NEWLINE
            slots[slot], offsets[count + 1] = count, offset + length + 1
            count += 1
        out[row] = slots[slot]
    return count


@kernel
def fill_slots(words: Words, count: int) -> None:
    """Enter the words into a new, empty table of slots."""
    slots, offsets, pool, seed = words
    last = np.uint64(len(slots) - 1)
    for word in range(count):
        slot = _hash(pool, np.uint64(offsets[word]), np.uint64(offsets[word + 1] - 1), seed) & last
        while slots[slot] >= 0:
            slot = (slot + np.uint64(1)) & last
        slots[slot] = word
