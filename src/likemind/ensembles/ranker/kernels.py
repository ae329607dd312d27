"""Tables over a user's own items, and over what others chose at similar moments."""

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Indices
from likemind._core.compiler import kernel
from likemind._core.simd import prefetch
from likemind._core.sparse import Sparse

# The columns of `pair_table`. A visit is a slot with any event; ages count back from the last.
PAIR_COLUMNS = (
    "visits",
    "events since last",
    "visits since last",
    "visits since first",
    "days since last",
    "days since first",
    "weight in the last 3 events",
    "weight in the last 15 events",
    "weight in the last 3 visits",
    "weight in the last 15 visits",
    "weight in the last 10 days",
    "weight in the last 40 days",
    "weight in the last 160 days",
)
VOTE_COLUMNS = (
    "next after similar histories",
    "near similar histories",
    "next after the last item",
    "soon after the last item",
    "shortly before the last item",
    "next after the item before last",
)
_PAIR_WIDTH, _VOTE_WIDTH = len(PAIR_COLUMNS), len(VOTE_COLUMNS)
_LOOK_AHEAD = 4
_ANCHORS, _MOST_MOMENTS, _REACH, _REMEMBERED = 4, 400, 5, 20


@kernel
def pair_table(history: Sparse, indptr: Indices, items: Codes, slots: Doubles) -> Floats:
    """A row of `PAIR_COLUMNS` for each entry of `history`, from the same events in order."""
    table = np.zeros((len(history.indices), _PAIR_WIDTH), np.float32)
    entry_of = np.empty(history.width, np.uint32)
    for user in range(len(indptr) - 1):
        for entry in range(history.indptr[user], history.indptr[user + 1]):
            entry_of[history.indices[entry]] = entry
        last, visit = int(np.int64(indptr[user + 1])) - 1, 0
        for event in range(last, np.int64(indptr[user]) - 1, -1):
            row, back, age = table[entry_of[items[event]]], last - event, slots[last] - slots[event]
            if back > 0 and np.floor(slots[event]) != np.floor(slots[event + 1]):
                visit += 1
            if back < 70:  # older weights are below 0.01
                row[6] += np.exp(-back / 3) * (back < 14)
                row[7] += np.exp(-back / 15)
            if row[0] == 0:
                row[1], row[2], row[4] = back, visit, age
            elif row[3] == visit:
                continue
            row[0], row[3], row[5] = row[0] + 1, visit, age
            for column, fading in enumerate((visit / 3, visit / 15, age / 10, age / 40, age / 160)):
                row[8 + column] += np.exp(-fading) if fading < 7 else 0.0
    return table


@kernel
def vote_table(
    indptr: Indices,
    items: Codes,
    users: Codes,
    known_items: Codes,
    known_users: Codes,
    item_starts: Indices,
    moments: Indices,
) -> tuple[Indices, Indices, Floats]:
    """Sparse rows of `VOTE_COLUMNS`, as in sequence-aware session kNN (Garg et al. 2019).

    A moment is another user's event on one of the query's last items. It votes for the events
    around it, the more strongly the more of the query's other recent items are among them.
    `moments` has each item's positions in the known events, oldest first.
    """
    width = len(item_starts) - 1
    item_row, user_row = known_items.reshape(1, -1), known_users.reshape(1, -1)
    recent, entry_of = np.zeros(width, np.float32), np.zeros(width, np.int64)
    starts, size = np.zeros(len(indptr), np.uint32), 0
    most = min(width, _ANCHORS * _MOST_MOMENTS * 2 * _REACH)
    # Pages that are never touched cost nothing.
    voted = np.empty(len(users) * most, np.uint32)
    table = np.empty((len(voted), _VOTE_WIDTH), np.float32)
    fading = np.exp(-np.arange(_REMEMBERED) / 4).astype(np.float32)
    # The vote is greatest for the event as far ahead of the moment as the list is of its anchor.
    timing = np.empty((_ANCHORS, _REACH + 1), np.float32)
    for back in range(_ANCHORS):
        for ahead in range(_REACH + 1):
            timing[back, ahead] = np.exp(-0.75 * abs(ahead - 1 - back) / (1 + back))
    for query in range(len(users)):
        own, first = items[indptr[query] : indptr[query + 1]][::-1][:_REMEMBERED], size
        for back in range(len(own) - 1, -1, -1):
            recent[own[back]] = fading[back]
        total = 1.0
        for back in range(min(len(own), _ANCHORS)):
            anchor = own[back]
            if recent[anchor] != fading[back]:
                continue
            found = moments[item_starts[anchor] : item_starts[anchor + 1]][-_MOST_MOMENTS:]
            share = 1 / (len(found) + 3)
            strength = fading[back] ** 2 * np.sqrt(share)
            for place in range(len(found)):
                coming = found[min(place + _LOOK_AHEAD, len(found) - 1)]
                prefetch(item_row, 0, coming, 1)
                prefetch(user_row, 0, coming, 1)
                at, user = int(np.int64(found[place])), known_users[found[place]]
                if user == users[query]:
                    continue
                low, high = max(at - _REACH, 0), min(at + _REACH, len(known_items) - 1)
                while known_users[low] != user:
                    low += 1
                while known_users[high] != user:
                    high -= 1
                likeness = 1.0
                for other in range(low, high + 1):
                    item = np.uint32(known_items[np.uint64(other)])
                    match = recent[item] * fading[np.uint64(abs(other - at))] * (item != anchor)
                    likeness += match * (4 if other < at else 2)
                weight = strength * likeness * likeness * likeness
                total += weight
                for other in range(low, high + 1):
                    item, ahead = np.uint32(known_items[np.uint64(other)]), other - at
                    if ahead == 0:
                        continue
                    if entry_of[item] <= first:
                        voted[size] = item
                        for column in range(_VOTE_WIDTH):
                            table[size, column] = 0
                        size += 1
                        entry_of[item] = size
                    row = np.uint64(entry_of[item] - 1)
                    closeness = fading[np.uint64(abs(ahead) - 1)]
                    table[row, 1] += weight * closeness
                    if ahead > 0:
                        table[row, 0] += weight * timing[back, np.uint64(ahead)]
                    if back == 0:
                        table[row, 2] += share * (ahead == 1)
                        table[row, 3 + (ahead < 0)] += share * closeness
                    elif back == 1:
                        table[row, 5] += share * ((ahead == 1) | (ahead == 2))
        for entry in range(first, size):
            table[entry, 0] /= total
            table[entry, 1] /= total
        for back in range(len(own)):
            recent[own[back]] = 0
        starts[query + 1] = size
    return starts, voted[:size], table[:size]


@kernel
def rows_at(pattern: Sparse, table: Floats, items: Codes) -> Floats:
    """Columns x queries x candidates, from a row of `table` for each entry. 0 without one."""
    found = np.zeros((table.shape[1], *items.shape), np.float32)
    entry_of = np.zeros(pattern.width, np.int64)
    for query in range(len(items)):
        for entry in range(pattern.indptr[query], pattern.indptr[query + 1]):
            entry_of[pattern.indices[entry]] = entry + 1
        for place in range(items.shape[1]):
            after = entry_of[items[query, place]]
            if after > pattern.indptr[query]:
                for column in range(table.shape[1]):
                    found[column, query, place] = table[after - 1, column]
    return found
