"""Which column holds the users, the items, the ratings and the rest."""

from collections.abc import Collection

import numpy as np
import polars as pl

from likemind._core.arrays import Doubles
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.words import listed, name_key, spaced
from likemind.data.frames.names import ROLES, WEAKEST, best_named, is_code, rank
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.outliers import HIGHEST_USUAL_RATING, rating_outliers
from likemind.data.frames.samples import Sample, rough_numbers
from likemind.data.frames.table import Table
from likemind.data.ids import Coded

Roles = dict[str, str]

_ALIASES = {"timestamp": "time", "date": "time", "type": "event", "count": "quantity"}
_OF_ITEMS = ("title", "category")
_VAGUE_EVENTS = ("type", "interaction", "activity", "kind")
_VAGUE_AMOUNTS = spaced("value label rate grade vote preference weight strength feedback")
_BARE = {"user", "item", "time", "fold", "session"}
_MOST_UNNAMED_COLUMNS = 7
_HIGHEST_RATING = 100
_MANY_ROWS = 20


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
    declared = {
        role: name for role, name in table.roles.items() if role not in given and role in wanted
    }
    given |= declared
    claimed = {*roles.values(), None}
    roles |= {
        role: name
        for role, name in declared.items()
        if name and (name not in claimed or role in _OF_ITEMS)
    }
    reserved = {table.find(name) for name in options.context or ()} | set(roles.values())
    free = [name for name in table.frame.columns if name not in reserved]
    open_roles = [role for role in wanted if role not in given]
    roles |= _by_name(table, free, open_roles)
    free = [name for name in free if name not in roles.values()]
    unsettled = [role for role in open_roles if role not in roles]
    guessed = (_by_values if table.headed else _by_position)(table, free, unsettled, roles)
    roles |= {role: name for role, name in guessed.items() if role in (*unsettled, "clock")}
    if "session" in unsettled and rank("session", roles.get("user", "")) is not None:
        roles["session"] = roles["user"]
    if "user" not in roles or "item" not in roles:
        raise _no_column(table, roles)
    if "title" in open_roles and name_key(title := roles.get("title", "")) == "name":
        # A bare `Name` may be the customer's.
        head = table.frame.head(10_000)
        if head.n_unique([roles["user"], title]) < head.n_unique([roles["item"], title]):
            del roles["title"]
    return {role: roles[role] for role in (*ROLES, "clock") if role in roles}


def _by_name(table: Table, free: list[str], open_roles: list[str]) -> Roles:
    roles: Roles = {}
    doubts: dict[str, list[str]] = {}
    for role in open_roles:
        named = [name for name in free if rank(role, name) is not None]
        names = best_named(role, [name for name in named if _could_be(role, table.frame[name])])
        if len(names) > 1 and role not in ("basket", "session", "price", *_OF_ITEMS):
            doubts[role] = names
        elif names:
            roles[role] = min(names)
        free = [name for name in free if name not in names]
    if doubts:
        choices = (f"the {role} could be {' or '.join(each)}" for role, each in doubts.items())
        option = table.column_option({role: names[0] for role, names in doubts.items()})
        raise LikemindError(f"{table.name}: {'; '.join(choices)}. Say which, as with {option}")
    return roles


def _could_be(role: str, column: pl.Series) -> bool:
    """Whether the values allow what the name suggests: `Time` may hold Weekday and Weekend."""
    if role == "time" and column.dtype not in (pl.Datetime, pl.Date):
        sample = Sample(column)
        if rank(role, column.name) == WEAKEST or name_key(column.name) == "day":
            return sample.has_dates() or sample.has_epochs()
        return sample.mostly(r"\d") and not sample.has_clocks()
    if role in ("fold", "price") or (role == "quantity" and rank(role, column.name)):
        return Sample(column).mostly(r"\d|(?i:^(true|false|yes|no)$)")
    return role not in ("event", "basket", "session") or column.count() > 0


def _by_values(table: Table, free: list[str], open_roles: list[str], known: Roles) -> Roles:
    """The roles of columns whose names are vague."""
    roles: Roles = {}
    vague = {name_key(name): name for name in free}
    if "time" in known and "clock" not in known:
        timely = (name for name in free if rank("time", name) is not None)
        if clocks := [name for name in timely if Sample(table.frame[name]).has_clocks()]:
            roles["clock"] = clocks[0]
    elif "time" in open_roles:
        timely = (name for name in free if rank("time", f"{name} time") is not None)
        if len(dated := [name for name in timely if Sample(table.frame[name]).has_dates()]) == 1:
            roles["time"] = dated[0]
    for name in (vague[key] for key in _VAGUE_EVENTS if key in vague and "event" in open_roles):
        if "value" in vague or Sample(table.frame[name]).has_event_types():
            roles.setdefault("event", name)
    amount = next((vague[key] for key in _VAGUE_AMOUNTS if key in vague), None)
    is_amount = amount is not None and Sample(table.frame[amount]).has_numbers()
    if "event" in known | roles and "value" in vague:
        roles["rating"] = vague["value"]
    elif amount and is_amount and "rating" in open_roles and (known | roles).keys() <= _BARE:
        roles[_amount_role(table, amount)] = amount
    return roles


def _by_position(table: Table, free: list[str], open_roles: list[str], known: Roles) -> Roles:
    """Without a header: the user, the item, and then whatever the values look like."""
    samples = {name: Sample(table.frame[name]) for name in free[: _MOST_UNNAMED_COLUMNS + 1]}
    ids = [role for role in ("user", "item") if role in open_roles]
    dated = [name for name in samples if samples[name].has_dates()]
    roles = {"time": dated[0]} if dated else {}
    others = [name for name in samples if name not in dated]
    is_matrix = len(others) > 4 and all(samples[name].has_ratings() for name in others[1:])
    is_unclear = len(free) > _MOST_UNNAMED_COLUMNS or is_matrix or roles.get("time") == "2"
    if len(ids) == 2 and is_unclear:
        return {}
    roles |= dict(zip(ids, others, strict=False))
    for name in others[len(ids) :]:
        sample, found = samples[name], (known | roles).keys()
        is_fourth = name == "4" == free[-1] and "rating" in found
        is_second_rating = sample.has_ratings() and len(table) >= _MANY_ROWS
        if sample.has_event_types():
            roles.setdefault("event", name)
        elif sample.has_epochs() or (is_fourth and sample.has_numbers() and not is_second_rating):
            roles.setdefault("time", name)
        elif "rating" in open_roles and found <= _BARE and len(sample.text):
            # Text in a third and last column is most likely a rating that is misspelt.
            role = _amount_role(table, name) if sample.has_numbers() else "rating"
            if len(free) <= 3 or (sample.has_numbers() and (role == "rating" or len(free) == 4)):
                roles[role] = name
    return roles


def _amount_role(table: Table, name: str) -> str:
    """Whether numbers without a telling name are ratings or counts."""
    values = _distinct_amounts(table.frame[name])
    found, key = set(values[:3]), name_key(name)
    only_ones = found <= {1} and len(table) >= _MANY_ROWS
    if only_ones or key in ("weight", "strength") or (key == "label" and found <= {0, 1}):
        return "quantity"
    if (abs(values) <= HIGHEST_USUAL_RATING).all():
        return "rating"
    if values.max() > _HIGHEST_RATING:
        return "quantity"
    rating, quantity = (table.column_option({role: name}) for role in ("rating", "quantity"))
    raise LikemindError(
        f"{table.name}: column {name}, from {values.min():g} to {values.max():g}, may hold "
        f"ratings or counts. Add {rating} or {quantity}"
    )


def _distinct_amounts(column: pl.Series) -> Doubles:
    """An outlier must not make ratings look like counts."""
    coded = Coded.of(column)
    values = rough_numbers(coded.values.cast(pl.String)).to_numpy()
    outliers = rating_outliers(np.append(values, np.nan)[coded.codes])
    return np.setdiff1d(values[~np.isnan(values)], outliers)


def _no_column(table: Table, roles: Roles) -> LikemindError:
    if not (names := table.frame.columns):
        return LikemindError(f"{table.name} is empty.")
    lacking = [role for role in ("user", "item") if role not in roles]
    message = (
        f"{table.name} has no {' or '.join(lacking)} column that likemind recognises. "
        f"Its columns are: {listed(names, 30)}."
    )
    free = [name for name in names if name not in roles.values() or name == roles.get("basket")]
    numeric = sum(Sample(table.frame[name]).has_numbers() for name in free[-9:])
    lists = [
        name
        for name in free
        if table.frame[name].dtype in (pl.List(pl.String), pl.List(pl.List(pl.String)))
        or Sample(table.frame[name]).has_id_lists()
    ]
    if lacking == ["item"] and lists:
        option = table.column_option({"item": lists[0]})
        message += f" {lists[0]} holds lists of items: to read a row for each, add {option}"
    elif len(names) > 3 and numeric >= min(len(free), 9) - 1 > 1:
        message += " For a matrix of users by items, add --matrix."
        message += " For a list of items on each line, add --format sequences, sessions or baskets."
    elif len(free) >= len(lacking):
        likely = sorted(free, key=lambda name: (not is_code(name), name != roles.get("basket")))
        if lacking == ["item"] and "basket" in roles:  # an order can stand in only for its user
            likely = [name for name in likely if is_code(name) and rank("basket", name) is None]
            likely.append("NAME")
        option = table.column_option(dict(zip(lacking, likely, strict=False)))
        message += f" Name the right one, as with {option}"
    elif table.separator and len(names) == 1:
        message += " If its fields have an unusual separator, name that with --separator."
    return LikemindError(message)
