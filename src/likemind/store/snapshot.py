"""A store's contents in memory, and the way between them and a `Dataset`."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.data.implicit import explicit_ratings
from likemind.data.occasions import calendar_context, calendar_factor
from likemind.store.schema import RATING, Kind, digest
from likemind.support.errors import LikemindError

EVENT_COLUMNS = pl.Schema(
    dict.fromkeys(("id", "user", "item", "type"), pl.String)
    | {"rating": pl.Float64, "quantity": pl.Float64, "time": pl.Int64}
    | {"basket": pl.String, "context": pl.String}
)
ENTITY_COLUMNS = pl.Schema({"id": pl.String, "attributes": pl.String, "in_stock": pl.Boolean})
ROLES = ("user", "item", "event", "rating", "time", "quantity", "basket")
# Anyone who can post events can invent context names, and each name is a column.
MOST_CONTEXT_NAMES = 32
_LEAST_SHARE_OF_NUMBERS = 0.9
_SAME_EVENT = ("user", "item", "time", "type", "rating", "quantity")
Tables = tuple[pl.DataFrame, pl.DataFrame | None, pl.DataFrame | None]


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
        return Snapshot(events, _listed(data.users), _listed(data.items), declared)

    def without(self, erased: Mapping[str, int]) -> "Snapshot":
        """Less the attributes of deleted users, and whatever they did before their deletion."""
        if not erased:
            return self
        everyone = pl.concat([self.events["user"], self.users["id"]]).unique()
        times = {user: erased[key] for user in everyone if (key := digest(user)) in erased}
        deleted = pl.col("user").replace_strict(times, default=None, return_dtype=pl.Int64)
        return replace(
            self,
            events=self.events.filter(deleted.is_null() | (pl.col("time") > deleted)),
            users=self.users.filter(~pl.col("id").is_in(list(times))),
        )

    def on_top_of(self, older: "Snapshot") -> "Snapshot":
        """With whatever `older`, the data of a model, holds and this snapshot lacks."""
        older = older.without(self.erased)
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
        pairs = _events_of(data).group_by("user", "item").agg(latest=pl.col("time").max())
        kept = self.events.select("position", "user", "item", "time").join(pairs, ["user", "item"])
        kept = kept.filter(pl.col("time").is_null() | (pl.col("time") <= pl.col("latest")))
        # A deleted user who came back is a stranger to the model, whatever it has of them.
        back = [user for user in kept["user"].unique() if digest(user) in self.erased]
        kept = kept.filter(~pl.col("user").is_in(back))
        first = self.events.join(kept, "position", "anti").select(pl.min("position")).item()
        return self.position if first is None else int(first) - 1

    def exported(self) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        """Events with their ids, users, and items with their stock, as flat tables."""
        events = _spread(
            self.events.rename({"type": "event"}), ("id", "user", "item", "event"), None
        )
        tables = []
        for kind, entities in (("user", self.users), ("item", self.items)):
            table = _attributes_beside_ids(entities, kind, tolerant=False)
            if entities["in_stock"].count():
                table = table.with_columns(entities["in_stock"].fill_null(True))
            tables.append(table.with_columns(pl.col(pl.List(pl.String)).list.join("|")))
        return events, tables[0], tables[1]

    def tables(self) -> Tables:
        """Events, users and items, with only the columns that hold something.

        Models need a time for every row or for none, so a missing one is put before all others.
        """
        events = self.events.rename({"type": "event"})
        if events["event"].is_in(self.options.get("implied types", [])).all():
            # The imported rows had no types, and no event of another type has joined them.
            events = events.with_columns(event=None)
        time = pl.col("time")
        events = events.with_columns(time.fill_null(time.min() - 1_000_000))
        events = _spread(events, ("user", "item"), MOST_CONTEXT_NAMES)
        events, users = self._with_attributes(events, "user", self.users)
        events, items = self._with_attributes(events, "item", self.items)
        return events, users, items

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
        events, users, items = self.tables()
        context = [name for name in events.columns if name not in ROLES]
        columns: dict[str, Any] = {role: role if role in events else None for role in ROLES}
        for role in ("title", "category"):
            if items is not None and self.options.get(role) in items.columns:
                columns[role] = self.options[role]
        data = Dataset(
            # `Dataset` derives these anew, and so for posted events too.
            events.drop(name for name in context if _follows_from_time(events, name)),
            users,
            items,
            columns=columns,
            context=context,
            scale=self._declared_scale(),
            weights=self.options.get("weights"),
        )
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

    if known.is_empty():
        return events
    new = numbered(events).with_row_index()
    new = new.join(numbered(known), [*_SAME_EVENT, "copy"], "anti", nulls_equal=True)
    return events[new["index"].sort()]


def context_name(name: str) -> str:
    """A context's column, which must not be mistaken for another."""
    return f"context_{name}" if name in (*ROLES, "id", "fold") else name


def attribute_table(rows: Iterable[Mapping[str, Any]], tolerant: bool = False) -> pl.DataFrame:
    """A column for each name, of the narrowest type that holds all of its values.

    If `tolerant`, a stray text among numbers counts as missing, and they stay numbers.
    """
    rows = list(rows)
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame(
        [_column(name, [row.get(name) for row in rows], tolerant) for name in names]
    )


def _column(name: str, values: list[Any], tolerant: bool) -> pl.Series:
    counts = Counter(type(value) for value in values if value is not None)
    kinds = set(counts)
    if kinds == {bool}:
        return pl.Series(name, values, pl.Boolean)
    if kinds and kinds <= {int, float}:
        return pl.Series(name, values, pl.Float64 if float in kinds else pl.Int64, strict=False)
    if tolerant and counts[int] + counts[float] > _LEAST_SHARE_OF_NUMBERS * counts.total():
        return pl.Series(name, list(map(_text, values))).cast(pl.Float64, strict=False)
    if list in kinds:
        lists = [each if each is None or isinstance(each, list) else [each] for each in values]
        texts = [each and list(map(_text, each)) for each in lists]
        return pl.Series(name, texts, pl.List(pl.String))
    return pl.Series(name, list(map(_text, values)), pl.String)


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _events_of(data: Dataset) -> pl.DataFrame:
    frame = data.to_frame()
    absent = [pl.lit(None).alias(name) for name in ROLES if name not in frame.columns]
    context = pl.struct(list(data.context)) if data.context else None
    events = frame.with_columns(absent).select(
        "user",
        "item",
        type="event",
        # By way of text, so that 0.1 in single precision becomes 0.1 in double.
        rating=pl.Series(explicit_ratings(data.rows)).fill_nan(None).cast(pl.String),
        quantity=pl.col("quantity").cast(pl.Float32).fill_nan(None).cast(pl.String),
        time="time",
        basket=pl.when(pl.col("basket") >= 0).then("basket"),
        context=None if context is None else context.struct.json_encode(),
    )
    events = events.cast({name: EVENT_COLUMNS[name] for name in events.columns})
    is_order = data.rows.quantity is not None or data.rows.basket is not None
    unrated = pl.lit("purchase" if is_order else "interaction")
    implied = pl.when(pl.col("rating").is_null()).then(unrated).otherwise(pl.lit(RATING))
    events = events.with_columns(pl.col("type").fill_null(implied))
    # Ids follow from the content, so importing the same data again adds nothing.
    origin = hashlib.sha256(events.write_csv().encode()).hexdigest()[:12]

    def named(number: pl.Expr) -> pl.Expr:
        return f"{origin}-" + number.cast(pl.String).str.zfill(len(str(len(events))))

    events = events.sort("time", maintain_order=True)
    ids, baskets = named(pl.int_range(pl.len())), named(pl.col("basket"))
    return events.with_columns(id=ids, basket=baskets).select(EVENT_COLUMNS.names())


def _listed(entities: Entities) -> pl.DataFrame:
    table = entities.attributes.cast({pl.Float32: pl.Float64})
    attributes = table.to_struct().struct.json_encode() if table.width else pl.lit("{}")
    listed = entities.ids.cast(pl.String).to_frame("id")
    listed = listed.with_columns(attributes=attributes, in_stock=pl.lit(None, pl.Boolean))
    described = entities.listed.copy()
    for column in table:
        described |= column.is_not_null().to_numpy()
    return listed.filter(described)


def _follows_from_time(events: pl.DataFrame, name: str) -> bool:
    if "time" not in events or (factor := calendar_factor(name)) is None:
        return False
    seconds = events["time"].dt.epoch("us").to_numpy() / 1e6
    return bool((calendar_context(factor, seconds).column() == events[name]).all())


def _attributes_beside_ids(entities: pl.DataFrame, kind: str, tolerant: bool) -> pl.DataFrame:
    table = attribute_table((json.loads(text or "{}") for text in entities["attributes"]), tolerant)
    return pl.DataFrame([entities["id"].rename(kind), *table.drop(kind, strict=False)])


def _spread(
    events: pl.DataFrame, always: tuple[str, ...], most_context: int | None
) -> pl.DataFrame:
    """With the columns `always`, any others that hold something, and one for each context."""
    held = [name for name in ROLES if name not in always and events[name].count()]
    table = events.cast({"time": pl.Datetime("us", "UTC")}).select(*always, *held)
    return table.hstack(_context_columns(events["context"], most_context))


def _context_columns(texts: pl.Series, most: int | None) -> list[pl.Series]:
    uses: Counter[str] = Counter()
    for text, count in sorted(texts.drop_nulls().rename("text").value_counts().rows()):
        uses.update(dict.fromkeys(json.loads(text), count))
    commonest = dict(uses.most_common(most))
    if not (names := [name for name in uses if name in commonest]):
        return []
    table = texts.str.json_decode(pl.Struct(dict.fromkeys(names, pl.String))).struct.unnest()
    return list(
        {context_name(name): table[name].rename(context_name(name)) for name in names}.values()
    )
