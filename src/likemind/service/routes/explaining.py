"""What the service makes of a user: their profile, and the rules behind it."""

from datetime import datetime
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from likemind.data.implicit import explicit_ratings
from likemind.profiles.documents import Interest, present
from likemind.service.deployment import Deployment
from likemind.service.limits import MOST_ITEMS
from likemind.service.messages import as_datetime
from likemind.service.routes import PathId, Route, ThisWorker
from likemind.service.user_state import UserState

router = APIRouter(tags=["Explaining"], route_class=Route)


class Interaction(BaseModel):
    item: str | int = Field(description="The item's id.")
    title: str = Field(description="Its title, or else its id.")
    type: str = Field(description="The type of event.")
    rating: float | None = Field(description="The rating, if the event has one.")
    time: datetime | None = Field(description="When it happened, if that is known.")


class Profile(BaseModel):
    user: str = Field(description="The user's id.")
    known: bool = Field(description="Whether the store or the model has anything on them.")
    merged_into: str | None = Field(description="For a visitor who logged in, the customer's id.")
    visitors: list[str] = Field(description="The ids that were merged into this one.")
    events: int = Field(description="How many of their events the store has.")
    attributes: dict[str, Any] = Field(description="The store's, or else the model's.")
    interactions: int = Field(description="How many of their events the model knows.")
    history: list[Interaction] = Field(description="The latest of them, the newest first.")
    interests: list[Interest] = Field(description="Their categories of interest.")


class CategoryRules(BaseModel):
    category: str = Field(description="A category of items.")
    rules: list[str] = Field(description="Its rules. The first that applies decides.")


class Rules(BaseModel):
    categories: list[CategoryRules] = Field(description="One for each category with rules.")


class Users(BaseModel):
    users: list[str] = Field(description="Their ids.")


@router.get("/users/{user:id}/profile")
async def user_profile(
    worker: ThisWorker,
    user: PathId,
    n: Annotated[int, Query(ge=0, le=MOST_ITEMS, description="How many events.")] = 100,
    offset: Annotated[int, Query(ge=0, description="How many of the latest to skip.")] = 0,
    interests: Annotated[
        bool, Query(description="Find their interests. The first call learns the rules.")
    ] = True,
) -> Profile:
    """A user's attributes, their history as the model sees it, and their interests."""
    stored = await worker.in_store(worker.store.attributes_of, "user", user)
    own, visitors, count = await worker.in_store(worker.store.identities, user)
    profile = Profile(
        user=user,
        known=stored is not None or bool(count or visitors),
        merged_into=None if own == user else own,
        visitors=visitors if own == user else [],
        events=count if own == user else 0,
        attributes=stored or {},
        interactions=0,
        history=[],
        interests=[],
    )
    if (live := await worker.current([user])) is None:
        return profile
    wanted = slice(offset, offset + n)
    return await run_in_threadpool(_completed, profile, live, live.user(user), wanted, interests)


def _completed(
    profile: Profile, live: Deployment, state: UserState, wanted: slice, interests: bool
) -> Profile:
    data, catalogue = live.model.data, live.catalogue
    query = state.query(data)
    histories = query.histories
    rows = histories.rows
    if not profile.attributes and query.attributes.width:
        profile.attributes = present(query.attributes.row(0, named=True))
    profile.interactions, profile.known = len(rows), profile.known or state.code >= 0
    latest = rows.take(histories.order[::-1][wanted].astype(np.intp))
    for place, rating in enumerate(explicit_ratings(latest).tolist()):
        item, is_rated = int(latest.item[place]), not np.isnan(rating)
        untyped = "rating" if is_rated else "interaction"
        profile.history.append(
            Interaction(
                item=catalogue.ids[item],
                title=catalogue.title(item),
                type=untyped
                if latest.event is None
                else histories.event_types[latest.event[place]],
                rating=rating if is_rated else None,
                time=None if latest.time is None else as_datetime(round(latest.time[place] * 1e6)),
            )
        )
    if interests and len(query.interest) and (extractor := live.extractor):
        profile.interests = list(
            extractor.interests_of(extractor.classify(data, query.interest), 0)
        )
    return profile


@router.get("/rules")
def profile_rules(worker: ThisWorker) -> Rules:
    """The rules that decide who is interested in each category of items."""
    extractor = worker.live and worker.live.extractor
    return Rules(
        categories=[
            CategoryRules(category=each.category, rules=str(each.rules).splitlines())
            for each in (extractor.rule_sets if extractor else ())
        ]
    )


@router.get("/users")
async def recent_users(
    worker: ThisWorker, n: Annotated[int, Query(ge=1, le=100, description="How many.")] = 10
) -> Users:
    """The users of the latest events."""
    return Users(users=(await worker.in_store(worker.store.recent_users))[:n])
