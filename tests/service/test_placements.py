"""Placements and rules over HTTP and on the command line."""

import io
import json

import polars as pl
import pytest

from likemind.store.placements import read_placements, write_placements
from likemind.store.store import EventStore
from tests.service.helpers import entries, listed, ok, post

RULES = ["cap 3 per category", "boost price < 20", "exclude item = sku-2", "pin sku-90 at 2"]
CART, AMONG = ["sku-3", "sku-8"], ["sku-9", "mystery", *(f"sku-{n}" for n in range(14, 0, -1))]
REQUESTS = [
    {"user": "u1"},
    {"user": "u1", "placement": "home"},
    {"user": "u1", "placement": "for-you", "item": "sku-4"},
    {"user": "u1", "history": CART},
    {"user": "u1", "placement": "buy-again"},
    {"user": "u1", "placement": "trending"},
    {"user": "u1", "placement": "new"},
    {"item": "sku-4", "placement": "similar"},
    {"user": "u1", "item": "sku-4", "placement": "bought-together"},
    {"item": "sku-4", "history": CART, "placement": "bought-together"},
    {"history": CART, "placement": "cart"},
    {"user": "u1", "history": CART, "placement": "cart"},
    {"user": "u1", "among": AMONG, "placement": "rerank"},
]


@pytest.fixture
def run(cli):
    """A command's table, or else its text or its error."""

    def call(*arguments, table=True):
        if (done := cli(*arguments)).returncode:
            return done.stderr
        return pl.read_csv(io.StringIO(done.stdout)) if table else done.stdout

    return call


STORE = "--store", "store.db", "--model-folder", "models"


def test_every_door_gives_the_same_list_for_every_placement(api, model, model_file, run, tmp_path):
    placements = {"home": {"base": "for-you", "rules": ["diversify range"]}}
    (tmp_path / "p.toml").write_text('[home]\nbase = "for-you"\nrules = ["diversify range"]')
    ok(api.put("/placements/home", json=placements["home"]))
    for request in REQUESTS:
        options = {name: value for name, value in request.items() if name != "user"}
        python = model.recommend(request.get("user"), rules=RULES, placements=placements, **options)
        flags = [
            f"--{name}={each}"
            for name, value in (request | {"rule": RULES}).items()
            for each in (value if isinstance(value, list) else [value])
        ]
        answers = [ok(api.post("/recommendations", json=request | {"rules": RULES}))["items"]]
        if "history" not in request and "user" in request:
            answers.append(entries(api, "u1", rules=RULES, **options))
        if "history" not in request and "item" in request:
            query = {name: request[name] for name in request if name != "item"} | {"rules": RULES}
            answers.append(ok(api.get("/items/sku-4/similar", params=query))["items"])
        answers.append(run("recommend", model_file, "--placements", "p.toml", *flags))
        answers.append(run("recommend", *STORE, *flags))
        assert len(python) >= 3
        for other in map(pl.DataFrame, answers):
            assert other["item", "source"].rows() == python["item", "source"].rows(), request
            assert other["score"].to_list() == pytest.approx(python["score"].to_list(), abs=1e-4)
        asked = request | {"rules": RULES, "explain": True, "details": True}
        for entry in ok(api.post("/recommendations", json=asked))["items"]:
            total = sum(part["contribution"] for part in entry["why"])
            assert total == pytest.approx(entry["score"], rel=1e-3, abs=1e-4)


def test_rules_change_on_every_worker_and_a_faulty_one_leaves_the_old(serve, model_file, store_url):
    one, other = (serve(model_file=model_file, store=store_url) for _ in range(2))
    first, second, *_ = listed(other, "u1")
    ok(one.put("/placements/for-you", json={"rules": [f"exclude item = {first}"]}))
    assert listed(other, "u1")[0] == second
    for name, body, cause in [
        ("for-you", {"rules": ["cap 2 per colour"]}, "Unknown attribute 'colour'"),
        ("for-you", {"rules": ["cap two per brand"]}, "whole number"),
        ("for-you", {"base": "cart"}, "no `base`"),
        ("home", {"rules": []}, "needs a `base`"),
        ("home", {"base": "for-yuo"}, "Did you mean 'for-you'"),
    ]:
        refused = one.put(f"/placements/{name}", json=body)
        assert refused.status_code == 422 and cause in refused.json()["detail"][0]["msg"]
    assert listed(other, "u1")[0] == second
    assert ok(other.delete("/placements/for-you")) == {"deleted": 1}
    assert listed(one, "u1")[0] == first


def test_faults_in_a_request_name_their_field_and_outdated_rules_stop_nothing(api, tmp_path):
    for query, field in [
        ({"placement": "hom"}, "placement"),
        ({"placement": "cart"}, "placement"),
        ({"placement": "rerank"}, "among"),
        ({"rules": "only colour = red"}, "rules"),
        ({"rules": "only"}, "rules"),
    ]:
        refused = api.get("/users/u1/recommendations", params=query)
        assert (refused.status_code, refused.json()["detail"][0]["loc"]) == (422, ["query", field])
    before = listed(api, "u1")
    with EventStore(f"{tmp_path}/store.db") as store:
        write_placements(store.database, {"all": ["exclude colour = red", "cap 1 per colour"]})
    assert listed(api, "u1") == before
    assert "colour" in ok(api.get("/placements"))["placements"][0]["faults"][0]


def test_a_file_replaces_the_stores_placements_whole_or_not_at_all(api, run, tmp_path):
    ok(api.put("/placements/old", json={"base": "new"}))
    rules = ["pin sku-7", 'exclude title contains "caf\u00e9 \\ \U0001f375"']
    text = f'[home]\nbase = "trending"\nrules = {json.dumps(rules, ensure_ascii=False)}\n'
    (file := tmp_path / "p.toml").write_text(text + '[cart]\nrules = ["cap 1 per colour"]')
    assert "Placement 'cart'" in run("placements", file, *STORE)
    assert listed(api, "u1", placement="old")
    file.write_text(text)
    run("placements", file, *STORE, table=False)
    assert listed(api, "nobody", placement="home")[0] == "sku-7"
    assert api.get("/users/u1/recommendations?placement=old").status_code == 422
    file.write_text(run("placements", *STORE, table=False))
    run("placements", file, *STORE, table=False)
    run("restore", "store.db", "--store", "copy.db", table=False)
    with EventStore(f"{tmp_path}/copy.db") as copy:
        assert read_placements(copy.database) == {"home": {"base": "trending", "rules": rules}}


def test_a_batch_and_an_audience_follow_the_store(serve, shop, model, model_file, run, tmp_path):
    api = serve(shop, model_file=model_file)
    sold_out, excluded, wanted = model.recommend()["item"].value_counts(sort=True)["item"][:3]
    deleted, buyer, visitor, *_ = model.audience(wanted)["user"]
    assert [each["user"] for each in ok(api.get(f"/items/{wanted}/audience"))["users"]] == list(
        model.audience(wanted)["user"]
    )
    ok(api.put(f"/items/{sold_out}", json={"in_stock": False}))
    ok(api.put("/placements/all", json={"rules": [f"exclude item = {excluded}"]}))
    ok(api.delete(f"/users/{deleted}"))
    post(api, buyer, wanted)
    post(api, "newcomer", "sku-1", "sku-3")
    ok(api.post("/users/newcomer/merge", json={"visitor": visitor}))
    model.save(tmp_path / "unreleased")
    (tmp_path / "elsewhere").mkdir()
    for source in (STORE, ("unreleased", "--store", "store.db", "--model-folder", "elsewhere")):
        batch = run("recommend", *source)
        assert {*batch["user"]} == {*shop.users.ids, "newcomer"} - {deleted, visitor}
        assert not {sold_out, excluded} & {*batch["item"]}
        for user in (buyer, "newcomer", batch["user"][0]):
            assert batch.filter(user=user)["item"].to_list() == listed(api, user)
        assert {*run("recommend", *source, "-u", deleted, "-u", buyer)["user"]} == {buyer}
    run("recommend", *STORE, "--parts", "parts", table=False)
    assert pl.read_parquet(tmp_path / "parts")["user", "item"].equals(batch["user", "item"])
    audience = run("recommend", *STORE, "--audience-of", wanted, "-n", 500)["user"].to_list()
    served = ok(api.get(f"/items/{wanted}/audience?n=500"))["users"]
    assert len(audience) > 50 and audience == [each["user"] for each in served]
    assert not {deleted, buyer, visitor} & {*audience}
    for item, cause in ((sold_out, "out of stock"), (excluded, "excluded by a rule")):
        assert cause in run("recommend", *STORE, "--audience-of", item)
        assert api.get(f"/items/{item}/audience").status_code == 409


def test_placements_and_audiences_are_the_admins(serve, model_file):
    api = serve(model_file=model_file, admin_token="a" * 16, client_token="c" * 16)
    api.headers["Authorization"] = f"Bearer {'c' * 16}"
    assert listed(api, "u1", placement="trending")
    assert api.get("/items/sku-1/audience").status_code == 403
    assert api.put("/placements/all", json={"rules": []}).status_code == 403
