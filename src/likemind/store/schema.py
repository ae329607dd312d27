"""The store's tables, as this release reads them. `migrations/` builds them step by step.

Every write moves the store's position forward and stamps its rows with it, so a reader can ask
what has changed since it last looked.
"""

import hashlib
from typing import Literal, NamedTuple

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
)

FORMAT = 1
VERSION_TABLE = "likemind_version"
RATING = "rating"  # the type of event whose value is a rating
Kind = Literal["user", "item"]

# PostgreSQL indexes text several times as fast by its bytes as by the rules of a language.
_Key = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData()

state = Table(
    "likemind_state",
    metadata,
    Column("identity", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("options", Text, nullable=False),  # JSON: what imported data declared about itself
)

events = Table(
    "likemind_events",
    metadata,
    # Only under the name INTEGER does SQLite keep its rows in the order of this key.
    Column(
        "position",
        BigInteger().with_variant(Integer, "sqlite"),
        primary_key=True,
        autoincrement=False,
    ),
    Column("id", _Key, nullable=False),
    Column("user_id", _Key, nullable=False),
    Column("item_id", Text, nullable=False),
    Column("type", Text, nullable=False),
    Column("rating", Double),
    Column("quantity", Double),
    Column("time", BigInteger),
    Column("basket", Text),
    Column("context", Text),
    Column("fold", Integer),
    Index("likemind_events_by_id", "id", unique=True),
    Index("likemind_events_by_user", "user_id", "position"),
)

entities = Table(
    "likemind_entities",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("attributes", Text),
    Column("in_stock", Boolean),
    Column("position", BigInteger, nullable=False),
    Index("likemind_entities_by_position", "position"),
)

erasures = Table(
    "likemind_erasures",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("position", BigInteger, nullable=False),
    Index("likemind_erasures_by_position", "position"),
)


class Event(NamedTuple):
    """A row of `events`, without its position."""

    id: str
    user: str
    item: str
    type: str
    rating: float | None = None
    quantity: float | None = None
    time: int | None = None  # microseconds since 1970 in UTC; imported data may have none
    basket: str | None = None
    context: str | None = None  # a JSON object of texts
    fold: int | None = None  # of imported data that came with its own folds


class Entity(NamedTuple):
    """A user or an item. In a write, None leaves a field as it is."""

    id: str
    attributes: str | None = None  # a JSON object
    in_stock: bool | None = None


def digest(user: str) -> str:
    """What is kept of a deleted user, so that older models and exports cannot bring them back."""
    return hashlib.sha256(user.encode()).hexdigest()[:32]
