"""What every request passes first: who may ask for what, and from where."""

import hmac
import re
import time
from functools import lru_cache
from typing import Literal, cast

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from likemind._core.errors import LikemindError
from likemind.service.config import Config, is_loopback
from likemind.service.errors import failure
from likemind.service.metrics import Metrics
from likemind.service.tokens import user_of

Role = Literal["anyone", "user", "client", "admin"]
# The pages hold no data: their scripts ask for it with a token. The storefront exists only with
# generated data. All else is the admin's.
_ROLES = re.compile(
    r"(?P<anyone>GET /(|health|ready|explorer|docs|openapi\.json|swagger-ui[\w.-]+|likemind\.js)"
    r"|(GET|POST) /shop(/\w+)?)"
    r"|(?P<user>POST /me/(events|recommendations))"
    r"|(?P<client>POST /(events|recommendations|predictions|users/.+/(merge|token))"
    r"|GET /users/.+/recommendations|GET /items/.+/similar)",
    re.DOTALL,
)
_HOST = re.compile(rb"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")
_ALWAYS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]
_FOR_SCRIPT = [_ALWAYS[0], (b"cache-control", b"max-age=3600")]
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_NOT_IN_A_PAGE = (
    "Authorization: a shop's page needs a user token, for POST /me/recommendations and "
    "POST /me/events. The client token belongs on the shop's server."
)
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Max-Age": "7200",
}


def role_for(method: str, path: str) -> Role:
    match = _ROLES.fullmatch(f"{'GET' if method == 'HEAD' else method} {path}")
    return "admin" if match is None else cast(Role, match.lastgroup)


class Guard:
    def __init__(self, app: ASGIApp, config: Config, metrics: Metrics) -> None:
        self._app, self._metrics, self._key = app, metrics, config.key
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
        role = role_for(method, scope["path"])
        added = _FOR_SCRIPT if scope["path"] == "/likemind.js" else _ALWAYS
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
            answer = answer or self._wrong_token(scope, headers, role)
            await (answer or self._app)(scope, receive, send_on)
        finally:
            route = scope.get("route")
            name = f"{method} {route.path_format}" if route and method in route.methods else "other"
            self._metrics.record(name, status, time.perf_counter() - started)

    def _wrong_place(
        self, headers: dict[bytes, bytes], role: Role, invited: bool
    ) -> Response | None:
        # A foreign page can point its own name at this machine, but it cannot know a token.
        if not self._admin and not _names_this_machine(headers.get(b"host", b"")):
            return failure(403, "Host: without a token, only localhost is served.")
        if b"origin" not in headers:
            from_afar = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
            foreign = from_afar and role != "anyone"
        else:
            foreign = not invited and _is_another_site(headers)
        return failure(403, "Origin: that site may not use this route.") if foreign else None

    def _wrong_token(
        self, scope: Scope, headers: dict[bytes, bytes], role: Role
    ) -> Response | None:
        if role == "anyone":
            return None
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        token = token if scheme.lower() == b"bearer" else b""
        if role == "user":
            try:
                scope["user"] = user_of(token, self._key)
            except LikemindError as error:
                return failure(401, f"Authorization: send a valid user token. {error}", _CHALLENGE)
            return None
        if b"origin" in headers and _is_another_site(headers):
            return failure(403, _NOT_IN_A_PAGE)
        if not self._admin or hmac.compare_digest(token, self._admin):
            return None
        if not hmac.compare_digest(token, self._client):
            return failure(401, "Authorization: send a valid token, as `Bearer TOKEN`.", _CHALLENGE)
        if role == "admin":
            return failure(403, "Authorization: this route needs the admin token.")
        # Browsers add these, and no page can remove them.
        in_a_page = b"origin" in headers or b"sec-fetch-site" in headers
        return failure(403, _NOT_IN_A_PAGE) if in_a_page else None


def _is_another_site(headers: dict[bytes, bytes]) -> bool:
    return headers[b"origin"].partition(b"://")[2] != headers.get(b"host")


@lru_cache(maxsize=32)
def _names_this_machine(host: bytes) -> bool:
    match = _HOST.fullmatch(host.lower())
    return match is not None and is_loopback((match["v6"] or match["name"]).decode("latin-1"))
