"""Putting rows in order, and which of several ratings of one pair counts."""

import numpy as np

from likemind._core.arrays import Positions
from likemind._core.pool import map_chunks, thread_count
from likemind.data import grouping
from likemind.data.bulk import MANY_ROWS, take_into
from likemind.data.interactions import Interactions

_KEY_BITS = 63
_BUCKET_ROW_BITS = 16  # a bucket of about so many rows is sorted inside a core's cache


def by_pair(rows: Interactions, user_count: int, item_count: int) -> tuple[Interactions, Positions]:
    """The rows by user, item, time and their old place, which is returned too.

    It may reuse the memory of the `rows`, so they are spent. Many rows are dealt into buckets of
    neighbouring users, which are sorted one by one, so the time for a row does not grow with them.
    """
    if len(rows) < MANY_ROWS:
        order = np.lexsort([key for key in (rows.time, rows.pair_keys()) if key is not None])
        return rows.take(order), order
    item_bits, row_bits = item_count.bit_length(), len(rows).bit_length()
    user_bits = max(user_count.bit_length() - max(row_bits - _BUCKET_ROW_BITS, 0), 0)
    layout = grouping.KeyLayout(
        min(user_bits, _KEY_BITS - item_bits - row_bits), item_bits, row_bits
    )
    keys, ends = _dealt(rows, layout, (user_count >> layout.user_bits) + 1)
    old = rows.columns()
    new = {"user": old.pop("user"), "item": old.pop("item")}
    new |= {name: np.empty_like(column) for name, column in old.items()}

    def sort(bucket: int, _: int) -> None:
        part = slice(ends[bucket - 1] if bucket else 0, ends[bucket])
        order, user, item = keys[part], new["user"][part], new["item"][part]
        if not (order[1:] > order[:-1]).all():
            order.sort()
        grouping.unpack_keys(order, bucket, layout, user, item)
        if rows.time is not None:
            take_into(rows.time, order, new["time"][part])
            grouping.sort_pairs_by_time(user, item, new["time"][part], order)
        for name in old.keys() - {"time"}:
            take_into(old[name], order, new[name][part])

    map_chunks(sort, len(ends), 1, "Sorting")
    return Interactions(**new), keys


def _dealt(
    rows: Interactions, layout: grouping.KeyLayout, buckets: int
) -> tuple[Positions, Positions]:
    """The rows' keys, bucket after bucket, and where each bucket ends."""
    share = -(-len(rows) // thread_count())

    def count(start: int, stop: int) -> Positions:
        counts = np.zeros(buckets, np.intp)
        grouping.count_buckets(rows.user[start:stop], layout, counts)
        return counts

    counts = np.array(map_chunks(count, len(rows), share, "Sorting"))
    ends = np.cumsum(counts.sum(axis=0))
    # Each thread has its own stretch of each bucket.
    firsts = ends - np.cumsum(counts[::-1], axis=0)[::-1]
    keys = np.empty(len(rows), np.intp)

    def deal(start: int, stop: int) -> None:
        user, item, cursors = rows.user[start:stop], rows.item[start:stop], firsts[start // share]
        grouping.deal_keys(user, item, start, layout, cursors.copy(), keys)

    map_chunks(deal, len(rows), share, "Sorting")
    return keys, ends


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
