"""Format 2: more fields of events, deleted events, salted digests, and the tables of features."""

import hashlib
import secrets
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text, text

revision = "2"
down_revision = "1"
_KEY = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    _add_fields()
    _add_deletions()
    _add_aliases()
    _add_placements()
    _add_online()


def _add_online() -> None:
    def columns(kind: Any, names: str, **options: Any) -> list[Column[Any]]:
        return [Column(name, kind, **options) for name in names.split()]

    key, needed = {"primary_key": True}, {"nullable": False}
    measures = "lists views clicks carts purchases returns revenue"
    op.create_table(
        "likemind_lists",
        *columns(BigInteger().with_variant(Integer, "sqlite"), "id", autoincrement=False, **key),
        Column("user_id", _KEY),
        *columns(BigInteger, "position", **needed),
        *columns(Text, "placement release experiment variant items teams"),
    )
    op.create_index("likemind_lists_by_user", "likemind_lists", ["user_id", "id"])
    op.create_table(
        "likemind_progress",
        *columns(Text, "id", **key),
        *columns(BigInteger, "position time", **needed),
        *columns(Text, "serving", **needed),
    )
    op.create_table(
        "likemind_credits",
        *columns(BigInteger, "position origin", **key),
        *columns(_KEY, "user_id", **needed),
        *columns(Text, "item_id", **needed),
        *columns(BigInteger, "time", **needed),
        *columns(Text, "entry", **needed),
    )
    op.create_index("likemind_credits_by_user", "likemind_credits", ["user_id", "item_id"])
    op.create_index("likemind_credits_by_time", "likemind_credits", ["time"])
    op.create_table(
        "likemind_hourly",
        *columns(BigInteger, "hour", **key),
        *columns(Text, "placement release experiment variant", **key),
        *columns(Double, measures, **needed),
    )
    op.create_table(
        "likemind_experiments",
        *columns(Text, "name", **key),
        *columns(Text, "state document", **needed),
    )
    op.create_table(
        "likemind_enrolments",
        *columns(_KEY, "user_id", **key),
        *columns(Text, "experiment", **key),
        *columns(Text, "variant", **needed),
        *columns(BigInteger, "position time", **needed),
        *columns(Double, "earlier outcome", **needed),
    )
    op.create_table(
        "likemind_totals",
        *columns(Text, "experiment variant", **key),
        *columns(Double, measures, **needed),
    )
    op.create_table(
        "likemind_outcomes",
        *columns(Text, "experiment variant", **key),
        *columns(Double, "earlier bin", **key),
        *columns(Double, "users total", **needed),
    )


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
