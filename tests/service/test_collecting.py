import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import quote

from likemind.service import limits, worker
from likemind.store import database
from likemind.store.store import EventStore
from tests.service.helpers import listed, ok, post, until

VIEW = {"user": "u", "item": "a", "type": "view"}
JSON = {"Content-Type": "application/json"}


def test_an_event_comes_back_as_it_was_posted(serve, store_url):
    api = serve(store=store_url)
    full = VIEW | {"id": "e1", "value": 0.1, "time": "2024-05-01T10:00:00.000001Z"}
    full |= {"basket": "order 7", "session": "s1", "price": 2.5, "context": {"device": "phone"}}
    assert ok(api.post("/events", json=[full, full])) == {"accepted": 1, "duplicates": 1}
    assert ok(api.post("/events", json=[full, VIEW])) == {"accepted": 1, "duplicates": 1}
    assert ok(api.get("/users/u/events"))["events"][0] == full


def test_times_may_be_seconds_and_are_never_in_the_future(serve):
    api = serve()
    for when in (1_700_000_000, "2023-11-14T23:13:20+01:00", "2023-11-14 22:13:20", "9999-01-01"):
        post(api, "u", "a", time=when)
    *same, capped = [each["time"] for each in ok(api.get("/users/u/events"))["events"]]
    assert same == ["2023-11-14T22:13:20Z"] * 3
    assert datetime.fromisoformat(capped) <= datetime.now(UTC)


def test_an_unknown_type_is_named(serve):
    events = [VIEW | {"type": name} for name in ("purchse", "Buy", "return", "purchse")]
    assert ok(serve().post("/events", json=events))["unknown_types"] == ["purchse"]


def test_patch_merges_where_put_replaces(serve, model_file, shop, store_url):
    api = serve(model_file=model_file, store=store_url)
    item, original = shop.items.ids[0], shop.items.attributes.row(0, named=True)
    ok(api.patch(f"/items/{item}", json={"attributes": {"price": 1}}))
    ok(api.put("/users/new", json={"attributes": {"a": 1, "b": 2}}))
    ok(api.patch("/users", json=[{"user": "new", "attributes": {"b": None, "c": 3}}]))
    with EventStore(store_url) as store:
        patched = store.attributes_of("item", item)
        assert (patched["price"], patched["title"]) == (1, original["title"])
        assert store.attributes_of("user", "new") == {"a": 1, "c": 3}
        ok(api.put("/users/new", json={"attributes": {"d": 4}}))
        assert store.attributes_of("user", "new") == {"d": 4}


def test_a_deleted_event_leaves_the_lists_at_once(serve, model_file, shop, store_url):
    api = serve(shop, model_file=model_file, store=store_url)
    before = listed(api, "u1")
    post(api, "u1", before[0], id="wrong/1")
    assert before[0] not in listed(api, "u1")
    assert ok(api.delete("/events/wrong%2F1")) == {"events": 1}
    assert post(api, "u1", before[0], id="wrong/1") == {"accepted": 0, "duplicates": 1}
    assert listed(api, "u1") == before
    # The model was trained on these.
    for event in ok(api.get("/users/u1/events"))["events"]:
        ok(api.delete(f"/events/{event['id']}"))
    assert listed(api, "u1") == listed(api, "nobody")


def test_events_come_in_pages(serve):
    api = serve()
    post(api, "u", *"abcde")
    for order, expected in (("oldest", ["ab", "cd", "e"]), ("newest", ["ed", "cb", "a"])):
        pages, cursor = [], ""
        while cursor is not None:
            page = ok(api.get("/users/u/events", params={"n": 2, "cursor": cursor, "order": order}))
            pages.append("".join(each["item"] for each in page["events"]))
            cursor = page["next"]
        assert pages == expected


def test_any_text_is_an_id(api):
    for user in ("a/b", "a/events", "x' OR 1=1 --", "<b>ü?#%2F", "line\nbreak\n", "007"):
        post(api, user, "sku-1")
        path = quote(user, safe="")
        assert [each["user"] for each in ok(api.get(f"/users/{path}/events"))["events"]] == [user]
        assert listed(api, path) != listed(api, "nobody")
        assert ok(api.delete(f"/users/{path}")) == {"events": 1}


def test_a_bad_event_is_named_and_spoils_its_batch(serve):
    api = serve()
    faults = [
        ("user", None), ("user", ""), ("user", True), ("user", 1.5), ("user", "a\0"),
        ("user", "\ud800"), ("item", "x" * 257), ("type", 7), ("value", "four"),
        ("value", float("nan")), ("value", 1e300), ("time", "yesterday"), ("time", 1e30),
        ("time", "0001-01-01T00:00:00+14:00"), ("context", {"a": {"b": 1}}),
        ("context", {"\ud800": 1}), ("context", dict.fromkeys(map(str, range(17)), "x")),
        ("rating", 5),
    ]  # fmt: skip
    for field, value in faults:
        body = json.dumps([VIEW, VIEW | {field: value}])
        response = api.post("/events", content=body, headers=JSON)
        assert response.status_code == 422, (field, value)
        assert response.json()["detail"][0]["loc"][:3] == ["body", 1, field]
    assert api.post("/events", json=[VIEW | {"type": "rating"}]).status_code == 422
    assert ok(api.get("/users/u/events"))["events"] == []


def test_a_bad_query_is_named(api):
    faults = ["n=0", "n=1001", "n=ten", "where=toys", "where=colour=red", "where=price<=cheap"]
    faults += ["where=price=1&where=price<=2", "context=mood=glad", "cursor=x", "cursor=AAAA"]
    faults += ["offset=-1", "time=soon", "n=101&explain=true"]
    for query in faults:
        response = api.get(f"/users/u1/recommendations?{query}")
        assert response.status_code == 422, query
        assert response.json()["detail"][0]["loc"][:2] == ["query", query.partition("=")[0]]


def test_bad_attributes_are_named(api):
    for value in ({"nested": 1}, [[1]], float("inf"), 10**30, "\ud800"):
        body = json.dumps({"attributes": {"size": value}})
        response = api.put("/items/a", content=body, headers=JSON)
        assert response.json()["detail"][0]["loc"] == ["body", "attributes", "size"]
    for attributes in ({"height": 1}, {"age": "old"}, {"age": [1, "x"]}):
        response = api.post("/recommendations", json={"attributes": attributes})
        assert response.json()["detail"][0]["loc"] == ["body", "attributes"]


def test_a_huge_fault_gets_a_short_answer(api):
    unknown = dict.fromkeys(map(str, range(1000)), 0)
    (fault,) = api.post("/events", json=[VIEW | unknown]).json()["detail"]
    assert (fault["loc"], "user, item" in fault["msg"]) == (["body", 0], True)
    for count in (limits.MOST_IN_A_BATCH, limits.MOST_IN_A_BATCH + 1):
        response = api.post("/recommendations", json={"attributes": {"age": [1] * count}})
        assert (response.status_code, len(response.content) < 2000) == (422, True)


def test_limits_and_malformed_bodies(serve):
    api = serve()
    assert post(api, "u", *["a"] * limits.MOST_IN_A_BATCH)["accepted"] == limits.MOST_IN_A_BATCH
    assert api.post("/events", json=[VIEW] * (limits.MOST_IN_A_BATCH + 1)).status_code == 422
    huge = b" " * (limits.MOST_BODY_BYTES + 1)
    for content in (huge, iter([huge])):
        assert api.post("/events", content=content, headers=JSON).status_code == 413
    for content in (b"", b"[{", b"\xff", b"[" * 100_000, b"{}", rb'[{"\ud800": 1}]'):
        assert api.post("/events", content=content, headers=JSON).is_client_error
    assert "Content-Type" in api.post("/events", content=json.dumps([VIEW])).json()["detail"]


def test_lists_go_on_while_postgres_is_down(serve, model_file, postgres):
    api = serve(model_file=model_file, store=postgres.new_database())
    post(api, "u1", listed(api, "u1")[0])
    ok(api.delete("/users/u2"))
    before = listed(api, "u1")
    with postgres.crashed():
        refused = api.post("/events", json=[VIEW])
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert api.put("/items/a", json={"in_stock": False}).status_code == 503
        assert listed(api, "u1") == before
        assert listed(api, "u2") == listed(api, "nobody") != listed(api, "u3")
        assert ok(api.get("/ready"))["status"] == "degraded"
        assert ok(api.get("/status"))["events"] is None
    post(api, "u1", before[0])
    assert before[0] not in listed(api, "u1")
    assert ok(api.get("/ready"))["status"] == "ready"


def test_lists_go_on_while_postgres_hangs(serve, model_file, postgres, monkeypatch):
    api = serve(model_file=model_file, store=(url := postgres.new_database()))
    monkeypatch.setattr(worker, "_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(worker, "_STORE_SECONDS", 1)
    with EventStore(url) as store, store.database.writing() as connection:
        connection.exec_driver_sql("LOCK TABLE likemind_state")
        assert len(listed(api, "u1")) == len(listed(api, "u2")) == 10
        assert ok(api.get("/ready"))["status"] == "degraded"
        assert api.post("/events", json=[VIEW]).status_code == 503
    until(lambda: ok(api.get("/ready"))["status"] == "ready")


def test_lists_go_on_while_sqlite_is_locked(serve, model_file, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.2)
    api = serve(model_file=model_file)
    other = sqlite3.connect(tmp_path / "store.db")
    other.execute("BEGIN EXCLUSIVE")
    assert api.post("/events", json=[VIEW]).status_code == 503
    assert len(listed(api, "u1")) == 10
    other.close()
    assert post(api, "u", "a")["accepted"] == 1


def test_lists_go_on_while_every_thread_waits_to_write(serve, model_file, store_url):
    api = serve(model_file=model_file, store=store_url)
    with EventStore(store_url) as store, ThreadPoolExecutor(40) as pool:
        top = listed(api, "u1")[0]
        post(api, "u1", top)
        with store.database.writing():
            writes = [pool.submit(api.put, f"/items/{n}", json={}) for n in range(40)]
            time.sleep(0.3)
            assert top not in listed(api, "u1")
            assert len(listed(api, "u2")) == 10
            assert not any(each.done() for each in writes)


def test_metrics_and_status_count_what_happened(api):
    post(api, "u", "a", "b", time="2024-05-01T10:30:00Z")
    post(api, "v", "a", type="view", time="2024-05-01T09:30:00Z")
    listed(api, "u1")
    api.get("/no/such/route")
    text = api.get("/metrics").text
    assert "likemind_events_total 3.0" in text
    assert '_count{route="GET /users/{user}/recommendations",status="200"} 1.0' in text
    assert '_count{route="other",status="404"} 1.0' in text
    status = ok(api.get("/status"))
    counts = {kind: each[-2:] for kind, each in status["events"]["counts"].items()}
    assert counts == {"purchase": [0, 2], "view": [1, 0]}
    assert status["latency"][0]["route"] == "POST /events"
    assert 0 < status["latency"][0]["median_ms"] <= status["latency"][0]["p99_ms"]
    ok(api.delete("/users/u"))
    assert ok(api.get("/status"))["events"]["total"] == 1
