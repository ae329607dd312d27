"""The pages. They are the same for everyone: their scripts fetch the data from the API."""

import base64
import hashlib
import re
from functools import cache

from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse

from likemind.report.page import render
from likemind.service.routes import ThisWorker

router = APIRouter(include_in_schema=False)
_POLICY = (
    "default-src 'none'; script-src {script}; style-src {style}; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


@router.get("/")
def dashboard(worker: ThisWorker) -> HTMLResponse:
    return _page("dashboard", worker.config.storefront)


@router.get("/explorer")
def explorer(worker: ThisWorker) -> HTMLResponse:
    return _page("explorer", worker.config.storefront)


@router.get("/docs")
def docs(worker: ThisWorker) -> HTMLResponse:
    return _page("docs", worker.config.storefront)


@router.get("/shop")
def shop(worker: ThisWorker) -> HTMLResponse:
    if not worker.config.storefront:
        raise HTTPException(404, "The storefront comes with `likemind serve demo`.")
    return _page("shop", True)


def _page(name: str, storefront: bool) -> HTMLResponse:
    html, policy = _rendered(name, storefront)
    return HTMLResponse(html, headers={"Content-Security-Policy": policy})


@cache
def _rendered(name: str, storefront: bool) -> tuple[str, str]:
    """A page, and a policy under which no script or style runs but its own."""
    html = render(f"{name}.html", "likemind.service", page=name, storefront=storefront)

    def hashes(tag: str) -> str:
        blocks = re.findall(f"<{tag}>(.*?)</{tag}>", html, re.DOTALL)
        digests = (base64.b64encode(hashlib.sha256(each.encode()).digest()) for each in blocks)
        return " ".join(f"'sha256-{digest.decode()}'" for digest in digests)

    return html, _POLICY.format(script=hashes("script"), style=hashes("style"))
