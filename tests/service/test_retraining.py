import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import likemind as lm
from likemind.service import training
from likemind.service.config import Config
from likemind.service.releases import Releases
from likemind.service.retrainer import Retrainer
from likemind.service.server import prepare
from likemind.store.schema import Entity, Event
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore
from tests.service.helpers import entries, listed, ok, post, retrained, until


@pytest.fixture(scope="module")
def halves(shop):
    """The shop before and after a cut in time."""
    early = shop.rows.time < pl.Series(shop.rows.time).quantile(0.7)
    return shop.take(early), shop.take(~early)


@pytest.fixture
def folder(tmp_path):
    """A store and its model folder with no service, as (config, store, releases)."""
    with EventStore(f"{tmp_path}/store.db") as store:

        def make(data=None, **settings):
            if data is not None:
                store.add(Snapshot.of(data))
            config = Config(f"{tmp_path}/store.db", **settings)
            prepare(config)
            return config, store, Releases(config, store)

        yield make


def live_model(releases):
    return lm.load_model(releases.folder / releases.read().live.file)


def views(count, start=0):
    return [
        [Event(f"e{n}", "u1", "sku-1", "view", time=10**15) for n in range(start, start + count)]
    ]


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
    assert len(new.train) == len(current.train) + len(current.shown)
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
