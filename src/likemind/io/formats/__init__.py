"""Known exports. Each TOML file here declares one system's; docs/guides/exports.md has the keys."""

import re
import tomllib
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Any

from likemind._core.words import name_key
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.table import Table

# A field of an event's properties, or of one of its lines, goes by its own name too.
_CONTAINERS = re.compile(r"^(properties\.)?((line_items|items|products)\.)?")


@dataclass(frozen=True)
class Format:
    name: str | None
    kind: str  # "orders", "events" or "products"
    entries: dict[str, Any]

    def columns(self, key: str, table: Table) -> list[str]:
        """The table's columns for an entry, best first. A line's field precedes its order's."""
        columns = sorted(table.frame.columns, key=len, reverse=True)
        columns = [name for name in columns if not table.frame[name].dtype.is_nested()]
        keys = {name: (name_key(name), name_key(_CONTAINERS.sub("", name))) for name in columns}
        wanted = filter(None, map(name_key, self.entries.get(key, "").split(",")))
        return [name for each in wanted for name in columns if each in keys[name]]

    @cached_property
    def signs(self) -> list[set[str]]:
        """The sets of column names, any of which identifies the format."""
        signs = filter(None, self.entries.get("identify", "").split("|"))
        return [{*map(name_key, sign.split(","))} for sign in signs]


FORMATS = [
    Format(file.name.removesuffix(".toml"), kind.partition("_")[0], entries)
    for file in sorted(files(__name__).iterdir(), key=str)
    if file.name.endswith(".toml")
    for kind, entries in tomllib.loads(file.read_text("utf-8")).items()
]


def format_of(table: Table, options: ReadOptions) -> Format | None:
    """The format that the table's columns identify, among those that `options` allow."""
    names = table.frame.columns
    keys = {name_key(form) for name in names for form in (name, _CONTAINERS.sub("", name))}
    for each in FORMATS:
        is_allowed = options.format in (None, each.name)
        if is_allowed and (table.format == each.name or any(keys >= sign for sign in each.signs)):
            return each
    return None
