"""Context that follows from the time alone, in UTC."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Doubles
from likemind._core.words import name_key
from likemind.data.ids import Coded
from likemind.data.implicit import SECONDS_PER_DAY


class _Factor(NamedTuple):
    values: tuple[str, ...]
    positions: Callable[[Any], Any]  # from whole seconds since 1970


def _months(seconds: Any) -> Any:
    return seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


FACTORS = {
    "part-of-day": _Factor(
        ("night", "morning", "afternoon", "evening"),
        lambda seconds: seconds % SECONDS_PER_DAY // (6 * 3600),
    ),
    # 1970 began on a Thursday.
    "weekend": _Factor(
        ("weekday", "weekend"), lambda seconds: (seconds // SECONDS_PER_DAY + 3) % 7 // 5
    ),
    "season": _Factor(
        ("winter", "spring", "summer", "autumn"), lambda seconds: (_months(seconds) + 1) % 12 // 3
    ),
}


def calendar_factor(name: str) -> str | None:
    """The factor that goes by this name, however it is spelt."""
    return next((factor for factor in FACTORS if name_key(factor) == name_key(name)), None)


def calendar_context(factor: str, times: Doubles) -> Coded:
    """The factor's value at each time. It is missing where the time is NaN."""
    values, positions = FACTORS[factor]
    unknown = np.isnan(times)
    codes = positions(np.floor(np.where(unknown, 0, times)).astype(np.int64)).astype(np.int32)
    codes[unknown] = -1
    return Coded(pl.Series(values), codes).renamed(pl.Series(values), alphabetical=True).compacted()
