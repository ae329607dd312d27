from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import likemind as lm
from likemind.models.conformance import sample_tables
from likemind.pipeline import Pipeline, inputs
from likemind.pipeline.context import situation
from likemind.pipeline.queries import Queries
from tests.models import slow_knn
from tests.models.test_knn import dataset, random_table


def rated(*rows, **options):
    return lm.Dataset(pl.DataFrame(rows, ["user", "item", "rating"], orient="row"), **options)


@pytest.fixture(scope="module")
def shop():
    return lm.ItemKNN().fit(lm.Dataset(*sample_tables(), context=["companion"]))


def test_two_of_three_items_seen_leaves_exactly_one():
    model = lm.ItemKNN().fit(rated(("u", "a", 4), ("u", "b", 3), ("v", "c", 5)))
    assert model.recommend(["u"]).select("item", "source").rows() == [("c", "popular")]


def test_a_number_and_its_text_are_the_same_user():
    model = lm.UserKNN().fit(rated((1, 7, 4), (1, 8, 3), (2, 7, 5), (2, 9, 4)))
    by_number, by_text = model.recommend([1]), model.recommend(["1"])
    assert by_number.drop("user").equals(by_text.drop("user"))
    assert by_number.row(0)[:2] == (1, 9)
    assert by_text["source"].to_list() == ["model"]
    assert model.predict([1, "1", 1.0], ["9", 9, 9]).tolist() == [model.predict(1, 9)[0]] * 3


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series, pl.Series, iter])
def test_ids_come_in_any_container(shop, container):
    expected = shop.recommend(["u2", "u1"])
    assert shop.recommend(container(["u2", "u1"])).equals(expected)
    assert expected["user"].unique(maintain_order=True).to_list() == ["u2", "u1"]


def test_zero_is_a_rating():
    data = rated(("u", "a", -2), ("u", "b", 0), ("u", "c", 2), ("v", "b", 0))
    assert len(data.ratings.data) == 4
    assert lm.Mean(of="user").fit(data).predict_frame("u", "a").row(0) == (0, "model")
    assert lm.Mean(of="item").fit(data).predict_frame("u", "b").row(0) == (0, "model")


def test_the_scale_is_declared_or_taken_from_the_data():
    rows = ("u", "a", 8), ("u", "b", 9)
    assert rated(*rows).scale == (8, 9)
    with pytest.raises(lm.LikemindError, match="scale"):
        rated(*rows, scale=(1, 5))


def test_huge_damping_gives_the_mean():
    model = lm.Bias(user_damping=1e6, item_damping=1e6).fit(rated(("u", "a", 1), ("v", "b", 5)))
    assert model.predict(["u", "v"], ["a", "b"]) == pytest.approx(3, abs=1e-4)


def test_bias_follows_its_formula():
    table = random_table(12, 9, 0.5)
    model = lm.Bias().fit(dataset(table))
    found = model.predict(*np.indices(table.shape).reshape(2, -1))
    assert found == pytest.approx(slow_knn.baseline(table).ravel(), abs=1e-5)


def test_ties_go_to_the_more_popular_item_and_then_by_id():
    data = rated(("u", "z", 3), ("v", "z", 3), ("v", "b", 3), ("w", "a", 3), ("x", "c", 3))
    for model in (lm.Mean(), lm.Bias()):
        assert model.fit(data).recommend(["x"])["item"].to_list() == ["z", "a", "b"]


def test_popularity_can_fade():
    day = 86_400
    rows = {"user": [1, 2, 3], "item": ["old", "old", "new"], "time": [day, day, 21 * day]}
    lists = lm.Popular(half_life=10).fit(pl.DataFrame(rows)).recommend(["new_user"])
    assert lists.select("item", "score").rows() == [("new", 1.0), ("old", 0.5)]


def test_random_lists_are_even_and_seeded(shop):
    lists = lm.Random().fit(shop.data).recommend(repeats=True)
    assert lists["item"].value_counts()["count"].to_list() == pytest.approx([100] * 60, abs=40)
    assert not lists.equals(lm.Random(seed=1).fit(shop.data).recommend(repeats=True))


def test_unknown_allowed_ids_are_counted(shop, capsys):
    assert shop.recommend(["nobody"], among=["i4", "x", "y"])["item"].to_list() == ["i4"]
    assert "2 of the 3" in capsys.readouterr().err


def test_filters_take_lists_and_ranges():
    items = pl.DataFrame(
        {"item": list("abc"), "price": [1, 5, 9], "tags": [["x"], ["x", "y"], None]}
    )
    model = lm.Popular().fit(rated(*[("u", item, 3) for item in "abc"], items=items))

    def offered(**where):
        return "".join(model.recommend(["new"], where=where)["item"])

    assert offered(tags="x") == "ab"
    assert offered(price=["1", 9]) == "ac"
    assert offered(price={"min": 2, "max": 9}, tags=["y", "z"]) == "b"
    assert offered(tags="nothing") == ""


def test_a_history_may_be_ids_ratings_or_a_table(shop):
    rows = shop.data.to_frame().filter(user="u1").drop("user")
    expected = shop.recommend(["u1"]).drop("user")
    pairs = rows["item", "rating"].rows()
    for history in (pairs, dict(pairs), rows, rows.lazy(), rows.to_pandas()):
        assert shop.recommend(history=history).drop("user").equals(expected)
    liked = dict.fromkeys(rows["item"], 5)
    assert shop.recommend(history=rows["item"]).equals(shop.recommend(history=liked))
    assert shop.recommend(history=rows.clear()).equals(shop.recommend(history=[]))


def test_a_new_rating_replaces_the_old_one():
    model = lm.Bias(user_damping=0, item_damping=1e9)  # the user's mean
    model.fit(rated(("u", "a", 1), ("u", "b", 3), ("v", "c", 5)))
    assert model.explain("u", "c", history={"a": 5}).score == pytest.approx(4)


def test_blocks_of_changed_queries_keep_their_histories(shop):
    everyone = Queries(shop.data, np.arange(len(shop.data.users), dtype=np.int32))
    new_users = Queries(shop.data, np.full(len(everyone), -1, np.int32)).with_rows(shop.data.rows)
    assert np.array_equal(
        Pipeline(shop).lists(new_users, 5).items, Pipeline(shop).lists(everyone, 5).items
    )


def test_similar_items_share_a_taste(shop):
    assert {int(item[1:]) % 3 for item in shop.similar("i3", 5)["item"]} == {0}
    assert set(lm.Bias().fit(shop.data).similar("i3", 5)["source"]) == {"co-occurrence"}
    assert set(shop.similar("no such item")["source"]) == {"popular"}


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda _: lm.model("item-kn"), "Did you mean 'item-knn'"),
        (lambda _: lm.model("item-knn:shrinkge=1"), "Did you mean 'shrinkage'"),
        (lambda _: lm.model("item-knn:similarity=cosin"), "'cosine'"),
        (lambda _: lm.model("item-knn:k=0"), "k='0'"),
        (lambda _: lm.model("item-knn:k=1/2"), "grid of 2"),
        (lambda _: lm.ItemKNN().recommend(), "not been fitted"),
        (lambda _: lm.Bias().fit(pl.DataFrame({"user": [1], "item": [2]})), "needs ratings"),
        (lambda m: m.recommend(n=0), "n should be"),
        (lambda m: m.recommend(where={"categry": "x"}), "Did you mean 'category'"),
        (lambda m: m.recommend(context={"compnion": "x"}), "Did you mean 'companion'"),
        (lambda m: m.recommend(["u1", "u2"], history=["i1"]), "one person"),
        (lambda m: m.recommend(history={"i1": "good"}), "numbers"),
        (lambda m: m.recommend(attributes={"age": "old"}), "'age'"),
        (lambda m: m.predict(["u1", "u2"], ["i1", "i2", "i3"]), "2 users and 3 items"),
        (lambda m: m.predict("u1", "i1", time=[datetime.now(UTC), None]), "none missing"),
        (lambda m: m.predict("u1", "i1", time=np.nan), "none missing"),
        (lambda m: m.explain("u1", "x"), "no item 'x'"),
    ],
)
def test_a_mistake_gets_a_message_that_names_it(shop, ask, message):
    with pytest.raises(lm.LikemindError, match=message):
        ask(shop)


def test_lists_too_large_for_memory_are_refused_at_once(monkeypatch):
    monkeypatch.setattr("likemind._core.memory.free_bytes", lambda: 10**9)
    model = lm.Popular().fit(pl.DataFrame({"user": range(50_000), "item": range(50_000)}))
    with pytest.raises(lm.LikemindError, match="GB is free"):
        model.recommend(n=50_000)


def test_calendar_context_follows_from_the_time():
    model = lm.Frequentist().fit(lm.Dataset(*sample_tables(), context=["weekend"]))
    items = model.data.items.ids
    on_saturday = model.predict("u1", items, time=datetime(2024, 6, 1, tzinfo=UTC))
    assert np.array_equal(on_saturday, model.predict("u1", items, {"weekend": "weekend"}))
    assert not np.array_equal(on_saturday, model.predict("u1", items, {"weekend": "weekday"}))


@pytest.mark.parametrize(
    "time",
    [
        np.datetime64("1970-01-02"),
        np.array(["1970-01-02"], "datetime64[s]"),
        pd.Series(pd.to_datetime(["1970-01-02 01:00+01:00"])),
        [86_400, 86_400.0],
    ],
)
def test_times_come_in_any_container(shop, time):
    assert situation(shop.data, None, time, 2)[1].tolist() == [86_400, 86_400]


def test_attributes_add_to_those_of_a_named_user(shop):
    for user, region in (("u1", "region 1"), ("nobody", None)):
        _, query = inputs.list_queries(shop.data, [user], None, {"age": 70}, None, None)
        assert query.attributes.rows(named=True) == [{"age": 70, "region": region}]


def test_an_event_of_a_new_type_does_not_count_against_its_item():
    rows = pl.DataFrame(
        {"user": ["u", "u", "v"], "item": ["a", "b", "b"], "event": ["purchase"] * 2 + ["remove"]}
    )
    history = pl.DataFrame({"item": ["a"], "event": ["view"]})
    assert lm.ItemKNN().fit(rows).recommend(history=history).row(0)[1::3] == ("b", "model")
