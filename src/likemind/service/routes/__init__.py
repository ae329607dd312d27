"""The routes, by topic, and what they share."""

from typing import Annotated, Any

from fastapi import Depends, Path, Request, Response
from pydantic_core import to_json
from starlette.convertors import PathConvertor, register_url_convertor

from likemind.service.limits import MOST_ID_CHARACTERS
from likemind.service.messages import WITHOUT_NUL
from likemind.service.worker import Worker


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
