"""From a store's URL to its database."""

from pathlib import Path

import sqlalchemy as sql
from sqlalchemy import URL, exc

from likemind._core.errors import LikemindError
from likemind.store.database import Database, no_store
from likemind.store.postgresql import PostgreSQL
from likemind.store.sqlite import SQLite

_URL_FORMS = "Give sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE."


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
            raise no_store(address)
        path.parent.mkdir(parents=True, exist_ok=True)
        database = SQLite(path)
    else:
        raise LikemindError(f"{url.set(query={})} cannot be a store. {_URL_FORMS}")
    database.upgrade(create)
    return database
