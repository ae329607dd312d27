"""Three ways to share rows among centres. Each alternates between centres and memberships.

With d(k) a row's distance from centre k, summed over the balanced blocks, its membership is
k-means: 1 for the nearest centre
c-means: in proportion to d(k) ^ (-1 / (fuzziness - 1))    (Bezdek 1981)
em:      in proportion to share(k) * exp(-d(k) / dispersion)

EM fits Gaussians, or Laplace distributions under an absolute measure, with one dispersion for all
clusters. A dispersion for each would let one cluster of near-empty rows swallow the others.

All start from k-means++ (Arthur and Vassilvitskii 2007) in the leading singular directions. On the
sparse rows themselves, which share too little, every row would join the shortest seed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from likemind._core.arrays import Floats, Mask, Positions
from likemind._core.pool import serial_blas
from likemind._core.progress import steps
from likemind.neighbours.clustering.kernels import times_table
from likemind.neighbours.clustering.measures import ABSOLUTE, Block

Method = Literal["k-means", "c-means", "em"]

_SETTLED = 0.002  # the share of membership that may still move when the iterations stop
_TINY = np.float32(1e-6)  # balanced distances are about 1
# The usual fuzziness of 2 melts all centres into one on wide data. By default it is set so that
# a typical row belongs this many times more to its nearest centre than to the next.
_TYPICAL_PREFERENCE, _MOST_FUZZINESS = 10.0, 2.0
_MOST_DIRECTIONS, _POWER_STEPS = 32, 2
_SAMPLE, _TRIALS = 4096, 8


@dataclass(frozen=True, eq=False)
class Centres:
    """Fitted centres, which give memberships to any row."""

    method: Method
    tables: tuple[Floats, ...]  # for each block, columns x clusters
    balance: tuple[float, ...]  # each block's weight, which gives all the same mean distance
    shares: Floats
    softness: float  # c-means: the fuzziness; em: the dispersion

    def distances(self, blocks: Sequence[Block]) -> Floats:
        total = np.zeros((blocks[0].vectors.height, len(self.shares)), np.float32)
        for block, table, weight in zip(blocks, self.tables, self.balance, strict=True):
            total += weight * block.distances(table)
        return total

    def memberships(self, distances: Floats, known: Mask) -> Floats:
        """Rows x clusters. A row of which nothing is known has each cluster's share."""
        if self.method == "k-means":
            memberships = _one_hot(distances.argmin(axis=1), len(self.shares))
        else:
            if self.method == "c-means":
                logs = np.log(np.maximum(distances, _TINY)) / np.float32(1 - self.softness)
            else:
                logs = np.log(self.shares + _TINY) - distances / np.float32(self.softness)
            logs -= logs.max(axis=1, keepdims=True)
            # The floor keeps out denormal numbers, which are slow.
            memberships = np.exp(np.maximum(logs, -30))
            memberships /= memberships.sum(axis=1, keepdims=True)
        memberships[~known] = self.shares
        return memberships

    def keep(self, clusters: Positions) -> "Centres":
        tables = tuple(np.ascontiguousarray(table[:, clusters]) for table in self.tables)
        shares = self.shares[clusters] + _TINY
        return replace(self, tables=tables, shares=shares / shares.sum())


def known_rows(blocks: Sequence[Block]) -> Mask:
    known: Mask = np.logical_or.reduce([block.present for block in blocks])
    return known


def find_centres(
    blocks: Sequence[Block],
    count: int,
    method: Method = "k-means",
    fuzziness: float | None = None,
    iterations: int = 30,
    seed: int = 0,
) -> tuple[Centres, Floats]:
    """At most `count` centres, largest first and none without members, and the memberships."""
    known = known_rows(blocks)
    balance = tuple(1 / spread if spread > _TINY else 1.0 for spread in map(Block.spread, blocks))
    with serial_blas():
        labels = first_labels(blocks, balance, known, count, seed)
    memberships = _one_hot(labels, int(labels[known].max()) + 1)
    softness, row_weights = 1.0, (known / known.sum()).astype(np.float32)
    for step in steps("Clustering", iterations):
        weights = memberships**softness if method == "c-means" else memberships
        tables = tuple(block.centres(weights) for block in blocks)
        shares = np.einsum("r,rk->k", row_weights, memberships)
        centres = Centres(method, tables, balance, shares, softness)
        distances = centres.distances(blocks)
        if method == "em":
            softness = _dispersion(blocks, distances, memberships)
        elif method == "c-means" and step == 0:
            softness = fuzziness or _fitting_fuzziness(distances[known])
        centres = replace(centres, softness=softness)
        before, memberships = memberships, centres.memberships(distances, known)
        sizes = np.bincount(memberships.argmax(axis=1)[known], minlength=len(shares))
        _restart_empty(np.flatnonzero(sizes == 0), memberships, distances)
        before -= memberships
        if np.einsum("r,rk->", row_weights, np.abs(before, out=before)) < 2 * _SETTLED:
            break
    kept = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    centres = centres.keep(kept)
    return centres, centres.memberships(distances.take(kept, axis=1), known)


def _one_hot(labels: Positions, count: int) -> Floats:
    return np.equal.outer(labels, np.arange(count)).astype(np.float32)


def _restart_empty(empty: Positions, memberships: Floats, distances: Floats) -> None:
    """Start each empty cluster again from one of the rows that fit their own the worst."""
    if len(empty):
        misfit = distances.min(axis=1)
        worst = np.argsort(-misfit, kind="stable")[: len(empty)]
        worst = worst[misfit[worst] > 1e-4]
        memberships[worst] = _one_hot(empty[: len(worst)], memberships.shape[1])


def _dispersion(blocks: Sequence[Block], distances: Floats, memberships: Floats) -> float:
    """Its estimate counts stored values only: the zeros of sparse rows are not measurements."""
    total = float(np.einsum("rk,rk->r", distances, memberships).sum(dtype=np.float64))
    per_value = total / sum(len(block.vectors.data) for block in blocks)
    return max(per_value if blocks[0].measure in ABSOLUTE else 2 * per_value, float(_TINY))


def _fitting_fuzziness(distances: Floats) -> float:
    if distances.shape[1] == 1:
        return _MOST_FUZZINESS
    nearest, second = np.maximum(np.partition(distances, 1, axis=1)[:, :2], _TINY).T
    gap = float(np.median(np.log(second / nearest)))
    return float(np.clip(1 + gap / np.log(_TYPICAL_PREFERENCE), 1.0001, _MOST_FUZZINESS))


def first_labels(
    blocks: Sequence[Block], balance: Sequence[float], known: Mask, count: int, seed: int
) -> Positions:
    """A cluster for each row. There are fewer than `count` if the known rows differ too little."""
    random = np.random.default_rng(seed)
    points = _leading_coordinates(blocks, balance, min(count + 2, _MOST_DIRECTIONS), random)
    points -= points[known].mean(axis=0)
    sample = points[random.permutation(np.flatnonzero(known))[: max(_SAMPLE, 4 * count)]]
    seeds = _k_means_plus_plus(sample.astype(np.float64), count, random).astype(np.float32)
    labels: Positions = ((seeds**2).sum(axis=1) - 2 * points @ seeds.T).argmin(axis=1)
    return labels


def _leading_coordinates(
    blocks: Sequence[Block], balance: Sequence[float], count: int, random: np.random.Generator
) -> Floats:
    """By subspace iteration (Halko, Martinsson and Tropp 2011)."""
    matrices = [block.as_euclidean() for block in blocks]
    transposes = [
        block.by_column if block.complete else matrix.transposed()
        for block, matrix in zip(blocks, matrices, strict=True)
    ]
    scales = np.sqrt(balance, dtype=np.float32)
    points = random.standard_normal((matrices[0].height, count), np.float32)
    for _ in range(_POWER_STEPS + 1):
        axes = [
            scale * times_table(by_column, points)
            for scale, by_column in zip(scales, transposes, strict=True)
        ]
        whole = np.concatenate(axes, dtype=np.float64)
        sizes, rotation = np.linalg.eigh(whole.T @ whole)
        rotation /= np.sqrt(np.where(sizes > 1e-12 * sizes[-1], sizes, np.inf))
        points = np.sum(
            [
                scale * times_table(matrix, part @ rotation)
                for scale, matrix, part in zip(scales, matrices, axes, strict=True)
            ],
            axis=0,
        )
    return points


def _k_means_plus_plus(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Each next seed is the best of a few, drawn by their squared distance from the others."""
    lengths = (points**2).sum(axis=1)
    chosen = [0]
    nearest = ((points - points[0]) ** 2).sum(axis=1)
    while len(chosen) < count and nearest.max() > 1e-9 * lengths.max() + 1e-12:
        trials = random.choice(len(points), _TRIALS, p=nearest / nearest.sum())
        distances = lengths[trials, None] + lengths - 2 * points[trials] @ points.T
        outcomes = distances.clip(0, nearest)
        best = outcomes.sum(axis=1).argmin()
        chosen.append(trials[best])
        nearest = outcomes[best]
    return points[chosen]
