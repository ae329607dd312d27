"""The sums that results are read from, and each enrolled user's outcome."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sql
from sqlalchemy import Connection, Executable, Table

from likemind.data.feedback import event_type
from likemind.service.online.assignment import People, Person
from likemind.service.online.experiments import Experiment, read_all
from likemind.store.database import Database, listed
from likemind.store.online import enrolments, hourly, outcomes, totals
from likemind.store.schema import events

HOUR = 3600 * 10**6
DAY = 24 * HOUR
_EARLIER_DAYS = 90  # long enough for most returning customers to have bought something


@dataclass(slots=True)
class Enrolment:
    user_id: str
    experiment: str
    variant: str
    position: int
    time: int
    earlier: float = 0.0
    outcome: float = 0.0


class Rollups:
    """Gathers one transaction's changes, and writes each row once."""

    def __init__(self, database: Database, connection: Connection, people: People) -> None:
        self.database, self.connection, self._people = database, connection, people
        self.experiments = read_all(connection)
        self.merged: dict[str, Person] = {}
        self.enrolments: dict[tuple[str, str], Enrolment] = {}
        self._new: list[Enrolment] = []
        self._changed: dict[tuple[str, str], Enrolment] = {}
        self._sums: dict[Table, dict[tuple[Any, ...], dict[str, float]]] = {
            table: defaultdict(lambda: defaultdict(float)) for table in (hourly, totals, outcomes)
        }

    def read(self, query: Executable, **parameters: Any) -> Sequence[Any]:
        return self.connection.execute(query, parameters).all()

    def load(self, users: Collection[str]) -> None:
        """Look up these users' logins and enrolments."""
        self.merged |= (merged := self._people.merged(self.read, users))
        if self.experiments:
            for row in self._people.enrolments(self.read, {*users, *merged}):
                self.enrolments.setdefault((row[0], row[1]), Enrolment(*row))

    def experiment(self, name: str, time: int) -> Experiment | None:
        """The one that had this name at that time, unless it has been deleted."""
        found = self.experiments.get(name)
        return found if found and found.created <= time else None

    def enrolment(self, user: str, experiment: str) -> Enrolment | None:
        for id_ in self.merged[user].ids if user in self.merged else (user,):
            if found := self.enrolments.get((id_, experiment)):
                return found
        return None

    def enrol(self, user: str, experiment: str, variant: str, position: int, time: int) -> None:
        if (known := self.enrolment(user, experiment)) is None:
            self._new.append(new := Enrolment(user, experiment, variant, position, time))
            self.enrolments[user, experiment] = new
        elif time < known.time:  # another worker has logged a later list first
            known.position, known.time = position, time
            self._changed[known.user_id, experiment] = known

    def finish_enrolling(self) -> None:
        for name in {each.experiment for each in self._new}:
            self._note_earlier(self.experiments[name])
        for each in self._new:
            self._bin(each, 1)
        self.database.insert(self.connection, enrolments, map(_row, self._new))
        self._new = []

    def _note_earlier(self, experiment: Experiment) -> None:
        """What each new user did before the experiment, which no variant can have affected."""
        new = [each for each in self._new if each.experiment == experiment.name]
        by_customer = {self.merged.get(e.user_id, Person(e.user_id)).customer: e for e in new}
        goal, start, column = experiment.definition.goal, experiment.created, events.c
        # A shop's history seldom has clicks, and views foretell them.
        types = {"click": ("click", "view"), "revenue": ("purchase",)}.get(goal, (goal,))
        spent = sql.func.sum(column.price * sql.func.coalesce(column.quantity, 1))
        query = (
            sql.select(
                column.user_id, column.type, spent if goal == "revenue" else sql.func.count()
            )
            .where(self.database.among(column.user_id))
            .where(column.time.between(start - _EARLIER_DAYS * DAY, start))
            .group_by(column.user_id, column.type)
        )
        for user, kind, amount in self.read(query, **listed(by_customer)):
            if event_type(kind) in types:
                by_customer[user].earlier += amount or 0

    def add(self, table: Table, key: Iterable[Any], amounts: Mapping[str, float]) -> None:
        sums = self._sums[table][tuple(key)]
        for name, amount in amounts.items():
            sums[name] += amount

    def add_outcome(self, enrolment: Enrolment, amount: float) -> None:
        if amount:
            self._bin(enrolment, -1)
            enrolment.outcome = round(enrolment.outcome + amount, 6)  # so that a return leaves 0
            self._bin(enrolment, 1)
            self._changed[enrolment.user_id, enrolment.experiment] = enrolment

    def _bin(self, user: Enrolment, sign: int) -> None:
        """Bins have two significant digits and an exact sum, and those of `earlier` have one."""
        cell = float(f"{user.earlier:.1g}"), float(f"{user.outcome:.2g}")
        amounts = {"users": sign, "total": sign * user.outcome}
        self.add(outcomes, (user.experiment, user.variant, *cell), amounts)

    def write(self) -> None:
        for name in {name for _, name in self._changed}:
            theirs = enrolments.delete().filter_by(experiment=name)
            users = listed(user for user, experiment in self._changed if experiment == name)
            self.connection.execute(theirs.where(self.database.among(enrolments.c.user_id)), users)
        self.database.insert(self.connection, enrolments, map(_row, self._changed.values()))
        for table, sums in self._sums.items():
            keys = table.primary_key.columns.keys()
            measures = table.columns.keys()[len(keys) :]
            if rows := [
                dict(zip(keys, key, strict=True)) | {name: amounts[name] for name in measures}
                for key, amounts in sums.items()
            ]:
                # SQLite and PostgreSQL spell this alike, though SQLAlchemy has a class for each.
                values = ", ".join(f":{name}" for name in (*keys, *measures))
                added = ", ".join(f"{m} = {table.name}.{m} + excluded.{m}" for m in measures)
                upsert = f"VALUES ({values}) ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {added}"
                self.connection.execute(sql.text(f"INSERT INTO {table.name} {upsert}"), rows)


def _row(e: Enrolment) -> tuple[Any, ...]:
    return e.user_id, e.experiment, e.variant, e.position, e.time, e.earlier, e.outcome
