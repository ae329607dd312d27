"""From what a caller passes (ids, histories, context) to queries in codes."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Mask
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.forks import require_polars
from likemind._core.progress import notice
from likemind.data.dataset import Dataset
from likemind.data.entities import STOCK_WORDS, Entities
from likemind.data.feedback import unknown_types
from likemind.data.frames.conversion import table_of
from likemind.data.ids import as_ids
from likemind.pipeline.catalogue import Catalogue
from likemind.pipeline.context import Context, notice_unknown_values, situation
from likemind.pipeline.queries import Pairs, Queries, queries_for_pairs
from likemind.pipeline.request_histories import RequestHistory, column_for, read_history


def list_queries(
    data: Dataset,
    users: Any,
    history: Any = None,
    attributes: Mapping[str, Any] | None = None,
    context: Context | None = None,
    time: Any = None,
) -> tuple[pl.Series, Queries]:
    """The ids to show, and their queries."""
    read = None if history is None else read_history(data, history)
    ids, queries, owners = request_queries(data, users, read, attributes, context, time)
    return ids, queries if read is None else read.added_to(queries, owners)


def request_queries(
    data: Dataset,
    users: Any,
    read: RequestHistory | None,
    attributes: Mapping[str, Any] | None,
    context: Context | None,
    time: Any,
) -> tuple[pl.Series, Queries, Codes | None]:
    """The same without the history, and the `owners` with which to add it."""
    authors = None if read is None or read.user_ids is None or not len(read.rows) else read.user_ids
    named = None if users is None else as_ids(users)
    if named is not None:
        ids, codes = named, data.users.codes(named)
    elif authors is not None:
        # These are whole histories: session 7 must not inherit the training rows of user 7.
        ids = authors.unique(maintain_order=True)
        codes = np.full(len(ids), -1, np.int32)
    elif read is not None or attributes is not None:
        ids, codes = pl.Series([None], dtype=data.users.ids.dtype), np.array([-1], np.int32)
    else:
        ids, codes = data.users.ids, np.arange(len(data.users), dtype=np.int32)
    if len(ids) != 1 and (attributes is not None or (read is not None and read.user_ids is None)):
        raise LikemindError(
            "A history without a user column, or attributes, describe one person: name one user, "
            "or none."
        )
    notice_unknown_values(data, context)
    queries = Queries(data, codes, None, *situation(data, context, time, len(ids)))
    if attributes:
        row = attribute_row(data, attributes).select(list(attributes))
        queries = replace(queries, own_attributes=queries.attributes.with_columns(row))
    for name in unknown_types((read and read.event_types) or (), data.event_types):
        notice(f"The history has the unknown event type {name!r}, which counts as a view.")
    return ids, queries, None if authors is None else _owners(authors, ids)


def _owners(authors: pl.Series, ids: pl.Series) -> Codes | None:
    """Each row's position in `ids`, or -1. None if one user's rows are for the one query."""
    if len(ids) == 1 and authors.n_unique() == 1:
        return None
    if ids.has_nulls():
        raise LikemindError("The history has several users. Name the one that you mean.")
    if ids.is_duplicated().any():
        raise LikemindError("With a table of histories, name each user once.")
    return Entities(ids, pl.DataFrame(), np.ones(len(ids), np.bool_)).codes(authors)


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
    notice_unknown_values(data, context)
    queries, positions = queries_for_pairs(data, user_codes)
    return queries, Pairs(positions, item_codes, *situation(data, context, time, len(positions)))


def catalogue_of(data: Dataset, table: Any) -> Catalogue | None:
    """From a table of `item`, and any of `in_stock` and attributes. A null changes nothing."""
    if table is None or isinstance(table, Catalogue):
        return table
    frame, catalogue = table_of(table, "the catalogue").frame, Catalogue.of(data)
    if not len(frame):
        return catalogue
    if (id_column := column_for("item", frame) or ("id" if "id" in frame else None)) is None:
        raise LikemindError(f"The catalogue needs a column `item`. It has {frame.columns}.")
    if frame[id_column].has_nulls() or frame[id_column].is_duplicated().any():
        raise LikemindError(f"Each row of the catalogue needs an id of its own in {id_column!r}.")
    ids = as_ids(frame[id_column]).cast(pl.String).to_list()
    known = data.items.attributes.schema
    columns = [
        each.str.split("|") if each.dtype == pl.String and known.get(each.name) == pl.List else each
        for each in frame
        if each.name not in (id_column, "in_stock")
    ]
    if (described := np.any([each.is_not_null() for each in columns], axis=0)).any():
        rows = pl.DataFrame(columns).filter(described)
        catalogue = catalogue.with_attributes(list(compress(ids, described)), rows, merge=True)
    if "in_stock" not in frame:
        return catalogue
    words = frame["in_stock"].cast(pl.String).str.to_lowercase().fill_null("true")
    for word in words.unique().filter(~words.unique().is_in(list(STOCK_WORDS))):
        raise LikemindError(f"The catalogue's `in_stock` should be true or false, not {word!r}.")
    return catalogue.with_stock(ids, words.replace_strict(STOCK_WORDS).to_list())


def allowed_items(items: Entities, where: Mapping[str, Any] | None, among: Any) -> Mask | None:
    """The items that pass a request's filters, or None if it has none."""
    if where:
        require_polars("Filtering by attributes")
    allowed = items.matching(where) if where else None
    if among is None:
        return allowed
    codes = items.codes(among)
    if unknown := np.count_nonzero(codes < 0):
        notice(f"Ignored {unknown:,} of the {len(codes):,} allowed ids: no such item.")
    listed = np.zeros(len(items), np.bool_)
    listed[codes[codes >= 0]] = True
    return listed if allowed is None else listed & allowed


def attribute_row(data: Dataset, attributes: Mapping[str, Any]) -> pl.DataFrame:
    require_polars("Reading attributes")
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
