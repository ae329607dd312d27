"""How much interest events show, and the ratings that they imply.

A pair's strength is the sum over event types of weight x log2(1 + count), so repeats add less
and less. With a half-life, an event counts as 2^(-age / half-life) of one. The implied rating is
low + (high - low) x (1 - 2^(-strength / 2)) on the data's scale, or on 1 to 5 if it has none.
"""

from dataclasses import dataclass

import numpy as np

from likemind._core.arrays import Floats
from likemind.data.interactions import Interactions
from likemind.data.kernels import event_strengths

SECONDS_PER_DAY = 86_400
DEFAULT_SCALE = (1.0, 5.0)
_STRENGTH_AT_MID_SCALE = 2.0


def strengths(
    rows: Interactions, weights: Floats, half_life: float | None = None, now: float = 0.0
) -> Floats:
    """The strength of each pair of sorted rows. `half_life` is in days before `now`."""
    # Outside orders and typed events, a quantity is a count, such as of plays.
    counts = rows.quantity if rows.basket is None and rows.event is None else None
    amounts = np.ones(len(rows), np.float32) if counts is None else counts
    if half_life is not None and rows.time is not None:
        ages = np.maximum(now - rows.time, 0) / SECONDS_PER_DAY
        amounts = amounts * np.exp2(-ages / half_life).astype(np.float32)
    elif counts is None and rows.event is None and not rows.has_repeats:
        return amounts
    events = np.zeros(len(rows), np.int32) if rows.event is None else rows.event
    return event_strengths(rows.pair_starts, events, amounts, weights)


@dataclass(frozen=True)
class ImplicitRatings:
    half_life: float | None = None


def implied_ratings(strength: Floats, scale: tuple[float, float]) -> Floats:
    low, high = scale
    return np.asarray(high - (high - low) * np.exp2(-strength / _STRENGTH_AT_MID_SCALE))


def explicit_ratings(rows: Interactions) -> Floats:
    """Each row's rating as the user gave it, or NaN."""
    if rows.rating is None:
        return np.full(len(rows), np.nan, np.float32)
    if rows.inferred is None:
        return rows.rating.copy()
    return np.where(rows.inferred, np.float32(np.nan), rows.rating)
