"""Histories as steps on a clock, and the fading weights of the steps before each one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from likemind._core.arrays import Codes, Doubles, Floats, Indices, Mask, Positions
from likemind._core.positions import run_positions
from likemind._core.sparse import Sparse
from likemind.data.histories import Histories
from likemind.data.implicit import explicit_ratings

_HOUR = 3600
_SAME_MOMENT = 1e-3  # seconds; the service stamps the events of one request a microsecond apart
_MOST_INPUTS = 200  # events before one step


class Steps(NamedTuple):
    """A step is one event, or a whole basket. Each user's are together, oldest first."""

    items: Sparse  # steps x items; a basket's row has length 1, whatever its size
    users: Codes
    oldest: Positions  # the first step of each step's user
    pauses: Doubles  # log(1 + hours) since the user's step before, or 0

    @staticmethod
    def of(histories: Histories, backward: bool = False) -> "Steps":
        rows, data, events = histories.rows, histories.data, histories.sequences.positions
        if data.is_rating_table:
            events = events[~(explicit_ratings(rows)[events] < data.low_rating)]
        events = events[::-1] if backward else events
        begins = _changes(rows.user[events]) | _basket_changes(histories, events)
        starts = np.append(np.flatnonzero(begins), len(events)).astype(np.uint32)
        sizes, firsts = np.diff(starts), events[begins]
        values = (sizes.astype(np.float32) ** -0.5).repeat(sizes)
        hours = np.zeros(len(firsts))
        if data.rows.time is not None and rows.time is not None:  # live events always have times
            hours[1:] = np.abs(np.diff(rows.time[firsts])) / _HOUR
        if rows.session is not None:
            sessions = rows.session[firsts]
            hours = np.maximum(hours, _changes(sessions) & (sessions >= 0))
        users = rows.user[firsts]
        items = Sparse(starts, rows.item[events].view(np.uint32), values, len(data.items))
        opens = _changes(users)
        oldest = np.flatnonzero(opens)[opens.cumsum() - 1]
        return Steps(items, users, oldest, np.log1p(hours) * ~opens)

    def lasts(self) -> Positions:
        """Each user's last step."""
        return np.flatnonzero(_changes(self.users[::-1])[::-1])

    def firsts(self, lasts: Positions, window: int) -> Positions:
        """The oldest step that counts with each of these. A basket counts whole or not at all."""
        starts = self.items.indptr.view(np.int32)
        fitting = np.searchsorted(starts, starts[lasts + 1] - _MOST_INPUTS)
        recent = np.maximum(lasts + 1 - window, self.oldest[lasts])
        firsts: Positions = np.maximum(fitting, recent).clip(max=lasts)
        return firsts

    def reach(self, window: int) -> NDArray[np.uint8]:
        """For each step, how many of the steps that follow it are predicted from it."""
        steps = np.arange(len(self.users))
        ends = np.bincount(self.firsts(steps, window), minlength=len(steps)).cumsum()
        lasts = self.lasts()
        ends = np.minimum(ends, lasts.repeat(np.diff(lasts, prepend=-1)))
        reach: NDArray[np.uint8] = (ends - steps).astype(np.uint8)
        return reach

    def faded(self, lasts: Positions, clock: Doubles, window: int) -> Sparse:
        """For each of these steps, a row of its items and those before. Items may recur in it.

        A weight falls by a factor of e with each unit of the clock.
        """
        starts, items, values, width = self.items
        starts = starts.view(np.int32)
        firsts, ends = self.firsts(lasts, window), starts[lasts + 1]
        steps = run_positions(firsts, lasts + 1 - firsts)
        ages = clock[lasts].repeat(lasts + 1 - firsts) - clock[steps]
        weights: Floats = np.exp(-ages.astype(np.float32))
        counts, events = ends - starts[firsts], steps
        if len(items) > len(clock):
            events = run_positions(starts[firsts].astype(np.intp), counts)
            weights = weights.repeat(starts[steps + 1] - starts[steps]) * values[events]
        return Sparse(
            np.append(0, counts.cumsum()).astype(np.uint32), items[events], weights, width
        )


def _basket_changes(histories: Histories, events: Indices) -> Mask:
    """Where each basket begins. An event outside any basket is one of its own."""
    rows, data = histories.rows, histories.data
    if data.rows.basket is None or rows.basket is None:
        return np.ones(len(events), np.bool_)
    baskets = rows.basket[events]
    alone = baskets < 0
    if rows.time is not None:
        # The lines of a live order come without its id, but share a time. The items of a bare
        # history all get the data's last moment, and keep their order.
        times = rows.time[events]
        pauses = np.abs(np.diff(times, prepend=-np.inf))
        alone &= ~(pauses <= _SAME_MOMENT) | (times == data.end_time)
    changes: Mask = _changes(baskets) | alone
    return changes


def _changes(values: np.ndarray) -> Mask:
    """Where a run of equal values begins."""
    changes = np.ones(len(values), np.bool_)
    changes[1:] = values[1:] != values[:-1]
    return changes
