"""PART as its definition reads: recursive, with a row as (values, class, weight)."""

from itertools import pairwise
from math import log2, sqrt
from statistics import NormalDist

E = 1e-6


def f(x):
    return x * log2(x) if x >= E else 0.0


def information(weights):
    return f(sum(weights)) - sum(map(f, weights))


def best_of(candidates, key, floor=0.0):
    holder = None
    for candidate in candidates:
        if key(candidate) - floor > E:
            holder, floor = candidate, key(candidate)
    return holder


def meets(value, threshold, branch):
    return branch == (value if threshold is None else value - threshold >= E)


class SlowPART:
    """`sizes` holds each column's number of values, or None if it is numeric. None is missing."""

    def __init__(self, table, labels, sizes, classes, min_leaf, confidence):
        self.table, self.sizes, self.classes = table, sizes, classes
        self.min_leaf, self.confidence = min_leaf, confidence
        rows, self.rules = [(row, label, 1.0) for row, label in zip(table, labels, strict=True)], []
        while rows:
            _, conditions, weights = self.grow(rows)[1]
            self.rules.append((conditions, weights))
            left = [(row, label, weight, 1 - match(row, conditions)) for row, label, weight in rows]
            rows = [(row, label, weight * rest) for row, label, weight, rest in left if rest > E]

    def weights(self, rows):
        return [sum(w for _, label, w in rows if label == each) for each in range(self.classes)]

    def branches(self, rows, column, threshold):
        known = [row for row in rows if row[0][column] is not None]
        return [
            [row for row in known if meets(row[0][column], threshold, branch)]
            for branch in range(self.sizes[column] or 2)
        ]

    def gain(self, rows, branches):
        known = information(self.weights([row for branch in branches for row in branch]))
        return (known - sum(information(self.weights(each)) for each in branches)) / total(rows)

    def candidate(self, rows, column):
        threshold, cost = None, 0.0
        if self.sizes[column] is None:
            known = [row for row in rows if row[0][column] is not None]
            least = max(min(0.1 * total(known) / self.classes, 25), self.min_leaf)
            values = sorted({row[0][column] for row in known})
            cuts = [(a + b) / 2 for a, b in pairwise(values)]
            cuts = [c for c in cuts if min(map(total, self.branches(rows, column, c))) > least - E]
            cut = best_of(cuts, lambda cut: self.gain(rows, self.branches(rows, column, cut)))
            if cut is None or len(known) < 2 * least - E:
                return None
            seen = [row[column] for row in self.table if row[column] is not None]
            threshold, cost = max(v for v in seen if v - cut < E), log2(len(cuts)) / total(rows)
        branches = self.branches(rows, column, threshold)
        gain, sizes = self.gain(rows, branches) - cost, list(map(total, branches))
        if sum(size > self.min_leaf - E for size in sizes) < 2 or (
            threshold is not None and gain < E
        ):
            return None
        split = information([*sizes, total(rows) - sum(sizes)]) / total(rows)
        return column, threshold, gain, gain / split

    def test(self, rows):
        if total(rows) < 2 * self.min_leaf - E or total(rows) - max(self.weights(rows)) < E:
            return None
        found = [each for c in range(len(self.sizes)) if (each := self.candidate(rows, c))]
        many = [(size or 0) > 0.3 * len(self.table) - E for size in self.sizes]
        gains = [gain for column, _, gain, _ in found if all(many) or not many[column]]
        strong = [each for each in found if gains and each[2] >= sum(gains) / len(gains) - 0.001]
        return best_of(strong, lambda each: each[3])

    def error(self, n, e):
        z = NormalDist().inv_cdf(1 - self.confidence)
        if n < E:
            return 0.0
        if e < 1:
            return (1 - e) * n * (1 - self.confidence ** (1 / n)) + e * self.error(n, 1)
        if e + 0.5 >= n:
            return max(n, e)
        q = (e + 0.5) / n
        root = sqrt(q * (1 - q) / n + z * z / (4 * n * n))
        return n * (q + z * z / (2 * n) + z * root) / (1 + z * z / n)

    def leaf_error(self, rows):
        return self.error(total(rows), total(rows) - max(self.weights(rows)))

    def grow(self, rows):
        """Whether the node is a leaf, and its heaviest leaf's size, path and class weights."""
        as_leaf = True, (total(rows), [], self.weights(rows))
        if (test := self.test(rows)) is None:
            return as_leaf
        column, threshold = test[:2]
        known = self.branches(rows, column, threshold)
        shares = [total(each) / sum(map(total, known)) for each in known]
        missing = [row for row in rows if row[0][column] is None]
        branches = [
            each + [(row, label, weight * share) for row, label, weight in missing if share > E]
            for each, share in zip(known, shares, strict=True)
        ]
        waiting = [j for j, each in enumerate(branches) if total(each) > self.min_leaf - E]
        grown, is_leaf = {}, True
        while waiting and is_leaf:
            purity = {
                j: -information(self.weights(branches[j])) / total(branches[j]) for j in waiting
            }
            waiting.remove(branch := best_of(waiting, purity.get, -1e9))
            is_leaf, grown[branch] = self.grow(branches[branch])
        if is_leaf and self.leaf_error(rows) - sum(map(self.leaf_error, branches)) - 0.1 < E:
            return as_leaf
        branch = best_of(sorted(grown), lambda j: grown[j][0])
        size, path, weights = grown[branch]
        return False, (size, [(column, threshold, branch, shares[branch]), *path], weights)

    def probabilities(self, row):
        rest, scores = 1.0, [0.0] * self.classes
        for conditions, weights in self.rules:
            if rest > E and (m := match(row, conditions)) > E:
                scores = [
                    s + rest * m * w / sum(weights) for s, w in zip(scores, weights, strict=True)
                ]
                rest *= 1 - m
        return scores


def total(rows):
    return sum(weight for *_, weight in rows)


def match(row, conditions):
    product = 1.0
    for column, threshold, branch, share in conditions:
        product *= share if row[column] is None else meets(row[column], threshold, branch)
    return product
