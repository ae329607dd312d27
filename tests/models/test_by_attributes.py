"""Content-based and demographic filtering against slow versions of their formulas."""

from typing import get_args

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.data.features import AttributeEncoder
from likemind.models.knn import by_attributes
from likemind.neighbours.measures import SimilarityName

USERS, ITEMS = 30, 20  # the last of each has attributes and no ratings
RANDOM = np.random.default_rng(0)
RATED = RANDOM.random((USERS, ITEMS)) < 0.5
RATED[-1] = RATED[:, -1] = False
RATINGS = RANDOM.integers(1, 6, RATED.shape) * RATED


def attributes(role, count):
    numbers = {name: RANDOM.random(count) for name in ("size", "price")}
    return pl.DataFrame({role: range(count), "kind": RANDOM.choice(list("abc"), count), **numbers})


ROWS = pl.DataFrame(
    dict(zip(("user", "item"), np.nonzero(RATED), strict=True), rating=RATINGS[RATED])
)
USER_TABLE, ITEM_TABLE = attributes("user", USERS), attributes("item", ITEMS)
DATA = lm.Dataset(ROWS, USER_TABLE, ITEM_TABLE)
EVERY_PAIR = tuple(np.indices(RATED.shape).reshape(2, -1))


def similarities(entities, name):
    x = AttributeEncoder.fit(entities.attributes).encode(entities.attributes).to_scipy().toarray()
    gaps, present = np.abs(x[:, None] - x), (x != 0).astype(float)
    distances = {
        "euclidean": np.sqrt((gaps**2).sum(axis=2)),
        "manhattan": gaps.sum(axis=2),
        "mae": gaps.mean(axis=2),
        "msd": (gaps**2).mean(axis=2),
        "rmse": np.sqrt((gaps**2).mean(axis=2)),
    }
    if name in distances:
        return 1 / (1 + distances[name])
    if name == "jaccard":
        return present @ present.T / np.maximum(present[:, None], present).sum(axis=2)
    if name != "cosine":
        x = x - x.mean(axis=int(name in ("pearson", "centered-cosine")), keepdims=True)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    return (x @ x.T).clip(min=0)


def nearest(row, k, allowed):
    row = row * allowed
    return np.where(np.argsort(np.argsort(-row, kind="stable")) < k, row, 0)


def weighted_mean(weights, values, damping=0):
    return (weights * values).sum() / (weights.sum() + damping) if weights.any() else np.nan


def assert_predictions(model, expected):
    found = model.fit(DATA).predict_frame(*EVERY_PAIR)
    expected = np.array([expected(user, item) for user, item in zip(*EVERY_PAIR, strict=True)])
    answered = ~np.isnan(expected)
    assert (found["source"] == "model").to_list() == answered.tolist()
    assert found["prediction"].filter(answered).to_numpy() == pytest.approx(
        expected[answered].clip(1, 5), abs=2e-3
    )


@pytest.mark.parametrize("name", get_args(SimilarityName))
def test_every_similarity_counts_an_absent_feature_as_zero(name):
    found = lm.Content(similarity=name).fit(DATA).related(3).clip(min=0)
    expected = similarities(DATA.items, name)[3] * (np.arange(ITEMS) != 3)
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("neighbours", ["raters", "global"])
def test_content_is_equation_3(neighbours):
    alike = similarities(DATA.items, "euclidean")

    def expected(user, item):
        allowed = (np.arange(ITEMS) != item) & (RATED[user] | (neighbours == "global"))
        return weighted_mean(nearest(alike[item], 4, allowed) * RATED[user], RATINGS[user])

    settings = {"similarity": "euclidean", "estimator": "weighted-mean", "neighbours": neighbours}
    assert_predictions(lm.Content(k=4, **settings), expected)


@pytest.mark.parametrize("own_item", [True, False])
@pytest.mark.parametrize("estimator", ["mean", "weighted-mean", "baseline"])
def test_demographic_is_equations_2_and_3(estimator, own_item):
    of_users, of_items = similarities(DATA.users, "cosine"), similarities(DATA.items, "cosine")
    user_bases = (DATA.biases.mean + DATA.biases.users(DATA.ratings)) * (estimator == "baseline")
    item_biases = DATA.biases.items * (estimator == "baseline")

    def expected(user, item):
        users = nearest(of_users[user], 6, RATED.any(axis=1) & (np.arange(USERS) != user))
        items = nearest(
            of_items[item], 3, RATED.any(axis=0) & ((np.arange(ITEMS) != item) | own_item)
        )
        weights = np.outer(users, items) * RATED
        residuals = RATINGS - user_bases[:, None] - item_biases * RATED[:, item].any()
        weights = weights > 0 if estimator == "mean" else weights
        mean = weighted_mean(weights, residuals, 2 * (estimator == "baseline"))
        return user_bases[user] + item_biases[item] + mean

    settings = {"neighbours": "global", "estimator": estimator, "own_item": own_item}
    assert_predictions(lm.Demographic(k=6, item_k=3, **settings), expected)


def list_scores(model, user):
    lists = model.fit(DATA).recommend([user], n=ITEMS, repeats=True).filter(source="model")
    return np.bincount(lists["item"], lists["score"], ITEMS)


def test_content_lists_sum_each_items_own_neighbours():
    weights = np.array([nearest(row, 5, True) for row in similarities(DATA.items, "cosine")])
    users = RATED.sum(axis=0).astype(float)
    users[-1] = users[:-1].mean()
    expected = weights @ ((RATINGS[2] - 1) / 4 * RATED[2]) * users**0.5
    expected[DATA.rejected.row(2)[0]] = 0
    assert list_scores(lm.Content(k=5), 2) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("user", [2, USERS - 1])
def test_demographic_lists_sum_the_nearest_users(user):
    others = RATED.any(axis=1) & (np.arange(USERS) != user)
    expected = nearest(similarities(DATA.users, "cosine")[user], 5, others) @ RATED
    expected[DATA.rejected.row(user)[0]] = 0
    found = list_scores(lm.Demographic(k=5, rating_power=0), user)
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_stranger_with_attributes_is_served_like_a_listed_user():
    model = lm.Demographic(k=5).fit(DATA)
    stranger = model.recommend(attributes=USER_TABLE.drop("user").row(-1, named=True))
    assert stranger.drop("user").equals(model.recommend([USERS - 1]).drop("user"))
    assert stranger["source"][0] == "model"


def test_the_pool_keeps_the_most_active_users():
    activity = RATED.sum(axis=1)
    assert activity[lm.Demographic(pool=4).fit(DATA).pool].tolist() == sorted(activity)[:-5:-1]


def test_a_new_item_takes_over_how_its_kind_is_rated():
    rows = pl.DataFrame(
        [{"user": u, "item": i, "rating": 5 - i % 2 * 4} for u in range(300) for i in range(6)]
    )
    data = lm.Dataset(rows, items=pl.DataFrame({"item": range(8), "genre": ["good", "bad"] * 4}))
    assert lm.Content(damping=0).fit(data).predict(0, [6, 7]) == pytest.approx([5, 1], abs=0.01)


def test_a_crowd_of_identical_items_does_not_hide_any():
    items = pl.DataFrame({"item": range(600), "genre": ["jazz", "folk"] * 300})
    model = lm.Content(k=2).fit(lm.Dataset(ROWS.drop("rating"), items=items))
    lists = model.recommend(history=[598], n=299)
    assert set(lists["source"]) == {"model"}
    assert set(lists["item"]) == set(range(0, 598, 2))
    assert "alike in genre" in model.explain(None, 0, history=[598]).parts[0].reason


@pytest.mark.parametrize("name", ["cosine", "euclidean", "manhattan", "adjusted-cosine"])
def test_an_item_without_attributes_is_like_no_other(name):
    model = lm.Content(similarity=name).fit(lm.Dataset(ROWS, items=ITEM_TABLE[1:]))
    assert set(model.similar(0)["source"]) == {"popular"}
    assert 0 not in model.similar(1, n=ITEMS).filter(source="model")["item"]
    assert model.predict_frame(1, 0)["source"][0] == "bias"


def test_demographic_needs_no_item_attributes():
    found = lm.Demographic().fit(lm.Dataset(ROWS, USER_TABLE)).predict(1, range(ITEMS - 1))
    assert found == pytest.approx(lm.Demographic(item_k=1).fit(DATA).predict(1, range(ITEMS - 1)))


def test_an_item_comes_before_its_twins_as_its_own_neighbour():
    twins = pl.DataFrame({"item": range(ITEMS), "genre": ["jazz", "folk"] * (ITEMS // 2)})
    model = lm.Demographic(item_k=3).fit(lm.Dataset(ROWS, USER_TABLE, twins))
    items = np.arange(ITEMS - 1, dtype=np.int32)
    found = model.item_neighbours(items).indices.reshape(-1, 3)
    assert (found == items[:, None]).any(axis=1).all()


@pytest.mark.parametrize("similarity", ["cosine", "euclidean", "adjusted-cosine"])
@pytest.mark.parametrize("name", ["content", "demographic"])
def test_narrow_indexes_give_the_same_ratings(name, similarity, monkeypatch):
    model = lm.model(f"{name}:k=4,similarity={similarity}").fit(DATA)
    whole = model.predict(*EVERY_PAIR)
    monkeypatch.setattr(by_attributes, "_RATINGS_PER_BATCH", 8)
    monkeypatch.setattr(by_attributes, "_COST_OF_A_BATCH", -1e6)  # so that batches always pay
    assert model.predict(*EVERY_PAIR) == pytest.approx(whole, abs=1e-5)


def test_missing_attributes_are_named():
    with pytest.raises(lm.LikemindError, match=r"needs user attributes.*--users"):
        lm.Demographic().fit(ROWS)
    only_ids = pl.DataFrame({"item": range(ITEMS), "url": [f"/p/{n}" for n in range(ITEMS)]})
    with pytest.raises(lm.LikemindError, match=r"other than ids.*--items"):
        lm.Content().fit(lm.Dataset(ROWS, items=only_ids))
