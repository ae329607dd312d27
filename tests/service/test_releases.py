import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import likemind as lm
from likemind import LikemindError
from likemind.service import training
from likemind.service.config import Config
from likemind.service.releases import Releases
from likemind.service.retrainer import Retrainer
from likemind.service.server import prepare
from likemind.store.store import EventStore
from tests.service.helpers import listed, live_model, ok, until, views

FORMAT_1 = Path(__file__).parent / "format-1"  # written by the first release: never regenerate it


@pytest.fixture
def retrained(folder, shop, tmp_path):
    """A model file (version 1) and its retrain (version 2), as (config, store, releases)."""
    lm.model("popular").fit(shop).save(path := tmp_path / "shop.model")
    config, store, releases = folder(model_file=path)
    store.append(views(1))
    training.retrain(config, store, releases)
    assert not releases.read().live.is_given
    return config, store, releases


def overwrite(config, store, releases, data, spec="random"):
    lm.model(spec).fit(data).save(config.model_file)
    training.adopt(config.model_file, store, releases)


def state_of(releases):
    record = releases.read()
    return record.live, record.attempts, sorted(releases.folder.glob("*.model"))


@pytest.mark.parametrize("running", [False, True])
def test_identical_bytes_change_nothing(retrained, running):
    config, store, releases = retrained
    before = state_of(releases)
    config.model_file.write_bytes(config.model_file.read_bytes())
    training.adopt(config.model_file, store, releases) if running else prepare(config)
    assert state_of(releases) == before
    assert Retrainer(replace(config, retrain=False), store, releases).due(releases.read()) is None


def test_a_half_copied_file_at_start_deletes_nothing(retrained, capsys):
    config, _, releases = retrained
    before, whole = state_of(releases), config.model_file.read_bytes()
    for content in (whole[: len(whole) // 2], whole):
        config.model_file.write_bytes(content)
        prepare(config)
        assert state_of(releases) == before
    assert "damaged" in capsys.readouterr().err


def test_a_damaged_file_with_no_release_to_fall_back_on_is_refused(folder, tmp_path):
    (path := tmp_path / "half.model").write_bytes(b"half a file")
    with pytest.raises(LikemindError, match="damaged"):
        folder(model_file=path)


def test_no_run_of_bad_files_deletes_the_retrained_model(retrained, shop):
    config, store, releases = retrained
    good = releases.read().live
    for seed in range(6):
        overwrite(*retrained, shop, f"random:seed={seed}")
    assert (releases.folder / good.file).exists()
    assert list(releases.read().releases) == [1, 2, 6, 7, 8]
    assert len(list(releases.folder.glob("*.model"))) == 5
    assert releases.switch(2) == good
    prepare(config)  # a restart does not bring the bad file back
    store.append(views(1, start=1))
    training.retrain(config, store, releases)
    assert (releases.read().version, live_model(releases).spec) == (9, "popular")
    assert releases.switch().version == 2


def test_nothing_replaces_a_pinned_version(retrained, shop):
    config, store, releases = retrained
    releases.switch(1, pin=True)
    store.append(views(1, start=1))
    training.retrain(config, store, releases)
    overwrite(*retrained, shop)
    prepare(config)
    record = releases.read()
    assert (record.version, list(record.releases)) == (1, [1, 2, 3])
    assert [each.outcome for each in record.attempts[-3:]] == ["switched", "held", "held"]
    releases.switch(pin=False)
    training.retrain(config, store, releases)
    assert releases.read().version == 4


def test_a_pin_during_a_retrain_holds(retrained, monkeypatch):
    config, store, releases = retrained
    check = training.check
    monkeypatch.setattr(
        training, "check", lambda *given: releases.switch(1, True) and check(*given)
    )
    store.append(views(1, start=1))
    training.retrain(config, store, releases)
    assert (releases.read().version, releases.read().attempts[-1].outcome) == (1, "held")


def test_rolling_back_and_pinning_by_http_and_by_command(retrained, shop, serve, cli):
    config = retrained[0]
    overwrite(*retrained, shop)
    api = serve(model_file=config.model_file, model_folder=None)

    def serves(version):
        return until(lambda: ok(api.get("/status"))["model"]["version"] == version)

    bad = listed(api, "u1")
    assert ok(api.post("/rollback"))["version"] == 2
    assert serves(2) and listed(api, "u1") != bad
    refused = api.put("/pin?version=7")
    assert (refused.status_code, "1, 2, 3" in refused.text) == (409, True)
    assert "3  pinned" in cli("releases", "pin", 3, "--store", config.store).stdout
    assert serves(3) and listed(api, "u1") == bad
    ok(api.delete("/pin"))
    assert "1  live" in cli("releases", "rollback", 1, "--store", config.store).stdout
    assert api.post("/rollback").status_code == 409


@pytest.mark.parametrize("pinned", [False, True])
def test_after_a_retrain_no_kept_model_holds_a_deleted_user(retrained, folder, shop, pinned):
    config, store, releases = retrained
    folder(model_file=config.model_file, spec="random")  # an earlier run, in another subfolder
    if pinned:
        releases.switch(pin=True)
    store.erase("u2")
    training.retrain(config, store, releases)
    kept = [lm.load_model(path).data for path in releases.folder.parent.glob("*/*.model")]
    assert [data.users.code("u2") for data in kept] == [-1] * (3 if pinned else 4)
    assert releases.switch(1).is_given
    assert len(live_model(releases).data) == (shop.to_frame()["user"] != "u2").sum()


def test_a_folder_of_format_1_opens_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "copy"))
    given, retrained = sorted(
        Path().glob("*/*/*.model"), key=lambda each: len(lm.load_model(each).data)
    )
    config = Config("shop.db", model_file=Path(shutil.copy(given, "shop.model")))
    prepare(config)
    with EventStore("shop.db") as store:
        releases = Releases.of(config, store)
    record = releases.read()
    assert '"format": 2' in (releases.folder / "releases.json").read_text()
    assert (record.given.file, record.live.file) == (given.name, retrained.name)
    assert (record.live.spec, record.live.position, record.live.since) == ("item-knn", 2, 2)
    assert [each.reason[:12] for each in record.attempts] == ["Read from sh", "Too few new "]
    assert live_model(releases).recommend(["v"])["item"].to_list() == ["b", "c"]
    assert releases.switch().file == given.name


@pytest.mark.parametrize("text", ['{"format": 3}', "[]", '{"format": 1}', '{"for'])
def test_a_newer_or_damaged_record_is_refused(tmp_path, text):
    (tmp_path / "releases.json").write_text(text)
    with pytest.raises(LikemindError, match="newer likemind"):
        Releases(tmp_path).read()


def test_a_retrain_under_way_does_not_undo_a_rollback(retrained, monkeypatch):
    config, store, releases = retrained

    def check(*_):
        releases.switch()
        return training.Verdict("released", "No worse.")

    monkeypatch.setattr(training, "check", check)
    store.append(views(3, start=1000))
    training.retrain(config, store, releases)
    assert (releases.read().version, releases.read().attempts[-1].outcome) == (1, "held")
