import tracemalloc
from itertools import product
from typing import get_args

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind._core.sparse import Sparse
from likemind.data.sharing import SharedWork
from likemind.kernels.lists.scores import dense_scores
from likemind.models.knn.neighbourhood import Estimator
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.neighbours.measures import Measure, SimilarityName
from tests.models import slow_knn


def random_table(users, items, density):
    """Continuous ratings, so that no two similarities tie."""
    random = np.random.default_rng(0)
    known = random.random((users, items)) < density
    known[np.arange(max(users, items)) % users, np.arange(max(users, items)) % items] = True
    return np.where(known, random.uniform(1, 5, known.shape).astype(np.float32), np.nan).astype(
        float
    )


def dataset(table):
    user, item = np.nonzero(~np.isnan(table))
    return lm.Dataset(pl.DataFrame({"user": user, "item": item, "rating": table[user, item]}))


def all_similarities(vectors, measure):
    everyone = Targets(vectors, np.arange(vectors.height, dtype=np.int32))
    return dense_scores(SimilarityIndex.build(vectors, measure).rows(everyone)).clip(0)


@pytest.mark.parametrize("overlap", ["all", "common"])
@pytest.mark.parametrize("name", get_args(SimilarityName))
@pytest.mark.parametrize(
    ("shape", "terms"),
    [
        ((20, 25, 0.4), {}),
        ((20, 25, 0.4), {"shrinkage": 7, "min_overlap": 3}),
        ((60, 90, 0.02), {"shrinkage": 1}),  # so sparse that only touched candidates are visited
    ],
)
def test_similarities_follow_their_formulas(name, overlap, shape, terms):
    table = random_table(*shape)
    data = dataset(table)
    vectors = data.biases.residuals(data.ratings) if name == "pearson-baseline" else data.ratings
    expected = slow_knn.similarities(table, name, overlap, slow_knn.baseline(table), **terms)
    found = all_similarities(vectors, Measure(name, overlap, **terms))
    assert found == pytest.approx(expected, abs=2e-3 if name == "pearson" else 2e-4)


def test_a_distance_can_compare_vectors_that_share_nothing():
    table = random_table(30, 40, 0.03)
    expected = slow_knn.similarities(table, "manhattan", "all", min_overlap=0)
    found = all_similarities(dataset(table).ratings, Measure("manhattan", min_overlap=0))
    assert np.count_nonzero(found) == 30 * 29
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("side", "neighbours", "estimator"),
    list(product(["user", "item"], ["raters", "global"], get_args(Estimator))),
)
def test_ratings_follow_the_estimator(side, neighbours, estimator):
    table = random_table(30, 24, 0.4)
    turn = np.transpose if side == "item" else np.asarray
    bases = turn(slow_knn.baseline(table))
    weights = slow_knn.similarities(turn(table), "centered-cosine", "all")
    expected = turn(slow_knn.estimates(turn(table), weights, bases, 4, neighbours, estimator))
    model = lm.model(
        f"{side}-knn-classic:k=4,similarity=centered-cosine",
        neighbours=neighbours,
        estimator=estimator,
    )
    found = model.fit(dataset(table)).predict_frame(*np.indices(table.shape).reshape(2, -1))
    answered = ~np.isnan(expected.ravel())
    assert (found["source"] == "model").to_list() == answered.tolist()
    predictions = found["prediction"].to_numpy()[answered]
    assert predictions == pytest.approx(
        expected.ravel()[answered].clip(*model.data.scale), abs=1e-4
    )


@pytest.mark.parametrize("side", ["user", "item"])
def test_lists_sum_the_similarities_of_each_ones_own_neighbours(side):
    table = random_table(30, 24, 0.3)
    had = ~np.isnan(table)
    weights = slow_knn.similarities(table.T if side == "item" else table, "cosine", "all")
    weights = np.array([slow_knn.nearest(row, 5) for row in weights])
    expected = had @ weights.T if side == "item" else weights @ had
    model = lm.model(f"{side}-knn-classic:k=5,similarity=cosine").fit(dataset(table))
    expected[model.data.rejected.to_scipy().nonzero()] = 0
    lists = model.recommend(n=24, repeats=True).filter(source="model")
    assert len(lists) == np.count_nonzero(expected)
    assert lists["score"].to_numpy() == pytest.approx(
        expected[lists["user"], lists["item"]], abs=1e-5
    )


@pytest.mark.parametrize("name", ["user-knn", "item-knn"])
def test_a_grid_that_shares_work_gets_the_same_answers(name):
    table = random_table(200, 150, 0.2)
    pairs = np.indices(table.shape).reshape(2, -1)
    sharing = dataset(table)
    sharing.shared_work = SharedWork()
    for settings in ("k=5", "k=9,neighbours=global", "k=5,similarity=cosine,estimator=centered"):
        alone, shared = (lm.model(f"{name}:{settings}").fit(d) for d in (dataset(table), sharing))
        assert np.array_equal(alone.predict(*pairs), shared.predict(*pairs))
        assert alone.recommend().equals(shared.recommend())
    assert sharing.shared_work.borrowed_seconds > 0


def test_similar_items_are_the_shrunk_cosines():
    had = np.where(np.isnan(random_table(30, 24, 0.3)), np.nan, 5)
    expected = slow_knn.similarities(had.T, "cosine", "all", shrinkage=2)[3]
    found = lm.ItemKNN().fit(dataset(had)).similar(3, n=5)
    assert found["score"].to_numpy() == pytest.approx(np.sort(expected)[:-6:-1], abs=1e-5)


def test_one_shared_item_does_not_make_a_perfect_neighbour():
    data = dataset(np.array([[1, 5, np.nan], [5, np.nan, 2]]))
    assert all_similarities(data.ratings, Measure("cosine"))[0, 1] == pytest.approx(
        0.1821, abs=1e-4
    )
    twins = dataset(np.array([[5.0], [5.0]]))
    for measure in (lm.UserKNN().measure, lm.UserKNN().list_measure):
        assert all_similarities(twins.ratings, measure)[0, 1] < 0.5


def test_damping_pulls_a_rating_towards_its_base():
    data = dataset(np.array([[1, 5, np.nan], [1, 5, 5], [np.nan, np.nan, 1]]))
    weight = all_similarities(data.ratings, Measure("cosine"))[0, 1]
    model = lm.ClassicUserKNN(similarity="cosine", estimator="centered", damping=2).fit(data)
    assert model.predict(0, 2) == pytest.approx([3 + weight * (5 - 11 / 3) / (weight + 2)])


def test_an_explanation_has_a_part_for_each_history_item():
    model = lm.ItemKNN().fit(pl.DataFrame({"user": ["u", "u", "v"], "item": ["a", "b", "c"]}))
    codes = np.array([[0, 1], [2, 2]], np.int32)
    model.weights = Sparse.from_sorted(*codes, np.array([0.3, 0.2], np.float32), (3, 3))
    explanation = model.explain("u", "c")
    assert explanation.score == pytest.approx(0.5)
    assert [part.reason[0] for part in explanation.parts] == ["a", "b"]
    assert [part.contribution for part in explanation.parts] == pytest.approx([0.3, 0.2])


@pytest.mark.parametrize("name", ["user-knn", "item-knn"])
def test_many_users_with_two_ratings_fit_in_little_memory(name):
    random = np.random.default_rng(0)
    user = np.repeat(np.arange(200_000), 2)
    item = (random.integers(50_000, size=200_000)[:, None] + [0, 1 + 24_000]).ravel() % 50_000
    data = lm.Dataset(pl.DataFrame({"user": user, "item": item, "rating": user % 5 + 1}))
    tracemalloc.start()
    try:
        model = lm.model(name).fit(data)
        assert len(model.recommend(n=3)) == 600_000
        assert np.isfinite(model.predict(user, item[::-1])).all()
        assert tracemalloc.get_traced_memory()[1] < 400e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("spec", "rmse", "mae"),
    [
        # Surprise 1.1.5
        ("user-knn-classic:similarity=msd,overlap=common,estimator=weighted-mean", 0.9889, 0.7834),
        ("user-knn-classic:similarity=pearson,overlap=common,estimator=centered", 0.9648, 0.7543),
        ("item-knn-classic:similarity=pearson,overlap=common,estimator=centered", 0.9525, 0.7471),
        (
            "item-knn-classic:similarity=pearson-baseline,overlap=common,shrinkage=100",
            0.9359,
            0.7343,
        ),
        # LensKit 2026.4
        ("user-knn-classic:similarity=centered-cosine,estimator=centered", 0.9488, None),
        ("item-knn-classic:similarity=centered-cosine,estimator=centered", 0.9280, None),
    ],
)
def test_movielens_errors_agree_with_other_tools(real_data, spec, rmse, mae):
    train, test = (
        pl.read_csv(
            real_data / "ml-100k" / name,
            separator="\t",
            has_header=False,
            new_columns=["user", "item", "rating", "time"],
        )
        for name in ("u1.base", "u1.test")
    )
    predicted = lm.model(spec, k=40).fit(train).predict(test["user"], test["item"])
    errors = predicted - test["rating"].to_numpy()
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(rmse, abs=0.003)
    assert mae is None or np.abs(errors).mean() == pytest.approx(mae, abs=0.003)
