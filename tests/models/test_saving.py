import json
import zipfile

import numpy as np
import pytest

import likemind as lm
from likemind.models.conformance import sample_tables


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


def test_state_that_would_be_lost_is_refused(model, tmp_path, monkeypatch):
    monkeypatch.setattr("likemind.models.state.SUBCLASSES", {})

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
