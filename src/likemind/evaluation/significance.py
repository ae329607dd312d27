"""Confidence intervals and paired tests, with the user as the unit.

A metric is a ratio of sums over users, averaged over folds. To first order, its error is the sum
of one term for each user: their influence (the delta method). For a plain mean over one fold,
this gives exactly Student's interval and the paired t-test.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from likemind._core.arrays import Codes, Doubles
from likemind.evaluation.evaluate import Measurement
from likemind.evaluation.metrics import Metric

LEVEL = 0.05
FEWEST_USERS = 30  # the usual rule of thumb for trusting a t-test on skewed values


class Pooled(NamedTuple):
    """A metric over all folds. The arrays have an entry for each user."""

    value: float  # the mean over folds
    totals: Doubles
    weights: Doubles
    influence: Doubles


class Estimate(NamedTuple):
    """A figure, its 95% interval, and the two-sided p-value for its being 0."""

    value: float
    low: float
    high: float
    p_value: float


def pool(metric: Metric, folds: Sequence[tuple[Codes, Measurement]], user_count: int) -> Pooled:
    """Join the folds, each of which comes with its users. Those without a value are left out."""
    measured = [(users, part) for users, part in folds if not np.isnan(part.value)]
    totals, weights, influence = np.zeros((3, user_count))
    for users, part in measured:
        if part.totals is not None and part.weights is not None:
            weight = part.weights.sum()
            errors = (part.totals - part.weights * part.totals.sum() / weight) / weight
            slope = 0.5 / part.value if metric.root and part.value else 1.0
            influence[users] += errors * slope / len(measured)
            totals[users] += part.totals
            weights[users] += part.weights
    value = float(np.mean([part.value for _, part in measured])) if measured else np.nan
    return Pooled(value, totals, weights, influence)


def interval(pooled: Pooled) -> Estimate:
    return _estimate(pooled.value, pooled.influence, int(np.count_nonzero(pooled.weights)))


def paired_test(first: Pooled, second: Pooled) -> Estimate:
    """`first` less `second`."""
    users = int(np.count_nonzero(first.weights + second.weights))
    return _estimate(first.value - second.value, first.influence - second.influence, users)


def adjusted_p_values(models: Sequence[Pooled]) -> Doubles:
    """The p-value of each model against the first, with Holm's correction over all pairs.

    Any model could have come first, so every pair counts as a test that was made.
    """
    users = np.count_nonzero(sum(each.weights for each in models))
    influence = np.array([each.influence for each in models])
    values, products = np.array([each.value for each in models]), influence @ influence.T
    one, other = np.triu_indices(len(models), 1)
    squares = (products[one, one] + products[other, other] - 2 * products[one, other]).clip(0)
    p_values = _p_values(values[one] - values[other], squares, int(users))
    return np.asarray(holm(p_values if users >= FEWEST_USERS else p_values * np.nan)[one == 0])


def holm(p_values: Sequence[float] | Doubles) -> Doubles:
    """Holm's step-down correction. A NaN is no test, and stays NaN."""
    given = np.array(p_values, np.float64)
    order = np.argsort(given)[: np.count_nonzero(~np.isnan(given))]
    given[order] = np.maximum.accumulate(given[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return given


def _p_values(gaps: Any, squares: Any, users: int) -> Any:
    """Two-sided, from each gap's sum of squared influences."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = np.abs(gaps) / np.sqrt(squares * users / (users - 1))
    return np.where(gaps == 0, 1.0, 2 * stdtr(users - 1, -statistics))


def _estimate(value: float, influence: Doubles, users: int) -> Estimate:
    if users < 2:
        return Estimate(value, np.nan, np.nan, np.nan)
    squares = np.square(influence).sum()
    margin = float(np.sqrt(squares * users / (users - 1)) * stdtrit(users - 1, 1 - LEVEL / 2))
    return Estimate(value, value - margin, value + margin, float(_p_values(value, squares, users)))
