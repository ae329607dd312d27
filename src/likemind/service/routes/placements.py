"""The shop's placements and their rules, and the audience of a product."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from likemind._core.errors import LikemindError
from likemind.pipeline.rules.syntax import MOST_RULES
from likemind.placements import NAMES
from likemind.placements.definitions import EVERYWHERE, NAME_PATTERN, Definition, read_definitions
from likemind.service.batches import Batch
from likemind.service.deployment import Deployment
from likemind.service.errors import BadField, blaming
from likemind.service.limits import MOST_AUDIENCE
from likemind.service.messages import Body, Name, RuleText
from likemind.service.paging import PageRequest
from likemind.service.routes import PathId, Route, ThisWorker
from likemind.store.placements import read_placements, write_placements

router = APIRouter(tags=["Placements"], route_class=Route)
_Name = Annotated[
    str, Path(pattern=NAME_PATTERN, description="A built-in name, `all`, or one of your own.")
]


class PlacementBody(Body):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"base": "for-you", "rules": ["cap 2 per category"]}]}
    )

    base: Name | None = Field(None, description="The built-in placement that yours starts from.")
    rules: list[RuleText] = Field([], max_length=MOST_RULES, description="One rule in each text.")


class PlacementView(BaseModel):
    name: str = Field(description="What a request passes as `placement`.")
    base: str | None = Field(description="Null for a built-in one, and for `all`.")
    built_in: bool = Field(description="Whether it exists without being defined.")
    rules: list[str] = Field(description="Its own. Those of `all` and of its base hold too.")
    faults: list[str] = Field(description="Why any of them does not suit today's catalogue.")


class Placements(BaseModel):
    placements: list[PlacementView] = Field(description="`all`, the built-in ones, then yours.")


class Member(BaseModel):
    user: str = Field(description="Their id.")
    score: float = Field(description="The model's score of the item for them.")


class Audience(BaseModel):
    users: list[Member] = Field(description="The likeliest first.")


def _view(name: str, definition: Definition, live: Deployment | None) -> PlacementView:
    faults = definition.faults(live.compiler) if live and definition.rules.rules else []
    return PlacementView(
        name=name, built_in=not definition.base, faults=faults, **definition.fields
    )


@router.get("/placements")
async def list_placements(worker: ThisWorker) -> Placements:
    """Every placement, with its rules."""
    stored = await worker.in_store(read_placements, worker.store.database)
    every, live = dict.fromkeys((EVERYWHERE, *NAMES)) | stored, await worker.current()
    return await run_in_threadpool(
        lambda: Placements(placements=[_view(*at, live) for at in read_definitions(every).items()])
    )


@router.put("/placements/{name}")
async def put_placement(worker: ThisWorker, name: _Name, body: PlacementBody) -> PlacementView:
    """Define a placement, or replace a built-in one's rules. After a fault, the old ones stay."""
    with blaming("base"):
        Definition.of(name, {"base": body.base})
    with blaming("rules"):
        definition = await run_in_threadpool(Definition.of, name, body.model_dump())
    view = await run_in_threadpool(_view, name, definition, await worker.current())
    if view.faults:
        raise BadField(view.faults[0], "rules")
    await worker.in_store(write_placements, worker.store.database, {name: definition.fields})
    return view


@router.delete("/placements/{name}")
async def delete_placement(worker: ThisWorker, name: _Name) -> dict[str, int]:
    """Remove a placement of your own, or a built-in one's rules. It gives `deleted`, 1 or 0."""
    return {"deleted": await worker.in_store(write_placements, worker.store.database, {name: None})}


@router.get("/items/{item:id}/audience")
async def item_audience(
    worker: ThisWorker,
    item: PathId,
    n: Annotated[int, Query(ge=1, le=MOST_AUDIENCE, description="How many users.")] = 100,
    repeats: Annotated[bool, Query(description="Include those who have had it.")] = False,
) -> Audience:
    """The users most likely to want an item. 409 if it is unknown, out of stock or excluded."""
    if (live := await worker.current()) is None:
        return Audience(users=[])
    batch = await run_in_threadpool(Batch, live, worker.store)
    try:
        found = await run_in_threadpool(batch.audience, item, n, PageRequest(repeats=repeats))
    except LikemindError as error:
        raise HTTPException(409, str(error)) from None
    return Audience(users=[Member(user=str(user), score=score) for user, _, score in found.rows()])
