import math

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import likemind as lm
from likemind.evaluation.metrics import parse_metric
from likemind.evaluation.protocol import choose_protocol
from likemind.experiments.tuning import best_trial, tune

RMSE, NDCG = map(parse_metric, ["rmse", "ndcg@10"])


def test_the_defaults_come_first_and_named_settings_stay():
    trials = tune(lm.ItemKNN(k=7), RMSE, 6, lambda model: float(len(model.spec)))
    assert trials[0].model.spec == "item-knn:k=7"
    assert {trial.model.settings.k for trial in trials} == {7}
    assert len({trial.model.spec for trial in trials}) == 6
    assert best_trial(trials, RMSE).value == min(trial.value for trial in trials)
    assert best_trial(trials, NDCG).value == max(trial.value for trial in trials)


def test_the_search_closes_in_on_the_best_and_is_seeded():
    def measure(model):
        return abs(math.log(model.settings.user_damping / 2))

    model = lm.Bias(item_damping=1)
    first, again, other = (tune(model, RMSE, 30, measure, seed) for seed in (0, 0, 1))
    assert best_trial(first, RMSE).model.settings.user_damping == pytest.approx(2, rel=0.15)
    assert [t.value for t in first] == [t.value for t in again] != [t.value for t in other]


def test_settings_that_cannot_be_fitted_lose():
    def measure(model):
        if model.settings.user_damping != lm.Bias().settings.user_damping:
            raise lm.LikemindError("too large")
        return 5.0

    trials = tune(lm.Bias(), RMSE, 4, measure)
    assert [math.isnan(trial.value) for trial in trials] == [False, True, True, True]
    assert best_trial(trials, RMSE) is trials[0]


def test_a_model_without_a_space_has_one_trial():
    assert len(tune(lm.Mean(), RMSE, 5, lambda _: 1.0)) == 1


@pytest.mark.parametrize("split", ["holdout", "time:test=0.2", "users:folds=1"])
def test_test_rows_reach_neither_the_tuned_settings_nor_the_model(ratings, fits, split, tmp_path):
    frame = ratings.to_frame()
    tested = pl.Series(choose_protocol(ratings, split).split.divide(ratings, 0).test)
    changed = frame.with_columns(
        rating=pl.when(tested).then(9 - pl.col("rating")).otherwise("rating")
    )
    found, saved = [], []
    for table in (frame, changed):
        found.append(lm.benchmark(table, "item-knn", split=split, tune=3))
        fits[-1].save(tmp_path / "model")
        saved.append((tmp_path / "model").read_bytes())
    assert_frame_equal(found[0].trials, found[1].trials)
    assert saved[0] == saved[1]
    assert found[0].table["rmse"][0] < found[1].table["rmse"][0]


def test_ratings_and_lists_are_tuned_apart_and_trials_resume(ratings, fits, tmp_path):
    def run():
        return lm.benchmark(ratings, ["item-knn", "ease"], split="holdout", tune=4, out=tmp_path)

    first = run()
    chosen = first.trials.filter("chosen", pl.col("model") != "bias").select("model", "metric")
    assert chosen.rows() == [("item-knn", "rmse"), ("item-knn", "ndcg@10"), ("ease", "ndcg@10")]
    best = first.trials.filter(model="ease").sort("value")["spec"][-1]
    assert first.by_fold.filter(model="ease")["fitted"].item() == best

    entries = sorted(tmp_path.rglob("*.npz"))
    for entry in entries[::3]:
        entry.unlink()
    fits.clear()
    assert_frame_equal(run().trials, first.trials)
    assert len(fits) == len(entries[::3])
