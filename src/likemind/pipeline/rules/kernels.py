"""Filling the places of a list one by one, under caps and with a penalty for sameness."""

from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Mask
from likemind._core.compiler import kernel
from likemind._core.sparse import Sparse
from likemind.pipeline.results import Listing


class Groups(NamedTuple):
    """Items x groups, and for each group what its rule asks."""

    members: Sparse
    cap: Doubles  # infinite for none
    penalty: Doubles  # added to the log of a rank, for each of the group's items nearby
    window: Codes  # places that are this far apart do not affect each other


@kernel
def _count(groups: Groups, line: Codes, place: int, counts: Codes, step: int) -> None:
    """Add `step` to the groups of the listed items near a place, pins after it included."""
    starts, columns = groups.members.indptr, groups.members.indices
    for other in range(len(line)):
        item = line[other]
        if item >= 0:
            for entry in range(starts[item], starts[item + 1]):
                if abs(other - place) < groups.window[columns[entry]]:
                    counts[columns[entry]] += step


@kernel
def _penalty(groups: Groups, item: int, counts: Codes) -> float:
    """Infinite if the item would break a cap."""
    starts, columns = groups.members.indptr, groups.members.indices
    total = 0.0
    for entry in range(starts[item], starts[item + 1]):
        group = columns[entry]
        total += np.inf if counts[group] >= groups.cap[group] else 0.0
        total += counts[group] * groups.penalty[group]
    return total


@kernel
def fill(
    groups: Groups, pool: Listing, keys: Doubles, out: Listing, start: int, stop: int
) -> Codes:
    """Give each vacant place the candidate with the lowest key and penalty, the earlier in a tie.

    Gives, for each row, the place at which no candidate fitted, or else `stop`.
    """
    counts = np.zeros(len(groups.cap), np.int32)
    listed = np.zeros(groups.members.indptr.size, np.bool_)  # the last is for the code -1
    ends = np.full(len(keys), stop, np.int32)
    for row in range(len(keys)):
        line = out.items[row]
        for item in line:
            listed[item] = True
        for place in range(start, stop):
            if line[place] >= 0:
                continue
            _count(groups, line, place, counts, 1)
            best, lowest = -1, np.inf
            for column in range(keys.shape[1]):
                item, key = pool.items[row, column], keys[row, column]
                if item >= 0 and key < lowest and not listed[item]:
                    key += _penalty(groups, item, counts)
                    if key < lowest:
                        best, lowest = column, key - 1e-9  # a tie, but for rounding
            _count(groups, line, place, counts, -1)
            if best < 0:
                ends[row] = place
                break
            line[place] = pool.items[row, best]
            out.scores[row, place] = pool.scores[row, best]
            out.sources[row, place] = pool.sources[row, best]
            listed[line[place]] = True
        for item in line:
            listed[item] = False
    return ends


@kernel
def fitting(groups: Groups, line: Codes, place: int) -> Mask:
    """The items that would break no cap at a place."""
    counts = np.zeros(len(groups.cap), np.int32)
    _count(groups, line, place, counts, 1)
    fits = np.empty(groups.members.indptr.size - 1, np.bool_)
    for item in range(len(fits)):
        fits[item] = _penalty(groups, item, counts) < np.inf
    return fits


@kernel
def pin(groups: Groups, places: Codes, items: Codes, eligible: Mask, out: Codes) -> None:
    """Put each item at its place or the next vacant one, unless it would break a cap there."""
    counts = np.zeros(len(groups.cap), np.int32)
    for row in range(len(out)):
        line = out[row]
        for number in range(len(items)):
            place = places[number]
            while place < len(line) and line[place] >= 0:
                place += 1
            usable = eligible[row, number] and place < len(line)
            for item in line:
                usable &= item != items[number]
            if usable:
                _count(groups, line, place, counts, 1)
                fits = _penalty(groups, items[number], counts) < np.inf
                _count(groups, line, place, counts, -1)
                if fits:
                    line[place] = items[number]
