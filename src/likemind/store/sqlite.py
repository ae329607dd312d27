"""The store in an SQLite file."""

import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sql
from filelock import FileLock
from sqlalchemy import URL, ColumnElement, Connection, Table, TableValuedAlias, exc

from likemind._core.errors import LikemindError
from likemind.store.database import LOCK_WAIT_SECONDS, Database, StoreUnavailable

_ROWS_IN_A_STATEMENT = 100
# In a large store, a row changes about three pages, and 2,000 pages take 20 ms to copy and sync.
_ROWS_FOR_A_CHECKPOINT, _PAGES_UNDER_LOCK = 4000, 2000
_MOST_PASSES = 8


class SQLite(Database):
    begin_read = "BEGIN"
    begin_write = begin_bulk = "BEGIN IMMEDIATE"

    def __init__(self, path: Path) -> None:
        super().__init__(
            URL.create("sqlite", database=str(path)), connect_args={"timeout": LOCK_WAIT_SECONDS}
        )
        self.path = path
        self._lock = FileLock(f"{path}-lock", timeout=LOCK_WAIT_SECONDS)
        self._scrub_request = Path(f"{path}-scrub")  # so that any process can finish the job
        self._writer: Connection | None = None
        self._writer_in_use = threading.RLock()
        self._logged_rows = 0  # that this process has added since its last checkpoint
        sql.event.listen(self.engine, "connect", self._configure)

    def upgrade(self, create: bool) -> None:
        """SQLite would replay a crashed store's log onto any file that has taken its place."""
        log, owner = Path(f"{self.path}-wal"), Path(f"{self.path}-identity")
        noted = owner.read_text() if owner.exists() else ""
        # As immutable, the file is read without the log.
        if noted and log.exists() and self._identity("?immutable=1") not in ("", noted):
            raise LikemindError(
                f"{log} is the log of another store than {self.path}, and would corrupt it. "
                "To put a backup in a store's place, use `likemind restore`."
            )
        super().upgrade(create)
        if (identity := self._identity()) not in ("", noted):
            with suppress(OSError):
                owner.write_text(identity)

    def _identity(self, options: str = "") -> str:
        address = f"{Path(str(self.path)).as_uri()}{options}"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as file:
            return str(file.execute("SELECT identity FROM likemind_state").fetchone()[0])
        return ""

    def set_aside(self) -> Path | None:
        path = Path(str(self.path))
        ends = ("-identity", "-wal", "-shm", "-journal", "")
        if not (files := [file for end in ends if (file := Path(f"{path}{end}")).exists()]):
            return None
        # Only a store that no other connection has open can be locked like this.
        with closing(sqlite3.connect(path, timeout=0)) as old:
            try:
                old.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
            except sqlite3.DatabaseError as error:  # a corrupt one is just what is to be replaced
                if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise LikemindError(f"{path} is in use. Stop the service first.") from None
        folder = Path(tempfile.mkdtemp(prefix=f"{path.name}-replaced-", dir=path.parent))
        for each in filter(Path.exists, files):
            each.rename(folder / each.name)
        return folder

    def _configure(self, connection: sqlite3.Connection, _: Any) -> None:
        if connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            with self._write_lock():
                # An event changes a page of each index, which is written whole. Smaller ones than
                # these split so often that they take longer.
                connection.executescript("PRAGMA page_size = 2048; PRAGMA journal_mode = WAL")
        connection.executescript(
            """
            PRAGMA synchronous = FULL;  -- the log is synced at every commit
            PRAGMA fullfsync = ON;  -- on macOS, a plain sync stops short of the disk
            PRAGMA secure_delete = ON;
            PRAGMA cache_size = -32000;
            PRAGMA threads = 2;  -- for sorting
            PRAGMA wal_autocheckpoint = 64000;  -- pages, for programs that call no `checkpoint`
            PRAGMA journal_size_limit = 200000000;
            """
        )

    @contextmanager
    def writer(self) -> Iterator[Connection]:
        """Always the same one, since another connection's commit would empty its page cache."""
        with self.guarded(), self._write_lock(), self._writer_in_use:
            self._writer = self._writer or self.engine.connect()
            yield self._writer

    def close(self) -> None:
        super().close()
        with self._writer_in_use:
            if self._writer is not None:
                self._writer.invalidate()
                self._writer.close()
                self._writer = None

    def _write_lock(self) -> AbstractContextManager[Any]:
        # Before 3.51.3, SQLite can lose a commit that overlaps another connection's checkpoint.
        # A checkpoint runs inside a commit, but after SQLite has let go of its own write lock.
        return self._lock.acquire(poll_interval=0.001)

    @contextmanager
    def for_bulk(self, connection: Connection) -> Iterator[None]:
        """Without the log, new pages are written once. SQLite refuses if others have the store."""
        self.engine.dispose()  # closes this process's idle connections
        with suppress(exc.OperationalError):
            self._unless_busy(connection, "PRAGMA journal_mode = TRUNCATE")
        try:
            yield
        finally:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()

    @property
    def needs_checkpoint(self) -> bool:
        return self._logged_rows >= _ROWS_FOR_A_CHECKPOINT

    def checkpoint(self) -> None:
        """Each pass copies what was written during the one before. Only the last stops writers.

        SQLite starts the log afresh only if a checkpoint has caught up with the last commit.
        """
        path, passive, copied = Path(str(self.path)), "PRAGMA wal_checkpoint(PASSIVE)", 0
        self._logged_rows = 0
        with self.connected() as connection:
            for _ in range(_MOST_PASSES):
                with self.reading() as reader:
                    # In place of the lock file: the lost commit needs the log to start afresh
                    # during a checkpoint that copies pages, and any reader prevents one of the two.
                    reader.exec_driver_sql("SELECT position FROM likemind_state").all()
                    before, copied = copied, connection.exec_driver_sql(passive).one()[2]
                if copied < 0:  # another process is at it
                    return
                # SQLite would leave all syncing to the last pass.
                os.fsync(_descriptor(path, path.stat().st_ino))
                if copied - before <= _PAGES_UNDER_LOCK:
                    break
            with self._write_lock():
                connection.exec_driver_sql(passive).close()
                self._logged_rows = 0

    def request_scrub(self) -> None:
        self._scrub_request.touch()

    def scrub(self) -> None:
        if self._scrub_request.exists():
            with suppress(StoreUnavailable), self.writer() as connection:
                if not self._unless_busy(connection, "PRAGMA wal_checkpoint(TRUNCATE)"):
                    self._scrub_request.unlink(missing_ok=True)

    def _unless_busy(self, connection: Connection, statement: str) -> Any:
        """Waiting for a reader would hold up every writer."""
        connection.exec_driver_sql("PRAGMA busy_timeout = 0")
        try:
            return connection.exec_driver_sql(statement).scalar()
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}")

    def listing(self) -> TableValuedAlias:
        return sql.func.json_each(sql.bindparam("listed")).table_valued("value")

    def json_array(self, column: ColumnElement[Any]) -> ColumnElement[str]:
        if isinstance(column.type, sql.Double):  # SQLite's JSON would keep only 15 digits
            column = sql.case((column.is_not(None), sql.func.quote(column)))
        return sql.func.json_group_array(column)

    def insert(self, connection: Connection, table: Table, rows: Iterable[Sequence[Any]]) -> None:
        columns = zip(table.columns.keys(), zip(*rows, strict=True), strict=False)
        held = {name: column for name, column in columns if column.count(None) < len(column)}
        self._insert(connection, table, held)

    def insert_frame(self, connection: Connection, table: Table, frame: pl.DataFrame) -> None:
        columns = zip(table.columns.keys(), frame, strict=True)
        self._insert(connection, table, {name: c.to_list() for name, c in columns if c.count()})

    def _insert(
        self, connection: Connection, table: Table, columns: Mapping[str, Sequence[Any]]
    ) -> None:
        """Callers leave out empty columns, since None is the driver's slowest value to pass."""
        if not (names := list(columns)):
            return
        values: list[Any] = [None] * sum(map(len, columns.values()))
        for place, column in enumerate(columns.values()):
            values[place :: len(names)] = column
        driver: Any = connection.connection.driver_connection
        # Many rows in each statement, since after each one the driver waits for Python's lock.
        row, step = f"({','.join('?' * len(names))})", _ROWS_IN_A_STATEMENT * len(names)
        # OR FAIL spares SQLite a journal for each statement. The caller rolls all back.
        head = f"INSERT OR FAIL INTO {table.name} ({','.join(names)}) VALUES "
        for start in range(0, len(values), step):
            part = values[start : start + step]
            driver.execute(head + ",".join([row] * (len(part) // len(names))), part)
        self._logged_rows += len(values) // len(names)


@cache
def _descriptor(path: Path, _inode: int) -> int:
    """Never closed, since that would drop the POSIX locks of this process's connections."""
    return os.open(path, os.O_RDWR)
