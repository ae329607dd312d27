"""Times, however they are spelt, as seconds since 1970 in UTC."""

import re
from collections.abc import Callable, Mapping
from datetime import date

import numpy as np
import polars as pl

from likemind._core.arrays import Doubles
from likemind.data.bulk import bounds, taken, to_array
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.samples import WORKBOOK_DAY
from likemind.data.frames.table import Table
from likemind.data.frames.values import NO_VALUE, blank_as_null, numbers, require_single_values
from likemind.data.ids import Coded
from likemind.data.implicit import SECONDS_PER_DAY

_NO_TIME = (*NO_VALUE, "0000-00-00", "0000-00-00 00:00:00")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2}
_ZONE_HOURS |= {"eet": 2, "eest": 3, "msk": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11}
_ZONE_HOURS |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6}
_ZONE_HOURS |= {"pst": -8, "pdt": -7}
_MOMENT = (
    r"^(?<day>.*?)(?:[\s,:]+|t|_)(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    rf"\s*(?:(?<half>[ap])\.?m\.?)?\s*(?<zone>{'|'.join(_ZONE_HOURS)})?"
    r"\s*(?:(?<sign>[+-])(?<hours>\d\d?):?(?<minutes>\d\d)?)?(?:\s*[(\[].*[)\]])?(?<year>\s\d{4})?$"
)
_DAY_NOISE = re.compile(
    r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\b(?:at|of)\b|[年月日]"
)
_ISO_START = re.compile(
    r"\d{4}-\d\d-\d\d(?:([ T])\d\d:\d\d:\d\d(?:\.\d+)?(Z| UTC|[+-]\d\d:?\d\d)?)?"
)
_NUMBER = r"^-?\d+([.,]\d+)?([eE][+-]?\d+)?$"
_EPOCH_DAY = date(1970, 1, 1).toordinal()
_SERIAL_OF_1970, _SERIALS = 25_569, (20_000, 80_000)  # a spreadsheet's days, from 1954 to 2119
_MOST_SECONDS = 1e11  # the year 5138: a larger number counts in a smaller unit
_DIGIT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_YEAR_1, _YEAR_10000 = -62_135_596_800, 253_402_300_799
_FIRST_CENTURY_YEAR = 69  # of two-digit years, as in POSIX


def read_times(table: Table, roles: Mapping[str, str], options: ReadOptions) -> Doubles | None:
    """The time column, with the time of day added where that has a column of its own."""
    if "time" not in roles:
        return None
    times = seconds(table, roles["time"], options)
    first, last = bounds(times)
    if first < _YEAR_1 or last > _YEAR_10000:
        impossible = (times < _YEAR_1) | (times > _YEAR_10000)
        table.refuse(roles["time"], impossible, "is too far from today to be a time.")
    if (clock := roles.get("clock")) is None or np.nansum(times % SECONDS_PER_DAY):
        return times
    text = table.frame[clock].cast(pl.String).str.strip_chars().str.replace(WORKBOOK_DAY, "")
    on_first_day = table.with_frame(("1970-01-01 " + text).to_frame(clock))
    return times + np.nan_to_num(seconds(on_first_day, clock, options))


def seconds(table: Table, name: str, options: ReadOptions) -> Doubles:
    """NaN where a row has no time. A time without a zone is taken to be in UTC."""
    require_single_values(table, name)
    column = table.frame[name]
    if column.dtype in (pl.Datetime, pl.Date):
        return _from_moments(column)
    if column.dtype.is_numeric():
        return _from_numbers(numbers(table, name, None), table)
    if column.dtype == pl.String and (quick := _uniform(column, table)) is not None:
        return quick
    coded = Coded.of(column if column.dtype == pl.Enum else column.cast(pl.String))
    if (quick := _uniform(coded.values, table)) is not None:
        return taken(np.append(quick, np.nan), coded.codes)
    cells = blank_as_null(coded.values.str.normalize("NFKC").str.strip_chars(), _NO_TIME)

    def refuse(bad: pl.Series, problem: str) -> None:
        table.refuse(name, bad.gather(coded.positions()), problem)

    numeric = cells.str.contains(_NUMBER).fill_null(False)
    counts = cells.str.replace(",", ".").cast(pl.Float64, strict=False).set(~numeric, None)
    spelt = _from_text(cells.set(numeric, None).str.to_lowercase(), table, options, refuse)
    found = np.where(numeric.to_numpy(), _from_numbers(counts, table), spelt)
    if not numeric.all() and not np.isnan(spelt).all():
        # Among dates, a small number is a mistake and not a moment in January 1970.
        found[numeric.to_numpy() & (np.abs(found) < 365 * SECONDS_PER_DAY)] = np.nan
    ignore = table.column_option({"time": "none"})
    problem = f"is not a date or a time. To leave the column out, add {ignore}."
    refuse(cells.is_not_null() & pl.Series(~np.isfinite(found)), problem)
    return taken(np.append(found, np.nan), coded.codes)


def _uniform(text: pl.Series, table: Table) -> Doubles | None:
    """Columns that programs wrote: all numbers, or all in one form of ISO 8601."""
    first = text.head(100).drop_nulls().first()
    if not isinstance(first, str):
        return None
    if match := _ISO_START.fullmatch(first):
        gap, zone = match.groups()
        clock = f"{gap}%H:%M:%S%.f" if gap else ""
        ending = "" if zone is None else zone if zone[0] in "Z " else "%z"
        moment = pl.first().str.to_datetime(
            f"%Y-%m-%d{clock}{ending}", time_unit="us", strict=False
        )
        parsed = text.to_frame().select(moment).to_series()
        # Polars would also take 03-04-20 as the year 3.
        if parsed.null_count() == text.null_count() and (parsed.dt.year() > 999).all():
            return _from_moments(parsed)
    elif re.fullmatch(_NUMBER, first):
        parsed = text.cast(pl.Float64, strict=False)
        if parsed.null_count() == text.null_count() and parsed.is_finite().all():
            return _from_numbers(parsed, table)
    return None


def _from_moments(column: pl.Series) -> Doubles:
    return to_array(column, np.float64, lambda part: part.dt.epoch("us").to_numpy() / 1e6)


def _from_numbers(column: pl.Series, table: Table) -> Doubles:
    values: Doubles = to_array(column, np.float64)
    if column.null_count() == len(column):
        return values
    low, high = bounds(values)
    digits = len(str(int(high)))
    year = 10 ** (digits - 4)  # in a number such as 20200425
    if digits in _DIGIT_FORMATS and 1900 * year <= low <= high < 2200 * year:
        text = column.cast(pl.Int64).cast(pl.String)
        parsed = text.str.to_datetime(_DIGIT_FORMATS[digits], time_unit="us", strict=False)
        if parsed.null_count() == column.null_count():
            return _from_moments(parsed)
    if table.textual and _SERIALS[0] < low and high < _SERIALS[1]:
        return np.asarray(np.round((values - _SERIAL_OF_1970) * SECONDS_PER_DAY, 3))
    if max(high, -low) >= _MOST_SECONDS:
        for _ in ("milliseconds", "microseconds", "nanoseconds"):
            values = np.where(np.abs(values) >= _MOST_SECONDS, values / 1000, values)
    return values


def _from_text(
    cells: pl.Series, table: Table, options: ReadOptions, refuse: Callable[[pl.Series, str], None]
) -> Doubles:
    """Clocks are read by one pattern. Days are few, so each is read on its own."""
    cells = cells.str.replace(r"^(\d{8})[t _](\d\d)(\d\d)(\d\d)", "${1} ${2}:${3}:${4}")
    parts = cells.str.extract_groups(_MOMENT).struct.unnest()
    days = Coded.of((parts["day"] + parts["year"].fill_null("")).fill_null(cells))
    orders = [options.date_order] if options.date_order else ["dmy", "mdy"]
    readings = [[_day(text, order) for text in days.values] for order in orders]
    valid = [sum(day is not None for day in reading) for reading in readings]
    best = readings[valid.index(max(valid))]
    dotted = all(
        "." in text
        for text, *both in zip(days.values, *readings, strict=True)
        if len(set(both)) > 1
    )
    if valid[0] == valid[-1] and not dotted:
        differing = pl.Series([len(set(both)) > 1 for both in zip(*readings, strict=True)])
        day_first, month_first = (table.option("date_order", order) for order in orders)
        refuse(
            differing.gather(days.positions()),
            "may have the day or the month first, and the column does not settle it. "
            f"Add {day_first} or {month_first}.",
        )
    midnights = pl.Series(best, dtype=pl.Float64).gather(days.positions()) * SECONDS_PER_DAY
    return (midnights + parts.select(_clock()).to_series()).to_numpy()


def _clock() -> pl.Expr:
    """The seconds from midnight in UTC, or null for a clock that cannot be."""
    hour, minute, second, hours, minutes = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    offset = (hours + minutes / 60) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    named = pl.col("zone").replace_strict(_ZONE_HOURS, default=0, return_dtype=pl.Float64)
    zone = pl.when(pl.col("sign").is_null()).then(named).otherwise(offset)
    possible = (hour <= 24) & (minute < 60) & (second <= 60)
    return pl.when(possible).then(((hour - zone) * 3600).round() + minute * 60 + second)


def _day(text: str, order: str) -> int | None:
    """Days since 1970. `order` decides only what the text leaves open."""
    if re.fullmatch(r"\d{8}", text):
        text = f"{text[:4]} {text[4:6]} {text[6:]}"
    pieces = re.findall(r"\d+|[^\W\d_]+", _DAY_NOISE.sub(" ", text))
    if len(pieces) != 3 or max(map(len, pieces)) > len("september"):
        return None
    named = [place for place, piece in enumerate(pieces) if piece[:3] in _MONTHS]
    if named:
        pieces[named[0]] = str(_MONTHS.index(pieces[named[0]][:3]) + 1)
    if len(pieces[0]) == 4:
        order = "ymd"
    elif named and order != "ymd":
        order = "mdy" if named[0] == 0 else "dmy"
    spelt = dict(zip(order, pieces, strict=True))
    try:
        year, month, day = (int(spelt[part]) for part in "ymd")
        if len(spelt["y"]) == 2:
            year += 1900 if year >= _FIRST_CENTURY_YEAR else 2000
        return date(year, month, day).toordinal() - _EPOCH_DAY if year > 999 else None
    except ValueError:
        return None
