"""Lists as the API gives them: a page at a time, with details and reasons on request."""

import base64
import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from likemind._core.errors import LikemindError
from likemind.pipeline.catalogue import Catalogue
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import OTHER_SOURCES, Listing
from likemind.placements.custom import RuledPlacement, default_name
from likemind.service.limits import MOST_ITEMS
from likemind.service.releases import Release

# An item's code in the catalogue (-1 for an unknown one), its score, their source, and its id.
Entry = tuple[int, float, str, Any]


@dataclass(frozen=True, eq=False)
class PageRequest:
    """What is asked of a list, apart from whose it is."""

    placement: str | None = None
    rules: tuple[str, ...] = ()
    similar: bool = False  # whether, without a placement, it asks for the items like `item`
    item: str | None = None
    history: Sequence[str] | Mapping[str, float] | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    n: int | None = 10  # None for 10, or for all of a list to rerank
    offset: int = 0
    shown: bytes = b""  # four bytes for each item of the pages before
    where: Mapping[str, Any] = field(default_factory=dict)
    among: Sequence[str] | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    time: float | None = None
    repeats: bool | None = None
    explain: bool = False
    details: bool = False
    preview: bool = False

    @property
    def name(self) -> str:
        """Its placement, also if it names none."""
        return self.placement or default_name(self.similar)

    @cached_property
    def depth(self) -> int:
        """One more than is needed, to tell whether another page follows."""
        return len(self.shown) // 4 + self.offset + (self.n or 10) + 1

    @cached_property
    def conditions(self) -> str:
        """Requests that agree in this can share a call to the model."""
        placement = (
            self.placement,
            self.rules,
            self.similar,
            self.item is None,
            self.history is None,
        )
        filters = self.where, self.among, self.repeats, self.shown
        return repr((placement, filters, self.context, self.time))


class RankedList(NamedTuple):
    """A list, with what it was made from, since the deployment may change at any time."""

    release: Release
    placement: RuledPlacement
    catalogue: Catalogue
    queries: Queries  # of its batch
    row: int
    entries: list[Entry]

    def length(self, request: PageRequest) -> int:
        return request.n or (len(self.entries) if self.placement.base.name == "rerank" else 10)

    def reasons(self, entries: Sequence[Entry]) -> list[list[dict[str, Any]]]:
        """The parts of each entry's score."""
        query = self.queries.block(self.row, self.row + 1)
        explained = (self.placement.reasons(query, *entry[:3]) for entry in entries)
        return [[part._asdict() for part in parts] for parts in explained]


def entries_of(listing: Listing, catalogue: Catalogue, source: str) -> list[list[Entry]]:
    """Each list without its padding. `source` names the model's entries."""
    names, ids = (source, *OTHER_SOURCES), catalogue.ids
    return [
        [(at, score, names[by], ids[at]) for at, score, by in zip(*row, strict=True) if at >= 0]
        for row in zip(*(each.tolist() for each in listing), strict=True)
    ]


@lru_cache(maxsize=1 << 16)
def mark(item: Any) -> int:
    """What stands for an item's id in a cursor."""
    return zlib.crc32(str(item).encode())


def marks_in(shown: bytes) -> list[int]:
    return [each for (each,) in struct.iter_unpack("<I", shown)]


def page(ranked: RankedList, request: PageRequest) -> tuple[list[Entry], str | None]:
    """The entries that were asked for, and the cursor of the next page.

    A cursor names the items shown so far. So none is repeated or skipped, even if events arrive
    or the model changes between pages, and no worker has anything to remember.
    """
    entries, before = ranked.entries, len(request.shown) // 4
    if before:
        shown = set(marks_in(request.shown))
        entries = [entry for entry in entries if mark(entry[3]) not in shown]
    end, cursor = min(request.offset + ranked.length(request), MOST_ITEMS - before), None
    if len(entries) > end and before + end < MOST_ITEMS:
        marks = struct.pack(f"<{end}I", *[mark(entry[3]) for entry in entries[:end]])
        cursor = base64.urlsafe_b64encode(request.shown + marks).rstrip(b"=").decode()
    return entries[request.offset : end], cursor


def read_cursor(cursor: str) -> bytes:
    if len(cursor) % 4 == 1 or len(shown := base64.urlsafe_b64decode(cursor + "==")) % 4:
        raise LikemindError("It should be the `next` of an earlier page.")
    return shown


def described(
    catalogue: Catalogue, entries: Sequence[Entry], details: bool
) -> list[dict[str, Any]]:
    items = [{"item": id_, "score": score, "source": source} for _, score, source, id_ in entries]
    if details:
        for item, (code, _, _, id_) in zip(items, entries, strict=True):
            item["title"] = catalogue.title(code) if code >= 0 else str(id_)
            item["attributes"] = catalogue.attributes_of(code) if code >= 0 else {}
    return items
