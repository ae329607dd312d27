"""The neighbourhood formulas, written slowly and obviously over dense tables with NaN gaps."""

import numpy as np


def baseline(table):
    mean, known = np.nanmean(table), ~np.isnan(table)
    users = np.zeros((len(table), 1))
    for _ in range(10):
        items = np.nansum(table - mean - users, axis=0) / (known.sum(axis=0) + 10)
        users = (np.nansum(table - mean - items, axis=1) / (known.sum(axis=1) + 15))[:, None]
    return mean + users + items


def centred(table, name, overlap, bases):
    if name == "adjusted-cosine":
        return table - np.nanmean(table, axis=0)
    if name == "centered-cosine" or (name, overlap) == ("pearson", "all"):
        return table - np.nanmean(table, axis=1, keepdims=True)
    return table - bases if name == "pearson-baseline" else table


def similarity(x, y, name, overlap, shrinkage=0, min_overlap=1):
    shared = ~np.isnan(x) & ~np.isnan(y)
    count = shared.sum()
    if count < min_overlap or (count == 0 and overlap == "common"):
        return 0
    either = (~np.isnan(x) | ~np.isnan(y)).sum()
    x, y = (x[shared], y[shared]) if overlap == "common" else (np.nan_to_num(x), np.nan_to_num(y))
    if (name, overlap) == ("pearson", "common"):
        x, y = x - x.mean(), y - y.mean()
    distances = {
        "msd": np.mean((x - y) ** 2),
        "rmse": np.sqrt(np.mean((x - y) ** 2)),
        "euclidean": np.linalg.norm(x - y),
        "manhattan": np.abs(x - y).sum(),
        "mae": np.abs(x - y).mean(),
    }
    if name in distances:
        value = 1 / (1 + distances[name])
    elif name == "jaccard":
        value = count / either
    else:
        norms = np.linalg.norm(x) * np.linalg.norm(y)
        value = x @ y / norms if norms > 1e-9 else 0
    evidence = max(count - (name == "pearson-baseline"), 0)
    return value * evidence / (evidence + shrinkage) if shrinkage else value


def similarities(table, name, overlap, bases=None, **terms):
    """Between the rows of `table`, with 0 on the diagonal and in place of negative values."""
    rows = centred(table, name, overlap, bases)
    matrix = np.array([[similarity(x, y, name, overlap, **terms) for y in rows] for x in rows])
    np.fill_diagonal(matrix, 0)
    return np.where(matrix > 1e-6, matrix, 0)


def nearest(weights, k):
    kept = np.zeros_like(weights)
    best = np.argsort(-weights, kind="stable")[:k]
    kept[best] = weights[best]
    return kept


def estimates(table, weights, bases, k, neighbours, estimator):
    """Each cell from the rows most like its own; NaN where it has no neighbours."""
    base = {
        "baseline": bases,
        "centered": np.nanmean(table, axis=1, keepdims=True) + np.zeros_like(table),
    }.get(estimator, np.zeros_like(table))
    result = np.full_like(table, np.nan)
    for row, column in np.ndindex(table.shape):
        rated = ~np.isnan(table[:, column])
        if neighbours == "global":
            chosen = nearest(weights[row], k) * rated
        else:
            chosen = nearest(weights[row] * rated, k)
        if chosen.any():
            offsets = np.nan_to_num(table[:, column] - base[:, column])
            counted = chosen > 0 if estimator == "mean" else chosen
            result[row, column] = base[row, column] + np.average(offsets, weights=counted)
    return result
