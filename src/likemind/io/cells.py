"""The cells of delimited text, as integers, moments or numbered words.

`starts` has where each cell starts, line after line, and then where the text ends.
A cell ends one byte before the next starts. It may be in quotes, but lies on one line.
Cells are read eight bytes at a time, so `PADDING` readable bytes must follow a text or a pool.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy.typing import NDArray

from likemind._core.arrays import Codes, Indices
from likemind._core.compiler import inline, kernel

Bytes = NDArray[np.uint8]
Longs = NDArray[np.int64]

PADDING = 16
_NEWLINE, _RETURN, _QUOTE, _ZERO = 10, 13, 34, 48
_MOST_DIGITS = 18
_EACH_BYTE = np.uint64(0x0101010101010101)
# What a byte can gain and stay below 128: 118 if it is a digit's value, and 127 if it must be 0.
_DATE_ROOM, _CLOCK_ROOM = np.uint64(0x7F76767F76767676), np.uint64(0x76767F76767F7676)
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)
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
    inside = np.uint64(0)  # all ones while a quote is open
    for first in range(np.uint64(0), whole, np.uint64(64)):
        ends, quotes = np.uint64(0), np.uint64(0)
        for place in range(64):  # compiles to a few vector comparisons
            byte = text[first + np.uint64(place)]
            ends |= np.uint64((byte == np.uint8(mark)) | (byte == _NEWLINE)) << np.uint64(place)
        for place in range(64):
            quotes |= np.uint64(text[first + np.uint64(place)] == _QUOTE) << np.uint64(place)
        if quotes | inside:
            # Each bit becomes the parity of the quotes up to it.
            for shift in (1, 2, 4, 8, 16, 32):
                quotes ^= quotes << np.uint64(shift)
            quotes ^= inside
            ends, inside = ends & ~quotes, np.uint64(np.int64(quotes) >> 63)
        while ends:
            starts[count] = first + np.uint64(trailing_zeros(ends) + 1)
            count, ends = count + np.uint64(1), ends & (ends - np.uint64(1))
    for place in range(np.int64(whole), len(text)):
        inside = ~inside if text[place] == _QUOTE else inside
        starts[count] = place + 1
        count += np.uint64(((text[place] == mark) | (text[place] == _NEWLINE)) & (inside == 0))
    if count - 1 != lines * width:
        return False
    even = True
    for cell in range(width, np.int64(count), width):
        even &= text[starts[cell] - np.uint32(1)] == _NEWLINE
    return even


@inline
def _span(starts: Indices, cell: int, before: int, after: int) -> tuple[Any, Any]:
    """The start and the length of a cell, less so many bytes at its ends."""
    start = np.uint64(starts[np.uint64(cell)] + before)
    return start, np.uint64(starts[np.uint64(cell + 1)] - 1 - after) - start


@kernel
def margins(text: Bytes, starts: Indices, column: int, width: int, rows: int) -> tuple[int, int]:
    """How many bytes before and after each of a column's cells are quotes or a carriage return."""
    returns = quotes = True
    for row in range(rows):
        start, length = _span(starts, row * width + column, 0, 0)
        if length == 0 or text[start + length - np.uint64(1)] != _RETURN:
            returns = False
            break
    for row in range(rows):
        start, length = _span(starts, row * width + column, 0, int(returns))
        if length < 2 or text[start] != _QUOTE or text[start + length - np.uint64(1)] != _QUOTE:
            quotes = False
            break
    return int(quotes), int(quotes) + int(returns)


# Helpers that take an array have no branch: with one, Numba counts references at each call.
@inline
def _octet(text: Bytes, start: Any, count: Any) -> Any:
    """The first `count` bytes from `start`, or eight of them, as one number."""
    return _load(text, start) & _FIRST_BYTES[max(min(int(np.int64(count)), 8), 0)]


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
    before, after = margins(text, starts, column, width, len(out))
    plain, above_nine, zeros = True, np.uint64(0), _EACH_BYTE * np.uint64(_ZERO)
    for row in range(len(out)):
        start, length = _span(starts, row * width + column, before, after)
        end, last = start + length, length - np.uint64(1)
        plain &= (last < np.uint64(_MOST_DIGITS)) & ((last == 0) | (text[start] != _ZERO))
        # The first digits, and then eight at a time.
        count = (last & np.uint64(7)) + np.uint64(1)
        digits = (_load(text, start) ^ zeros) << np.uint64(64) - np.uint64(8) * count
        number, start = np.uint64(0), start + count
        while True:
            above_nine |= digits | digits + _EACH_BYTE * np.uint64(128 - 10)
            number = number * np.uint64(10**8) + _value(digits)
            if start >= end:
                break
            digits, start = _load(text, start) ^ zeros, start + np.uint64(8)
        out[row] = number
        plain &= out[row] == np.int64(number)
    return bool(plain and not above_nine & _EACH_BYTE * np.uint64(128))


@inline
def _two_digits(digits: Any, place: int) -> int:
    pairs = digits * np.uint64(10) + (digits >> np.uint64(8))
    return int(np.int64(pairs >> np.uint64(8 * place) & np.uint64(0xFF)))


@kernel
def read_moments(
    text: Bytes, starts: Indices, column: int, width: int, form: Bytes, months: Longs, out: Longs
) -> bool:
    """Microseconds from cells of the `form` 0000-00-00 00:00:00, in which 0 is any digit.

    Whatever follows the seconds must be as in the form. `months` has the day on which each month
    begins, from January of the year 0.
    """
    before, after = margins(text, starts, column, width, len(out))
    for row in range(len(out)):
        start, length = _span(starts, row * width + column, before, after)
        if length != np.uint64(len(form)):
            return False
        date = _load(text, start) ^ _load(form, 0)  # 0000-00-
        middle = _load(text, start + np.uint64(8)) ^ _load(form, 8)  # 00 00:00
        clock = _load(text, start + np.uint64(11)) ^ _load(form, 11)  # 00:00:00
        wrong = date | middle | clock | date + _DATE_ROOM | middle + _CLOCK_ROOM
        wrong = (wrong | clock + _CLOCK_ROOM) & _EACH_BYTE * np.uint64(128)
        for place in range(np.uint64(19), length):
            wrong |= np.uint64(text[start + place] ^ form[place])
        year, month = _two_digits(date, 0) * 100 + _two_digits(date, 2), _two_digits(date, 5)
        day, hour = _two_digits(middle, 0), _two_digits(clock, 0)
        minute, second = _two_digits(clock, 3), _two_digits(clock, 6)
        if wrong or year < 1000 or not 1 <= month <= 12 or hour > 23 or max(minute, second) > 59:
            return False
        first = months[np.uint64(year * 12 + month - 1)]
        if not 1 <= day <= months[np.uint64(year * 12 + month)] - first:
            return False
        out[row] = ((((first + day - 1) * 24 + hour) * 60 + minute) * 60 + second) * 1_000_000
    return True


@inline
def _mixed(hashed: Any, octet: Any) -> Any:
    hashed = (hashed ^ octet) * _HASH_FACTOR
    return hashed ^ hashed >> np.uint64(32)


@inline
def _hash(text: Bytes, start: Any, length: Any, seed: Any) -> Any:
    hashed = _mixed(seed, _octet(text, start, length))
    hashed = _mixed(hashed, _octet(text, start + np.uint64(8), length - np.uint64(8)))
    done = np.uint64(16)
    while done < length:
        hashed = _mixed(hashed, _octet(text, start + done, length - done))
        done += np.uint64(8)
    return hashed * _HASH_FACTOR >> np.uint64(32)


@inline
def _differ(text: Bytes, start: Any, pool: Bytes, offset: Any, length: Any, done: Any) -> Any:
    """Not 0 if two words of one length differ in the eight bytes after the first `done`."""
    return _octet(text, start + done, length - done) ^ _octet(pool, offset + done, length - done)


@kernel
def number_words(
    text: Bytes, starts: Indices, column: int, width: int, words: Words, count: int, out: Codes
) -> int:
    """Number each cell, adding the new ones to `words`, which has room. Returns their count."""
    slots, offsets, pool, seed = words
    last = np.uint64(len(slots) - 1)
    # Hashing is a loop of its own, so that the look-ups below can run ahead of each other.
    for row in range(len(out)):
        start, length = _span(starts, row * width + column, 0, 0)
        out[row] = _hash(text, start, length, seed) & last
    for row in range(len(out)):
        start, length = _span(starts, row * width + column, 0, 0)
        slot = np.uint64(out[row])
        while slots[slot] >= 0:
            word = np.uint64(slots[slot])
            offset = np.uint64(offsets[word])
            if np.uint64(offsets[word + np.uint64(1)] - 1) - offset == length:
                differ = _differ(text, start, pool, offset, length, np.uint64(0))
                differ |= _differ(text, start, pool, offset, length, np.uint64(8))
                done = np.uint64(16)
                while done < length and not differ:
                    differ = _differ(text, start, pool, offset, length, done)
                    done += np.uint64(8)
                if not differ:
                    break
            slot = (slot + np.uint64(1)) & last
        if slots[slot] < 0:
            end = offsets[count] + np.int64(length)
            for place in range(length):
                pool[np.uint64(offsets[count]) + place] = text[start + place]
            pool[end], slots[slot], offsets[count + 1] = _NEWLINE, count, end + 1
            count += 1
        out[row] = slots[slot]
    return count


@kernel
def fill_slots(words: Words, count: int) -> None:
    """Enter the words into a new, empty table of slots."""
    slots, offsets, pool, seed = words
    last = np.uint64(len(slots) - 1)
    for word in range(count):
        length = np.uint64(offsets[word + 1] - 1 - offsets[word])
        slot = _hash(pool, np.uint64(offsets[word]), length, seed) & last
        while slots[slot] >= 0:
            slot = (slot + np.uint64(1)) & last
        slots[slot] = word
