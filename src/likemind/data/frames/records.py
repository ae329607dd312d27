"""The columns that have a role, as checked values, and the rules for rows that lack one."""

from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from likemind._core.arrays import Codes, Doubles, Floats, Mask, Positions
from likemind._core.errors import LikemindError
from likemind._core.keys import pair_keys
from likemind._core.pool import map_chunks
from likemind._core.words import counted, listed, name_key
from likemind.data.feedback import Kind, event_type, kind_of
from likemind.data.frames.id_columns import ROUNDED, read_ids
from likemind.data.frames.names import is_count
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.outliers import bounds, rating_outliers
from likemind.data.frames.roles import Roles
from likemind.data.frames.table import Table, blank_rows, distinct_names
from likemind.data.frames.times import read_times
from likemind.data.frames.values import amounts, labels, numbers
from likemind.data.ids import Coded
from likemind.data.interactions import Interactions

Value = TypeVar("Value", bound=np.generic)

_ID_AND_ITEM_ROLES = ("user", "item", "title", "category")
_UNDOINGS = {Kind.CART: "remove", Kind.REMOVE: "remove"}
_EMPTY = ""
_ROWS_WORTH_A_THREAD = 2**18


class Records:
    """The usable rows of a table, in its order. `rejected` has the others, with their reasons."""

    def __init__(self, table: Table, roles: Roles, options: ReadOptions) -> None:
        self._roles, self._options = roles, options
        self.rejected = RejectedRows(table)
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.labels: dict[str, pl.Series] = {}
        user, item = self._ids(table)
        # One column may have two roles, such as a session that also stands for the user.
        values = {name for role, name in roles.items() if role not in _ID_AND_ITEM_ROLES}
        self._table = table.with_frame(pl.DataFrame([table.frame[name] for name in values]))
        if self.rejected.kept is not None:
            self._table = self._table.blanked(~self.rejected.kept)
        event = self._events()
        quantity, event = self._quantities(event)
        rating, event = self._ratings(event)
        time, fold = read_times(self._table, roles, options), self._folds()
        price = self._prices()
        # None if all rows are. A copy, as superseded ratings are set aside later.
        self.usable = None if self.rejected.kept is None else self.rejected.kept.copy()
        if not len(table) or (self.usable is not None and not self.usable.any()):
            raise self._nothing_left(table)
        self.user, self.item = self._usable_codes(user), self._usable_codes(item)
        self.event = None if event is None else self._usable_codes(event)
        self.rating, self.time = self._usable(rating), self._usable(time)
        self._quantity, self._fold = self._usable(quantity), self._usable(fold)
        self.price = self._usable(price)

    def _usable(self, column: NDArray[Value] | None) -> NDArray[Value] | None:
        return column if column is None or self.usable is None else column[self.usable]

    def _usable_codes(self, coded: Coded) -> Coded:
        return coded if self.usable is None else coded.compacted(self.usable)

    def interactions(self, user: Codes, item: Codes) -> Interactions:
        event = None if self.event is None else self.event.codes
        columns = self.rating, self._every_time(), event, self._quantity, self._baskets()
        session = self._groups("session")
        return Interactions(
            user, item, *columns, fold=self._fold, session=session, price=self.price
        )

    def without(self, rows: Interactions, superseded: Positions) -> Interactions:
        """Drop superseded ratings. An event that merely carried one stays, without it."""
        assert rows.arrival is not None
        if self.event is not None and rows.rating is not None and rows.event is not None:
            carried = (self.event.values != "rating").to_numpy()[rows.event[superseded]]
            rows.rating[superseded[carried]] = np.nan
            superseded = superseded[~carried]
            if carried.any():
                events = counted(int(carried.sum()), "event")
                self.notes.append(f"Kept {events} without the rating, which a later one replaces.")
        if not len(superseded):
            return rows
        origins = rows.arrival[superseded].astype(np.intp)
        if self.usable is not None:
            origins = np.flatnonzero(self.usable)[origins]
        self.rejected.set_aside("replaced by a later rating of the same pair", origins)
        kept = np.ones(len(rows), np.bool_)
        kept[superseded] = False
        return rows.take(kept)

    def _every_time(self) -> Doubles | None:
        """A row without a time counts as the earliest, so no split by time tests on it."""
        if self.time is None or not np.isnan(self.time.min()):
            return self.time
        unknown = np.isnan(self.time)
        rows = counted(int(unknown.sum()), "row")
        self.notes.append(f"Kept {rows} with no time, as the earliest.")
        return None if unknown.all() else np.where(unknown, np.nanmin(self.time), self.time)

    def _ids(self, table: Table) -> tuple[Coded, Coded]:
        def read(start: int, stop: int) -> dict[str, Coded]:
            roles = ("user", "item")[start:stop]
            return {role: read_ids(table, self._roles[role], role) for role in roles}

        parts = map_chunks(read, 2, 1 if len(table) > _ROWS_WORTH_A_THREAD else 2, "Reading ids")
        ids = parts[0] | parts[-1]
        for reason, flawed in table.flawed_rows().items():
            self.rejected.set_aside(reason, flawed)
        for role, coded in ids.items():
            if coded.codes.min(initial=0) < 0:
                lacking = np.flatnonzero(coded.codes < 0)
                self.rejected.skip_empty(lacking[blank_rows(table.frame[lacking])])
                self.rejected.set_aside(f"with no {role}", lacking)
            if table.textual and (rounded := coded.values.str.contains(ROUNDED)).any():
                rows = coded.rows_with(rounded)
                self.rejected.set_aside("with an id that a spreadsheet rounded", rows)
        if table.textual and table.headed:
            headings = {role: coded.values == self._roles[role] for role, coded in ids.items()}
            if all(heading.any() for heading in headings.values()):
                user, item = (ids[role].rows_with(heading) for role, heading in headings.items())
                self.rejected.set_aside("repeating the header", user & item)
        return ids["user"], ids["item"]

    def _events(self) -> Coded | None:
        if "event" not in self._roles:
            return None
        spelt = labels(self._table, self._roles["event"])
        types = pl.Series(list(map(event_type, spelt.values)), dtype=pl.String)
        events = spelt.renamed(types, alphabetical=True)
        self.rejected.set_aside("with no event type", events.codes < 0)
        return events

    def _quantities(self, event: Coded | None) -> tuple[Floats | None, Coded | None]:
        """Also the events: a negative quantity is a return, or a removal from the cart."""
        if (name := self._roles.get("quantity")) is None:
            return None, event
        given = amounts(self._table, name, "quantity", self._options.decimal)
        negative = given < 0
        if is_count(name) and event is None:
            self.rejected.set_aside(f"with a negative number in {name}", negative)
            if "rating" not in self._roles:
                self.rejected.set_aside(f"with 0 in {name}", given == 0)
        elif negative.any():
            event = event or Coded(pl.Series(["purchase"]), np.zeros(len(given), np.int32))
            names = event.values.to_list()
            undone = [_UNDOINGS.get(kind_of(each), "return") for each in names]
            codes = event.codes + (negative & (event.codes >= 0)) * np.int32(len(names))
            types = pl.Series([*names, *undone])
            event = Coded(types, codes).renamed(types, alphabetical=True).compacted()
            rows = counted(int(negative.sum()), "row")
            self.notes.append(f"Read {rows} with a negative quantity as returns.")
        lacking = np.isnan(given)
        if event is not None:
            lacking &= ~event.rows_with(event.values.is_in(["remove", "return"]))
        return np.where(lacking, np.float32(1), np.abs(given)), event

    def _prices(self) -> Floats | None:
        if (name := self._roles.get("price")) is None:
            return None
        return np.abs(amounts(self._table, name, "price", self._options.decimal))

    def _ratings(self, event: Coded | None) -> tuple[Floats | None, Coded | None]:
        """Also the events, as order lines of which only some are rated become purchases."""
        if (name := self._roles.get("rating")) is None:
            return None, event
        table = self._table
        is_rating = None if event is None else event.rows_with(event.values == "rating")
        if is_rating is not None and name_key(name) == "value":
            table = table.blanked(~is_rating)
        rating = amounts(table, name, "rating", self._options.decimal)
        if len(outliers := self._off_scale(rating, name)):
            rating = rating.copy()
            rating[outliers] = np.nan
        if not np.isnan(rating.min(initial=0)):
            return rating, event
        blank = np.isnan(rating)
        if event is None and "quantity" in self._roles and not is_count(self._roles["quantity"]):
            if (blank if self.rejected.kept is None else blank & self.rejected.kept).any():
                event = Coded(pl.Series(["purchase"]), np.zeros(len(rating), np.int32))
        else:
            lacking = blank if is_rating is None else blank & is_rating
            self.rejected.set_aside("with a rating off the scale", outliers[lacking[outliers]])
            self.rejected.set_aside("with no rating", lacking)
        return None if blank.all() else rating, event

    def _off_scale(self, rating: Floats, name: str) -> Positions:
        """Off a declared scale, a rating is an error. Off that of the others, it is no rating."""
        if self._options.scale is not None:
            low, high = np.array(self._options.scale, np.float32)
            # Exports such as Book-Crossing's write 0 for "not rated".
            unrated = (rating == 0) & (low > 0)
            outside = ((rating < low) | (rating > high)) & ~unrated
            self._table.refuse(name, outside, f"is outside the scale {low:g} to {high:g}.")
            return np.flatnonzero(unrated)
        if len(values := rating_outliers(rating)):
            rows = np.flatnonzero(np.isin(rating, values))
            low, high = bounds(np.delete(rating, rows))
            self.warnings.append(
                f"Read {listed((f'{value:g}' for value in values), 5)} as no rating, in "
                f"{counted(len(rows), 'row')}: the other ratings lie from {low:g} to {high:g}. "
                f"To keep such values, add {self._table.scale_option(*bounds(rating))}."
            )
            return rows
        return np.empty(0, np.intp)

    def _folds(self) -> Codes | None:
        if (name := self._roles.get("fold")) is None:
            return None
        folds = numbers(self._table, name, None).fill_null(0)
        wrong = (folds < 0) | (folds > 1000) | (folds % 1 != 0)
        self._table.refuse(name, wrong, "is not a fold's number.")
        return folds.cast(pl.Int32).to_numpy()

    def _groups(self, role: str) -> Codes | None:
        """Baskets or sessions. Each is one user's, even if they are numbered within users."""
        if (name := self._roles.get(role)) is None:
            return None
        ids, codes = read_ids(self._table, name, role).compacted(self.usable)
        owners = np.empty(len(ids) + 1, np.int32)
        owners[codes] = self.user.codes
        if ((owners[codes] != self.user.codes) & (codes >= 0)).any():
            keys, codes = Coded.of(pl.Series(pair_keys(self.user.codes, codes)).replace(-1, None))
            ids = ids.gather(keys & 0xFFFFFFFF)
        self.labels[role] = ids
        return codes

    def _baskets(self) -> Codes | None:
        baskets = self._groups("basket")
        if baskets is not None and (loose := baskets < 0).any():
            # Rows without a basket share one only with the same user's rows of the same time.
            keys: dict[str, Any] = {"user": self.user.codes[loose]}
            keys["when"] = self.item.codes[loose] if self.time is None else self.time[loose]
            ranks = pl.DataFrame(keys).select(pl.struct(pl.all()).rank("dense")).to_series()
            baskets[loose] = len(self.labels["basket"]) + (ranks.to_numpy() - 1)
        return baskets

    def _nothing_left(self, table: Table) -> LikemindError:
        if not self.rejected.counts():
            return LikemindError(f"{table.name} has no rows.")
        message = f"{table.name} has no usable rows: {self.rejected.summary()}."
        if "with no rating" in self.rejected.counts():
            message += f" To read it without ratings, add {table.column_option({'rating': 'none'})}"
        return LikemindError(message)


class RejectedRows:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.kept: Mask | None = None  # None while every row is
        self._rows: dict[str, Positions] = {}

    def set_aside(self, reason: str, rows: Mask | Positions) -> None:
        """`reason` completes "3 rows ...". A row keeps the first reason that it is given."""
        positions = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        if self.kept is not None:
            positions = positions[self.kept[positions]]
        if len(positions):
            if self.kept is None:
                self.kept = np.ones(len(self.table), np.bool_)
            self.kept[positions] = False
            self._rows[reason] = np.concatenate([self._rows.get(reason, positions[:0]), positions])

    def skip_empty(self, rows: Positions) -> None:
        """Empty rows are not data, so they are not counted."""
        self.set_aside(_EMPTY, rows)

    def counts(self) -> dict[str, int]:
        return {reason: len(rows) for reason, rows in self._rows.items() if reason != _EMPTY}

    def summary(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.counts().items())

    def frame(self) -> pl.DataFrame:
        """The rows as they were read, after their file, line and reason."""
        counts = self.counts()
        rows = np.concatenate([np.empty(0, np.intp), *(self._rows[reason] for reason in counts)])
        which = np.repeat(np.arange(len(counts)), list(counts.values()))
        order = np.argsort(rows)
        reasons = pl.Series("reason", list(counts), pl.String).gather(which[order])
        cells = self.table.frame[rows[order]].cast({pl.Enum: pl.String, pl.Categorical: pl.String})
        columns = [*self.table.origins(rows[order]), reasons, *map(_flat, cells)]
        names = distinct_names(column.name for column in columns)
        return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _flat(column: pl.Series) -> pl.Series:
    """A CSV file has no place for lists."""
    if not column.dtype.is_nested():
        return column
    return pl.Series(
        column.name, [each and str(each) for each in column.to_list()], pl.String, strict=False
    )
