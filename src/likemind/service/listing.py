"""Lists as the API gives them: filtered, with new items among the model's, a page at a time."""

import base64
import struct
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from likemind._core.arrays import Floats, Mask
from likemind._core.errors import LikemindError
from likemind.data.dataset import Dataset
from likemind.models.base import Model
from likemind.pipeline import inference
from likemind.pipeline.inputs import situation
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import LIST_FALLBACK, MODEL_SOURCE, Contribution
from likemind.service.catalogue import Catalogue
from likemind.service.errors import blaming
from likemind.service.limits import MOST_ITEMS
from likemind.service.live import Live
from likemind.service.people import Person, Stranger, queries_for
from likemind.store.columns import context_name

NEW_SOURCE = "attributes"
Entry = tuple[int, float, str]  # an item's code in the catalogue, its score, and their source


@dataclass(frozen=True, eq=False)
class Wish:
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
        """Wishes that agree in this can share a call to the model."""
        return repr((self.where, self.among, self.context, self.time, self.repeats))


class Ranked(NamedTuple):
    """A list, with all that it was made from, since the live model may change at any time."""

    model: Model
    catalogue: Catalogue
    person: Person
    entries: list[Entry]


def rank_each(live: Live, asked: Sequence[tuple[str | Stranger, Wish]]) -> list[Ranked | Exception]:
    """The list of each, or else the fault in their request."""
    model, catalogue = live.model, live.catalogue
    answers: dict[int, Ranked | Exception] = {}
    groups = defaultdict(list)
    for place, (who, wish) in enumerate(asked):
        try:
            person = live.person(who)
        except Exception as error:
            answers[place] = error
        else:
            groups[person.group, wish.conditions].append((place, person, wish))
    for members in groups.values():
        places, people, wishes = zip(*members, strict=True)
        try:
            lists = _rank(model, catalogue, people, max(wishes, key=lambda wish: wish.depth))
        except Exception as error:
            answers |= dict.fromkeys(places, error)
        else:
            for place, person, entries in zip(places, people, lists, strict=True):
                answers[place] = Ranked(model, catalogue, person, entries)
    return [answers[place] for place in range(len(asked))]


def _rank(
    model: Model, catalogue: Catalogue, people: Sequence[Person], wish: Wish
) -> list[list[Entry]]:
    known = len(model.data.items)
    with blaming("where"):
        allowed = catalogue.allowed(wish.where, wish.among)
    queries = situated(model.data, people, wish)
    lists = model.lists(
        queries, wish.depth, None if allowed is None else allowed[:known], wish.repeats
    )
    ranked = []
    for items, scores, own in zip(*(part.tolist() for part in lists), strict=True):
        length = items.index(-1) if items[-1] < 0 else len(items)
        sources = [MODEL_SOURCE] * own + [LIST_FALLBACK] * (length - own)
        ranked.append(list(zip(items, scores, sources, strict=False)))
    if not catalogue.new_codes or (allowed is not None and not allowed[known:].any()):
        return ranked
    new_scores = catalogue.new_scores(inference.score_table(model, queries))
    if not model.same_for_everyone:
        new_scores[(queries.history.lengths() == 0) & ~queries.described] = -np.inf
    repeats = model.recommends_repeats if wish.repeats is None else wish.repeats
    for place, person in enumerate(people):
        eligible = np.ones(len(catalogue.new_codes), np.bool_)
        if allowed is not None:
            eligible &= allowed[known:]
        for item in () if repeats else person.new_items & catalogue.new_codes.keys():
            eligible[catalogue.new_codes[item] - known] = False
        ranked[place] = _with_new(ranked[place], new_scores[place], eligible, known, wish.depth)
    return ranked


def situated(data: Dataset, people: Sequence[Person], wish: Wish) -> Queries:
    queries = queries_for(data, people)
    if not wish.context and wish.time is None:
        return queries
    with blaming("context"):
        context, time = situation(data, named_as_columns(wish.context), wish.time, len(people))
    return replace(queries, context=context, time=time)


def named_as_columns(context: Mapping[str, Any]) -> dict[str, Any]:
    return {context_name(name): value for name, value in context.items()}


def _with_new(
    entries: list[Entry], scores: Floats, eligible: Mask, first: int, depth: int
) -> list[Entry]:
    """New items join the model's by score. Those without one come after the fallback's."""
    places = np.flatnonzero(eligible)
    places = places[np.argsort(-scores[places], kind="stable")[:depth]]
    new = list(zip((places + first).tolist(), scores[places].tolist(), strict=True))
    scored = [entry for entry in entries if entry[2] == MODEL_SOURCE]
    fallback = entries[len(scored) :]
    scored += [(code, score, NEW_SOURCE) for code, score in new if score > -np.inf]
    scored.sort(key=lambda entry: -entry[1])
    unscored = [(code, 0.0, NEW_SOURCE) for code, score in new if score == -np.inf]
    return (scored + fallback + unscored)[:depth]


def page(
    catalogue: Catalogue, entries: Sequence[Entry], wish: Wish
) -> tuple[list[Entry], str | None]:
    """The entries that were asked for, and the cursor of the next page.

    A cursor names the items shown so far. So none is repeated or skipped, even if events arrive
    or the model changes between pages, and no worker has anything to remember.
    """
    ids = catalogue.ids

    def mark(entry: Entry) -> int:
        return zlib.crc32(str(ids[entry[0]]).encode())

    if wish.shown:
        shown = {each for (each,) in struct.iter_unpack("<I", wish.shown)}
        entries = [entry for entry in entries if mark(entry) not in shown]
    end = wish.offset + wish.n
    cursor = None
    if len(entries) > end and wish.depth <= MOST_ITEMS:
        marks = struct.pack(f"<{end}I", *map(mark, entries[:end]))
        cursor = base64.urlsafe_b64encode(wish.shown + marks).rstrip(b"=").decode()
    return list(entries[wish.offset : end]), cursor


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


def reasons(ranked: Ranked, wish: Wish, entries: Sequence[Entry]) -> list[list[dict[str, Any]]]:
    """The parts of each entry's score."""
    model, catalogue, person, _ = ranked
    query = situated(model.data, [person], wish)

    def parts(code: int, score: float) -> Sequence[Contribution]:
        if not catalogue.is_new(code):
            return inference.explain_score(model, query, code)[2]
        alike = ", ".join(catalogue.title(item) for item, _ in catalogue.nearest_known(code))
        return [Contribution(f"new, and like {alike}" if alike else "new", score)]

    return [[part._asdict() for part in parts(code, score)] for code, score, _ in entries]


def similar(model: Model, catalogue: Catalogue, item: str, wish: Wish) -> list[Entry]:
    known, code = len(model.data.items), catalogue.code(item)
    with blaming("where"):
        allowed = catalogue.allowed(wish.where, wish.among)
    allowed = None if allowed is None else allowed[:known]
    frame = inference.similar_items(model, code if code < known else -1, wish.n, allowed)
    codes = [model.data.items.code(each) for each in frame["item"]]
    entries: list[Entry] = list(zip(codes, frame["score"], frame["source"], strict=True))
    if code < known:
        return entries
    nearest = catalogue.nearest_known(code, wish.n if allowed is None else known)
    alike = {each: cosine for each, cosine in nearest if allowed is None or allowed[each]}
    others = [entry for entry in entries if entry[0] not in alike]
    return [*((each, cosine, NEW_SOURCE) for each, cosine in alike.items()), *others][: wish.n]
