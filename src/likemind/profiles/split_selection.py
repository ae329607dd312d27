"""Choosing the test at a node of a decision tree, by gain ratio (Quinlan 1993).

Weights within EPSILON of each other count as equal, and of equals the earliest wins.
"""

from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Indices, Mask
from likemind._core.compiler import inline

EPSILON = 1e-6
NUMERIC = -1
# These three, like EPSILON, are the values of C4.5 and of Weka, whose rules PART reproduces.
_SMALLEST_GAP = 1e-5
_LARGEST_LEAST_SIDE = 25.0
_GAIN_ALLOWANCE = 1e-3


class Examples(NamedTuple):
    """The whole training table."""

    values: Doubles  # columns x rows: a number, a nominal value's code, or NaN
    ascending: Doubles  # each column's values in order, with NaN last
    value_counts: Codes  # by column: how many nominal values are declared, or NUMERIC
    averaged: Mask  # by column: whether its gain counts towards the average
    classes: Indices
    class_count: int
    min_leaf: float
    is_plain: bool  # two classes and no missing value, so that every row weighs 1
    whole_terms: Doubles  # x log2 x for x = 0, 1, 2 and so on up to the number of rows


class Subset(NamedTuple):
    """The rows at a node."""

    rows: Indices
    weights: Doubles
    order: Indices  # for each numeric column, the rows by rising value, with NaN last


@inline
def _term(weight: float, whole_terms: Doubles) -> float:
    # Weights stay whole unless values are missing, and a look-up is far cheaper than a logarithm.
    whole = np.int64(weight)
    if whole == weight:
        return float(whole_terms[np.uint64(whole)])
    return float(weight * np.log2(weight)) if weight >= EPSILON else 0.0


@inline
def information(weights: Doubles, whole_terms: Doubles) -> float:
    """The entropy of the weights, times their sum."""
    total = terms = 0.0
    for place in range(len(weights)):
        total += weights[place]
        terms += _term(weights[place], whole_terms)
    return _term(total, whole_terms) - terms


@inline
def branch_of(value: float, value_count: int, threshold: float) -> int:
    """The branch that a known value takes."""
    return int(value - threshold >= EPSILON) if value_count == NUMERIC else int(value)


@inline
def branch_weights(examples: Examples, subset: Subset, column: int, threshold: float) -> Doubles:
    """Branches x classes, and a last row for the rows whose value is missing."""
    values, classes = examples.values[column], examples.classes
    rows, weights, value_count = subset.rows, subset.weights, examples.value_counts[column]
    branch_count = 2 if value_count == NUMERIC else value_count
    table = np.zeros((branch_count + 1, examples.class_count))
    for place in range(len(rows)):
        value = values[rows[place]]
        branch = branch_count if np.isnan(value) else branch_of(value, value_count, threshold)
        table[np.uint64(branch), classes[rows[place]]] += weights[place]
    return table


@inline
def _nominal_test(examples: Examples, table: Doubles, totals: Doubles) -> tuple[float, float]:
    """The gain and the split information, both times the node's weight. NaN if no candidate."""
    whole_terms, weight = examples.whole_terms, totals.sum()
    missing, known = table[-1].sum(), totals.copy()
    for label in range(len(known)):
        known[label] -= table[-1, label]
    gain = information(known, whole_terms)
    split = _term(weight, whole_terms) - _term(missing, whole_terms)
    large_branches = 0
    for branch in range(len(table) - 1):
        branch_weight = table[branch].sum()
        gain -= information(table[branch], whole_terms)
        split -= _term(branch_weight, whole_terms)
        large_branches += examples.min_leaf - branch_weight < EPSILON
    if large_branches < 2:
        return np.nan, 0.0
    return (gain if abs(gain * (weight - missing) / weight) >= EPSILON else 0.0), split


@inline
def _best_cut(
    examples: Examples,
    values: Doubles,
    order: Indices,
    row_weights: Doubles,
    known: Doubles,
    least: float,
    margin: float,
) -> tuple[int, int, float, float]:
    """The count of valid cuts, and the best one's place in `order` (or 0), gain and left weight."""
    classes, whole_terms, known_weight = examples.classes, examples.whole_terms, known.sum()
    before, left = information(known, whole_terms), np.zeros(len(known))
    cuts, best, best_gain, best_left = 0, 0, 0.0, 0.0
    left_weight, previous = 0.0, np.inf
    for place in range(len(order)):
        row = order[place]
        value = values[row]
        if previous + _SMALLEST_GAP < value and least - left_weight < EPSILON:
            right_weight = known_weight - left_weight
            if least - right_weight >= EPSILON:
                break
            cuts += 1
            gain = before - _term(left_weight, whole_terms) - _term(right_weight, whole_terms)
            for label in range(len(left)):
                gain += _term(left[label], whole_terms)
                gain += _term(known[label] - left[label], whole_terms)
            if gain - best_gain > margin and gain * known_weight >= margin:
                best, best_gain, best_left = place, gain, left_weight
        left[classes[row]] += row_weights[row]
        left_weight += row_weights[row]
        previous = value
    return cuts, best, best_gain, best_left


@inline
def _best_plain_cut(
    examples: Examples, values: Doubles, order: Indices, known: Doubles, least: float, margin: float
) -> tuple[int, int, float, float]:
    """`_best_cut` for two classes and no missing value. It makes such a fit 1.7x as fast."""
    classes, terms = examples.classes, examples.whole_terms
    before = information(known, terms)
    count, ones, fewest = np.uint64(len(order)), np.uint64(known[1]), int(least - EPSILON) + 1
    cuts, best, best_gain = 0, 0, 0.0
    left_ones, previous = np.uint64(0), values[order[fewest - 1]]
    for place in range(fewest):
        left_ones += classes[order[place]]
    for left in range(np.uint64(fewest), np.uint64(len(order) - fewest + 1)):
        row = order[left]
        if previous + _SMALLEST_GAP < values[row]:
            cuts, right, right_ones = cuts + 1, count - left, ones - left_ones
            gain = before - terms[left] + terms[left_ones] + terms[left - left_ones]
            gain += terms[right_ones] + terms[right - right_ones] - terms[right]
            if gain - best_gain > margin:
                best, best_gain = int(np.int64(left)), gain
        left_ones += classes[row]
        previous = values[row]
    return cuts, best, best_gain, float(best)


@inline
def _numeric_test(
    examples: Examples, values: Doubles, order: Indices, row_weights: Doubles, totals: Doubles
) -> tuple[float, float, float]:
    """The best cut's gain and split information, as in `_nominal_test`, and its threshold."""
    classes, whole_terms, weight = examples.classes, examples.whole_terms, totals.sum()
    known, count = totals.copy(), len(order)
    while count > 0 and np.isnan(values[order[count - 1]]):
        count -= 1
        known[classes[order[count]]] -= row_weights[order[count]]
    known_weight = known.sum()
    least = 0.1 * known_weight / len(totals)
    if least - examples.min_leaf < EPSILON:
        least = examples.min_leaf
    elif least - _LARGEST_LEAST_SIDE > EPSILON:
        least = _LARGEST_LEAST_SIDE
    if 2 * least - count > EPSILON:
        return np.nan, 0.0, 0.0

    margin = EPSILON * weight
    if examples.is_plain:
        found = _best_plain_cut(examples, values, order, known, least, margin)
    else:
        found = _best_cut(examples, values, order[:count], row_weights, known, least, margin)
    cuts, best, best_gain, best_left = found
    if best == 0 or best_gain - np.log2(cuts) < margin:
        return np.nan, 0.0, 0.0

    split = _term(weight, whole_terms) - _term(weight - known_weight, whole_terms)
    split -= _term(best_left, whole_terms) + _term(known_weight - best_left, whole_terms)
    below, above = values[order[best - 1]], values[order[best]]
    middle = below / 2 + above / 2
    # Between neighbouring floats, the middle may round up.
    return best_gain - np.log2(cuts), split, middle if middle < above else below


@inline
def _value_up_to(values: Doubles, ascending: Doubles, limit: float) -> float:
    """The largest value that is not above `limit`, so that a threshold is one that occurs."""
    low, high = 0, len(ascending)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if ascending[middle] - limit < EPSILON else (low, middle)
    largest = ascending[low]
    while low > 0 and ascending[low] == largest:
        low -= 1
    if 0 < largest - ascending[low] <= EPSILON:
        largest = -np.inf
        for value in values:
            if value - limit < EPSILON and value - largest > EPSILON:
                largest = value
    return float(largest)


@inline
def is_settled(examples: Examples, class_weights: Doubles) -> bool:
    """Whether a node is too light or too pure to test."""
    weight = class_weights.sum()
    return bool(
        2 * examples.min_leaf - weight > EPSILON or weight - heaviest(class_weights) < EPSILON
    )


@inline
def heaviest(class_weights: Doubles) -> float:
    best = 0.0
    for weight in class_weights:
        if weight - best > EPSILON:
            best = weight
    return best


@inline
def choose_test(examples: Examples, subset: Subset, row_weights: Doubles) -> tuple[int, float]:
    """The column to test, or -1, and its threshold if it is numeric. `row_weights` is scratch."""
    rows, weights, classes = subset.rows, subset.weights, examples.classes
    totals = np.zeros(examples.class_count)
    for place in range(len(rows)):
        row_weights[rows[place]] = weights[place]
        totals[classes[rows[place]]] += weights[place]
    if is_settled(examples, totals):
        return -1, 0.0

    weight, width = totals.sum(), len(examples.values)
    gains, ratios, middles = np.zeros(width), np.zeros(width), np.zeros(width)
    numeric, averaged, gain_sum = 0, 0, 0.0
    for column in range(width):
        if examples.value_counts[column] == NUMERIC:
            gain, split, middles[column] = _numeric_test(
                examples, examples.values[column], subset.order[numeric], row_weights, totals
            )
            numeric += 1
        else:
            table = branch_weights(examples, subset, column, 0.0)
            gain, split = _nominal_test(examples, table, totals)
        if not np.isnan(gain):
            gains[column] = gain / weight
            ratios[column] = gain / split if abs(split) >= EPSILON else 0.0
            if examples.averaged[column]:
                averaged, gain_sum = averaged + 1, gain_sum + gains[column]

    best, best_ratio = -1, 0.0
    for column in range(width if averaged else 0):
        is_strong = gains[column] >= gain_sum / averaged - _GAIN_ALLOWANCE
        if is_strong and ratios[column] - best_ratio > EPSILON:
            best, best_ratio = column, ratios[column]
    if best < 0 or examples.value_counts[best] != NUMERIC:
        return best, 0.0
    return best, _value_up_to(examples.values[best], examples.ascending[best], middles[best])
