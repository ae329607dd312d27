"""What runs when no model is named: all that the data can feed in good time, on enough of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likemind.data.dataset import Dataset
from likemind.evaluation.metrics import Metric
from likemind.models import registry

MOST_ROWS, MOST_TEST_USERS = 10_000_000, 20_000
TOO_SLOW = "Slow on data of this size, and so run only when named (-m)."
# What one model may cost over all folds, in seconds of one core. Large data earns more.
_ALLOWANCE, _ALLOWANCE_PER_MILLION_ROWS = 60, 2


class Size(NamedTuple):
    """What the models' costs grow with. All are in millions."""

    rows: float
    pairs: float
    ratings: float
    users: float
    items: float
    dense: float  # rows of the matrix that ease would invert
    item_meetings: float  # pairs of items within one user's history
    user_meetings: float  # pairs of one item's users
    judged_meetings: float  # those of them whose first user is judged
    cells: float  # judged users x items

    @staticmethod
    def of(data: Dataset) -> "Size":
        users, items = data.shape
        judged = min(users, MOST_TEST_USERS)
        user_meetings = np.square(data.popularity, dtype=np.float64).sum()
        counts = (
            len(data),
            len(data.history.data),
            len(data.ratings.data),
            users,
            items,
            min(users, int(np.count_nonzero(data.popularity > 2))),
            np.square(data.history.lengths(), dtype=np.float64).sum(),
            user_meetings,
            user_meetings * judged / users,
            judged * items,
        )
        return Size(*(float(count) / 1e6 for count in counts))


def _regressing(size: Size, whole: float) -> float:
    """`whole` is for one dense matrix. Past 20,000 rows, ease and slim solve groups instead."""
    return whole if size.dense <= 0.02 else size.items * (200 + 70 * size.pairs)


# Rough seconds of one core for a fold, fitted to timings. They follow from the data's shape alone,
# so the line-up is the same on every machine.
_COSTS: dict[str, Callable[[Size], float]] = {
    "user-knn": lambda size: size.judged_meetings / 500,
    "item-knn": lambda size: size.item_meetings / 400,
    "content": lambda size: size.ratings / 2 + 1000 * size.items**2 * (4 if size.ratings else 1),
    "demographic": lambda size: size.pairs + (4000 * size.items**2 if size.ratings else 0),
    "frequentist": lambda size: 2.2 * size.pairs + size.cells / 400,
    "recurrent": lambda size: 2 * size.rows + size.cells / 200,
    "upe": lambda size: size.user_meetings / 500,
    "upe2": lambda size: size.user_meetings / 800 + size.rows / 2,
    "segment": lambda size: size.pairs / 4,
    "profile-rerank": lambda size: size.item_meetings / 400 + size.rows / 2 + size.cells / 200,
    "mf": lambda size: size.ratings / 4 + size.cells / 600,
    "bayesian-fm": lambda size: 6 * size.ratings + 50 * (size.users + size.items),
    "ials": lambda size: size.pairs / 2 + 5 * (size.users + size.items) + size.cells / 600,
    "ease": lambda size: (
        size.item_meetings / 400 + size.cells / 200 + _regressing(size, 6e6 * size.dense**3)
    ),
    "rp3beta": lambda size: size.item_meetings / 400,
    "slim": lambda size: size.item_meetings / 150 + _regressing(size, 50 * size.items),
    "bpr": lambda size: 4 * size.pairs + size.cells / 600,
}


def estimated_seconds(name: str, size: Size) -> float:
    """What one fold costs this model on one core, or 0 for one that is not in the line-up."""
    return _COSTS[name](size) if name in _COSTS else 0.0


def default_lineup(
    data: Dataset, metrics: Sequence[Metric], folds: int, repeats: bool = True
) -> tuple[list[str], dict[str, str]]:
    """The names of the models to run, and why each other one is left out."""
    size = Size.of(data)
    allowance = max(_ALLOWANCE, _ALLOWANCE_PER_MILLION_ROWS * size.rows)
    chosen, left_out = [], {}
    for name, cost in _COSTS.items():
        model = registry.model(name)
        if not model.predicts_ratings and not any(metric.k for metric in metrics):
            left_out[name] = "No metric of lists was asked for."
        elif needs := model.unmet_needs(data):
            left_out[name] = f"The data has no {needs[0].name}."
        elif name == "recurrent" and not repeats:
            left_out[name] = "Repeats are not judged (--repeats)."
        elif cost(size) * folds > allowance:
            left_out[name] = TOO_SLOW
        else:
            chosen.append(name)
    return chosen, left_out


def sample_of_users(data: Dataset, rows: int, seed: int) -> Dataset:
    """Random users with all that they did, which makes about `rows` rows, or else all the data."""
    sizes = np.diff(data.user_starts)
    active = np.flatnonzero(sizes)
    count = max(round(len(active) * rows / len(data)), 1)
    if count >= len(active):
        return data
    chosen = np.zeros(len(sizes), np.bool_)
    chosen[np.random.default_rng(seed).permutation(active)[:count]] = True
    # A table of users would otherwise keep the others in.
    users = replace(data.users, listed=data.users.listed & chosen)
    return Dataset.of(data, users=users).take(chosen.repeat(sizes))
