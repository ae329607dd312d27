"""The store's tables, as this release reads them. `migrations/` builds them step by step.

Every write moves the store's position forward and stamps its rows with it, so a reader can ask
what has changed since it last looked.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text

FORMAT = 2
VERSION_TABLE = "likemind_version"
RATING = "rating"  # the type of event whose value is a rating
Kind = Literal["user", "item"]

# PostgreSQL indexes text several times as fast by its bytes as by the rules of a language.
Key = Text().with_variant(Text(collation="C"), "postgresql")

metadata = MetaData()

state = Table(
    "likemind_state",
    metadata,
    Column("identity", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("options", Text, nullable=False),  # JSON: what imported data declared about itself
    # Of the digests, between spaces. The first deletion makes one, and a copied store adds its own.
    Column("salts", Text, nullable=False, server_default=""),
    Column("probe", Text),  # random text that `EventStore.check_writable` writes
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
    Column("id", Key, nullable=False),
    Column("user_id", Key, nullable=False),
    Column("item_id", Text, nullable=False),
    Column("type", Text, nullable=False),
    Column("rating", Double),
    Column("quantity", Double),
    Column("time", BigInteger),
    Column("basket", Text),
    Column("context", Text),
    Column("fold", Integer),
    Column("session", Text),
    Column("price", Double),
    Column("list_id", Text),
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
    Column("derived", Text),  # JSON: the names of the attributes that came from order lines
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

# Deleted events, by the digest of their id. Of a deleted user's, only the type and the hour remain.
deletions = Table(
    "likemind_deletions",
    metadata,
    Column("digest", Text, primary_key=True),
    *(Column(name, Text) for name in ("user_id", "item_id", "type")),
    *(Column(name, Double) for name in ("rating", "quantity")),
    Column("time", BigInteger),
    Column("basket", Text),
    Column("event_position", BigInteger),  # null if the event was deleted in another store
    Column("position", BigInteger, nullable=False),
    Index("likemind_deletions_by_position", "position"),
    Index("likemind_deletions_by_user", "user_id"),
)

# Visitors who logged in. No id is in both of the first two columns.
aliases = Table(
    "likemind_aliases",
    metadata,
    Column("visitor", Key, primary_key=True),
    Column("user_id", Key, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("position", BigInteger, nullable=False),
    Index("likemind_aliases_by_user", "user_id"),
    Index("likemind_aliases_by_position", "position"),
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
    session: str | None = None
    price: float | None = None  # of one unit
    list_id: str | None = None  # of the list that showed the item


class Entity(NamedTuple):
    """A user or an item. In a write, None leaves a field as it is."""

    id: str
    attributes: str | None = None  # a JSON object
    in_stock: bool | None = None


def digest(id_: str) -> str:
    """The hash of an id, which is stored only once it is `salted`."""
    return hashlib.sha256(id_.encode()).hexdigest()[:32]


def salted(plain: str, salt: str) -> str:
    return hashlib.blake2b(plain.encode(), key=salt.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Tombstones:
    """What is kept of deleted users, so that no retry, export or older model brings them back."""

    salts: tuple[str, ...] = ()
    times: dict[str, int] = field(default_factory=dict)  # of deletion, by salted digest

    def among(self, users: Iterable[str]) -> dict[str, int]:
        """Those of the users who were deleted, with the time of their latest deletion."""
        return {user: at for user in users if (at := self._time(digest(user)))} if self else {}

    def _time(self, plain: str) -> int:
        return max((self.times.get(salted(plain, salt), 0) for salt in self.salts), default=0)

    def __contains__(self, plain: str) -> bool:
        return self._time(plain) > 0

    def __len__(self) -> int:
        return len(self.times)

    def __or__(self, other: "Tombstones") -> "Tombstones":
        later = {key: at for key, at in other.times.items() if at > self.times.get(key, 0)}
        return Tombstones(tuple(dict.fromkeys(self.salts + other.salts)), self.times | later)
