"""The changes that one transaction can make to a store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl
import sqlalchemy as sql
from sqlalchemy import Connection

from likemind._core.progress import Progress
from likemind.store.database import Database, listed
from likemind.store.schema import Entity, Event, Kind, entities, erasures, events, state

POSITION = sql.select(state.c.position)
ENTITY_FIELDS = sql.select(entities.c.id, entities.c.attributes, entities.c.in_stock)
_UPDATE_STATE = state.update()
_ROWS_AT_ONCE = 50_000


class Write:
    """It hands out the next positions, and `finish` records the last."""

    def __init__(self, database: Database, connection: Connection) -> None:
        self._database, self.connection = database, connection
        self.position: int = connection.execute(POSITION).scalar_one()

    def finish(self) -> None:
        self.connection.execute(_UPDATE_STATE, {"position": self.position})

    def append(self, batches: Sequence[Sequence[Event]]) -> list[int]:
        """Add the events whose id is new, and count those of each batch."""
        taken = self._known([event.id for batch in batches for event in batch])
        rows, counts = [], []
        for batch in batches:
            start = self.position
            for event in batch:
                if event.id not in taken:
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
                taken = [] if is_empty else list(self._known(part["id"].to_list()))
                if len(new := part.filter(~pl.col("id").is_in(taken))):
                    positions = pl.int_range(pl.len(), dtype=pl.Int64) + self.position + 1
                    numbered = new.select(positions.alias("position"), pl.all())
                    self._database.insert_frame(self.connection, events, numbered)
                    self.position += len(new)
                progress.advance(len(part))
        return self.position - start

    def put(self, kind: Kind, described: Sequence[Entity]) -> None:
        self.position += 1
        named = (entities.c.kind == kind) & self._database.among(entities.c.id)
        ids = listed(entity.id for entity in described)
        before = self.connection.execute(ENTITY_FIELDS.where(named), ids)
        latest = {id_: (attributes, in_stock) for id_, attributes, in_stock in before}
        for id_, attributes, in_stock in described:
            old = latest.get(id_, (None, None))
            latest[id_] = attributes or old[0], old[1] if in_stock is None else in_stock
        self.connection.execute(entities.delete().where(named), ids)
        rows = ((kind, id_, *fields, self.position) for id_, fields in latest.items())
        self._database.insert(self.connection, entities, rows)

    def erase(self, users: Sequence[str], times: dict[str, int]) -> int:
        """Delete these users, note when each digest's user was deleted, and count the events."""
        self.position += 1
        execute, among = self.connection.execute, self._database.among
        ids, keys = listed(users), listed(times)
        execute(entities.delete().where(entities.c.kind == "user", among(entities.c.id)), ids)
        execute(erasures.delete().where(among(erasures.c.digest)), keys)
        rows = ((key, at, self.position) for key, at in times.items())
        self._database.insert(self.connection, erasures, rows)
        return execute(events.delete().where(among(events.c.user_id)), ids).rowcount

    def _known(self, ids: list[str]) -> set[str]:
        return set(self.connection.scalars(self._database.known_ids, listed(ids)))

    @contextmanager
    def _indexed_afterwards(self, wanted: bool) -> Iterator[None]:
        """Building an index from sorted rows is much faster than growing it row by row."""
        indexes = events.indexes if wanted else set()
        for index in indexes:
            index.drop(self.connection)
        yield
        for index in indexes:
            index.create(self.connection)
