"""The pages. They are the same for everyone: their scripts fetch the data from the API."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import Literal

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse

from likemind.report.page import render
from likemind.service.routes import Route, ThisWorker

router = APIRouter(include_in_schema=False, route_class=Route)
_POLICY = (
    "default-src 'none'; script-src 'self' {script}; style-src 'self' {style}; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


@router.get("/")
@router.get("/explorer")
@router.get("/docs")
@router.get("/shop")
def page(worker: ThisWorker, request: Request) -> HTMLResponse:
    name = request.scope["route"].path[1:] or "dashboard"
    if name == "shop" and not worker.config.storefront:
        raise HTTPException(404, "The storefront comes with `likemind serve demo`.")
    html, policy = _rendered(name, worker.config.storefront)
    return HTMLResponse(html, headers={"Content-Security-Policy": policy})


@router.get("/openapi.json")
def openapi(request: Request) -> JSONResponse:
    return JSONResponse(request.app.openapi())


@router.get("/likemind.js")
def browser_script() -> FileResponse:
    path = files("likemind.service") / "templates" / "likemind.js"
    return FileResponse(str(path), media_type="text/javascript")


@router.get("/swagger-ui{ending}")
def swagger_ui(ending: Literal[".css", "-bundle.js"]) -> FileResponse:
    return FileResponse(str(files("fastapi_swagger") / "resources" / f"swagger-ui{ending}"))


@cache
def _rendered(name: str, storefront: bool) -> tuple[str, str]:
    """A page, and a policy under which no script or style runs but its own."""
    html = render(f"{name}.html", "likemind.service", page=name, storefront=storefront)

    def hashes(tag: str) -> str:
        blocks = re.findall(f"<{tag}>(.*?)</{tag}>", html, re.DOTALL)
        digests = (base64.b64encode(hashlib.sha256(each.encode()).digest()) for each in blocks)
        return " ".join(f"'sha256-{digest.decode()}'" for digest in digests)

    return html, _POLICY.format(script=hashes("script"), style=hashes("style"))
