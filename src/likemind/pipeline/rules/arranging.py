"""From a ranking to a list that obeys boosts, caps, diversity and pins.

Boosts and diversity scale an item's rank, never its score, so they mean the same for every model
and for fallbacks. Candidates are drawn once. A list is then made in rounds, each choosing among
a number of them that does not depend on its length, so a short list is the start of a longer one.
"""

from collections.abc import Callable

import numpy as np

from likemind._core.arrays import Codes, Doubles, Mask
from likemind.pipeline.results import Listing
from likemind.pipeline.rules import kernels
from likemind.pipeline.rules.compiler import Effects

# The best items of the queries from `start` up to `stop`, to a depth, among the allowed ones.
# Last comes the number of places that they are to fill.
Draw = Callable[[int, int, int, Mask | None, int], Listing]

_FIRST_ROUND = 16  # places, which fill the usual widget. Each round doubles them.
_LEAST_REACH, _DEEPEST = 3, 1024  # candidates for each place, and the most that a boost asks for


def arranged(
    draw: Draw, effects: Effects, allowed: Mask | None, pinnable: Mask, length: int, shown: Codes
) -> Listing:
    """The places from `len(shown)` up to `length`, for each row of `pinnable` (queries x pins).

    `shown` has the items of earlier pages, which count towards caps whatever has changed since.
    """
    count, start = len(pinnable), len(shown)
    out = _with_pins(effects, pinnable, length, shown)
    if start >= length:
        return out.places(slice(0))
    places, deepest = _round(effects, length - 1)
    drawn, open_rows = draw(0, count, deepest, allowed, places), np.ones(count, np.bool_)
    while start < length and open_rows.any():
        limit, depth = _round(effects, start)
        stop, pool = min(limit, length), Listing._make(each[:, :depth].copy() for each in drawn)
        pool.items[~open_rows] = -1
        ends = kernels.fill(effects.groups, pool, _keys(effects, pool), out, start, stop)
        for row in np.flatnonzero(open_rows & (ends < stop)).tolist():
            own, line, place = pool.row(row), out.row(row), int(ends[row])
            has_more = np.count_nonzero(own.items >= 0) == depth
            while has_more and place < stop:
                # Caps bar all that is left of the pool. Ask for what fits, not for everything.
                fits = kernels.fitting(effects.groups, line.items[0], place)
                more = draw(row, row + 1, depth, fits if allowed is None else fits & allowed, limit)
                own = Listing.joined([own, more], 1)
                end = kernels.fill(effects.groups, own, _keys(effects, own), line, place, stop)[0]
                has_more, place = end > place, int(end)
            if place < stop:
                open_rows[row] = False
                _close_up(effects, line, place)
        start = stop
    return out.places(slice(len(shown), length))


def _round(effects: Effects, place: int) -> tuple[int, int]:
    """Where the round that fills a place ends, and among how many candidates it chooses."""
    limit = _FIRST_ROUND << (place // _FIRST_ROUND).bit_length()
    return limit, round(min(limit * max(effects.spread, _LEAST_REACH), max(_DEEPEST, 2 * limit)))


def warm_up() -> None:
    """Load or compile the kernels now, so that no request waits for them."""
    effects, out, first = Effects(1), Listing.vacant(1, 1), np.zeros(1, np.int32)
    kernels.fitting(effects.groups, out.items[0], 0)
    kernels.pin(effects.groups, first, first, np.ones((1, 1), np.bool_), out.items)
    kernels.fill(effects.groups, out, _keys(effects, out), out, 0, 1)


def _keys(effects: Effects, pool: Listing) -> Doubles:
    """The log of each candidate's rank, after boosts."""
    keys = np.zeros(pool.items.shape) if effects.lift is None else -effects.lift[pool.items]
    keys += np.log(np.arange(1, keys.shape[1] + 1))
    return keys


def _with_pins(effects: Effects, pinnable: Mask, length: int, shown: Codes) -> Listing:
    """Pins take their places first, also beyond `length`, so that caps leave room for them."""
    if not effects.pins:
        out = Listing.vacant(len(pinnable), length)
        out.items[:, : len(shown)] = shown
        return out
    places, items = np.array(effects.pins, np.int32).T.copy()
    out = Listing.vacant(len(pinnable), max(length, int(places[-1]) + len(places)))
    kernels.pin(effects.groups, places, items, pinnable, out.items)
    if len(shown):
        for line in out.items:
            places = (len(shown) + np.flatnonzero(line[len(shown) :] >= 0)).astype(np.int32)
            items, every = line[places], np.ones((1, len(places)), np.bool_)
            line[:], line[: len(shown)] = -1, shown
            kernels.pin(effects.groups, places, items, every, line[None])
    return out


def _close_up(effects: Effects, line: Listing, end: int) -> None:
    """The pins beyond the end of a short list move up to it, as far as caps allow."""
    if len(pins := line.items[0, end:][line.items[0, end:] >= 0]):
        line.items[0, end:] = -1
        pool = Listing.vacant(1, len(pins))._replace(items=pins[None])
        order = 1e9 * np.arange(len(pins), dtype=np.float64)[None]  # beyond any penalty
        kernels.fill(effects.groups, pool, order, line, end, end + len(pins))
