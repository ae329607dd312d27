import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import likemind as lm
from likemind.cli.app import main
from likemind.service.online.shoppers import Shoppers
from tests.service.helpers import ok, post, until

SHOP = "demo:rows=6000,users=150,items=120"
COUNTS = ("lists", "clicks", "carts", "purchases", "returns", "revenue")


def started(api, name, **definition):
    ok(api.put(f"/experiments/{name}", json=definition))
    until(lambda: ok(api.get(f"/experiments/{name}"))["state"] != "training")
    return ok(api.get(f"/experiments/{name}"))


def shown(api, user, **query):
    return ok(api.get(f"/users/{user}/recommendations", params=query))


def test_two_workers_count_exactly_outlive_a_kill_and_promote_under_load(
    command, store_url, model_file, capsys
):
    process, api = command(model_file, "--store", store_url, "--no-retrain", workers=2)
    assert started(api, "t", variants={"a": "random", "b": "live"})["state"] == "running"
    shoppers = Shoppers(str(api.base_url), SHOP)

    def agrees():
        return all(
            row["users"] == len(shoppers.users[row["name"]])
            and all(row[n] == round(shoppers.tally[row["name"]][n], 2) for n in COUNTS)
            for row in ok(api.get("/experiments/t"))["variants"]
        )

    shoppers.visit(150)
    until(agrees)
    for each in (process, *process.children(recursive=True)):
        each.kill()
    process.wait()
    _, api = command(model_file, "--store", store_url, "--no-retrain", workers=2)
    again = Shoppers(str(api.base_url), SHOP, seed=1)
    again.tally, again.users = shoppers.tally, shoppers.users
    again.visit(100)
    until(agrees)
    assert set(shoppers.users) == {"a", "b"} and not shoppers.users["a"] & shoppers.users["b"]
    for source in ok(api.get("/attribution"))["sources"]:
        assert source["clicks"] == shoppers.tally[source["variant"]]["clicks"] > 0
    assert 'likemind_credited_revenue{experiment="t"' in api.get("/metrics").text

    done = threading.Event()

    def load():
        while not done.is_set():
            again.visit()

    with ThreadPoolExecutor(3) as pool:
        loads = [pool.submit(load) for _ in range(3)]
        promoted = api.post("/experiments/t/promote?variant=a")
        done.set()
        assert [each.result() for each in loads] == [None] * 3
    assert ok(promoted)["promoted"] == "a"
    assert "variant" not in shown(api, "u1")
    assert main(["experiment", "stop", "t", "--store", store_url, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["state"] == "stopped"


def test_files_and_holdouts_are_trained_promoted_and_retrained(api, shop, tmp_path):
    (files := tmp_path / "models" / "variants").mkdir()
    (other := lm.model("random").fit(shop)).save(files / "other.model")
    variants = {"a": "best-sellers", "b": {"file": "other.model"}}
    assert started(api, "t", placement="for-you", variants=variants)["state"] == "running"
    assert api.post("/experiments/t/promote").status_code == 409
    assert api.put("/experiments/u", json={"variants": variants}).status_code == 409
    ok(api.post("/experiments/t/promote?variant=b"))
    assert [each["item"] for each in shown(api, "u3")["items"]] == list(
        other.recommend(["u3"])["item"]
    )
    before = {each["release"] for each in ok(api.get("/attribution"))["sources"]}
    post(api, "u1", "sku-5")
    ok(api.post("/retrain"))

    def releases():
        shown(api, "u3")
        return {each["release"] for each in ok(api.get("/attribution"))["sources"]} - before

    assert all(each.startswith("variant-") for each in until(releases))

    started(api, "page", placement="similar", variants={"a": "live", "b": "best-sellers"})
    pages = [ok(api.get(f"/items/sku-1/similar?user=u{n}&placement=similar")) for n in range(12)]
    assert {each["variant"] for each in pages} == {"a", "b"}
    for each in pages:
        assert (each["items"][0]["source"] == "similar") == (each["variant"] == "a")

    (files / "bad.model").write_text("no model")
    failed = started(api, "bad", variants={"a": "live", "b": {"file": "bad.model"}})
    assert failed["state"] == "failed" and "bad.model" in failed["verdict"]


def test_a_stopped_experiments_model_does_not_keep_a_deleted_user(api, tmp_path):
    def holders():
        models = map(lm.load_model, (tmp_path / "models").glob("*/*.model"))
        return [model.spec for model in models if "u1" in model.data.users.ids]

    started(api, "t", variants={"a": "live", "b": "random"})
    assert "random" in holders()
    ok(api.post("/experiments/t/stop"))
    ok(api.delete("/users/u1"))
    attempts = len(ok(api.get("/status"))["retraining"])
    ok(api.post("/retrain"))
    until(lambda: len(ok(api.get("/status"))["retraining"]) > attempts)
    assert holders() == []


def test_a_login_moves_nobody_and_the_better_variant_wins(api):
    started(api, "t", variants={"a": "live", "b": {"rules": ["cap 1 per category"]}})
    visitors = {n: shown(api, f"v{n}")["variant"] for n in range(100)}
    customers = {n: shown(api, f"c{n}")["variant"] for n in range(10)}
    assert shown(api, "nobody", preview=True)["list_id"] is None
    assert ok(api.get("/experiments/t"))["verdict"].startswith("No difference yet")
    for n in range(20):
        ok(api.post(f"/users/c{n}/merge", json={"visitor": f"v{n}"}))
        assert shown(api, f"c{n}")["variant"] == customers.get(n, visitors[n])
    lucky = [n for n in range(20, 100) if visitors[n] == "b" or n % 10 == 0]
    ok(api.post("/events", json=[{"user": f"v{n}", "item": "x", "type": "click"} for n in lucky]))
    result = ok(api.get("/experiments/t"))
    assert sum(each["users"] for each in result["variants"]) == 110
    assert result["winner"] == "b" and result["verdict"].startswith("b wins")
    assert ok(api.post("/experiments/t/promote"))["promoted"] == "b"
    items = shown(api, "u1", details=True, n=5)["items"]
    assert len({each["attributes"]["category"] for each in items}) == 5


def test_an_interleaved_list_keeps_its_rules(api):
    started(api, "t", kind="interleaving", variants={"a": "live", "b": {"placement": "trending"}})
    for n in range(1, 9):
        page = shown(api, f"u{n}", n=5, details=True, explain=True, rules="cap 1 per category")
        assert page["variant"] == "interleaved"
        assert len({each["attributes"]["category"] for each in page["items"]}) == 5
        for each in page["items"]:
            post(api, f"u{n}", each["item"], type="click", list_id=page["list_id"])
    assert all(each["clicks"] for each in ok(api.get("/experiments/t"))["variants"])


def test_faulty_experiments_and_foreign_shoppers_are_refused(api, model_file):
    faulty = [{"file": str(model_file)}, {"file": "../x"}, {"file": "absent"}, str(model_file)]
    for variant in (*faulty, {"rules": ["cap 2 per nothing"]}, {"placement": "nowhere"}):
        answer = api.put("/experiments/t", json={"variants": {"a": "live", "b": variant}})
        assert answer.status_code == 422, variant
    assert api.get("/experiments/t").status_code == 404
    with pytest.raises(lm.LikemindError, match="only a service that holds"):
        Shoppers(str(api.base_url), "demo:rows=2000,seed=5")


def test_the_command_copies_a_file_and_deletes_it_with_its_experiment(folder, model_file, tmp_path):
    store = ["--store", folder()[0].store]
    start = ["experiment", "start", "t", "a=live", f"b={model_file}", "--rule", "a=cap 2 per range"]
    assert main([*start, "--share", "a=9", *store]) == 0
    [copy] = (tmp_path / "store.db-models" / "variants").iterdir()
    assert copy.read_bytes() == model_file.read_bytes()
    assert [main(["experiment", each, "t", *store]) for each in ("delete", "stop", "delete")] == [
        1,
        0,
        0,
    ]
    assert not copy.exists()
    assert main(["export", "--lists", str(tmp_path / "lists.csv"), *store]) == 0
    assert (tmp_path / "lists.csv").read_text().startswith("list_id,time,user,placement")
