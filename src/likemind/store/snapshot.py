"""A store's contents in memory, and the way between them and a `Dataset`."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from likemind._core.errors import LikemindError
from likemind.data.calendar import calendar_context, calendar_factor
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.data.implicit import explicit_ratings
from likemind.store.columns import ROLES, attribute_table, context_columns, parsed
from likemind.store.schema import RATING, Kind, digest

EVENT_COLUMNS = pl.Schema(
    dict.fromkeys(("id", "user", "item", "type"), pl.String)
    | {"rating": pl.Float64, "quantity": pl.Float64, "time": pl.Int64}
    | {"basket": pl.String, "context": pl.String, "fold": pl.Int32}
)
ENTITY_COLUMNS = pl.Schema({"id": pl.String, "attributes": pl.String, "in_stock": pl.Boolean})
# Anyone who can post events can invent context names, and each name is a column.
_MOST_CONTEXT_NAMES = 32
_STOCK_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_END_OF_TIME = 2**63 - 1
_SAME_EVENT = ("user", "item", "time", "type", "rating", "quantity")


@dataclass(frozen=True)
class Snapshot:
    events: pl.DataFrame  # oldest first
    users: pl.DataFrame
    items: pl.DataFrame
    options: dict[str, Any] = field(default_factory=dict)
    erased: dict[str, int] = field(default_factory=dict)  # when each digest's user was deleted
    position: int = 0

    @staticmethod
    def of(data: Dataset) -> "Snapshot":
        events = _events_of(data)
        options = {
            "implied types": [] if data.event_types else sorted(events["type"].unique()),
            "scale": data.declared_scale,
            "weights": data.given_weights,
            "implicit": data.implicit and vars(data.implicit),
            "title": data.items.title_column,
            "category": data.items.category_column,
            "numbered user": data.users.ids.dtype.is_integer(),
            "numbered item": data.items.ids.dtype.is_integer(),
        }
        declared = {name: value for name, value in options.items() if value}
        return Snapshot(events, _described(data.users), _described(data.items), declared)

    def without(self, erased: Mapping[str, int]) -> "Snapshot":
        """Less the attributes of deleted users, and whatever they did before their deletion."""
        if not erased:
            return self
        times = _erased_among(pl.concat([self.events["user"], self.users["id"]]), erased)
        deleted = pl.col("user").replace_strict(times, default=None, return_dtype=pl.Int64)
        return replace(
            self,
            events=self.events.filter(deleted.is_null() | (pl.col("time") > deleted)),
            users=self.users.filter(~pl.col("id").is_in(list(times))),
        )

    def on_top_of(self, older: "Snapshot") -> "Snapshot":
        """With whatever `older`, the data of a model, holds and this snapshot lacks."""
        # Whatever a deleted user has done since is in the store, so none of their rows is needed.
        older = older.without(dict.fromkeys(self.erased, _END_OF_TIME))
        pair = ["user", "item"]
        lacking = older.events.join(self.events, [*pair, "time"], "anti", maintain_order="left")
        timeless = self.events.filter(pl.col("time").is_null())
        lacking = lacking.join(timeless, pair, "anti", maintain_order="left")

        def merged(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
            return old.update(new, on="id", how="full")

        return replace(
            self,
            events=pl.concat([lacking, self.events], how="diagonal"),
            users=merged(older.users, self.users),
            items=merged(older.items, self.items),
            options=older.options | self.options,
        )

    def covered_by(self, data: Dataset) -> int:
        """The position up to which `data` has every event, or a later one on the same pair."""
        if self.events.is_empty():
            return self.position
        rows = data.to_frame().cast({"user": pl.String, "item": pl.String})
        time = pl.col("time") if "time" in rows else pl.lit(None)
        pairs = rows.group_by("user", "item").agg(latest=time.cast(pl.Int64).max())
        kept = self.events.select("position", "user", "item", "time").join(pairs, ["user", "item"])
        kept = kept.filter(pl.col("time").is_null() | (pl.col("time") <= pl.col("latest")))
        # A deleted user who came back is a stranger to the model, whatever it has of them.
        kept = kept.filter(~pl.col("user").is_in(list(_erased_among(kept["user"], self.erased))))
        first = self.events.join(kept, "position", "anti").select(pl.min("position")).item()
        return self.position if first is None else int(first) - 1

    def exported(self) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        """Events with their ids, users, and items with their stock, as flat tables.

        If some context has no column of its own, the column `context` holds all of it as JSON.
        """
        context, is_whole = context_columns(self.events["context"], _MOST_CONTEXT_NAMES)
        events = _held(self.events, "id", "user", "item", "event").hstack(context)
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
        # Models need a time for every row or for none, so a missing one is put before all others.
        events = events.with_columns(pl.col("time").fill_null(pl.min("time") - 1_000_000))
        context, _ = context_columns(events["context"], _MOST_CONTEXT_NAMES)
        events, factors = _with_context(_held(events, "user", "item"), context)
        events, users = self._with_attributes(events, "user", self.users)
        events, items = self._with_attributes(events, "item", self.items)
        columns: dict[str, Any] = {role: role if role in events else None for role in ROLES}
        for role in ("title", "category"):
            if items is not None and self.options.get(role) in items.columns:
                columns[role] = self.options[role]
        data = Dataset(
            events,
            users,
            items,
            columns=columns,
            context=list(factors),
            scale=self._declared_scale(),
            weights=self.options.get("weights"),
        )
        named = {factors.get(name, name): values for name, values in data.context.items()}
        data = Dataset.of(data, context=named, notes=(*data.notes, *notes))
        implicit = self.options.get("implicit")
        return data.with_implicit_ratings(**implicit) if implicit else data

    def _declared_scale(self) -> tuple[float, float] | None:
        """A rating outside it cannot be taken back, so it must not make the store unreadable."""
        if "scale" not in self.options:
            return None
        low, high = self.options["scale"]
        return (low, high) if self.events["rating"].is_between(low, high).all() else None


def beyond(events: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """The events that are not among `known`. Of three alike, where two are known, one is new."""

    def numbered(table: pl.DataFrame) -> pl.DataFrame:
        # A dataset holds its numbers in single precision.
        alike = table.select(_SAME_EVENT).cast({pl.Float64: pl.Float32})
        return alike.with_columns(copy=pl.int_range(pl.len()).over(_SAME_EVENT))

    # Numbering is slow, so it is kept to the rows that could be alike.
    moment = ["user", "time"]
    known = known.join(events, moment, "semi")
    doubtful = events.with_row_index().join(known, moment, "semi", maintain_order="left")
    again = numbered(doubtful).with_columns(doubtful["index"])
    again = again.join(numbered(known), [*_SAME_EVENT, "copy"], "semi", nulls_equal=True)
    return events.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(again["index"].implode()))


def _erased_among(users: pl.Series, erased: Mapping[str, int]) -> dict[str, int]:
    """When each of those who were deleted was."""
    if not erased:
        return {}
    return {user: erased[key] for user in users.unique() if (key := digest(user)) in erased}


def _events_of(data: Dataset) -> pl.DataFrame:
    frame = data.to_frame()
    if data.rows.fold is not None:
        frame = frame.with_columns(fold=data.rows.fold)
    absent = [pl.lit(None).alias(name) for name in ROLES if name not in frame.columns]
    context = pl.DataFrame([frame.get_column(name) for name in data.context])
    events = frame.with_columns(absent).select(
        "user",
        "item",
        type="event",
        # By way of text, so that 0.1 in single precision becomes 0.1 in double.
        rating=pl.Series(explicit_ratings(data.rows)).fill_nan(None).cast(pl.String),
        quantity=pl.col("quantity").cast(pl.Float32).fill_nan(None).cast(pl.String),
        time="time",
        basket=pl.when(pl.col("basket") >= 0).then("basket"),
        context=context.to_struct().struct.json_encode() if data.context else None,
        fold="fold",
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
    origin = content.hexdigest()[:12]

    def named(number: pl.Expr) -> pl.Expr:
        return f"{origin}-" + number.cast(pl.String).str.zfill(len(str(len(events))))

    events = events.sort("time", maintain_order=True)
    ids, baskets = named(pl.int_range(pl.len())), named(pl.col("basket"))
    return events.with_columns(id=ids, basket=baskets).select(EVENT_COLUMNS.names())


def _described(entities: Entities) -> pl.DataFrame:
    """A column `in_stock`, such as an export has, also sets the stock."""
    table = entities.attributes.cast({pl.Float32: pl.Float64})
    attributes = table.to_struct().struct.json_encode() if table.width else pl.lit("{}")
    in_stock: pl.Series | pl.Expr = pl.lit(None, pl.Boolean)
    if "in_stock" in table and not table["in_stock"].dtype.is_nested():
        words = table["in_stock"].cast(pl.String).str.to_lowercase()
        in_stock = words.replace_strict(_STOCK_WORDS, default=None, return_dtype=pl.Boolean)
    ids = entities.ids.cast(pl.String).to_frame("id")
    return ids.with_columns(attributes=attributes, in_stock=in_stock).filter(entities.described)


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
        is_plain = column.name.isidentifier() and column.name not in ("title", "category")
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
    others = [name for name in ROLES if name not in always and events[name].count()]
    return events.select(*always, *others)
