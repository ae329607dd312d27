"""PART (Frank and Witten 1998): one rule from a pruned partial tree, and matching rows to rules.

Columns are sorted once. A node hands its order down to its branches, so no node sorts.
"""

from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Doubles, Indices
from likemind._core.compiler import inline, kernel
from likemind.profiles.split_selection import (
    EPSILON,
    Examples,
    Subset,
    branch_of,
    branch_weights,
    choose_test,
    heaviest,
    information,
    is_settled,
)

_PRUNING_ALLOWANCE = 0.1


class Conditions(NamedTuple):
    columns: Codes
    thresholds: Doubles
    branches: Codes
    shares: Doubles  # how far a row that lacks the value meets the condition


class _Node(NamedTuple):
    column: int
    threshold: float
    class_weights: Doubles  # branches x classes, with their shares of the missing rows
    shares: Doubles
    entropies: Doubles  # infinite for a branch that is not waiting to be expanded
    sizes: Doubles  # the weight of the heaviest leaf under each expanded branch


@kernel
def _divide(
    subset: Subset, first: Doubles, second: Doubles, sides: Indices
) -> tuple[Subset, Subset]:
    """Two subsets, which give each row these weights, or leave it out for 0. `sides` is scratch."""
    rows, order = subset.rows, subset.order
    # The loops write every row to both sides and advance only where it belongs, without branching.
    # That takes a spare place at the end.
    first_rows, second_rows = np.empty(len(rows) + 1, np.uint32), np.empty(len(rows) + 1, np.uint32)
    first_weights, second_weights = np.empty(len(rows) + 1), np.empty(len(rows) + 1)
    one = two = np.uint64(0)
    for place in range(len(rows)):
        first_rows[one], first_weights[one] = rows[place], first[place]
        second_rows[two], second_weights[two] = rows[place], second[place]
        sides[rows[place]] = (first[place] > 0) + 2 * (second[place] > 0)
        one += np.uint64(first[place] > 0)
        two += np.uint64(second[place] > 0)
    height, first_count, second_count = len(order), np.int64(one), np.int64(two)
    first_order = np.empty(height * first_count + 1, np.uint32)
    second_order = np.empty(height * second_count + 1, np.uint32)
    one = two = np.uint64(0)
    for column in range(height):
        for place in range(len(rows)):
            row = order[column, place]
            side = sides[row]
            first_order[one], second_order[two] = row, row
            one += np.uint64(side & 1)
            two += np.uint64(side >> 1)
    return (
        _trimmed(first_rows, first_weights, first_order, height, first_count),
        _trimmed(second_rows, second_weights, second_order, height, second_count),
    )


@inline
def _trimmed(
    rows: Indices, weights: Doubles, order: Indices, height: int, count: np.int64
) -> Subset:
    # Copies, so that a few rows do not hold on to the memory of many.
    return Subset(rows[:count].copy(), weights[:count].copy(), order[:-1].reshape(height, count))


@inline
def _open(examples: Examples, subset: Subset, column: int, threshold: float) -> _Node:
    table = branch_weights(examples, subset, column, threshold)
    count, known_weight = len(table) - 1, table[:-1].sum()
    shares, entropies = np.zeros(count), np.zeros(count)
    for branch in range(count):
        shares[branch] = table[branch].sum() / known_weight
        for label in range(examples.class_count):
            table[branch, label] += shares[branch] * table[-1, label]
        weight = table[branch].sum()
        entropies[branch] = np.inf
        if examples.min_leaf - weight < EPSILON:
            entropies[branch] = information(table[branch], examples.whole_terms) / weight
    return _Node(column, threshold, table[:-1], shares, entropies, np.zeros(count))


@inline
def _next_branch(entropies: Doubles) -> int:
    best, lowest = -1, np.inf
    for branch in range(len(entropies)):
        if entropies[branch] < EPSILON:
            return branch
        if lowest - entropies[branch] > EPSILON:
            best, lowest = branch, entropies[branch]
    return best


@inline
def _enter(
    examples: Examples, node: _Node, subset: Subset, branch: int, sides: Indices
) -> tuple[Subset, Subset]:
    """The rows of one branch, and those that the waiting branches need."""
    values, value_count = examples.values[node.column], examples.value_counts[node.column]
    rows, weights, entropies = subset.rows, subset.weights, node.entropies
    share = node.shares[branch] if node.shares[branch] > EPSILON else 0.0
    inside, waiting = np.empty(len(rows)), np.empty(len(rows))
    for place in range(len(rows)):
        value, weight = values[rows[place]], weights[place]
        if np.isnan(value):
            inside[place], waiting[place] = weight * share, weight
        else:
            taken = branch_of(value, value_count, node.threshold)
            inside[place] = weight * (taken == branch)
            waiting[place] = weight * (entropies[taken] < np.inf)
    return _divide(subset, inside, waiting, sides)


@inline
def _upper_bound(weight: float, wrong: float, z: float) -> float:
    if wrong + 0.5 >= weight:
        return max(weight, wrong)
    rate, spread = (wrong + 0.5) / weight, z * z / weight
    root = np.sqrt(rate * (1 - rate) / weight + spread / (4 * weight))
    return float(weight * (rate + spread / 2 + z * root) / (1 + spread))


@inline
def _pessimistic_error(class_weights: Doubles, confidence: float, z: float) -> float:
    weight = class_weights.sum()
    if weight < EPSILON:
        return 0.0
    wrong = max(weight - heaviest(class_weights), 0.0)
    if wrong >= 1:
        return _upper_bound(weight, wrong, z)
    faultless = weight * (1 - confidence ** (1 / weight))
    return float((1 - wrong) * faultless + wrong * _upper_bound(weight, 1.0, z))


@inline
def _should_prune(class_weights: Doubles, confidence: float, z: float) -> bool:
    merged, error = np.zeros(class_weights.shape[1]), _PRUNING_ALLOWANCE
    for branch in range(len(class_weights)):
        error += _pessimistic_error(class_weights[branch], confidence, z)
        for label in range(len(merged)):
            merged[label] += class_weights[branch, label]
    return _pessimistic_error(merged, confidence, z) - error < EPSILON


@kernel
def next_rule(
    examples: Examples, remaining: Subset, confidence: float, z: float
) -> tuple[Conditions, Doubles, Subset]:
    """The path to the heaviest leaf of a partial tree, its class weights, and the rows it leaves.

    `z` is the standard normal quantile at 1 - `confidence`.
    """
    row_weights, sides = np.empty(len(examples.classes)), np.empty(len(examples.classes), np.uint32)
    # The nodes from the root down, with the branch that each is expanding and the rows it keeps.
    # No comprehension may stand in this function: Numba would then drop the writes to `node`.
    path: list[_Node] = []
    entered: list[int] = []
    kept: list[Subset] = []
    subset, is_new = remaining, True
    while is_new or path:
        if is_new:
            column, threshold = choose_test(examples, subset, row_weights)
            if column >= 0:
                path.append(_open(examples, subset, column, threshold))
                entered.append(-1)
                kept.append(subset)
            is_new = False
            continue
        node = path[-1]
        branch = entered[-1] = _next_branch(node.entropies)
        if branch >= 0:
            node.entropies[branch], node.sizes[branch] = np.inf, node.class_weights[branch].sum()
            is_new = not is_settled(examples, node.class_weights[branch])
            if is_new:
                subset, kept[-1] = _enter(examples, node, kept[-1], branch, sides)
        elif _should_prune(node.class_weights, confidence, z):
            path.pop(), entered.pop(), kept.pop()
        else:
            break

    depth = len(path)
    columns, branches = np.empty(depth, np.int32), np.empty(depth, np.int32)
    thresholds, shares = np.empty(depth), np.empty(depth)
    class_weights, size = np.zeros(examples.class_count), 0.0
    for level in range(depth - 1, -1, -1):
        node = path[level]
        if entered[level] >= 0:
            node.sizes[entered[level]] = size
        size, branch = heaviest(node.sizes), 0
        while node.sizes[branch] != size:
            branch += 1
        columns[level], thresholds[level] = node.column, node.threshold
        branches[level], shares[level] = branch, node.shares[branch]
        if branch != entered[level]:
            depth, class_weights = level + 1, node.class_weights[branch]
    conditions = Conditions(columns[:depth], thresholds[:depth], branches[:depth], shares[:depth])

    rows, weights = remaining.rows, remaining.weights
    left_over = np.empty(len(rows))
    for place in range(len(rows)):
        match = _match(examples.values, examples.value_counts, conditions, 0, depth, rows[place])
        left_over[place] = weights[place] * (1 - match) if 1 - match > EPSILON else 0.0
        if depth == 0:
            class_weights[examples.classes[rows[place]]] += weights[place]
    return conditions, class_weights, _divide(remaining, left_over, np.zeros(len(rows)), sides)[0]


@inline
def _match(
    values: Doubles, value_counts: Codes, conditions: Conditions, first: int, last: int, row: int
) -> float:
    columns, thresholds, branches, shares = conditions
    match = 1.0
    for place in range(first, last):
        value = values[columns[place], row]
        if np.isnan(value):
            match *= shares[place]
        elif branch_of(value, value_counts[columns[place]], thresholds[place]) != branches[place]:
            return 0.0
    return match


@kernel
def apply_rules(
    values: Doubles, value_counts: Codes, conditions: Conditions, starts: Codes, leaves: Doubles
) -> tuple[Doubles, Codes, Codes]:
    """For each row: the class probabilities, the likeliest class and the rule that counted most.

    Rule r has the conditions from `starts[r]` up to `starts[r + 1]`, and the probabilities
    `leaves[r]`.
    """
    count = values.shape[1]
    probabilities = np.zeros((count, leaves.shape[1]))
    classes, fired = np.zeros(count, np.int32), np.zeros(count, np.int32)
    for row in range(count):
        rest, strongest = 1.0, 0.0
        for rule in range(len(leaves)):
            match = _match(values, value_counts, conditions, starts[rule], starts[rule + 1], row)
            if match > EPSILON:
                for label in range(leaves.shape[1]):
                    probabilities[row, label] += rest * match * leaves[rule, label]
                if rest * match > strongest:
                    fired[row], strongest = rule, rest * match
                rest *= 1 - match
                if rest <= EPSILON:
                    break
        for label in range(leaves.shape[1]):
            if probabilities[row, label] - probabilities[row, classes[row]] > EPSILON:
                classes[row] = label
    return probabilities, classes, fired
