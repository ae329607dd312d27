"""What a file or a sheet is about, judged by its name and its columns."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from likemind._core.words import name_key, name_words, spaced
from likemind.data.feedback import is_known_type
from likemind.data.frames.names import ITEM_NOUNS, USER_NOUNS, best_named, names_ids
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.roles import given_roles
from likemind.data.frames.table import Table
from likemind.io.formats import format_of

_INTERACTIONS = frozenset(
    spaced(
        "rating interaction inter event transaction order purchase review click sale play feedback "
        "log train training test data invoice history listen view behavior behaviour "
        "sequence seq session basket"
    )
)
_NOUNS = {"user": [*USER_NOUNS, "demographic"], "item": [*ITEM_NOUNS, "catalog", "catalogue"]}
_FILLERS = ("data", "info", "metadata", "features")
_TELLING_SUFFIXES = (".inter", ".user", ".item", ".train", ".test", ".data")
_SET_ASIDE_COLUMNS = ["file", "line", "reason"]


class Label(str):
    """The name of a file or of a sheet."""

    @cached_property
    def words(self) -> list[str]:
        """In the singular, and without `data` after another word."""
        path = PurePosixPath(self)
        name = self if path.suffix in _TELLING_SUFFIXES else path.stem
        words = name_words(re.sub(r"\d+", " ", name))
        if len(words) > 1 and words[-1] in _FILLERS and len(words[-2]) > 1:
            words.pop()
        return [word.removesuffix("s") for word in words]

    @property
    def suggests_interactions(self) -> bool:
        return not _INTERACTIONS.isdisjoint(self.words)

    @property
    def topic(self) -> frozenset[str]:
        """What kind of log the name speaks of, unless it is just an event type, like `views`."""
        words = _INTERACTIONS.intersection(self.words) - {"train", "training", "test", "data"}
        return frozenset() if is_known_type("".join(self.words)) else words

    @property
    def suggests_attributes(self) -> bool:
        return not {*_NOUNS["user"], *_NOUNS["item"], "title"}.isdisjoint(self.words)

    @property
    def family(self) -> str:
        """What the names of its fellow parts share."""
        return re.sub(r"[0-9a-f-]{16,}|\d+|train(ing)?|test|valid(ation)?", "", self)


@dataclass(frozen=True, eq=False)
class Found:
    """A table that a folder, an archive or a workbook holds."""

    label: Label
    table: Table
    options: ReadOptions

    @cached_property
    def subject(self) -> str | None:
        """What each row describes: "pairs", "user" or "item". None if nothing tells."""
        table, label = self.table, self.label
        if table.frame.columns[:3] == _SET_ASIDE_COLUMNS:
            return "rows that were set aside"
        if (format := format_of(table, self.options)) is not None and format.name != "recbole":
            return "item" if format.kind == "products" else "pairs"
        with_ids = [role for role in _NOUNS if table.headed and self.has_ids(role)]
        if len(with_ids) == 2:
            return "pairs"
        # Without a header, a table of three columns that repeats its ids is a log.
        is_log = (
            not table.headed
            and table.frame.width > 2
            and 2 * table.frame[:, 0].n_unique() < len(table)
        )
        if label.suggests_interactions or is_log:
            return None
        for role, nouns in _NOUNS.items():
            is_named = bool(label.words) and label.words[-1] in nouns
            if is_named and (role in with_ids or table.find("id") or not table.headed):
                return role
        return next(iter(with_ids), None)

    def has_ids(self, role: str) -> bool:
        if (given := given_roles(self.options).get(role)) and self.table.find(given):
            return True
        return any(names_ids(role, name) for name in self.table.frame.columns)

    @property
    def may_be_interactions(self) -> bool:
        return self.subject == "pairs" or self.label.suggests_interactions

    @property
    def is_sheet(self) -> bool:
        return self.table.name.endswith("]")

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(sorted(map(name_key, self.table.frame.columns)))

    @property
    def kind(self) -> tuple[object, ...]:
        """What the parts of one log have in common."""
        names = self.table.frame.columns
        if not self.table.headed:
            return self.label.family, len(names)
        if (format := format_of(self.table, self.options)) is not None and format.name != "recbole":
            return (format.name,)
        roles = [role for role in ("rating", "event", "time") if best_named(role, names)]
        ids = [name_key(name) for role in _NOUNS for name in best_named(role, names)]
        return (*roles, *ids) if roles else self.columns
