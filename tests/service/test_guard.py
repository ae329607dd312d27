import re
import socket

import pytest

from likemind import LikemindError
from likemind.service.config import Config
from tests.service.helpers import ok

ADMIN, CLIENT = "admin-token-for-tests", "client-token-for-tests"
SHOP = "https://shop.example"
EVENTS = [{"user": "u", "item": "a", "type": "view"}]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_another_address_needs_a_token(host):
    with pytest.raises(LikemindError, match="LIKEMIND_ADMIN_TOKEN"):
        Config("store.db", host=host)
    assert Config("store.db", host=host, admin_token=ADMIN).host == host


def test_the_command_refuses_before_it_opens_anything(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("a socket was bound"))
    monkeypatch.delenv("LIKEMIND_ADMIN_TOKEN", raising=False)
    result = cli("serve", "--host", "192.0.2.1")
    assert (result.returncode, "token" in result.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "settings",
    [
        {"admin_token": ""},
        {"admin_token": "short"},
        {"client_token": CLIENT},
        {"admin_token": ADMIN, "client_token": ADMIN},
        {"signing_key": "too-short-for-hs256"},
        {"admin_token": ADMIN * 2, "signing_key": ADMIN * 2},
        {"origins": ("*",)},
        {"workers": 0},
    ],
)
def test_unsafe_settings_are_refused(settings):
    with pytest.raises(LikemindError):
        Config("store.db", **settings)


def test_each_route_takes_only_its_tokens(serve):
    api = serve(admin_token=ADMIN, client_token=CLIENT)
    own = ok(api.post("/users/u/token", headers=bearer(CLIENT)))["token"]
    allowed = {token: set() for token in (None, "wrong" * 5, own, CLIENT, ADMIN)}
    paths = ok(api.get("/openapi.json"))["paths"]
    routes = [f"{method.upper()} {path}" for path in paths for method in paths[path]]
    for route in routes:
        method, path = re.sub(r"{\w+}", "u", route).split()
        for token, reached in allowed.items():
            if (route, token) == ("POST /retrain", ADMIN):
                reached.add(route)  # it would start a process
                continue
            response = api.request(method, path, headers=token and bearer(token))
            if response.status_code not in (401, 403):
                reached.add(route)
    assert allowed[None] == allowed["wrong" * 5] == {"GET /health", "GET /ready"}
    assert allowed[CLIENT] - allowed[None] == {
        "POST /events",
        "POST /recommendations",
        "POST /predictions",
        "POST /users/{user}/merge",
        "POST /users/{user}/token",
        "GET /users/{user}/recommendations",
        "GET /items/{item}/similar",
    }
    assert allowed[own] - allowed[None] == {"POST /me/events", "POST /me/recommendations"}
    assert allowed[ADMIN] == {route for route in routes if " /me/" not in route}
    for path in ("/users/u/events?/recommendations", "/users/u%2Frecommendations/events"):
        assert api.get(path, headers=bearer(CLIENT)).status_code == 403


def test_a_rebound_name_is_refused_without_a_token(serve):
    api = serve()
    for host in ("localhost", "LOCALHOST:80", "127.0.0.1:1", "[::1]:8000"):
        ok(api.get("/health", headers={"Host": host}))
    for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80"):
        headers = {"Host": host, "Origin": f"http://{host}"}
        assert api.get("/users/u/recommendations", headers=headers).status_code == 403
    proxied = serve(admin_token=ADMIN)
    ok(proxied.get("/status", headers={"Host": "shop.example"} | bearer(ADMIN)))


def test_a_foreign_page_is_refused(serve):
    api = serve()
    for origin in ("https://evil.example", "null", "http://127.0.0.1:1"):
        assert api.post("/events", json=EVENTS, headers={"Origin": origin}).status_code == 403
        assert api.post("/retrain", headers={"Origin": origin}).status_code == 403
    assert api.get("/users/u/events", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert ok(api.get("/users/u/events"))["events"] == []
    ok(api.post("/events", json=EVENTS, headers={"Origin": str(api.base_url).rstrip("/")}))


def test_an_invited_site_gets_only_a_user_tokens_routes(serve):
    api = serve(admin_token=ADMIN, client_token=CLIENT, origins=(SHOP,))
    page, own = {"Origin": SHOP}, ok(api.post("/users/u/token", headers=bearer(CLIENT)))["token"]

    def preflight(method, path):
        return api.options(path, headers=page | {"Access-Control-Request-Method": method})

    assert preflight("POST", "/me/events").status_code == 204
    assert preflight("DELETE", "/users/u").status_code == 403
    posted = api.post("/me/events", json=[], headers=page | bearer(own))
    assert (posted.status_code, posted.headers["Access-Control-Allow-Origin"]) == (200, SHOP)
    assert api.post("/me/events", json=[], headers=page).status_code == 401
    for token in (CLIENT, ADMIN, own):
        assert api.post("/events", json=EVENTS, headers=page | bearer(token)).status_code == 403
        assert api.get("/users/u/recommendations", headers=page | bearer(token)).status_code == 403
    assert api.get("/status", headers=page | bearer(ADMIN)).status_code == 403
    behind_the_shops_proxy = {"Sec-Fetch-Site": "same-origin"} | bearer(CLIENT)
    assert api.get("/users/u/recommendations", headers=behind_the_shops_proxy).status_code == 403
    assert serve(origins=(SHOP,)).get("/users/u/recommendations", headers=page).status_code == 403
