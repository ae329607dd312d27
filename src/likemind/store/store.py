"""The event store: what users did, in the order of its arrival, and what is known about both."""

import json
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import polars as pl
import sqlalchemy as sql
from sqlalchemy import ColumnElement, Connection

from likemind._core.errors import LikemindError
from likemind._core.progress import Progress
from likemind.store.database import Database
from likemind.store.opening import open_database
from likemind.store.schema import Entity, Event, Kind, digest, entities, erasures, events, state
from likemind.store.snapshot import ENTITY_COLUMNS, EVENT_COLUMNS, Snapshot, beyond
from likemind.store.writing import ENTITY_FIELDS, POSITION, Write

_ROWS_AT_ONCE = 8000  # so that the longest contexts stay under the databases' limit of 1 GB a text


class Imported(NamedTuple):
    events: int
    skipped: int  # there already, or a deleted user's
    users: int
    items: int


class EventStore:
    """A write is on disk when its call returns. Any number of processes may share a store."""

    def __init__(self, url: str, create: bool = True) -> None:
        self.database = database = open_database(url, create)
        with database.connected() as connection:
            self.identity: str = connection.execute(sql.select(state.c.identity)).scalar_one()

    def close(self) -> None:
        self.database.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def append(self, batches: Sequence[Sequence[Event]]) -> list[int]:
        """Add all batches in one commit, and count the events of each whose id was new."""
        with self._writing() as write:
            return write.append(batches)

    def put(self, kind: Kind, described: Sequence[Entity]) -> None:
        with self._writing() as write:
            write.put(kind, described)

    def erase(self, user: str) -> int:
        """Delete a user's attributes and events, and count the events."""
        with self._writing() as write:
            count = write.erase([user], {digest(user): time.time_ns() // 1000})
        self.database.scrub()
        return count

    def add(self, snapshot: Snapshot) -> Imported:
        """Import all that the store lacks, in one commit."""
        _refuse_unstorable(snapshot)
        with self._writing(bulk=True) as write:
            connection, erased = write.connection, _erased(write.connection)
            kept = snapshot.without(_unheard(erased, by=snapshot.erased))
            if unheard := _unheard(snapshot.erased, by=erased):
                described = sql.select(entities.c.id).where(entities.c.kind == "user")
                users = connection.scalars(sql.select(events.c.user_id).union(described))
                write.erase([user for user in users if digest(user) in unheard], unheard)
            new = kept.events
            if new["time"].count():
                overlap = events.c.time.between(new["time"].min(), new["time"].max())
                known = _read_events(self.database, connection, write.position, overlap)
                new = beyond(new, known)
            added = write.append_frame(new.select(EVENT_COLUMNS.names()))
            write.put("user", list(map(Entity._make, kept.users.iter_rows())))
            write.put("item", list(map(Entity._make, kept.items.iter_rows())))
            options = json.dumps(_options(connection) | snapshot.options)
            connection.execute(state.update().values(options=options))
        return Imported(added, len(snapshot.events) - added, len(kept.users), len(kept.items))

    def snapshot(self) -> Snapshot:
        """Everything, as of one moment. The events have their `position` too."""
        with self.database.reading() as connection:
            position = connection.execute(POSITION).scalar_one()
            users, items = (_read_entities(connection, kind) for kind in ("user", "item"))
            everything = _read_events(self.database, connection, position, sql.true())
            options, erased = _options(connection), _erased(connection)
        return Snapshot(everything, users, items, options, erased, position)

    def position(self) -> int:
        with self.database.connected() as connection:
            return int(connection.execute(POSITION).scalar_one())

    def count(self, after: int = 0) -> int:
        """The events beyond a position."""
        with self.database.connected() as connection:
            counted = sql.select(sql.func.count()).where(events.c.position > after)
            return connection.execute(counted).scalar_one()

    def events_of(
        self, user: str, limit: int, past: int | None = None, newest_first: bool = False
    ) -> list[tuple[int, Event]]:
        """A page of a user's events in the order of their arrival, each with its position."""
        position = events.c.position
        query = events.select().where(events.c.user_id == user).limit(limit)
        if past is not None:
            query = query.where(position < past if newest_first else position > past)
        with self.database.connected() as connection:
            rows = connection.execute(query.order_by(position.desc() if newest_first else position))
            return [(row[0], Event(*row[1:])) for row in rows]

    def attributes_of(self, kind: Kind, id_: str) -> dict[str, Any] | None:
        query = sql.select(entities.c.attributes).filter_by(kind=kind, id=id_)
        with self.database.connected() as connection:
            text = connection.scalar(query)
        return None if text is None else dict(json.loads(text))

    def recent_users(self) -> list[str]:
        """Those of the last thousand events, the latest first."""
        query = sql.select(events.c.user_id).order_by(events.c.position.desc()).limit(1000)
        with self.database.connected() as connection:
            return list(dict.fromkeys(connection.scalars(query)))

    def activity(self, after: int, until: int, span: int) -> list[tuple[int | None, str, int]]:
        """The events between two positions, counted by type in periods of `span` microseconds."""
        period = (events.c.time // sql.literal_column(str(span), sql.BigInteger)).label("period")
        query = sql.select(period, events.c.type, sql.func.count())
        query = query.where(events.c.position.between(after + 1, until))
        with self.database.connected() as connection:
            return list(connection.execute(query.group_by(period, events.c.type)))

    @contextmanager
    def _writing(self, bulk: bool = False) -> Iterator[Write]:
        with self.database.writing(bulk) as connection:
            write = Write(self.database, connection)
            yield write
            write.finish()


def _options(connection: Connection) -> dict[str, Any]:
    return dict(json.loads(connection.execute(sql.select(state.c.options)).scalar_one()))


def _erased(connection: Connection) -> dict[str, int]:
    return dict(connection.execute(sql.select(erasures.c.digest, erasures.c.time)).all())


def _unheard(erased: dict[str, int], by: dict[str, int]) -> dict[str, int]:
    return {key: at for key, at in erased.items() if at > by.get(key, 0)}


def _read_entities(connection: Connection, kind: Kind) -> pl.DataFrame:
    query = ENTITY_FIELDS.filter_by(kind=kind).order_by(entities.c.position, entities.c.id)
    columns = list(zip(*connection.execute(query), strict=True))
    return pl.DataFrame(columns, ENTITY_COLUMNS, orient="col")


def _read_events(
    database: Database, connection: Connection, last: int, wanted: ColumnElement[bool]
) -> pl.DataFrame:
    """The database sends each column as JSON, so that no value becomes a Python object."""
    columns = pl.Schema([("position", pl.Int64()), *EVENT_COLUMNS.items()])
    inside = events.c.position.between(sql.bindparam("first"), sql.bindparam("last"))
    query = sql.select(*map(database.json_array, events.columns)).where(wanted, inside)

    def decoded(arrays: Sequence[str | None]) -> pl.DataFrame:
        lists = (
            pl.Series(name, [text], pl.String).str.json_decode(
                pl.List(pl.String if dtype.is_float() else dtype)
            )
            for (name, dtype), text in zip(columns.items(), arrays, strict=True)
        )
        table = pl.DataFrame(
            [each.explode(empty_as_null=False, keep_nulls=False) for each in lists]
        )
        return table.cast(columns)

    parts = []
    with Progress("Reading the store", last) as progress, ThreadPoolExecutor(1) as decoder:
        for start in range(0, last, _ROWS_AT_ONCE):
            found = connection.execute(query, {"first": start + 1, "last": start + _ROWS_AT_ONCE})
            parts.append(decoder.submit(decoded, found.one()))
            progress.advance(_ROWS_AT_ONCE)
    table = pl.concat([columns.to_frame(), *(part.result() for part in parts)], rechunk=True)
    return table if table["position"].is_sorted() else table.sort("position")


def _refuse_unstorable(snapshot: Snapshot) -> None:
    """PostgreSQL holds no NUL in text and indexes no long text. Both databases refuse alike."""
    texts = [snapshot.events[name] for name in ("user", "item", "type")]
    for column in (*texts, snapshot.users["id"], snapshot.items["id"]):
        unfit = column.filter(column.str.contains("\x00") | (column.str.len_bytes() > 2000))
        if len(unfit):
            raise LikemindError(
                f"The {column.name} {unfit[0][:40]!r} cannot be stored: it holds a NUL character "
                "or is longer than 2,000 bytes. Nothing was imported."
            )
