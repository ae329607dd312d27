"""The changes that one transaction can make to a store."""

import secrets
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import polars as pl
import sqlalchemy as sql
from sqlalchemy import Column, ColumnElement, Connection, Table

from likemind._core.progress import Progress
from likemind.store.columns import merged
from likemind.store.database import Database, listed
from likemind.store.schema import (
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
from likemind.store.side_tables import USER_COLUMNS

POSITION = sql.select(state.c.position)
ENTITY_FIELDS = sql.select(
    entities.c.id, entities.c.attributes, entities.c.in_stock, entities.c.derived
)
DELETED_FIELDS = sql.select(*deletions.columns.values()[:8])  # the first fields of an `Event`
_STATE, _UPDATE_STATE = sql.select(state.c.position, state.c.salts), state.update()
_ROWS_AT_ONCE = 50_000
_HOUR = 3600 * 10**6


class Write:
    """It hands out the next positions, and `finish` records the last."""

    def __init__(self, database: Database, connection: Connection) -> None:
        self._database, self.connection = database, connection
        position, salts = database.fetch(connection, _STATE)[0]
        self.position: int = position
        self.salts = tuple(salts.split())  # none until the first deletion

    def finish(self) -> None:
        changed = {"position": self.position, "salts": " ".join(self.salts)}
        self.connection.execute(_UPDATE_STATE, changed)

    def append(self, batches: Sequence[Sequence[Event]]) -> list[int]:
        """Add the events that are neither stored nor deleted, and count those of each batch."""
        ids = [event.id for batch in batches for event in batch]
        taken = self._known(events.c.id, ids) | self._deleted(deletions.c.position, ids).keys()
        users = {event.user for batch in batches for event in batch}
        customers = self.customers(users)
        erased = self.erased({*users, *customers.values()})
        rows, counts = [], []
        for batch in batches:
            start = self.position
            for event in batch:
                deleted_at = erased.get(event.user, 0)
                if event.user in customers:
                    event = event._replace(user=customers[event.user])
                    deleted_at = max(deleted_at, erased.get(event.user, 0))
                is_erased = deleted_at and (event.time or 0) <= deleted_at
                if event.id not in taken and not is_erased:
                    taken.add(event.id)
                    self.position += 1
                    rows.append((self.position, *event))
            counts.append(self.position - start)
        self._database.insert(self.connection, events, rows)
        return counts

    def append_frame(self, frame: pl.DataFrame) -> int:
        """The same for a frame of events, no two of which have the same id."""
        start = self.position
        is_empty = self.connection.scalar(sql.select(events.c.position).limit(1)) is None
        with Progress("Importing", len(frame)) as progress, self._indexed_afterwards(is_empty):
            for part in frame.iter_slices(_ROWS_AT_ONCE):
                taken = [] if is_empty else list(self._known(events.c.id, part["id"].to_list()))
                if len(new := part.filter(~pl.col("id").is_in(taken))):
                    positions = pl.int_range(pl.len(), dtype=pl.Int64) + self.position + 1
                    numbered = new.select(positions.alias("position"), pl.all())
                    self._database.insert_frame(self.connection, events, numbered)
                    self.position += len(new)
                progress.advance(len(part))
        return self.position - start

    def put(
        self, kind: Kind, rows: Sequence[Sequence[Any]], how: Literal["replace", "patch", "import"]
    ) -> None:
        """Write rows of id, attributes, stock and the names of the derived attributes."""
        self.position += 1
        named = (entities.c.kind == kind) & self._database.among(entities.c.id)
        ids = listed(row[0] for row in rows)
        stored = ENTITY_FIELDS.where(named)
        latest = {row[0]: tuple(row[1:]) for row in self.connection.execute(stored, ids)}
        for id_, attributes, in_stock, derived in rows:
            old, old_stock, old_derived = latest.get(id_, (None, None, None))
            if in_stock is None or (old_stock is not None and '"in_stock"' in (derived or "")):
                in_stock = old_stock
            if attributes is None:
                attributes, derived = old, old_derived
            elif how == "patch" or (how == "import" and old):
                attributes, derived = merged(old, old_derived, attributes, derived, how == "patch")
            latest[id_] = attributes, in_stock, derived
        self.connection.execute(entities.delete().where(named), ids)
        written = ((kind, id_, *row[:2], self.position, row[2]) for id_, row in latest.items())
        self._database.insert(self.connection, entities, written)

    def customers(self, visitors: Iterable[str]) -> dict[str, str]:
        """The customer of each of these ids that was merged into one."""
        columns = aliases.c.visitor, aliases.c.user_id
        return dict(self._database.look_up(self.connection, visitors, *columns))

    def visitors(self, user: str) -> list[str]:
        return list(self.connection.scalars(sql.select(aliases.c.visitor).filter_by(user_id=user)))

    def merge(self, visitor: str, user: str, time: int, base: str | None = None) -> int | None:
        """Count the visitor's events that move to the user. None if the id is someone else's."""
        execute, customers = self.connection.execute, self.customers([visitor, user])
        user = customers.get(user, user)
        if visitor in customers or visitor == user:
            return 0 if customers.get(visitor, visitor) == user else None
        if self.visitors(visitor):  # then it is a customer's own id
            return None
        self.position += 1
        self._database.insert(self.connection, aliases, [(visitor, user, time, self.position)])
        execute(deletions.update().filter_by(user_id=visitor).values(user_id=user))
        moved = execute(events.update().filter_by(user_id=visitor).values(user_id=user)).rowcount
        theirs = entities.delete().filter_by(kind="user", id=visitor)
        if attributes := self.connection.scalar(theirs.returning(entities.c.attributes)):
            own = sql.select(entities.c.attributes).filter_by(kind="user", id=user)
            kept = self.connection.scalar(own) or (None if self.erased([user]) else base)
            both = merged(attributes, None, kept or "{}", None)[0]
            self.put("user", [(user, both, None, None)], "replace")
        return moved

    def replace_rows(self, table: Table, rows: Sequence[Any]) -> None:
        """Add rows in place of those with the same primary key."""
        for row in rows:
            key = {column.name: row[column.name] for column in table.primary_key}
            self.connection.execute(table.delete().filter_by(**key))
            self.connection.execute(table.insert(), row)

    def erased(self, users: Collection[str]) -> dict[str, int]:
        """Those of the users who were deleted, with the time of their latest deletion."""
        return self._deleted(erasures.c.time, users)

    def erase(self, users: Iterable[str], tombstones: Tombstones) -> int:
        """Delete these users, keep these tombstones, and count the events."""
        execute, among, ids = self.connection.execute, self._database.among, listed(users)
        self.salts = tuple(dict.fromkeys(self.salts + tombstones.salts))
        count = self.delete(among(events.c.user_id), ids)
        anonymous = dict.fromkeys(("user_id", "item_id", "rating", "quantity", "basket"))
        hour = deletions.c.time // _HOUR * _HOUR  # for the dashboard's counts
        execute(
            deletions.update().where(among(deletions.c.user_id)).values(**anonymous, time=hour), ids
        )
        execute(entities.delete().where(entities.c.kind == "user", among(entities.c.id)), ids)
        for column in (aliases.c.visitor, aliases.c.user_id, *USER_COLUMNS):
            execute(sql.delete(column.table).where(among(column)), ids)
        execute(erasures.delete().where(among(erasures.c.digest)), listed(tombstones.times))
        rows = ((key, at, self.position) for key, at in tombstones.times.items())
        self._database.insert(self.connection, erasures, rows)
        return count

    def delete(self, which: ColumnElement[bool], parameters: dict[str, str]) -> int:
        """Delete events for good, and count them."""
        self.position += 1
        self._database.request_scrub()
        found = self.connection.execute(events.select().where(which), parameters).all()
        self.bury([(self.digest(row.id), *row[2:9], row.position) for row in found])
        self.connection.execute(events.delete().where(which), parameters)
        return len(found)

    def bury(self, rows: Sequence[Sequence[Any]]) -> None:
        """Add the rows, less their position, that `deletions` lacks."""
        known = self._known(deletions.c.digest, (row[0] for row in rows))
        new = ((*row, self.position) for row in rows if row[0] not in known)
        self._database.insert(self.connection, deletions, new)

    def digest(self, id_: str) -> str:
        self.salts = self.salts or (secrets.token_hex(16),)
        return salted(digest(id_), self.salts[0])

    def _deleted(self, value: Column[int], ids: Collection[str]) -> dict[str, int]:
        """The highest `value` for each id whose digest is in that column's table."""
        if not (keys := {salted(digest(id_), salt): id_ for salt in self.salts for id_ in ids}):
            return {}
        rows = self._database.look_up(self.connection, keys, value.table.c.digest, value)
        return {keys[key]: at for key, at in sorted(rows, key=lambda row: row[1])}

    def _known(self, key: Column[str], texts: Iterable[str]) -> set[str]:
        return {text for (text,) in self._database.look_up(self.connection, texts, key)}

    @contextmanager
    def _indexed_afterwards(self, wanted: bool) -> Iterator[None]:
        """Building an index from sorted rows is much faster than growing it row by row."""
        indexes = events.indexes if wanted else set()
        for index in indexes:
            index.drop(self.connection)
        yield
        for index in indexes:
            index.create(self.connection)
