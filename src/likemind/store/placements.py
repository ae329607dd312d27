"""The placements that a shop has defined, and the rules that it has added to built-in ones."""

import json
import secrets
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Column, Table, Text

from likemind.store.database import Database
from likemind.store.schema import metadata, state

placements = Table(
    "likemind_placements",
    metadata,
    Column("name", Text, primary_key=True),
    Column("definition", Text, nullable=False),  # JSON: `base` and `rules`
    Column("version", Text, nullable=False),  # random, so that a reader can tell a change cheaply
)
VERSIONS = sql.select(placements.c.version)
DEFINITIONS = sql.select(placements.c.name, placements.c.definition).order_by(placements.c.name)


def read_placements(database: Database) -> dict[str, Any]:
    with database.connected() as connection:
        return {name: json.loads(text) for name, text in connection.execute(DEFINITIONS)}


def write_placements(database: Database, changes: Mapping[str, Any], whole: bool = False) -> int:
    """In one commit. None deletes one, and `whole` all others. Counts those that were there."""
    rows = [
        {"name": name, "definition": json.dumps(fields), "version": secrets.token_hex(8)}
        for name, fields in changes.items()
        if fields is not None
    ]
    which = sql.true() if whole else placements.c.name.in_(changes)
    with database.writing() as connection:
        count = connection.execute(placements.delete().where(which)).rowcount
        if rows:
            connection.execute(placements.insert(), rows)
        connection.execute(state.update().values(position=state.c.position + 1))  # wakes workers
    return count
