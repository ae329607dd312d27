"""Which column holds the users, the items, the ratings and the rest."""

import re
from collections.abc import Collection

import polars as pl

from likemind.data.events import is_known_type
from likemind.data.names import ROLES, WEAKEST, best_named, rank
from likemind.data.options import ReadOptions
from likemind.data.table import Table, listed, name_key
from likemind.data.values import NO_VALUE, blank_as_null
from likemind.support.errors import LikemindError, unknown_name

Roles = dict[str, str]

_ALIASES = {"timestamp": "time", "date": "time", "type": "event", "count": "quantity"}
_OF_ITEMS = ("title", "category")
_VAGUE_EVENTS = ("type", "interaction", "activity", "kind")
_VAGUE_AMOUNTS = ("value", "label", "rate", "grade", "vote", "preference", "weight", "strength")
_BARE = {"user", "item", "time", "fold"}
_NUMBER = r"^[-+]?[\d.,]+([eE][-+]?\d+)?$"
_SAMPLE_ROWS, _MANY_ROWS = 2000, 20
_MOST_UNNAMED_COLUMNS = 7
_HIGHEST_USUAL_RATING, _HIGHEST_RATING = 10, 100
_EARLIEST_EPOCH = 1e8  # 1973
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d\d?(st|nd|rd|th)?", r"(\d\d){1,2}"
_DATE = (
    rf"(?i)^(\w+,? )?(\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?|{_DAY}[-/.]{_DAY}[-/.]{_YEAR}"
    rf"|{_DAY}[- ]{_MONTH}[-, ]+{_YEAR}|{_MONTH} +{_DAY},?( {_YEAR})?)"
    r"([T, ]+(at )?\d\d?:\d\d.*)?$"
)
_CLOCK = r"^\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*(?i:[ap]m)?$|^1899-12-3\d \d"


def given_roles(options: ReadOptions) -> dict[str, str | None]:
    """The roles that the user assigned. None says that no column has the role."""
    given = {}
    for spelt, name in options.columns.items():
        role = _ALIASES.get(key := str(spelt).strip().lower(), key)
        if role not in (*ROLES, "clock"):
            raise unknown_name("role", spelt, ROLES)
        given[role] = None if name is None or str(name).lower() in ("", "none") else str(name)
    return given


def recognise(table: Table, options: ReadOptions, wanted: Collection[str] = ROLES) -> Roles:
    """The column of each role that the table has. It never guesses between equals."""
    given = given_roles(options)
    roles: Roles = {}
    for role, name in given.items():
        if name is None or (role in _OF_ITEMS and table.find(name) is None):
            continue
        if (column := table.find(name)) is None:
            raise LikemindError(
                f"{table.name}: {unknown_name('column', name, table.frame.columns)}"
            )
        if column in roles.values() and role not in _OF_ITEMS:
            raise LikemindError(f"{table.name}: the column {column!r} cannot have two roles.")
        roles[role] = column
    reserved = {table.find(name) for name in options.context or ()} | set(roles.values())
    free = [name for name in table.frame.columns if name not in reserved]
    open_roles = [role for role in wanted if role not in given]
    if "fold" in free and "fold" in open_roles:  # which a reader adds, even without a header
        roles["fold"] = "fold"
        free.remove("fold")
    roles |= (_by_name if table.headed else _by_position)(table, free, open_roles, roles)
    if lacking := [role for role in ("user", "item") if role not in roles]:
        raise _no_column(table, lacking, [name for name in free if name not in roles.values()])
    return {role: roles[role] for role in (*ROLES, "clock") if role in roles}


def _by_name(table: Table, free: list[str], open_roles: list[str], given: Roles) -> Roles:
    roles: Roles = {}
    doubts: dict[str, list[str]] = {}
    for role in open_roles:
        names = [name for name in free if rank(role, name) is not None]
        names = best_named(role, [name for name in names if _could_be(role, table, name)])
        if len(names) > 1 and role not in ("basket", *_OF_ITEMS):
            doubts[role] = names
        elif names:
            roles[role] = min(names)
        free = [name for name in free if name not in names]
    if doubts:
        choices = "; ".join(
            f"the {role} could be {' or '.join(each)}" for role, each in doubts.items()
        )
        option = table.column_option({role: names[0] for role, names in doubts.items()})
        raise LikemindError(f"{table.name}: {choices}. Say which, for example with {option}")
    vague = {name_key(name): name for name in free}
    found = given | roles
    if "time" in found:
        clocks = [
            name for name in free if rank("time", name) is not None and _is_clock(table, name)
        ]
        if clocks and "clock" not in found:
            roles["clock"] = clocks[0]
    elif "time" in open_roles:
        possible = [name for name in free if rank("time", f"{name} time") is not None]
        if len(dated := [name for name in possible if holds_dates(table, name)]) == 1:
            roles["time"] = dated[0]
    if "event" in open_roles and "event" not in found:
        for name in (vague[key] for key in _VAGUE_EVENTS if key in vague):
            if "value" in vague or any(map(is_known_type, _sample(table, name).unique())):
                roles.setdefault("event", name)
    if "rating" in open_roles and "rating" not in found:
        if "event" in given | roles:
            roles |= {"rating": vague["value"]} if "value" in vague else {}
        elif found.keys() <= _BARE:
            for name in [vague[key] for key in _VAGUE_AMOUNTS if key in vague][:1]:
                if _share(_sample(table, name), _NUMBER) >= 0.5:
                    roles[_amount_role(table, name)] = name
    return {role: name for role, name in roles.items() if role in (*open_roles, "clock")}


def _by_position(table: Table, free: list[str], open_roles: list[str], given: Roles) -> Roles:
    """Without a header: the user, the item, and then whatever the values look like."""
    roles: Roles = {}
    if len(free) > _MOST_UNNAMED_COLUMNS and not given:
        return roles
    for name in free:
        sample = _sample(table, name)
        lacking = [role for role in ("user", "item") if role in open_roles and role not in roles]
        wants_amount = (given | roles).keys() <= _BARE and "rating" in open_roles
        role: str | None = None
        if holds_dates(table, name):
            role = "time"
        elif lacking:
            role = lacking[0]
        elif len(sample) and sum(map(is_known_type, sample[:100])) > len(sample[:100]) / 2:
            role = "event"
        elif _is_epoch(sample):
            role = "time"
        elif wants_amount and _share(sample, _NUMBER) >= 0.5:
            role = _amount_role(table, name)
        if role in open_roles:
            roles.setdefault(role, name)
    return roles


def _amount_role(table: Table, name: str) -> str:
    """Whether numbers without a telling name are ratings or counts."""
    values = _as_numbers(table.frame[name].unique().cast(pl.String))
    found, key = set(values.head(3)), name_key(name)
    if (
        key in ("weight", "strength")
        or (found <= {1} and len(table) >= _MANY_ROWS)
        or (key == "label" and found <= {0, 1})
    ):
        return "quantity"
    if (values.abs() <= _HIGHEST_USUAL_RATING).all():
        return "rating"
    if (values > _HIGHEST_RATING).any():
        return "quantity"
    rating, quantity = (table.column_option({role: name}) for role in ("rating", "quantity"))
    raise LikemindError(
        f"{table.name}: column {name}, from {values.min():g} to {values.max():g}, may hold "  # type: ignore[str-bytes-safe]
        f"ratings or counts. Add {rating} or {quantity}"
    )


def holds_dates(table: Table, name: str) -> bool:
    return _share(_sample(table, name), _DATE) > 0.5


def looks_like_ratings(table: Table, name: str) -> bool:
    sample = _sample(table, name)
    values = _as_numbers(sample)
    small = (values.abs() <= _HIGHEST_USUAL_RATING).all()
    return len(values) == len(sample) and values.n_unique() > 1 and small


def _could_be(role: str, table: Table, name: str) -> bool:
    """Whether the values allow what the name suggests: `Time` may hold Weekday and Weekend."""
    dtype = table.frame[name].dtype
    if role == "time":
        if dtype in (pl.Datetime, pl.Date):
            return True
        sample = _sample(table, name)
        if rank(role, name) == WEAKEST or name_key(name) == "day":
            return holds_dates(table, name) or _is_epoch(sample)
        return _share(sample, r"\d") >= 0.5 and not _is_clock(table, name)
    if role == "quantity" and rank(role, name):
        return _share(_sample(table, name), r"\d|(?i:^(true|false|yes|no)$)") >= 0.5
    if role in ("event", "basket", "fold"):
        return bool(table.frame[name].null_count() < len(table))
    return True


def _is_clock(table: Table, name: str) -> bool:
    return _share(_sample(table, name), _CLOCK) > 0.5


def _is_epoch(sample: pl.Series) -> bool:
    values = _as_numbers(sample)
    return len(values) > len(sample) / 2 and (values >= _EARLIEST_EPOCH).mean() > 0.9  # type: ignore[operator]


def _sample(table: Table, name: str) -> pl.Series:
    """The text of the column's first values that are not blank."""
    column = table.frame[name]
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(dtype=pl.String)
    if column.head(_SAMPLE_ROWS).has_nulls():
        column = column.drop_nulls()
    text = column.head(_SAMPLE_ROWS).cast(pl.String).str.strip_chars()
    return blank_as_null(text, NO_VALUE).drop_nulls()


def _share(sample: pl.Series, pattern: str) -> float:
    return int(sample.str.contains(pattern).sum()) / max(len(sample), 1)


def _as_numbers(text: pl.Series) -> pl.Series:
    values = text.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)
    return values.filter(values.is_finite())


def _no_column(table: Table, lacking: list[str], free: list[str]) -> LikemindError:
    message = f"{table.name} has no {' or '.join(lacking)} column that likemind recognises. "
    if not table.frame.width:
        return LikemindError(f"{table.name} is empty.")
    message += f"Its columns are: {listed(table.frame.columns, 30)}."
    likely = sorted(free, key=lambda name: not re.search(r"(?i)(id|code|no)$", name))
    if len(likely) >= len(lacking):
        option = table.column_option(dict(zip(lacking, likely, strict=False)))
        message += f" Name the right one, for example with {option}"
    elif table.frame.width == 1 and table.from_file:
        message += " If its fields have an unusual separator, name that with --separator."
    cells = [_sample(table, name) for name in free[1:4]]
    if (
        table.from_file
        and len(free) > 1
        and all(each.str.contains(_NUMBER).all() for each in cells)
    ):
        message += "\nIf it has a row for each user and a column for each item, add --matrix"
    return LikemindError(message)
