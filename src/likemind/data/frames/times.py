"""Times, however they are spelt, as seconds since 1970 in UTC."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from itertools import product

import numpy as np
import polars as pl
from dateutil import parser, tz

from likemind._core.arrays import Doubles
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.outliers import bounds
from likemind.data.frames.samples import WORKBOOK_DAY
from likemind.data.frames.table import Table
from likemind.data.frames.values import NO_VALUE, blank_as_null, numbers, require_single_values
from likemind.data.ids import Coded
from likemind.data.implicit import SECONDS_PER_DAY

# With the zero times of MySQL and Go.
_NO_TIME = (
    *NO_VALUE,
    "0000-00-00",
    "0000-00-00 00:00:00",
    "0001-01-01t00:00:00z",
    "0001-01-01 00:00:00 +0000 utc",
)
# Splits off the minutes and seconds, which leaves dateutil few distinct days and hours to parse.
_MOMENT = (
    r"^(?<day>.*?)(?:[\s,:]+|T|_)(?<hour>\d\d?):(?<minute>[0-5]\d)"
    r"(?::(?<second>[0-6]\d(?:[.,]\d+)?))?(?<zone>.*?)(?<year>\s\d{4})?$"
)
_ORDERS = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y", "ymd": "%Y/%m/%d"}
_EPOCH = datetime(1970, 1, 1)
_ISO_START = re.compile(
    r"\d{4}-\d\d-\d\d(?:([ T])\d\d:\d\d:\d\d(?:\.\d+)?(Z| UTC|[+-]\d\d:?\d\d)?)?"
)
_NUMBER = r"^-?\d+([.,]\d+)?([eE][+-]?\d+)?$"
_GROUPED = r"^\d{1,3}([ ,.']\d{3}){3,}$"  # an epoch that a spreadsheet gave thousands marks
_SERIAL_OF_1970, _SERIALS = 25_569, (20_000, 80_000)  # a spreadsheet's days, from 1954 to 2119
_MOST_SECONDS = 1e11  # the year 5138: a larger number counts in a smaller unit
_DIGIT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_YEAR_1, _YEAR_10000 = -62_135_596_800, 253_402_300_799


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
    coded = Coded.of(column.cast(pl.String))
    cells = blank_as_null(coded.values.str.normalize("NFKC").str.strip_chars(), _NO_TIME)

    cells = cells.str.replace_all(r"\D", "").zip_with(
        cells.str.contains(_GROUPED).fill_null(False), cells
    )

    def refuse(bad: pl.Series, problem: str) -> None:
        table.refuse(name, bad.gather(coded.positions()), problem)

    numeric = cells.str.contains(_NUMBER).fill_null(False)
    counts = cells.str.replace(",", ".").cast(pl.Float64, strict=False).set(~numeric, None)
    spelt = _from_text(cells.set(numeric, None).str.to_uppercase(), table, options, refuse)
    found = np.where(numeric.to_numpy(), _from_numbers(counts, table), spelt)
    if not numeric.all() and not np.isnan(spelt).all():
        # Among dates, a small number is a mistake and not a moment in January 1970.
        found[numeric.to_numpy() & (np.abs(found) < 365 * SECONDS_PER_DAY)] = np.nan
    ignore = table.column_option({"time": "none"})
    problem = f"is not a date or a time. To leave the column out, add {ignore}."
    refuse(cells.is_not_null() & pl.Series(~np.isfinite(found)), problem)
    return np.append(found, np.nan)[coded.codes]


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
    return np.asarray(column.dt.epoch("us").to_numpy() / 1e6)


def _from_numbers(column: pl.Series, table: Table) -> Doubles:
    values: Doubles = column.cast(pl.Float64).to_numpy(writable=True)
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
    cells = cells.str.replace(r"^(\d{8})[T _](\d\d)(\d\d)(\d\d)", "${1} ${2}:${3}:${4}")
    parts = cells.str.extract_groups(_MOMENT).struct.unnest()
    days = Coded.of((parts["day"] + parts["year"].fill_null("")).fill_null(cells))
    orders = [options.date_order] if options.date_order else ["dmy", "mdy"]
    readings = [_midnights(days.values, order) for order in orders]
    first, last = readings[0], readings[-1]
    differing = first.ne_missing(last)
    dotted = days.values.filter(differing).str.contains(".", literal=True).all()
    if first.count() == last.count() and not dotted:
        day_first, month_first = (table.option("date_order", order) for order in orders)
        refuse(
            differing.gather(days.positions()),
            "may have the day or the month first, and the column does not settle it. "
            f"Add {day_first} or {month_first}.",
        )
    # dateutil would read GMT+2 as POSIX does, as two hours behind.
    zones = (
        parts["zone"]
        .str.replace(r"(GMT|UTC) ?([+-])", "$2")
        .str.replace(r"[(\[].*|(\d) \p{L}+$", "$1")
    )
    hours = Coded.of(("1970-01-01 " + parts["hour"] + ":00 " + zones).fill_null("1970-01-01"))
    minute, second = (
        parts[name].str.replace(",", ".").cast(pl.Float64).fill_null(0)
        for name in ("minute", "second")
    )
    clock = _parsed(hours.values).gather(hours.positions()) + 60 * minute + second
    return (max(readings, key=pl.Series.count).gather(days.positions()) + clock).to_numpy()


def _midnights(days: pl.Series, order: str) -> pl.Series:
    """Epoch seconds of each day. `order` decides only what the text leaves open."""
    digits = days.str.replace(r"^\p{L}+,? |日$", "").str.replace_all(r"[-.年月] ?| ", "/")
    short = digits.str.contains(r"^(\d\d?/){2}\d\d$")
    form = _ORDERS[order]
    dates = digits.str.to_date(form.replace("Y", "y"), strict=False).zip_with(
        short, digits.str.to_date(form, strict=False)
    )
    # dateutil would swap a day and a month that do not fit, so it gets only the unambiguous.
    spelt = _parsed(
        days.set(digits.str.contains(r"^(\d\d?/){2}\d+$"), None)
        .str.replace("日", "")
        .str.replace_all("[年月]", "-"),
        order == "ymd",
    )
    return dates.dt.epoch("s").cast(pl.Float64).fill_null(spelt)


def _parsed(texts: pl.Series, year_first: bool = False) -> pl.Series:
    """Epoch seconds by dateutil, or null where a text is not a whole date."""
    found: dict[str, float] = {}
    for text in texts.drop_nulls():
        with suppress(ValueError, OverflowError, KeyError):
            one, other = (
                parser.parse(text, default=default, yearfirst=year_first, tzinfos=_utc_offset)
                for default in (_EPOCH, datetime(1972, 3, 3))
            )
            if one == other and one.year > 999:
                found[text] = one.timestamp()
    return pl.Series([found.get(text) for text in texts], dtype=pl.Float64)


@cache
def _utc_offset(name: str | None, offset: int | None) -> int:
    """Abbreviations are not unique: each means what it does in one of these zones."""
    if offset is not None or name is None:
        return offset or 0
    zones = (
        "America/New_York America/Chicago America/Denver America/Los_Angeles Asia/Tokyo Asia/Seoul"
    )
    zones += (
        " Europe/Lisbon Europe/London Europe/Paris Europe/Athens Europe/Moscow Australia/Sydney"
    )
    for zone, month in product(zones.split(), (1, 7)):
        if (moment := datetime(2020, month, 1, tzinfo=tz.gettz(zone))).tzname() == name:
            return int(moment.replace(tzinfo=tz.UTC).timestamp() - moment.timestamp())
    raise KeyError(name)
