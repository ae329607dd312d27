"""Format 1: events, users and items, erasures, and the store's position."""

import secrets

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    state = op.create_table(
        "likemind_state",
        Column("identity", Text, primary_key=True),
        Column("position", BigInteger, nullable=False),
        Column("options", Text, nullable=False),
    )
    op.bulk_insert(state, [{"identity": secrets.token_hex(8), "position": 0, "options": "{}"}])

    row_number = BigInteger().with_variant(Integer, "sqlite")
    key = Text().with_variant(Text(collation="C"), "postgresql")
    op.create_table(
        "likemind_events",
        Column("position", row_number, primary_key=True, autoincrement=False),
        Column("id", key, nullable=False),
        Column("user_id", key, nullable=False),
        Column("item_id", Text, nullable=False),
        Column("type", Text, nullable=False),
        Column("rating", Double),
        Column("quantity", Double),
        Column("time", BigInteger),
        Column("basket", Text),
        Column("context", Text),
        Column("fold", Integer),
    )
    op.create_index("likemind_events_by_id", "likemind_events", ["id"], unique=True)
    op.create_index("likemind_events_by_user", "likemind_events", ["user_id", "position"])

    op.create_table(
        "likemind_entities",
        Column("kind", Text, primary_key=True),
        Column("id", Text, primary_key=True),
        Column("attributes", Text),
        Column("in_stock", Boolean),
        Column("position", BigInteger, nullable=False),
    )
    op.create_index("likemind_entities_by_position", "likemind_entities", ["position"])

    op.create_table(
        "likemind_erasures",
        Column("digest", Text, primary_key=True),
        Column("time", BigInteger, nullable=False),
        Column("position", BigInteger, nullable=False),
    )
    op.create_index("likemind_erasures_by_position", "likemind_erasures", ["position"])
