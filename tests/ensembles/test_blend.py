import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.ensembles.stacking import ListEvidence, RatingEvidence, learn_weights
from likemind.kernels.standardise import FLOOR, standardised
from likemind.models.conformance import sample_tables


@pytest.fixture(scope="module")
def data():
    return lm.Dataset(*sample_tables())


def test_standard_scores_keep_their_order_above_the_floor():
    table = np.array([[5, 3, 1, -1, -99, -np.inf, np.nan]], np.float32)
    row = standardised(table, np.ones(1, np.float32), np.full(1, 2, np.float32))[0]
    assert row[:4] == pytest.approx([2, 1, 0, -0.75])
    assert row[3] > row[4] > FLOOR == row[5] == row[6]


def test_rating_weights_recover_a_planted_mix():
    random = np.random.default_rng(0)
    predictions = random.normal(3, 1, (5000, 3)).astype(np.float32)
    ratings = predictions @ [0.7, 0.3, -0.2] + 0.6 + random.normal(0, 0.1, 5000)
    weights, alone = learn_weights(RatingEvidence(predictions, ratings), 3)
    assert weights.members == pytest.approx([0.7, 0.3, 0], abs=0.02)
    assert alone.members.tolist() == [1, 0, 0]


def test_list_weights_recover_a_planted_mix():
    random = np.random.default_rng(0)
    features = random.normal(size=(4000, 30, 4)).astype(np.float32)
    chosen = (features @ [1.5, 0.7, 0, -0.5] + random.gumbel(size=(4000, 30))).argmax(axis=1)
    evidence = ListEvidence(
        features, np.ones((4000, 30), bool), np.eye(30, dtype=np.float32)[chosen]
    )
    weights, _ = learn_weights(evidence, 3)
    assert [*weights.members, weights.extra] == pytest.approx([1.5, 0.7, 0, -0.5], abs=0.08)


def test_a_useless_member_is_dropped_and_the_rest_see_all_rows(data):
    blend = lm.model("blend:models=random+(item-knn:k=20)").fit(data)
    assert [member.spec for member in blend.members] == ["item-knn:k=20"]
    assert blend.members[0].data is data


def test_a_misspelt_member_is_refused_at_once():
    with pytest.raises(lm.LikemindError, match="Did you mean 'ease'"):
        lm.model("blend:models=easy+ials")


def test_auto_beats_the_baselines_and_says_what_it_chose(data):
    results = lm.benchmark(data, ["auto:trials=2"], split="holdout", metrics=["rmse", "ndcg@10"])
    rows = {row["model"]: row for row in results.table.iter_rows(named=True)}
    assert rows["auto:trials=2"]["rmse"] < 0.8 * rows["bias"]["rmse"]
    assert rows["auto:trials=2"]["ndcg@10"] > 2 * rows["popular"]["ndcg@10"]


def test_auto_allows_repeats_only_where_users_come_back(data):
    shop = lm.Auto(trials=0, goal="lists").fit(lm.load("demo:rows=20000"))
    assert shop.recommends_repeats
    assert "recurrent" in [member.name for member in shop.members]
    assert "may repeat" in shop.notes[0]
    assert not lm.Auto(trials=0, goal="lists").fit(data).recommends_repeats


def test_auto_stops_searching_when_time_is_up(data):
    auto = lm.Auto(seconds=1e-9).fit(data)
    assert [member.name for member in auto.members] == ["bias", "popular"]
    assert any("Time ran out" in note for note in auto.notes)


def test_auto_trains_on_a_single_row():
    auto = lm.Auto().fit(pl.DataFrame({"user": ["u"], "item": ["a"]}))
    assert auto.recommend(["v"])["item"].to_list() == ["a"]
    assert "too few rows" in auto.notes[-1]
