"""Default settings, across the reader, the store, the service and the benchmark."""

import json

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.service import training
from likemind.service.checking import check
from likemind.store.schema import Event
from likemind.store.snapshot import Snapshot
from tests.service.helpers import entries, listed, live_model, ok, post

START = 1_700_000_000


@pytest.fixture(scope="module")
def tastes():
    """Stars from two groups of users, each of which likes one half of the items."""
    dice = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{item:02}", dice.integers(1, 3) + 3 * (user % 2 == item // 20))
        for user in range(100)
        for item in dice.choice(40, 14, replace=False).tolist()
    ]
    frame = pl.DataFrame(rows, ["user", "item", "rating"], orient="row")
    return frame.with_columns(time=START + 600 * dice.permutation(len(rows)))


def test_a_stray_date_and_rating_spoil_no_retrain_or_benchmark(tastes, folder, cli):
    config, store, releases = folder(lm.load(tastes[:60]), spec="ials:half_life=60")
    training.retrain(config, store, releases)
    first = live_model(releases)
    store.add(Snapshot.of(lm.load(tastes[60:])))
    clean = check(first.spec, store.snapshot(), first, 60)
    strays = [("u0", "late", "rating", 5.0, 4_070_908_800), ("u1", "odd", "rating", 10.0, START)]
    store.append([[Event(each[1], *each[:4], time=each[4] * 10**6) for each in strays]])
    training.retrain(config, store, releases)
    attempt, model = releases.read().attempts[-1], live_model(releases)
    assert attempt.outcome == clean.outcome == "released"
    assert attempt.quality.new == pytest.approx(clean.quality.new, abs=0.03)
    assert (len(model.data), model.data.scale) == (len(tastes) + 1, (1, 5))
    assert "popular" not in model.recommend()["source"]

    done = cli("bench", f"sqlite:///{config.store}", "-m", "bias", "-m", "item-knn")
    assert done.returncode == 0, done.stderr
    assert "2099" not in done.stdout


def test_auto_leans_to_what_was_liked(tastes):
    model = lm.model("auto").fit(tastes)
    for history, half in (({"i03": 5, "i23": 1}, 0), ({"i03": 1, "i23": 5}, 1)):
        items = model.recommend(history=history, n=5)["item"]
        assert [int(item[1:]) // 20 for item in items] == [half] * 5


@pytest.mark.parametrize(
    "event", [{"type": "dislike"}, {"type": "return"}, {"type": "remove"}, {"value": 1}]
)
def test_negative_feedback_attracts_nothing_on_a_model_of_bare_rows(tastes, serve, tmp_path, event):
    lm.ItemKNN().fit(tastes["user", "item"]).save(path := tmp_path / "bare.model")
    api = serve(model_file=path)
    post(api, "new", "i00")
    before = entries(api, "new", n=50)
    post(api, "new", "i01", type="impression")
    assert entries(api, "new", n=50) == before
    post(api, "new", "i01", **{"type": "rating"} | event)
    assert entries(api, "new", n=50) == [each for each in before if each["item"] != "i01"]


def test_a_hashed_customer_is_served_retrained_and_deleted_by_address(folder, serve, cli, tmp_path):
    bought = ["a pot", "a tea", "b pot", "b cup", "c pot", "c tea"]
    (tmp_path / "orders.csv").write_text(
        "Name,Email,Created at,Lineitem quantity,Lineitem name\n"
        + "".join(
            f"#{line[0]},{line[0]}@x.test,2025-01-01 10:00:00,1,{line[2:]}\n" for line in bought
        )
    )
    assert cli("train", "orders.csv", "-m", "item-knn", "--out", "m").returncode == 0
    api = serve(model_file=tmp_path / "m", store=f"{tmp_path}/other.db")
    assert listed(api, "b@x.test", repeats=False) == ["tea"]
    assert ok(api.get("/users/b@x.test/profile"))["history"]

    config, store, releases = folder(model_file=tmp_path / "m")
    store.append([[Event("e", "b@x.test", "jam", "purchase", time=1_800_000_000 * 10**6)]])
    store.erase("c@x.test")
    training.retrain(config, store, releases)
    data = live_model(releases).data
    assert (len(data.users), data.users.code("c@x.test")) == (2, -1)
    assert data.seen.lengths()[data.users.code("b@x.test")] == 3


def test_importing_again_in_any_form_adds_nothing(cli, tmp_path):
    head = "Name,Email,Created at,Lineitem quantity,Lineitem name,Lineitem price\n"
    first = "#1,A@x.test,2025-01-01,1,Pot,9\n#2,A@x.test,2025-01-01,1,Pot,9\n"
    (tmp_path / "one.csv").write_text(head + first)
    (tmp_path / "two.csv").write_text(head + "#3,a@x.test,2025-01-02,1,Tea,4\n" + first)

    def imported(name):
        return json.loads(cli("import", name, "--json").stdout)["events"]

    assert [imported(name) for name in ("one.csv", "one.csv", "two.csv")] == [2, 0, 1]
    for name in ("all.csv", "all.parquet", "all.jsonl"):
        assert cli("export", "--out", name).returncode == 0
        assert imported(name) == 0
