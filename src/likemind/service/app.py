"""One worker's ASGI application."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp, Lifespan

from likemind import __version__
from likemind.service.config import Config
from likemind.service.errors import handle_errors
from likemind.service.guard import Guard, role_for
from likemind.service.online import routes as online
from likemind.service.routes import (
    browsing,
    collecting,
    explaining,
    operating,
    pages,
    placements,
    recommending,
    storefront,
)
from likemind.service.worker import Worker


def create_app(config: Config, greeting: str = "") -> ASGIApp:
    worker = Worker(config)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with worker.running():
            if greeting:
                print(greeting, file=sys.stderr, flush=True)
            yield

    api = _api(lifespan)
    api.state.worker = worker
    api.openapi()  # built now, so that no request waits for it
    return Guard(api, config, worker.metrics)


def openapi_schema() -> dict[str, Any]:
    """What `/openapi.json` gives, without a store or a model."""
    return _api(None).openapi()


def _api(lifespan: Lifespan[FastAPI] | None) -> FastAPI:
    api = _Api(
        title="likemind",
        summary="Collect events and serve recommendations.",
        version=__version__,
        lifespan=lifespan,
        openapi_url=None,  # served by `pages`: FastAPI's own pages load scripts from the internet
        servers=[{"url": "."}],  # so that the API page works behind a proxy's path prefix
        # The guard has metrics.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redirect_slashes=False,
    )
    handle_errors(api)
    for topic in (
        recommending,
        online,
        placements,
        collecting,
        browsing,
        explaining,
        operating,
        pages,
        storefront,
    ):
        api.router.routes += topic.router.routes  # `include_router` adds layers to each request
    return api


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """With the token that the guard asks of each route."""
        schema = super().openapi()
        bearer = {"type": "http", "scheme": "bearer"}
        schema["components"]["securitySchemes"] = dict.fromkeys(("admin", "client", "user"), bearer)
        accepted = {
            "anyone": [],
            "user": ["user"],
            "client": ["client", "admin"],
            "admin": ["admin"],
        }
        for path, operations in schema["paths"].items():
            for method, operation in operations.items():
                tokens = accepted[role_for(method.upper(), path)]
                operation["security"] = [{token: []} for token in tokens]
        return schema
