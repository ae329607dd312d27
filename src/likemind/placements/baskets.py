"""Baskets in the order of time, and what they say of the items that go with a cart."""

from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats
from likemind._core.compiler import kernel
from likemind._core.keys import pair_keys
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY

_LEAST_IN_COMPANY = 0.1  # of the lines: with fewer, a user's whole history is one basket
_LONG_DAYS, _SHORT_DAYS = 120, 20  # half-lives
_REACH = 60  # lines on each side of an item, which bounds the cost of a huge basket
_LINES, _OWN_LINES = 27_000, 3000  # read for a cart and for its user, from the latest back

# What `gather` measures for a candidate, summed over the cart's items unless it says otherwise.
SHARE = 0  # its share of the other lines in that item's baskets
RECENT = 1  # the same, lately
NEARBY = 2  # the same, with more weight for lines that were added close together
STRONGEST = 3  # the largest of the shares
JOINT = 4  # its share in baskets that hold several of the cart's items
PRESENCE = 5  # the share of the item's baskets that hold it
BUYERS = 6  # about how many users had both
# And in the user's own baskets:
OWN_COUNT = 7  # how many hold it, with less weight for the older
OWN_SHARE = 8  # its share of their lines
OWN_JOINT = 9  # its share in those that hold any of the cart's items
OWN_PRESENCE = 10  # the share of them that hold it
OWN_LATEST, OWN_RECENT = 11, 12  # the weight of the latest that does, at each half-life
MEASURES = 13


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
        return np.asarray(0.5 ** (ages / half_life) + 1e-6, np.float32)

    def line_baskets(self) -> Codes:
        return np.arange(len(self.users), dtype=np.int32).repeat(np.diff(self.starts))


class BasketIndex(NamedTuple):
    baskets: Baskets
    lines: Sparse  # items x lines
    by_user: Sparse  # users x baskets
    line_baskets: Codes
    long: Floats  # by basket
    short: Floats

    @staticmethod
    def of(baskets: Baskets, shape: tuple[int, int]) -> "BasketIndex":
        lines, by_user = _places(baskets.items, shape[1]), _places(baskets.users, shape[0])
        decays = baskets.decay(_LONG_DAYS), baskets.decay(_SHORT_DAYS)
        return BasketIndex(baskets, lines, by_user, baskets.line_baskets(), *decays)


def _places(codes: Codes, height: int) -> Sparse:
    """For each code, the positions that hold it."""
    rows, values = np.arange(len(codes) + 1, dtype=np.uint32), np.empty(len(codes), np.float32)
    places = Sparse(rows, codes.view(np.uint32), values, height).transposed()
    return places._replace(data=np.empty(0, np.float32))


@kernel
def gather(index: BasketIndex, cart: Codes, user: int) -> tuple[Codes, Floats, float, int]:
    """The items that shared a basket with the cart's or are the user's, and their measures.

    Then come the share of the cart that the user has bought before, and their other items' number.
    """
    # Unsigned positions spare the inner loops a test for negative ones.
    starts, items, lines = index.baskets.starts, index.baskets.items.view(np.uint32), index.lines
    slots = np.zeros(len(lines.indptr) - 1, np.int32)  # from 1; -1 marks the cart's own
    for item in cart:
        slots[item] = -1
    most = min(len(slots), _LINES + _OWN_LINES + len(cart) * (2 * _REACH + 1)) + 1
    found, last_user = np.empty(most, np.int32), np.empty(most, np.int32)
    sums, own = np.empty((most, MEASURES), np.float32), np.empty((most, 6), np.float32)
    count = 1
    for item in cart:
        read, long_total, short_total, near_total = 0, 0.0, 0.0, 0.0
        entry, first_new = np.int64(lines.indptr[item + 1]), count
        while entry > lines.indptr[item] and read < _LINES // len(cart):
            entry -= 1
            line = np.int64(lines.indices[entry])
            basket = index.line_baskets[line]
            first = max(starts[basket], line - _REACH)
            stop = min(starts[basket + 1], line + _REACH + 1)
            read += stop - first
            if stop - first < 2:
                continue
            others = -1
            for other in range(np.uint64(first), np.uint64(stop)):
                others += slots[items[other]] < 0
            long, short = index.long[basket], index.short[basket]
            each, buyer = np.float32(1 / (stop - first - 1)), index.baskets.users[basket]
            joint, near_sum = long * each * np.float32(others * others), np.float32(0)
            for other in range(np.uint64(first), np.uint64(stop)):
                if slots[items[other]] < 0:
                    continue
                if slots[items[other]] == 0:
                    slots[items[other]], found[count], last_user[count] = count, items[other], -1
                    for column in range(6):
                        own[count, column] = 0
                    count += 1
                slot: int | np.uint32 = np.uint32(slots[items[other]])
                near = long / np.float32(abs(np.int64(other) - line))
                near_sum += near
                own[slot, 0] += long * each
                own[slot, 1] += short * each
                own[slot, 2] += near
                own[slot, 3] += long
                own[slot, 4] += joint
                own[slot, 5] += np.float32(last_user[slot] != buyer)
                last_user[slot] = buyer
            long_total += long
            short_total += short
            near_total += float(near_sum)
        # Pseudo-counts of baskets, so that a rare item says little.
        per_long, per_short = np.float32(1 / (long_total + 3)), np.float32(1 / (short_total + 3))
        per_near = np.float32(1 / (near_total + 15))
        sums[first_new:count] = 0
        for slot in range(np.uint32(1), np.uint32(count)):
            sums[slot, SHARE] += own[slot, 0] * per_long
            sums[slot, STRONGEST] = max(sums[slot, STRONGEST], own[slot, 0] * per_long)
            sums[slot, RECENT] += own[slot, 1] * per_short
            sums[slot, NEARBY] += own[slot, 2] * per_near
            sums[slot, PRESENCE] += own[slot, 3] * per_long
            sums[slot, JOINT], sums[slot, BUYERS] = own[slot, 4], own[slot, 5]
            for column in range(4):
                own[slot, column] = 0
    count, familiar, own_items = _add_own(index, user, cart, slots, found, sums, count)
    return found[1:count], sums[1:count], familiar, own_items


@kernel
def _add_own(
    index: BasketIndex, user: int, cart: Codes, slots: Codes, found: Codes, sums: Floats, count: int
) -> tuple[int, float, int]:
    if user < 0:
        return count, 0.0, 0
    baskets, read, total, joint_total = index.baskets, 0, 0.0, 0.0
    entry = np.int64(index.by_user.indptr[user + 1])
    while entry > index.by_user.indptr[user] and read < _OWN_LINES:
        entry -= 1
        basket = np.int64(index.by_user.indices[entry])
        first = baskets.starts[basket]
        stop = min(baskets.starts[basket + 1], first + _OWN_LINES - read)
        read += stop - first
        weight, overlap = index.long[basket], 0
        for item in baskets.items[first:stop]:
            if slots[item] < 0:
                slots[item] = -2  # in the cart, and bought before
                overlap += 1
        total += weight
        joint_total += weight * overlap
        for item in baskets.items[first:stop]:
            if slots[item] == 0:
                slots[item], found[count] = count, item
                sums[count] = 0
                count += 1
            slot = slots[item]
            if slot > 0:
                if sums[slot, OWN_COUNT] == 0:
                    sums[slot, OWN_LATEST], sums[slot, OWN_RECENT] = weight, index.short[basket]
                sums[slot, OWN_COUNT] += weight
                sums[slot, OWN_SHARE] += weight / (stop - first)
                sums[slot, OWN_JOINT] += weight * overlap / (stop - first)
    familiar = own_items = 0
    for slot in range(1, count):
        if sums[slot, OWN_COUNT]:
            own_items += 1
            sums[slot, OWN_PRESENCE] = sums[slot, OWN_COUNT] / (total + 1)
            sums[slot, OWN_SHARE] /= total + 0.3
            sums[slot, OWN_JOINT] /= joint_total + 0.3
    for item in cart:
        familiar += slots[item] == -2
    return count, familiar / len(cart), own_items
