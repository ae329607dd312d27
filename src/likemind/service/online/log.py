"""The log of lists. A request only appends to a queue, and `write` does the rest in batches.

An event may reach the store before its list does. So each worker notes the store's position
whenever it has emptied its queue, and events are attributed only up to the lowest such position.
"""

import json
import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import polars as pl
import sqlalchemy as sql
from pydantic_core import to_json
from sqlalchemy import Connection

from likemind.service.online import attribution
from likemind.service.online.assignment import People
from likemind.service.online.attribution import TICKS
from likemind.service.online.experiments import now, save
from likemind.service.online.rollups import DAY, HOUR, Rollups
from likemind.store.database import Database
from likemind.store.online import credits, enrolments, hourly, lists, progress, totals
from likemind.store.schema import aliases
from likemind.store.writing import POSITION, Write

MOST_WAITING_ITEMS = 2_000_000  # 100,000 lists of ten, in about 40 MB
_ITEMS_PER_LIST = 10  # what a list weighs apart from its items
_LISTS_AT_ONCE, _EVENTS_AT_ONCE = 5000, 2000  # so that posted events wait under 0.1 s for the lock
_HEARTBEAT, _PRESUMED_DEAD = 5 * 10**6, 30 * 10**6
_HOURLY_DAYS = 400
_ATTRIBUTION = ""  # its id in `progress`
_ONE_LIST = {"lists": 1}


class ListLog:
    """One worker's lists. One thread may `add` while others `write`."""

    def __init__(
        self, database: Database, days: float, hours: float, dropped: Callable[[int], None]
    ) -> None:
        self.id = secrets.token_hex(8)
        self.serving: list[str] = []  # the keys of the experiments that this worker has loaded
        self._database, self._dropped, self._kept = database, dropped, int(days * DAY)
        self._people = People(database)
        self._events = attribution.events_query(database, int(hours * HOUR))
        self._waiting: deque[tuple[Any, ...]] = deque()
        self._added = self._removed = 0  # apart, since different threads count them
        self._last_id = secrets.randbelow(TICKS)
        self._lock, self._in_doubt = threading.Lock(), False

    def add(
        self,
        user: str | None,
        position: int,
        source: tuple[str, str, str, str],
        items: Sequence[Any],
        teams: str | None = None,
    ) -> str:
        """Give a list its id. `source` is its placement, release, experiment and variant."""
        last = self._last_id
        self._last_id = id_ = max(now() * TICKS + last % TICKS, last + TICKS)
        if self._added - self._removed < MOST_WAITING_ITEMS:
            self._added += _ITEMS_PER_LIST + len(items)
            self._waiting.append((id_, user, position, source, items, teams))
        else:
            self._dropped(1)
        return f"{id_:016x}"

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def write(self) -> bool:
        """Log a batch of lists, and attribute a batch of events. True if more are waiting."""
        with self._lock:
            if not self._waiting and self._is_idle():
                return False
            batch: list[tuple[Any, ...]] = []
            try:
                with self._database.writing() as connection:
                    # Under the lock, so every stored event's list is already in a queue.
                    count = len(self._waiting)
                    batch = [self._waiting.popleft() for _ in range(min(count, _LISTS_AT_ONCE))]
                    more = self._write(connection, batch, is_all=count == len(batch))
            except BaseException:
                self._waiting.extendleft(reversed(batch))
                self._in_doubt = True
                raise
            self._removed += sum(_ITEMS_PER_LIST + len(each[4]) for each in batch)
            self._in_doubt = False
            return more

    def _is_idle(self) -> bool:
        with self._database.connected() as connection:
            rows, position = _progress(connection), connection.scalar(POSITION)
        own = rows.get(self.id)
        if own is None or now() - own.time > _HEARTBEAT or json.loads(own.serving) != self.serving:
            return False
        return bool(own.position == position and rows[_ATTRIBUTION].position >= _complete(rows))

    def _write(self, connection: Connection, batch: list[tuple[Any, ...]], is_all: bool) -> bool:
        write = Write(self._database, connection)
        rollups = Rollups(self._database, connection, self._people)
        dead = (progress.c.time < now() - _PRESUMED_DEAD) & (progress.c.id != _ATTRIBUTION)
        connection.execute(progress.delete().where(dead))
        rows = _progress(connection)
        done = rows[_ATTRIBUTION].position if _ATTRIBUTION in rows else write.position
        attribution.follow_logins(rollups, done)
        self._insert(write, rollups, batch)
        _note(write, self.id, write.position if is_all else done, self.serving)
        rows = _progress(connection)
        last = max(min(complete := _complete(rows), done + _EVENTS_AT_ONCE), done)
        if last > done:
            attribution.attribute(rollups, self._events, done + 1, last, now() - self._kept)
        _note(write, _ATTRIBUTION, last, [])
        rollups.write()
        workers = [json.loads(row.serving) for id_, row in rows.items() if id_ != _ATTRIBUTION]
        for each in rollups.experiments.values():
            if each.state == "training" and all(each.key in serving for serving in workers):
                save(connection, each.model_copy(update={"state": "running"}))
        return self._prune(rollups) or not is_all or last < complete

    def _insert(self, write: Write, rollups: Rollups, batch: list[tuple[Any, ...]]) -> None:
        if batch and self._in_doubt:  # a commit can succeed though its answer is lost
            stored = sql.select(lists.c.id).where(lists.c.id.between(batch[0][0], batch[-1][0]))
            taken = set(write.connection.scalars(stored))
            batch = [each for each in batch if each[0] not in taken]
        if not batch:
            return
        rollups.load(users := {each[1] for each in batch} - {None})
        erased, rows = write.erased(users), []
        counts: dict[tuple[int, tuple[str, ...]], int] = {}
        for id_, user, position, source, items, teams in batch:
            key, time = (id_ // (TICKS * HOUR), source), id_ // TICKS
            counts[key] = counts.get(key, 0) + 1
            if time <= erased.get(user, 0):
                continue
            if source[3] and (experiment := rollups.experiment(source[2], time)):
                rollups.add(totals, source[2:], _ONE_LIST)
                rollups.enrol(user, experiment.name, source[3], position, time)
            user = rollups.merged[user].customer if user in rollups.merged else user
            texts = to_json(list(map(str, items))).decode()
            rows.append((id_, user, position, *source, texts, teams))
        for (hour, source), count in counts.items():
            rollups.add(hourly, (hour, *source), {"lists": count})
        rollups.finish_enrolling()
        self._database.insert(write.connection, lists, rows)

    def _prune(self, rollups: Rollups) -> bool:
        """Delete a batch of what has expired. True if there is more."""
        execute, expiry, more = rollups.connection.execute, now() - self._kept, False
        for column, end in ((lists.c.id, expiry * TICKS), (credits.c.time, expiry)):
            expired = sql.select(column).where(column < end).order_by(column)
            limit = execute(expired.offset(_LISTS_AT_ONCE).limit(1)).scalar()
            execute(sql.delete(column.table).where(column <= (limit or end)))
            more |= limit is not None
        execute(hourly.delete().where(hourly.c.hour < (now() - _HOURLY_DAYS * DAY) // HOUR))
        for each in rollups.experiments.values():
            if each.stopped and each.stopped < expiry and not each.pruned:
                execute(enrolments.delete().filter_by(experiment=each.name))
                save(rollups.connection, each.model_copy(update={"pruned": True}))
        return more

    def is_in_step(self) -> bool:
        """Whether every worker serves the experiments that this one does."""
        with self._database.connected() as connection:
            rows = _progress(connection)
        return all(json.loads(rows[id_].serving) == self.serving for id_ in rows if id_)

    def forget(self, workers: Iterable[str]) -> None:
        """Wait no longer for the lists of these workers."""
        with self._database.writing() as connection:
            connection.execute(progress.delete().where(progress.c.id.in_(workers)))


def _progress(connection: Connection) -> dict[str, Any]:
    return {row.id: row for row in connection.execute(progress.select())}


def _complete(rows: dict[str, Any]) -> int:
    """The position up to which every event's list has been logged."""
    return int(min(row.position for id_, row in rows.items() if id_ != _ATTRIBUTION))


def _note(write: Write, id_: str, position: int, serving: list[str]) -> None:
    row = {"id": id_, "position": position, "time": now(), "serving": json.dumps(serving)}
    write.replace_rows(progress, [row])


def exported(database: Database, user: str | None = None) -> pl.DataFrame:
    """The log, oldest first, with each list's items as a JSON array."""
    query = lists.select().order_by(lists.c.id)
    if user is not None:
        visitors = sql.select(aliases.c.visitor).filter_by(user_id=user)
        query = query.where((lists.c.user_id == user) | lists.c.user_id.in_(visitors))
    schema = {
        c.name: pl.Int64 if c.name in ("id", "position") else pl.String for c in lists.columns
    }
    parts = [pl.DataFrame(schema=schema)]
    with database.reading() as connection:
        while rows := connection.execute(
            query.where(lists.c.id > (parts[-1]["id"].max() or 0)).limit(20 * _LISTS_AT_ONCE)
        ).all():
            parts.append(pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col"))
    return pl.concat(parts).select(
        pl.col("id").map_elements("{:016x}".format, pl.String).alias("list_id"),
        (pl.col("id") // TICKS).cast(pl.Datetime("us", "UTC")).alias("time"),
        pl.col("user_id").alias("user"),
        pl.col("placement", "release", "experiment", "variant", "items", "teams").replace("", None),
    )
