"""Data collection: the event store, on SQLite or PostgreSQL."""

from importlib.util import find_spec

from likemind._core.errors import LikemindError

if not all(map(find_spec, ("sqlalchemy", "alembic", "filelock"))):
    raise LikemindError("The event store needs likemind to be installed with its extra `serve`.")
