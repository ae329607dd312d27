"""Summaries of rows that are sorted by user and item: one value for each pair."""

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices
from likemind._core.compiler import kernel
from likemind._core.sparse import Sparse


@kernel
def event_strengths(starts: Indices, events: Codes, amounts: Floats, weights: Floats) -> Floats:
    """For each run of rows, the sum over event types of weight x log2(1 + amount), from 0 up."""
    strengths = np.empty(len(starts) - 1, np.float32)
    totals = np.zeros(len(weights), np.float32)
    for pair in range(len(strengths)):
        for row in range(starts[pair], starts[pair + 1]):
            totals[events[row]] += amounts[row]
        strength = np.float32(0)
        for row in range(starts[pair], starts[pair + 1]):
            total = totals[events[row]]
            if total > 0:
                strength += weights[events[row]] * (1 if total == 1 else np.log2(1 + total))
            totals[events[row]] = 0
        strengths[pair] = strength if strength > 0 else 0
    return strengths


@kernel
def bias_sweep(
    ratings: Sparse, mean: float, item_biases: Floats, user_damping: float
) -> tuple[Floats, np.ndarray]:
    """Each user's bias given the items', and each item's summed residual given those."""
    starts, items, values, width = ratings
    user_biases = np.zeros(len(starts) - 1, np.float32)
    item_residuals = np.zeros(width, np.float64)
    for user in range(len(user_biases)):
        first, last = starts[user], starts[user + 1]
        if first == last:
            continue
        total = 0.0
        for entry in range(first, last):
            total += values[entry] - item_biases[items[entry]]
        count = float(last - first)
        user_biases[user] = (total - count * mean) / (count + user_damping)
        offset = mean + user_biases[user]
        for entry in range(first, last):
            item_residuals[items[entry]] += values[entry] - offset
    return user_biases, item_residuals
