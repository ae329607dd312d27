"""Choosing the k nearest neighbours, and summing their ratings."""

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices
from likemind._core.compiler import kernel
from likemind._core.sparse import Sparse
from likemind.kernels.lists.thresholds import cut_at


def strongest(rows: Sparse, k: int) -> Sparse:
    """The k largest positive entries of each row, in their order. Ties go to the lower column."""
    return Sparse(*strongest_entries(rows, min(k, rows.width)), rows.width)


@kernel
def strongest_entries(rows: Sparse, k: int) -> tuple[Indices, Indices, Floats]:
    starts, columns, values, width = rows
    bits = values.view(np.int32)
    capacity = min(len(values), (len(starts) - 1) * k)
    out_starts = np.zeros(len(starts), np.uint32)
    out_columns, out_values = np.empty(capacity, np.uint32), np.empty(capacity, np.float32)
    kept = 0
    for row in range(len(starts) - 1):
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        cut, ties = cut_at(bits, first, last, k)
        # Rows are not always in column order, so the last column to win a tie is bisected too.
        low, last_winner = -1, width - 1 if ties else -1
        while last_winner - low > 1:
            middle, winners = (low + last_winner) // 2, np.int32(0)
            for entry in range(first, last):
                wins = (bits[entry] == cut) & (columns[entry] <= np.uint32(middle))
                winners = np.int32(winners + wins)
            low, last_winner = (low, middle) if winners >= ties else (middle, last_winner)
        for entry in range(first, last):
            if bits[entry] > cut or (bits[entry] == cut and columns[entry] <= last_winner):
                out_columns[kept], out_values[kept] = columns[entry], values[entry]
                kept += 1
        out_starts[row + 1] = kept
    return out_starts, out_columns[:kept], out_values[:kept]


@kernel
def neighbour_sums(
    similarities: Sparse,
    rows: Codes,
    asked: Sparse,
    ratings: Sparse,
    k: int,
    weighted: bool,
    out: Floats,
) -> None:
    """For each entry (target, other) of `asked`, sum over the target's k most similar
    neighbours among those in row `other` of `ratings`.

    `rows` gives each target's row of `similarities`. A row of `out` becomes the weighted sum of
    the ratings, the sum of the weights and the number of neighbours.
    """
    similarity_starts, neighbours, similarity_values, width = similarities
    asked_starts, others, _, _ = asked
    rating_starts, raters, rating_values, _ = ratings
    line, weights = np.zeros(width, np.float32), np.empty(width, np.float32)
    bits = weights.view(np.int32)
    for target in range(len(rows)):
        begin, end = similarity_starts[rows[target]], similarity_starts[rows[target] + 1]
        for entry in range(begin, end):
            line[neighbours[entry]] = similarity_values[entry]
        for pair in range(asked_starts[target], asked_starts[target + 1]):
            first = np.uint64(rating_starts[others[pair]])
            length = np.uint64(rating_starts[others[pair] + 1]) - first
            for place in range(length):
                weights[place] = line[raters[first + place]]
            cut, ties = cut_at(bits, np.uint64(0), length, k)
            total, weight_sum, count = np.float32(0), np.float32(0), np.int32(0)
            for place in range(length):
                weight = weights[place] if weighted else np.float32(1)
                weight = weight if bits[place] > cut else np.float32(0)
                total += weight * rating_values[first + place]
                weight_sum += weight
                count = np.int32(count + (bits[place] > cut))
            for place in range(length):
                if ties == 0:
                    break
                if bits[place] == cut:
                    weight = weights[place] if weighted else np.float32(1)
                    total += weight * rating_values[first + place]
                    weight_sum += weight
                    count, ties = np.int32(count + 1), ties - 1
            out[pair, 0], out[pair, 1], out[pair, 2] = total, weight_sum, count
        if np.int64(end - begin) * 16 > width:
            for neighbour in range(width):
                line[neighbour] = 0
        else:
            for entry in range(begin, end):
                line[neighbours[entry]] = 0
