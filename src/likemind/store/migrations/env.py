"""Alembic runs this file. The caller holds the store's write lock and owns the transaction."""

from alembic import context

from likemind.store.schema import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
