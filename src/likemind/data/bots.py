"""Users whose histories would take over training. Most models' cost is quadratic in a history."""

import numpy as np

from likemind._core.arrays import Codes
from likemind.data.dataset import Dataset

# A shorter history is always ordinary: its million pairs of items cost milliseconds.
_LONG, _TIMES_THE_MEDIAN = 1000, 30
_RUINOUS = 20_000  # items, whose pairs cost a neighbour search about a CPU-second


def find_bots(data: Dataset) -> Codes:
    """The users with a very long history that is junk, or that would cost more than all others.

    Junk items are those that no user with an ordinary history has.
    """
    if np.diff(data.user_starts).max(initial=0) <= _LONG:
        return np.empty(0, np.int32)
    lengths = data.seen.lengths().astype(np.float64)
    median = np.quantile(lengths[lengths > 0], 0.5, method="lower") if lengths.any() else 0
    long = lengths > max(_LONG, _TIMES_THE_MEDIAN * median)
    if not len(suspects := np.flatnonzero(long).astype(np.int32)):
        return suspects
    theirs = data.seen.take(suspects)
    ordinary = data.seen.column_counts() > theirs.column_counts()
    junk = theirs.with_values(~ordinary[theirs.indices]).row_sums()
    dominant = lengths[long] ** 2 > np.square(lengths[~long]).sum()
    unlikely = (2 * junk > lengths[long]) | (lengths[long] > _RUINOUS)
    return suspects.compress((dominant & unlikely) | (junk > max(ordinary.sum(), _LONG)))


def without_bots(data: Dataset) -> Dataset:
    """`data` itself, or else without its bots' rows. Every user and item keeps its code."""
    if not len(bots := find_bots(data)):
        return data
    return Dataset.of(data, rows=data.rows.take(~np.isin(data.rows.user, bots)))
