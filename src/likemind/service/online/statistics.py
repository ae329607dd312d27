"""Tests and intervals that hold however often one looks. Each takes any leading dimensions.

They mix the likelihood ratio over a prior on the effect. With no effect that mixture is a
martingale, so the chance that it ever reaches 1 / alpha is at most alpha (Ville's inequality).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import gammaln, xlogy

from likemind._core.arrays import Doubles, Mask

ALPHA = 0.05
SMALLEST_EFFECT = 0.05  # that the estimate of traffic plans for
FEWEST_USERS = 30  # in a variant, before its mean is taken to be normal
_MISMATCH_ALPHA = 0.001  # a false alarm would withhold a true verdict
# The priors set only where a test is most sensitive: here for lifts of about 5% to 50%.
_PRIOR_LIFT = 0.2  # the standard deviation of the relative difference
_PRIOR_VOTES = 24  # a beta prior of this weight gives a preference that same deviation
_PRIOR_USERS = 200
_POWER = 0.84  # the normal quantile of 80%


class Comparison(NamedTuple):
    means: Doubles  # for each variant, capped and adjusted
    beats: Mask  # whether the variant of the row is shown to beat that of the column
    errors: Doubles  # the standard error of each difference, over the mean of all users
    lift: Doubles  # over the first variant
    low: Doubles
    high: Doubles


def capped(values: Doubles, users: Doubles) -> Doubles:
    """Winsorise: of m users above zero, the top sqrt(m) / 2 get the value of the next.

    Their share shrinks as users arrive, and so does the bias.
    """
    order = np.argsort(-values)
    above = np.cumsum(users[..., order] * (values[order] > 0), axis=-1)
    first = np.argmax(above > np.ceil(np.sqrt(above[..., -1:]) / 2), axis=-1)
    capped: Doubles = np.maximum(np.minimum(values, values[order][first][..., None]), 0.0)
    return capped


def boundary(error: Any, alpha: float) -> Any:
    """How many standard errors a difference must reach, under a normal prior."""
    information = (_PRIOR_LIFT / error) ** 2
    return np.sqrt((1 + 1 / information) * (np.log1p(information) - 2 * math.log(alpha)))


def pair_alpha(variants: int) -> float:
    """Bonferroni's correction over all pairs."""
    return ALPHA / math.comb(variants, 2)


@np.errstate(all="ignore")  # too few users give NaN, which decides nothing
def compare(outcome: Doubles, earlier: Doubles, users: Doubles) -> Comparison:
    """Compare variants, where `users[v, c]` users of variant v have `outcome[c]` and `earlier[c]`.

    The caps and the regression on `earlier` (CUPED) use all users, without their variants.
    """
    pooled, n = users.sum(-2), users.sum(-1)
    total = n.sum(-1, keepdims=True)

    def overall(values: Doubles) -> Doubles:
        return np.asarray(np.vecdot(pooled, values)[..., None] / total)

    def by_variant(values: Doubles) -> Doubles:
        return np.asarray(np.matvec(users, values) / n)

    y, x = capped(outcome, pooled), capped(earlier, pooled)
    x, mean = x - overall(x), overall(y)
    spread = overall(x * x)
    slope = np.where(spread > 1e-12, overall(x * y) / spread, 0)
    residual = y - slope * x - mean
    offsets = by_variant(residual)
    means = mean + offsets
    # With rare events, a small variant that has had none would otherwise look certain.
    variance = np.maximum(by_variant(residual**2) - offsets**2, overall(residual**2))
    variance = np.where(n >= FEWEST_USERS, variance / (n - 1), np.nan)
    errors = np.sqrt(variance[..., :, None] + variance[..., None, :]) / mean[..., None]
    limits = boundary(errors, pair_alpha(users.shape[-2]))
    beats = (means[..., :, None] - means[..., None, :]) / mean[..., None] > limits * errors

    # Fieller's interval: the ratios r for which `means - r * control` is within the boundary.
    control, squared, shared = means[..., :1], limits[..., 0] ** 2, slope**2 * spread / total
    a = control**2 - squared * (variance[..., :1] + shared)
    b = control * means - squared * shared
    c = means**2 - squared * (variance + shared)
    root = b + np.sqrt(b * b - a * c)
    low, high = np.where(c > 0, c / root, 0), np.where(a > 0, root / a, np.inf)
    lift = np.where(control > 0, means / control - 1, np.nan)
    return Comparison(means, beats, errors, lift, low - 1, high - 1)


def growth_needed(error: float, effect: float, alpha: float) -> float | None:
    """By what factor the users must grow, for an 80% chance of showing an effect of this size."""
    if not 0 < error < math.inf:
        return None
    growth = np.geomspace(1, 1e8, 1000)
    errors = error / np.sqrt(growth)
    enough = max(effect, SMALLEST_EFFECT) / errors >= boundary(errors, alpha) + _POWER
    return float(growth[enough][0]) if enough.any() else None


def sample_ratio_mismatch(users: ArrayLike, shares: ArrayLike) -> Any:
    """Whether the variants' users are too far from their shares for chance."""
    prior = _PRIOR_USERS * np.asarray(shares)
    return _log_evidence(users, shares, prior) > -math.log(_MISMATCH_ALPHA)


def preference_shown(votes: ArrayLike) -> Any:
    """The sign test of interleaving: whether the two sides' users are too uneven for chance."""
    return _vote_evidence(0.5, votes) > 0


def preference_interval(against: float, favour: float) -> tuple[float, float]:
    """The shares of users in favour that the same test does not reject."""
    if not against + favour:
        return 0.0, 1.0
    votes, seen = [against, favour], favour / (against + favour)
    low, high = (
        brentq(_vote_evidence, seen, end, (votes,)) if _vote_evidence(end, votes) > 0 else end
        for end in (1e-12, 1 - 1e-12)
    )
    return low, high


def _vote_evidence(share: float, votes: ArrayLike) -> Any:
    return _log_evidence(votes, [1 - share, share], np.full(2, _PRIOR_VOTES / 2)) + math.log(ALPHA)


def _log_evidence(counts: ArrayLike, shares: ArrayLike, prior: Doubles) -> Any:
    """The log likelihood ratio of a Dirichlet mixture against these shares."""

    def log_beta(weights: Doubles) -> Any:
        return gammaln(weights).sum(-1) - gammaln(weights.sum(-1))

    return log_beta(prior + np.asarray(counts)) - log_beta(prior) - xlogy(counts, shares).sum(-1)
