"""From interactions to what the tables count: rating levels, or choices."""

from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.interactions import Interactions

_MOST_LEVELS, _BINS = 21, 10
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_ITEM, _SAMPLE_USERS = 1_500_000, 50, 5000  # at least
_LARGEST_SAMPLE = 1 / 3  # of the users


class Observations(NamedTuple):
    """Users' rows, with an item, a weight and a rating level each. Choices all have level 0."""

    rows: Sparse
    levels: Codes
    context: Codes | None


def rating_levels(data: Dataset) -> Floats | None:
    """The ratings that occur or, where they are many, their means in bins of equal width."""
    if data.rows.rating is None or not data.has_ratings:
        return None
    ratings = data.rows.rating[~np.isnan(data.rows.rating)]
    distinct: Floats = np.unique(ratings)
    if len(distinct) <= _MOST_LEVELS:
        return distinct
    edges = np.linspace(distinct[0], distinct[-1], _BINS + 1)[1:-1]
    bins = np.searchsorted(edges, ratings)
    counts = np.bincount(bins)
    return (np.bincount(bins, ratings)[counts > 0] / counts[counts > 0]).astype(np.float32)


def observe(rows: Interactions, shape: tuple[int, int], levels: Floats | None) -> Observations:
    """Ratings or, without `levels`, choices."""
    return _choices(rows, shape) if levels is None else _ratings(rows, shape, levels)


def _ratings(rows: Interactions, shape: tuple[int, int], levels: Floats) -> Observations:
    """Each rated row, at its nearest level."""
    assert rows.rating is not None
    ratings = rows.rating
    if (unrated := np.isnan(ratings)).any():
        rows, ratings = rows.take(~unrated), ratings[~unrated]
    codes = np.zeros(len(rows), np.int32)
    for edge in (levels[1:] + levels[:-1]) / 2:
        codes += ratings > edge
    weights = np.ones(len(rows), np.float32)
    return Observations(
        Sparse.from_sorted(rows.user, rows.item, weights, shape), codes, rows.context
    )


def _choices(rows: Interactions, shape: tuple[int, int]) -> Observations:
    """Each pair counts once. Its rows, which may differ in context, share that."""
    sizes = np.diff(rows.pair_starts)
    if rows.context is None:
        choices = rows.pair_matrix(np.ones(len(sizes), np.float32), shape)
    else:
        weights = np.reciprocal(sizes, dtype=np.float32).repeat(sizes)
        choices = Sparse.from_sorted(rows.user, rows.item, weights, shape)
    return Observations(choices, np.zeros(len(choices.data), np.int32), rows.context)


def sample_of_users(data: Dataset, rows: Sparse, seed: int) -> Dataset | None:
    """Some of those with `rows`, and all the items. None if that would save little."""
    lengths = rows.lengths()
    users = np.random.default_rng(seed).permutation(np.flatnonzero(lengths))
    wanted = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_ITEM * rows.width)
    count = max(int(lengths[users].cumsum().searchsorted(wanted)), _SAMPLE_USERS)
    if count > len(users) * _LARGEST_SAMPLE:
        return None
    kept = np.zeros(rows.height, np.bool_)
    kept[users[:count]] = True
    own_rows = data.rows_of(np.flatnonzero(kept).astype(np.int32))
    return Dataset.of(data, rows=own_rows, users=data.users.keep(kept))
