"""Who shops in the demo shop."""

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Doubles, Positions
from likemind.data.demo.catalogue import CATEGORIES, TRAITS
from likemind.data.demo.kernels import DAYS, Customers

_REGIONS = ("east", "north", "south", "west")
_HOUSEHOLDS = ("couple", "family", "single")
_WEEKDAY_SHARES = (0.11, 0.10, 0.11, 0.13, 0.17, 0.23, 0.15)
# What a standard deviation of age, and having children, add to the log odds of an interest.
_LEANINGS = {
    "beauty": (-0.4, 0.0),
    "books": (0.4, 0.0),
    "clothing": (-0.4, 0.0),
    "electronics": (-0.5, -0.3),
    "garden": (0.9, 0.2),
    "groceries": (0.1, 0.6),
    "music": (0.0, -0.5),
    "sports": (-0.5, 0.2),
    "toys": (0.0, 1.8),
}


def make_customers(
    count: int, rows: int, most_rows_each: int, random: np.random.Generator
) -> tuple[Customers, pl.DataFrame]:
    """What drives the simulation, and the attributes that models may see."""
    age = np.clip(np.rint(18 + random.gamma(3, 8, count)), 18, 85).astype(np.int64)
    maturity = (age - 42) / 14
    has_children = random.random(count) < 0.55 * np.exp(-0.5 * maturity**2)
    household = np.where(has_children, 1, 2 * (random.random(count) < 0.5))
    is_member = random.random(count) < 0.3
    weeks = DAYS // 7
    first_week = random.integers(0, weeks - 1, count) * (random.random(count) < 0.25)
    activity = random.lognormal(0.4 * is_member, 1.15) * (1 - first_week / weeks)

    taste = random.standard_normal((count, TRAITS), np.float32)
    taste[:, 1] = 0.7 * (taste[:, 1] + maturity)
    customers = Customers(
        row_starts=np.append(0, np.cumsum(_share_out(rows, activity, most_rows_each))),
        interests=_interests(maturity, has_children, random),
        taste=taste / np.float32(TRAITS**0.5),
        generosity=random.normal(0, 0.4, count).astype(np.float32),
        first_week=first_week.astype(np.int32),
        usual_weekday=random.choice(7, count, p=_WEEKDAY_SHARES).astype(np.int32),
        family_share=np.where(has_children, 0.4, 0.1).astype(np.float32),
        phone_share=np.clip(0.6 - 0.15 * maturity, 0.05, 0.95).astype(np.float32),
    )
    attributes = pl.DataFrame(
        {
            "age": age,
            "household": pl.Series(_HOUSEHOLDS).gather(household),
            "region": pl.Series(_REGIONS).gather(random.integers(0, len(_REGIONS), count)),
            "plan": pl.Series(["free", "member"]).gather(is_member.astype(np.int32)),
        }
    )
    return customers, attributes


def _interests(maturity: Doubles, has_children: np.ndarray, random: np.random.Generator) -> Codes:
    """One to three categories, by the Gumbel trick. The first fills the places left over."""
    odds = random.gumbel(size=(len(maturity), len(CATEGORIES)))
    for column, (name, category) in enumerate(CATEGORIES.items()):
        by_age, by_children = _LEANINGS.get(name, (0, 0))
        odds[:, column] += 0.6 * np.log(category.share) + by_age * maturity
        odds[:, column] += by_children * has_children
    best = np.argsort(-odds, axis=1)[:, :3]
    counts = random.choice((1, 2, 3), (len(maturity), 1), p=(0.3, 0.4, 0.3))
    return np.ascontiguousarray(np.where(np.arange(3) < counts, best, best[:, :1]), np.int32)


def _share_out(total: int, weights: Doubles, most: int) -> Positions:
    """Whole numbers up to `most` that add up to `total`: a floor, and the rest by weight."""
    shares = np.full(len(weights), max(total // (7 * len(weights)), 1))
    while left := total - int(shares.sum()):
        bounds = np.cumsum(weights * (shares < most))
        extra = np.diff(np.rint(bounds / bounds[-1] * left), prepend=0).astype(np.intp)
        shares = np.minimum(shares + extra, most)
    return shares
