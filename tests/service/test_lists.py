import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import polars as pl
import pytest

import likemind as lm
from likemind.models.conformance import sample_tables
from likemind.service import deployment
from likemind.store.feed import Feed
from likemind.store.schema import Event
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore
from likemind.zoo import BUILT_IN
from tests.service.helpers import entries, listed, ok, post

LATER = datetime(2025, 1, 1, tzinfo=UTC)


def assert_same(items, frame):
    assert [tuple(each.values()) for each in items] == frame.select(
        "item", "score", "source"
    ).rows()


@pytest.fixture(scope="module")
def rated():
    rows, users, items = sample_tables()
    return lm.Dataset(rows.head(1500), users, items, context=["companion"], scale=(1, 5))


@pytest.mark.parametrize("name", BUILT_IN)
def test_answers_equal_those_of_the_python_api(serve, rated, tmp_path, name):
    model = lm.model({"sasrec": "sasrec:epochs=1"}.get(name, name)).fit(rated)
    model.save(tmp_path / "some.model")
    api = serve(rated, model_file=tmp_path / "some.model")
    for user in ("u0", "u1", "u77", "u599", "nobody"):
        assert_same(entries(api, user), model.recommend([user]))
    asked = {"where": "category=kind 1", "context": "companion=family", "repeats": True, "n": 7}
    options = {"where": {"category": "kind 1"}, "context": {"companion": "family"}, "repeats": True}
    assert_same(entries(api, "u2", **asked), model.recommend(["u2"], 7, **options))
    stranger = {"history": {"i0": 5, "i3": 4, "i1": 1}, "attributes": {"age": 30}}
    assert_same(
        ok(api.post("/recommendations", json=stranger))["items"], model.recommend(**stranger)
    )
    assert_same(ok(api.get("/items/i3/similar"))["items"], model.similar("i3"))

    post(api, "u1", "i3", "i6", type="rating", value=5, time=LATER.isoformat())
    newer = pl.DataFrame({"item": ["i3", "i6"], "rating": 5, "time": LATER})
    assert_same(entries(api, "u1"), model.recommend(["u1"], history=newer))

    pairs = [{"user": user, "item": item} for user in ("u0", "u4", "who") for item in ("i2", "?")]
    predicted = pl.DataFrame(ok(api.post("/predictions", json=pairs))["predictions"])
    expected = model.predict_frame(predicted["user"], predicted["item"])
    assert predicted.select("rating", "source").rows() == expected.rows()


def test_concurrent_requests_each_get_their_own_list(api):
    for user in ("u3", "u4", "new"):
        post(api, user, f"sku-{len(user)}", "sku-9")
    wishes = [{"n": 3}, {"n": 12}, {"where": "category=toys"}, {"where": "no such=thing"}]
    asked = [(user, wish) for user in ("u1", "u2", "u3", "u4", "new", "who") for wish in wishes]

    def ask(request):
        return api.get(f"/users/{request[0]}/recommendations", params=request[1]).json() | {
            "list_id": None
        }

    with ThreadPoolExecutor(24) as pool:
        assert list(pool.map(ask, asked * 4)) == list(map(ask, asked)) * 4


def test_a_fault_in_one_anonymous_request_spoils_no_other(api):
    bodies = [{"history": [f"sku-{n}"]} for n in range(1, 5)]
    bodies += [{"attributes": {"age": "old"}}, {"attributes": {"age": 30}}, {}]

    def ask(body):
        return api.post("/recommendations", json=body).json() | {"list_id": None}

    alone = list(map(ask, bodies))
    assert ["items" in each for each in alone] == [True] * 4 + [False, True, True]
    with ThreadPoolExecutor(14) as pool:
        assert list(pool.map(ask, bodies * 4)) == alone * 4


def test_an_empty_store_serves_empty_lists(serve):
    api = serve()
    assert listed(api, "u1") == []
    assert ok(api.post("/recommendations", json={"history": ["a"]}))["items"] == []
    assert ok(api.get("/items/a/similar"))["items"] == []
    assert ok(api.get("/ready")) == {"status": "ready", "store": True, "model": False}
    assert api.post("/predictions", json=[]).status_code == 409


def test_an_event_changes_the_very_next_list_of_every_worker(serve, model_file, store_url):
    first, second = (serve(model_file=model_file, store=store_url) for _ in range(2))
    for _ in range(5):
        top = listed(second, "u1")[0]
        post(first, "u1", top)
        assert top not in listed(second, "u1")
    assert entries(second, "guest")[0]["source"] == "popular"
    post(first, "guest", "sku-1", type="Add to cart")
    assert entries(second, "guest")[0]["source"] == "model"


def test_events_that_the_model_trained_on_do_not_count_twice(
    serve, shop, model, model_file, tmp_path
):
    api = serve(model_file=model_file)
    with EventStore(f"{tmp_path}/store.db") as store:
        store.add(Snapshot.of(shop))
    for user in shop.users.ids[:20]:
        assert_same(entries(api, user), model.recommend([user]))


def test_events_that_the_model_lacks_count_from_the_start(serve, shop, model, model_file, tmp_path):
    top = model.recommend(["u1"])["item"][0]
    with EventStore(f"{tmp_path}/store.db") as store:
        store.add(Snapshot.of(shop))
        store.append([[Event("later", "u1", top, "view", time=2 * 10**15)]])
        assert store.snapshot().covered_by(shop) == store.position() - 1
    assert top not in listed(serve(model_file=model_file), "u1")


def test_a_worker_that_forgot_a_user_reads_them_again(api, monkeypatch):
    monkeypatch.setattr(deployment, "_MOST_CACHED_USERS", 2)
    reads, updates = [], Feed.updates
    monkeypatch.setattr(Feed, "updates", lambda *given: reads.extend(given[1]) or updates(*given))
    post(api, "a", "sku-1")
    first, again, *_, last = (listed(api, user) for user in "aabca")
    assert first == again == last != listed(api, "c")
    assert reads == list("abca")


def test_the_latest_rating_counts(serve, rated):
    api = serve(rated, spec="bias")
    for user, values in (("changed", [5, 5, 1]), ("direct", [1])):
        events = [{"user": user, "item": "i1", "type": "rating", "value": each} for each in values]
        ok(api.post("/events", json=events))
    pairs = [{"user": user, "item": "i2"} for user in ("changed", "direct", "who")]
    changed, direct, unknown = ok(api.post("/predictions", json=pairs))["predictions"]
    assert changed["rating"] == direct["rating"] < unknown["rating"]
    outside = api.post("/events", json=[{"user": "u", "item": "i1", "type": "rating", "value": 6}])
    assert outside.json()["detail"][0]["loc"] == ["body", 0, "value"]


def test_new_attributes_of_a_user_count_at_once(serve, rated):
    api = serve(rated, spec="demographic")
    ok(api.put("/users/guest", json={"attributes": {"region": "region 1", "age": "?", "pet": 1}}))
    expected = lm.model("demographic").fit(rated).recommend(attributes={"region": "region 1"})
    assert_same(entries(api, "guest"), expected)


def test_a_deleted_user_is_a_stranger_on_every_route(serve, shop, model_file, store_url):
    rater = shop.users.ids[int(shop.ratings.lengths().argmax())]
    first = serve(shop, model_file=model_file, store=store_url)
    second = serve(model_file=model_file, store=store_url)

    def known_of(api, user):
        routes = ("recommendations?explain=true", "events", "profile")
        answers = [
            ok(api.get(f"/users/{user}/{route}")) | {"user": None, "list_id": None}
            for route in routes
        ]
        predicted = ok(api.post("/predictions", json=[{"user": user, "item": "sku-1"}]))
        return [*answers, predicted["predictions"][0]["rating"]]

    nothing = known_of(second, "nobody")
    assert all(a != b for a, b in zip(known_of(second, rater), nothing, strict=True))
    assert ok(first.delete(f"/users/{rater}"))["events"] > 0
    assert known_of(second, rater) == nothing
    assert known_of(serve(model_file=model_file, store=store_url), rater) == nothing
    for user in (rater, "nobody"):
        post(first, user, "sku-5")
    assert entries(second, rater) == entries(second, "nobody")


def test_no_other_spelling_or_user_leads_to_a_deleted_user(serve):
    frame = pl.DataFrame({"user": [7001, 7001, 2, 3], "item": list("abac"), "rating": [5, 1, 3, 3]})
    api = serve(lm.Dataset(frame), spec="user-knn")
    ok(api.delete("/users/7001"))
    for user in ("7001", "07001", "7001.0", "+7001", "%207001"):
        assert ok(api.get(f"/users/{user}/profile"))["history"] == []
        assert entries(api, user) == entries(api, "nobody")
    pairs = [{"user": user, "item": "b"} for user in (7001, 7001.0, "07001", "nobody")]
    predicted = ok(api.post("/predictions", json=pairs))["predictions"]
    assert len({each["rating"] for each in predicted}) == 1
    for path in ("/users/2/recommendations?explain=true", "/users/2/profile", "/users", "/rules"):
        assert not re.search(r"\b7001\b", str(ok(api.get(path))))


def test_stock_and_attributes_take_effect_at_once(api, shop):
    top, second = listed(api, "u1")[:2]
    assert top in [each["item"] for each in ok(api.get("/items/sku-1/similar?n=200"))["items"]]
    ok(api.put(f"/items/{top}", json={"in_stock": False}))
    assert listed(api, "u1")[0] == second
    assert top not in listed(api, "nobody", n=200) + listed(api, "u1", among=top)
    assert top not in [each["item"] for each in ok(api.get("/items/sku-1/similar?n=200"))["items"]]
    changes = [
        {"item": top, "in_stock": True, "attributes": {"price": 9999.5, "colour": ["red"]}},
        {"item": second, "attributes": {"price": "ask us", "colour": "red"}},
    ]
    ok(api.put("/items", json=changes))
    assert listed(api, "u1", where=["price>=9000", "price<=10000"]) == [top]
    assert listed(api, "u1", where="colour=red") == [top, second]


def test_a_new_item_is_recommended_through_its_attributes(api):
    liked = entries(api, "u1", details=True)[0]
    ok(api.put("/items/twin", json={"attributes": liked["attributes"]}))
    ok(api.put("/items/bare", json={"attributes": {}}))
    everything = entries(api, "u1", n=1000)
    places = {each["item"]: place for place, each in enumerate(everything)}
    assert places["twin"] < len(places) / 4
    assert everything[places["twin"]]["source"] == "attributes"
    assert everything[-1] == {"item": "bare", "score": 0, "source": "attributes"}
    assert listed(api, "u1", n=5) == list(places)[:5]
    assert ok(api.get("/items/twin/similar"))["items"][0]["item"] == liked["item"]
    (explained,) = entries(api, "u1", among="twin", explain=True)
    assert liked["title"] in explained["why"][0]["reason"]
    post(api, "u1", "twin")
    assert "twin" not in listed(api, "u1", n=1000)


def test_pages_neither_repeat_nor_skip_while_the_list_changes(api):
    whole = listed(api, "u1", n=1000, repeats=True)
    assert listed(api, "u1", n=7, offset=7, repeats=True) == whole[7:14]
    shown, cursor = [], ""
    while cursor is not None:
        query = {"n": 25, "repeats": True, "cursor": cursor}
        page = ok(api.get("/users/u1/recommendations", params=query))
        shown, cursor = shown + [each["item"] for each in page["items"]], page["next"]
        post(api, "u1", *whole[-len(shown) :][:3])
    assert shown != whole
    assert sorted(shown) == sorted(whole)


def test_explanations_add_up(api, model):
    for entry in entries(api, "u2", n=3, explain=True):
        assert [tuple(part.values()) for part in entry["why"]] == list(
            model.explain("u2", entry["item"]).parts
        )
        assert sum(part["contribution"] for part in entry["why"]) == pytest.approx(
            entry["score"], 1e-4
        )


def test_numbers_as_ids_stay_numbers(serve):
    frame = pl.DataFrame({"user": [1, 1, 2], "item": [10, 20, 10]})
    api = serve(lm.Dataset(frame), spec="item-knn")
    assert listed(api, 2) == [20]
    post(api, 2, 20)
    assert listed(api, "2") == []
