"""The store in an SQLite file."""

import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sql
from filelock import FileLock
from sqlalchemy import URL, ColumnElement, Connection, Table, TableValuedAlias, exc

from likemind._core.errors import LikemindError
from likemind.store.database import LOCK_WAIT_SECONDS, Database, StoreUnavailable

_ROWS_IN_A_STATEMENT = 100


class SQLite(Database):
    begin_read = "BEGIN"
    begin_write = begin_bulk = "BEGIN IMMEDIATE"

    def __init__(self, path: Path) -> None:
        super().__init__(
            URL.create("sqlite", database=str(path)), connect_args={"timeout": LOCK_WAIT_SECONDS}
        )
        self.path = path
        self._lock = FileLock(f"{path}-lock", timeout=LOCK_WAIT_SECONDS)
        self._scrub_request = Path(
            f"{path}-scrub"
        )  # a file, so that any process can finish the job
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
            with self.write_lock():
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

    def write_lock(self) -> AbstractContextManager[Any]:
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

    def request_scrub(self) -> None:
        self._scrub_request.touch()

    def scrub(self) -> None:
        if self._scrub_request.exists():
            with suppress(StoreUnavailable), self.connected() as connection, self.write_lock():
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
