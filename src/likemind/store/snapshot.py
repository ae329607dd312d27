"""A store's contents in memory, and the way between them and a `Dataset`."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from likemind._core.errors import LikemindError
from likemind._core.words import counted
from likemind.data.calendar import calendar_context, calendar_factor
from likemind.data.dataset import Dataset
from likemind.data.entities import STOCK_WORDS, Entities
from likemind.data.ids import email_hash
from likemind.data.implicit import explicit_ratings
from likemind.store.columns import ROLES, attribute_table, context_columns, merged, parsed
from likemind.store.schema import RATING, Kind, Tombstones

EVENT_COLUMNS = pl.Schema(
    dict.fromkeys(("id", "user", "item", "type"), pl.String)
    | {"rating": pl.Float64, "quantity": pl.Float64, "time": pl.Int64}
    | {"basket": pl.String, "context": pl.String, "fold": pl.Int32}
    | {"session": pl.String, "price": pl.Float64, "list_id": pl.String}
)
DELETED_COLUMNS = pl.Schema(list(EVENT_COLUMNS.items())[:8])  # with a digest as the id
ENTITY_COLUMNS = pl.Schema(
    {"id": pl.String, "attributes": pl.String, "in_stock": pl.Boolean, "derived": pl.String}
)
_ROLES = (*ROLES, "session", "price")  # these two may also name a context
_MOST_OFF_SCALE = 0.01  # of the ratings; more mean that the shop has changed its scale
_END_OF_TIME = 2**63 - 1


@dataclass(frozen=True)
class Snapshot:
    """A store's events, users and items as tables."""

    events: pl.DataFrame  # in order of arrival
    users: pl.DataFrame
    items: pl.DataFrame
    options: dict[str, Any] = field(default_factory=dict)
    erased: Tombstones = field(default_factory=Tombstones)
    position: int = 0  # 0 unless it was read from a store
    deleted: pl.DataFrame = field(default_factory=DELETED_COLUMNS.to_frame)
    aliases: Mapping[str, tuple[str, int]] = field(default_factory=dict)  # visitor: user and time
    side_rows: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # by table's name

    @staticmethod
    def of(data: Dataset) -> "Snapshot":
        events = _events_of(data)
        options: dict[str, Any] = {
            "implied types": [] if data.event_types else sorted(events["type"].unique()),
            "scale": data.declared_scale,
            "weights": data.given_weights,
            "implicit": data.implicit and vars(data.implicit),
            "numbered user": data.users.ids.dtype.is_integer(),
            "numbered item": data.items.ids.dtype.is_integer(),
        }
        for role, name in (
            ("title", data.items.title_column),
            ("category", data.items.category_column),
        ):
            options["derived " * (name in data.items.derived) + role] = name
        declared = {name: value for name, value in options.items() if value}
        return Snapshot(events, _described(data.users), _described(data.items), declared)

    def user_ids(self) -> pl.Series:
        return pl.concat([self.events["user"].unique(), self.users["id"]]).unique()

    def without(self, times: Mapping[str, int]) -> "Snapshot":
        """Less these users' attributes, and their events up to the time given for each."""
        if not times:
            return self
        deleted = pl.col("user").replace_strict(times, default=None, return_dtype=pl.Int64)
        return replace(
            self,
            events=self.events.filter(deleted.is_null() | (pl.col("time") > deleted)),
            users=self.users.filter(~pl.col("id").is_in(list(times))),
        )

    def with_logins(self, aliases: Mapping[str, tuple[str, int]]) -> "Snapshot":
        """With these visitors' events under their customers' ids, and without their attributes."""
        if not (customers := {visitor: user for visitor, (user, _) in aliases.items()}):
            return self
        return replace(
            self,
            events=self.events.with_columns(pl.col("user").replace(customers)),
            users=self.users.filter(~pl.col("id").is_in(list(customers))),
        )

    def _addresses(self) -> dict[str, str]:
        """The e-mail address behind each hash that a model of a shop's export may have for it."""
        ids = self.user_ids()
        hashes = {email_hash(each): each for each in ids.filter(ids.str.contains("@")).sort()}
        return {key: hashes[key] for key in hashes.keys() - set(ids)} if hashes else {}

    def on_top_of(self, older: "Snapshot") -> "Snapshot":
        """With whatever `older`, the data of a model, holds and this snapshot lacks."""
        # Whatever a deleted user has done since is in the store, so none of their rows is needed.
        older = older.without(dict.fromkeys(self.erased.among(older.user_ids()), _END_OF_TIME))
        addresses = self._addresses()
        older = replace(
            older,
            events=older.events.with_columns(pl.col("user").replace(addresses)),
            users=older.users.with_columns(pl.col("id").replace(addresses)),
        )
        older, pair = older.with_logins(self.aliases), ["user", "item"]
        known = pl.concat([each.select(*pair, "time") for each in (self.events, self.deleted)])
        lacking = older.events.join(known, [*pair, "time"], "anti", maintain_order="left")
        timeless = known.filter(pl.col("time").is_null())
        lacking = lacking.join(timeless, pair, "anti", maintain_order="left")

        def updated(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
            # What order lines put in the store must not overwrite the model's tables.
            both = old.drop("in_stock").join(new.drop("in_stock").drop_nulls("derived"), "id")
            rows = [(id_, merged(*fields)[0]) for id_, *fields in both.iter_rows()]
            mixed = pl.DataFrame(rows, {"id": pl.String, "attributes": pl.String}, orient="row")
            return old.update(new, on="id", how="full").update(mixed, on="id")

        return replace(
            self,
            events=pl.concat([lacking, self.events], how="diagonal"),
            users=updated(older.users, self.users),
            items=updated(older.items, self.items),
            options=older.options | self.options,
        )

    def covered_by(self, data: Dataset) -> int:
        """The position up to which `data` has every event, or a later one on the same pair."""
        if self.events.is_empty():
            return self.position
        rows = data.to_frame().cast({"user": pl.String, "item": pl.String})
        rows = rows.with_columns(pl.col("user").replace(self._addresses()))
        time = pl.col("time") if "time" in rows else pl.lit(None)
        pairs = rows.group_by("user", "item").agg(latest=time.cast(pl.Int64).max())
        kept = self.events.select("position", "user", "item", "time").join(pairs, ["user", "item"])
        kept = kept.filter(pl.col("time").is_null() | (pl.col("time") <= pl.col("latest")))
        # A deleted user who came back is a new user to the model, whatever it has of them.
        kept = kept.filter(~pl.col("user").is_in(list(self.erased.among(kept["user"].unique()))))
        first = self.events.join(kept, "position", "anti").select(pl.min("position")).item()
        return self.position if first is None else int(first) - 1

    def exported(self) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        """Events with their ids, users, and items with their stock, as flat tables.

        If some context has no column of its own, the column `context` holds all of it as JSON.
        """
        context, is_whole = context_columns(self.events["context"])
        events = _held(self.events, "id", "user", "item", "event")
        if self.events["list_id"].count():
            events = events.with_columns(self.events["list_id"])
        events = events.hstack([c.alias("context_" * (c.name in events) + c.name) for c in context])
        if not is_whole:
            events = events.with_columns(self.events["context"])
        tables = []
        for kind, entities in (("user", self.users), ("item", self.items)):
            table = _attributes_beside_ids(entities, kind, tolerant=False)
            if entities["in_stock"].count():
                table = table.with_columns(entities["in_stock"].fill_null(True))
            tables.append(table.with_columns(pl.col(pl.List(pl.String)).list.join("|")))
        return events, tables[0], tables[1]

    def _with_attributes(
        self, events: pl.DataFrame, kind: Kind, entities: pl.DataFrame
    ) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        table = _attributes_beside_ids(entities.drop_nulls("attributes"), kind, tolerant=True)
        if self.options.get(f"numbered {kind}"):
            ids = pl.concat([events[kind].unique(), table[kind]])
            if ids.cast(pl.Int64, strict=False).cast(pl.String).equals(ids):
                events, table = events.cast({kind: pl.Int64}), table.cast({kind: pl.Int64})
        return events, table if len(table) else None

    def dataset(self) -> Dataset:
        """With the context, scale, weights and roles of the data that was imported."""
        if self.events.is_empty():
            raise LikemindError("The store has no events yet. Add some with `likemind import`.")
        events, notes = self.events, []
        if events["type"].is_in(self.options.get("implied types", [])).all():
            # The imported rows had no types, and no event of another type has joined them.
            events = events.with_columns(type=None)
        if 0 < events["fold"].count() < len(events):
            notes.append("The imported folds are not used, since other events have joined them.")
            events = events.with_columns(fold=None)
        if scale := self.options.get("scale"):
            outside = ~events["rating"].is_between(*scale).fill_null(True)
            if outside.sum() > _MOST_OFF_SCALE * events["rating"].count():
                scale = None
            elif outside.any():
                notes.append(f"Left out {counted(int(outside.sum()), 'rating')} off the scale.")
                events = events.filter(~outside)
        # Models need a time for every row or for none, so a missing one is put before all others.
        events = events.with_columns(pl.col("time").fill_null(pl.min("time") - 1_000_000))
        context, _ = context_columns(events["context"])
        events, factors = _with_context(_held(events, "user", "item"), context)
        events, users = self._with_attributes(events, "user", self.users)
        events, items = self._with_attributes(events, "item", self.items)
        columns: dict[str, Any] = {role: role if role in events else None for role in _ROLES}
        for role in ("title", "category"):
            name = self.options.get(role) or self.options.get(f"derived {role}")
            if items is not None and name in items.columns:
                columns[role] = name
        data = Dataset(
            events,
            users,
            items,
            columns=columns,
            context=list(factors),
            scale=scale and tuple(scale),
            weights=self.options.get("weights"),
        )
        named = {factors.get(name, name): values for name, values in data.context.items()}
        data = Dataset.of(data, context=named, notes=(*data.notes, *notes))
        implicit = self.options.get("implicit")
        return data.with_implicit_ratings(**implicit) if implicit else data


def _events_of(data: Dataset) -> pl.DataFrame:
    data = Dataset.of(data, rows=data.rows.take(data.rows.arrival_order()))
    frame, factors = data.to_frame(aligned=True), list(data.context)
    own = frame.width - len(factors)
    frame, context = frame[:, :own], pl.DataFrame(dict(zip(factors, frame[:, own:], strict=True)))
    if data.rows.fold is not None:
        frame = frame.with_columns(fold=data.rows.fold)
    absent = [pl.lit(None).alias(name) for name in _ROLES if name not in frame.columns]
    events = frame.with_columns(absent).select(
        "user",
        "item",
        type="event",
        # By way of text, so that 0.1 in single precision becomes 0.1 in double.
        rating=pl.Series(explicit_ratings(data.rows)).fill_nan(None).cast(pl.String),
        quantity=pl.col("quantity").cast(pl.Float32).fill_nan(None).cast(pl.String),
        time="time",
        basket="basket",
        context=context.to_struct().struct.json_encode() if data.context else None,
        fold="fold",
        session="session",
        price=pl.col("price").cast(pl.Float32).fill_nan(None).cast(pl.String),
    )
    events = events.cast({name: EVENT_COLUMNS[name] for name in events.columns})
    is_order = data.rows.quantity is not None or data.rows.basket is not None
    unrated = pl.lit("purchase" if is_order else "interaction")
    implied = pl.when(pl.col("rating").is_null()).then(unrated).otherwise(pl.lit(RATING))
    events = events.with_columns(pl.col("type").fill_null(implied))
    # Ids follow from the content, so importing the same data again adds nothing.
    content = hashlib.sha256()
    for part in events.drop("fold").iter_slices(1 << 18):
        content.update(part.write_csv().encode())
    origin = content.hexdigest()[:16]  # format 1 took 12 digits, and numbered the rows otherwise

    def named(number: pl.Expr) -> pl.Expr:
        return f"{origin}-" + number.cast(pl.String).str.zfill(len(str(len(events))))

    # Codes, which stand in where the data has no names of its own, must not meet another file's.
    unnamed = [
        named(pl.col(role)).alias(role) for role in ("basket", "session") if role not in data.labels
    ]
    events = events.sort("time", maintain_order=True)
    ids = {"id": named(pl.int_range(pl.len())), "list_id": pl.lit(None, pl.String)}
    return events.with_columns(*unnamed, **ids).select(EVENT_COLUMNS.names())


def _described(entities: Entities) -> pl.DataFrame:
    """A column `in_stock`, such as an export has, also sets the stock."""
    table = entities.attributes.cast({pl.Float32: pl.Float64})
    attributes = table.to_struct().struct.json_encode() if table.width else pl.lit("{}")
    in_stock: pl.Series | pl.Expr = pl.lit(None, pl.Boolean)
    if "in_stock" in table and not table["in_stock"].dtype.is_nested():
        words = table["in_stock"].cast(pl.String).str.to_lowercase()
        in_stock = words.replace_strict(STOCK_WORDS, default=None, return_dtype=pl.Boolean)
    ids = entities.ids.cast(pl.String).to_frame("id")
    derived = pl.lit(json.dumps(entities.derived) if entities.derived else None, pl.String)
    ids = ids.with_columns(attributes=attributes, in_stock=in_stock, derived=derived)
    return ids.filter(entities.described)


def _with_context(
    events: pl.DataFrame, context: list[pl.Series]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """Also gives the name of each context, under the name by which to ask `Dataset` for it."""
    names = {}
    for place, column in enumerate(context):
        if _follows_from_time(column, events):  # `Dataset` derives it, for posted events too
            names[column.name] = column.name
            continue
        # A posted name that is taken for a role would make the whole store unreadable.
        is_plain = column.name.isidentifier() and column.name not in (*_ROLES, "title", "category")
        label = column.name if is_plain else f"context {place}"
        events, names[label] = events.with_columns(column.alias(label)), column.name
    return events, names


def _follows_from_time(context: pl.Series, events: pl.DataFrame) -> bool:
    if "time" not in events or (factor := calendar_factor(context.name)) is None:
        return False
    seconds = events["time"].dt.epoch("us").to_numpy() / 1e6
    return bool((calendar_context(factor, seconds).column() == context).all())


def _attributes_beside_ids(entities: pl.DataFrame, kind: str, tolerant: bool) -> pl.DataFrame:
    table = attribute_table(parsed(entities["attributes"].to_list()), tolerant)
    return pl.DataFrame([entities["id"].rename(kind), *table.drop(kind, strict=False)])


def _held(events: pl.DataFrame, *always: str) -> pl.DataFrame:
    """The columns `always`, and those of the other roles that hold something."""
    events = events.rename({"type": "event"}).cast({"time": pl.Datetime("us", "UTC")})
    others = [name for name in _ROLES if name not in always and events[name].count()]
    return events.select(*always, *others)
