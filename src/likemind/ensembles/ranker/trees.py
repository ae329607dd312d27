"""Boosted trees on top of a linear model, both fitted to the softmax loss of whole lists."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from likemind._core.arrays import Codes, Doubles, Floats
from likemind._core.compiler import kernel
from likemind._core.pool import map_chunks, serial_blas
from likemind._core.progress import Progress

Bytes = NDArray[np.uint8]
_LEVELS = 127  # a feature is rounded to one of these, so that a byte holds it
_BLOCK = 128  # candidates that pass through a tree together, in vector registers
_NEWTON_STEPS, _MOST_LINEAR_ROWS, _ROWS_PER_CHUNK = 5, 200_000, 4096
_MOST_CELLS = 20_000_000  # of the table that trees grow on
# Chosen on the validation rows of next-item, session and shop data.
_RIDGE, _MISSES_PER_HIT = 30.0, 8
_LEARNING_RATE, _LEAVES, _SMALLEST_LEAF, _LEAF_PENALTY = 0.11, 24, 100, 100.0
_TREES_PER_ROUND, _FEATURE_SHARE, _FEWEST_FEATURES = 2, 0.25, 8


class Examples(NamedTuple):
    """Candidates of lists with known outcomes. Those of one list lie together."""

    features: Floats  # candidates x features
    gains: Floats  # 0 for a miss
    offsets: Floats  # minus the log of the chance that the candidate was sampled
    sizes: Codes  # by list

    @staticmethod
    def joined(parts: list["Examples"]) -> "Examples":
        return Examples(*map(np.concatenate, zip(*parts, strict=True)))

    def thinned(self, share: float) -> "Examples":
        """With about this share of the lists, evenly spread."""
        if share >= 1:
            return self
        lists = np.arange(len(self.sizes)) * share % 1 < share
        rows = lists.repeat(self.sizes)
        return Examples(
            self.features[rows], self.gains[rows], self.offsets[rows], self.sizes[lists]
        )

    def hardest(self, seed: int) -> "Examples":
        """The hits, and a sample of the misses that favours those with a high offset."""
        expected = self.expected_gains(np.zeros(1, np.float32))[0]
        chances = np.where(self.gains > 0, 1, (expected * _MISSES_PER_HIT).clip(0.05, 1))
        kept = np.random.default_rng(seed).random(len(chances)) < chances
        offsets = (self.offsets[kept] - np.log(chances[kept])).astype(np.float32)
        sizes = np.add.reduceat(kept, self.sizes.cumsum() - self.sizes, dtype=np.int32)
        return Examples(self.features[kept], self.gains[kept], offsets, sizes)

    def expected_gains(self, scores: np.ndarray) -> tuple[Doubles, Doubles]:
        """Each candidate's softmax share of its list's gains, and that share as a chance."""
        starts, scores = self.sizes.cumsum() - self.sizes, scores + self.offsets
        chances = np.exp(scores - np.maximum.reduceat(scores, starts).repeat(self.sizes))
        chances /= np.add.reduceat(chances, starts).repeat(self.sizes)
        return chances * np.add.reduceat(self.gains, starts).repeat(self.sizes), chances


class Nodes(NamedTuple):
    """Trees x nodes. A parent comes before its children, and a leaf has 0 for both."""

    feature: Codes
    threshold: Bytes  # higher levels go right
    left: Bytes
    right: Bytes
    value: Floats  # less that of the root


@dataclass(frozen=True, eq=False)
class Trees:
    low: Floats
    scale: Floats  # levels for each unit of a feature
    mean: Floats  # in levels
    weights: Floats  # of the linear model, by level
    nodes: Nodes

    @staticmethod
    def fit(examples: Examples, count: int, seed: int) -> "Trees":
        low, high = examples.features.min(axis=0), examples.features.max(axis=0)
        scale = np.float32(_LEVELS) / np.maximum(high - low, np.float32(1e-3))
        levels = _levels(examples.features, low, scale)
        examples = examples._replace(features=levels, gains=examples.gains / _unit(examples.gains))
        with serial_blas():
            mean, weights = _linear(examples.thinned(_MOST_LINEAR_ROWS / len(levels)))
            examples = examples._replace(offsets=examples.offsets + levels @ weights)
        examples = examples.hardest(seed)
        examples = examples.thinned(_MOST_CELLS / examples.features.size)
        return Trees(low, scale, mean, weights, _boosted(examples, count, seed))

    def predict(self, features: Floats) -> Floats:
        """A score for each column of features x candidates."""
        levels = _levels(features, self.low[:, None], self.scale[:, None])
        return _predict(levels, self.mean, self.weights, self.nodes)

    def contributions(self, features: Floats) -> Doubles:
        """Candidates x features, as given. A split's feature gets the change of value it makes."""
        levels, nodes = _levels(features, self.low, self.scale), self.nodes
        parts: Doubles = ((levels - self.mean) * self.weights).astype(np.float64)
        rows, trees = np.indices((len(levels), len(nodes.left))).reshape(2, -1)
        at = np.zeros(len(rows), np.uint8)
        while (inner := nodes.left[trees, at] > 0).any():
            rows, trees, at = rows[inner], trees[inner], at[inner]
            feature, before = nodes.feature[trees, at], nodes.value[trees, at]
            higher = levels[rows, feature] > nodes.threshold[trees, at]
            at = np.where(higher, nodes.right[trees, at], nodes.left[trees, at])
            cells, changes = rows * parts.shape[1] + feature, nodes.value[trees, at] - before
            parts += np.bincount(cells, changes, parts.size).reshape(parts.shape)
        return parts


def _unit(gains: Floats) -> np.float32:
    return np.float32(gains[gains > 0].mean())


def _levels(features: Floats, low: Floats, scale: Floats) -> Any:
    levels = features - low
    levels *= scale
    return np.rint(levels.clip(0, _LEVELS, out=levels), out=levels).astype(np.uint8)


def _linear(examples: Examples) -> tuple[Floats, Floats]:
    """The features' means, and their weights by damped Newton steps with a ridge penalty."""
    from scipy.sparse import csr_array

    table = examples.features.astype(np.float32)
    mean: Doubles = table.mean(axis=0, dtype=np.float64)
    table -= mean.astype(np.float32)
    spread: Doubles = np.sqrt(np.einsum("ij,ij->j", table, table, dtype=np.float64) / len(table))
    table /= spread.astype(np.float32) + 1
    by_list = np.arange(len(table)), np.append(0, examples.sizes.cumsum())
    weights = np.zeros(table.shape[1], np.float32)
    totals = np.add.reduceat(examples.gains, by_list[1][:-1])

    def loss(weights: Floats, scores: Floats) -> float:
        chances = examples.expected_gains(scores)[1]
        return float(_RIDGE * weights @ weights / 2 - examples.gains @ np.log(chances + 1e-30))

    def moments(expected: Doubles, start: int, stop: int) -> Doubles:
        rows = table[start:stop] * np.sqrt(expected[start:stop])[:, None]
        return (rows.T @ rows).astype(np.float64)

    for _ in range(_NEWTON_STEPS):
        scores = table @ weights
        expected, chances = examples.expected_gains(scores)
        slope = (expected - examples.gains) @ table + _RIDGE * weights
        # The covariance within lists: the second moments, less those of each list's mean.
        means = (csr_array((chances, *by_list)) @ table).astype(np.float64)
        curvature = sum(map_chunks(partial(moments, expected), len(table), _ROWS_PER_CHUNK))
        curvature += _RIDGE * np.eye(len(weights)) - (means.T * totals) @ means
        # Full steps overshoot while the chances are still far from the outcomes.
        step = np.linalg.solve(curvature, slope).astype(np.float32)
        change = table @ step
        tried = ((weights - share * step, scores - share * change) for share in (1, 0.3, 0.1, 0.01))
        weights = min(tried, key=lambda each: loss(*each))[0]
    return mean.astype(np.float32), (weights / (spread + 1)).astype(np.float32)


def _boosted(examples: Examples, count: int, seed: int) -> Nodes:
    """Newton boosting. The trees of one round grow side by side, each on features of its own."""
    levels, random = np.asfortranarray(examples.features, np.uint8), np.random.default_rng(seed)
    kinds = np.int32, np.uint8, np.uint8, np.uint8, np.float32
    tables: list[Any] = [np.zeros((count, 2 * _LEAVES - 1), kind) for kind in kinds]
    nodes, scores = Nodes(*tables), np.zeros(len(levels), np.float32)
    width = max(round(levels.shape[1] * _FEATURE_SHARE), min(levels.shape[1], _FEWEST_FEATURES))
    with Progress("Growing trees", count) as progress:
        for first in range(0, count, _TREES_PER_ROUND):
            expected, chances = examples.expected_gains(scores)
            slopes = expected - examples.gains, expected * (1 - chances)
            shuffled = np.tile(random.permutation(levels.shape[1]), _TREES_PER_ROUND)
            features = shuffled[: width * _TREES_PER_ROUND].reshape(-1, width)
            grow = partial(_grow, levels, slopes, features, nodes, first)
            for values in map_chunks(grow, min(_TREES_PER_ROUND, count - first), 1):
                scores += values
                progress.advance()
    return nodes


def _grow(
    levels: Bytes,
    slopes: tuple[np.ndarray, np.ndarray],
    features: np.ndarray,
    nodes: Nodes,
    first: int,
    place: int,
    _: int,
) -> Floats:
    """Write the tree `first + place` into `nodes`, and give its value for each candidate."""
    # scikit-learn's estimator takes no loss over lists, and counts every feature for every tree.
    from sklearn.ensemble._hist_gradient_boosting.grower import TreeGrower

    grower = TreeGrower(
        levels,
        *slopes,
        max_leaf_nodes=_LEAVES,
        min_samples_leaf=_SMALLEST_LEAF,
        n_bins=_LEVELS + 2,  # the last is for missing values
        interaction_cst=[set(features[place].tolist())],
        l2_regularization=_LEAF_PENALTY,
        n_threads=1,  # OpenMP's threads spin on a busy machine, and their number changes sums
    )
    grower.grow()
    tree, grown, values = first + place, [grower.root], np.empty(len(levels), np.float32)
    for number, node in enumerate(grown):
        nodes.value[tree, number] = node.value * _LEARNING_RATE
        if node.is_leaf:
            values[node.sample_indices] = nodes.value[tree, number]
            continue
        nodes.feature[tree, number] = node.split_info.feature_idx
        nodes.threshold[tree, number] = node.split_info.bin_idx
        nodes.left[tree, number], nodes.right[tree, number] = len(grown), len(grown) + 1
        grown += node.left_child, node.right_child
    return values


@kernel
def _predict(levels: Bytes, mean: Floats, weights: Floats, nodes: Nodes) -> Floats:
    """Every split is applied to a whole block, which is faster than following each path."""
    features, thresholds, lefts, rights, values = nodes
    scores = np.empty(levels.shape[1], np.float32)
    block, at = np.zeros((len(levels), _BLOCK), np.uint8), np.empty(_BLOCK, np.uint8)
    for first in range(0, len(scores), _BLOCK):
        size, totals = min(_BLOCK, len(scores) - first), np.zeros(_BLOCK, np.float64)
        for feature in range(len(levels)):
            for place in range(size):
                block[feature, place] = levels[feature, np.uint64(first + place)]
            for place in range(_BLOCK):
                totals[place] += (block[feature, place] - mean[feature]) * weights[feature]
        for tree in range(len(features)):
            for place in range(_BLOCK):
                at[place] = 0
            for node in range(features.shape[1]):
                left, right, here = lefts[tree, node], rights[tree, node], np.uint8(node)
                if left:
                    row, threshold = np.uint64(features[tree, node]), thresholds[tree, node]
                    for place in range(_BLOCK):
                        child = right if block[row, place] > threshold else left
                        at[place] = child if at[place] == here else at[place]
            for place in range(size):
                totals[place] += values[tree, at[place]]
        for place in range(size):
            scores[first + place] = totals[place]
    return scores
