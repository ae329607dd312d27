"""A first partition: k-means++ (Arthur and Vassilvitskii 2007) in the leading directions.

Sparse rows share too little to be compared one with another: every row would join the shortest
seed. Their coordinates along the main directions of the data do not have that fault.
"""

from collections.abc import Sequence

import numpy as np

from likemind._core.arrays import Floats, Mask, Positions
from likemind.neighbours.clustering.kernels import times_table
from likemind.neighbours.clustering.measures import Block

_MOST_DIRECTIONS, _POWER_STEPS = 32, 2
_SAMPLE, _TRIALS = 4096, 8


def first_labels(
    blocks: Sequence[Block], balance: Sequence[float], known: Mask, count: int, seed: int
) -> Positions:
    """A cluster for each row. There are fewer than `count` if the known rows differ too little."""
    random = np.random.default_rng(seed)
    points = _leading_coordinates(blocks, balance, min(count + 2, _MOST_DIRECTIONS), random)
    points -= points[known].mean(axis=0)
    sample = points[random.permutation(np.flatnonzero(known))[: max(_SAMPLE, 4 * count)]]
    seeds = _spread_out(sample.astype(np.float64), count, random).astype(np.float32)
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
        sizes, turn = np.linalg.eigh(whole.T @ whole)
        turn /= np.sqrt(np.where(sizes > 1e-12 * sizes[-1], sizes, np.inf))
        points = np.sum(
            [
                scale * times_table(matrix, part @ turn)
                for scale, matrix, part in zip(scales, matrices, axes, strict=True)
            ],
            axis=0,
        )
    return points


def _spread_out(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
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
