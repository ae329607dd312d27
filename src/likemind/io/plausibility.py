"""One check after reading: stop where the result is hard to believe, and offer the likely option.

Whoever names a role's column has confirmed it, so no check doubts that role.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError
from likemind._core.words import shown
from likemind.data.frames.builder import DatasetBuilder
from likemind.data.frames.id_columns import GUESTS
from likemind.data.frames.names import is_code, rank
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.roles import given_roles
from likemind.io.sequences import line_format_advice

_LEAST_ROWS = 50  # fewer prove nothing


def check(reading: DatasetBuilder, options: ReadOptions) -> None:
    """Raise a LikemindError about the first thing that is hard to believe."""
    table, roles, given = reading.table, reading.roles, given_roles(options)
    for role, seen, advice in _doubts(reading, options) if len(table) >= _LEAST_ROWS else ():
        if role not in given:
            keep = table.column_option({role: roles[role]})
            advice = advice or _other_column(reading, role)
            raise LikemindError(
                f"{table.name} is probably misread: {seen}. {advice}To read it as it is, add {keep}"
            )


def _other_column(reading: DatasetBuilder, role: str) -> str:
    frame, current = reading.table.frame, reading.roles[role]
    if role not in ("user", "item"):
        return f"To do without the column, add {reading.table.column_option({role: 'none'})}. "
    taken = {
        name for each, name in reading.roles.items() if each not in ("basket", "session", "title")
    }
    ranks = {
        name: 99 if (found := rank(role, name)) is None else found
        for name in frame.columns
        if name not in taken and name != current and frame[name].count() > len(frame) / 2
        if rank(role, name) is not None
        or (role == "user" and is_code(name) and rank("item", name) is None)
    }
    best = min(ranks, key=ranks.__getitem__, default=None)
    return f"Try {reading.table.column_option({role: best})}. " if best else ""


def _doubts(reading: DatasetBuilder, options: ReadOptions) -> Iterator[tuple[str, str, str]]:
    """The role in doubt, what was seen, and any advice better than to try another column."""
    table, roles, data = reading.table, reading.roles, reading.contents
    rows = data.rows
    for reason, count in reading.rejected.counts().items():
        role = next((role for role in ("user", "item", "rating", "event") if role in reason), None)
        is_asked = role == "rating" and (options.scale or options.context is not None)
        is_asked = is_asked or (role == "user" and options.guest is not None)
        if role and count > len(rows) and reason not in table.flaws.values() and not is_asked:
            yield role, f"{count:,} of its {len(table):,} rows are set aside as rows {reason}", ""
    sizes = np.bincount(rows.user)
    second, most = np.sort(np.append(sizes, 0))[-2:]
    user = str(data.users.ids[int(sizes.argmax())])
    is_guest = user.lower() in GUESTS and most > max(3 * second, len(rows) / 20) and len(sizes) > 5
    is_crowd = most > max(10 * second, len(rows) / 3) and len(sizes) > 20
    if is_crowd:
        # Guests buy what others buy. A user with mostly other items is a bot, which `fit` drops.
        theirs = rows.user == sizes.argmax()
        is_crowd = np.isin(rows.item[theirs], rows.item[~theirs]).mean() >= 0.5
    if is_guest or is_crowd:
        advice = f"To leave those rows out, add {table.option('guest', user)}. "
        seen = f"user {shown(user)} has {most / len(rows):.0%} of the rows, as all guests would"
        yield "user", seen, _other_column(reading, "user") + advice
    if table.format in ("matrix", "sequences", "sessions", "baskets"):
        return
    items, item = data.items.ids.cast(pl.String), roles["item"]
    if not table.headed and len(extra := reading.unused) > 1:
        cells = table.frame.head(100).cast(pl.String)
        are_items = cells.select(pl.col(extra).is_in(items.implode()).mean() > 0.5).row(0)
        if all(are_items) and cells[extra[0]].n_unique() > 11:  # more than a scale of ratings has
            advice = line_format_advice(cells.fill_null("").rows(), table.name)
            yield "item", "the columns that are left out hold items too", f"{advice} "
    if rows.basket is not None and len(items) < 1000:
        numbers, number = items.cast(pl.Int32, strict=False)[rows.item], pl.col("item")
        counts_up = (number.min() <= 1) & (number.max() - number.min() + 1 == number.n_unique())
        baskets = numbers.to_frame("item").group_by(pl.Series(rows.basket)).agg(up=counts_up)
        if baskets["up"].sum() > 0.95 * len(baskets) and len(baskets) >= 10:
            yield "item", f"{item} counts 1, 2, 3 within each basket, like a line number", ""
    if np.bincount(rows.item).max() == 1 and len(rows) >= _LEAST_ROWS:
        yield "item", f"each row has another {item}, as if that were the row's own key", ""
    if data.items.listed.any() and not data.items.listed[rows.item].any():
        yield "item", f"the item table has none of the ids in {item}", ""
    if rows.rating is not None and options.scale is None and np.nanmin(rows.rating) == 0:
        rated = rows.rating[rows.rating > 0]
        if 0 < len(rated) < np.sum(rows.rating == 0) and np.median(rated) > rated.max() / 2 > 1:
            seen = f"most ratings are 0 and the others lie around {np.median(rated):g}"
            option = table.scale_option(1, rated.max())
            yield "rating", seen, f"If 0 means not rated, add {option}. "
