"""The tables of `service.online`: the log of lists, what they earned, and the experiments.

Times are microseconds since 1970. An empty `experiment` or `variant` means that there was none.
"""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, Table, Text

from likemind.store.schema import Key, metadata

MEASURES = ("lists", "views", "clicks", "carts", "purchases", "returns", "revenue")

lists = Table(
    "likemind_lists",
    metadata,
    # Its high bits are the time, so the log grows at one end and is pruned at the other.
    Column(
        "id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False
    ),
    Column("user_id", Key),
    Column("position", BigInteger, nullable=False),  # the store's, when the list was made
    *(Column(name, Text) for name in ("placement", "release", "experiment", "variant")),
    Column("items", Text),  # JSON
    Column("teams", Text),  # of an interleaved list: 0, 1 or - for each item
    Index("likemind_lists_by_user", "user_id", "id"),
)

# One row for each running worker, and one, with an empty id, for the attribution of events.
progress = Table(
    "likemind_progress",
    metadata,
    Column("id", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("serving", Text, nullable=False),  # JSON: the experiments that the worker has loaded
)

# What each event added, so that a return or a deletion can take exactly that back.
credits = Table(
    "likemind_credits",
    metadata,
    Column("position", BigInteger, primary_key=True),  # the event's
    Column("origin", BigInteger, primary_key=True),  # for a return its purchase's, else the same
    Column("user_id", Key, nullable=False),
    Column("item_id", Text, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("entry", Text, nullable=False),  # JSON
    Index("likemind_credits_by_user", "user_id", "item_id"),
    Index("likemind_credits_by_time", "time"),
)

hourly = Table(
    "likemind_hourly",
    metadata,
    Column("hour", BigInteger, primary_key=True),
    *(Column(n, Text, primary_key=True) for n in ("placement", "release", "experiment", "variant")),
    *(Column(name, Double, nullable=False) for name in MEASURES),
)

experiments = Table(
    "likemind_experiments",
    metadata,
    Column("name", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("document", Text, nullable=False),  # JSON
)

enrolments = Table(
    "likemind_enrolments",
    metadata,
    Column("user_id", Key, primary_key=True),
    Column("experiment", Text, primary_key=True),
    Column("variant", Text, nullable=False),
    Column("position", BigInteger, nullable=False),  # of their first list, as is the time
    Column("time", BigInteger, nullable=False),
    Column("earlier", Double, nullable=False),  # the goal's measure before the experiment
    Column("outcome", Double, nullable=False),  # and in it
)

totals = Table(
    "likemind_totals",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("experiment", "variant")),
    *(Column(name, Double, nullable=False) for name in MEASURES),
)

# A histogram of `enrolments`, so that results take as long for a million users as for ten.
outcomes = Table(
    "likemind_outcomes",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("experiment", "variant")),
    *(Column(name, Double, primary_key=True) for name in ("earlier", "bin")),
    *(Column(name, Double, nullable=False) for name in ("users", "total")),
)
