"""Crediting events to the lists that led to them, and to their users' experiments."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sql
from pydantic_core import to_json
from sqlalchemy import Select

from likemind.data.feedback import event_type
from likemind.service.online.experiments import now
from likemind.service.online.rollups import DAY, HOUR, Rollups
from likemind.store.database import Database, listed
from likemind.store.online import credits, enrolments, hourly, lists, totals
from likemind.store.schema import aliases, deletions, events

TICKS = 2048  # a list's id is its time times this, plus its worker's number
_LIST_ID = re.compile(r"[0-7][0-9a-f]{15}")
_MEASURES = {kind: f"{kind}s" for kind in ("view", "click", "cart", "purchase", "return")}
_SLACK = 10**6  # an event's time may be rounded down to the second
_MOST_LISTS = 200  # that are searched for one event, so that a bot cannot hold up the store
_RANGE = sql.bindparam("first", type_=sql.BigInteger), sql.bindparam("last", type_=sql.BigInteger)


@dataclass
class Credit:
    """What an event added, and where."""

    amounts: dict[str, float]
    source: Sequence[Any] | None = None  # the key of `hourly`, if a list led to it
    # For each experiment: its name and start, the enrolled id, the variant, the outcome's sign.
    tests: list[Sequence[Any]] = field(default_factory=list)
    units: float = 0.0  # bought, or below zero, returned
    price: float | None = None
    basket: str | None = None


def events_query(database: Database, window: int) -> Select[Any]:
    """The events that may count, each with the last list that showed its user its item."""
    event, shown, recent = events.c, lists.alias(), lists.alias()
    latest = (event.time + _SLACK) * TICKS
    too_old = (
        sql.select(recent.c.id)
        .where(recent.c.user_id == event.user_id, recent.c.id <= latest)
        .order_by(recent.c.id.desc())
        .limit(1)
        .offset(_MOST_LISTS)
        .correlate(events)
        .scalar_subquery()
    )
    place: Any = sql.func.instr(shown.c["items"], sql.func.json_quote(event.item_id))
    if database.path is None:
        place = sql.func.strpos(shown.c["items"], sql.func.to_json(event.item_id).cast(sql.Text))
    last = (
        sql.select(shown.c.id)
        .where(shown.c.user_id == event.user_id, shown.c.position < event.position, place > 0)
        .where(shown.c.id.between(sql.func.coalesce(too_old + 1, 0), latest))
        .where(shown.c.id >= (event.time - window) * TICKS)
        .order_by(shown.c.id.desc())
        .limit(1)
        .correlate(events)
        .scalar_subquery()
    )
    since, until = (sql.bindparam(name, type_=sql.BigInteger) for name in ("since", "until"))
    is_recent = event.time.between(since, until)
    is_known = sql.or_(
        *(
            sql.exists().where(each.c.user_id == event.user_id)
            for each in (lists, enrolments, aliases)
        )
    )
    return (
        sql.select(events, sql.case((is_recent, last)).label("last_list"))
        .where(event.position.between(*_RANGE), event.time.is_not(None))
        .where(event.list_id.is_not(None) | (is_recent & is_known))
        .order_by(event.position)
    )


def follow_logins(rollups: Rollups, after: int) -> None:
    """Give visitors' lists and credits to the customers that they have logged in as."""
    logged_in = sql.select(aliases.c.visitor).where(aliases.c.position > after)
    if rollups.read(logged_in.limit(1)):
        for table in (lists, credits):
            customer = sql.select(aliases.c.user_id).where(aliases.c.visitor == table.c.user_id)
            moved = table.update().values(user_id=customer.scalar_subquery())
            rollups.connection.execute(moved.where(table.c.user_id.in_(logged_in)))


def attribute(rollups: Rollups, query: Select[Any], first: int, last: int, since: int) -> None:
    """Count the events, and take back the deleted ones, between two positions."""
    found = rollups.read(query, first=first, last=last, since=since, until=now() + DAY)
    if found := [event for event in found if _measure(event)]:
        rollups.load({event.user_id for event in found})
        ids = {id_ for event in found for id_ in _candidates(event)}
        shown = {row.id: row for row in rollups.read(lists.select().where(lists.c.id.in_(ids)))}
        ledger = _Ledger(rollups, {e.user_id for e in found if _measure(e) == "returns"})
        for event in found:
            if _measure(event) == "returns":
                ledger.take_back(event)
                continue
            candidates = (shown[id_] for id_ in _candidates(event) if id_ in shown)
            source = next((row for row in candidates if _led_to(row, event)), None)
            ledger.enter(event, event.position, _credit(rollups, event, source))
        rollups.database.insert(rollups.connection, credits, ledger.rows)
    gone = sql.select(deletions.c.user_id, deletions.c.event_position)
    gone = gone.where(deletions.c.position.between(first, last), deletions.c.user_id.is_not(None))
    for user, position in rollups.read(gone):
        rollups.load([user])
        theirs = credits.delete().filter_by(user_id=user).returning(credits.c.entry)
        is_it = (credits.c.position == position) | (credits.c.origin == position)
        for (entry,) in rollups.read(theirs.where(is_it)):
            _count(rollups, Credit(**json.loads(entry)), -1)


def _measure(event: Any) -> str | None:
    measure = _MEASURES.get(event_type(event.type))
    return "returns" if measure == "purchases" and (event.quantity or 0) < 0 else measure


def _candidates(event: Any) -> list[int]:
    named = [int(event.list_id, 16)] if _LIST_ID.fullmatch(event.list_id or "") else []
    return named + ([event.last_list] if event.last_list else [])


def _led_to(row: Any, event: Any) -> bool:
    """A page can send any id, so the list must be that user's or nobody's."""
    return row.user_id in (None, event.user_id) and event.item_id in json.loads(row.items)


def _credit(rollups: Rollups, event: Any, source: Any) -> Credit:
    credit = Credit({str(_measure(event)): 1})
    if "purchases" in credit.amounts:
        credit.units = 1 if event.quantity is None else event.quantity
        credit.price, credit.basket = event.price, event.basket
        credit.amounts["revenue"] = credit.units * (event.price or 0)
    time, team, led_by = event.time, "-", None
    if source is not None:
        time = max(min(time, now()), source.id // TICKS)
        key = source.placement, source.release, source.experiment, source.variant
        credit.source = time // HOUR, *key
        led_by = rollups.experiment(source.experiment, source.id // TICKS)
        if source.teams:
            team = source.teams[json.loads(source.items).index(event.item_id)]
    for name, experiment in rollups.experiments.items():
        user = rollups.enrolment(event.user_id, name)
        if user is None or time > (experiment.stopped or time):
            continue
        test = name, experiment.created, user.user_id
        if not experiment.is_interleaved:
            if event.position > user.position and time + _SLACK >= user.time:
                credit.tests.append((*test, user.variant, 1))
        elif led_by is experiment and team != "-":
            credit.tests.append((*test, list(experiment.arms)[int(team)], 2 * int(team) - 1))
    return credit


def _count(rollups: Rollups, credit: Credit, sign: int) -> None:
    amounts = {name: sign * amount for name, amount in credit.amounts.items()}
    if credit.source:
        rollups.add(hourly, credit.source, amounts)
    for name, created, user, variant, side in credit.tests:
        if experiment := rollups.experiment(name, created):
            rollups.add(totals, (name, variant), amounts)
            if enrolment := rollups.enrolments.get((user, name)):
                rollups.add_outcome(enrolment, side * amounts.get(experiment.measure, 0))


class _Ledger:
    """New credits, and the purchases of the users who are returning something."""

    def __init__(self, rollups: Rollups, returning: set[str]) -> None:
        self._rollups = rollups
        self.rows: list[tuple[Any, ...]] = []
        # For a user and an item: each purchase's position, its credit and those of its returns.
        self._bought: dict[tuple[str, str], dict[int, list[Credit]]] = defaultdict(dict)
        theirs = credits.select().where(rollups.database.among(credits.c.user_id))
        for row in sorted(rollups.read(theirs, **listed(returning)) if returning else ()):
            self._remember(row, row.origin, Credit(**json.loads(row.entry)))

    def _remember(self, row: Any, origin: int, credit: Credit) -> None:
        if credit.units:
            self._bought[row.user_id, row.item_id].setdefault(origin, []).append(credit)

    def enter(self, event: Any, origin: int, credit: Credit) -> None:
        if credit.source or credit.tests or credit.units:
            _count(self._rollups, credit, 1)
            self._remember(event, origin, credit)
            entry = to_json(credit).decode()
            self.rows.append((event.position, origin, event.user_id, event.item_id, now(), entry))

    def take_back(self, event: Any) -> None:
        """From the purchase in the same basket, or else the latest, wherever that was counted."""
        owed = abs(1 if event.quantity is None else event.quantity)
        purchases = list(self._bought[event.user_id, event.item_id].items())[::-1]
        if event.basket is not None:
            purchases.sort(key=lambda each: each[1][0].basket != event.basket)
        returns = 1
        for origin, history in purchases:
            bought, left = history[0], round(sum(each.units for each in history), 6)
            if (units := min(owed, left)) > 0:
                # A refund may be less than the price, but takes back no more than was counted.
                price = min(
                    bought.price or 0,
                    abs(bought.price or 0 if event.price is None else event.price),
                )
                amounts = {
                    "returns": returns,
                    "purchases": -(units == left),
                    "revenue": -units * price,
                }
                self.enter(event, origin, replace(bought, amounts=amounts, units=-units))
                owed, returns = round(owed - units, 6), 0
