"""The store in an SQLite file."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sql
from filelock import FileLock
from sqlalchemy import URL, ColumnElement, Connection, Table, TableValuedAlias, exc

from likemind.store.database import LOCK_WAIT_SECONDS, Database

_ROWS_IN_A_STATEMENT = 100


class SQLite(Database):
    begin_read, begin_write = "BEGIN", "BEGIN IMMEDIATE"

    def __init__(self, path: Path) -> None:
        super().__init__(
            URL.create("sqlite", database=str(path)), connect_args={"timeout": LOCK_WAIT_SECONDS}
        )
        self.path = path
        self._lock = FileLock(f"{path}-lock", timeout=LOCK_WAIT_SECONDS)
        sql.event.listen(self.engine, "connect", self._configure)

    def _configure(self, connection: sqlite3.Connection, _: Any) -> None:
        if connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            with self.turn():
                # An event changes a page of each index, and every changed page is written whole.
                connection.executescript("PRAGMA page_size = 1024; PRAGMA journal_mode = WAL")
        connection.executescript(
            """
            PRAGMA synchronous = FULL;  -- the log is synced at every commit
            PRAGMA fullfsync = ON;  -- on macOS, a plain sync stops short of the disk
            PRAGMA secure_delete = ON;
            PRAGMA cache_size = -32000;
            PRAGMA threads = 2;  -- for sorting
            PRAGMA wal_autocheckpoint = 128000;  -- pages: the more, the fewer are copied twice
            PRAGMA journal_size_limit = 200000000;
            """
        )

    def turn(self) -> AbstractContextManager[Any]:
        # Before 3.51.3, SQLite can lose a commit that overlaps another connection's checkpoint.
        # A checkpoint runs inside a commit, but after SQLite has let go of its own write lock.
        return self._lock.acquire(poll_interval=0.001)

    @contextmanager
    def for_bulk(self, connection: Connection) -> Iterator[None]:
        """Without the log, new pages are written once. SQLite refuses if others have the store."""
        with suppress(exc.OperationalError):
            self._unless_busy(connection, "PRAGMA journal_mode = TRUNCATE")
        try:
            yield
        finally:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()

    def scrub(self) -> None:
        with self.connected() as connection, self.turn():
            self._unless_busy(connection, "PRAGMA wal_checkpoint(TRUNCATE)")

    def _unless_busy(self, connection: Connection, statement: str) -> None:
        """Waiting for a long reader would hold up every writer."""
        connection.exec_driver_sql("PRAGMA busy_timeout = 100")
        try:
            connection.exec_driver_sql(statement).close()
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}")

    def listing(self) -> TableValuedAlias:
        return sql.func.json_each(sql.bindparam("listed")).table_valued("value")

    def json_array(self, column: ColumnElement[Any]) -> ColumnElement[str]:
        if isinstance(column.type, sql.Double):  # SQLite's JSON would keep only 15 digits
            column = sql.case((column.is_not(None), sql.func.quote(column)))
        return sql.func.json_group_array(column)

    def insert(self, connection: Connection, table: Table, rows: Iterable[Sequence[Any]]) -> None:
        self._insert(connection, table, table.columns.keys(), list(chain.from_iterable(rows)))

    def insert_frame(self, connection: Connection, table: Table, frame: pl.DataFrame) -> None:
        columns = zip(table.columns.keys(), frame, strict=True)
        held = {name: column for name, column in columns if column.count()}
        values: list[Any] = [None] * (len(frame) * len(held))
        for place, column in enumerate(held.values()):
            values[place :: len(held)] = column.to_list()
        self._insert(connection, table, list(held), values)

    def _insert(
        self, connection: Connection, table: Table, names: list[str], values: list[Any]
    ) -> None:
        """Many rows in each statement, since after each one the driver waits for Python's lock."""
        driver: Any = connection.connection.driver_connection
        row, step = f"({','.join('?' * len(names))})", _ROWS_IN_A_STATEMENT * len(names)
        # OR FAIL spares SQLite a journal for each statement. The caller rolls all back.
        head = f"INSERT OR FAIL INTO {table.name} ({','.join(names)}) VALUES "
        for start in range(0, len(values), step):
            part = values[start : start + step]
            driver.execute(head + ",".join([row] * (len(part) // len(names))), part)
