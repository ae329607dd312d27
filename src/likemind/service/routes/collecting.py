"""What the shop tells the service: events, users and items."""

import json
import secrets
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query, Request
from pydantic import BaseModel, Field, StrictBool

from likemind.data.feedback import event_type, unknown_types
from likemind.service.errors import BadField
from likemind.service.limits import MOST_IN_A_BATCH
from likemind.service.messages import (
    Attributes,
    Context,
    Id,
    Name,
    Time,
    Value,
    as_datetime,
    as_microseconds,
    example,
)
from likemind.service.messages import Body as Message
from likemind.service.routes import PathId, Route, ThisWorker
from likemind.service.worker import Worker
from likemind.store.columns import model_attributes
from likemind.store.schema import RATING, Entity, Event, Kind

router = APIRouter(tags=["Collecting"], route_class=Route)
_BATCH = Body(max_length=MOST_IN_A_BATCH)
_ATTRIBUTES = "PUT replaces all earlier ones. PATCH merges by name, and null removes one."


class NewEvent(Message):
    model_config = example(user="u1", item="sku-1", type="view")

    id: Id | None = Field(None, description="Makes a retry harmless: an id is stored only once.")
    user: Id = Field(description="The user's id.")
    item: Id = Field(description="The item's id.")
    type: Name = Field(description="Such as view, cart, purchase or rating.")
    value: Value | None = Field(None, description="The rating, or for other types a quantity.")
    time: Time | None = Field(None, description="ISO 8601, or seconds since 1970. By default, now.")
    basket: Id | None = Field(None, description="Ties together the lines of one order.")
    session: Id | None = Field(None, description="Ties together the events of one visit.")
    price: Annotated[Value, Field(ge=0)] | None = Field(None, description="Of one unit.")
    list_id: Name | None = Field(None, description="Of the list that showed the item.")
    context: Context | None = Field(None, description="The occasion, such as the device.")


class UserUpdate(Message):
    model_config = example(attributes={"age": 34})

    attributes: Attributes = Field(description=_ATTRIBUTES)


class ItemUpdate(Message):
    model_config = example(in_stock=True)

    attributes: Attributes | None = Field(None, description=_ATTRIBUTES)
    in_stock: StrictBool | None = Field(None, description="If left out, it stays as it was.")


class NamedUserUpdate(UserUpdate):
    model_config = example(user="u1", attributes={"age": 34})

    user: Id = Field(description="The user's id.")


class NamedItemUpdate(ItemUpdate):
    model_config = example(item="new-1", attributes={"title": "Kite", "category": "toys"})

    item: Id = Field(description="The item's id.")


class Login(Message):
    model_config = example(visitor="visitor-5f2c")

    visitor: Id = Field(description="The id that they had before they logged in.")


class Merged(BaseModel):
    merged: bool = Field(description="False if the id belongs to another customer, who keeps it.")
    events: int = Field(description="How many events moved.")


class Stored(BaseModel):
    accepted: int = Field(description="How many were new.")
    duplicates: int = Field(description="How many were stored before, or deleted.")
    unknown_types: list[str] = Field(
        [], description="Types that are neither built in nor given a weight. They count as views."
    )


class Updated(BaseModel):
    updated: int = Field(description="How many were written.")


class Deleted(BaseModel):
    events: int = Field(description="How many events were deleted.")


class StoredEvent(BaseModel):
    id: str = Field(description="As posted, or else generated.")
    user: str = Field(description="The user's id.")
    item: str = Field(description="The item's id.")
    type: str = Field(description="As posted.")
    value: float | None = Field(description="The rating or the quantity.")
    time: datetime | None = Field(description="Null for an imported row without one.")
    basket: str | None = Field(description="The order's id.")
    session: str | None = Field(None, description="The visit's id, if it has one.")
    price: float | None = Field(None, description="Of one unit, if it has one.")
    list_id: str | None = Field(None, description="Of the list that showed the item, if any.")
    context: dict[str, str] = Field(description="The occasion, such as the device.")


class Events(BaseModel):
    events: list[StoredEvent] = Field(description="One page.")
    next: str | None = Field(description="The cursor of the next page, if there is one.")


@router.post("/events", response_model_exclude_defaults=True)
async def post_events(worker: ThisWorker, events: Annotated[list[NewEvent], _BATCH]) -> Stored:
    """Store all of these events or none. The answer comes only once they are on disk."""
    data = worker.live.model.data if worker.live else None
    scale, weights = (None, {}) if data is None else (data.declared_scale, data.given_weights)
    accepted = await worker.writes.submit(_as_rows(events, scale)) if events else 0
    unknown = unknown_types({event.type for event in events}, list(weights))
    return Stored(accepted=accepted, duplicates=len(events) - accepted, unknown_types=unknown)


def _as_rows(events: Sequence[NewEvent], scale: tuple[float, float] | None) -> list[Event]:
    # One microsecond apart, so that events without times keep their order.
    first = time.time_ns() // 1000 - len(events)
    batch = f"{first:x}{secrets.token_hex(5)}"
    rating_types = {name for name in {event.type for event in events} if event_type(name) == RATING}
    rows = []
    for place, event in enumerate(events):
        rating, quantity = None, event.value
        if event.type in rating_types:
            rating, quantity = event.value, None
            if rating is None:
                raise BadField("A rating event needs its rating here.", place, "value")
            if scale and not scale[0] <= rating <= scale[1]:
                raise BadField(f"Ratings are from {scale[0]:g} to {scale[1]:g}.", place, "value")
        # A clock that runs ahead would make every other event look old.
        when = first + place
        if event.time is not None:
            when = min(as_microseconds(event.time), when)
        known = event.context and {key: text for key, text in event.context.items() if text}
        context = json.dumps(known) if known else None
        row = Event(
            event.id or f"{batch}-{place}",
            event.user,
            event.item,
            event.type,
            rating,
            quantity,
            when,
            event.basket,
            context,
            session=event.session,
            price=event.price,
            list_id=event.list_id,
        )
        rows.append(row)
    return rows


@router.delete("/events/{event:id}")
async def delete_event(worker: ThisWorker, event: PathId) -> Deleted:
    """Delete one event, by the id that `GET /users/{user}/events` shows. A retry stays out."""
    return Deleted(events=await worker.in_store(worker.store.delete_event, event))


@router.get("/users/{user:id}/events", response_model_exclude_defaults=True)
async def user_events(
    worker: ThisWorker,
    user: PathId,
    n: Annotated[int, Query(ge=1, le=MOST_IN_A_BATCH, description="The page's length.")] = 1000,
    cursor: Annotated[
        str, Query(pattern=r"^[0-9]{0,18}$", description="The `next` of the page before.")
    ] = "",
    order: Annotated[
        Literal["oldest", "newest"], Query(description="Which come first.")
    ] = "oldest",
) -> Events:
    """A user's events, in the order of their arrival."""
    past = int(cursor) if cursor else None
    found = await worker.in_store(worker.store.events_of, user, n + 1, past, order == "newest")
    events = [
        StoredEvent(
            id=event.id,
            user=event.user,
            item=event.item,
            type=event.type,
            value=event.quantity if event.rating is None else event.rating,
            time=None if event.time is None else as_datetime(event.time),
            basket=event.basket,
            session=event.session,
            price=event.price,
            list_id=event.list_id,
            context={key: text for key, text in json.loads(event.context or "{}").items() if text},
        )
        for _, event in found[:n]
    ]
    return Events(events=events, next=str(found[n - 1][0]) if len(found) > n else None)


@router.post("/users/{user:id}/merge")
async def merge_visitor(worker: ThisWorker, user: PathId, login: Login) -> Merged:
    """At login, give a visitor's events to this customer, also those that arrive later."""
    if login.visitor == user:
        raise BadField("It should differ from the customer's id.", "visitor")
    base = model_attributes(worker.live.model.data.users, user) if worker.live else None
    moved = await worker.in_store(worker.store.merge, login.visitor, user, base)
    return Merged(merged=moved is not None, events=moved or 0)


@router.delete("/users/{user:id}")
async def delete_user(worker: ThisWorker, user: PathId) -> Deleted:
    """Delete a user, with the visitors merged into them. Every route then treats them as new."""
    deleted = await worker.in_store(worker.store.erase, user)
    await worker.current()
    return Deleted(events=deleted)


@router.put("/users/{user:id}")
@router.patch("/users/{user:id}", name="patch_user")
async def put_user(request: Request, user: PathId, update: UserUpdate) -> Updated:
    """Set a user's attributes."""
    return await _update(request, "user", [(user, update.attributes, None)])


@router.put("/users")
@router.patch("/users", name="patch_users")
async def put_users(request: Request, users: Annotated[list[NamedUserUpdate], _BATCH]) -> Updated:
    """Set the attributes of many users, in one commit."""
    return await _update(request, "user", [(each.user, each.attributes, None) for each in users])


@router.put("/items/{item:id}")
@router.patch("/items/{item:id}", name="patch_item")
async def put_item(request: Request, item: PathId, update: ItemUpdate) -> Updated:
    """Add or change an item. One that is out of stock appears in no list."""
    return await _update(request, "item", [(item, update.attributes, update.in_stock)])


@router.put("/items")
@router.patch("/items", name="patch_items")
async def put_items(request: Request, items: Annotated[list[NamedItemUpdate], _BATCH]) -> Updated:
    """Add or change many items, in one commit."""
    return await _update(request, "item", [(i.item, i.attributes, i.in_stock) for i in items])


async def _update(request: Request, kind: Kind, rows: list[tuple[str, Any, Any]]) -> Updated:
    worker: Worker = request.app.state.worker
    given = [
        Entity(id_, None if new is None else json.dumps(new), stock) for id_, new, stock in rows
    ]
    if request.method == "PUT":
        await worker.in_store(worker.store.put, kind, given)
        return Updated(updated=len(rows))
    base = {}  # a model file may describe those whom the store does not
    if worker.live:
        known = getattr(worker.live.model.data, f"{kind}s")
        base = {
            i: text
            for i, new, _ in rows
            if new is not None and (text := model_attributes(known, i))
        }
    await worker.in_store(worker.store.patch, kind, given, base)
    return Updated(updated=len(rows))
