import json

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.protocol import choose_protocol
from likemind.models.conformance import sample_tables
from likemind.models.frequentist import fitting
from likemind.pipeline import Pipeline
from likemind.pipeline.queries import Queries
from likemind.pipeline.retrieval import score_table

ROWS, USERS, ITEMS = sample_tables()
# In a family's company, ratings are a point lower.
ROWS = ROWS.with_columns((pl.col("rating") - (pl.col("companion") == "family")).clip(1, 5))
USERS = pl.concat(
    [USERS, pl.DataFrame({"user": "new", "age": 30, "region": "region 2"}, USERS.schema)]
)
DATA = lm.Dataset(ROWS, USERS, ITEMS, context=["companion"])
LEVELS = np.arange(1, 6)


@pytest.fixture(scope="module")
def model():
    return lm.Frequentist().fit(DATA)


def tastes(lists):
    return {int(item[1:]) % 3 for item in lists["item"]}


def mean_over_folds(spec, data, split, metric):
    folds = choose_protocol(data, split).folds(data)
    return np.mean([evaluate(lm.model(spec), fold, [metric]).value(metric) for fold in folds])


@pytest.mark.parametrize("method", ["k-means", "c-means", "em"])
@pytest.mark.parametrize("companion", [None, "family"])
def test_equations_1_and_4_over_weighted_counts(method, companion):
    slight = {"smoothing": 1e-6, "context_smoothing": 1e-6}
    model = lm.ClassicFrequentist(groups=3, categories=3, method=method, **slight).fit(DATA)
    groups, categories, rows = model.main.groups, model.main.categories, DATA.rows
    if companion:
        rows = rows.take(rows.context[:, 0] == DATA.context["companion"].index(companion))
    counts = np.zeros((groups.shape[1], categories.shape[1], 5))
    for user, item, rating in zip(rows.user, rows.item, rows.rating, strict=True):
        counts[:, :, int(rating) - 1] += np.outer(groups[user], categories[item])
    table = counts / counts.sum(axis=2, keepdims=True)
    expected = np.einsum("gce,g,ic->ie", table, groups[DATA.users.code("u4")], categories[:-1])
    asked = "u4", DATA.items.ids, {"companion": companion}
    assert model.distribution(*asked).to_numpy() == pytest.approx(expected, abs=1e-4)
    assert model.predict(*asked) == pytest.approx(expected @ LEVELS, abs=1e-3)


def test_the_median_is_the_first_level_that_reaches_half():
    model = lm.Frequentist(estimate="median").fit(DATA)
    chances = model.distribution("u4", DATA.items.ids)
    assert chances.columns == ["1", "2", "3", "4", "5"]
    expected = LEVELS[(chances.to_numpy().cumsum(axis=1) >= 0.5).argmax(axis=1)]
    assert model.predict("u4", DATA.items.ids).tolist() == expected.tolist()


def test_a_lists_score_is_popularity_times_lift_times_liking(model):
    lists = model.recommend(["u4"], n=60, repeats=True)
    items, choices = DATA.items.codes(lists["item"]), model.choices
    lifts = choices.groups[DATA.users.code("u4")] @ (choices.tables.plain[:, 0] / choices.sizes)
    liking = model.distribution("u4", lists["item"]).to_numpy() @ (DATA.mean_rating <= LEVELS)
    expected = (DATA.popularity[items] + 0.5) * (choices.categories[items] @ lifts) * liking
    assert lists["score"].to_numpy() == pytest.approx(expected, rel=1e-3)


def test_short_lists_hold_the_best_of_all_scores():
    data = lm.load("demo:kind=ratings,rows=20k,users=300,items=2000")
    model = lm.Frequentist().fit(data)
    queries = Queries(data, np.arange(300, dtype=np.int32))
    table = score_table(model, queries).copy()
    table[data.rejected.entry_rows(), data.rejected.indices] = -np.inf
    best = -np.sort(-table)[:, :5]
    assert Pipeline(model).lists(queries, 5, repeats=True).scores == pytest.approx(best, rel=1e-4)


def test_a_dwindling_category_does_not_take_over_the_lists():
    data = lm.load("demo:kind=ratings,rows=40k,users=8000,items=1500,seed=5")
    ours, popular = (
        mean_over_folds(spec, data, "holdout", "ndcg@10")
        for spec in ("frequentist:refine=40", "popular")
    )
    assert ours > 1.5 * popular


def test_plain_lists_rank_by_rating_then_popularity():
    model = lm.ClassicFrequentist(categories=3).fit(DATA)
    lists = model.recommend(["u4"], n=60, repeats=True)
    assert lists["score"].to_numpy() == pytest.approx(model.predict("u4", lists["item"]), abs=1e-5)
    users = pl.Series(DATA.popularity[DATA.items.codes(lists["item"])])
    assert lists["score"].n_unique() == 3
    assert lists.sort("score", users, descending=True, maintain_order=True).equals(lists)
    assert model.spec == "frequentist-classic:categories=3"


def test_context_moves_ratings_and_a_new_value_backs_off(model):
    pairs = ROWS["user"], ROWS["item"]
    alone, family = (model.predict(*pairs, {"companion": each}) for each in ("alone", "family"))
    assert (alone - family).mean() == pytest.approx(0.95, abs=0.15)
    context = {"companion": ["alone", "family", None, "a dog"]}
    *_, missing, new = model.predict(["u3"] * 4, "i3", context)
    assert missing == new == model.predict("u3", "i3")[0]
    ignoring = lm.Frequentist(context=False).fit(DATA)
    assert len(set(ignoring.predict(["u3"] * 4, "i3", context))) == 1


def test_context_moves_the_lists_of_events():
    random = np.random.default_rng(0)
    user, item = random.integers(300, size=3000), random.integers(40, size=3000)
    # Each user shops mostly in one season, and each season has its items.
    summer = (user % 2 == 0) ^ (random.random(3000) < 0.3)
    rows = {
        "user": user,
        "item": item // 2 * 2 + summer,
        "season": np.where(summer, "summer", "winter"),
    }
    items = pl.DataFrame({"item": range(40), "kind": ["coat", "sandal"] * 20})
    model = lm.Frequentist().fit(lm.Dataset(pl.DataFrame(rows), items=items, context=["season"]))
    for season, parity in (("winter", 0), ("summer", 1)):
        lists = model.recommend(n=3, context={"season": season})
        assert (lists["item"] % 2 == parity).mean() > 0.9


@pytest.mark.parametrize("spec", ["frequentist", "frequentist-classic:groups=3,categories=3"])
def test_cold_users_and_items(spec):
    model = lm.model(spec).fit(DATA)
    assert tastes(model.recommend(["new"], n=5)) == {2}
    assert tastes(model.recommend(attributes={"region": "region 1"}, n=5)) == {1}
    history = {"i0": 5, "i3": 4, "i6": 5, "i9": 4, "i12": 4, "i15": 5, "i1": 1}
    assert tastes(model.recommend(history=history, n=5)) == {0}
    suited, other = model.predict(["u2", "u1"], "i59")  # nobody rated it
    assert suited > other + 0.5
    assert model.predict_frame("nobody", "?")["source"][0] == "average-membership"


def test_a_start_from_a_sample_of_users_fits_as_well(monkeypatch):
    data = lm.load("demo:kind=ratings,rows=100k,users=3000,items=200")

    def measures():
        fold = choose_protocol(data, "holdout").fold(data)
        found = evaluate(lm.Frequentist(), fold, ["rmse", "ndcg@10"])
        return found.value("rmse"), found.value("ndcg@10")

    whole = measures()
    monkeypatch.setattr(fitting, "_SAMPLE_ROWS", 20_000)
    monkeypatch.setattr(fitting, "_SAMPLE_USERS", 100)
    sampled = measures()
    assert sampled != whole
    assert sampled == pytest.approx(whole, abs=0.012)


def test_continuous_ratings_around_zero_are_binned():
    noise = np.random.default_rng(0).uniform(-0.2, 0.2, len(ROWS))
    rows = ROWS.with_columns((pl.col("rating") - 3 + noise) * 100)
    model = lm.Frequentist().fit(lm.Dataset(rows, USERS, ITEMS))
    chances = model.distribution("u0", ["i0", "i1"])
    assert chances.width <= 10
    assert chances.sum_horizontal().to_numpy() == pytest.approx(1, abs=1e-4)
    suited, other = (model.predict([f"u{3 * n}" for n in range(99)], i) for i in ("i0", "i1"))
    assert suited.mean() > 0 > other.mean()


def test_without_ratings_the_levels_are_chosen_or_not():
    events = lm.Dataset(ROWS.select("user", "item"), USERS, ITEMS)
    views = {"user_view": "attributes", "item_view": "attributes", "groups": 1}
    hard = lm.ClassicFrequentist(**views).fit(events).distribution("u0", "i0")
    of_its_kind = ROWS.filter(pl.col("item").str.slice(1).cast(int) % 3 == 0)
    assert hard["1"][0] == pytest.approx(len(of_its_kind) / (601 * 20), rel=1e-2)
    suited, other = lm.Frequentist().fit(events).distribution("u0", ["i0", "i1"])["1"]
    assert suited > 2 * other


def test_a_little_data_still_gives_personal_lists():
    rows = [(u, i + u % 2 * 6) for u in range(12) for i in range(6) if i != u // 2]
    model = lm.Frequentist().fit(pl.DataFrame(rows, ["user", "item"], orient="row"))
    assert model.recommend(n=1)["item"].to_list() == [u // 2 + u % 2 * 6 for u in range(12)]


def test_a_context_with_very_many_values_keeps_the_commonest():
    rows = ROWS.with_columns(place=pl.format("place {}", pl.int_range(pl.len()) % 2000))
    model = lm.Frequentist(refine=2).fit(lm.Dataset(rows, context=["place"]))
    assert len(model.main.tables.tables) == 256


def test_the_overview_is_plain_and_shows_the_context(model):
    overview = json.loads(json.dumps(model.overview(), allow_nan=False))
    assert np.shape(overview["cells"]) == (len(overview["groups"]), len(overview["categories"]))
    assert sum(group["size"] for group in overview["groups"]) == 600
    effects = {each["value"]: each["effect"] for each in overview["context"]}
    assert effects == pytest.approx({"alone": 0.45, "family": -0.45}, abs=0.15)


def test_a_view_without_attributes_is_refused():
    with pytest.raises(lm.LikemindError, match=r"needs item attributes.*--items"):
        lm.Frequentist(item_view="mixed").fit(ROWS)


def test_movielens_100k(real_data):
    data = lm.load(real_data / "ml-100k")
    assert mean_over_folds("frequentist", data, "given", "mae") <= 0.76
    assert mean_over_folds("frequentist", data, "given", "rmse") <= 0.96
    ours, popular = (
        mean_over_folds(s, data, "given:fold=1", "ndcg@10") for s in ("frequentist", "popular")
    )
    assert ours > 1.3 * popular


def test_context_lowers_the_error_on_depaulmovie(real_data):
    data = lm.load(real_data / "depaulmovie")
    used, ignored = (
        mean_over_folds(f"frequentist:context={each}", data, "kfold:by=row", "rmse")
        for each in ("true", "false")
    )
    assert used < ignored - 0.01


def test_impressions_are_not_choices():
    rows = DATA.to_frame().select("user", "item", event=pl.lit("purchase"))
    shown = rows.with_columns(pl.col("item").reverse(), event=pl.lit("impression"))
    clean, noisy = (lm.Frequentist().fit(each) for each in (rows, pl.concat([rows, shown])))
    assert np.allclose(noisy.main.counts, clean.main.counts)
