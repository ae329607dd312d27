"""From what the store knows of a user to a query in the model's codes."""

import json
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Mask
from likemind.data.dataset import Dataset
from likemind.data.feedback import Kind, kind_of
from likemind.data.histories import Histories
from likemind.data.implicit import explicit_ratings
from likemind.data.interactions import Interactions, codes_among
from likemind.pipeline.catalogue import conformed
from likemind.pipeline.context import context_codes
from likemind.pipeline.queries import Queries
from likemind.pipeline.request_histories import unknown_items
from likemind.store.columns import attribute_table, context_name
from likemind.store.feed import UserUpdate
from likemind.store.schema import Event


class UserState(NamedTuple):
    code: int  # -1 for a new user, and for a deleted user whom the model still holds
    rows: Histories | None = None  # the whole history, if the model has not seen all of it
    attributes: pl.DataFrame | None = None  # if they are not those that the model has
    new_items: Mapping[str, bool] = {}  # items that the model lacks, and if each was rejected

    @property
    def group(self) -> Hashable:
        """Users who agree in this can share a call to the model."""
        return self.rows is None, id(self.attributes)

    def query(self, data: Dataset) -> Queries:
        users = np.array([self.code], np.int32)
        return Queries(data, users, self.rows, own_attributes=self.attributes)


def user_state(data: Dataset, code: int, update: UserUpdate) -> UserState:
    state, known = UserState(code), data.users.attributes
    if update.is_merged:  # the next person at that device must not see the customer's history
        return state._replace(code=-1)
    if update.attributes is not None and known.width:
        given = json.loads(update.attributes)
        values = {name: given.get(name) for name in known.columns}
        if code < 0 or values != known.row(code, named=True):
            row = [conformed(each, known.schema[each.name]) for each in attribute_table([values])]
            state = state._replace(attributes=pl.DataFrame(row))
    if not update.events and not update.deleted:
        return state
    trained = data.histories.take(np.array([code], np.int32))
    history = _without(data, trained, update.deleted) if update.deleted else trained
    if update.events:
        rows, types = _coded(data, update.events)
        if unknown := unknown_items(data, 1, rows, [each.item for each in update.events], types):
            state = state._replace(new_items=unknown[0])
        rows = rows.take((rows.item >= 0) & ~_already_in(history, rows, types))
        history = history.append(rows, types) if len(rows) else history
    return state if history is trained else state._replace(rows=history)


def queries_for(data: Dataset, states: Sequence[UserState]) -> Queries:
    """For users of one `UserState.group`."""
    if len(states) == 1:
        return states[0].query(data)
    users = np.array([state.code for state in states], np.int32)
    rows, attributes = None, states[0].attributes
    if parts := [state.rows for state in states if state.rows is not None]:
        rows = Histories.concatenate(parts)
    if attributes is not None:
        attributes = attributes[[0] * len(states)]
    return Queries(data, users, rows, own_attributes=attributes)


def _coded(data: Dataset, events: Sequence[Event]) -> tuple[Interactions, list[str]]:
    """The events as one user's rows, and the names of their types."""
    column = dict(zip(Event._fields, zip(*events, strict=True), strict=True))
    types, contexts = list(dict.fromkeys(column["type"])), column["context"]
    context = None
    if data.context:
        parsed = {
            text: {context_name(name): value for name, value in json.loads(text or "{}").items()}
            for text in set(contexts)
        }
        given = {name: [parsed[text].get(name) for text in contexts] for name in data.context}
        context = context_codes(data, given, len(events))
    rating, quantity = (
        None if set(column[name]) == {None} else np.array(column[name], np.float32)
        for name in ("rating", "quantity")
    )
    user = np.zeros(len(events), np.int32)
    item = np.array([data.items.code(item) for item in column["item"]], np.int32)
    time, event = np.array(column["time"], np.float64) / 1e6, codes_among(column["type"], types)
    return Interactions(user, item, rating, time, event[:-1], quantity, context=context), types


def _without(data: Dataset, history: Histories, deleted: Sequence[Event]) -> Histories:
    """Less the rows on each deleted event's item: those at its time, or all without times."""
    rows, gone = history.rows, np.zeros(len(history.rows), np.bool_)
    for event in deleted:
        same = rows.item == data.items.code(event.item)
        if rows.time is not None and event.time is not None:
            same &= np.rint(rows.time * 1e6) == event.time
        gone |= same
    return replace(history, rows=rows.take(~gone)) if gone.any() else history


def _already_in(history: Histories, rows: Interactions, types: list[str]) -> Mask:
    """A model from elsewhere may have trained on these very events, so go by their content.

    It has one if it has the item with the same sign at that time (at any, for an event without
    a time), or a later rating.
    """
    trained, held = history.rows, np.zeros(len(rows), np.bool_)
    if not len(places := np.flatnonzero(np.isin(rows.item, trained.item))):
        return held
    old, new = _keys(trained, history.event_types), _keys(rows, types)
    known = {*old, *((item, sign, None) for item, sign, _ in old)}
    rated = np.flatnonzero(~np.isnan(explicit_ratings(trained)))
    last_rated = {old[row][0]: old[row][2] for row in rated}
    is_rating = ~np.isnan(explicit_ratings(rows))
    for place in places:
        item, _, time = new[place]
        outdated = is_rating[place] and time is not None and time < (last_rated.get(item) or time)
        held[place] = outdated or new[place] in known
    return held


def _keys(rows: Interactions, types: Sequence[str]) -> list[tuple[int, int, int | None]]:
    """Each row's item, kind (the same for all interest) and time in microseconds."""
    kinds = [max(kind_of(name), Kind.PURCHASE) for name in types or ["interaction"]]
    events = [0] * len(rows) if rows.event is None else rows.event.tolist()
    times = [math.nan] * len(rows) if rows.time is None else rows.time.tolist()
    return [
        (item, kinds[event], None if math.isnan(time) else round(time * 1e6))
        for item, event, time in zip(rows.item.tolist(), events, times, strict=True)
    ]
