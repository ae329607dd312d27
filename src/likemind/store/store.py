"""The event store: what users did, in the order of its arrival, and what is known about both."""

import json
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import polars as pl
import sqlalchemy as sql
from sqlalchemy import ColumnElement, Connection

from likemind._core.errors import LikemindError
from likemind._core.forks import require_polars
from likemind._core.progress import Progress
from likemind.data.ids import email_hash
from likemind.store.database import Database, StoreUnavailable, listed
from likemind.store.duplicates import new_events
from likemind.store.opening import database_at
from likemind.store.schema import (
    Entity,
    Event,
    Kind,
    Tombstones,
    aliases,
    deletions,
    digest,
    entities,
    erasures,
    events,
    salted,
    state,
)
from likemind.store.side_tables import COPIED
from likemind.store.snapshot import DELETED_COLUMNS, ENTITY_COLUMNS, EVENT_COLUMNS, Snapshot
from likemind.store.writing import DELETED_FIELDS, ENTITY_FIELDS, POSITION, Write

_ROWS_AT_ONCE = 8000  # so that the longest contexts stay under the databases' limit of 1 GB a text
_BATCH_BYTES = 256_000  # about what a full batch of events writes


class Imported(NamedTuple):
    events: int
    skipped: int  # already stored, or deleted
    users: int
    items: int


class EventStore:
    """A write is on disk when its call returns. Any number of processes may share a store."""

    def __init__(self, url: str, create: bool = True) -> None:
        self.database = database = database_at(url, create)
        database.upgrade(create)
        self._write_failed = False
        with database.connected() as connection:
            self.identity: str = connection.execute(sql.select(state.c.identity)).scalar_one()

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def append(self, batches: Sequence[Sequence[Event]]) -> list[int]:
        """Add all batches in one commit, and count the events of each whose id was new."""
        with self._writing() as write:
            return write.append(batches)

    def put(self, kind: Kind, described: Sequence[Entity]) -> None:
        """Replace the attributes, or set the stock, of users or items."""
        with self._writing() as write:
            write.put(kind, [(*each, None) for each in described], "replace")

    def patch(self, kind: Kind, described: Sequence[Entity], base: Mapping[str, str]) -> None:
        """Merge attributes by name, where null removes one.

        Where the store has none, they are merged into `base`, the attributes that a model has.
        """
        held = sql.select(entities.c.id).filter_by(kind=kind)
        held = held.where(self.database.among(entities.c.id), entities.c.attributes.is_not(None))
        with self._writing() as write:
            skipped = set(write.connection.scalars(held, listed(base)))
            skipped.update(write.erased(base) if kind == "user" else ())
            first = [Entity(*each) for each in base.items() if each[0] not in skipped]
            write.put(kind, [(*each, None) for each in (*first, *described)], "patch")

    def merge(self, visitor: str, user: str, base: str | None = None) -> int | None:
        """Give a visitor's events, also those still to come, to a customer, and count them.

        None, and nothing changes, if the id belongs to another customer. The visitor's attributes
        fill the gaps in the customer's, which are `base` if the store has none.
        """
        with self._writing() as write:
            return write.merge(visitor, user, time.time_ns() // 1000, base)

    def erase(self, user: str) -> int:
        """Delete a user under all of their ids, given any one, and count the events."""
        with self._writing() as write:
            user = write.customers([user]).get(user, user)
            ids = [user, *write.visitors(user)]
            # An export's addresses are read in lower case, and its model holds their hashes.
            ids += [form(each) for each in ids if "@" in each for form in (str.lower, email_hash)]
            ids = [*dict.fromkeys(ids)]
            times = dict.fromkeys(map(write.digest, ids), time.time_ns() // 1000)
            return write.erase(ids, Tombstones(write.salts, times))

    def delete_event(self, id_: str) -> int:
        """Delete an event, so that no retry or import brings it back. 0 if there is none."""
        with self._writing() as write:
            return write.delete(self.database.among(events.c.id), listed([id_]))

    def check_writable(self) -> None:
        """Commit a write that changes no data, or raise `StoreUnavailable`."""
        # On a full disk, a small write can still fit into the space that a failed one left.
        probe = secrets.token_hex(_BATCH_BYTES // 2 if self._write_failed else 4)
        with self._writing() as write:
            write.connection.execute(state.update().values(probe=probe))
        self._write_failed = False

    def add(self, snapshot: Snapshot) -> Imported:
        """Import all that the store lacks, in one commit."""
        _refuse_unstorable(snapshot)
        with self._writing(bulk=True) as write:
            connection, erased = write.connection, _erased(write.connection)
            named = {id_ for each, (user, _) in snapshot.aliases.items() for id_ in (each, user)}
            gone = _erased_later([*snapshot.user_ids(), *named], erased, snapshot.erased)
            self._copy_deletions(write, snapshot, erased, _read_deleted(connection))
            known_logins = _read_aliases(connection)
            for visitor, (user, at) in snapshot.aliases.items():
                if visitor not in known_logins and not gone.keys() & {visitor, user}:
                    write.merge(visitor, user, at)
            for table in COPIED:
                write.replace_rows(table, snapshot.side_rows.get(table.name, ()))
            kept = snapshot.without(gone).with_logins(_read_aliases(connection))
            new, deleted = kept.events, _read_deleted(connection)
            if len(new) and write.position:
                first, last = new["time"].min(), new["time"].max()
                overlap = events.c.time.is_(None) | events.c.time.between(first or 0, last or 0)
                known = _read_events(self.database, connection, write.position, overlap)
                known = pl.concat([known, deleted.drop_nulls("user")], how="diagonal")
                new = new_events(new, known)
            added = write.append_frame(new.select(EVENT_COLUMNS.names()))
            # A copy of a store, such as a backup, must also lose the attributes that were removed.
            how: Any = "replace" if snapshot.position else "import"
            write.put("user", kept.users.rows(), how)
            write.put("item", kept.items.rows(), how)
            options = json.dumps(_options(connection) | snapshot.options)
            connection.execute(state.update().values(options=options))
        return Imported(added, len(snapshot.events) - added, len(kept.users), len(kept.items))

    def snapshot(self) -> Snapshot:
        """Everything, as of one moment. The events have their `position` too."""
        require_polars("Reading a store")
        with self.database.reading() as connection:
            position = connection.execute(POSITION).scalar_one()
            users, items = (_read_entities(connection, kind) for kind in ("user", "item"))
            everything = _read_events(self.database, connection, position, sql.true())
            options, erased = _options(connection), _erased(connection)
            deleted, logins = _read_deleted(connection), _read_aliases(connection)
            side = {
                table.name: [row._asdict() for row in connection.execute(table.select())]
                for table in COPIED
            }
        return Snapshot(everything, users, items, options, erased, position, deleted, logins, side)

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

    def identities(self, user: str) -> tuple[str, list[str], int]:
        """For any of a user's ids: their own, their visitor ids in order, and how many events."""
        with self.database.reading() as connection:
            own = sql.select(aliases.c.user_id).filter_by(visitor=user)
            user = connection.scalar(own) or user
            visitors = sql.select(aliases.c.visitor).filter_by(user_id=user)
            count = connection.scalar(sql.select(sql.func.count()).where(events.c.user_id == user))
            return user, list(connection.scalars(visitors.order_by(aliases.c.position))), count or 0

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
        """How the number of events changed between two positions, by period and type.

        A period is `span` microseconds, in whole hours. Deletions count as negative.
        """
        wanted, gone = (after + 1, until), deletions.c.position > after
        changes = (
            sql.union_all(
                *(
                    sql.select(
                        table.c.time, table.c.type, sql.literal_column(change).label("change")
                    ).where(rows)
                    for table, change, rows in (
                        (events, "1", events.c.position.between(*wanted)),
                        (deletions, "1", gone & deletions.c.event_position.between(*wanted)),
                        (
                            deletions,
                            "-1",
                            deletions.c.position.between(*wanted)
                            & (deletions.c.event_position > 0),
                        ),
                    )
                )
            )
            .subquery()
            .c
        )
        period = (changes.time // sql.literal_column(str(span), sql.BigInteger)).label("period")
        total = sql.func.sum(changes.change)
        query = sql.select(period, changes.type, total).group_by(period, changes.type)
        with self.database.connected() as connection:
            return list(connection.execute(query.having(total != 0)))

    def _copy_deletions(
        self, write: Write, source: Snapshot, erased: Tombstones, deleted: pl.DataFrame
    ) -> None:
        """Delete here the users and events that were deleted in another store."""
        new = source.deleted.join(deleted, "id", "anti")
        if new.is_empty() and erased | source.erased == erased:
            return
        scalars, among, keys = write.connection.scalars, self.database.among, set(new["id"])
        write.salts = (erased | source.erased).salts
        theirs = sql.select(events.c.id).where(among(events.c.user_id))
        held = scalars(theirs, listed(new["user"].drop_nulls().unique()))
        ids = [
            id_ for id_ in held if any(salted(digest(id_), salt) in keys for salt in write.salts)
        ]
        write.delete(among(events.c.id), listed(ids))
        write.bury([(*row, None) for row in new.iter_rows()])
        described = sql.select(entities.c.id).where(entities.c.kind == "user")
        columns = events.c.user_id, deletions.c.user_id, aliases.c.visitor, aliases.c.user_id
        users = scalars(described.union(*map(sql.select, columns)))
        times = (erased | source.erased).times.items() - erased.times.items()
        write.erase(
            _erased_later(filter(None, users), source.erased, erased), Tombstones(times=dict(times))
        )

    @contextmanager
    def _writing(self, bulk: bool = False) -> Iterator[Write]:
        try:
            with self.database.writing(bulk) as connection:
                write = Write(self.database, connection)
                yield write
                write.finish()
        except StoreUnavailable:
            self._write_failed = True
            raise
        self.database.scrub()


def _options(connection: Connection) -> dict[str, Any]:
    return dict(json.loads(connection.execute(sql.select(state.c.options)).scalar_one()))


def _erased(connection: Connection) -> Tombstones:
    salts = connection.execute(sql.select(state.c.salts)).scalar_one().split()
    times = connection.execute(sql.select(erasures.c.digest, erasures.c.time)).all()
    return Tombstones(tuple(salts), dict(times))


def _erased_later(users: Iterable[str], one: Tombstones, other: Tombstones) -> dict[str, int]:
    """The users whose latest deletion `one` has and `other` lacks, with its time."""
    theirs = other.among(times := one.among(users))
    return {user: at for user, at in times.items() if at > theirs.get(user, 0)}


def _read_entities(connection: Connection, kind: Kind) -> pl.DataFrame:
    query = ENTITY_FIELDS.filter_by(kind=kind)
    rows = connection.execute(query.order_by(entities.c.position, entities.c.id))
    return pl.DataFrame(list(zip(*rows, strict=True)), ENTITY_COLUMNS, orient="col")


def _read_aliases(connection: Connection) -> dict[str, tuple[str, int]]:
    rows = connection.execute(aliases.select().order_by(aliases.c.position))
    return {row.visitor: (row.user_id, row.time) for row in rows}


def _read_deleted(connection: Connection) -> pl.DataFrame:
    rows = connection.execute(DELETED_FIELDS)
    return pl.DataFrame(list(zip(*rows, strict=True)), DELETED_COLUMNS, orient="col")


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
    texts = [snapshot.events[name] for name in ("user", "item", "type", "basket", "session")]
    for column in (*texts, snapshot.users["id"], snapshot.items["id"]):
        unfit = column.filter(column.str.contains("\x00") | (column.str.len_bytes() > 2000))
        if len(unfit):
            raise LikemindError(
                f"The {column.name} {unfit[0][:40]!r} cannot be stored: it holds a NUL character "
                "or is longer than 2,000 bytes. Nothing was imported."
            )
