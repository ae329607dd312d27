"""Errors as responses. Each has a `detail`, and one for a bad request says where the fault is."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from likemind._core.errors import LikemindError
from likemind.store.database import StoreUnavailable

_MOST_FAULTS = 20
_LONGEST_PLACE = 100
_LONGEST_MESSAGE = 1000


class BadField(LikemindError):
    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place


@contextmanager
def blaming(*place: str | int) -> Iterator[None]:
    """Report the block's LikemindError as a fault in this field."""
    try:
        yield
    except LikemindError as error:
        raise BadField(str(error), *place) from None


def failure(status: int, detail: Any, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        # The input is not sent back: it may be huge, or hold what JSON cannot.
        faults = [
            {
                "loc": [_short(step) for step in fault["loc"]],
                "msg": fault["msg"].removeprefix("Value error, "),
                "type": fault["type"],
            }
            for fault in error.errors()[:_MOST_FAULTS]
        ]
        if isinstance(error.body, bytes) and "json" not in request.headers.get("content-type", ""):
            return failure(415, "Send JSON, with the header Content-Type: application/json.")
        return failure(422, faults)

    @app.exception_handler(BadField)
    async def bad_field(request: Request, error: BadField) -> Response:
        place = ["query" if request.method == "GET" else "body", *error.place]
        message = str(error)[:_LONGEST_MESSAGE]  # it may quote the input
        return failure(422, [{"loc": place, "msg": message, "type": "value_error"}])

    @app.exception_handler(StoreUnavailable)
    async def unavailable(_request: Request, _error: StoreUnavailable) -> Response:
        return failure(503, "The event store is unavailable. Try again.", {"Retry-After": "1"})


def _short(step: str | int) -> str | int:
    return step[:_LONGEST_PLACE] if isinstance(step, str) else step
