"""Lists as the API gives them: a page at a time, with details and reasons on request."""

import base64
import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from likemind._core.errors import LikemindError
from likemind.pipeline import Pipeline
from likemind.pipeline.catalogue import Catalogue
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import LIST_FALLBACK, NEW_SOURCE, Lists
from likemind.service.limits import MOST_ITEMS

Entry = tuple[int, float, str]  # an item's code in the catalogue, its score, and their source


@dataclass(frozen=True, eq=False)
class PageRequest:
    """What is asked of a list, apart from whose it is."""

    n: int = 10
    offset: int = 0
    shown: bytes = b""  # four bytes for each item of the pages before
    where: Mapping[str, Any] = field(default_factory=dict)
    among: Sequence[str] | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    time: float | None = None
    repeats: bool | None = None
    explain: bool = False
    details: bool = False

    @cached_property
    def depth(self) -> int:
        """One more than is needed, to tell whether another page follows."""
        return len(self.shown) // 4 + self.offset + self.n + 1

    @cached_property
    def conditions(self) -> str:
        """Requests that agree in this can share a call to the model."""
        return repr((self.where, self.among, self.context, self.time, self.repeats))


class RankedList(NamedTuple):
    """A list, with what it was made from, since the deployment may change at any time."""

    pipeline: Pipeline
    catalogue: Catalogue
    queries: Queries  # of its batch
    row: int
    entries: list[Entry]

    def reasons(self, entries: Sequence[Entry]) -> list[list[dict[str, Any]]]:
        """The parts of each entry's score."""
        query = self.queries.block(self.row, self.row + 1)
        explained = (self.pipeline.explain(query, code)[2] for code, _, _ in entries)
        return [[part._asdict() for part in parts] for parts in explained]


def entries_of(lists: Lists, catalogue: Catalogue, source: str) -> list[list[Entry]]:
    """Each list without its padding. `source` names the model's entries."""
    names, sources = (source, LIST_FALLBACK, NEW_SOURCE), lists.sources(len(catalogue.data.items))
    rows = zip(lists.items.tolist(), lists.scores.tolist(), sources.tolist(), strict=True)
    return [
        [(item, score, names[kind]) for item, score, kind in zip(*row, strict=True) if item >= 0]
        for row in rows
    ]


def page(
    catalogue: Catalogue, entries: Sequence[Entry], request: PageRequest
) -> tuple[list[Entry], str | None]:
    """The entries that were asked for, and the cursor of the next page.

    A cursor names the items shown so far. So none is repeated or skipped, even if events arrive
    or the model changes between pages, and no worker has anything to remember.
    """
    ids = catalogue.ids

    def mark(entry: Entry) -> int:
        return zlib.crc32(str(ids[entry[0]]).encode())

    if request.shown:
        shown = {each for (each,) in struct.iter_unpack("<I", request.shown)}
        entries = [entry for entry in entries if mark(entry) not in shown]
    end = request.offset + request.n
    cursor = None
    if len(entries) > end and request.depth <= MOST_ITEMS:
        marks = struct.pack(f"<{end}I", *map(mark, entries[:end]))
        cursor = base64.urlsafe_b64encode(request.shown + marks).rstrip(b"=").decode()
    return list(entries[request.offset : end]), cursor


def read_cursor(cursor: str) -> bytes:
    if len(cursor) % 4 == 1 or len(shown := base64.urlsafe_b64decode(cursor + "==")) % 4:
        raise LikemindError("It should be the `next` of an earlier page.")
    return shown


def described(
    catalogue: Catalogue, entries: Sequence[Entry], details: bool
) -> list[dict[str, Any]]:
    ids = catalogue.ids
    items = [
        {"item": ids[code], "score": score, "source": source} for code, score, source in entries
    ]
    if details:
        for item, (code, _, _) in zip(items, entries, strict=True):
            item |= {"title": catalogue.title(code), "attributes": catalogue.attributes_of(code)}
    return items
