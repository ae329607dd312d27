"""What the shop tells the service: events, users and items."""

import json
import secrets
import time
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query

from likemind.data.events import event_type
from likemind.service.errors import BadField
from likemind.service.limits import MOST_IN_A_BATCH
from likemind.service.messages import (
    Deleted,
    Events,
    ItemUpdate,
    NamedItemUpdate,
    NamedUserUpdate,
    NewEvent,
    Stored,
    StoredEvent,
    Updated,
    UserUpdate,
    as_datetime,
    as_microseconds,
)
from likemind.service.routes import PathId, ThisWorker
from likemind.store.schema import RATING, Entity, Event

router = APIRouter(tags=["Collecting"])
_BATCH = Body(max_length=MOST_IN_A_BATCH)


@router.post("/events")
async def post_events(worker: ThisWorker, events: Annotated[list[NewEvent], _BATCH]) -> Stored:
    """Store all of these events or none. The answer comes only once they are on disk."""
    scale = worker.live.model.data.declared_scale if worker.live else None
    accepted = await worker.writes.submit(_as_rows(events, scale)) if events else 0
    return Stored(accepted=accepted, duplicates=len(events) - accepted)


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
        rows.append(
            Event(
                event.id or f"{batch}-{place}",
                event.user,
                event.item,
                event.type,
                rating,
                quantity,
                when,
                event.basket,
                context,
            )
        )
    return rows


@router.get("/users/{user:id}/events")
async def user_events(
    worker: ThisWorker,
    user: PathId,
    n: Annotated[int, Query(ge=1, le=MOST_IN_A_BATCH, description="The page's length.")] = 1000,
    cursor: Annotated[
        str, Query(pattern=r"^[0-9]{0,18}$", description="The `next` of the page before.")
    ] = "",
    order: Literal["oldest", "newest"] = "oldest",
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
            context={key: text for key, text in json.loads(event.context or "{}").items() if text},
        )
        for _, event in found[:n]
    ]
    return Events(events=events, next=str(found[n - 1][0]) if len(found) > n else None)


@router.put("/users/{user:id}")
async def put_user(worker: ThisWorker, user: PathId, update: UserUpdate) -> Updated:
    """Set a user's attributes."""
    await worker.in_store(worker.store.put, "user", [_entity(user, update.attributes)])
    return Updated(updated=1)


@router.put("/users")
async def put_users(worker: ThisWorker, users: Annotated[list[NamedUserUpdate], _BATCH]) -> Updated:
    """Set the attributes of many users, in one commit."""
    described = [_entity(each.user, each.attributes) for each in users]
    await worker.in_store(worker.store.put, "user", described)
    return Updated(updated=len(users))


@router.delete("/users/{user:id}")
async def delete_user(worker: ThisWorker, user: PathId) -> Deleted:
    """Delete a user's events and attributes. Every route then treats them as a stranger."""
    deleted = await worker.in_store(worker.store.erase, user)
    await worker.current()
    return Deleted(events=deleted)


@router.put("/items/{item:id}")
async def put_item(worker: ThisWorker, item: PathId, update: ItemUpdate) -> Updated:
    """Add or change an item. One that is out of stock appears in no list."""
    described = [_entity(item, update.attributes, update.in_stock)]
    await worker.in_store(worker.store.put, "item", described)
    return Updated(updated=1)


@router.put("/items")
async def put_items(worker: ThisWorker, items: Annotated[list[NamedItemUpdate], _BATCH]) -> Updated:
    """Add or change many items, in one commit."""
    described = [_entity(each.item, each.attributes, each.in_stock) for each in items]
    await worker.in_store(worker.store.put, "item", described)
    return Updated(updated=len(items))


def _entity(id_: str, attributes: dict[str, Any] | None, in_stock: bool | None = None) -> Entity:
    return Entity(id_, None if attributes is None else json.dumps(attributes), in_stock)
