"""The pages. They are the same for everyone: their scripts fetch the data from the API."""

import base64
import hashlib
import re
from importlib.resources import files
from typing import Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse

from likemind.report.page import render
from likemind.service.routes import Route, ThisWorker

router = APIRouter(include_in_schema=False, route_class=Route)
_POLICY = (
    "default-src 'none'; script-src 'self' {script}; style-src 'self' {style}; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


@router.get("/")
@router.get("/explorer")
@router.get("/docs")
def page(worker: ThisWorker, request: Request) -> HTMLResponse:
    name = request.scope["route"].path[1:] or "dashboard"
    return html_page(name, storefront=worker.config.storefront, root="")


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


def html_page(name: str, **values: Any) -> HTMLResponse:
    """A page, with a policy under which no script or style runs but its own."""
    html = render(f"{name}.html", "likemind.service", page=name, **values)

    def hashes(tag: str) -> str:
        blocks = re.findall(f"<{tag}>(.*?)</{tag}>", html, re.DOTALL)
        digests = (base64.b64encode(hashlib.sha256(each.encode()).digest()) for each in blocks)
        return " ".join(f"'sha256-{digest.decode()}'" for digest in digests)

    policy = _POLICY.format(script=hashes("script"), style=hashes("style"))
    return HTMLResponse(html, headers={"Content-Security-Policy": policy})
