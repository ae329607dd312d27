"""The store in a PostgreSQL database."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import polars as pl
import sqlalchemy as sql
from sqlalchemy import URL, ColumnElement, Connection, Table, TableValuedAlias

from likemind._core.errors import LikemindError
from likemind.store.database import LOCK_WAIT_SECONDS, Database
from likemind.store.schema import entities, events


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
