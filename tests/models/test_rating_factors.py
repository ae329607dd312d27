"""`mf` and `bayesian-fm` find what was planted in generated ratings."""

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind._core import memory
from likemind._core.pool import threads
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.protocol import choose_protocol
from likemind.models.bayesian_fm.averaging import Factorisation, ProductMean
from likemind.models.factorization.biased_kernels import biased_zeros, pair_predictions

USERS, ITEMS, NOISE, DAY = 300, 120, 0.4, 86_400
FM = "bayesian-fm:iterations=80"
BOTH = pytest.mark.parametrize("spec", ["mf", FM])
TASTES, TRAITS = np.split(np.random.default_rng(0).normal(0, 0.8, (USERS + ITEMS, 2)), [USERS])


def planted(rows=12_000, noise=NOISE):
    """Distinct pairs in random order, with the `truth` that the `rating` scatters around."""
    random = np.random.default_rng(1)
    user, item = np.divmod(random.choice(USERS * ITEMS, rows, replace=False), ITEMS)
    truth = 3 + (TASTES[user] * TRAITS[item]).sum(axis=1) + 0.3 * np.sin(user) + 0.3 * np.cos(item)
    deviations = noise(user) if callable(noise) else noise
    rating = random.normal(truth, deviations)
    return pl.DataFrame({"user": user, "item": item, "rating": rating, "truth": truth})


def halves(frame):
    """Training rows, and the last sixth to test on."""
    cut = len(frame) * 5 // 6
    return frame[:cut].drop("truth"), frame[cut:]


def error(model, test, column="rating", **asked):
    predictions = model.predict(test["user"], test["item"], **asked)
    return float(np.sqrt(np.mean((predictions - test[column].to_numpy()) ** 2)))


@pytest.fixture(scope="module")
def fitted():
    train, test = halves(planted())
    return {spec: lm.model(spec).fit(train) for spec in ("mf", FM)}, train, test


@BOTH
def test_planted_factors_are_found(fitted, spec):
    models, train, test = fitted
    assert error(models[spec], test, "truth") < 0.2
    assert error(lm.model("bias").fit(train), test, "truth") > 0.8


@BOTH
def test_the_scale_changes_nothing(fitted, spec):
    models, train, test = fitted
    scaled = lm.model(spec).fit(train.with_columns(pl.col("rating") * 25 - 100))
    pairs = test["user"], test["item"]
    assert np.allclose((scaled.predict(*pairs) + 100) / 25, models[spec].predict(*pairs), atol=0.1)


@BOTH
def test_a_stranger_with_a_user_s_history_is_rated_like_that_user(fitted, spec):
    models, train, _ = fitted
    history = dict(train.filter(user=7).select("item", "rating").iter_rows())
    known = models[spec].recommend([7], n=ITEMS).sort("item")
    stranger = models[spec].recommend(history=history, n=ITEMS).sort("item")
    assert np.allclose(known["score"], stranger["score"], atol=0.01 if spec == "mf" else 0.15)


@BOTH
def test_new_ratings_move_a_known_user(fitted, spec):
    model = fitted[0][spec]
    alike, *others = model.similar(0, n=12)["item"]
    before = model.explain(7, alike).score
    liked = model.explain(7, alike, history=dict.fromkeys(others, 6))
    assert model.explain(7, alike, history=dict.fromkeys(others, 0)).score < before - 0.3
    assert liked.score > before + 0.3
    assert sum(part.contribution for part in liked.parts) == pytest.approx(liked.score, abs=1e-3)
    assert any(part.reason.startswith("the user's rating of") for part in liked.parts)


@BOTH
def test_similar_items_have_like_traits(fitted, spec):
    directions = TRAITS / np.linalg.norm(TRAITS, axis=1, keepdims=True)
    item = int(np.linalg.norm(TRAITS, axis=1).argmax())
    assert (directions[fitted[0][spec].similar(item, n=5)["item"]] @ directions[item] > 0.9).all()


@BOTH
def test_threads_change_nothing_on_data_of_several_chunks(spec):
    data = lm.load("demo:kind=ratings,rows=60k")
    models = []
    for count in (1, 2):
        with threads(count):
            models.append(lm.model(spec, iterations=6).fit(data))
    assert np.array_equal(models[0].user_vectors, models[1].user_vectors)
    assert np.array_equal(models[0].item_vectors, models[1].item_vectors)


@BOTH
def test_ratings_without_noise(spec):
    train, test = halves(planted(noise=0))
    assert error(lm.model(spec).fit(train), test) < 0.1


@BOTH
def test_memory_is_checked_first(fitted, spec, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 10_000)
    with pytest.raises(lm.LikemindError, match="fewer factors"):
        lm.model(spec).fit(fitted[1])


@pytest.mark.parametrize(
    "spec",
    ["mf:regularization=1e6", "mf:regularization=1e-9", "mf:factors=1", "bayesian-fm:iterations=1"],
)
def test_extreme_settings_still_answer(fitted, spec):
    _, train, test = fitted
    answers = lm.model(spec).fit(train).predict_frame(test["user"], test["item"])
    assert set(answers["source"]) == {"model"}


def test_attributes_rate_an_item_and_a_user_without_ratings():
    frame = planted()
    users = pl.DataFrame({"user": range(USERS), "x": TASTES[:, 0], "y": TASTES[:, 1]})
    items = pl.DataFrame({"item": range(ITEMS), "x": TRAITS[:, 0], "y": TRAITS[:, 1]})
    is_new = (pl.col("item") < 15) | (pl.col("user") < 30)
    data = lm.Dataset(frame.filter(~is_new).drop("truth"), users, items)
    model, test = lm.model(FM).fit(data), frame.filter(is_new)
    assert error(model, test) < 0.75 * error(lm.model(FM, attributes=False).fit(data), test)
    listed = model.recommend([3], n=ITEMS).sort("item")
    described = model.recommend(attributes=users.drop("user").row(3, named=True), n=ITEMS)
    assert np.allclose(described.sort("item")["score"], listed["score"], atol=1e-3)


def test_unrated_events_tell_a_user_s_taste():
    frame = planted(30_000).with_row_index()
    rated = pl.col("index") % 12 == 0
    views = frame.filter(~rated, pl.col("index") % 12 > 1, pl.col("truth") > 3.5)
    views = views.select("user", "item", rating=None, event=pl.lit("view"))
    ratings = frame.filter(rated).select("user", "item", "rating", event=pl.lit("rating"))
    data, test = lm.Dataset(pl.concat([ratings, views])), frame.filter(pl.col("index") % 12 == 1)
    with_views, without = (lm.model(FM, implicit=each).fit(data) for each in (True, False))
    assert error(with_views, test, "truth") < 0.9 * error(without, test, "truth")


def test_a_day_s_mood_counts_only_when_the_time_is_given():
    frame, random = planted(), np.random.default_rng(2)
    days, moods = random.integers(3, size=len(frame)), random.normal(0, 0.6, (USERS, 3))
    shifted = frame["rating"] + moods[frame["user"], days]
    train, test = halves(frame.with_columns(rating=shifted, time=(20_000 + days) * DAY))
    model, blind = lm.model(FM).fit(train), error(lm.model(FM, time=False).fit(train), test)
    assert error(model, test, time=test["time"]) < 0.8 * blind
    assert error(model, test) < 1.01 * blind
    assert error(model, test, "truth", time=test["time"] + 99 * DAY) < 0.45


def test_context_shifts_tastes_and_backs_off_when_absent():
    frame = planted()
    out = np.random.default_rng(2).random(len(frame)) < 0.2
    shifted = frame["rating"] + out * (1 + TRAITS[frame["item"], 0])
    train, test = halves(frame.with_columns(rating=shifted, place=np.where(out, "out", "home")))
    data = lm.Dataset(train, context=["place"])
    model, blind = lm.model(FM).fit(data), error(lm.model(FM, context=False).fit(data), test)
    assert error(model, test, context={"place": test["place"]}) < 0.75 * blind
    assert error(model, test) == error(model, test, context={"place": "at sea"}) < 1.01 * blind


def test_a_list_s_scores_are_the_ratings_in_its_context_and_time():
    data = lm.load("demo:kind=ratings,rows=20k")
    model, frame = lm.model("bayesian-fm:iterations=20").fit(data), data.to_frame()
    user, time = frame["user"][0], frame["time"][0]
    for asked in ({}, {"context": {"companion": frame["companion"][0]}, "time": time}):
        lists = model.recommend([user], n=300, **asked)
        ratings = model.predict(user, lists["item"], **asked)
        assert np.allclose(lists["score"].clip(*data.scale), ratings, atol=1e-4)


def test_ratings_that_pile_up_are_ordinal_by_default(fitted):
    stars = planted()["rating"].to_numpy()
    train, test = halves(planted().with_columns(rating=np.digitize(stars, [1, 1.2, 2, 2.5]) + 1))
    model = lm.model(FM).fit(train)
    assert error(model, test) < 0.98 * error(lm.model(FM, ordinal=False).fit(train), test)
    gaps = np.diff(model.posterior.scale.cuts)
    assert np.allclose(gaps / gaps.sum(), np.array([0.2, 0.8, 0.5]) / 1.5, atol=0.04)
    assert "ordinal" in model.notes[0]
    assert not fitted[0][FM].notes


@pytest.mark.parametrize("ordinal", [False, True])
def test_uncertainty_is_calibrated(ordinal):
    train, test = halves(planted(noise=lambda user: np.where(user % 2, 0.7, 0.35)))
    model = lm.model(FM, ordinal=ordinal).fit(train)
    answers = model.uncertainty(test["user"], test["item"])
    assert np.array_equal(answers["prediction"], model.predict(test["user"], test["item"]))
    for column, deviation in (("rating", "spread"), ("truth", "standard_error")):
        misses = (test[column] - answers["prediction"]) / answers[deviation]
        assert 0.58 < (misses.abs() < 1).mean() < 0.85  # 0.68 for normal misses
    erratic = test["user"] % 2 == 1
    assert (
        answers["spread"].filter(erratic).mean() > 1.3 * answers["spread"].filter(~erratic).mean()
    )
    known, *unknown = model.uncertainty([1, "new", 1], [1, 1, "new"])["standard_error"]
    assert min(unknown) > 2 * known


def test_the_saved_model_does_not_grow_with_the_chain(fitted, tmp_path):
    sizes = []
    for iterations in (20, 120):
        lm.model(FM, iterations=iterations).fit(fitted[1]).save(tmp_path / "fm.model")
        sizes.append((tmp_path / "fm.model").stat().st_size)
    assert sizes[1] < 1.01 * sizes[0]


def test_the_mean_of_products_is_exact_within_its_rank():
    random = np.random.default_rng(0)
    rows, columns = np.indices((20, 10), np.int32).reshape(2, -1)
    mean, predictions = ProductMean(15, np.ones(20), np.ones(10)), []
    for _ in range(12):
        left, right = biased_zeros(20, 3), biased_zeros(10, 3)
        left[:, :4], right[:, :4] = random.normal(size=(20, 4)), random.normal(size=(10, 4))
        mean.add(Factorisation(left, right, np.ones(4, np.float32)))
        predictions.append(pair_predictions(left, rows, right, columns))
    left, right, _ = mean.result()
    expected = np.mean(predictions, axis=0)
    assert np.allclose(pair_predictions(left, rows, right, columns), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "split", "folds", "spec", "most"),
    [
        ("ml-100k", "given", 1, "mf", 0.92),
        ("ml-100k", "given", 1, "bayesian-fm", 0.881),
        ("depaulmovie", "kfold:folds=5,by=row", 5, "bayesian-fm", 0.86),
    ],
)
def test_accuracy_on_public_data(real_data, name, split, folds, spec, most):
    data = lm.load(real_data / name)
    chosen = [choose_protocol(data, split).fold(data, number) for number in range(folds)]
    errors = [evaluate(lm.model(spec), fold, ["rmse"]).value("rmse") for fold in chosen]
    assert np.mean(errors) <= most


@BOTH
@pytest.mark.parametrize("every", [1000, 100_000])
def test_far_outliers_on_the_scale_spoil_nothing(fitted, spec, every):
    models, train, test = fitted
    wild = pl.when(pl.int_range(pl.len()) % every == 0).then(9999).otherwise("rating")
    model = lm.model(spec).fit(lm.Dataset(train.with_columns(rating=wild), scale=(-99, 9999)))
    assert error(model, test) < 1.05 * error(models[spec], test)
    assert model.recommend(history={1: 999}).equals(model.recommend(history={1: 99}))


def test_an_outlier_is_told_from_the_few_that_are_not_five_stars():
    stars = pl.when(pl.col("rating") < 0.5).then(1).otherwise(5)
    train, test = halves(planted().with_columns(rating=stars))
    assert (train["rating"] == 5).mean() > 0.98
    plain = lm.model("mf").fit(train)
    assert plain.bounds is None
    wild = pl.when(pl.int_range(pl.len()) == 0).then(9999).otherwise("rating")
    model = lm.model("mf").fit(lm.Dataset(train.with_columns(rating=wild), scale=(1, 9999)))
    # The scale now reaches to 9999, so predictions above 5 are no longer clipped.
    assert error(model, test) < 1.2 * error(plain, test)
