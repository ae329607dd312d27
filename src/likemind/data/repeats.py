"""Which of several ratings of one item by one user counts."""

import numpy as np

from likemind.data.interactions import Interactions
from likemind.kernels.arrays import Positions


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
