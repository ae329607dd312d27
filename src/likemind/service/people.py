"""From what the store knows of a user to a query in the model's codes."""

import json
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Mask
from likemind.data.dataset import Dataset
from likemind.data.events import event_type
from likemind.data.implicit import explicit_ratings
from likemind.data.interactions import Interactions
from likemind.pipeline.inputs import ask_for_lists, attribute_row, context_codes
from likemind.pipeline.queries import Queries
from likemind.service.catalogue import conformed
from likemind.service.errors import blaming
from likemind.store.columns import attribute_table, context_name
from likemind.store.feed import News
from likemind.store.schema import Event


class Person(NamedTuple):
    code: int  # -1 for a stranger, and for a deleted user whom the model still holds
    rows: Interactions | None = None  # the whole history, if the model has not seen all of it
    attributes: pl.DataFrame | None = None  # if they are not those that the model has
    new_items: frozenset[str] = frozenset()  # those of their items that the model does not know

    @property
    def group(self) -> Hashable:
        """People who agree in this can share a call to the model."""
        return self.rows is None, id(self.attributes)

    def query(self, data: Dataset) -> Queries:
        users = np.array([self.code], np.int32)
        return Queries(data, users, self.rows, own_attributes=self.attributes)


class Stranger(NamedTuple):
    """Someone known only by what a request says of them."""

    history: Sequence[str] | Mapping[str, float]
    attributes: Mapping[str, Any]

    def person(self, data: Dataset) -> Person:
        with blaming("attributes"):
            row = attribute_row(data, self.attributes) if self.attributes else None
        with blaming("history"):
            _, query = ask_for_lists(data, None, self.history, None, None, None)
        return Person(-1, query.own_rows, row, frozenset(self.history))


def person_from(data: Dataset, code: int, news: News) -> Person:
    person, known = Person(code), data.users.attributes
    if news.attributes is not None and known.width:
        given = json.loads(news.attributes)
        values = {name: given.get(name) for name in known.columns}
        if code < 0 or values != known.row(code, named=True):
            row = [conformed(each, known.schema[each.name]) for each in attribute_table([values])]
            person = person._replace(attributes=pl.DataFrame(row))
    if not news.events:
        return person
    query, rows = person.query(data), _coded(data, news.events)
    unknown = frozenset(news.events[place].item for place in np.flatnonzero(rows.item < 0))
    rows = rows.take((rows.item >= 0) & ~_already_in(query.rows, rows))
    if not len(rows):
        return person._replace(new_items=unknown)
    assert rows.time is not None
    rows = replace(rows, time=np.nan_to_num(rows.time, nan=data.end_time)).sorted()
    rows = rows.take(np.delete(np.arange(len(rows)), rows.superseded([False] * len(data.context))))
    return person._replace(rows=query.with_rows(rows).own_rows, new_items=unknown)


def queries_for(data: Dataset, people: Sequence[Person]) -> Queries:
    """For people of one `Person.group`."""
    if len(people) == 1:
        return people[0].query(data)
    users = np.array([person.code for person in people], np.int32)
    rows, attributes = None, people[0].attributes
    if parts := [person.rows for person in people if person.rows is not None]:
        owners = np.arange(len(parts), dtype=np.int32).repeat([len(part) for part in parts])
        rows = replace(Interactions.concatenate(parts), user=owners)
    if attributes is not None:
        attributes = attributes[[0] * len(people)]
    return Queries(data, users, rows, own_attributes=attributes)


def _coded(data: Dataset, events: Sequence[Event]) -> Interactions:
    _, _, items, types, ratings, quantities, times, _, contexts, *_ = zip(*events, strict=True)
    places = {name: place for place, name in enumerate(data.event_types)}
    type_codes = {name: places.get(event_type(name), -1) for name in set(types)}
    context = None
    if data.context:
        parsed = {
            text: {context_name(name): value for name, value in json.loads(text or "{}").items()}
            for text in set(contexts)
        }
        given = {name: [parsed[text].get(name) for text in contexts] for name in data.context}
        context = context_codes(data, given, len(events))
    return Interactions(
        np.zeros(len(events), np.int32),
        np.array([data.items.code(item) for item in items], np.int32),
        np.array(ratings, np.float32),
        np.array(times, np.float64) / 1e6,
        np.array([type_codes[name] for name in types], np.int32),
        np.nan_to_num(np.array(quantities, np.float32), nan=1),
        context=context,
    )


def _already_in(trained: Interactions, rows: Interactions) -> Mask:
    """A model from elsewhere may have trained on these very events, so go by their content.

    It has one if it has the item at that time, or a later rating, or the event has no time.
    """
    assert rows.time is not None
    known = np.isin(rows.item, trained.item)
    held: Mask = known & np.isnan(rows.time)
    if trained.time is None or not (known & ~held).any():
        return held
    moments = set(zip(trained.item.tolist(), np.rint(trained.time * 1e6).tolist(), strict=True))
    rated = ~np.isnan(explicit_ratings(trained))
    last_rated = dict(zip(trained.item[rated].tolist(), trained.time[rated].tolist(), strict=True))
    is_rating = ~np.isnan(explicit_ratings(rows))
    for place in np.flatnonzero(known & ~held).tolist():
        item, time = int(rows.item[place]), float(rows.time[place])
        outdated = is_rating[place] and time < last_rated.get(item, time)
        held[place] = outdated or (item, round(time * 1e6)) in moments
    return held
