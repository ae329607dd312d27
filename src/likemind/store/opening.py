"""From a store's URL to its database."""

import re
from pathlib import Path
from urllib.parse import unquote

import sqlalchemy as sql
from sqlalchemy import URL, exc

from likemind._core.errors import LikemindError
from likemind._core.redaction import redacted
from likemind.store.database import Database, no_store
from likemind.store.postgresql import PostgreSQL
from likemind.store.sqlite import SQLite

_URL_FORMS = "Give sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE."
# SQLAlchemy ends a password at its first `@`, and takes only one host before the path.
_SERVER_URL = re.compile(
    r"(?P<scheme>postgres[\w+]*://)(?:(?P<user>[^:/?]*)(?::(?P<password>.*?))?@)?"
    r"(?P<hosts>[^@/?]*)(?P<rest>(?:/[^@?]*)?(?:\?\w+=.*)?)"
)
_CONNECTION_STRING = re.compile(r"(^|\s)(host|hostaddr|dbname|user|password)\s*=")


def database_at(address: str, create: bool) -> Database:
    """From a URL, or the path of an SQLite file. It is not connected to yet."""
    try:
        url = _parse(address)
    except (exc.ArgumentError, ValueError):
        raise LikemindError(f"The store's URL cannot be read. {_URL_FORMS}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return PostgreSQL(url)
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        path = Path(str(url.database)).expanduser().resolve()
        if not create and not path.exists():
            raise no_store(address)
        path.parent.mkdir(parents=True, exist_ok=True)
        return SQLite(path)
    raise LikemindError(f"{redacted(address)} cannot be a store. {_URL_FORMS}")


def _parse(address: str) -> URL:
    if parts := _SERVER_URL.fullmatch(address):
        hosts = [sql.make_url(f"postgresql://{host}") for host in parts["hosts"].split(",")]
        user, password = (parts[name] and unquote(parts[name]) for name in ("user", "password"))
        url = sql.make_url(parts["scheme"] + parts["rest"].replace("@", "%40"))
        url = url.set(username=user, password=password)
        if len(hosts) == 1:
            return url.set(host=hosts[0].host, port=hosts[0].port)
        names = ",".join(unquote(each.host or "") for each in hosts)
        ports = ",".join(str(each.port or 5432) for each in hosts)
        return url.update_query_dict({"host": names, "port": ports})
    if address.startswith("sqlite") and "://" in address:
        return sql.make_url(address)
    if "://" in address or redacted(address) != address or _CONNECTION_STRING.search(address):
        raise ValueError  # as a file's name, it would put a password on the disk
    return URL.create("sqlite", database=address)
