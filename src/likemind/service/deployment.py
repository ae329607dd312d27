"""A released model in service, and all that has happened since it was trained."""

from collections import OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from likemind._core.arrays import Codes, Mask
from likemind.data.interactions import Interactions
from likemind.models.base import Model
from likemind.models.needs import CATEGORIES
from likemind.neighbours.content import content_index
from likemind.pipeline.catalogue import Catalogue
from likemind.pipeline.context import situation
from likemind.pipeline.inputs import attribute_row
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.request_histories import read_history
from likemind.pipeline.results import OTHER_SOURCES
from likemind.pipeline.rules.arranging import warm_up
from likemind.pipeline.rules.compiler import Compiler
from likemind.placements import NAMES, Placement
from likemind.placements.custom import RuledPlacement
from likemind.placements.definitions import Definitions, read_definitions
from likemind.placements.requests import Carts, anchors_of, check_rerank, is_only_a_cart
from likemind.profiles.extractor import ProfileExtractor, load_profile_kernels
from likemind.service import paging
from likemind.service.errors import BadField, blaming
from likemind.service.limits import MOST_ITEMS
from likemind.service.paging import PageRequest, RankedList, entries_of
from likemind.service.releases import Release
from likemind.service.user_state import UserState, queries_for, user_state
from likemind.store.columns import attribute_table, context_name, parsed
from likemind.store.feed import Feed
from likemind.store.schema import Entity, digest
from likemind.zoo import load_model

_MOST_CACHED_USERS = 10_000
# Beyond this many changes, forgetting everyone is quicker than asking whom they concern.
_MOST_CHANGES = 20_000

Who = str | UserState | None


class Deployment:
    """One thread at a time may `refresh` it, while any number read."""

    def __init__(self, release: Release, model: Model, feed: Feed) -> None:
        self.release, self.model = release, model
        self.position = feed.position()
        self._erased = feed.erased(0 if release.is_given else release.position)
        data = model.data
        self.catalogue = Catalogue.of(data, content_index(data.items))
        self._attribute_hashes: dict[str, int] = {}  # so that a change of stock alone is cheap
        self._update_catalogue(feed.changed_items(0, data.items))
        self._states: OrderedDict[str, UserState] = OrderedDict()
        self.definitions: Definitions = {}
        self._versions: set[str] = set()  # of the definitions
        self._update_definitions(feed)
        self._codes_by_mark: dict[int, int] = {}
        self._marked = 0  # how many of the catalogue's items are in it

    @staticmethod
    def open(release: Release, folder: Path, feed: Feed) -> "Deployment":
        """Ready to answer: nothing is left to load or compile for any request."""
        model = load_model(folder / release.file, memory_map=True)
        data, deployment = model.data, Deployment(release, model, feed)
        first = data.rows.take(slice(1))
        added = Interactions(np.zeros(1, np.int32), first.item)
        placement, item = model.placement(), int(first.item[0])
        for code in (int(first.user[0]), -1):
            query = UserState(code).query(data)
            for asked in (query, query.with_rows(added)):
                placement.pipeline.lists(asked, 10)
                placement.scorer().explain(asked, item)
                if data.has_ratings:
                    placement.pipeline.ratings(asked, Pairs(added.user, added.item))
        placement.similar(item, 10)
        placement.prepare()
        warm_up()
        if CATEGORIES.is_met(data):
            load_profile_kernels()
        if index := deployment.catalogue.index:
            index.nearest(deployment.catalogue.attributes[0], 1)
        return deployment

    @cached_property
    def extractor(self) -> ProfileExtractor | None:
        """The model's own rules for profiles, or else rules learned from its data."""
        data = self.model.data
        if not CATEGORIES.is_met(data):
            return None
        return getattr(self.model, "extractor", None) or ProfileExtractor.learn(data)

    @property
    def compiler(self) -> Compiler:
        return Compiler.of(self.model.data, self.catalogue.items)

    def user(self, who: Who) -> UserState:
        """A user as of the last `refresh` that named them, or else as the model knows them."""
        if isinstance(who, str):
            return self._states.get(who) or UserState(self.code(who))
        return who or UserState(-1)

    def placement(self, request: PageRequest) -> RuledPlacement:
        """The one that a request names, with the store's rules and its own."""
        name, known = request.placement, self.definitions
        with blaming("rules" if name is None or name in NAMES or name in known else "placement"):
            return RuledPlacement.of(
                self.model, name, self.catalogue, request.rules, known, request.similar, stored=True
            )

    def lists(self, asked: Sequence[tuple[Who, PageRequest]]) -> list[RankedList | Exception]:
        """The list for each request, or else its fault. Like requests share a call to the model."""
        answers: dict[int, RankedList | Exception] = {}
        placements: dict[str, RuledPlacement] = {}
        groups = defaultdict(list)
        for place, (who, request) in enumerate(asked):
            try:
                if (ruled := placements.get(request.conditions)) is None:
                    ruled = placements[request.conditions] = self.placement(request)
                state, anchors = self._subject(ruled.base, self.user(who), request)
            except Exception as error:
                answers[place] = error
            else:
                alone = place if ruled.similar or ruled.base.name == "rerank" else None
                groups[request.conditions, state.group, alone].append((place, state, anchors))
        for (conditions, _, _), members in groups.items():
            places, states, carts = zip(*members, strict=True)
            request = max((asked[place][1] for place in places), key=lambda each: each.depth)
            try:
                lists = self._lists(placements[conditions], states, carts, request)
                answers |= zip(places, lists, strict=True)
            except Exception as error:
                answers |= dict.fromkeys(places, error)
        return [answers[place] for place in range(len(asked))]

    def _subject(
        self, placement: Placement, state: UserState, request: PageRequest
    ) -> tuple[UserState, Sequence[int] | None]:
        """The user with what the request adds to them, and the product or cart of the page."""
        data, given = self.model.data, None
        if request.attributes:
            with blaming("attributes"):
                row = attribute_row(data, request.attributes).select(list(request.attributes))
            state = state._replace(attributes=state.query(data).attributes.with_columns(row))
        if request.history is not None:
            with blaming("history"):
                read = read_history(data, request.history)
            if placement.needs_anchors:
                given = Carts.of(placement, read)
            if not is_only_a_cart(given, request.item):
                query = read.added_to(state.query(data))
                new_items = {**state.new_items, **(query.unknown_items or [{}])[0]}
                state = state._replace(rows=query.own, new_items=new_items)
        anchors = anchors_of(placement, given, request.item, 1)
        return state, anchors[0] if anchors else None

    def _lists(
        self,
        ruled: RuledPlacement,
        states: Sequence[UserState],
        carts: Sequence[Any],
        request: PageRequest,
    ) -> list[RankedList]:
        data, base, catalogue = self.model.data, ruled.base, ruled.base.pipeline.catalogue
        assert catalogue is not None
        queries, repeats = queries_for(data, states), request.repeats
        if catalogue.new_codes:
            queries = replace(queries, unknown_items=[each.new_items for each in states])
        if request.context or request.time is not None:
            with blaming("context"):
                given = named_as_columns(request.context)
                context, time = situation(data, given, request.time, len(states))
            queries = replace(queries, context=context, time=time)
        if base.name == "rerank":
            lists = [_reranked(ruled, catalogue, queries, carts[0] or (), request)]
        else:
            if request.history is not None:
                repeats = base.repeats_with_history(repeats, request.item is not None)
            allowed, anchors = _allowed(catalogue, request), None if carts[0] is None else carts
            shown = self._shown(catalogue, request.shown if ruled.rules else b"")
            with blaming("placement"):
                listing = ruled.lists(queries, request.depth, allowed, repeats, anchors, shown)
            lists = entries_of(listing, catalogue, ruled.source)
        return [RankedList(self.release, ruled, catalogue, queries, *at) for at in enumerate(lists)]

    def _shown(self, catalogue: Catalogue, shown: bytes) -> Codes:
        """The items of a cursor, with -1 for any that this model lacks."""
        if shown and (first := self._marked) < len(catalogue.ids):
            marks = map(paging.mark, catalogue.ids[first:])
            self._codes_by_mark |= {mark: code for code, mark in enumerate(marks, first)}
            self._marked = len(catalogue.ids)
        codes = (self._codes_by_mark.get(mark, -1) for mark in paging.marks_in(shown))
        return np.array([code if code < len(catalogue.ids) else -1 for code in codes], np.int32)

    def refresh(self, feed: Feed, users: Sequence[str]) -> None:
        """Catch up with every write that was acknowledged before this call."""
        if (position := feed.position()) != self.position:
            self._catch_up(feed, position)
        states, data = self._states, self.model.data
        missing = [user for user in dict.fromkeys(users) if user not in states]
        if not missing:
            return
        for user, update in feed.updates(missing, self.release.position, data.users).items():
            states[user] = user_state(data, self.code(user), update)
        for user in users:
            states.move_to_end(user)
        while len(states) > max(_MOST_CACHED_USERS, len(users)):
            states.popitem(last=False)

    def _catch_up(self, feed: Feed, position: int) -> None:
        if erased := feed.erased(self.position):
            self._erased |= erased
            for user in [user for user in self._states if digest(user) in erased]:
                del self._states[user]
        if items := feed.changed_items(self.position, self.model.data.items):
            self._update_catalogue(items)
        if not 0 < position - self.position <= _MOST_CHANGES:
            self._states.clear()
        elif self._states:
            for user in feed.changed_users(self.position):
                self._states.pop(user, None)
        self._update_definitions(feed)
        self.position = position

    def _update_catalogue(self, changed: Sequence[Entity]) -> None:
        hashes = self._attribute_hashes
        news = [
            each._replace(attributes=None) if hashes.get(each.id) == hash(each.attributes) else each
            for each in changed
        ]
        self.catalogue = with_stored_items(self.catalogue, news)
        hashes |= {each.id: hash(each.attributes) for each in changed}

    def _update_definitions(self, feed: Feed) -> None:
        if (versions := feed.placement_versions()) != self._versions:
            self.definitions, self._versions = read_definitions(feed.placements()), versions

    def code(self, user: str) -> int:
        """A user's code in the model, or -1 if it lacks them or they were deleted."""
        is_erased = self._erased and digest(user) in self._erased
        return -1 if is_erased else self.model.data.users.code(user)


def with_stored_items(catalogue: Catalogue, items: Sequence[Entity]) -> Catalogue:
    """With the stock of these items, and with their attributes where they have any."""
    if described := [each for each in items if each.attributes]:
        rows = attribute_table(parsed(each.attributes for each in described))
        catalogue = catalogue.with_attributes([each.id for each in described], rows)
    in_stock = [each.in_stock is not False for each in items]
    return catalogue.with_stock([each.id for each in items], in_stock)


def named_as_columns(context: Mapping[str, Any]) -> dict[str, Any]:
    return {context_name(name): value for name, value in context.items()}


def _reranked(
    ruled: RuledPlacement,
    catalogue: Catalogue,
    query: Queries,
    anchors: Sequence[int],
    request: PageRequest,
) -> list[paging.Entry]:
    with blaming("among"):
        check_rerank(request.among, request.where)
    if len(among := request.among or ()) > MOST_ITEMS:
        raise BadField(f"At most {MOST_ITEMS:,} items can be reranked at once.", "among")
    order, listing = ruled.rerank(query, catalogue.codes(among), anchors)
    names, columns = (ruled.source, *OTHER_SOURCES), (each[0].tolist() for each in listing)
    return [
        (code, score, names[by], catalogue.ids[code] if code >= 0 else among[place])
        for place, code, score, by in zip(order.tolist(), *columns, strict=True)
    ]


def _allowed(catalogue: Catalogue, request: PageRequest) -> Mask | None:
    with blaming("where"):
        allowed = catalogue.matching(request.where) if request.where else None
    if request.among is None:
        return allowed
    listed = np.zeros(len(catalogue.ids) + 1, np.bool_)  # the last is for the code -1
    listed[catalogue.codes(request.among)] = True
    return listed[:-1] if allowed is None else allowed & listed[:-1]
