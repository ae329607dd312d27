"""Following a store as it changes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import sqlalchemy as sql
from sqlalchemy import Connection, Executable, exc

from likemind.store.database import listed
from likemind.store.schema import Entity, Event, entities, erasures, events
from likemind.store.store import EventStore
from likemind.store.writing import ENTITY_FIELDS, POSITION

MOST_EVENTS_PER_USER = 10_000

_AFTER = sql.bindparam("after", type_=sql.BigInteger)
# Wrapped, so that the planner searches by position and does not scan every entity of a kind.
_KIND = entities.c.kind + ""
_USERS = sql.union_all(
    sql.select(events.c.user_id).where(events.c.position > _AFTER),
    sql.select(entities.c.id).where(entities.c.position > _AFTER, _KIND == "user"),
)
_ERASED = sql.select(erasures.c.digest).where(erasures.c.position > _AFTER)
_ITEMS = ENTITY_FIELDS.where(entities.c.position > _AFTER, _KIND == "item").order_by(
    entities.c.position, entities.c.id
)


class News(NamedTuple):
    """One user's events beyond a position, and their attributes."""

    events: list[Event]
    attributes: str | None


class Feed:
    """It keeps one connection, so only one thread at a time may use it."""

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
        self._attributes = sql.select(entities.c.id, entities.c.attributes).where(
            entities.c.kind == "user", database.among(entities.c.id)
        )

    def position(self) -> int:
        return int(self._rows(POSITION)[0][0])

    def changed_users(self, after: int) -> set[str]:
        return {user for (user,) in self._rows(_USERS, after=after)}

    def erased(self, after: int) -> set[str]:
        """The digests of the users deleted since then."""
        return {key for (key,) in self._rows(_ERASED, after=after)}

    def changed_items(self, after: int) -> list[Entity]:
        return list(map(Entity._make, self._rows(_ITEMS, after=after)))

    def news(self, users: Sequence[str], after: int) -> dict[str, News]:
        parameters = listed(users)
        by_user = defaultdict(list)
        for row in sorted(self._rows(self._events, after=after, **parameters)):
            by_user[row[2]].append(Event(*row[1:]))
        attributes = dict(self._rows(self._attributes, **parameters))
        return {user: News(by_user[user], attributes.get(user)) for user in users}

    def _rows(self, query: Executable, **parameters: Any) -> Sequence[Any]:
        with self._database.guarded():
            if self._connection is not None:
                try:
                    return self._connection.execute(query, parameters).all()
                except exc.DBAPIError:
                    self.close()  # the database may have restarted, and be well again
            self._connection = self._database.engine.connect()
            try:
                return self._connection.execute(query, parameters).all()
            except exc.DBAPIError:
                self.close()
                raise

    def close(self) -> None:
        if self._connection is not None:
            connection, self._connection = self._connection, None
            connection.invalidate()
            connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
