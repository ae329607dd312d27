"""Which of several ratings of one pair counts."""

import numpy as np

from likemind._core.arrays import Positions
from likemind.data.interactions import Interactions


def superseded(rows: Interactions, factors: list[bool]) -> Positions:
    """The ratings that a later one replaces, among rows in the order of `by_pair`.

    The later is by time, and then by its place in the file. Ratings that differ in their fold or
    in the chosen context `factors` never replace each other. With context, only a later time does.
    """
    if rows.rating is None:
        return np.empty(0, np.intp)
    rivals = rows.repeated()
    rivals = rivals[~np.isnan(rows.rating[rivals])]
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
