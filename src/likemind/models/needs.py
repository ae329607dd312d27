"""What a model can require of its data, and how to supply what is missing."""

from collections.abc import Callable
from typing import NamedTuple

from likemind.data.dataset import Dataset


class Need(NamedTuple):
    """Something that a model cannot be fitted without.

    Args:
        name: What it is, to follow "needs".
        is_met: Whether it is there.
        remedy: A sentence on how to supply it.

    Example:
        >>> RATINGS.is_met(lm.Dataset({"user": [1], "item": [2]}))
        False
    """

    name: str
    is_met: Callable[[Dataset], bool]
    remedy: str


RATINGS = Need(
    "ratings",
    lambda data: data.has_ratings,
    "Name their column with --column rating=NAME, or infer them from events with --implicit "
    "(in Python, data.with_implicit_ratings()).",
)
TIME = Need(
    "time",
    lambda data: data.rows.time is not None,
    "Name its column with --column time=NAME (in Python, columns={'time': NAME}).",
)
ORDER = Need(
    "time or order",
    lambda data: data.has_order,
    "Name the time column with --column time=NAME, or read a file with one history on each line "
    "with --format sequences or --format sessions.",
)
USER_ATTRIBUTES = Need(
    "user attributes",
    lambda data: data.users.attributes.width > 0,
    "Add a table of users with --users FILE (in Python, users=).",
)
ITEM_ATTRIBUTES = Need(
    "item attributes",
    lambda data: data.items.attributes.width > 0,
    "Add a table of items with --items FILE (in Python, items=).",
)
CATEGORIES = Need(
    "item categories",
    lambda data: data.items.category_column is not None,
    "Add a table of items with --items FILE, and name its column with --column category=NAME.",
)
