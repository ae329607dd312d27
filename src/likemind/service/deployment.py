"""A released model in service, and all that has happened since it was trained."""

from collections import OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from likemind._core.arrays import Mask
from likemind.data.interactions import Interactions
from likemind.models.base import Model
from likemind.models.needs import CATEGORIES
from likemind.pipeline import Pipeline
from likemind.pipeline.catalogue import Catalogue, ContentIndex
from likemind.pipeline.context import situation
from likemind.pipeline.results import MODEL_SOURCE
from likemind.profiles.extractor import ProfileExtractor
from likemind.service.errors import blaming
from likemind.service.paging import PageRequest, RankedList, entries_of
from likemind.service.releases import Release
from likemind.service.user_state import AnonymousUser, UserState, queries_for, user_state
from likemind.store.columns import attribute_table, context_name, parsed
from likemind.store.feed import Feed
from likemind.store.schema import Entity, digest
from likemind.zoo import load_model

_MOST_CACHED_USERS = 10_000
# Beyond this many changes, forgetting everyone is quicker than asking whom they concern.
_MOST_CHANGES = 20_000


class Deployment:
    """One thread at a time may `refresh` it, while any number read."""

    def __init__(self, release: Release, model: Model, feed: Feed) -> None:
        self.release, self.model = release, model
        self.position = feed.position()
        self._erased = feed.erased(0 if release.is_given else release.position)
        data = model.data
        self.catalogue = Catalogue.of(data, ContentIndex.of(data.items.attributes, data))
        self._attribute_hashes: dict[str, int] = {}  # so that a change of stock alone is cheap
        self._update_catalogue(feed.changed_items(0, data.items))
        self._states: OrderedDict[str, UserState] = OrderedDict()

    @staticmethod
    def open(release: Release, folder: Path, feed: Feed) -> "Deployment":
        """Ready to answer: nothing is left to load or compile for the first list."""
        model = load_model(folder / release.file, memory_map=True)
        data, deployment = model.data, Deployment(release, model, feed)
        first = data.rows.take(slice(1))
        added = Interactions(np.zeros(1, np.int32), first.item)
        for code in (int(first.user[0]), -1):
            query = UserState(code).query(data)
            for asked in (query, query.with_rows(added)):
                Pipeline(model).lists(asked, 10)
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

    def user(self, who: str | AnonymousUser) -> UserState:
        """A user as of the last `refresh` that named them, or else as the model knows them."""
        if isinstance(who, AnonymousUser):
            return who.state(self.model.data)
        return self._states.get(who) or UserState(self._code(who))

    def lists(
        self, asked: Sequence[tuple[str | AnonymousUser, PageRequest]]
    ) -> list[RankedList | Exception]:
        """The list for each request, or else its fault. Like requests share a call to the model."""
        answers: dict[int, RankedList | Exception] = {}
        groups = defaultdict(list)
        for place, (who, request) in enumerate(asked):
            try:
                state = self.user(who)
            except Exception as error:
                answers[place] = error
            else:
                groups[state.group, request.conditions].append((place, state, request))
        for members in groups.values():
            places, states, requests = zip(*members, strict=True)
            try:
                lists = self._lists(states, max(requests, key=lambda request: request.depth))
                answers |= zip(places, lists, strict=True)
            except Exception as error:
                answers |= dict.fromkeys(places, error)
        return [answers[place] for place in range(len(asked))]

    def _lists(self, states: Sequence[UserState], request: PageRequest) -> list[RankedList]:
        data, catalogue = self.model.data, self.catalogue
        pipeline, queries = Pipeline(self.model, catalogue), queries_for(data, states)
        if catalogue.new_codes:
            queries = replace(queries, unknown_items=[each.new_items for each in states])
        if request.context or request.time is not None:
            with blaming("context"):
                given = named_as_columns(request.context)
                context, time = situation(data, given, request.time, len(states))
            queries = replace(queries, context=context, time=time)
        lists = pipeline.lists(
            queries, request.depth, _allowed(catalogue, request), request.repeats
        )
        return [
            RankedList(pipeline, catalogue, queries, row, entries)
            for row, entries in enumerate(entries_of(lists, catalogue, MODEL_SOURCE))
        ]

    def similar(self, item: str, state: UserState, request: PageRequest) -> RankedList:
        """The items most like this one, without those that the user rejected."""
        catalogue, query = self.catalogue, state.query(self.model.data)
        pipeline, allowed = Pipeline(self.model, catalogue), _allowed(catalogue, request)
        lists, source = pipeline.similar(catalogue.code(item), request.n, allowed, query)
        return RankedList(pipeline, catalogue, query, 0, entries_of(lists, catalogue, source)[0])

    def refresh(self, feed: Feed, users: Sequence[str]) -> None:
        """Catch up with every write that was acknowledged before this call."""
        if (position := feed.position()) != self.position:
            self._catch_up(feed, position)
        states, data = self._states, self.model.data
        missing = [user for user in dict.fromkeys(users) if user not in states]
        if not missing:
            return
        for user, update in feed.updates(missing, self.release.position, data.users).items():
            states[user] = user_state(data, self._code(user), update)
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
        self.position = position

    def _update_catalogue(self, changed: Sequence[Entity]) -> None:
        hashes = self._attribute_hashes
        news = [
            each._replace(attributes=None) if hashes.get(each.id) == hash(each.attributes) else each
            for each in changed
        ]
        self.catalogue = with_stored_items(self.catalogue, news)
        hashes |= {each.id: hash(each.attributes) for each in changed}

    def _code(self, user: str) -> int:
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


def _allowed(catalogue: Catalogue, request: PageRequest) -> Mask | None:
    with blaming("where"):
        allowed = catalogue.matching(request.where) if request.where else None
    if request.among is None:
        return allowed
    listed = np.zeros(len(catalogue.ids) + 1, np.bool_)  # the last is for the code -1
    listed[catalogue.codes(request.among)] = True
    return listed[:-1] if allowed is None else allowed & listed[:-1]
