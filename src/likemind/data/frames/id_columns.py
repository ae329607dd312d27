"""Ids as files spell them: padded, missing, or passed through a spreadsheet."""

import polars as pl

from likemind._core.words import counted, name_key
from likemind.data.frames.table import Table
from likemind.data.frames.values import MISSING, require_single_values, tidy
from likemind.data.ids import Coded, as_ids

_PLAIN_NUMBER = r"^(0|[1-9]\d*)$"
_MANY_ITEMS = 20
_ID_MARKERS = (*MISSING, "none")
GUESTS = ("0", "-1", "guest", "anonymous", "unknown", "(not set)", "null", "none", "undefined")
# Spreadsheets write a number of 12 digits or more so, and its last digits are lost.
ROUNDED = r"^\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)$"


def read_ids(table: Table, name: str, role: str, known: pl.Series | None = None) -> Coded:
    """Ids from text are text. Those from typed columns stay exactly as they are.

    An id that is already `known` is never taken for a marker of a missing one.
    """
    require_single_values(table, name)
    coded = Coded.of(table.frame[name])
    if coded.values.dtype.is_integer():
        return coded._replace(values=coded.values.cast(pl.String)) if table.textual else coded
    ids = as_ids(coded.values)
    if table.textual:
        spelt = _without_zero_fractions(tidy(ids.cast(pl.String), table))
        ids = _without_markers(spelt, role, name)
        if known is not None and known.dtype == pl.String and ids.has_nulls():
            ids = spelt.zip_with(spelt.is_in(known.implode()).fill_null(False), ids)
    if ids.dtype == pl.String:
        ids = ids.set(ids.str.strip_chars().eq("").fill_null(False), None)
    return coded.renamed(ids)


def with_fallbacks(
    table: Table, role: str, names: list[str], declared: bool
) -> tuple[pl.Series, list[str]]:
    """Each row's id from the first of these columns that has one, and notes on that.

    A fallback that is seen with just one better id, as a device is with a login, becomes that id.
    """
    notes, ids = [], pl.Series([None] * len(table))
    for name in names:
        spelt = read_ids(table, name, role).column()
        text = pl.col("other").cast(pl.String)
        lower = text.str.to_lowercase()
        blank = lower.is_in(GUESTS) | (text.str.contains(ROUNDED) & (len(names) > 1))
        rows = pl.DataFrame({"id": ids, "other": spelt})
        if role == "user" and spelt.dtype == pl.String and (declared or name != names[0]):
            # One address in two letter cases is one person, in every export alike.
            rows = rows.with_columns(
                other=pl.when(text.str.contains("@")).then(lower).otherwise(text)
            )
        if name == names[0] and not declared:
            # In a plain log 0 may be somebody, unless it has more fallbacks than anybody else.
            count = pl.col("next").drop_nulls().n_unique().over("other")
            blank &= count > count.filter(~blank).max().fill_null(1)
            rows = rows.with_columns(next=table.frame[names[1]])
        rows = rows.with_columns(other=pl.when(~blank).then("other"))
        if not ids.count():
            ids = rows["other"]
        elif (missing := ids.null_count()) and rows["other"].count():
            known = pl.col("id").cast(pl.String).drop_nulls()
            link = (
                pl.when(known.n_unique() == 1, text.count() > 0).then(known.first()).over("other")
            )
            own = text.str.replace(r"^(\d+)$", f"{name_key(name)}-$1")  # order 7 is not customer 7
            ids = rows.select(pl.coalesce(pl.col("id").cast(pl.String), link, own)).to_series()
            if filled := missing - ids.null_count():
                notes.append(f"Took the {role} from {name} in {counted(filled, 'row')}.")
    return ids, notes


def _without_zero_fractions(ids: pl.Series) -> pl.Series:
    """`17850.0` is 17850, unless ids such as `2.5` show that the point is part of them."""
    if ids.str.contains(r"^\d+[.,]\d*[1-9]\d*$").any():
        return ids
    return ids.str.replace(r"^(\d+)[.,]0{1,2}$", "$1")


def _without_markers(ids: pl.Series, role: str, heading: str) -> pl.Series:
    """`NA` can be an id. It means "none" only where the other ids are plainly of another kind."""
    is_marker = ids.str.to_lowercase().is_in(_ID_MARKERS).fill_null(True)
    others = ids.filter(~is_marker & (ids != heading))
    if len(others) == len(ids) or not len(others):
        return ids
    if others.str.contains(_PLAIN_NUMBER).all() and (role != "item" or len(others) >= _MANY_ITEMS):
        return ids.set(is_marker, None)
    # Guests are common, and databases write them as NULL.
    if role == "user" and others.str.contains(r"[\d@]").all():
        return ids.set(is_marker & ids.ne_missing("NA"), None)
    return ids.set(ids.eq_missing("\\N"), None)


def doubtful_ids(ids: pl.Series) -> list[str]:
    """The ids that could also mean "none"."""
    if ids.dtype != pl.String:
        return []
    return ids.filter(ids.str.to_lowercase().is_in((*_ID_MARKERS, "guest", "anonymous"))).to_list()
