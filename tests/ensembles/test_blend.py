from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import likemind as lm
from likemind._core.sparse import Sparse
from likemind.ensembles.scaling import DEPTH, FLOOR, HEAD, blended
from likemind.ensembles.weighing import ListValidation, RatingValidation, learn_weights
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.protocol import choose_protocol
from likemind.kernels.lists.ranking import ItemFilter
from likemind.models.conformance import sample_tables
from likemind.pipeline.scorer import Retrieval


@pytest.fixture(scope="module")
def data():
    return lm.Dataset(*sample_tables())


def slow_standard_scores(row, seen):
    best = np.sort(row[np.isfinite(row) & ~seen])[::-1][:DEPTH]
    zero = best[-1] if len(best) else 0
    unit = (best[:HEAD] - zero).sum() / max(min(len(best), HEAD), 1) or 1
    values = (np.where(np.isfinite(row), row, 0) - zero) / unit
    return np.where(np.isfinite(row), values * FLOOR / (FLOOR + values.clip(max=0)), FLOOR)


@pytest.mark.parametrize("width", [1, 30, 128, 700, 5000])
def test_standard_scores_follow_their_definition(width):
    random = np.random.default_rng(width)
    table = random.normal(size=(40, width)).astype(np.float32)
    table[::4] = table[::4].round()
    table[1::4].sort()
    table[random.random(table.shape) < np.linspace(0, 1, 40)[:, None] ** 0.3] = -np.inf
    table[random.random(table.shape) < 0.02] = np.nan
    seen = random.random(table.shape) < 0.2
    order = np.arange(width, dtype=np.int32)
    rules = ItemFilter(Sparse.from_scipy(csr_array(seen)), np.ones(width, bool), order, order)
    member = Retrieval(SimpleNamespace(item_filter=lambda _: rules), table)
    total, scored = blended([member], np.float32([2]), None, repeats=False)
    expected = np.array(list(map(slow_standard_scores, table, seen)))
    np.testing.assert_allclose(total, 2 * expected, rtol=1e-4, atol=1e-4)
    assert (scored == np.isfinite(table)).all()


def test_rating_weights_recover_a_planted_mix():
    random = np.random.default_rng(0)
    predictions = random.normal(3, 1, (5000, 3)).astype(np.float32)
    ratings = predictions @ [0.7, 0.3, -0.2] + 0.6 + random.normal(0, 0.1, 5000)
    weights, alone = learn_weights(RatingValidation(predictions, ratings), 3)
    assert weights.members == pytest.approx([0.7, 0.3, 0], abs=0.02)
    assert alone.members.tolist() == [1, 0, 0]


def test_list_weights_recover_a_planted_mix():
    random = np.random.default_rng(0)
    features = random.normal(size=(4000, 30, 4)).astype(np.float32)
    chosen = (features @ [1.5, 0.7, 0, -0.5] + random.gumbel(size=(4000, 30))).argmax(axis=1)
    evidence = ListValidation(
        features, np.ones((4000, 30), bool), np.eye(30, dtype=np.float32)[chosen]
    )
    weights, _ = learn_weights(evidence, 3)
    assert [*weights.members, weights.extra] == pytest.approx([1.5, 0.7, 0, -0.5], abs=0.08)


def test_a_useless_member_is_dropped_and_the_rest_see_all_rows(data):
    blend = lm.model("blend:models=random+(item-knn:k=20)").fit(data)
    assert [member.spec for member in blend.members] == ["item-knn:k=20"]
    assert blend.members[0].data is data


def test_where_no_member_has_an_opinion_the_popular_items_follow(data):
    blend = lm.model("blend:models=ease").fit(data)
    blend.popularity_weight = -0.5
    stranger = blend.recommend(attributes=data.users.attributes.row(0, named=True))
    assert set(stranger["source"]) == {"popular"}
    assert stranger["item"].equals(lm.Popular().fit(data).recommend(["new"])["item"])


@pytest.mark.parametrize("described", [False, True])
def test_a_member_is_judged_by_the_lists_that_it_really_gives(described):
    shop = lm.load("demo:rows=6k,users=1500,items=200")
    shop = shop if described else lm.Dataset(shop.to_frame().select("user", "item", "time"))
    fold = choose_protocol(shop, "time").fold(shop)
    result = evaluate(member := lm.IALS(), fold, ["ndcg@10"])
    by_list = result.measurements["ndcg@10"].totals[fold.list_test.owners]
    is_new = fold.activity[fold.list_test.owners] == 0
    assert is_new.any()
    alone = ListValidation.gather([member], fold).judge(np.ones(1, np.float32))
    assert -alone.loss == pytest.approx(by_list[described | ~is_new].mean(), abs=0.002)


def test_large_data_is_compared_on_a_sample_and_learned_whole(data, monkeypatch):
    monkeypatch.setattr("likemind.ensembles.stack.MOST_ROWS_TO_CHOOSE_ON", len(data) // 2)
    auto = lm.Auto(goal="lists").fit(data)
    assert "compared on a random" in auto.notes[1]
    assert not any("Tuned" in note for note in auto.notes)
    assert all(member.data is data for member in auto.members)


def test_a_named_split_is_used_as_written_and_a_benchmark_still_judges():
    shop = lm.load("demo:rows=5k")
    cut = int(np.median(shop.rows.time))
    blend = lm.Blend(split=f"time:cut={cut}")
    blend.follow(choose_protocol(shop, events=["purchase"]), [])
    (fold,) = blend.validation_folds(shop)
    assert (len(fold.train), fold.relevance.events) == ((shop.rows.time < cut).sum(), ("purchase",))
    assert len(lm.Blend(split="kfold:folds=3").validation_folds(shop)) == 3


def test_small_data_is_drawn_several_times_but_cut_once(data):
    assert len({fold.test.fingerprint for fold in lm.Blend().validation_folds(data)}) == 5
    assert len(lm.Blend().validation_folds(lm.load("demo:rows=5k"))) == 1


def test_tuning_does_not_multiply_the_few_users_of_a_large_catalogue(monkeypatch):
    settings, learn = set(), lm.EASE.learn
    monkeypatch.setattr(
        lm.EASE, "learn", lambda *given: (settings.add(given[0].settings), learn(*given))
    )
    monkeypatch.setattr("likemind.ensembles.search._LARGE_CATALOGUE", 100)
    monkeypatch.setattr("likemind.ensembles.auto.auto_candidates", lambda *_: ["ease"])
    lm.Auto(goal="lists", trials=4).fit(lm.load("demo:kind=ratings,rows=2k,users=50,items=300"))
    assert len(settings) == 4
    assert not any(each.locality for each in settings)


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
    assert shop.tags.repeats
    assert "recurrent" in shop.notes[1]
    assert "may repeat" in shop.notes[0]
    assert not lm.Auto(trials=0, goal="lists").fit(data).tags.repeats


def test_auto_stops_searching_when_time_is_up(data):
    auto = lm.Auto(seconds=1e-9).fit(data)
    assert [member.name for member in auto.members] == ["bias", "popular"]
    assert any("Time ran out" in note for note in auto.notes)


def test_a_slow_model_is_compared_in_draft_and_kept_in_full(monkeypatch):
    monkeypatch.setattr("likemind.ensembles.validation._SECONDS_WORTH_A_DRAFT", 0)
    fits, learn = [], lm.BayesianFM.learn

    def noted(model, data):
        fits.append((len(data), model.settings.iterations))
        learn(model, data)

    monkeypatch.setattr(lm.BayesianFM, "learn", noted)
    ratings = lm.load("demo:kind=ratings,rows=6000")
    auto = lm.Auto(goal="ratings", trials=0).fit(ratings)
    assert any(note.startswith("Compared bayesian-fm") for note in auto.notes)
    assert {sweeps for rows, sweeps in fits if rows < len(ratings)} == {50}
    assert fits[-1] == (len(ratings), lm.BayesianFM().settings.iterations)


def test_auto_trains_on_a_single_row():
    auto = lm.Auto().fit(pl.DataFrame({"user": ["u"], "item": ["a"]}))
    assert auto.recommend(["v"])["item"].to_list() == ["a"]
    assert "too few rows" in auto.notes[-1]
