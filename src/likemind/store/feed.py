"""Following a store as it changes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import sqlalchemy as sql
from sqlalchemy import Connection
from sqlalchemy.sql.expression import SelectBase

from likemind.data.entities import Entities
from likemind.store.columns import merged, model_attributes
from likemind.store.database import listed
from likemind.store.placements import DEFINITIONS, VERSIONS
from likemind.store.schema import (
    Entity,
    Event,
    Tombstones,
    aliases,
    deletions,
    entities,
    erasures,
    events,
    state,
)
from likemind.store.store import EventStore
from likemind.store.writing import DELETED_FIELDS, ENTITY_FIELDS, POSITION

MOST_EVENTS_PER_USER = 10_000

_AFTER = sql.bindparam("after", type_=sql.BigInteger)
# Wrapped, so that the planner searches by position and does not scan every entity of a kind.
_KIND = entities.c.kind + ""
_USERS = sql.union_all(
    sql.select(events.c.user_id).where(events.c.position > _AFTER),
    sql.select(entities.c.id).where(entities.c.position > _AFTER, _KIND == "user"),
    sql.select(deletions.c.user_id).where(deletions.c.position > _AFTER),
    sql.select(aliases.c.user_id).where(aliases.c.position > _AFTER),
    sql.select(aliases.c.visitor).where(aliases.c.position > _AFTER),
)
_ERASED = sql.select(erasures.c.digest, erasures.c.time).where(erasures.c.position > _AFTER)
_SALTS = sql.select(state.c.salts)
_ITEMS = ENTITY_FIELDS.where(entities.c.position > _AFTER, _KIND == "item").order_by(
    entities.c.position, entities.c.id
)


class UserUpdate(NamedTuple):
    """What the store adds to a model's knowledge of one user."""

    events: list[Event]  # those beyond a position, and all on the items of `deleted`
    attributes: str | None
    deleted: Sequence[Event] = ()  # one by one; the model may have been trained on them
    is_merged: bool = False  # a visitor who has logged in, and whose history is now a customer's


class Feed:
    """A reader of changes. It keeps one connection, so only one thread at a time may use it."""

    def __init__(self, store: EventStore) -> None:
        self._database = database = store.database
        self._connection: Connection | None = None
        users, others = database.listing(), events.alias()
        too_old = (
            sql.select(others.c.position)
            .where(others.c.user_id == users.c.value, others.c.position > _AFTER)
            .order_by(others.c.position.desc())
            .limit(1)
            .offset(MOST_EVENTS_PER_USER)
            .correlate(users)
            .scalar_subquery()
        )
        latest = events.c.position > sql.func.coalesce(too_old, _AFTER)
        self._events = sql.select(events).join_from(
            users, events, (events.c.user_id == users.c.value) & latest
        )
        self._deleted = DELETED_FIELDS.where(database.among(deletions.c.user_id))
        self._on_items = events.select().where(
            events.c.user_id == sql.bindparam("user"), database.among(events.c.item_id)
        )
        self._logins = sql.union_all(  # with OR, PostgreSQL would use neither index
            *(aliases.select().where(database.among(aliases.c[n])) for n in ("visitor", "user_id"))
        )
        self._attributes = ENTITY_FIELDS.where(
            entities.c.kind == "user", database.among(entities.c.id)
        )

    def position(self) -> int:
        return int(self.rows(POSITION)[0][0])

    def changed_users(self, after: int) -> set[str]:
        return {user for (user,) in self.rows(_USERS, after=after) if user is not None}

    def placement_versions(self) -> set[str]:
        """They change whenever a placement does."""
        return {version for (version,) in self.rows(VERSIONS)}

    def placements(self) -> dict[str, Any]:
        return {name: json.loads(text) for name, text in self.rows(DEFINITIONS)}

    def erased(self, after: int) -> Tombstones:
        """The users deleted since then."""
        times = dict(self.rows(_ERASED, after=after))
        salts = self.rows(_SALTS)[0][0].split() if times else ()
        return Tombstones(tuple(salts), times)

    def changed_items(self, after: int, known: Entities | None = None) -> list[Entity]:
        """The items written since then. Order lines do not overwrite what is `known` of them."""
        return [_entity(row, known) for row in self.rows(_ITEMS, after=after)]

    def updates(
        self, users: Sequence[str], after: int, known: Entities | None = None
    ) -> dict[str, UserUpdate]:
        parameters = listed(users)
        rows = set(self.rows(self._events, after=after, **parameters))
        logins = self.rows(self._logins, **parameters)
        visitors = {row.visitor for row in logins}
        # Merged events keep their positions, and the model has the early ones as a visitor's.
        if joined := {row.user_id for row in logins if row.position > after}.intersection(users):
            rows.update(self.rows(self._events, after=0, **listed(joined)))
        by_user, deleted = defaultdict(list), defaultdict(list)
        for row in self.rows(self._deleted, **parameters):
            deleted[row.user_id].append(Event(*row))
        for user, gone in deleted.items():
            rows.update(self.rows(self._on_items, user=user, **listed({e.item for e in gone})))
        for row in sorted(rows):
            by_user[row[2]].append(Event(*row[1:]))
        described = self.rows(self._attributes, **parameters)
        attributes = {row.id: _entity(row, known).attributes for row in described}
        return {
            u: UserUpdate(by_user[u], attributes.get(u), deleted[u], u in visitors) for u in users
        }

    def rows(self, query: SelectBase, **parameters: Any) -> Sequence[Any]:
        if self._connection is not None:
            try:
                return self._fetch(self._connection, query, parameters)
            except self._database.failures:  # the database may have restarted, and be well again
                self.close()
        with self._database.guarded():
            self._connection = self._database.engine.connect()
            return self._fetch(self._connection, query, parameters)

    def _fetch(self, connection: Connection, query: SelectBase, given: Any) -> Sequence[Any]:
        if query is not self._events or self._database.path is not None:
            return self._database.fetch(connection, query, **given)
        # Only a transaction can turn off PostgreSQL's JIT, which this one query would trigger.
        connection.exec_driver_sql(self._database.begin_read)
        rows = self._database.fetch(connection, query, **given)
        connection.rollback()
        return rows

    def close(self) -> None:
        if self._connection is not None:
            connection, self._connection = self._connection, None
            connection.invalidate()
            connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _entity(row: Sequence[Any], known: Entities | None) -> Entity:
    id_, attributes, in_stock, derived = row
    if derived and known and (base := model_attributes(known, id_)):
        attributes = merged(base, json.dumps(known.derived), attributes, derived)[0]
    return Entity(id_, attributes, None if in_stock is None else bool(in_stock))
