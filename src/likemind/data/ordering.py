"""Putting rows in order, and which of several ratings of one pair counts."""

from dataclasses import replace

import numpy as np

from likemind.data.bulk import MANY_ROWS, in_chunks, taken
from likemind.data.interactions import Interactions
from likemind.kernels.arrays import Codes, Positions
from likemind.kernels.grouping import pack_pairs, sort_runs, unpack_pairs
from likemind.kernels.pool import map_chunks, thread_count

_CHUNK_ROWS = 2**17
_KEY_BITS = 63


def by_pair(rows: Interactions, user_count: int, item_count: int) -> tuple[Interactions, Positions]:
    """The rows by user, item, time and their old place, which is returned too.

    It may reuse the memory of the `rows`, so they are spent.
    """
    if len(rows) < MANY_ROWS:
        order = np.lexsort([key for key in (rows.time, rows.pair_keys()) if key is not None])
        return rows.take(order), order
    user, item, item_bits = rows.user, rows.item, item_count.bit_length()
    if user_count.bit_length() + item_bits + len(rows).bit_length() <= _KEY_BITS:
        order = _sort_pairs(user, item, item_bits)
    else:
        # One key cannot hold it all, so sort by item and then, keeping that order, by user.
        zeros = np.zeros_like(user)
        by_item = _sort_pairs(item, zeros, 0)
        user = taken(user, by_item)
        by_user = _sort_pairs(user, zeros, 0)
        item, order = taken(item, by_user), taken(by_item, by_user)
    ordered = Interactions(user, item, time=None if rows.time is None else taken(rows.time, order))
    if (times := ordered.time) is not None and has_repeats(ordered):
        starts = ordered.pair_starts
        in_chunks(
            lambda runs: sort_runs(starts[runs.start : runs.stop + 1], times, order),
            len(starts) - 1,
        )
    others = {
        name: column for name, column in rows.columns().items() if getattr(ordered, name) is None
    }
    return replace(
        ordered, **{name: taken(column, order) for name, column in others.items()}
    ), order


def has_repeats(rows: Interactions) -> bool:
    """Whether a pair has several of these rows, which are in the order of their pairs."""
    same_item = np.flatnonzero(rows.item[1:] == rows.item[:-1])
    return bool((rows.user[same_item] == rows.user[same_item + 1]).any())


def break_ties(rows: Interactions) -> None:
    """From the order of `by_pair` to that of `Interactions.sorted`, in place."""
    same = (rows.item[1:] == rows.item[:-1]) & (rows.user[1:] == rows.user[:-1])
    if rows.time is not None:
        same &= rows.time[1:] == rows.time[:-1]
    if len(tied := np.flatnonzero(np.append(same, False) | np.append(False, same))):
        settled = rows.take(tied).sorted().columns()
        for name, column in rows.columns().items():
            column[tied] = settled[name]


def _sort_pairs(first: Codes, second: Codes, second_bits: int) -> Positions:
    """Sort two columns together, stably and in place. Gives each row's old place."""
    keys, row_bits = np.empty(len(first), np.intp), len(first).bit_length()

    def pack(part: slice) -> None:
        pack_pairs(first[part], second[part], part.start, second_bits, row_bits, keys[part])

    def unpack(part: slice) -> None:
        unpack_pairs(keys[part], second_bits, row_bits, first[part], second[part])

    in_chunks(pack, len(keys))
    _sort(keys)
    in_chunks(unpack, len(keys))
    return keys


def _sort(keys: Positions) -> None:
    """Split at medians into a piece for each thread, and sort those side by side."""
    if (keys[1:1000] > keys[:999]).all() and (keys[1:] > keys[:-1]).all():
        return
    pieces = [keys]

    def halve(place: int, _: int) -> list[Positions]:
        piece = pieces[place]
        piece.partition(len(piece) // 2)
        return np.split(piece, [len(piece) // 2])

    while len(pieces) < thread_count() and len(pieces[0]) > _CHUNK_ROWS:
        pieces = [
            half for halves in map_chunks(halve, len(pieces), 1, "Sorting") for half in halves
        ]
    map_chunks(lambda place, _: pieces[place].sort(), len(pieces), 1, "Sorting")


def superseded(rows: Interactions, factors: list[bool]) -> Positions:
    """The ratings that a later one replaces, among rows in the order of `by_pair`.

    The later is by time, and then by its place in the file. Ratings that differ in their fold or
    in the chosen context `factors` never replace each other. With context, only a later time does.
    """
    if rows.rating is None:
        return np.empty(0, np.intp)
    sizes = np.diff(rows.pair_starts)
    rivals = np.flatnonzero(np.repeat(sizes > 1, sizes) & ~np.isnan(rows.rating))
    among = rows.take(rivals)
    same = [among.user, among.item]
    if among.fold is not None:
        same.append(among.fold)
    if among.context is not None:
        same.extend(among.context.T[factors])
    times = np.zeros(len(rivals)) if among.time is None else among.time
    order = np.lexsort(same[::-1])
    followed = np.zeros(len(rivals), np.bool_)
    followed[:-1] = np.logical_and.reduce([key[order][1:] == key[order][:-1] for key in same])
    if any(factors):
        lasts = np.flatnonzero(~followed)
        latest = np.repeat(times[order][lasts], np.diff(lasts, prepend=-1))
        followed = times[order] < latest
    return rivals[order[followed]]


def identical(rows: Interactions) -> int:
    """How many of these sorted rows equal the row before them."""
    same = np.ones(max(len(rows) - 1, 0), np.bool_)
    for column in rows.columns().values():
        for key in np.atleast_2d(column.T):
            # NaN, which stands for no rating, differs even from itself.
            same &= (key[1:] == key[:-1]) | ((key[1:] != key[1:]) & (key[:-1] != key[:-1]))
    return int(np.count_nonzero(same))
