"""The columns that have a role, as checked values, and the rules for rows that lack one."""

from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from likemind.data.events import NEGATIVE_TYPES, event_type
from likemind.data.ids import Coded
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.data.intake.attributes import blank_rows, blanked
from likemind.data.intake.sieve import Sieve
from likemind.data.interactions import Interactions
from likemind.data.tables.id_columns import ROUNDED, read_ids
from likemind.data.tables.names import is_count
from likemind.data.tables.options import ReadOptions
from likemind.data.tables.roles import Roles
from likemind.data.tables.samples import WORKBOOK_DAY
from likemind.data.tables.table import Table
from likemind.data.tables.times import seconds
from likemind.data.tables.values import amounts, labels, numbers
from likemind.kernels.arrays import Codes, Doubles, Floats, Positions
from likemind.support.errors import LikemindError
from likemind.support.words import counted, name_key

Value = TypeVar("Value", bound=np.generic)

_YEAR_1, _YEAR_10000 = -62_135_596_800, 253_402_300_799


class Records:
    """Every column holds the `chosen` rows only, in the order of the table."""

    def __init__(self, table: Table, roles: Roles, options: ReadOptions) -> None:
        self._roles, self._options = roles, options
        self.sieve = Sieve(table)
        self.notes: list[str] = []
        user, item = self._ids(table)
        values = [
            name
            for role, name in roles.items()
            if role not in ("user", "item", "title", "category")
        ]
        self._table = table.with_frame(table.frame[values])
        if self.sieve.kept is not None and values:
            self._table = blanked(self._table, ~self.sieve.kept)
        event = self._events()
        quantity = self._quantities(event)
        rating, event = self._ratings(event)
        time, fold = self._times(), self._folds()
        self.chosen = chosen = None if self.sieve.kept is None else self.sieve.kept.copy()
        if not len(table) or (chosen is not None and not chosen.any()):
            raise self._nothing_left(table)
        self.user, self.item = self._chosen_codes(user), self._chosen_codes(item)
        self.event = None if event is None else self._chosen_codes(event)
        self.rating, self.time = self._chosen(rating), self._chosen(time)
        self._quantity, self._fold = self._chosen(quantity), self._chosen(fold)

    def _chosen(self, column: NDArray[Value] | None) -> NDArray[Value] | None:
        return column if column is None or self.chosen is None else column[self.chosen]

    def _chosen_codes(self, coded: Coded) -> Coded:
        return coded if self.chosen is None else coded.compacted(self.chosen)

    def interactions(self, user: Codes, item: Codes) -> Interactions:
        event = None if self.event is None else self.event.codes
        columns = self.rating, self._every_time(), event, self._quantity, self._baskets()
        return Interactions(user, item, *columns, fold=self._fold)

    def without(self, rows: Interactions, superseded: Positions, order: Positions) -> Interactions:
        """A superseded rating goes. An event that merely carried one stays, without it."""
        if not len(superseded):
            return rows
        if self.event is not None and rows.rating is not None and rows.event is not None:
            carried = (self.event.values != "rating").to_numpy()[rows.event[superseded]]
            rows.rating[superseded[carried]] = np.nan
            superseded = superseded[~carried]
            if count := np.count_nonzero(carried):
                self.notes.append(
                    f"Kept {counted(int(count), 'event')} without the rating, which a later one "
                    "replaces."
                )
        origins = order[superseded]
        if self.chosen is not None:
            origins = np.flatnonzero(self.chosen)[origins]
        self.sieve.set_aside("replaced by a later rating of the same pair", origins)
        kept = np.ones(len(rows), np.bool_)
        kept[superseded] = False
        return rows.take(kept)

    def _every_time(self) -> Doubles | None:
        """A row without a time counts as the earliest, so no split by time tests on it."""
        if self.time is None or not np.isnan(self.time.min()):
            return self.time
        unknown = np.isnan(self.time)
        self.notes.append(
            f"Kept {counted(int(unknown.sum()), 'row')} with no time, as the earliest."
        )
        return None if unknown.all() else np.where(unknown, np.nanmin(self.time), self.time)

    def _ids(self, table: Table) -> tuple[Coded, Coded]:
        ids = {role: read_ids(table, self._roles[role], role) for role in ("user", "item")}
        for row, reason in table.flaws.items():
            self.sieve.set_aside(reason, np.array([row]))
        for role, coded in ids.items():
            if coded.codes.min(initial=0) < 0:
                lacking = np.flatnonzero(coded.codes < 0)
                self.sieve.skip_empty(lacking[blank_rows(table.frame[lacking])])
                self.sieve.set_aside(f"with no {role}", lacking)
            if table.textual and (rounded := coded.values.str.contains(ROUNDED)).any():
                self.sieve.set_aside(
                    "with an id that a spreadsheet rounded", coded.rows_with(rounded)
                )
        if table.textual and table.headed:
            headings = {role: coded.values == self._roles[role] for role, coded in ids.items()}
            if all(heading.any() for heading in headings.values()):
                user, item = (ids[role].rows_with(heading) for role, heading in headings.items())
                self.sieve.set_aside("repeating the header", user & item)
        return ids["user"], ids["item"]

    def _events(self) -> Coded | None:
        if "event" not in self._roles:
            return None
        spelt = labels(self._table, self._roles["event"])
        types = pl.Series(list(map(event_type, spelt.values)), dtype=pl.String)
        events = spelt.renamed(types, alphabetical=True)
        self.sieve.set_aside("with no event type", events.codes < 0)
        return events

    def _amounts(self, role: str, table: Table) -> Floats:
        return amounts(table, self._roles[role], role, self._options.decimal)

    def _quantities(self, event: Coded | None) -> Floats | None:
        if "quantity" not in self._roles:
            return None
        quantity = np.nan_to_num(self._amounts("quantity", self._table), nan=1.0)
        returned = quantity < 0
        if event is not None:
            returned &= ~event.rows_with(event.values.is_in(NEGATIVE_TYPES))
        self.sieve.set_aside("with a negative quantity (returns)", returned)
        if (
            is_count(name := self._roles["quantity"])
            and event is None
            and "rating" not in self._roles
        ):
            self.sieve.set_aside(f"with 0 in {name}", quantity == 0)
        return np.abs(quantity)

    def _ratings(self, event: Coded | None) -> tuple[Floats | None, Coded | None]:
        """Also the events, as order lines of which only some are rated become purchases."""
        if "rating" not in self._roles:
            return None, event
        name, table = self._roles["rating"], self._table
        is_rating = None if event is None else event.rows_with(event.values == "rating")
        if is_rating is not None and name_key(name) == "value":
            table = blanked(table, ~is_rating)
        rating = self._amounts("rating", table)
        if (scale := self._options.scale) is not None:
            low, high = np.float32(scale[0]), np.float32(scale[1])
            table.refuse(
                name, (rating < low) | (rating > high), f"is outside the scale {low:g} to {high:g}."
            )
        if not (blank := np.isnan(rating)).any():
            return rating, event
        if is_rating is not None:
            self.sieve.set_aside("with no rating", blank & is_rating)
        elif "quantity" in self._roles and not is_count(self._roles["quantity"]):
            if (blank if self.sieve.kept is None else blank & self.sieve.kept).any():
                event = Coded(pl.Series(["purchase"]), np.zeros(len(rating), np.int32))
        else:
            self.sieve.set_aside("with no rating", blank)
        return None if blank.all() else rating, event

    def _times(self) -> Doubles | None:
        return read_times(self._table, self._roles, self._options)

    def _folds(self) -> Codes | None:
        if (name := self._roles.get("fold")) is None:
            return None
        folds = numbers(self._table, name, None).fill_null(0)
        self._table.refuse(
            name, (folds < 0) | (folds > 1000) | (folds % 1 != 0), "is not a fold's number."
        )
        return folds.cast(pl.Int32).to_numpy()

    def _baskets(self) -> Codes | None:
        if (name := self._roles.get("basket")) is None:
            return None
        baskets = read_ids(self._table, name, "basket").compacted(self.chosen)
        if (loose := baskets.codes < 0).any():
            # Rows without a basket share one only with the same user's rows of the same time.
            keys: dict[str, Any] = {"user": self.user.codes[loose]}
            keys["when"] = self.item.codes[loose] if self.time is None else self.time[loose]
            ranks = pl.DataFrame(keys).select(pl.struct(pl.all()).rank("dense")).to_series()
            baskets.codes[loose] = len(baskets.values) - 1 + ranks.to_numpy()
        return baskets.codes

    def _nothing_left(self, table: Table) -> LikemindError:
        if not self.sieve.counts():
            return LikemindError(f"{table.name} has no rows.")
        message = f"{table.name} has no usable rows: {self.sieve.summary()}."
        if "with no rating" in self.sieve.counts():
            message += f" To read it without ratings, add {table.column_option({'rating': 'none'})}"
        return LikemindError(message)


def read_times(table: Table, roles: Roles, options: ReadOptions) -> Doubles | None:
    """The time column, with the time of day added where that has a column of its own."""
    if "time" not in roles:
        return None
    times = seconds(table, roles["time"], options)
    if not _YEAR_1 <= times.min(initial=0) <= times.max(initial=0) <= _YEAR_10000:
        impossible = (times < _YEAR_1) | (times > _YEAR_10000)
        table.refuse(roles["time"], impossible, "is too far from today to be a time.")
    if (clock := roles.get("clock")) is None or np.nansum(times % SECONDS_PER_DAY):
        return times
    text = table.frame[clock].cast(pl.String).str.strip_chars().str.replace(WORKBOOK_DAY, "")
    on_first_day = table.with_frame(("1970-01-01 " + text).to_frame(clock))
    return times + np.nan_to_num(seconds(on_first_day, clock, options))
