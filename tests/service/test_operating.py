import signal
import time

import psutil
import pytest

from likemind.store.schema import Event
from likemind.store.store import EventStore
from tests.service.helpers import listed, ok, post, until


def test_every_route_refuses_an_unknown_query_parameter(api):
    paths = ok(api.get("/openapi.json"))["paths"] | {"/": ["get"], "/openapi.json": ["get"]}
    as_user = {"Authorization": f"Bearer {ok(api.post('/users/u1/token'))['token']}"}
    for path, methods in paths.items():
        for method in methods:
            url = path.replace("{", "").replace("}", "") + "?colour=1"
            response = api.request(method, url, headers=as_user if "/me/" in path else {})
            assert response.status_code == 422, path
            assert response.json()["detail"][0]["loc"] == ["query", "colour"]
    assert "Did you mean 'repeats'?" in api.get("/users/u1/recommendations?repeat=false").text
    assert len(api.get("/health?" + "x" * 5000).text) < 500
    assert listed(api, "u1", where=["category=toys", "price<=500"], context="device=phone")


def test_lists_served_counts_exactly_the_lists_served(api):
    listed(api, "u1")
    listed(api, "nobody")
    ok(api.post("/recommendations", json={"history": ["sku-1"]}))
    ok(api.get("/items/sku-1/similar"))
    for query in ("n=0", "repeat=1", "where=colour=red"):
        assert api.get(f"/users/u1/recommendations?{query}").status_code == 422
    assert ok(api.get("/status"))["lists_served"] == 4


def test_the_status_names_unknown_event_types_and_charts_no_future(serve, model_file, tmp_path):
    api = serve(model_file=model_file)
    for name in ("purchse", "purchse", "Add to cart", "impression", "dislike"):
        post(api, "u1", "sku-1", type=name)
    with EventStore(f"{tmp_path}/store.db") as store:
        store.append([[Event("stray", "u1", "sku-1", "view", time=7 * 10**15)]])
    events = ok(api.get("/status"))["events"]
    assert (events["total"], events["unknown_types"]) == (6, {"purchse": 2})
    assert sum(map(sum, events["counts"].values())) == 5


def test_readiness_tells_when_a_frozen_writer_stops_all_writes(
    serve, model_file, store_url, monkeypatch
):
    monkeypatch.setattr("likemind.store.sqlite.LOCK_WAIT_SECONDS", 1)
    api = serve(model_file=model_file, store=store_url)
    with EventStore(store_url) as other, other.database.writing():
        until(lambda: ok(api.get("/ready"))["status"] == "degraded")  # though nothing was posted
        assert listed(api, "u1")
        assert "likemind_store_up 0.0" in api.get("/metrics").text
    until(lambda: ok(api.get("/ready"))["status"] == "ready")
    assert "likemind_store_up 1.0" in api.get("/metrics").text


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux's limits")
def test_readiness_tells_when_the_disk_is_full(command, model_file):
    process, api = command(model_file, "--no-retrain")
    unlimited = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (100_000, unlimited[1]))
    events = [{"user": "u", "item": f"item-{n}", "type": "view"} for n in range(100)]
    until(lambda: api.post("/events", json=events).status_code == 503)
    for _ in range(10):  # over several of the service's own trial writes
        assert ok(api.get("/ready")) == {"status": "degraded", "store": False, "model": True}
        time.sleep(0.4)
    process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
    until(lambda: ok(api.get("/ready"))["status"] == "ready")


def test_a_misspelt_store_is_refused(cli, monkeypatch, tmp_path, model_file):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: pytest.fail("it started"))
    result = cli("serve", model_file, "--store", "shpo.db", "--port", 0)
    assert (result.returncode, "no store at shpo.db" in result.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("option", [(), ("-m",), ("--model-folder",), ("--host",), ("--store",)])
def test_serve_prints_no_password(cli, monkeypatch, tmp_path, option):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: pytest.fail("it started"))
    # With --store, the scheme is refused before anything is connected to.
    result = cli("serve", *option, "postgress://u:se/cr@et@localhost/shop", "--port", 0)
    assert result.returncode == 1
    assert not any(part in result.stdout + result.stderr for part in ("se/cr", "@et"))
    assert list(tmp_path.iterdir()) == []
