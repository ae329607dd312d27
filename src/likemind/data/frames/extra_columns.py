"""What the other columns of the interactions describe: the item, the user or the occasion."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Floats
from likemind._core.keys import pair_keys
from likemind._core.words import name_words, spaced
from likemind.data.frames.id_columns import ROUNDED
from likemind.data.frames.names import ITEM_NOUNS, USER_NOUNS, is_code, is_personal
from likemind.data.frames.outliers import LEAST_ROWS
from likemind.data.frames.samples import Sample
from likemind.data.frames.table import Table
from likemind.data.ids import Coded

_ITEM_WORDS = frozenset((*ITEM_NOUNS, "brand", "manufacturer", "genre", "category", "subcategory"))
_USER_WORDS = frozenset((*USER_NOUNS, "gender", "sex", "occupation", "country"))
# Free text and outcomes say nothing about an occasion that is still to come.
_NEVER_WORDS = frozenset(
    spaced(
        "review comment comments text note notes remark remarks summary feedback sentiment status "
        "url link split fold impression"
    )
)
_CONTACT = r"^\S+@\S+\.\w+$|^\+\d[\d ()./-]{7,}$"  # an e-mail address or a phone number
_OWN_SHARE = 0.9  # text that differs for nearly every user tells a model nothing, and a reader much
_MOST_CONTEXT_VALUES = 50
# How much less a column must vary within items than over all rows to describe the item.
_STEADY = 0.1
_LEAST_REPEATS = 3
_MOST_VARIANCE_EXPLAINED, _LEAST_ROWS_TO_TELL = 0.5, 50


def is_candidate(table: Table, name: str) -> bool:
    """Only text is: a number, such as a second rating, could give away the answer."""
    column = table.frame[name]
    if not table.headed or is_code(name) or not _NEVER_WORDS.isdisjoint(name_words(name)):
        return False
    if is_personal(name) or column.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Boolean):
        return False
    if Sample(column).mostly(_CONTACT):
        return False
    sample = column.head(100_000).drop_nulls().head(1000).cast(pl.String)
    return (
        not len(sample)
        or sample.str.contains(r"^\W*\d[\d\W]*([TZEe][\d\W]*)*$").sum() < len(sample) / 2
    )


def identifying(column: pl.Series) -> str | None:
    """The name of a user attribute whose text singles people out, whatever the column is called."""
    if column.dtype != pl.String:
        return None
    sample, count = Sample(column), column.count()
    is_own = count >= LEAST_ROWS and column.n_unique() > _OWN_SHARE * count
    is_harmless = is_code(column.name) or sample.has_dates()
    return column.name if sample.mostly(_CONTACT) or (is_own and not is_harmless) else None


def described(
    name: str, column: Coded, user: Codes, item: Codes, rating: Floats | None
) -> str | None:
    """What the column describes: "item", "user", "context", or None for none of them."""
    known = column.codes >= 0
    codes, distinct = column.codes[known], len(column.values)
    if distinct < 2 and (distinct == 0 or known.all()):
        return None
    chance = 1 - np.square(column.counts() / len(codes)).sum()
    changes = {"item": _changes(item[known], codes), "user": _changes(user[known], codes)}
    words = name_words(name)
    for role, hints in (("item", _ITEM_WORDS), ("user", _USER_WORDS)):
        changed, repeats = changes[role]
        if not hints.isdisjoint(words) and changed <= 2 * _STEADY * repeats:
            return role
    for role, (changed, repeats) in changes.items():
        if repeats >= _LEAST_REPEATS and changed < _STEADY * chance * repeats:
            return role
    varies = all(changed or not repeats for changed, repeats in changes.values())
    if not varies or not 2 <= distinct <= min(_MOST_CONTEXT_VALUES, len(codes) - 1):
        return None
    return None if rating is not None and _restates(codes, rating[known]) else "context"


def hints(table: Table, unused: list[str], roles: dict[str, str]) -> Iterator[str]:
    """Notes on what was lost, such as a column left out that could fill a role."""
    if "time" in roles and Sample(table.frame[roles["time"]]).mostly(ROUNDED):
        yield f"A spreadsheet rounded {roles['time']}: close events keep only the file's order."
    amounts = {"rating", "quantity"}
    offered = {*roles, *(amounts if {*amounts, "event"} & {*roles} else ())}
    offered |= {"rating"} if "basket" in roles else set()
    for name in (name for name in unused if not is_code(name)):
        sample = Sample(table.frame[name])
        looks = {
            "time": sample.has_dates() or sample.has_epochs(),
            "event": sample.has_event_types(),
            "rating": sample.has_ratings(),
            "quantity": sample.has_numbers(),
        }
        if (role := next(filter(looks.get, looks), None)) and role not in offered:
            offered.add(role)
            yield f"If {name} holds each row's {role}, add {table.column_option({role: name})}."


def commonest(column: Coded, owner: Codes, owner_count: int) -> pl.Series:
    """For each owner, the value of most of its rows."""
    pairs = pl.DataFrame({"owner": owner, "value": column.codes}).filter(pl.col("value") >= 0)
    best = pairs.group_by("owner", "value").len().sort("len", "value", descending=[True, False])
    best = best.unique("owner", keep="first")
    codes = np.full(owner_count, -1, np.int32)
    codes[best["owner"].to_numpy()] = best["value"].to_numpy()
    return Coded(column.values, codes).column()


def _changes(owner: Codes, codes: Codes) -> tuple[float, int]:
    """The rows beyond each owner's first, and how many of them would differ from another of its."""
    pairs, sizes = np.unique(pair_keys(owner, codes), return_counts=True)
    rows = np.bincount(pairs >> 32, sizes)
    alike = np.bincount(pairs >> 32, sizes * (sizes - 1.0))[rows > 1]
    rows = rows[rows > 1]
    return float((rows - 1 - alike / rows).sum()), int((rows - 1).sum())


def _restates(codes: Codes, rating: Floats) -> bool:
    """Whether the column is the rating in other words, such as "liked it"."""
    rated = ~np.isnan(rating)
    if np.count_nonzero(rated) < _LEAST_ROWS_TO_TELL:
        return False
    deviations = rating[rated] - rating[rated].mean(dtype=np.float64)
    sums, sizes = np.bincount(codes[rated], deviations), np.bincount(codes[rated])
    explained = (np.square(sums) / np.maximum(sizes, 1)).sum()
    return bool(explained > _MOST_VARIANCE_EXPLAINED * np.square(deviations).sum())
