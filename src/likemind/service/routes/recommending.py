"""What the shop asks the service: lists, similar items and ratings."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any
from urllib.parse import parse_qs

import numpy as np
from fastapi import APIRouter, Body, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from likemind.models.base import Model
from likemind.pipeline import inputs
from likemind.pipeline.queries import Pairs
from likemind.pipeline.results import MODEL_SOURCE
from likemind.service import limits, listing
from likemind.service.errors import BadField, blaming
from likemind.service.listing import Ranked, Wish
from likemind.service.messages import (
    FilterQuery,
    Item,
    Items,
    ListOptions,
    ListQuery,
    ListRequest,
    Pair,
    Predictions,
    Recommendations,
)
from likemind.service.people import Person, Stranger, queries_for
from likemind.service.routes import PathId, ThisWorker, answer, as_json
from likemind.service.worker import Worker

router = APIRouter(tags=["Recommending"])
_NOTHING: Mapping[str, Any] = {"items": [], "next": None}


@router.get("/users/{user:id}/recommendations", response_model=Recommendations)
async def user_recommendations(
    worker: ThisWorker, user: PathId, query: Annotated[ListQuery, Query()]
) -> Response:
    """A user's list, with every event that was acknowledged before the request."""
    wish = _wish_in(query)
    return answer(await _document(worker, await worker.lists.submit((user, wish)), wish))


class Shortcut:
    """Answers the route above itself, since FastAPI's dispatch takes longer than a list does.

    A request with any fault goes on to that route, which then words the error.
    """

    _ROUTE = router.routes[-1]
    _PATH = re.compile(rf"/users/([^\x00]{{1,{limits.MOST_ID_CHARACTERS}}})/recommendations")

    def __init__(self, app: ASGIApp, worker: Worker) -> None:
        self._app, self._worker = app, worker

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET" or not (match := self._PATH.fullmatch(scope["path"])):
            return await self._app(scope, receive, send)
        try:
            wish = _parsed_wish(scope["query_string"])
            ranked = await self._worker.lists.submit((match[1], wish))
        except ValueError:
            return await self._app(scope, receive, send)
        scope["route"] = self._ROUTE
        body = as_json(await _document(self._worker, ranked, wish))
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body})


@lru_cache(maxsize=256)
def _parsed_wish(query_string: bytes) -> Wish:
    given = parse_qs(query_string.decode("latin-1"), keep_blank_values=True)
    repeated = ("where", "among", "context")
    fields = {name: values if name in repeated else values[-1] for name, values in given.items()}
    return _wish_in(ListQuery.model_validate(fields))


def _wish_in(query: ListQuery) -> Wish:
    with blaming("where"):
        where = query.filters()
    context = dict(condition.split("=", 1) for condition in query.context)
    return _wish(query, where=where, among=query.among, context=context)


def _wish(options: ListOptions, **conditions: Any) -> Wish:
    with blaming("cursor"):
        shown = listing.read_cursor(options.cursor)
    if len(shown) // 4 + options.offset >= limits.MOST_ITEMS:
        raise BadField(f"A list ends after {limits.MOST_ITEMS:,} items.", "cursor")
    if options.explain and options.n > limits.MOST_EXPLAINED:
        raise BadField(f"At most {limits.MOST_EXPLAINED} items can be explained at once.", "n")
    return Wish(
        n=min(options.n, limits.MOST_ITEMS - len(shown) // 4 - options.offset),
        offset=options.offset,
        shown=shown,
        time=options.time.timestamp() if options.time else None,
        repeats=options.repeats,
        explain=options.explain,
        details=options.details,
        **conditions,
    )


async def _document(worker: Worker, ranked: Ranked | None, wish: Wish) -> Mapping[str, Any]:
    if ranked is None:
        return _NOTHING
    entries, cursor = listing.page(ranked.catalogue, ranked.entries, wish)
    items = listing.described(ranked.catalogue, entries, wish.details)
    worker.metrics.lists(entries[0][2] if entries else "none").inc()
    if wish.explain:
        reasons = await run_in_threadpool(listing.reasons, ranked, wish, entries)
        items = [item | {"why": why} for item, why in zip(items, reasons, strict=True)]
    return {"items": items, "next": cursor}


@router.post("/recommendations", response_model=Recommendations)
async def anonymous_recommendations(worker: ThisWorker, request: ListRequest) -> Response:
    """A list for someone known only by a history, by attributes, or by both. Nothing is stored."""
    wish = _wish(request, where=request.where, among=request.among, context=request.context)
    ranked = await worker.lists.submit((Stranger(request.history, request.attributes), wish))
    return answer(await _document(worker, ranked, wish))


@router.get("/items/{item:id}/similar", response_model=Recommendations)
async def similar_items(
    worker: ThisWorker, item: PathId, query: Annotated[FilterQuery, Query()]
) -> Response:
    """The items most like this one."""
    with blaming("where"):
        wish = Wish(n=query.n, where=query.filters(), among=query.among)
    if (live := await worker.current()) is None:
        return answer(_NOTHING)
    model, catalogue = live.model, live.catalogue
    entries = await run_in_threadpool(listing.similar, model, catalogue, item, wish)
    return answer({"items": listing.described(catalogue, entries, query.details), "next": None})


@router.get("/items")
async def catalogue_items(
    worker: ThisWorker,
    among: Annotated[list[str] | None, Query(description="Only these items.")] = None,
    n: Annotated[int, Query(ge=1, le=limits.MOST_ITEMS)] = 100,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> Items:
    """The items that can be recommended, in stock or not, as the service knows them now."""
    if (live := await worker.current()) is None:
        return Items(items=[])
    catalogue = live.catalogue
    codes = range(len(catalogue.ids)) if among is None else list(map(catalogue.code, among))
    return Items(
        items=[
            Item(
                item=catalogue.ids[code],
                title=catalogue.title(code),
                attributes=catalogue.attributes_of(code),
                in_stock=bool(catalogue.in_stock[code]),
            )
            for code in codes[offset : offset + n]
            if code >= 0
        ]
    )


@router.post("/predictions", response_model=Predictions)
async def predicted_ratings(
    worker: ThisWorker, pairs: Annotated[list[Pair], Body(max_length=limits.MOST_PAIRS)]
) -> Response:
    """A rating for each pair. The answer is 409 if the model's data had no ratings."""
    users = list(dict.fromkeys(pair.user for pair in pairs))
    live = await worker.current(users)
    if live is None or not live.model.data.has_ratings:
        raise HTTPException(409, "No model has learned from ratings, so none can be predicted.")
    people = {user: live.person(user) for user in users}
    return answer({"predictions": await run_in_threadpool(_predict, live.model, people, pairs)})


def _predict(model: Model, people: Mapping[str, Person], pairs: list[Pair]) -> list[dict[str, Any]]:
    data = model.data
    items = data.items.codes([pair.item for pair in pairs])
    names = {name for pair in pairs for name in pair.context}
    with blaming("context"):
        # An unknown name is refused before a column is made for each.
        inputs.context_codes(data, listing.named_as_columns(dict.fromkeys(names)), 1)
        given = {name: [pair.context.get(name) for pair in pairs] for name in names}
        context = inputs.context_codes(data, listing.named_as_columns(given), len(pairs))
    ratings, from_model = np.empty(len(pairs), np.float32), np.empty(len(pairs), np.bool_)
    groups = defaultdict(list)
    for user, person in people.items():
        groups[person.group].append(user)
    for users in groups.values():
        places = {user: place for place, user in enumerate(users)}
        owners = np.array([places.get(pair.user, -1) for pair in pairs], np.int32)
        queries = queries_for(data, [people[user] for user in places])
        theirs = owners >= 0
        estimates = model.estimates(queries, Pairs(owners, items, context).take(theirs))
        ratings[theirs], from_model[theirs] = estimates
    sources = np.where(from_model, MODEL_SOURCE, model.fallback_name).tolist()
    return [
        {"user": pair.user, "item": pair.item, "rating": rating, "source": source}
        for pair, rating, source in zip(pairs, ratings.tolist(), sources, strict=True)
    ]
