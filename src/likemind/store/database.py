"""Connections and transactions: everything that differs between SQLite and PostgreSQL."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import polars as pl
import sqlalchemy as sql
from filelock import FileLock
from pydantic_core import to_json
from sqlalchemy import URL, ColumnElement, Connection, Executable, Table, TableValuedAlias, exc

from likemind.store.schema import FORMAT, VERSION_TABLE, entities, events
from likemind.support.errors import LikemindError

LOCK_WAIT_SECONDS = 10
_ROWS_IN_A_STATEMENT = 100
_URL_FORMS = "Give sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE."


class StoreUnavailable(LikemindError):
    """The database cannot be reached, read or written just now."""


class Database(ABC):
    # The statements that open a transaction. Outside one, each statement stands alone.
    begin_read: ClassVar[str]
    begin_write: ClassVar[str]
    path: Path | None = None  # of a database that is a local file

    def __init__(self, url: URL, **options: Any) -> None:
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self.engine = sql.create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            max_overflow=20,
            pool_use_lifo=True,  # the connection that was used last has the warmest cache
            **options,
        )
        driver = self.engine.dialect.loaded_dbapi
        self._failures = (exc.DBAPIError, exc.TimeoutError, driver.Error, OSError)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except self._failures as error:
            # Further lines may quote a row.
            reason = str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".")
            raise StoreUnavailable(f"Cannot use the store {self.name}: {reason}.") from None

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        with self.guarded(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A view of one moment, which holds up no writer."""
        with self.connected() as connection:
            connection.exec_driver_sql(self.begin_read)
            yield connection

    @contextmanager
    def writing(self, bulk: bool = False) -> Iterator[Connection]:
        """The only writer until the block ends, when all of its work is on disk or none is."""
        with (
            self.connected() as connection,
            self.turn(),
            self.for_bulk(connection) if bulk else nullcontext(),
        ):
            connection.exec_driver_sql(self.begin_write)
            try:
                yield connection
                connection.commit()
            finally:
                connection.rollback()

    def upgrade(self, create: bool) -> None:
        """Bring the store to this release's format."""
        with self.connected() as connection:
            found = 0
            if sql.inspect(connection).has_table(VERSION_TABLE):
                found = int(connection.scalar(sql.text(f"SELECT * FROM {VERSION_TABLE}")) or 0)
        if found > FORMAT:
            raise LikemindError(
                f"The store {self.name} is in format {found}, and this version reads up to "
                f"{FORMAT}. Upgrade likemind."
            )
        if not found and not create:
            raise _no_store(self.name)
        if found < FORMAT:
            from alembic import command, config

            with self.writing() as connection:
                settings = config.Config(attributes={"connection": connection})
                settings.set_main_option("script_location", "likemind.store:migrations")
                command.upgrade(settings, str(FORMAT))

    def turn(self) -> AbstractContextManager[Any]:
        """Whatever a writer must hold around its transaction."""
        return nullcontext()

    @abstractmethod
    def for_bulk(self, connection: Connection) -> AbstractContextManager[None]:
        """Whatever should come before and after a transaction of millions of rows."""

    @abstractmethod
    def scrub(self) -> None:
        """Overwrite what remains of deleted rows, as far as that is cheap."""

    @abstractmethod
    def listing(self) -> TableValuedAlias:
        """The texts that `listed` passes, in the column `value`."""

    def among(self, column: ColumnElement[str]) -> ColumnElement[bool]:
        return column.in_(sql.select(self.listing().c.value))

    @cached_property
    def known_ids(self) -> Executable:
        """Those of the `listed` ids that events have. Every batch asks, so it is built once."""
        return sql.select(events.c.id).where(self.among(events.c.id))

    @abstractmethod
    def json_array(self, column: ColumnElement[Any]) -> ColumnElement[str]:
        """An aggregate: the column as one JSON array. Fractions are exact, and written as texts."""

    @abstractmethod
    def insert(self, connection: Connection, table: Table, rows: Iterable[Sequence[Any]]) -> None:
        """Add whole rows by the driver's fastest way."""

    @abstractmethod
    def insert_frame(self, connection: Connection, table: Table, frame: pl.DataFrame) -> None:
        """The same for a frame that has rows, and the table's columns in their order."""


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


class PostgreSQL(Database):
    begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    # With one writer at a time, positions become visible in order. The lock's number is arbitrary.
    begin_write = f"""
        BEGIN ISOLATION LEVEL READ COMMITTED;
        SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s';
        SELECT set_config('synchronous_commit', 'on', true)
            WHERE current_setting('synchronous_commit') = 'off';
        SELECT pg_advisory_xact_lock(7811892700542398052)
    """

    def __init__(self, url: URL) -> None:
        if find_spec("psycopg") is None:
            raise LikemindError(
                "PostgreSQL needs likemind to be installed with its extra `postgres`."
            )
        patience = {"connect_timeout": 5, "tcp_user_timeout": 20_000, "keepalives_idle": 20}
        super().__init__(
            url.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            connect_args={"client_encoding": "utf8", "prepare_threshold": None}
            | {name: value for name, value in patience.items() if name not in url.query},
        )
        self.name = self.name.replace("+psycopg", "", 1)
        sql.event.listen(self.engine, "connect", self._configure)

    def _configure(self, connection: Any, _: Any) -> None:
        connection.execute("SET jit = off")  # compiling a query takes longer than running ours
        connection.commit()

    @contextmanager
    def for_bulk(self, connection: Connection) -> Iterator[None]:
        yield
        # Until it has statistics, the planner scans whole tables to find one user.
        connection.exec_driver_sql(f"ANALYZE {events.name}, {entities.name}")

    def scrub(self) -> None:
        """Autovacuum does it in its own time."""

    def listing(self) -> TableValuedAlias:
        texts = sql.cast(sql.bindparam("listed", type_=sql.Text), sql.JSON)
        return sql.func.json_array_elements_text(texts).table_valued("value")

    def json_array(self, column: ColumnElement[Any]) -> ColumnElement[str]:
        if isinstance(column.type, sql.Double):
            column = sql.cast(column, sql.Text)
        return sql.cast(sql.func.json_agg(column), sql.Text)

    def insert(self, connection: Connection, table: Table, rows: Iterable[Sequence[Any]]) -> None:
        driver: Any = connection.connection.driver_connection
        with driver.cursor() as cursor, cursor.copy(f"COPY {table.name} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def insert_frame(self, connection: Connection, table: Table, frame: pl.DataFrame) -> None:
        driver: Any = connection.connection.driver_connection
        with driver.cursor() as cursor, cursor.copy(f"COPY {table.name} FROM STDIN CSV") as copy:
            copy.write(frame.write_csv(include_header=False))


def listed(texts: Iterable[str]) -> dict[str, str]:
    """Any number of texts as the one parameter of `Database.listing`."""
    return {"listed": to_json(list(texts)).decode()}


def open_database(address: str, create: bool) -> Database:
    """From a URL, or the path of an SQLite file."""
    try:
        url = sql.make_url(address) if "://" in address else URL.create("sqlite", database=address)
    except (exc.ArgumentError, ValueError):
        raise LikemindError(f"The store's URL cannot be read. {_URL_FORMS}") from None
    database: Database
    if url.get_backend_name() in ("postgresql", "postgres"):
        database = PostgreSQL(url)
    elif url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        path = Path(str(url.database)).expanduser().resolve()
        if not create and not path.exists():
            raise _no_store(address)
        path.parent.mkdir(parents=True, exist_ok=True)
        database = SQLite(path)
    else:
        raise LikemindError(f"{url.set(query={})} cannot be a store. {_URL_FORMS}")
    database.upgrade(create)
    return database


def _no_store(name: str) -> LikemindError:
    return LikemindError(f"There is no store at {name}. Make one with `likemind import`.")
