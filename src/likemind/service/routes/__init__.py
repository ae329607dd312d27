"""The routes, by topic, and what they share."""

from collections.abc import Callable, Coroutine
from functools import cache, lru_cache
from typing import Annotated, Any, TypeVar

from fastapi import Depends, FastAPI, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.datastructures import QueryParams

from likemind._core.errors import unknown_name
from likemind.service.limits import MOST_BODY_BYTES, MOST_ID_CHARACTERS
from likemind.service.messages import WITHOUT_NUL, Failure
from likemind.service.worker import Worker

Query = TypeVar("Query", bound=BaseModel)
_FAILURES = {
    "4XX": {"model": Failure, "description": "A fault in the request."},
    503: {"model": Failure, "description": "The event store is unavailable."},
}


class Route(APIRoute):
    """Every router's `route_class`. It refuses query parameters that the schema does not list."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        options["responses"] = _FAILURES | (options.get("responses") or {})
        options["max_body_size"] = None if "GET" in options["methods"] else MOST_BODY_BYTES
        options["operation_id"] = options["name"] or endpoint.__name__
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        path, method = self.path_format, min(self.methods or ())

        async def checked(request: Request) -> Response:
            _refuse_unknown(request.app, path, method.lower(), request.scope["query_string"])
            return await handle(request)

        return checked


@lru_cache(maxsize=256)
def _refuse_unknown(app: FastAPI, path: str, method: str, query_string: bytes) -> None:
    listed = app.openapi()["paths"].get(path, {}).get(method, {}).get("parameters", ())
    known = [each["name"] for each in listed if each["in"] == "query"]
    if unknown := [name[:100] for name in QueryParams(query_string) if name not in known]:
        message = str(unknown_name("query parameter", unknown[0], known))
        raise RequestValidationError(
            [{"loc": ["query", unknown[0]], "msg": message, "type": "extra_forbidden"}]
        )


@cache
def query_schema(kind: type[BaseModel]) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its query with `parse_query`."""
    fields = kind.model_json_schema()["properties"]
    return {
        "parameters": [
            {"name": name, "in": "query", "schema": each, "description": each["description"]}
            for name, each in fields.items()
        ]
    }


def parse_query(kind: type[Query], query_string: bytes) -> Query:
    """For the busiest route: FastAPI's reading of a query model takes longer than a list does."""
    given, fields = QueryParams(query_string), {}
    for each in query_schema(kind)["parameters"]:
        if values := given.getlist(each["name"]):
            is_list = each["schema"].get("anyOf", [each["schema"]])[0].get("type") == "array"
            fields[each["name"]] = values if is_list else values[-1]
    return validated(kind, fields, "query")


def validated(kind: type[Query], fields: dict[str, Any], place: str) -> Query:
    """A fault is reported as one in that place of the request."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        faults = [each | {"loc": (place, *each["loc"])} for each in error.errors()]
        raise RequestValidationError(faults) from None


class _AnyText(PathConvertor):
    """An id may hold slashes and line breaks."""

    regex = "(?s:.+)"


register_url_convertor("id", _AnyText())


async def _worker(request: Request) -> Worker:
    worker: Worker = request.app.state.worker
    return worker


ThisWorker = Annotated[Worker, Depends(_worker)]
PathId = Annotated[
    str, Path(max_length=MOST_ID_CHARACTERS, pattern=WITHOUT_NUL, description="Its id.")
]


def as_json(document: Any) -> bytes:
    return to_json(document, inf_nan_mode="null")


def answer(document: Any) -> Response:
    """Without a second pass through the response model, which only documents it."""
    return Response(as_json(document), media_type="application/json")
