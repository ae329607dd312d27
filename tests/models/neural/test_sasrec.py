import numpy as np
import polars as pl
import pytest

import likemind as lm

torch = pytest.importorskip("torch")
ITEMS = 30


def walks(users=120, length=12):
    """Everyone walks round the items in order, from a place of their own."""
    user, step = np.indices((users, length)).reshape(2, -1)
    return pl.DataFrame({"user": user, "item": (user + step) % ITEMS, "time": 10**9 + step})


@pytest.fixture(scope="module")
def model():
    return lm.SASRec(
        factors=16, max_length=8, negatives=32, batch_size=256, epochs=40, patience=1
    ).fit(walks())


def test_it_learns_what_comes_next_and_stops_early(model):
    assert model.recommend(history=[3, 4, 5], n=1)["item"].to_list() == [6]
    assert model.recommend(history=[5, 20, 21], n=1)["item"].to_list() == [22]
    assert 0 < model.best_epoch < 40


def test_an_explanation_names_the_latest_item_first(model):
    parts = model.explain(None, 6, history=[3, 4, 5]).parts
    assert parts[0].reason == "5 came before"


def test_no_place_sees_a_later_one(model):
    embeddings = torch.randn(1, 6, 16, generator=torch.Generator().manual_seed(0))
    encoder = model.encoder().eval()
    assert torch.allclose(encoder(embeddings)[:, :3], encoder(embeddings[:, :3]), atol=1e-5)


def test_every_target_is_trained_on_once_and_no_held_out_one(model):
    from likemind.models.neural.training import Trainer

    sequences = model.data.sequences
    trainer = Trainer(model._untrained(), sequences, model.settings)
    _, starts, lengths = trainer._windows()
    targets = np.concatenate(
        [start + 1 + np.arange(n) for start, n in zip(starts, lengths, strict=True)]
    )
    never = {*sequences.indptr[:-1], *(sequences.indptr[trainer.held_out + 1] - 1)}
    assert len(trainer.held_out) > 0
    assert sorted(targets) == sorted(set(range(len(sequences.items))) - never)
    assert 0 < lengths.min() <= lengths.max() == 8


def test_the_seed_alone_decides_and_the_callers_random_numbers_are_untouched():
    def scores(seed):
        return lm.SASRec(factors=8, epochs=1, seed=seed).fit(walks(40)).recommend()["score"]

    before = torch.get_rng_state()
    assert scores(1).equals(scores(1))
    assert not scores(1).equals(scores(2))
    assert torch.equal(before, torch.get_rng_state())


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr("likemind.models.neural.training._PLACES_PER_SHARD", 16)
    scores = []
    for count in (1, 2):
        with lm.threads(count):
            scores.append(lm.SASRec(factors=8, epochs=1).fit(walks(40)).recommend()["score"])
    assert scores[0].equals(scores[1])


def test_without_pytorch_or_order_it_says_what_to_do(model, monkeypatch, tmp_path):
    with pytest.raises(lm.LikemindError, match="--format sequences"):
        lm.SASRec().fit(walks().drop("time"))
    model.save(tmp_path / "saved.model")
    monkeypatch.setattr("likemind.models.neural.base.find_spec", lambda _: None)
    for call in (lambda: lm.SASRec().fit(walks()), lambda: lm.load_model(tmp_path / "saved.model")):
        with pytest.raises(lm.LikemindError, match=r"\[neural\]"):
            call()


def test_data_too_small_to_hold_any_out_gets_every_epoch():
    model = lm.SASRec(factors=8, epochs=4, patience=1).fit(walks(users=4))
    assert model.best_epoch == 4


def test_with_no_second_events_the_untrained_network_has_no_opinion():
    model = lm.SASRec(factors=8).fit(walks(length=1))
    assert set(model.recommend([0], n=3)["source"]) == {"popular"}
    assert set(model.similar(0, n=3)["source"]) == {"popular"}


def test_a_device_that_the_machine_lacks_is_refused(monkeypatch):
    monkeypatch.setattr("likemind.models.neural.training.best_device", lambda: "cpu")
    with pytest.raises(lm.LikemindError, match="no cuda device"):
        lm.SASRec(device="cuda").fit(walks(users=4))
