"""Format 2: more fields of events, deleted events, salted digests, and the tables of features."""

import hashlib
import secrets

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Text, text

revision = "2"
down_revision = "1"
_KEY = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    _add_fields()
    _add_deletions()
    _add_aliases()
    _add_placements()


def _add_fields() -> None:
    op.add_column("likemind_events", Column("session", Text))
    op.add_column("likemind_events", Column("price", Double))
    op.add_column("likemind_events", Column("list_id", Text))
    op.add_column("likemind_entities", Column("derived", Text))
    op.add_column("likemind_state", Column("salts", Text, nullable=False, server_default=""))
    op.add_column("likemind_state", Column("probe", Text))


def _add_aliases() -> None:
    op.create_table(
        "likemind_aliases",
        Column("visitor", _KEY, primary_key=True),
        Column("user_id", _KEY, nullable=False),
        Column("time", BigInteger, nullable=False),
        Column("position", BigInteger, nullable=False),
    )
    op.create_index("likemind_aliases_by_user", "likemind_aliases", ["user_id"])
    op.create_index("likemind_aliases_by_position", "likemind_aliases", ["position"])


def _add_placements() -> None:
    op.create_table(
        "likemind_placements",
        Column("name", Text, primary_key=True),
        Column("definition", Text, nullable=False),
        Column("version", Text, nullable=False),
    )


def _add_deletions() -> None:
    op.create_table(
        "likemind_deletions",
        Column("digest", Text, primary_key=True),
        *(Column(name, Text) for name in ("user_id", "item_id", "type")),
        *(Column(name, Double) for name in ("rating", "quantity")),
        Column("time", BigInteger),
        Column("basket", Text),
        Column("event_position", BigInteger),
        Column("position", BigInteger, nullable=False),
    )
    op.create_index("likemind_deletions_by_position", "likemind_deletions", ["position"])
    op.create_index("likemind_deletions_by_user", "likemind_deletions", ["user_id"])

    # A salted digest is a keyed hash of the unsalted one, so the ids are not needed.
    execute, salt = op.get_bind().execute, secrets.token_hex(16)
    if digests := execute(text("SELECT digest FROM likemind_erasures")).scalars().all():
        keyed = (hashlib.blake2b(old.encode(), key=salt.encode()) for old in digests)
        rows = [{"old": a, "new": b.hexdigest()[:32]} for a, b in zip(digests, keyed, strict=True)]
        execute(text("UPDATE likemind_erasures SET digest = :new WHERE digest = :old"), rows)
        execute(text("UPDATE likemind_state SET salts = :salt"), {"salt": salt})
