"""Shop exports as plain interactions: nested lines, guests, cancelled orders and prices."""

import hashlib
from dataclasses import replace

import numpy as np
import polars as pl

from likemind._core.words import counted, name_key, spaced
from likemind.data.feedback import event_type
from likemind.data.frames.conversion import flattened
from likemind.data.frames.id_columns import GUESTS, read_ids
from likemind.data.frames.names import ROLES, names_ids
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.roles import given_roles, recognise
from likemind.data.frames.samples import Sample
from likemind.data.frames.table import Table
from likemind.data.frames.values import labels, numbers
from likemind.data.ids import Coded
from likemind.io.formats import FORMATS, Format, format_of

_VOID = spaced("cancelled canceled refunded voided expired failed trash draft checkoutdraft")
_CANCELLED = "of cancelled or refunded orders"
# What any log may have, beside the columns that its roles' names give away.
_PLAIN_LOG = {
    "fallback": "email, customer_email, billing_email, user_email, email_address, anonymous_id, "
    "user_pseudo_id, visitor_id, cookie_id",
    "status": "order_status, financial_status, status",
    "cancelled": "cancelled_at, canceled_at",
    "revenue": "revenue, line_total, row_total, line_revenue, item_revenue, sales_value",
}


def unnested(table: Table) -> Table:
    """A row for each item of a list, such as an order's `line_items`. Empty lists keep theirs."""
    for name, dtype in sorted(table.frame.schema.items(), key=lambda each: "item" not in each[0]):
        if isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct):
            fields = (f"{name.rpartition('.')[2]}.{field.name}" for field in dtype.inner.fields)
            is_lines = name.lower().endswith(("items", "products", "lines"))
            if is_lines and any(names_ids("item", field) for field in fields):
                return _exploded(table, table.frame[name])
    return table


def _exploded(table: Table, lists: pl.Series) -> Table:
    lengths = lists.list.len().fill_null(0).clip(1).to_numpy()
    rows = table.with_frame(table.frame.with_columns(pl.lit(None).alias(lists.name)))
    rows = rows.gather(np.repeat(np.arange(len(table)), lengths))
    return rows.with_frame(flattened(rows.frame.with_columns(lists.explode(empty_as_null=True))))


def interactions(table: Table, options: ReadOptions) -> Table:
    """The table as its known format, or else as any log, should be read."""
    forced = next((each for each in FORMATS if each.name == options.format), None)
    format = format_of(table, options) or forced
    if format is None and table.format not in (None, "recbole"):
        return table
    return _Export(table, format, options).table


class _Export:
    """One log while it is rewritten. Each step changes columns in place, or flags rows."""

    def __init__(self, table: Table, format: Format | None, options: ReadOptions) -> None:
        self._format = format = format or Format(None, "events", _PLAIN_LOG)
        self._options, self._given = options, given_roles(options)
        self.table = table
        if (
            (key := format.entries.get("parameter"))
            and (name := table.find("event_params"))
            and table.frame[name].dtype.is_nested()
        ):
            found = pl.element().filter(pl.element().struct["key"] == key)
            self._set(*flattened(table.frame[name].list.eval(found).list.first().to_frame(key)))
        # A format that lists its attributes has no other roles than those that it declares.
        closed = "attributes" in format.entries
        sources = {role: self._columns(role) for role in ROLES if role not in self._given}
        declared = {
            role: names[0] if names else None
            for role, names in sources.items()
            if closed or role in format.entries
        }
        self.table = replace(self.table, format=format.name, roles=declared)
        self._roles = roles = recognise(self.table, options)
        if format.kind == "orders" and "basket" in roles:
            self._fill_from_first_lines(
                [
                    roles.get("time"),
                    roles["user"],
                    *self._columns("status"),
                    *self._columns("cancelled"),
                ]
            )
        for role, names in sources.items():
            if role not in ("user", "item") and names[1:]:
                self._set(
                    pl.select(pl.coalesce(*map(self._text, names))).to_series().alias(names[0])
                )
            elif names and closed and role in ("basket", "title", "category"):
                self._set(self._text(names[0]))
        self._items_in_cells(roles["item"])
        self._identify("item", sources.get("item", []), closed)
        if options.guest is not None:
            ids = read_ids(self.table, roles["user"], "user").column()
            self._set(
                ids.set(ids.cast(pl.String).eq_missing(str(options.guest)), None).alias(
                    roles["user"]
                )
            )
        if "user" not in self._given:
            self._identify(
                "user", sources["user"] or [roles["user"], *self._columns("fallback")], closed
            )
        if format.name is not None and "event" in roles:
            self._events(roles["event"])
        if format.kind == "orders" or ("basket" in roles and "rating" not in roles):
            self._orders()
        if "price" not in self._given and (revenue := self._columns("revenue")):
            self._unit_prices(revenue[0])
        self._protect(closed)

    def _columns(self, key: str) -> list[str]:
        return self._format.columns(key, self.table)

    def _text(self, name: str) -> pl.Series:
        return labels(self.table, name).column().alias(name)

    def _numbers(self, name: str) -> pl.Series:
        return numbers(
            self.table.blanked(np.isin(np.arange(len(self.table)), [*self.table.flaws])),
            name,
            self._options.decimal,
        ).cast(pl.Float64)

    def _set(self, *columns: pl.Series | pl.Expr, **roles: str | None) -> None:
        frame = self.table.frame.with_columns(columns)
        self.table = replace(self.table, frame=frame, roles={**self.table.roles, **roles})

    def _flag(self, rows: pl.Series, reason: str) -> None:
        flaws = dict.fromkeys(rows.arg_true().to_list(), reason)
        self.table = replace(self.table, flaws={**flaws, **self.table.flaws})

    def _fill_from_first_lines(self, names: list[str | None]) -> None:
        order = self._text(self._roles["basket"])
        for name in filter(None, names):
            if self.table.frame[name].dtype == pl.String:
                self._set(pl.col(name).str.strip_chars().replace("", None))
            first = pl.when(order.is_not_null()).then(pl.col(name).drop_nulls().first().over(order))
            self._set(pl.coalesce(name, first))

    def _items_in_cells(self, name: str) -> None:
        column = self.table.frame[name]
        if Sample(column).has_id_lists():
            column = column.str.extract_all(r"[^\s,;|\[\]'\"]+")
        if isinstance(column.dtype, pl.List):
            self.table = _exploded(self.table, column)

    def _identify(self, role: str, names: list[str], closed: bool) -> None:
        """The first id that each row has. A fallback seen with just one better id becomes that."""
        names = [*dict.fromkeys(names)]
        if len(names) < 2 and not (closed and names):
            return
        ids: pl.Series | None = None
        for name in names:
            other = read_ids(self.table, name, role).column()
            if role == "user" and other.dtype == pl.String:
                other = other.str.to_lowercase().zip_with(
                    other.str.contains("@").fill_null(False), other
                )
            blank = other.cast(pl.String).str.to_lowercase().is_in(GUESTS).fill_null(False)
            if ids is None or (closed and not ids.count()):
                # In a plain log, 0 may be somebody, unless the next column shows many people.
                is_shared = (
                    closed or self.table.frame[names[1]].filter(blank).drop_nulls().n_unique() > 1
                )
                ids = other.set(blank, None) if is_shared else other
            elif (missing := ids.null_count()) and other.count():
                other = other.cast(pl.String).set(blank, None)
                pairs = pl.DataFrame({"id": ids.cast(pl.String), "other": other})
                known = pl.col("id").drop_nulls()
                link = pl.when(known.n_unique() == 1).then(known.first()).over("other")
                # Order 17 is not customer 17.
                own = pl.col("other").str.replace(r"^(\d+)$", f"{name_key(name)}-$1")
                ids = pairs.select(
                    pl.coalesce("id", pl.when(other.is_not_null()).then(link), own)
                ).to_series()
                if filled := missing - ids.null_count():
                    note = f"Took the {role} from {name} in {counted(filled, 'row')}."
                    self.table = replace(self.table, notes=(*self.table.notes, note))
        assert ids is not None
        column = f"{role} ({names[0]})" if [*self._roles.values()].count(names[0]) > 1 else names[0]
        self._set(ids.alias(column), **{role: column})
        self._roles[role] = column

    def _events(self, name: str) -> None:
        declared = self._format.entries.get("types", {})
        types = {
            name_key(each): type_ for type_, names in declared.items() for each in names.split(",")
        }
        spelt = labels(self.table, name)
        values = [types.get(name_key(each), event_type(each)) for each in spelt.values]
        events = Coded(pl.Series(values, dtype=pl.String), spelt.codes).column()
        self._set(events.alias(name))
        if (rating := self.table.roles.get("rating")) is not None:
            self._set(
                pl.when(events == "rating").then(rating).alias(rating),
                rating=rating if "rating" in values else None,
            )
        itemless = self.table.frame[self._roles["item"]].is_null()
        if "basket" in self._roles:
            # A refund of a whole order names the order and none of its items.
            order = self.table.frame[self._roles["basket"]]
            refunded = order.filter(itemless & (events == "return")).implode()
            self._flag(order.is_in(refunded) & events.is_in(["purchase", "return"]), _CANCELLED)
        self._flag(itemless & events.is_not_null(), "of events about no item")

    def _orders(self) -> None:
        void = [*_VOID, *self._format.entries.get("void", "").split()]
        for name in self._columns("parent"):
            self._flag(self._text(name) != "0", "that repeat their parent line")
        for name in self._columns("status"):
            status = self._text(name).str.to_lowercase().str.replace_all(r"^wc-|[\W_]", "")
            self._flag(status.is_in(void), _CANCELLED)
        for name in self._columns("cancelled"):
            self._flag(self._text(name).str.contains("[1-9]"), _CANCELLED)
        if self._format.kind == "orders" and (quantity := self._roles.get("quantity")):
            left = self._numbers(quantity) - sum(
                self._numbers(name).fill_null(0) for name in self._columns("undone")
            )
            self._set(left.alias(quantity))
            self._flag(left == 0, _CANCELLED)

    def _unit_prices(self, revenue: str) -> None:
        price = self._numbers(revenue)
        if (quantity := self._roles.get("quantity")) is not None:
            price = (price / self._numbers(quantity).fill_null(1).replace(0, None)).round(4)
        if (name := self._roles.get("price")) is not None:
            price = self._numbers(name).fill_null(price)
        self._set(price.alias(name := name or f"{revenue} per unit"), price=name)

    def _protect(self, closed: bool) -> None:
        """Blank the columns that a format does not ask for, and mind e-mail addresses as ids."""
        table, user = self.table, self._roles["user"]
        if closed:
            kept = {*self._roles.values(), *table.roles.values(), *self._columns("attributes")}
            kept |= {table.find(name) for name in self._options.context or ()}
            self._set(
                *(pl.lit(None).alias(name) for name in table.frame.columns if name not in kept)
            )
        if (
            table.frame[user].dtype != pl.String
            or not table.frame[user].str.contains("@", literal=True).any()
        ):
            return
        if self._options.hash_emails:
            self._set(hashed_emails(table.frame[user]))
        elif table.from_file:
            note = "To keep e-mail addresses (the user ids) out of model files, add --hash-emails."
            self.table = replace(self.table, warning=f"{table.warning or ''} {note}".strip())


def hashed_emails(ids: pl.Series) -> pl.Series:
    """With the SHA-256 of each address in lower case, which a shop can also compute."""
    emails = ids.filter(ids.str.contains("@")).unique()
    return ids.replace(
        {each: hashlib.sha256(each.strip().lower().encode()).hexdigest() for each in emails}
    )


def attributes(table: Table, role: str, options: ReadOptions) -> Table:
    """A table of users or items. A known export of products gets a row for each variant."""
    if role == "user" and options.hash_emails:
        texts = table.frame.select(pl.col(pl.String))
        return table.with_frame(table.frame.with_columns(map(hashed_emails, texts)))
    if (format := format_of(table, options)) is None or format.kind != "products":
        return table

    def first(key: str) -> pl.Expr:
        return pl.coalesce(*format.columns(key, table), pl.lit(None, pl.String))

    def of_product(column: pl.Expr) -> pl.Expr:
        return column.drop_nulls().first().over(first("product"))

    # Order lines call a variant "Title - Option / Option", which identifies one without a SKU.
    variant = pl.concat_str(format.columns("options", table), separator=" / ", ignore_nulls=True)
    suffix = (" - " + variant).replace(" - Default Title", "")
    title = of_product(first("title")) + suffix
    frame = table.frame.select(
        pl.coalesce(first("item").str.strip_prefix("'"), title).alias("item"),
        title.alias("title"),
        of_product(first("category")).alias("category"),
        first("price").alias("price"),
        *(of_product(pl.col(name)) for name in format.columns("attributes", table)),
    )
    # Rows that only add an image have no options.
    return table.with_frame(frame).take(table.frame.select(variant != "").to_series().to_numpy())
