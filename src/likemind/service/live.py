"""The live model, and all that has happened since it was trained."""

from collections import OrderedDict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from likemind.data.interactions import Interactions
from likemind.models.base import Model
from likemind.models.needs import CATEGORIES
from likemind.models.saving import load_model
from likemind.service.catalogue import Catalogue
from likemind.service.people import Person, Stranger, person_from
from likemind.service.releases import Release
from likemind.store.feed import Feed
from likemind.store.schema import digest

if TYPE_CHECKING:
    from likemind.profiles.extractor import ProfileExtractor

_MOST_PEOPLE = 10_000
# Beyond this many changes, forgetting everyone is quicker than asking whom they concern.
_MOST_CHANGES = 20_000


class Live:
    """One thread at a time may `refresh` it, while any number read."""

    def __init__(self, release: Release, model: Model, feed: Feed) -> None:
        self.release, self.model = release, model
        self.position = feed.position()
        self._erased = feed.erased(0 if release.is_given else release.position)
        self.catalogue = Catalogue.of(model.data).with_changes(feed.changed_items(0))
        self._people: OrderedDict[str, Person] = OrderedDict()

    @staticmethod
    def open(release: Release, folder: Path, feed: Feed) -> "Live":
        """Ready to answer: nothing is left to load or compile for the first list."""
        model = load_model(folder / release.file, memory_map=True)
        data, live = model.data, Live(release, model, feed)
        first = data.rows.take(slice(1))
        added = Interactions(np.zeros(1, np.int32), first.item)
        for code in (int(first.user[0]), -1):
            query = Person(code).query(data)
            for asked in (query, query.with_rows(added)):
                model.lists(asked, 10)
        if likeness := live.catalogue.likeness:
            likeness.nearest(live.catalogue.attributes[0], 1)
        return live

    @cached_property
    def extractor(self) -> "ProfileExtractor | None":
        """The model's own rules for profiles, or else rules learned from its data."""
        from likemind.profiles.extractor import ProfileExtractor

        data = self.model.data
        if not CATEGORIES.is_met(data):
            return None
        return getattr(self.model, "extractor", None) or ProfileExtractor.learn(data)

    def person(self, who: str | Stranger) -> Person:
        """A user as of the last `refresh` that named them, or else as the model knows them."""
        if isinstance(who, Stranger):
            return who.person(self.model.data)
        return self._people.get(who) or Person(self._code(who))

    def refresh(self, feed: Feed, users: Sequence[str]) -> None:
        """Catch up with every write that was acknowledged before this call."""
        if (position := feed.position()) != self.position:
            self._catch_up(feed, position)
        people, data = self._people, self.model.data
        missing = [user for user in dict.fromkeys(users) if user not in people]
        if not missing:
            return
        for user, news in feed.news(missing, self.release.position).items():
            people[user] = person_from(data, self._code(user), news)
        for user in users:
            people.move_to_end(user)
        while len(people) > max(_MOST_PEOPLE, len(users)):
            people.popitem(last=False)

    def _catch_up(self, feed: Feed, position: int) -> None:
        if erased := feed.erased(self.position):
            self._erased |= erased
            for user in [user for user in self._people if digest(user) in erased]:
                del self._people[user]
        if items := feed.changed_items(self.position):
            self.catalogue = self.catalogue.with_changes(items)
        if not 0 < position - self.position <= _MOST_CHANGES:
            self._people.clear()
        elif self._people:
            for user in feed.changed_users(self.position):
                self._people.pop(user, None)
        self.position = position

    def _code(self, user: str) -> int:
        is_erased = self._erased and digest(user) in self._erased
        return -1 if is_erased else self.model.data.users.code(user)
