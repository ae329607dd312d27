import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import likemind as lm
from likemind.kernels.lists.scores import dense_scores
from likemind.models.conformance import sample_tables

PAIR = st.integers(0, 11), st.integers(0, 6)
KINDS = st.sampled_from(["view", "cart", "purchase", "return", "rating"])
ROWS = st.lists(
    st.tuples(*PAIR, st.integers(1, 5), KINDS, st.integers(0, 5)), min_size=1, max_size=50
)


def table(rows, shape):
    frame = pl.DataFrame(rows, ["user", "item", "rating", "event", "time"], orient="row")
    frame = frame.with_columns(
        pl.format("u{}", "user"), time=1_700_000_000 + pl.col("time") * 86_400
    )
    if shape == "ratings":
        return frame.drop("event", "time")
    if shape == "log":
        return frame.drop("rating").with_columns(pl.col("event").replace("rating", "zoom"))
    return frame.with_columns(rating=pl.when(event="rating").then("rating"))


def assert_same(updated, fresh):
    assert (
        updated.data.to_frame()
        .drop("event", strict=False)
        .equals(fresh.data.to_frame().drop("event", strict=False))
    )
    assert np.allclose(dense_scores(updated.weights), dense_scores(fresh.weights), atol=1e-6)
    users, items = fresh.data.users.ids.to_frame("u").join(
        fresh.data.items.ids.to_frame("i"), how="cross"
    )
    assert np.allclose(updated.predict(users, items), fresh.predict(users, items), atol=1e-4)
    assert np.allclose(updated.recommend()["score"], fresh.recommend()["score"], atol=1e-5)


@pytest.mark.parametrize("shape", ["ratings", "log", "mixed"])
@given(batches=st.lists(ROWS, min_size=2, max_size=3), k=st.sampled_from([1, 2, 50]))
@example(batches=[[(5, 5, 1, "view", 0)], [(0, 0, 5, "cart", 0)]], k=1)
def test_without_thresholds_an_update_is_a_fresh_fit(shape, batches, k):
    if shape == "mixed":
        batches = [[*batches[0], (0, 0, 3, "rating", 0)], *batches[1:]]
    first, *later = frames = [table(rows, shape) for rows in batches]
    model = lm.UPE(m=0, n=0, k=k).fit(first)
    for frame in later:
        model.update(frame)
    assert_same(model, lm.UPE(k=k).fit(pl.concat(frames)))


@pytest.mark.parametrize("half_life", [None, 90])
def test_the_same_holds_with_full_lists_decay_and_saving(tmp_path, half_life):
    frame = lm.load("demo:users=300").to_frame().sort("time").drop("basket", "companion", "device")
    old, new = (lm.Dataset(part).with_implicit_ratings(half_life) for part in (frame[:-300], frame))
    lm.UPE(m=0, n=0, k=10).fit(old).save(tmp_path / "upe.model")
    updated = lm.load_model(tmp_path / "upe.model", memory_map=True).update(frame[-300:])
    assert_same(updated, lm.UPE(k=10).fit(new))


@pytest.fixture(scope="module")
def rows():
    return sample_tables()[0].select("user", "item", "rating")


def test_ratings_and_scores_follow_the_formulas(rows):
    model = lm.UPE(k=15, estimator="centered").fit(rows)
    ratings = dense_scores(model.data.ratings)
    known = np.isfinite(ratings)
    means = np.where(known, ratings, 0).sum(axis=1) / known.sum(axis=1)
    centred = np.where(known, ratings - means[:, None], 0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9)
    shared = known[7] @ known.T.astype(float)
    weights = unit[7] @ unit.T * shared / (shared + 20) * (np.arange(len(unit)) != 7)
    weights[np.argsort(-weights)[15:]] = 0

    expected = (means[7] + weights @ centred / (0.3 + weights @ known)).clip(1, 5)
    assert np.allclose(model.predict("u7", model.data.items.ids), expected, atol=1e-4)
    scores = np.sort((weights @ np.where(known, ratings / 5, 0))[~known[7]])[::-1]
    assert np.allclose(model.recommend(["u7"])["score"], scores[:10], atol=1e-5)


def test_m_holds_back_the_weights_and_n_the_ratings(rows):
    model = lm.UPE(m=3, n=1).fit(rows)
    user, weights = model.data.users.code("u1"), dense_scores(model.weights)
    offered, changes = len(model.offered_ratings.data), []
    for number in range(4):
        model.update({"user": ["u1"], "item": [f"new {number}"], "rating": [5]})
        now = dense_scores(model.weights)
        changes.append(
            (not np.array_equal(now, weights), len(model.offered_ratings.data) - offered)
        )
    assert changes == [(False, 0), (False, 2), (False, 2), (True, 4)]
    in_both = np.isfinite(now) & np.isfinite(weights)
    assert all(user in pair for pair in np.argwhere(in_both & (now != weights)))


def test_a_new_user_has_neighbours_at_once(rows):
    model = lm.UPE().fit(rows)
    history = {"i0": 5, "i3": 5, "i1": 1}
    as_stranger = model.recommend(history=history)
    model.update({"user": ["a"] * 3, "item": list(history), "rating": list(history.values())})
    assert_frame_equal(model.recommend(["a"]).drop("user"), as_stranger.drop("user"))


@pytest.mark.parametrize("k", [3, 50])
def test_those_weighed_again_have_the_neighbours_of_a_fresh_fit(rows, k):
    newcomers = [f"u{number}" for number in range(100, 110)]
    old, new = (rows.filter(pl.col("user").is_in(newcomers) == is_new) for is_new in (False, True))
    updated, fresh = lm.UPE(k=k).fit(old).update(new), lm.UPE(k=k).fit(rows)
    assert np.allclose(dense_scores(updated.weights), dense_scores(fresh.weights), atol=1e-6)


def test_events_may_be_a_lazy_frame_or_none_at_all(rows):
    model = lm.UPE().fit(rows[:-5]).update(rows[-5:].lazy())
    for nothing in ([], rows[:0], {"user": [], "item": []}):
        assert len(model.update(nothing).data) == len(rows)


def test_events_in_a_dict_keep_their_context():
    columns = {"user": [1, 2], "item": [1, 2], "rating": [1, 5], "till": ["a", "b"]}
    model = lm.UPE().fit(lm.Dataset(columns, context=["till"]))
    model.update({"user": [3], "item": [1], "rating": [4], "till": ["c"]})
    assert model.data.to_frame()["till"].to_list() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ({"user": ["x"], "item": [1], "rating": [3]}, "'x' does not fit"),
        ({"user": [1], "item": [1], "rating": [9]}, "scale"),
        ({"user": [1], "item": [1], "event": ["view"]}, "have types"),
    ],
)
def test_refused_events_leave_the_model_as_it_was(events, message):
    data = lm.Dataset({"user": [1, 2], "item": [1, 2], "rating": [1, 5]}, scale=(1, 5))
    model = lm.UPE().fit(data)
    with pytest.raises(lm.LikemindError, match=message):
        model.update(events)
    assert model.data is data


def test_an_update_may_widen_a_found_scale_but_not_with_a_wild_rating():
    model = lm.UPE().fit(sample_tables()[0]["user", "item", "rating"])
    with pytest.raises(lm.LikemindError, match="9999 is outside the scale 1 to 5"):
        model.update({"user": ["u1"], "item": ["i1"], "rating": [9999]})
    model.update({"user": ["u1"], "item": ["i1"], "rating": [0.5]})
    assert model.data.scale == (0.5, 5)


def test_a_log_gets_ratings_by_itself():
    model = lm.UPE().fit(lm.load("demo:users=200").to_frame()["user", "item", "event"])
    assert model.data.implicit is not None
    assert (model.recommend()["source"] == "model").mean() > 0.9
