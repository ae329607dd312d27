import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import psutil
import pytest

import likemind as lm
from likemind.service import training
from likemind.service.retrainer import Retrainer
from likemind.service.server import prepare
from likemind.store.schema import Entity, Event
from likemind.store.snapshot import Snapshot
from tests.service.helpers import entries, listed, live_model, ok, post, retrained, until, views


def test_models_are_swapped_under_load_with_no_failed_request(command, halves, tmp_path):
    lm.model("item-knn").fit(halves[0]).save(path := tmp_path / "shop.model")
    _, api = command(path, "--no-retrain", workers=2)
    done = threading.Event()

    def load(number):
        count, user = 0, f"guest-{number}"
        while not done.wait(0.005):
            count += 1
            item = f"sku-{count % 60 + 1}"
            post(api, user, item)
            # A new connection may reach either worker.
            response = api.get(f"/users/{user}/recommendations", headers={"Connection": "close"})
            items = [each["item"] for each in ok(response)["items"]]
            assert len(items) == 10
            assert item not in items
        return count

    with ThreadPoolExecutor(3) as pool:
        loads = [pool.submit(load, number) for number in range(3)]
        try:
            until(lambda: ok(api.get("/status"))["events"]["total"] > 20)
            assert retrained(api)["outcome"] == "released"
            assert ok(api.get("/status"))["model"]["interactions"] > len(halves[0])
            lm.model("popular").fit(halves[0]).save(tmp_path / "next.model")
            shutil.copyfile(tmp_path / "next.model", path)  # in place, as `cp` does it
            until(lambda: ok(api.get("/status"))["model"]["spec"] == "popular")
        finally:
            done.set()
        posted = sum(each.result() for each in loads)
    assert f"likemind_events_total {posted}.0" in api.get("/metrics").text


def test_an_empty_store_gets_a_model_once_events_arrive(serve):
    api = serve(spec="item-knn", retrain=True)
    events = [{"user": user, "item": item, "type": "view"} for user, item in ("ua", "ub", "va")]
    ok(api.post("/events", json=events))
    assert until(lambda: listed(api, "v")) == ["b"]


def test_a_failed_retrain_or_a_damaged_file_leaves_the_old_model(serve, tmp_path):
    frame = pl.DataFrame({"user": ["u", "u", "v"], "item": ["a", "b", "a"]})
    lm.model("item-knn").fit(frame).save(path := tmp_path / "small.model")
    api = serve(model_file=path)
    before = entries(api, "v")
    # The copy that a retrain reads. The worker has it mapped already.
    next(tmp_path.glob("models/*/*.model")).unlink()
    assert retrained(api)["outcome"] == "failed"
    path.write_bytes(b"half a file")
    until(lambda: "damaged" in ok(api.get("/status"))["retraining"][0]["reason"])
    assert entries(api, "v") == before
    assert "likemind_retrain_failed 1.0" in api.get("/metrics").text


@pytest.mark.parametrize(
    ("current", "new", "outcome"),
    [("item-knn", "random", "refused"), ("random", "item-knn", "released")],
)
def test_only_a_model_that_is_no_worse_is_released(folder, halves, tmp_path, current, new, outcome):
    lm.model(current).fit(halves[0]).save(tmp_path / "given.model")
    config, store, releases = folder(model_file=tmp_path / "given.model", spec=new)
    training.retrain(config, store, releases)
    assert releases.read().attempts[-1].outcome == "refused"  # there is nothing to compare on
    store.add(Snapshot.of(halves[1]))
    training.retrain(config, store, releases)
    attempt = releases.read().attempts[-1]
    assert (attempt.outcome, live_model(releases).spec) == (outcome, "item-knn")
    assert (attempt.quality.new > attempt.quality.current) == (outcome == "released")
    measured = attempt.quality.new if outcome == "released" else attempt.quality.current
    assert releases.read().live.quality.new == measured


def test_neither_model_has_seen_the_events_that_judge_it(folder, halves, monkeypatch):
    from likemind.service import checking

    folds, evaluate = [], checking.evaluate
    config, store, releases = folder(halves[0], spec="item-knn")
    store.add(Snapshot.of(halves[1]))
    monkeypatch.setattr(
        checking, "evaluate", lambda *given: folds.append(given[1]) or evaluate(*given)
    )
    training.retrain(config, store, releases)
    current, new, _ = folds
    assert len(new.train) == len(current.train) + len(current.fold_in)
    assert len(new.train) + len(new.test) == store.count()
    assert current.train.end_time <= new.train.end_time <= new.test.rows.time.min()


@pytest.mark.parametrize("imported", [False, True])
def test_a_retrain_keeps_the_given_models_data_less_deleted_users(
    folder, shop, model_file, imported
):
    config, store, releases = folder(shop if imported else None, model_file=model_file)
    store.erase("u2")
    store.append(views(1))
    store.put("item", [Entity("unseen", '{"category": "toys"}')])
    training.retrain(config, store, releases)
    data = live_model(releases).data
    assert len(data) == len(shop.to_frame().filter(pl.col("user") != "u2")) + 1
    assert (data.users.code("u2"), data.items.code("unseen")) == (-1, -1)
    assert data.items.attributes.equals(shop.items.attributes)


def test_when_a_retrain_is_due(folder, shop):
    config, store, releases = folder(shop, spec="popular", retrain_events=5)

    def due(minutes_later):
        record = releases.read()
        record.attempts[-1].seconds = 1
        record.attempts[-1].time = datetime.now(UTC) - timedelta(minutes=minutes_later)
        return Retrainer(config, store, releases).due(record)

    store.append(views(1, start=9))
    assert due(1) == "retrain"  # to measure the first model, though events keep coming
    training.retrain(config, store, releases)
    assert releases.read().live.quality.users > 10
    assert due(600) is None
    store.append(views(4))
    assert (due(59), due(61)) == (None, "retrain")
    store.append(views(1, start=4))
    assert (due(0), due(1)) == (None, "retrain")


def test_the_first_model_is_measured_and_stays(folder, shop):
    config, store, releases = folder(shop, spec="item-knn")
    first = releases.read().live
    training.retrain(config, store, releases)
    record = releases.read()
    assert (record.attempts[-1].outcome, record.live.file) == ("measured", first.file)
    assert (first.quality, record.live.quality.current) == (None, None)
    assert record.live.quality.new > 0


def test_a_restart_keeps_the_model_unless_the_store_was_restored(folder, shop):
    config, store, releases = folder(shop, spec="popular")
    first = releases.read().live
    prepare(config)
    assert releases.read().live == first
    with store.database.writing() as connection:
        connection.exec_driver_sql("DELETE FROM likemind_events WHERE position > 100")
        connection.exec_driver_sql("UPDATE likemind_state SET position = 100")
    prepare(config)
    assert len(live_model(releases).data) == 100
    assert len(list(releases.folder.glob("*.model"))) == 1


def test_one_rating_off_the_scale_leaves_the_check_on(folder, tmp_path):
    dice = np.random.default_rng(0)
    pairs = [(f"u{u}", f"i{i}") for u in range(60) for i in dice.choice(40, 20, replace=False)]
    ratings = [
        Event(str(n), *pairs[place], "rating", float(dice.integers(1, 6)), time=10**15 + n)
        for n, place in enumerate(dice.permutation(len(pairs)))
    ]
    config, store, releases = folder(spec="popular")
    store.append([ratings[:800]])
    training.retrain(config, store, releases)
    store.append([[Event("ten", "u0", "other", "rating", 10.0, time=10**15), *ratings[800:]]])
    training.retrain(config, store, releases)
    attempt = releases.read().attempts[-1]
    assert "against" in attempt.reason
    assert attempt.quality.users >= 10


@pytest.mark.parametrize(("events", "items"), [(100_000, 100_000), (900, 3)])
def test_one_busy_user_leaves_the_check_on(folder, halves, events, items):
    config, store, releases = folder(halves[0], spec="popular")
    store.add(Snapshot.of(halves[1]))
    end = int(halves[1].end_time * 1e6)
    junk = [Event(f"b{n}", "bot", f"junk{n % items}", "view", time=end + n) for n in range(events)]
    store.append([junk])
    training.retrain(config, store, releases)
    attempt = releases.read().attempts[-1]
    assert "against" in attempt.reason
    assert attempt.quality.users >= 10


def test_an_unchecked_release_says_so_and_why(folder, shop):
    config, store, releases = folder(shop, spec="popular")
    store.append(views(500))
    training.retrain(config, store, releases)
    assert releases.read().attempts[-1].reason == (
        "Fewer than 10 users have a relevant item among the new events. "
        "Released unchecked, as the settings are unchanged."
    )


@pytest.mark.parametrize("stop", ["SIGTERM to all", "SIGKILL"])
def test_a_stopped_retrain_is_recorded_as_interrupted_and_done_again(command, model_file, stop):
    process, api = command(model_file, "--no-retrain")
    ok(api.post("/retrain"))
    [trainer] = until(
        lambda: [each for each in process.children() if "spawn_main" in " ".join(each.cmdline())],
        despite=psutil.Error,
    )
    if stop == "SIGTERM to all":  # as systemd sends it
        trainer.terminate()
    process.kill() if stop == "SIGKILL" else process.terminate()
    process.wait()
    _, api = command(model_file, "--no-retrain")
    until(lambda: ok(api.get("/status"))["model"]["version"] == 2)
    last, *stopped, _ = (each["outcome"] for each in ok(api.get("/status"))["retraining"])
    assert (last, set(stopped)) == ("released", {"interrupted"})
