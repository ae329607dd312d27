"""What a shop's page may do with a user token.

The messages list their own fields, so one that a back end's route gains stays closed to browsers.
"""

import json
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import BaseModel, Field

from likemind.data.feedback import Kind, event_type, is_known_type, kind_of
from likemind.service import tokens
from likemind.service.errors import BadField
from likemind.service.messages import Body as Message
from likemind.service.messages import Context, Id, Ids, ListRequest, Name, Recommendations
from likemind.service.routes import PathId, Route, ThisWorker, validated
from likemind.service.routes.collecting import NewEvent, Stored, post_events
from likemind.service.routes.recommending import recommendations
from likemind.store.schema import RATING, digest

router = APIRouter(tags=["Browsers"], route_class=Route)
_MOST_EVENTS = _MOST_ITEMS = 100
_LARGEST_VALUE = 100  # more than any rating, or any usual quantity in a cart


class Token(BaseModel):
    token: str = Field(description="For the user's page.")
    expires_in: int = Field(description="In seconds.")


class OwnEvent(Message):
    id: Id | None = Field(None, description="Makes a retry harmless. Each user has their own ids.")
    item: Id = Field(description="The item's id.")
    type: Name = Field(description="Any built-in type but a purchase or a return.")
    value: float | None = Field(
        None, ge=-_LARGEST_VALUE, le=_LARGEST_VALUE, description="The rating, or a quantity."
    )
    list_id: Name | None = Field(None, description="Of the list that showed the item.")
    session: Id | None = Field(None, description="Ties together the events of one visit.")


class OwnStored(Stored):
    unknown_items: list[str] = Field([], description="Not in the catalogue, and so not stored.")


class OwnListRequest(Message):
    placement: Name | None = Field(None, description="By default, the model's own.")
    item: Id | None = Field(None, description="The product whose page it is.")
    history: Ids | None = Field(None, description="The cart, oldest first.")
    among: Ids | None = Field(None, description="Only these items, or the list to rerank.")
    where: dict[str, object] = Field({}, description="As in `POST /recommendations`.")
    context: Context = Field({}, description="By names that the model knows.")
    n: int = Field(10, ge=1, le=_MOST_ITEMS, description="The length of the list.")
    cursor: str = Field("", description="The `next` of the page before.")
    details: bool = Field(False, description="Add each item's title and attributes.")


@router.post("/users/{user:id}/token")
async def issue_token(
    worker: ThisWorker,
    user: PathId,
    seconds: Annotated[
        int, Query(ge=1, le=tokens.LONGEST_SECONDS, description="How long it lasts.")
    ] = tokens.USUAL_SECONDS,
) -> Token:
    """For the shop's server: a token with which a page reaches this user's data and no other."""
    return Token(token=tokens.issue(user, worker.config.key, seconds), expires_in=seconds)


@router.post("/me/recommendations", response_model=Recommendations)
async def own_recommendations(
    worker: ThisWorker, request: Request, asked: OwnListRequest
) -> Response:
    """A list for the token's user."""
    fields = asked.model_dump(exclude_unset=True, exclude_none=True) | {"user": request.user}
    return await recommendations(worker, validated(ListRequest, fields, "body"))


@router.post("/me/events", response_model_exclude_defaults=True)
async def post_own_events(
    worker: ThisWorker,
    request: Request,
    events: Annotated[list[OwnEvent], Body(max_length=_MOST_EVENTS)],
) -> OwnStored:
    """Store what the token's user did just now. Orders come from the shop's server alone."""
    live = await worker.current()
    scale = live.model.data.scale if live and live.model.data.has_ratings else None
    for place, event in enumerate(events):
        _check(event, place, scale)
    # Or anyone could add a product of their own naming, which a retrain would then recommend.
    unknown = {each.item for each in events if live and live.catalogue.code(each.item) < 0}
    named = [
        NewEvent(
            **event.model_dump(exclude={"id"}),
            id=event.id and f"page-{digest(json.dumps([request.user, event.id]))}",
            user=request.user,
        )
        for event in events
        if event.item not in unknown
    ]
    return OwnStored(**dict(await post_events(worker, named)), unknown_items=sorted(unknown))


def _check(event: OwnEvent, place: int, scale: tuple[float, float] | None) -> None:
    if not is_known_type(event.type) or kind_of(event.type) in (Kind.PURCHASE, Kind.RETURN):
        message = "A page may send only built-in types, and neither purchases nor returns."
        raise BadField(message, place, "type")
    if event_type(event.type) != RATING:
        if (event.value or 0) < 0:  # it would be read as a return
            raise BadField("A quantity cannot be negative.", place, "value")
    # One that stretched the scale would change what everyone's ratings mean.
    elif scale is None:
        raise BadField("A page may send ratings only once the model has some.", place, "type")
    elif event.value is None or not scale[0] <= event.value <= scale[1]:
        raise BadField(f"Ratings are from {scale[0]:g} to {scale[1]:g}.", place, "value")
