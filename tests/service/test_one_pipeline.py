"""Evaluation, Python, the command line and HTTP give one answer to one request."""

import io

import polars as pl
import pytest

import likemind as lm
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.protocol import choose_protocol
from likemind.pipeline import Pipeline
from likemind.pipeline.inputs import catalogue_of
from tests.service.helpers import entries, listed, ok, post

N = 30


@pytest.mark.parametrize("spec", ["item-knn", "blend:models=item-knn+ials+popular,goal=lists"])
@pytest.mark.parametrize("changed", [False, True], ids=["as trained", "new item and stock"])
def test_every_door_gives_the_same_list(spec, changed, shop, serve, cli, tmp_path):
    fold = choose_protocol(shop, "holdout", repeats=False).fold(shop)
    model = lm.model(spec).fit(fold.train)
    model.save(tmp_path / "m")
    api = serve(model_file=tmp_path / "m")
    users = model.data.users.ids.gather(fold.list_test.queries.users)
    user, table, options = users[0], None, []
    first, second = model.recommend([user], 2, repeats=False)["item"]
    if changed:
        twin = model.data.items.attributes.row(model.data.items.code(second), named=True)
        ok(api.put("/items/new-1", json={"attributes": twin}))
        ok(api.put(f"/items/{first}", json={"in_stock": False}))
        table = pl.DataFrame([{"item": "new-1", **twin}, {"item": first, "in_stock": False}])
        table.write_ndjson(tmp_path / "now.jsonl")
        options = ["--catalogue", "now.jsonl"]

    python = model.recommend([user], N, repeats=False, catalogue=table)
    assert (first in python["item"], "new-1" in python["item"]) == (not changed, changed)
    catalogue = catalogue_of(model.data, table)
    measured = evaluate(model, fold, [f"ndcg@{N}"], fit=False, catalogue=catalogue).lists
    bench = Pipeline(model, catalogue).to_frame(measured, users).filter(user=user)
    done = cli("recommend", "m", "-u", user, "-n", N, "--no-repeats", *options)
    command = pl.read_csv(io.StringIO(done.stdout))
    http = pl.DataFrame(entries(api, user, n=N, repeats=False))
    for other in (bench, command, http):
        assert other["item", "source"].rows() == python["item", "source"].rows()
        assert other["score"].to_list() == pytest.approx(python["score"].to_list(), abs=1e-4)
    if changed:
        similar = model.similar("new-1", catalogue=table)
        assert similar["item"][0] == second
        assert [each["item"] for each in ok(api.get("/items/new-1/similar"))["items"]] == list(
            similar["item"]
        )
        score = python.filter(item="new-1")["score"][0]
        assert model.explain(user, "new-1", catalogue=table).score == pytest.approx(score, abs=1e-4)


def events(*rows):
    return pl.DataFrame(rows, ["item", "event"], orient="row")


@pytest.mark.parametrize("types", [["dislike"], ["purchase", "return"], ["return"]])
def test_a_rejected_item_is_in_no_list_and_attracts_nothing(api, model, types):
    everything = {"n": 200, "repeats": True}
    post(api, "fresh", "sku-2")
    before = entries(api, "fresh", **everything)
    assert "sku-1" in listed(api, "fresh", **everything)
    ok(api.put("/items/new-1", json={"attributes": {"category": "toys"}}))
    assert "new-1" in listed(api, "fresh", **everything)
    for name in types:
        post(api, "fresh", "sku-1", "new-1", type=name)
        post(api, "cold", "sku-1", type=name)
    after = entries(api, "fresh", **everything)
    assert after == [each for each in before if each["item"] != "sku-1"]
    assert {each["source"] for each in entries(api, "cold")} == {"popular"}
    assert "sku-1" not in listed(api, "cold", **everything)

    history = events(("sku-2", "purchase"), *((i, t) for t in types for i in ("sku-1", "new-1")))
    arrival = {"item": ["new-1"], "category": ["toys"]}
    python = model.recommend(history=history, catalogue=arrival, **everything)
    assert python["item"].to_list() == [each["item"] for each in after]

    similar = ok(api.get("/items/sku-2/similar", params={"n": 200, "user": "fresh"}))["items"]
    expected = [item for item in model.similar("sku-2", 200)["item"] if item != "sku-1"]
    assert [each["item"] for each in similar] == expected
    assert model.similar("sku-2", 200, history=history)["item"].to_list() == expected


def test_an_impression_is_neither_seen_nor_a_click(api, model):
    post(api, "fresh", "sku-2")
    before = listed(api, "fresh")
    post(api, "fresh", before[0], type="impression")
    assert listed(api, "fresh") == before
    history = events(("sku-2", "purchase"), (before[0], "impression"))
    assert model.recommend(history=history)["item"].to_list() == before


def test_a_profile_gives_each_event_its_own_type(api):
    for name in ("purchase", "return", "impression", "purchse"):
        post(api, "fresh", "sku-1", type=name)
    history = ok(api.get("/users/fresh/profile"))["history"]
    assert [each["type"] for each in history] == ["purchse", "impression", "return", "purchase"]
