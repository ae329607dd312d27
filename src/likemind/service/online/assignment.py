"""Who gets which variant, and for interleaving, which variant fills which place."""

import hashlib
import random
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import sqlalchemy as sql

from likemind.store.database import Database, listed
from likemind.store.online import enrolments
from likemind.store.schema import aliases

Reader = Callable[..., Sequence[Any]]  # runs a query with named parameters


def hashed(experiment: str, user: str, shares: Sequence[float]) -> int:
    """The variant's number. With the name in the hash, experiments split users independently."""
    digest = hashlib.blake2b(f"{experiment} {user}".encode(), digest_size=6).digest()
    bounds = list(accumulate(shares))
    return bisect(bounds[:-1], int.from_bytes(digest) / 2**48 * bounds[-1])


def team_draft(one: Sequence[str], other: Sequence[str], seed: str) -> dict[str, str]:
    """Merge two lists: each item in order, with its team, "0" or "1", or "-" for neither.

    In each round both teams pick their best remaining item, and a coin decides whose comes first.
    An item that both want says nothing about which is better, so it is nobody's.
    """
    coin, drafted = random.Random(seed), dict[str, str]()
    remaining = [(item for item in each if item not in drafted) for each in (one, other)]
    while True:
        picks = [(next(items, None), str(team)) for team, items in enumerate(remaining)]
        if picks[0][0] == picks[1][0]:
            if picks[0][0] is None:
                return drafted
            picks = [(picks[0][0], "-")]
        elif coin.random() < 0.5:
            picks.reverse()
        drafted.update((item, team) for item, team in picks if item is not None)


class Person(NamedTuple):
    """A customer, and the visitors merged into them with the time of each login, in order."""

    customer: str
    logins: Sequence[tuple[str, int]] = ()

    @property
    def ids(self) -> list[str]:
        """The first of these that is enrolled in an experiment stands for them all."""
        return [self.customer, *(visitor for visitor, _ in self.logins)]

    def key(self, since: int) -> str:
        """The id to hash, while none is enrolled: a visitor's first list may not be logged yet."""
        return next((visitor for visitor, time in self.logins if time >= since), self.customer)


class People:
    """Looks up logins and enrolments."""

    def __init__(self, database: Database) -> None:
        customers = sql.select(aliases.c.user_id).where(database.among(aliases.c.visitor))
        logins, asked = aliases.alias(), sql.select(database.listing().c.value)
        self._logins = logins.select().where(logins.c.user_id.in_(customers.union_all(asked)))
        self._enrolments = enrolments.select().where(database.among(enrolments.c.user_id))

    def merged(self, read: Reader, users: Collection[str]) -> dict[str, Person]:
        """Those of the users who have logged in, under each of their ids."""
        logins = defaultdict(list)
        for row in sorted(read(self._logins, **listed(users)), key=lambda row: row.position):
            logins[row.user_id].append((row.visitor, row.time))
        people = [Person(*each) for each in logins.items()]
        return {id_: person for person in people for id_ in person.ids}

    def enrolments(self, read: Reader, ids: Collection[str]) -> Sequence[Any]:
        return read(self._enrolments, **listed(ids)) if ids else ()
