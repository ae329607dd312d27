"""A placement with its rules. Every list in Python, a command or a request comes from one."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from likemind._core.arrays import Codes, Floats, Mask, Positions
from likemind._core.errors import LikemindError, unknown_name
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import UNKNOWN, Contribution, Listing
from likemind.pipeline.rules.arranging import arranged
from likemind.pipeline.rules.compiler import Compiler, Effects, RuleSet
from likemind.pipeline.rules.syntax import MOST_PLACES, parse_rules
from likemind.placements.audience import audience
from likemind.placements.definitions import EVERYWHERE, Definitions
from likemind.placements.placement import NAMES, Anchors, Placement

_NOTHING_SHOWN = np.empty(0, np.int32)
_QUERIES_AT_ONCE = 4096  # whose candidates are in memory together
_REASONS = {
    "model": "one of the user's earlier purchases",
    "popular": "popular lately",
    "attributes": "new to the catalogue",
    "similar": "like this product, by its buyers and its attributes",
    "co-occurrence": "chosen by the same users",
    "baskets": "bought in the same baskets",
    "unknown": "not in the catalogue",
    "pinned": "pinned by a rule",
}


class _Model(Protocol):
    def placement(self, name: str | None = None, catalogue: Any = None) -> Placement: ...


def default_name(similar: bool) -> str:
    """Whose rules hold for a request that names no placement."""
    return "similar" if similar else "for-you"


@dataclass(eq=False)
class RuledPlacement:
    base: Placement
    rules: Sequence[RuleSet]  # those for all lists, the base's, its own, and the request's
    similar: bool = False  # whether it gives the model's own similar items

    @staticmethod
    def of(
        model: _Model,
        name: str | None = None,
        catalogue: Any = None,
        rules: Any = None,
        definitions: Definitions | None = None,
        similar: bool = False,
        stored: bool = False,
    ) -> "RuledPlacement":
        """`stored` definitions were checked when they were written, and are not checked again."""
        definitions, base = definitions or {}, name
        if name is not None and name not in NAMES:
            own = [each for each in definitions if each not in (*NAMES, EVERYWHERE)]
            if name not in own:
                raise unknown_name("placement", str(name), [*NAMES, *own])
            base = definitions[name].base
        names = dict.fromkeys((EVERYWHERE, base or default_name(similar), name or EVERYWHERE))
        defined = [definitions[each].rules for each in names if each in definitions]
        asked = [RuleSet(parse_rules(rules))] if rules else []
        sets = [each for each in defined + asked if each.rules]
        ruled = RuledPlacement(model.placement(base, catalogue), sets, similar and name is None)
        for each in asked if stored else sets:
            for rule in each.rules:
                ruled.compiler.check(rule)
        return ruled

    @cached_property
    def compiler(self) -> Compiler:
        return Compiler.of(self.base.storefront.data, self.base.items)

    @cached_property
    def source(self) -> str:
        """The name for its own entries. Similar items may have another, known once they are."""
        return self.base.source

    def lists(
        self,
        queries: Queries,
        n: int,
        allowed: Mask | None = None,
        repeats: bool | None = None,
        anchors: Anchors | None = None,
        shown: Codes = _NOTHING_SHOWN,
    ) -> Listing:
        """As `Placement.lists`. The `n` places count those of the items `shown` on earlier pages.

        Those items may be among the entries, or be left out.
        """
        if not self.rules or not len(queries):
            return self._draw(queries, n, allowed, repeats, anchors)
        parts, length = [], self.base.pipeline._length(len(queries), n)
        for start, stop, effects in self._runs(queries, anchors):
            part, carts = queries.block(start, stop), anchors and anchors[start:stop]
            parts.append(self._ruled(effects, part, length, allowed, repeats, carts, shown))
        return parts[0] if len(parts) == 1 else Listing.joined(parts, 0)

    def rerank(
        self, query: Queries, items: Codes, anchors: Sequence[int] = ()
    ) -> tuple[Positions, Listing]:
        """As `Placement.rerank`. Nothing is dropped: what a rule bars goes to the end."""
        order, lists = self.base.rerank(query, items)
        ranked = lists.listing(len(query.data.items))
        ranked.sources[ranked.items < 0] = UNKNOWN
        if not self.rules:
            return order, ranked
        codes, (_, _, effects) = ranked.items[0], next(self._runs(query, [anchors]))
        usable = np.zeros(effects.size + 1, np.bool_)  # the last is for the code -1
        usable[codes[codes >= 0]] = True
        barred = np.zeros(len(codes), np.bool_)
        if effects.allowed is not None:
            barred = (codes >= 0) & ~effects.allowed[codes]
        usable[codes[barred]] = usable[query.rejected.indices] = False
        usable[:-1] = self.base.pipeline._in_stock(usable[:-1])
        first = self.reordered(effects, ranked, usable[:-1])
        places = {code: place for place, code in reversed(list(enumerate(codes.tolist())))}
        leading = [places[code] for code in first.items[0].tolist() if code >= 0]
        ranked.sources[0, leading] = first.sources[0, : len(leading)]
        keys = np.where(barred, 2.0, np.where(usable[codes], 1.0, 0.0))
        keys[leading] = np.arange(-len(leading), 0)
        moved = np.argsort(keys, kind="stable")
        return order[moved], ranked.places(moved)

    def reordered(self, effects: Effects, ranked: Listing, usable: Mask) -> Listing:
        """One given list under the rules, with nothing added to it."""

        def draw(_start: int, _stop: int, depth: int, allowed: Mask | None, _: int) -> Listing:
            assert allowed is not None
            kept = np.flatnonzero((ranked.items[0] >= 0) & allowed[ranked.items[0]])[:depth]
            return ranked.places(kept)

        pinnable = usable[[item for _, item in effects.pins]][None]
        length = min(int(usable.sum()), MOST_PLACES)
        return arranged(draw, effects, usable, pinnable, length, _NOTHING_SHOWN)

    def audience(
        self, item: int, n: int, groups: Sequence[Queries], repeats: bool | None
    ) -> tuple[Positions, Floats]:
        """As `placements.audience`, for an item that its lists may show."""
        pipeline, named = self.base.pipeline, f"The item {self.base.items.ids[item]!r}"
        if (stock := pipeline._in_stock(None)) is not None and not stock[item]:
            raise LikemindError(f"{named} is out of stock, so it has no audience.")
        allowed = self.compiler.effects(self.rules, time.time(), ()).allowed if self.rules else None
        if allowed is not None and not allowed[item]:
            raise LikemindError(f"{named} is excluded by a rule, so it has no audience.")
        return audience(
            replace(self.base, name="for-you").scorer(repeats), item, n, groups, repeats
        )

    def reasons(
        self, query: Queries, item: int, score: float, source: str
    ) -> tuple[Contribution, ...]:
        """The parts of an entry's score: the model's, if the score is the model's."""
        if source in ("model", "popular", "attributes") and not self.similar:
            own, _, parts = self.base.scorer().explain(query, item)
            if self.base.name is None or math.isclose(own, score, rel_tol=1e-3, abs_tol=1e-6):
                return parts
        is_alike = self.similar and source != "popular" and source != "pinned"
        return (Contribution(_REASONS.get("similar" if is_alike else source, source), score),)

    def _runs(
        self, queries: Queries, anchors: Anchors | None
    ) -> Iterator[tuple[int, int, Effects]]:
        """Runs of queries with the same time and page, and the effects of their rules."""
        times = [time.time()] * len(queries) if queries.time is None else queries.time.tolist()
        start, pages = 0, zip(times, anchors or [()] * len(queries), strict=True)
        each_effects = (
            (self.compiler.effects(self.rules, *page), len(list(run)))
            for page, run in groupby(pages)
        )
        for effects, runs in groupby(each_effects, key=lambda each: each[0]):
            end = start + sum(count for _, count in runs)
            for first in range(start, end, _QUERIES_AT_ONCE):
                yield first, min(first + _QUERIES_AT_ONCE, end), effects
            start = end

    def _ruled(
        self,
        effects: Effects,
        queries: Queries,
        length: int,
        allowed: Mask | None,
        repeats: bool | None,
        anchors: Anchors | None,
        shown: Codes,
    ) -> Listing:
        if effects.allowed is not None:
            allowed = effects.allowed if allowed is None else allowed & effects.allowed
        if not effects.rearranges and not len(shown):
            return self._draw(queries, length, allowed, repeats, anchors)
        if length > MOST_PLACES + 1:  # the service asks for one more than it gives
            raise LikemindError(
                f"With boosts, pins, caps or diversity, a list has at most {MOST_PLACES:,} items."
            )

        def draw(start: int, stop: int, depth: int, mask: Mask | None, places: int) -> Listing:
            carts = anchors and anchors[start:stop]
            return self._draw(queries.block(start, stop), depth, mask, repeats, carts, places)

        pinnable = self._pinnable(effects, queries, allowed, repeats, anchors)
        return arranged(draw, effects, allowed, pinnable, max(length, len(shown)), shown)

    def _draw(
        self,
        queries: Queries,
        n: int,
        allowed: Mask | None,
        repeats: bool | None,
        anchors: Anchors | None,
        places: int | None = None,
    ) -> Listing:
        if self.similar:
            assert anchors is not None and len(queries) == 1
            lists, self.source = self.base.similar(anchors[0][-1], n, allowed, queries)
        else:
            base = replace(self.base, pipeline=replace(self.base.pipeline, places=places))
            lists = base.lists(queries, n, allowed, repeats, anchors)
        return lists.listing(len(queries.data.items))

    def _pinnable(
        self,
        effects: Effects,
        queries: Queries,
        allowed: Mask | None,
        repeats: bool | None,
        anchors: Anchors | None,
    ) -> Mask:
        """Queries x pins. A pin yields to filters, stock, and what a user has had or rejected."""
        pins = np.array([item for _, item in effects.pins], np.int32)
        pinnable, pipeline = np.ones((len(queries), len(pins)), np.bool_), self.base.pipeline
        if not len(pins):
            return pinnable
        if (allowed := pipeline._in_stock(allowed)) is not None:
            pinnable &= allowed[pins]
        repeat = self.similar or self.base.lists_repeats(repeats)
        excluded = queries.item_filter(repeat).excluded
        hits = np.flatnonzero(np.isin(excluded.indices, pins, kind="table"))
        entries, columns = np.nonzero(excluded.indices[hits, None] == pins)
        pinnable[excluded.entry_rows()[hits[entries]], columns] = False
        if pipeline.catalogue and (new := pins >= (known := len(queries.data.items))).any():
            eligible = pipeline.catalogue.eligible_new_items(queries, None, repeat)
            pinnable[:, new] &= eligible[:, pins[new] - known]
        for row, cart in enumerate(
            anchors if anchors and not (repeats and self.base.name == "cart") else ()
        ):
            pinnable[row] &= (pins[:, None] != cart).all(axis=1)
        return pinnable
