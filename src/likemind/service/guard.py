"""What every request passes first: who may ask for what, and from where."""

import hmac
import re
import time
from functools import lru_cache
from typing import Literal

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from likemind.service.config import Config, is_loopback
from likemind.service.errors import failure
from likemind.service.metrics import Metrics

Role = Literal["anyone", "client", "admin"]
# The pages hold no data: their scripts ask for it with a token. All else is the admin's.
_ROLES = re.compile(
    r"(?P<anyone>GET /(|health|ready|explorer|shop|docs|openapi\.json|swagger-ui[\w.-]+))"
    r"|(?P<client>POST /(events|recommendations|predictions)"
    r"|GET /users/.+/recommendations|GET /items/.+/similar)",
    re.DOTALL,
)
_HOST = re.compile(rb"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")
_ALWAYS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Max-Age": "7200",
}


def role_for(method: str, path: str) -> Role:
    match = _ROLES.fullmatch(f"{'GET' if method == 'HEAD' else method} {path}")
    return "admin" if match is None else "anyone" if match["anyone"] else "client"


class Guard:
    def __init__(self, app: ASGIApp, config: Config, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self._origins = {origin.encode() for origin in config.origins}
        self._admin = config.admin_token and config.admin_token.encode()
        self._client = (config.client_token or config.admin_token or "").encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, headers = time.perf_counter(), 500, dict(scope["headers"])
        method = scope["method"]
        if is_preflight := method == "OPTIONS" and b"origin" in headers:
            method = headers.get(b"access-control-request-method", b"").decode("latin-1")
        role, added = role_for(method, scope["path"]), _ALWAYS
        if invited := headers.get(b"origin") in self._origins and role != "admin":
            added = [*added, (b"access-control-allow-origin", headers[b"origin"])]

        async def send_on(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *added]
            await send(message)

        answer = self._wrong_place(headers, role, invited)
        if answer is None and is_preflight and invited:
            answer = Response(status_code=204, headers=_PREFLIGHT)
        try:
            await (answer or self._wrong_token(headers, role) or self._app)(scope, receive, send_on)
        finally:
            route = scope.get("route")
            name = f"{method} {route.path_format}" if route and method in route.methods else "other"
            self._metrics.record(name, status, time.perf_counter() - started)

    def _wrong_place(
        self, headers: dict[bytes, bytes], role: Role, invited: bool
    ) -> Response | None:
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        # A foreign page can point its own name at this machine, but it cannot know a token.
        if not self._admin and not _names_this_machine(host):
            return failure(403, "Host: without a token, only localhost is served.")
        if origin is None:
            from_afar = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
            foreign = from_afar and role != "anyone"
        else:
            foreign = not invited and origin.partition(b"://")[2] != host
        return failure(403, "Origin: that site may not use this route.") if foreign else None

    def _wrong_token(self, headers: dict[bytes, bytes], role: Role) -> Response | None:
        if not self._admin or role == "anyone":
            return None
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer":
            if hmac.compare_digest(token, self._admin):
                return None
            if hmac.compare_digest(token, self._client):
                needs_admin = "Authorization: this route needs the admin token."
                return None if role == "client" else failure(403, needs_admin)
        needs_token = "Authorization: send a valid token, as `Bearer TOKEN`."
        return failure(401, needs_token, {"WWW-Authenticate": "Bearer"})


@lru_cache(maxsize=32)
def _names_this_machine(host: bytes) -> bool:
    match = _HOST.fullmatch(host.lower())
    return match is not None and is_loopback((match["v6"] or match["name"]).decode("latin-1"))
