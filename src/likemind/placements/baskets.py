"""Baskets in the order of time, and what they say of the items that go with a cart."""

from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats
from likemind._core.compiler import kernel
from likemind._core.keys import pair_keys
from likemind._core.sparse import Sparse, row_starts
from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY

_LEAST_IN_COMPANY = 0.1  # of the lines: with fewer, a user's whole history is one basket
_LONG_DAYS, _SHORT_DAYS = 120, 20  # half-lives
_REACH = 60  # lines on each side of an item, which bounds the cost of a huge basket
_LINES = 40_000  # read for one cart, from the latest baskets back

# What `gather` measures for a candidate, summed over the cart's items unless it says otherwise.
SHARE = 0  # its share of the other lines in that item's baskets
RECENT = 1  # the same, lately
NEARBY = 2  # the same, with more weight for lines that were added close together
STRONGEST = 3  # the largest of the shares
JOINT = 4  # its share in baskets that hold several of the cart's items
PRESENCE = 5  # the share of the item's baskets that hold it
BUYERS = 6  # about how many users had both
MEASURES = 7


class Baskets(NamedTuple):
    """Oldest first, with each basket's distinct items in the order in which they were added."""

    starts: np.ndarray  # where each basket's lines begin, and then the number of lines
    items: Codes  # by line
    users: Codes  # by basket
    days: Doubles  # by basket

    @staticmethod
    def of(data: Dataset) -> "Baskets":
        """Orders, or where the data has none, sessions, days or whole histories."""
        rows = data.interest
        times = np.zeros(len(rows)) if rows.time is None else data.clipped_times(rows.time)
        days = (times - data.start_time) / SECONDS_PER_DAY
        by_day = None if rows.time is None else (times // SECONDS_PER_DAY).astype(np.int32)
        order = rows.time_order.astype(np.intp)
        for labels in (rows.basket, rows.session, by_day, np.zeros(len(rows), np.int32)):
            if labels is None:
                continue
            kept = order if labels is by_day else order[labels[order] >= 0]
            keys = pair_keys(rows.user[kept], labels[kept] - labels.min(initial=0))
            _, firsts, basket = np.unique(keys, return_index=True, return_inverse=True)
            lines = np.sort(np.unique(pair_keys(basket, rows.item[kept]), return_index=True)[1])
            sizes = np.bincount(basket[lines])
            if sizes[sizes > 1].sum() > _LEAST_IN_COMPANY * len(lines):
                break
        firsts = kept[firsts]
        by_time = np.argsort(days[firsts], kind="stable")
        lines = lines[np.argsort(np.argsort(by_time)[basket[lines]], kind="stable")]
        starts, firsts = np.append(0, np.cumsum(sizes[by_time])), firsts[by_time]
        return Baskets(starts, rows.item[kept[lines]], rows.user[firsts], days[firsts])

    def head(self, count: int) -> "Baskets":
        starts = self.starts[: count + 1]
        return Baskets(starts, self.items[: starts[-1]], self.users[:count], self.days[:count])

    def carts(self, among: np.ndarray, shown: np.ndarray, seed: int) -> tuple[list[Codes], Codes]:
        """From each of these baskets, up to `shown` random items, and one more to hide."""
        random = np.random.default_rng(seed)
        drawn = [random.permutation(self.items[slice(*self.starts[b : b + 2])]) for b in among]
        carts = [items[1 : 1 + count] for items, count in zip(drawn, shown, strict=True)]
        return carts, np.array([items[0] for items in drawn], np.int32)

    def decay(self, half_life: float) -> Floats:
        """By basket. It never reaches 0, so an item with only old baskets still has some."""
        ages = self.days.max(initial=0) - self.days
        return (0.5 ** (ages / half_life) + 1e-6).astype(np.float32)

    def line_baskets(self) -> Codes:
        return np.arange(len(self.users), dtype=np.int32).repeat(np.diff(self.starts))


class BasketIndex(NamedTuple):
    baskets: Baskets
    lines: Sparse  # items x lines
    line_baskets: Codes
    long: Floats  # by basket
    short: Floats

    @staticmethod
    def of(baskets: Baskets, width: int) -> "BasketIndex":
        order = np.argsort(baskets.items, kind="stable").astype(np.uint32)
        starts = row_starts(baskets.items[order], width)
        lines = Sparse(starts, order, np.empty(0, np.float32), len(order))
        decays = baskets.decay(_LONG_DAYS), baskets.decay(_SHORT_DAYS)
        return BasketIndex(baskets, lines, baskets.line_baskets(), *decays)


@kernel
def gather(index: BasketIndex, cart: Codes) -> tuple[Codes, Floats]:
    """The items that shared a basket with any of the cart's, and a row of measures for each."""
    baskets, lines = index.baskets, index.lines
    slots = np.zeros(len(lines.indptr) - 1, np.int32)  # from 1; -1 marks the cart's own
    slots[cart] = -1
    most = min(len(slots), _LINES + len(cart) * (2 * _REACH + 1)) + 1
    found, last_user = np.empty(most, np.int32), np.empty(most, np.int32)
    sums, own = np.empty((most, MEASURES), np.float32), np.empty((most, 4), np.float32)
    count = 1
    for item in cart:
        read, long_total, short_total, near_total = 0, 0.0, 0.0, 0.0
        entry = np.int64(lines.indptr[item + 1])
        while entry > lines.indptr[item] and read < _LINES // len(cart):
            entry -= 1
            line = np.int64(lines.indices[entry])
            basket = index.line_baskets[line]
            first = max(baskets.starts[basket], line - _REACH)
            stop = min(baskets.starts[basket + 1], line + _REACH + 1)
            read += stop - first
            if stop - first < 2:
                continue
            others = -1
            for other in range(first, stop):
                others += slots[baskets.items[other]] < 0
            long, short, user = index.long[basket], index.short[basket], baskets.users[basket]
            each = np.float32(1 / (stop - first - 1))
            long_total += long
            short_total += short
            for other in range(first, stop):
                slot = slots[baskets.items[other]]
                if slot < 0:
                    continue
                if slot == 0:
                    slot = slots[baskets.items[other]] = count
                    found[slot], last_user[slot] = baskets.items[other], -1
                    sums[slot], own[slot] = 0, 0
                    count += 1
                near = long / np.float32(abs(other - line))
                near_total += near
                own[slot, 0] += long * each
                own[slot, 1] += short * each
                own[slot, 2] += near
                own[slot, 3] += long
                sums[slot, JOINT] += long * each * others * others
                sums[slot, BUYERS] += last_user[slot] != user
                last_user[slot] = user
        for slot in range(1, count):
            # The constants are baskets' worth of doubt, so that a rare item says little.
            share = own[slot, 0] / (long_total + 3)
            sums[slot, SHARE] += share
            sums[slot, STRONGEST] = max(sums[slot, STRONGEST], share)
            sums[slot, RECENT] += own[slot, 1] / (short_total + 3)
            sums[slot, NEARBY] += own[slot, 2] / (near_total + 15)
            sums[slot, PRESENCE] += own[slot, 3] / (long_total + 3)
            own[slot] = 0
    return found[1:count], sums[1:count]
