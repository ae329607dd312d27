"""What deletions and backups must know of the tables that features keep in files of their own."""

from sqlalchemy import Column, Table

from likemind.store import online
from likemind.store.placements import placements

# Small tables that a backup copies. A copied row replaces the one with its primary key.
COPIED: tuple[Table, ...] = (placements, online.experiments)

# Columns of user ids. Deleting a user deletes their rows, and those of their visitor ids.
USER_COLUMNS: tuple[Column[str], ...] = tuple(
    table.c.user_id for table in (online.lists, online.credits, online.enrolments)
)
