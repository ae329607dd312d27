import json
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import likemind as lm
from likemind.models.conformance import sample_tables
from likemind.models.state import SUBCLASSES


@pytest.fixture(scope="module")
def model():
    return lm.ItemKNN(k=5).fit(lm.Dataset(*sample_tables()))


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "shop.model")
    return tmp_path / "shop.model"


def test_the_file_is_a_manifest_and_plain_arrays(saved):
    with zipfile.ZipFile(saved) as archive:
        assert {name.rsplit(".")[1] for name in archive.namelist()} == {"json", "npy", "parquet"}
        assert json.loads(archive.read("manifest.json"))["spec"] == "item-knn:k=5"
    assert np.load(saved, allow_pickle=False)["0"].ndim == 1


def test_mapped_arrays_are_aligned_and_not_copied(saved):
    values = lm.load_model(saved, memory_map=True).weights.data
    assert not values.flags.owndata
    assert values.ctypes.data % 64 == 0


def test_the_data_comes_back_whole(model, saved):
    assert lm.load_model(saved).data.fingerprint == model.data.fingerprint


def test_damage_anywhere_is_refused_or_harmless(model, saved):
    whole, expected = saved.read_bytes(), model.recommend()
    places = np.random.default_rng(0).integers(len(whole), size=40)
    refused = 0
    for place in [*places, *range(len(whole) - 200, len(whole), 5)]:
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            assert lm.load_model(saved).recommend().equals(expected)
        except lm.LikemindError as error:
            refused += "damaged" in str(error)
    assert refused >= 35


@pytest.mark.parametrize("keep", [0, 10, 5000, -1])
def test_a_cut_file_is_refused(saved, keep):
    saved.write_bytes(saved.read_bytes()[:keep])
    with pytest.raises(lm.LikemindError, match="damaged"):
        lm.load_model(saved)


def test_a_newer_format_is_refused(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("likemind.models.state.FORMAT", 99)
        model.save(tmp_path / "new.model")
    with pytest.raises(lm.LikemindError, match=r"format 99.*Upgrade"):
        lm.load_model(tmp_path / "new.model")


def test_a_failed_save_leaves_the_old_file(model, saved, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(lm.LikemindError, match="No space"):
        model.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_state_that_would_be_lost_is_refused(model, tmp_path, plugins):
    class Forgetful(lm.Model):
        name = "forgetful"

        def learn(self, data):
            self.counts = data.popularity

        def score(self, queries):
            return np.tile(self.counts, (len(queries), 1))

    with pytest.raises(lm.LikemindError, match="counts would be lost"):
        Forgetful().fit(model.data).save(tmp_path / "x.model")


def test_a_loaded_model_can_be_fitted_again(model, tmp_path):
    blend = lm.model("blend:models=bias+popular").fit(model.data)
    blend.save(tmp_path / "blend.model")
    again = lm.load_model(tmp_path / "blend.model").fit(model.data)
    assert again.recommend().equals(blend.recommend())


@pytest.fixture
def plugins():
    """Forgets the model classes that a test defines."""
    before = dict(SUBCLASSES)
    yield
    SUBCLASSES.clear()
    SUBCLASSES.update(before)


@pytest.fixture
def round_trip(model, plugins, tmp_path):
    class Holder(lm.Model):
        name = "holder"
        value: Any

    def saved_and_loaded(value):
        holder = Holder().fit(model.data)
        holder.value = value
        holder.save(tmp_path / "holder.model")
        return lm.load_model(tmp_path / "holder.model").value

    return saved_and_loaded


@pytest.mark.parametrize(
    "value",
    [
        np.eye(2, dtype=np.float32),
        np.array(["a", "bc"]),
        np.float32(0.1),
        "0.npy",
        b"\x00\xff",
        float("nan"),
        {(1, "a"): [np.arange(2), None], 2: {3}},
        {"member": "0.npy"},
        (1, [2, (3,)]),
        pl.Series("name", ["a"]),
        pl.DataFrame({"a": [1]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_attribute_annotated_any_comes_back_as_it_was(round_trip, value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
def test_a_scipy_matrix_keeps_its_class(round_trip, kind):
    loaded = round_trip(kind([[0, 2], [3, 0]]))
    assert (type(loaded), loaded.toarray().tolist()) == (kind, [[0, 2], [3, 0]])


@dataclass
class Pair:
    first: int


@pytest.mark.parametrize(
    ("value", "message"),
    [(object(), "get_state"), (np.array([{}]), "Python objects"), ([Pair(1)], "must name Pair")],
)
def test_what_could_not_be_loaded_is_refused_when_saving(round_trip, value, message):
    with pytest.raises(lm.LikemindError, match=f"Holder.value cannot be saved.*{message}"):
        round_trip(value)


@pytest.mark.parametrize("memory_map", [False, True])
def test_a_model_saves_another_librarys_object(model, plugins, tmp_path, memory_map):
    from sklearn.decomposition import TruncatedSVD

    class Wrapped(lm.Model):
        name = "wrapped"

        def learn(self, data):
            self.svd = TruncatedSVD(4, random_state=0).fit(data.history.to_scipy())

        def score(self, queries):
            return self.svd.inverse_transform(self.svd.transform(queries.history.to_scipy()))

        def get_state(self):
            return {"fitted": vars(self.svd)}

        def set_state(self, state):
            self.svd = TruncatedSVD()
            vars(self.svd).update(state["fitted"])

    fitted = Wrapped().fit(model.data)
    fitted.save(tmp_path / "m")
    loaded = lm.load_model(tmp_path / "m", memory_map=memory_map)
    assert loaded.recommend().equals(fitted.recommend())


def test_a_model_migrates_its_own_state_and_settings(model, plugins, tmp_path):
    class OldSettings(lm.Settings):
        size: int = 1
        power: int = 1

    class Old(lm.Model):
        name = "versioned"
        settings: OldSettings
        counts: np.ndarray = np.arange(3)

    Old(size=5).fit(model.data).save(tmp_path / "old")

    class NewSettings(lm.Settings):
        k: int = 1
        power: int = 2

    class New(lm.Model):
        name = "versioned"
        settings: NewSettings
        totals: np.ndarray

    with pytest.raises(lm.LikemindError, match=r"no 'totals'.*state_version"):
        lm.load_model(tmp_path / "old")

    def migrate(saved):
        saved.state["totals"] = saved.state.pop("counts")
        saved.settings["k"] = saved.settings.pop("size")

    New.state_version, New.migrate = 2, staticmethod(migrate)
    loaded = lm.load_model(tmp_path / "old")
    assert (loaded.spec, loaded.totals.tolist()) == ("versioned:k=5,power=1", [0, 1, 2])
    loaded.save(tmp_path / "new")
    New.state_version = 1
    with pytest.raises(lm.LikemindError, match=r"state version 2.*Upgrade"):
        lm.load_model(tmp_path / "new")
