"""Data collection: the event store, on SQLite or PostgreSQL."""

from importlib.util import find_spec

from likemind.support.errors import LikemindError

DEFAULT_URL = "sqlite:///likemind.db"

if find_spec("sqlalchemy") is None or find_spec("alembic") is None:
    raise LikemindError("The event store and the service need: pip install 'likemind[serve]'")
