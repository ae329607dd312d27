"""ials, ease, rp3beta, slim and bpr: each against its formula, and what they promise together."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import nnls

import likemind as lm
from likemind._core import memory
from likemind._core.pool import threads
from likemind.models import conformance
from likemind.pipeline.queries import Queries
from likemind.pipeline.retrieval import score_table

DAY = 86_400
every_model = pytest.mark.parametrize("name", ["ials", "ease", "rp3beta", "slim", "bpr"])


def events(users=150, items=40, count=1500, tastes=4):
    """With repeats. Users mostly keep to one taste, and early items are popular."""
    random = np.random.default_rng(0)
    user, item = (
        random.integers(users, size=count),
        (random.random(count) ** 1.5 * items).astype(int),
    )
    item = np.where(random.random(count) < 0.85, item - item % tastes + user % tastes, item)
    return pl.DataFrame({"user": user, "item": item, "time": random.integers(99, size=count) * DAY})


def strengths(data):
    table = data.history.to_scipy().toarray().astype(np.float64)
    return table / np.sqrt(np.mean(table[table > 0] ** 2))


def scores(model):
    everyone = Queries(model.data, np.arange(len(model.data.users), dtype=np.int32))
    return np.nan_to_num(score_table(model, everyone), neginf=0)


def regression_terms(x, regularization, normalization=0, penalty_exponent=0, discount=0):
    lengths, users = (x > 0).sum(axis=1), (x > 0).sum(axis=0)
    weights = lengths ** -float(normalization)
    weighted = x * np.sqrt(weights / np.average(weights, weights=lengths))[:, None]
    popularity = users / users.mean()
    return weighted, regularization * popularity**penalty_exponent, popularity**-discount


def ease_weights(gram, penalties):
    inverse = np.linalg.inv(gram + np.diag(penalties))
    return np.eye(len(gram)) - inverse / inverse.diagonal()


PLAIN = {"regularization": 20, "normalization": 0, "penalty_exponent": 0, "discount": 0}
REFINED = PLAIN | {"normalization": 0.6, "penalty_exponent": 0.4, "discount": 0.2}


@pytest.fixture
def cores_for_small_data(monkeypatch):
    monkeypatch.setattr("likemind.models.linear.ease._SMALL_CATALOGUE", 0)


def long_tail():
    """Most users and items have few rows, and two users have very many."""
    robots = events(2, 300, 500).with_columns(pl.col("user") + 1000)
    return pl.concat([events(400, 300, 700), robots])


@pytest.mark.parametrize("settings", [PLAIN, REFINED])
@pytest.mark.parametrize(
    ("frame", "core_signs"),
    [
        (events(), None),
        (events(30, 200), {1}),
        (events(300, 40, 200), {-1}),
        (long_tail(), {-1, 1}),
    ],
    ids=["no core", "a core of users", "a core of items", "a core of both"],
)
@pytest.mark.usefixtures("cores_for_small_data")
def test_ease_follows_its_formula(settings, frame, core_signs):
    model = lm.model("ease", **settings).fit(frame)
    core = model.core_inverse
    assert (core and set(np.sign(core.inverse.diagonal()))) == core_signs
    x = strengths(model.data)
    weighted, penalties, discounts = regression_terms(x, **settings)
    expected = x @ ease_weights(weighted.T @ weighted, penalties) * discounts
    assert np.allclose(scores(model), expected, atol=1e-4)


def test_a_core_is_the_same_on_any_threads():
    data, lists = lm.Dataset(events(8000, 4000, 9000)), []
    for count in (1, 2):
        with threads(count):
            lists.append(lm.model("ease").fit(data).recommend())
    assert lists[0].equals(lists[1])


def test_a_long_tail_needs_no_table_of_all_pairs():
    model = lm.model("ease").fit(events(8000, 4000, 9000))
    assert len(model.core_inverse.inverse) < len(model.data.items) / 2


def test_items_that_share_no_user_need_no_matrix():
    model = lm.model("ease").fit(pl.DataFrame({"user": range(9000), "item": np.arange(9000) // 3}))
    assert len(model.core_inverse.inverse) == 1
    assert (model.recommend([0])["score"] == 0).all()


def test_groups_of_rare_items_come_close_to_the_whole():
    data = lm.Dataset(events(3000, 1500, 5000))
    whole, grouped = (lm.model("ease", max_size=size).fit(data) for size in (1500, 400))
    assert grouped.sparse_weights is not None
    assert np.allclose(scores(grouped), scores(whole), atol=0.01 * scores(whole).max())


@pytest.mark.usefixtures("cores_for_small_data")
def test_a_core_gives_the_same_scores_in_any_batch_and_explains_them():
    model = lm.model("ease").fit(long_tail())
    assert model.core_inverse is not None
    everyone = model.recommend(repeats=True)
    for user in (model.data.users.ids[0], 1000):
        lists = model.recommend([user], repeats=True)
        assert lists.equals(everyone.filter(user=user))
        parts = model.explain(user, lists["item"][0]).parts
        assert sum(part.contribution for part in parts) == pytest.approx(lists["score"][0], 1e-3)


def test_locality_regresses_on_runs_in_time():
    orders = [np.random.default_rng(user).permutation(40)[:35] for user in range(30)]
    rows = [
        (user, item, day * DAY)
        for user, order in enumerate(orders)
        for day, item in enumerate(order)
    ]
    frame = pl.DataFrame(np.array(rows), ["user", "item", "time"])
    model = lm.model("ease-classic:regularization=5,locality=0.4").fit(frame)
    x = strengths(model.data)
    runs = [run for order in orders for cuts in ([20], [10, 30]) for run in np.split(order, cuts)]
    local = np.array([np.isin(np.arange(40), run) for run in runs], float)
    gram = 0.6 * x.T @ x + 0.2 * local.T @ local
    assert np.allclose(scores(model), x @ ease_weights(gram, np.full(40, 5)), atol=1e-4)


@pytest.mark.parametrize("settings", [PLAIN, REFINED])
def test_slim_solves_each_elastic_net(settings):
    model = lm.model("slim:sparsity=2", **settings).fit(events())
    x = strengths(model.data)
    weighted, penalties, discounts = regression_terms(x, **settings)
    gram, expected = weighted.T @ weighted, np.zeros((40, 40))
    for item in range(40):
        others = np.arange(40) != item
        root = np.linalg.cholesky((gram + np.diag(penalties))[others][:, others])
        expected[others, item] = nnls(root.T, np.linalg.solve(root, gram[others, item] - 2))[0]
    assert np.allclose(model.weights.to_scipy().toarray(), expected * discounts, atol=1e-3)


def test_slim_keeps_at_most_k_weights_for_an_item():
    assert np.bincount(lm.model("slim:k=3").fit(events()).weights.indices).max() == 3


@pytest.mark.parametrize("name", ["ease", "slim"])
def test_groups_of_a_large_catalogue_come_close_to_the_whole(name):
    data = lm.Dataset(events(3000, 400, 40_000, tastes=10))
    whole, grouped = (lm.model(name, max_size=size).fit(data) for size in (400, 128))
    assert 0.95 < np.corrcoef(scores(whole).ravel(), scores(grouped).ravel())[0, 1] < 1


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (0.6, 0.5), (2, 2)])
def test_rp3beta_follows_its_formula(alpha, beta, normalize):
    model = lm.model("rp3beta", k=8, alpha=alpha, beta=beta, normalize=normalize).fit(events())
    x = strengths(model.data)
    walks = (x / x.sum(axis=0)).T ** alpha @ (x / x.sum(axis=1, keepdims=True)) ** alpha
    walks *= (1 - np.eye(40)) / (x > 0).sum(axis=0) ** beta
    walks[walks < np.sort(walks, axis=0)[-8]] = 0
    walks /= walks.sum(axis=1, keepdims=True) if normalize else 1
    assert np.allclose(scores(model), x @ walks, rtol=1e-4, atol=0)


def test_ials_reaches_a_minimum_of_its_loss():
    model = lm.model("ials:factors=5,iterations=80,regularization=0.4,confidence=4").fit(events())
    x, items = strengths(model.data), model.item_vectors[:, :5].astype(np.float64)
    lengths = (x > 0).sum(axis=1, keepdims=True)
    confidences = 4 * x * (lengths / np.average(lengths, weights=lengths)) ** -0.3
    mean_penalty = 0.4 * 4 * (np.sqrt(x.sum() / 150) + np.sqrt(x.sum() / 40))

    def best_vectors(rows, others):
        weights = (3 * rows + 1).sum(axis=1)
        systems = np.einsum("rc,ci,cj->rij", rows + 1, others, others)
        systems += (mean_penalty * weights / weights.mean())[:, None, None] * np.eye(5)
        return np.linalg.solve(systems, (rows @ others)[..., None])[..., 0]

    users = best_vectors(confidences, items)
    assert np.abs(items).max() > 0.1
    assert np.allclose(scores(model), users @ items.T, atol=1e-3)
    assert np.allclose(items, best_vectors(confidences.T, users), atol=5e-3)


@pytest.mark.parametrize("spec", ["ials:iterations=2", "ease", "slim:k=20", "bpr:iterations=2"])
def test_work_in_many_chunks_is_the_same_on_any_threads(spec):
    data, tables = lm.Dataset(events(5000, 500, 250_000)), []
    for count in (1, 2):
        with threads(count):
            tables.append(scores(lm.model(spec).fit(data)))
    assert np.array_equal(*tables)


@every_model
def test_lists_and_similar_items_keep_to_a_taste(name):
    model = lm.model(name).fit(events(600, 80, 7000))
    lists = model.recommend(n=3)
    assert (lists["user"] % 4 == lists["item"] % 4).mean() > 0.9
    assert (model.similar(1, n=5)["item"] % 4 == 1).all()


@every_model
@pytest.mark.parametrize("half_life", [None, 30])
def test_a_stranger_gets_the_list_of_a_user_with_the_same_history(name, half_life):
    frame = events()
    model = lm.model(name, half_life=half_life).fit(frame)
    stranger = model.recommend(history=frame.filter(user=7).drop("user"))
    assert stranger.drop("user").equals(model.recommend([7]).drop("user"))


@every_model
def test_a_half_life_favours_recent_events(name):
    model = lm.model(name, half_life=20).fit(events(600, 80, 9000))
    for recent, old in ((1, 2), (2, 1)):
        items = [taste + 4 * step for taste in (recent, old) for step in range(3)]
        history = pl.DataFrame({"item": items, "time": [98 * DAY] * 3 + [DAY] * 3})
        assert (model.recommend(history=history, n=3)["item"] % 4 == recent).all()
    with pytest.raises(lm.LikemindError, match="needs time"):
        lm.model(name, half_life=40).fit(events().drop("time"))


@every_model
def test_items_without_weight_get_no_score_and_change_no_other(name):
    frame = events().with_columns(pl.col("item") * 2, event=pl.lit("purchase"))
    removal = frame.head(1).with_columns(item=pl.lit(5, pl.Int64), event=pl.lit("remove"))
    catalogue = pl.DataFrame({"item": range(80)})
    model = lm.model(name).fit(lm.Dataset(pl.concat([frame, removal]), items=catalogue))
    lists = model.recommend(n=80).filter(source="model")
    assert lists.equals(lm.model(name).fit(frame).recommend(n=80).filter(source="model"))
    assert set(model.recommend(history=[3, 5])["source"]) == {"popular"}
    assert set(model.similar(5)["source"]) == {"popular"}
    with pytest.raises(lm.LikemindError, match="nothing to learn"):
        lm.model(name).fit(removal)


@every_model
def test_an_explanation_names_items_of_the_history(name):
    model = lm.model(name).fit(events())
    item = model.recommend(history=[1, 5])["item"][0]
    reasons = {part.reason for part in model.explain(None, item, history=[1, 5]).parts}
    assert reasons == {"1 is in the history", "5 is in the history"}


@every_model
def test_too_little_memory_is_said_before_the_work(name, monkeypatch):
    data = lm.Dataset(events())
    monkeypatch.setattr(memory, "free_bytes", lambda: 1000)
    with pytest.raises(lm.LikemindError, match="GB of memory"):
        lm.model(name).fit(data)


@pytest.mark.parametrize("name", ["ials", "ease", "slim", "bpr"])
def test_a_huge_penalty_still_gives_full_finite_lists(name):
    lists = lm.model(name, regularization=1e6).fit(events()).recommend()
    assert lists["score"].is_finite().sum() == 1500


def test_a_singular_matrix_is_blamed_on_the_regularization():
    twins = pl.DataFrame({"user": [0, 0, 1, 1, 2, 2], "item": [0, 1] * 3})
    with pytest.raises(lm.LikemindError, match="regularization of ease is too small"):
        lm.model("ease-classic:regularization=1e-12").fit(twins)


class TestEaseInGroups(conformance.Conformance):
    spec = "ease:max_size=40,half_life=90,locality=0.3"


def test_a_core_is_saved_whole(tmp_path):
    model = lm.model("ease:max_size=30").fit(events(30, 200))
    assert model.core_inverse is not None
    model.save(tmp_path / "saved.model")
    loaded = lm.load_model(tmp_path / "saved.model", memory_map=True)
    assert loaded.recommend().equals(model.recommend())
