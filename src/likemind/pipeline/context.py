"""The situation that a request is for: its context and its time."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Doubles
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.progress import notice
from likemind.data.calendar import calendar_context, calendar_factor
from likemind.data.dataset import Dataset
from likemind.data.frames.conversion import table_of
from likemind.data.ids import id_text

Context = Mapping[str, Any]


def situation(
    data: Dataset, context: Context | None, time: Any, count: int
) -> tuple[Codes | None, Doubles | None]:
    """The context and the time. Factors of the calendar follow from the time, unless given."""
    seconds, implied = _seconds(time, count), {}
    for name in data.context:
        if seconds is not None and (factor := calendar_factor(name)):
            implied[name] = calendar_context(factor, seconds).column()
    return context_codes(data, implied | dict(context or {}), count), seconds


def context_codes(data: Dataset, context: Context | None, count: int) -> Codes | None:
    """Each factor has one value, or one for each row. A new value counts as missing."""
    if not context:
        return None
    codes = np.full((count, len(data.context)), -1, np.int32)
    factors = {name.lower(): place for place, name in enumerate(data.context)}
    for name, given in context.items():
        if (factor := factors.get(name.lower())) is None:
            raise unknown_name("context", name, data.context)
        values = list(data.context.values())[factor]
        known = {value.lower(): code for code, value in enumerate(values)}
        known |= {value: code for code, value in enumerate(values)}
        texts = [None if value is None else id_text(value) for value in _each(given, name, count)]
        found = {text: known.get(text, known.get(text.lower(), -1)) for text in set(texts) if text}
        codes[:, factor] = [found.get(text or "", -1) for text in texts]
    return codes


def notice_unknown_values(data: Dataset, context: Context | None) -> None:
    """One value for a whole request that the data never had is most likely mistyped."""
    for name, given in (context or {}).items():
        if isinstance(given, str) and given:
            codes = context_codes(data, {name: given}, 1)
            if codes is not None and codes.max() < 0:
                known = next(
                    data.context[key] for key in data.context if key.lower() == name.lower()
                )
                notice(f"{unknown_name(f'value of {name}', given, known)} It counts as missing.")


def _each(given: Any, name: str, count: int) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [given]
    values = given.to_list() if isinstance(given, pl.Series) else list(given)
    if len(values) not in (1, count):
        raise LikemindError(f"{name!r} has {len(values):,} values. Give one, or {count:,}.")
    return values


def _seconds(time: Any, count: int) -> Doubles | None:
    """Datetimes, which are in UTC unless they say otherwise, or seconds since 1970."""
    if time is None:
        return None
    if isinstance(time, np.ndarray | np.datetime64) and time.dtype.kind == "M":
        time = np.atleast_1d(time).astype("datetime64[us]")
    single = isinstance(time, str | date) or not isinstance(time, Iterable)
    times = table_of({"time": [time] if single else time}, "`time`").frame.to_series()
    if times.dtype in (pl.Datetime, pl.Date):
        times = times.dt.epoch("us") / 1e6
    usable = times.dtype.is_numeric() and times.is_finite().fill_null(False).all()
    if not usable or len(times) not in (1, count):
        raise LikemindError(f"`time` should be one datetime or {count:,}, with none missing.")
    return np.array(np.broadcast_to(times.to_numpy(), count), np.float64)
