"""Alembic migrations. A revision's name is the number of the format that it leads to."""
