"""The store in a PostgreSQL database."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import islice
from typing import Any

import polars as pl
import sqlalchemy as sql
from pydantic_core import to_json
from sqlalchemy import URL, ColumnElement, Connection, Table, TableValuedAlias

from likemind._core.errors import LikemindError
from likemind.store.database import LOCK_WAIT_SECONDS, Database
from likemind.store.schema import entities, events

# Every setting is LOCAL: a pooler such as PgBouncer would hand a session's on to other programs.
# The server ends a writer that is frozen (idle) or cut off (keepalives), which frees the lock.
# With one writer at a time, positions become visible in order. The lock's number is arbitrary.
_BEGIN_WRITE = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL jit = off;
    SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s';
    SET LOCAL idle_in_transaction_session_timeout = '{{idle_seconds}}s';
    SET LOCAL tcp_keepalives_idle = 10;
    SET LOCAL tcp_keepalives_interval = 5;
    SET LOCAL tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', true)
        WHERE current_setting('synchronous_commit') = 'off';
    SELECT pg_advisory_xact_lock(7811892700542398052)
"""
_ROWS_IN_A_STATEMENT = 5000


class PostgreSQL(Database):
    # Compiling a query just in time takes longer than running ours.
    begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off"
    begin_write = _BEGIN_WRITE.format(idle_seconds=15)
    begin_bulk = _BEGIN_WRITE.format(idle_seconds=300)  # an import computes between statements

    def __init__(self, url: URL) -> None:
        if find_spec("psycopg") is None:
            raise LikemindError(
                "PostgreSQL needs likemind to be installed with its extra `postgres`."
            )
        defaults: dict[str, Any] = {
            "connect_timeout": 5,
            "tcp_user_timeout": 20_000,
            "keepalives_idle": 20,
        }
        if "," in "".join(url.normalized_query.get("host", ())):
            defaults["target_session_attrs"] = "read-write"  # or a standby might be chosen
        super().__init__(
            url.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            connect_args={"client_encoding": "utf8", "prepare_threshold": None}
            | {name: value for name, value in defaults.items() if name not in url.query},
        )
        self.name = self.name.replace("+psycopg", "", 1)

    @contextmanager
    def for_bulk(self, connection: Connection) -> Iterator[None]:
        yield
        # Until it has statistics, the planner scans whole tables to find one user.
        connection.exec_driver_sql(f"ANALYZE {events.name}, {entities.name}")

    def listing(self) -> TableValuedAlias:
        texts = sql.cast(sql.bindparam("listed", type_=sql.Text), sql.JSON)
        return sql.func.json_array_elements_text(texts).table_valued("value")

    def json_array(self, column: ColumnElement[Any]) -> ColumnElement[str]:
        if isinstance(column.type, sql.Double):
            column = sql.cast(column, sql.Text)
        return sql.cast(sql.func.json_agg(column), sql.Text)

    def insert(self, connection: Connection, table: Table, rows: Iterable[Sequence[Any]]) -> None:
        """Not by COPY, during which no timeout would end a frozen client."""
        # As plain `str`, since SQLAlchemy's own kind is slow to serialise.
        name, columns = table.name, ["".join(each.name) for each in table.columns]
        records = (dict(zip(columns, row, strict=True)) for row in rows)
        statement = f"INSERT INTO {name} SELECT * FROM json_populate_recordset(NULL::{name}, %s)"
        while part := list(islice(records, _ROWS_IN_A_STATEMENT)):
            connection.exec_driver_sql(statement, (to_json(part).decode(),))

    def insert_frame(self, connection: Connection, table: Table, frame: pl.DataFrame) -> None:
        driver: Any = connection.connection.driver_connection
        with driver.cursor() as cursor, cursor.copy(f"COPY {table.name} FROM STDIN CSV") as copy:
            copy.write(frame.write_csv(include_header=False))
