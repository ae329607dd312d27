"""From what a caller passes (ids, histories, context) to queries in codes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Doubles, Mask
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.progress import notice
from likemind.data.calendar import calendar_context, calendar_factor
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.data.frames.conversion import table_of
from likemind.data.frames.names import best_named
from likemind.data.ids import as_ids, id_text
from likemind.data.interactions import Interactions
from likemind.pipeline.catalogue import Catalogue
from likemind.pipeline.queries import Pairs, Queries, queries_for_pairs

Context = Mapping[str, Any]
_IN_STOCK = dict.fromkeys(("true", "yes", "1", "1.0"), True)
_IN_STOCK |= dict.fromkeys(("false", "no", "0", "0.0"), False)


def list_queries(
    data: Dataset,
    users: Any,
    history: Any = None,
    attributes: Mapping[str, Any] | None = None,
    context: Context | None = None,
    time: Any = None,
) -> tuple[pl.Series, Queries]:
    """The ids to show, and their queries."""
    about_one = history is not None or attributes is not None
    if users is not None:
        ids = as_ids(users)
        codes = data.users.codes(ids)
    elif about_one:
        ids, codes = pl.Series([None], dtype=data.users.ids.dtype), np.array([-1], np.int32)
    else:
        ids, codes = data.users.ids, np.arange(len(data.users), dtype=np.int32)
    if about_one and len(ids) != 1:
        raise LikemindError("A history or attributes describe one person: name one user, or none.")
    queries = Queries(data, codes, None, *situation(data, context, time, len(ids)))
    if attributes:
        row = attribute_row(data, attributes).select(list(attributes))
        queries = replace(queries, own_attributes=queries.attributes.with_columns(row))
    return ids, queries if history is None else queries.with_rows(_history_rows(data, history))


def rating_queries(
    data: Dataset, users: Any, items: Any, context: Context | None, time: Any
) -> tuple[Queries, Pairs]:
    user_codes, item_codes = data.users.codes(users), data.items.codes(items)
    if len(user_codes) != len(item_codes) and 1 not in (len(user_codes), len(item_codes)):
        raise LikemindError(
            f"There are {len(user_codes):,} users and {len(item_codes):,} items. "
            "Give one item for each user, or a single user, or a single item."
        )
    user_codes, item_codes = map(np.array, np.broadcast_arrays(user_codes, item_codes))
    queries, positions = queries_for_pairs(data, user_codes)
    return queries, Pairs(positions, item_codes, *situation(data, context, time, len(positions)))


ask_for_lists, ask_for_ratings = list_queries, rating_queries


def catalogue_of(data: Dataset, table: Any) -> Catalogue | None:
    """From a table of `item`, and any of `in_stock` and attributes, which replace the old."""
    if table is None or isinstance(table, Catalogue):
        return table
    frame, catalogue = table_of(table, "the catalogue").frame, Catalogue.of(data)
    if not len(frame):
        return catalogue
    if (id_column := _column_for("item", frame) or ("id" if "id" in frame else None)) is None:
        raise LikemindError(f"The catalogue needs a column `item`. It has {frame.columns}.")
    if frame[id_column].has_nulls() or frame[id_column].is_duplicated().any():
        raise LikemindError(f"Each row of the catalogue needs an id of its own in {id_column!r}.")
    ids = as_ids(frame[id_column]).cast(pl.String).to_list()
    if (rows := frame.drop(id_column, "in_stock", strict=False)).width:
        old = data.items.attributes.drop(rows.columns, strict=False)
        codes = pl.Series(data.items.codes(ids)).replace(-1, None)
        rows = rows.hstack(old.select(pl.all().gather(codes)))
        catalogue = catalogue.with_attributes(ids, rows)
    if "in_stock" not in frame:
        return catalogue
    words = frame["in_stock"].cast(pl.String).str.to_lowercase().fill_null("true")
    for word in words.unique().filter(~words.unique().is_in(list(_IN_STOCK))):
        raise LikemindError(f"The catalogue's `in_stock` should be true or false, not {word!r}.")
    return catalogue.with_stock(ids, words.replace_strict(_IN_STOCK).to_list())


def _column_for(role: str, frame: pl.DataFrame) -> str | None:
    return next(iter(best_named(role, frame.columns)), None)


def allowed_items(items: Entities, where: Mapping[str, Any] | None, among: Any) -> Mask | None:
    """The items that pass a request's filters, or None if it has none."""
    allowed = items.matching(where) if where else None
    if among is None:
        return allowed
    codes = items.codes(among)
    if unknown := np.count_nonzero(codes < 0):
        notice(f"Ignored {unknown:,} of the {len(codes):,} allowed ids: no such item.")
    listed = np.zeros(len(items), np.bool_)
    listed[codes[codes >= 0]] = True
    return listed if allowed is None else listed & allowed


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


def attribute_row(data: Dataset, attributes: Mapping[str, Any]) -> pl.DataFrame:
    schema = data.users.attributes.schema
    for name in attributes:
        if name not in schema:
            raise unknown_name("user attribute", name, schema)
    columns = []
    for name, dtype in schema.items():
        try:
            columns.append(pl.Series(name, [attributes.get(name)]).cast(dtype))
        except (pl.exceptions.PolarsError, TypeError, OverflowError):
            raise LikemindError(
                f"{attributes[name]!r} does not suit the attribute {name!r}."
            ) from None
    return pl.DataFrame(columns)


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


def _history_rows(data: Dataset, history: Any) -> Interactions:
    """From item ids, ids with ratings as a mapping or pairs, or a table like the training data."""
    if isinstance(history, pl.LazyFrame) or hasattr(history, "columns"):
        table = table_of(history, "the history").frame
        history = table if len(table) else []
    elif isinstance(history, list | tuple) and history and all(map(_is_pair, history)):
        history = dict(history)
    if isinstance(history, pl.DataFrame):
        factors = [name for name in data.context if name in history.columns]
        rows = data.recode(Dataset(history.with_columns(user=0), context=factors))
    else:
        items = data.items.codes(list(history) if isinstance(history, Mapping) else history)
        rows = Interactions(items, items, _ratings_in(history))
    low, high = data.scale
    rated = rows.rating if rows.rating is not None and data.has_ratings else np.array([low])
    if len(outside := rated[(rated < low) | (rated > high)]) and data.declared_scale:
        raise LikemindError(f"The rating {outside[0]:g} is outside the scale {low:g} to {high:g}.")
    return replace(rows, user=np.zeros(len(rows), np.int32))


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 2


def _ratings_in(history: Any) -> np.ndarray | None:
    if not isinstance(history, Mapping):
        return None
    try:
        return np.asarray_chkfinite(list(history.values()), np.float32)
    except (TypeError, ValueError):
        raise LikemindError("The ratings in a history must all be finite numbers.") from None
