"""Connections and transactions, and what each kind of database must provide."""

from abc import ABC, abstractmethod
from collections import namedtuple
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import polars as pl
import sqlalchemy as sql
from pydantic_core import to_json
from sqlalchemy import (
    URL,
    Column,
    ColumnElement,
    Connection,
    Table,
    TableValuedAlias,
    exc,
)
from sqlalchemy.sql.expression import SelectBase

from likemind._core.errors import LikemindError
from likemind._core.redaction import redacted
from likemind.store.schema import FORMAT, VERSION_TABLE

LOCK_WAIT_SECONDS = 10


class StoreUnavailable(LikemindError):
    """The database cannot be reached, read or written just now."""


class Database(ABC):
    # The statements that open a transaction. Outside one, each statement stands alone.
    begin_read: ClassVar[str]
    begin_write: ClassVar[str]
    begin_bulk: ClassVar[str]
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
        self._look_ups: dict[tuple[Column[Any], ...], SelectBase] = {}
        self._compiled = lru_cache(maxsize=128)(self._compile)
        driver = self.engine.dialect.loaded_dbapi
        self.failures = (exc.DBAPIError, exc.TimeoutError, driver.Error, OSError)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except self.failures as error:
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
        with self.writer() as connection, self.for_bulk(connection) if bulk else nullcontext():
            connection.exec_driver_sql(self.begin_bulk if bulk else self.begin_write)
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
            raise no_store(self.name)
        if found < FORMAT:
            from alembic import command, config

            with self.writing() as connection:
                settings = config.Config(attributes={"connection": connection})
                settings.set_main_option("script_location", "likemind.store:migrations")
                command.upgrade(settings, str(FORMAT))
                self.request_scrub()
            self.scrub()

    @property
    def needs_checkpoint(self) -> bool:
        return False

    def writer(self) -> AbstractContextManager[Connection]:
        """A connection, with whatever a writer must hold around its transaction."""
        return self.connected()

    def close(self) -> None:
        self.scrub()
        self.engine.dispose()

    @abstractmethod
    def for_bulk(self, connection: Connection) -> AbstractContextManager[None]:
        """Whatever should come before and after a transaction of millions of rows."""

    def set_aside(self) -> Path | None:
        """Move a local database's files, whatever their state, into a new folder."""
        return None

    def checkpoint(self) -> None:  # noqa: B027
        """If it `needs_checkpoint`, copy the write-ahead log into the file, beside any writers."""

    def request_scrub(self) -> None:  # noqa: B027, as PostgreSQL leaves this to autovacuum
        """Note, inside a write, that it leaves deleted data behind in the database's files."""

    def scrub(self) -> None:  # noqa: B027
        """Overwrite that data, if a scrub was requested and no reader prevents it."""

    @abstractmethod
    def listing(self) -> TableValuedAlias:
        """The texts that `listed` passes, in the column `value`."""

    def among(self, column: ColumnElement[str]) -> ColumnElement[bool]:
        return column.in_(sql.select(self.listing().c.value))

    def look_up(
        self, connection: Connection, texts: Iterable[str], key: Column[str], *values: Column[Any]
    ) -> Sequence[Any]:
        """The rows whose `key` is among the texts. Every batch asks, so the query is built once."""
        if (columns := (key, *values)) not in self._look_ups:
            self._look_ups[columns] = sql.select(*columns).where(self.among(key))
        return self.fetch(connection, self._look_ups[columns], **listed(texts))

    def fetch(self, connection: Connection, query: SelectBase, **given: Any) -> Sequence[Any]:
        """The rows of a query that was built once, as named tuples of the driver's own values.

        For what every request asks: `Connection.execute` takes several times as long as SQLite.
        """
        text, constants, row = self._compiled(query)
        driver: Any = connection.connection.driver_connection
        return list(map(row, driver.execute(text, constants | given).fetchall()))

    def _compile(self, query: SelectBase) -> tuple[str, dict[str, Any], Any]:
        dialect: Any = type(self.engine.dialect)
        compiled = query.compile(dialect=dialect(paramstyle="named" if self.path else "pyformat"))
        row: Any = namedtuple("row", query.selected_columns.keys(), rename=True)  # type: ignore[misc]
        return str(compiled), dict(compiled.params), row._make

    @abstractmethod
    def json_array(self, column: ColumnElement[Any]) -> ColumnElement[str]:
        """An aggregate: the column as one JSON array. Fractions are exact, and written as texts."""

    @abstractmethod
    def insert(self, connection: Connection, table: Table, rows: Iterable[Sequence[Any]]) -> None:
        """Add whole rows by the driver's fastest way."""

    @abstractmethod
    def insert_frame(self, connection: Connection, table: Table, frame: pl.DataFrame) -> None:
        """The same for a frame that has rows, and the table's columns in their order."""


def listed(texts: Iterable[str]) -> dict[str, str]:
    """Any number of texts as the one parameter of `Database.listing`."""
    return {"listed": to_json(list(texts)).decode()}


def no_store(name: str) -> LikemindError:
    return LikemindError(
        f"There is no store at {redacted(name)}. "
        "Make one with `likemind import`, or with `likemind serve --create-store`."
    )
