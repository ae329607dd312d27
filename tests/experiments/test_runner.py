import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import likemind as lm
from likemind.evaluation.protocol import choose_protocol

METRICS = ["rmse", "ndcg@10"]


@pytest.fixture(scope="module")
def results(ratings):
    models = ["user-knn:similarity=cosine/msd,k=20/40", "item-knn:k=040", lm.EASE()]
    return lm.benchmark(ratings, models, split="kfold:folds=3", metrics=METRICS)


def test_the_table_has_each_model_as_written_and_the_baselines(results):
    grid = {f"user-knn:similarity={name},k={k}" for name in ("cosine", "msd") for k in (20, 40)}
    baselines = {"mean", "bias", "popular", "random"}
    assert set(results.table["model"]) == grid | baselines | {"item-knn:k=040", "ease"}
    assert set(results.table.filter("baseline")["model"]) == baselines
    assert set(results.table.filter(pl.col("rmse").is_null())["model"]) == {"ease", "popular"}
    assert results.table["rmse"].drop_nulls().is_sorted()


def test_each_figure_is_the_mean_over_folds_of_what_predict_gives(ratings, results):
    errors = []
    for fold in choose_protocol(ratings, "kfold:folds=3").folds(ratings):
        test, model = fold.test.to_frame(), lm.UserKNN(similarity="msd", k=20).fit(fold.train)
        predicted = model.predict(test["user"], test["item"], time=test["time"])
        errors.append(np.sqrt(np.mean((predicted - test["rating"].to_numpy()) ** 2)))
    row = results.table.filter(model="user-knn:similarity=msd,k=20")
    assert row["rmse"].item() == pytest.approx(np.mean(errors), rel=1e-5)


def test_ratings_and_lists_are_ranked_apart(results):
    by_rating, by_list = results.rankings
    assert "ease" not in by_rating.table["model"]
    assert by_rating.table["rmse"].is_sorted()
    assert by_list.table["ndcg@10"].is_sorted(descending=True)
    assert by_list.headline.startswith(by_list.winner)


def test_p_values_follow_from_the_per_user_values(ratings):
    results = lm.benchmark(ratings, "item-knn", split="holdout", metrics="ndcg@10")
    values = results.per_user.pivot("model", index="user", values="ndcg@10").drop_nulls()
    best, second, last = results.comparisons.iter_rows(named=True)
    expected = stats.ttest_rel(values[last["model"]], values[best["model"]]).pvalue
    assert last["p_value"] == pytest.approx(expected, rel=1e-3)
    assert last["p_holm"] == pytest.approx(3 * last["p_value"], rel=1e-6, abs=0)  # three pairs
    assert second["p_value"] * 0.999 <= second["p_holm"] <= 2.001 * second["p_value"]

    bands = results.by_activity.filter(model="item-knn")
    assert bands["users"].sum() == len(values)
    assert np.average(bands["value"], weights=bands["users"]) == pytest.approx(
        values["item-knn"].mean()
    )


def test_the_verdict_admits_a_tie_and_a_pick_on_test_rows(ratings):
    models = ["ease:regularization=100/100.01"]
    (ranking,) = lm.benchmark(ratings, models, split="holdout", metrics="ndcg@10").rankings
    assert ranking.table["standing"].to_list() == ["best", "tied", "worse", "worse"]
    assert "the best baseline, popular" in ranking.details[0]
    assert "which is significant" in ranking.details[0]
    assert "level with" in ranking.details[1] or "not significant" in ranking.details[1]
    assert ranking.picked_on_test
    assert "optimistic" in ranking.details[-1]


def test_samples_are_the_models_own_lists_with_titles(ratings, results):
    train = choose_protocol(ratings, "kfold:folds=3").fold(ratings).train
    shown = results.sample_lists.filter(model="ease")
    users = shown["user"].unique(maintain_order=True)
    assert shown["item"].to_list() == lm.EASE().fit(train).recommend(users)["item"].to_list()
    assert (shown["title"] != shown["item"]).all()
    assert set(results.sample_histories["user"]) == set(users)


class Broken(lm.ItemKNN):
    def learn(self, data):
        raise ZeroDivisionError("no luck")


def test_one_failure_does_not_lose_the_rest(ratings, fits):
    results = lm.benchmark(ratings, [Broken(), "user-knn"], metrics="rmse")
    assert results.failures == {"item-knn": "ZeroDivisionError: no luck"}
    assert set(results.table["model"]) == {"user-knn", "mean", "bias"}
    assert sum(isinstance(model, Broken) for model in fits) == 1


def test_what_the_data_cannot_feed_is_named_before_any_work(ratings, fits):
    events = lm.Dataset(ratings.to_frame().select("user", "item"))
    for arguments, message in [
        ({"models": "bias"}, "bias needs ratings"),
        ({"metrics": "rmse"}, "rmse needs ratings"),
        ({"metrics": "precision"}, "precision@10"),
        ({"models": "item-knn:kk=3"}, "Did you mean 'k'"),
        ({"models": ["item-knn", Broken()]}, "same spec"),
        ({"tune": -1}, "tune=-1"),
        ({"events": ["buy"]}, "Unknown event type"),
        ({"split": "kfold", "test": events}, "not both"),
    ]:
        with pytest.raises(lm.LikemindError, match=message):
            lm.benchmark(events, **arguments)
    with pytest.raises(lm.LikemindError, match="predicts no ratings"):
        lm.benchmark(ratings, "ease", metrics="rmse")
    assert not fits
    assert "needs ratings" in lm.benchmark(events, ["bias", "item-knn"]).failures["bias"]


def test_test_rows_with_nothing_to_judge_are_an_error(ratings):
    with pytest.raises(lm.LikemindError, match="nothing to judge"):
        lm.benchmark(ratings, "popular", metrics="ndcg@10", threshold=5)


def test_results_survive_saving(results, tmp_path):
    results.save(tmp_path / "saved")
    loaded = lm.Results.load(tmp_path / "saved")
    assert loaded.to_dict() == results.to_dict()
    assert_frame_equal(loaded.per_user, results.per_user)
    assert loaded._repr_html_() == results._repr_html_()
    assert results.rankings[0].winner in loaded.report(tmp_path / "page.html").read_text()


def test_other_damaged_or_newer_files_are_refused(ratings, results, tmp_path, monkeypatch):
    lm.Popular().fit(ratings).save(tmp_path / "model")
    with monkeypatch.context() as patch:
        patch.setattr("likemind.experiments.results.FORMAT_VERSION", 99)
        results.save(tmp_path / "newer")
    (tmp_path / "cut").write_bytes((tmp_path / "newer").read_bytes()[:-100])
    for name, message in [
        ("model", "not a file"),
        ("cut", "damaged"),
        ("newer", "newer"),
        ("x", "read"),
    ]:
        with pytest.raises(lm.LikemindError, match=message):
            lm.Results.load(tmp_path / name)
