"""Shop exports as plain interactions: nested lines, guests, cancelled orders and prices."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError
from likemind._core.words import name_key
from likemind.data.feedback import event_type
from likemind.data.frames.conversion import flattened, series_of
from likemind.data.frames.id_columns import read_ids, with_fallbacks
from likemind.data.frames.names import ROLES, is_personal, names_ids, rank
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.roles import given_roles, recognise
from likemind.data.frames.samples import Sample
from likemind.data.frames.table import Table
from likemind.data.frames.values import labels, numbers
from likemind.data.ids import Coded, email_hash
from likemind.io.formats import FORMATS, Format, format_of

_VOID = r"^(cancell?ed.*|(fully)?(refunded|returned)|voided|expired|failed|trash|(checkout)?draft)$"
_CANCELLED = "of cancelled or refunded orders"
# What any log may have, beside the columns that its roles' names give away.
_ANY_LOG = {
    "fallback": "email, customer_email, billing_email, user_email, email_address, anonymous_id, "
    "user_pseudo_id, visitor_id, cookie_id",
    "status": "order_status, financial_status, status",
    "cancelled": "cancelled_at, canceled_at",
    "undone": "refunded_quantity, quantity_refunded, qty_refunded, refunded_qty, "
    "returned_quantity, quantity_returned, qty_returned, returned_qty",
    "revenue": "revenue, line_total, row_total, line_revenue, item_revenue, sales_value",
}
_PLAIN_LOG = Format(None, "events", _ANY_LOG)


def unnested(table: Table) -> Table:
    """A row for each item of a list, such as an order's `line_items`. Empty lists keep theirs."""
    names = (
        each
        for each in table.frame.columns
        if each.lower().endswith(("items", "products", "lines"))
    )
    for name in sorted(names, key=lambda each: "item" not in each):
        column = table.frame[name]
        if Sample(column).mostly(r'^\[\s*\{\s*"'):  # JSON in a cell, as warehouses keep it
            with suppress(ValueError, RecursionError):
                column = series_of(
                    name, [each and json.loads(each, parse_float=str) for each in column]
                )
        if any(names_ids("item", f"{name.rpartition('.')[2]}.{each}") for each in _fields(column)):
            return _exploded(table, column)
    return table


def _fields(lists: pl.Series) -> list[str]:
    """The fields of the records in a column of lists."""
    return [field.name for field in getattr(getattr(lists.dtype, "inner", None), "fields", ())]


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
    if format is not None and format.kind == "products":
        raise LikemindError(
            f"{table.name} lists products. Give the orders, and this file with --items."
        )
    is_unlike = forced is not None and not format_of(table, options)
    if is_unlike and forced and "item" in forced.entries and not forced.columns("item", table):
        lacking = forced.entries["item"]
        raise LikemindError(f"{table.name} is no {forced.name} export: it lacks {lacking}.")
    return _Export(table, format or _PLAIN_LOG, options).rewritten()


def is_export(table: Table) -> bool:
    """Whether the columns are those of a known format, or say which orders were undone."""
    undoings = (_PLAIN_LOG.columns(key, table) for key in ("status", "cancelled", "undone"))
    return format_of(table, ReadOptions()) is not None or any(undoings)


class _Export:
    """One log while it is rewritten. Each step changes columns in place, or flags rows."""

    def __init__(self, table: Table, format: Format, options: ReadOptions) -> None:
        self._format, self._options, self.table = format, options, table
        parameters = table.frame.get_column("event_params", default=pl.Series())
        if (key := format.entries.get("parameter")) and "key" in _fields(parameters):
            found = pl.element().filter(pl.element().struct["key"] == key)
            self._set(*flattened(parameters.list.eval(found).list.first().to_frame(key)))
        # A format that lists its attributes has no roles but those that it declares.
        self._closed = "attributes" in format.entries
        self._sources = {
            role: self._columns(role) for role in ROLES if role not in given_roles(options)
        }
        declared = (role for role in self._sources if self._closed or role in format.entries)
        first = {role: next(iter(self._sources[role]), None) for role in declared}
        self.table = replace(self.table, format=format.name, roles=first)
        self._roles = recognise(self.table, options)

    def rewritten(self) -> Table:
        roles, sources, is_orders = self._roles, self._sources, self._format.kind == "orders"
        if is_orders and "basket" in roles:
            self._fill_from_first_lines()
        for role, names in sources.items():
            is_label = role in ("basket", "title", "category")
            if names and role not in ("user", "item") and (names[1:] or is_label):
                self._set(pl.coalesce(*map(self._text, names)).alias(names[0]))
        self._split_lists(roles["item"])
        is_own = _has_emails(self.table.frame[roles["user"]]) and not self._closed
        self._identify("item", sources.get("item", []))
        users = sources.get("user", [roles["user"]]) or [roles["user"], *self._columns("fallback")]
        for name in users if self._options.guest is not None else ():
            # The plausibility check names a placeholder's address by its hash.
            ids, guest = read_ids(self.table, name, "user").column(), str(self._options.guest)
            is_guest = _hashed(ids.cast(pl.String)).eq_missing(email_hash(guest))
            self._set(ids.set(is_guest, None).alias(name))
        if "user" in sources:
            self._identify("user", users)
        if self._format.name is not None and "event" in roles:
            self._events(roles["event"])
        if is_orders or ("basket" in roles and "rating" not in roles):
            self._orders()
        if "price" in sources and (revenue := self._columns("revenue")):
            self._unit_prices(revenue[0])
        self._protect(self._options.emails or (None if is_own else "hash"))
        return self.table

    def _columns(self, *keys: str) -> list[str]:
        return [name for key in keys for name in self._format.columns(key, self.table)]

    def _text(self, name: str) -> pl.Series:
        return labels(self.table, name).column().alias(name)

    def _numbers(self, name: str) -> pl.Series:
        # A repeated header or a row of totals must not raise an error.
        skipped = (
            (self.table.frame[name].cast(pl.String) == name)
            .fill_null(False)
            .to_numpy(writable=True)
        )
        skipped[[*self.table.flaws]] = True
        return numbers(self.table.blanked(skipped), name, self._options.decimal).cast(pl.Float64)

    def _set(self, *columns: pl.Series | pl.Expr, **roles: str | None) -> None:
        frame = self.table.frame.with_columns(columns)
        self.table = replace(self.table, frame=frame, roles={**self.table.roles, **roles})

    def _flag(self, rows: pl.Series, reason: str) -> None:
        flaws = dict.fromkeys(rows.arg_true().to_list(), reason)
        self.table = replace(self.table, flaws={**flaws, **self.table.flaws})

    def _fill_from_first_lines(self) -> None:
        order = self._text(self._roles["basket"])
        for name in (self._roles["user"], *self._columns("time", "status", "cancelled")):
            if self.table.frame[name].dtype == pl.String:
                self._set(pl.col(name).str.strip_chars().replace("", None))
            first = pl.col(name).drop_nulls().first().over(order)
            self._set(pl.coalesce(name, pl.when(order.is_not_null()).then(first)))

    def _split_lists(self, name: str) -> None:
        column = self.table.frame[name]
        if Sample(column).has_id_lists():
            column = column.str.extract_all(r"[^\s,;|\[\]'\"]+")
        if isinstance(getattr(column.dtype, "inner", None), pl.List):  # a user's baskets
            self.table = _exploded(self.table, column)
            self._set(pl.int_range(pl.len()).alias("basket"), basket="basket")
            column = self.table.frame[name]
        if isinstance(column.dtype, pl.List):
            self.table = _exploded(self.table, column)

    def _identify(self, role: str, names: list[str]) -> None:
        names = [*dict.fromkeys(names)]
        if len(names) > (not self._closed):
            ids, notes = with_fallbacks(self.table, role, names, self._closed)
            shared = [*self._roles.values()].count(names[0]) > 1
            column = self._roles[role] = f"{role} ({names[0]})" if shared else names[0]
            self._set(ids.alias(column), **{role: column})
            self.table = replace(self.table, notes=(*self.table.notes, *notes))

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
            ratings = pl.when(events == "rating").then(rating).alias(rating)
            self._set(ratings, rating=rating if "rating" in values else None)
        itemless = self.table.frame[self._roles["item"]].is_null()
        if "basket" in self._roles:
            self._reconcile(events, itemless)
        self._flag(itemless & events.is_not_null(), "of events about no item")

    def _reconcile(self, events: pl.Series, itemless: pl.Series) -> None:
        """Match a tracker's purchases and refunds by their order's id."""
        frame, roles = self.table.frame, self._roles
        order, user = self._text(roles["basket"]), frame[roles["user"]]
        bought = order.is_not_null() & (events == "purchase")
        returned = order.is_not_null() & (events == "return")
        rows = pl.DataFrame({"order": order, "user": user, "bought": bought, "back": returned})
        # A refund that the shop's server sent has another device's id than the buyer's.
        buyers = pl.col("user").filter("bought").drop_nulls()
        is_plain = pl.when("back", buyers.n_unique().over("order") == 1)
        buyer = is_plain.then(buyers.first().over("order")).otherwise("user")
        self._set(rows.select(buyer).to_series().alias(user.name))
        # A refund of a whole order names the order and none of its items.
        whole = order.filter(itemless & returned).implode()
        self._flag(order.is_in(whole) & (bought | returned), _CANCELLED)
        if "time" in roles:
            # Reloading the confirmation page sends the purchase again.
            rows = rows.with_columns(item=frame[roles["item"]], time=frame[roles["time"]])
            first = pl.col("time").min().over("order", "user", "item", "bought")
            again = rows.select(pl.col("time") != first).to_series()
            self._flag(bought & again, "that repeat a purchase")

    def _orders(self) -> None:
        for each in self._columns("parent"):
            self._flag(self._text(each).str.contains("[1-9]"), "that repeat their parent line")
        name = self._roles.get("quantity")
        quantity = self._numbers(name) if name else pl.Series([None], dtype=pl.Float64)
        # The line of a refund stays, or else its purchase would not be undone.
        sold = (quantity >= 0).fill_null(True)
        void = self._format.entries.get("void", "").split()
        for each in self._columns("status"):
            status = self._text(each).str.to_lowercase().str.replace_all(r"^wc-|[\W_]", "")
            self._flag((status.str.contains(_VOID) | status.is_in(void)) & sold, _CANCELLED)
        for each in self._columns("cancelled"):
            self._flag(self._text(each).str.contains("[1-9]|^true$"), _CANCELLED)
        undone = [self._numbers(each).fill_null(0).abs() for each in self._columns("undone")]
        if self._format.name == "shopify" and name == "line_items.quantity":
            undone += _refunded(self.table.frame)
        if name and (undone or self._format.kind == "orders"):
            left = (quantity - sum(undone)).clip(0).zip_with(sold, quantity)
            self._set(left.alias(name))
            self._flag((left == 0) & (self._format.kind == "orders" or quantity != 0), _CANCELLED)

    def _unit_prices(self, revenue: str) -> None:
        price = self._numbers(revenue)
        if (quantity := self._roles.get("quantity")) is not None:
            price = (price / self._numbers(quantity).fill_null(1).replace(0, None)).round(4)
        if (name := self._roles.get("price")) is not None:
            price = self._numbers(name).fill_null(price)
        self._set(price.alias(name := name or f"{revenue} per unit"), price=name)

    def _protect(self, emails: str | None) -> None:
        """Blank the columns that a format does not ask for, and mind e-mail addresses as ids."""
        table, user = self.table, self._roles["user"]
        if self._closed:
            kept = {*self._roles.values(), *table.roles.values(), *self._columns("attributes")}
            kept |= {table.find(name) for name in self._options.context or ()}
            self._set(
                *(pl.lit(None).alias(name) for name in table.frame.columns if name not in kept)
            )
        if not _has_emails(table.frame[user]):
            return
        if emails == "hash":
            self._set(_hashed(table.frame[user]))
            note = (
                "Hashed the users' e-mail addresses. You can still ask for a user by address. To "
                f"have addresses in lists and model files, add {table.option('emails', 'keep')}."
            )
            self.table = replace(self.table, hashed=True, notes=(note, *table.notes))
        elif emails is None and table.from_file:
            note = "To keep e-mail addresses (the user ids) out of model files, add --emails hash."
            self.table = replace(self.table, warning=f"{table.warning or ''} {note}".strip())


def _refunded(lines: pl.DataFrame) -> list[pl.Series]:
    """How many of each line Shopify's `refunds` name, if they name any."""
    refunds = lines.get_column("refunds", default=pl.Series())
    if "refund_line_items" not in _fields(refunds) or "line_items.id" not in lines:
        return []
    named = refunds.explode().struct["refund_line_items"]
    if not {"line_item_id", "quantity"} <= {*_fields(named)}:
        return []
    # Each line of an order carries all of the order's refunds.
    parts = refunds.unique().explode().struct["refund_line_items"].explode().struct.unnest()
    by_line = parts.drop_nulls("line_item_id").group_by("line_item_id")
    ids, counts = by_line.agg(pl.col("quantity").cast(pl.Float64).sum())
    return [lines["line_items.id"].replace_strict(ids, counts, default=0.0)]


def _has_emails(ids: pl.Series) -> bool:
    return ids.dtype == pl.String and ids.str.contains("@", literal=True).any()


def _hashed(ids: pl.Series) -> pl.Series:
    return ids.replace({each: email_hash(each) for each in ids.drop_nulls().unique()})


def attributes(table: Table, role: str, options: ReadOptions) -> Table:
    """A table of users or items. A known export of products gets a row for each variant."""
    if role == "user" and options.emails == "hash":
        # Only a column that may be the key: elsewhere, a hash would pass for an attribute.
        keys = [
            table.frame[name]
            for name in table.frame.columns
            if name.lower() in ("id", "1") or is_personal(name) or rank("user", name) is not None
        ]
        return table.with_frame(table.frame.with_columns(map(_hashed, filter(_has_emails, keys))))
    if (format := format_of(table, options)) is None or format.kind != "products":
        return table

    def first(key: str) -> pl.Expr:
        return pl.coalesce(*format.columns(key, table), pl.lit(None, pl.String)).cast(pl.String)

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
