"""What the shop asks the service: lists, similar items and ratings."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Body, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from likemind.models.base import Model
from likemind.pipeline import Pipeline
from likemind.pipeline.context import context_codes
from likemind.pipeline.queries import Pairs
from likemind.pipeline.results import MODEL_SOURCE
from likemind.pipeline.rules.syntax import parse_rules
from likemind.service import limits, paging
from likemind.service.deployment import named_as_columns
from likemind.service.errors import BadField, blaming
from likemind.service.messages import (
    Item,
    Items,
    ListOptions,
    ListQuery,
    ListRequest,
    Pair,
    Predictions,
    Recommendations,
    SimilarQuery,
    UserListQuery,
)
from likemind.service.paging import PageRequest
from likemind.service.routes import PathId, Route, ThisWorker, answer, parse_query, query_schema
from likemind.service.user_state import UserState, queries_for
from likemind.service.worker import Worker

router = APIRouter(tags=["Recommending"], route_class=Route)


async def _answer(worker: Worker, user: str | None, asked: PageRequest) -> Response:
    """Every list passes through here."""
    served, items, cursor = await worker.online.serve(user, asked), [], None
    entries: list[paging.Entry] = []
    if (ranked := served.ranked) is not None:
        entries, cursor = paging.page(ranked, asked)
        items = paging.described(ranked.catalogue, entries, asked.details)
    if asked.explain:
        reasons = await run_in_threadpool(served.reasons, entries)
        items = [item | {"why": why} for item, why in zip(items, reasons, strict=True)]
    worker.metrics.lists(entries[0][2] if entries else "none").inc()
    list_id = None if asked.preview else worker.online.logged(user, served, entries)
    document = {"items": items, "next": cursor, "list_id": list_id}
    if variant := served.source[3]:
        document["variant"] = variant
    return answer(document)


@router.get(
    "/users/{user:id}/recommendations",
    response_model=Recommendations,
    openapi_extra=query_schema(UserListQuery),
)
async def user_recommendations(request: Request, user: PathId) -> Response:
    """A user's list, with every event that was acknowledged before the request."""
    worker = request.app.state.worker  # a dependency would cost a tenth of the request's time
    return await _answer(worker, user, _request_in(request.scope["query_string"]))


@router.post("/recommendations", response_model=Recommendations)
async def recommendations(worker: ThisWorker, request: ListRequest) -> Response:
    """A list for any of a user, a product, a history or cart, and attributes. None is stored."""
    names = "item", "history", "attributes", "where", "among", "context"
    asked = _page_request(request, **{name: getattr(request, name) for name in names})
    return await _answer(worker, request.user, asked)


@router.get(
    "/items/{item:id}/similar",
    response_model=Recommendations,
    openapi_extra=query_schema(SimilarQuery),
)
async def similar_items(worker: ThisWorker, request: Request, item: PathId) -> Response:
    """A list for a product's page: the items most like it, unless `placement` says otherwise."""
    query = parse_query(SimilarQuery, request.scope["query_string"])
    return await _answer(worker, query.user, _queried(query, item=item, similar=True))


@lru_cache(maxsize=256)  # parsing costs a tenth of a list's time
def _request_in(query_string: bytes) -> PageRequest:
    query = parse_query(UserListQuery, query_string)
    return _queried(query, item=query.item, preview=query.preview)


def _queried(query: ListQuery, **conditions: Any) -> PageRequest:
    with blaming("where"):
        where = query.filters()
    context = dict(condition.split("=", 1) for condition in query.context)
    return _page_request(query, where=where, among=query.among, context=context, **conditions)


def _page_request(options: ListOptions, **conditions: Any) -> PageRequest:
    with blaming("cursor"):
        shown = paging.read_cursor(options.cursor)
    with blaming("rules"):
        parse_rules(options.rules)
    if (room := limits.MOST_ITEMS - len(shown) // 4 - options.offset) <= 0:
        raise BadField(f"A list ends after {limits.MOST_ITEMS:,} items.", "cursor")
    if options.explain and options.n > limits.MOST_EXPLAINED:
        raise BadField(f"At most {limits.MOST_EXPLAINED} items can be explained at once.", "n")
    has_length = "n" in options.model_fields_set or options.explain or options.n > room
    return PageRequest(
        placement=options.placement,
        rules=tuple(options.rules),
        n=min(options.n, room) if has_length else None,
        offset=options.offset,
        shown=shown,
        time=options.time.timestamp() if options.time else None,
        repeats=options.repeats,
        explain=options.explain,
        details=options.details,
        **conditions,
    )


@router.get("/items")
async def catalogue_items(
    worker: ThisWorker,
    among: Annotated[list[str] | None, Query(description="Only these items.")] = None,
    n: Annotated[int, Query(ge=1, le=limits.MOST_ITEMS, description="How many.")] = 100,
    offset: Annotated[int, Query(ge=0, description="How many to skip.")] = 0,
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
    states = {user: live.user(user) for user in users}
    return answer({"predictions": await run_in_threadpool(_predict, live.model, states, pairs)})


def _predict(
    model: Model, states: Mapping[str, UserState], pairs: list[Pair]
) -> list[dict[str, Any]]:
    data = model.data
    items = data.items.codes([pair.item for pair in pairs])
    names = {name for pair in pairs for name in pair.context}
    with blaming("context"):
        # An unknown name is refused before a column is made for each.
        context_codes(data, named_as_columns(dict.fromkeys(names)), 1)
        given = {name: [pair.context.get(name) for pair in pairs] for name in names}
        context = context_codes(data, named_as_columns(given), len(pairs))
    ratings, from_model = np.empty(len(pairs), np.float32), np.empty(len(pairs), np.bool_)
    groups = defaultdict(list)
    for user, state in states.items():
        groups[state.group].append(user)
    for users in groups.values():
        places = {user: place for place, user in enumerate(users)}
        owners = np.array([places.get(pair.user, -1) for pair in pairs], np.int32)
        queries = queries_for(data, [states[user] for user in places])
        theirs = owners >= 0
        estimates = Pipeline(model).ratings(queries, Pairs(owners, items, context).take(theirs))
        ratings[theirs], from_model[theirs] = estimates
    sources = np.where(from_model, MODEL_SOURCE, model.tags.fallback_name).tolist()
    return [
        {"user": pair.user, "item": pair.item, "rating": rating, "source": source}
        for pair, rating, source in zip(pairs, ratings.tolist(), sources, strict=True)
    ]
