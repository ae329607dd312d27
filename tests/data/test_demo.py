import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from likemind._core.errors import LikemindError
from likemind._core.pool import threads
from likemind.data.demo import load_demo, planted_interests


@pytest.fixture(scope="module")
def shop():
    return load_demo()


@pytest.fixture(scope="module")
def events(shop):
    items = shop.items.attributes.with_columns(item=shop.items.ids)
    return shop.to_frame().join(items, "item")


def test_it_is_labelled_as_generated(shop):
    assert shop.generated
    assert "generated" in shop.name
    assert "generated" in repr(shop)
    assert "Generated" in shop.notes[0]


def test_it_has_every_part_of_a_shop(shop, events):
    assert (len(shop), len(shop.users)) == (100_000, 1_000)
    assert set(events["event"]) == {"view", "cart", "purchase", "rating"}
    assert (events["rating"].is_not_null() == (events["event"] == "rating")).all()
    assert set(events["rating"].drop_nulls()) == {1, 2, 3, 4, 5}
    assert events["category"].n_unique() == 11
    assert events["price"].min() > 0
    assert shop.users.attributes.columns == ["age", "household", "region", "plan"]


@given(
    users=st.integers(1, 40),
    items=st.integers(11, 60),
    fullness=st.floats(0, 1),
    kind=st.sampled_from(["events", "ratings"]),
    seed=st.integers(0, 2**63 - 1),
)
def test_any_size_is_met_exactly_and_in_order(users, items, fullness, kind, seed):
    rows = max(int(fullness * users * items), users)
    data = load_demo(f"demo:rows={rows},users={users},items={items},kind={kind},seed={seed}")
    assert (len(data), data.shape) == (rows, (users, items))
    assert np.diff(data.user_starts).min() >= 1
    assert data.rows.item.max() < items
    for name, column in data.rows.sorted().columns().items():
        np.testing.assert_array_equal(column, getattr(data.rows, name))
    rated = data.to_frame().drop_nulls("rating")
    assert not rated.select("user", "item").is_duplicated().any()
    assert kind == "events" or len(rated) == rows


def test_only_the_seed_changes_it():
    spec = "demo:rows=600k"
    with threads(1):
        alone = load_demo(spec)
    with threads(2):
        assert load_demo(spec).fingerprint == alone.fingerprint
    assert not np.array_equal(load_demo(f"{spec},seed=1").rows.item, alone.rows.item)


def test_titles_are_distinct_even_in_a_large_catalogue():
    assert load_demo("demo:rows=100,items=20k").items.titles.n_unique() == 20_000


def test_a_basket_is_one_visit_in_one_context(events):
    baskets = events.group_by("basket").agg(
        pl.col("user", "companion", "device").n_unique(), pl.col("time").dt.date().n_unique()
    )
    assert baskets.drop("basket").max().row(0) == (1, 1, 1, 1)


def test_popularity_and_activity_have_long_tails(shop):
    for counts in (shop.popularity, np.diff(shop.user_starts)):
        assert np.sort(counts)[-len(counts) // 10 :].sum() > 0.35 * counts.sum()


def test_customers_look_mostly_at_their_planted_interests(events):
    interests = planted_interests()
    assert not interests.is_duplicated().any()
    assert set(interests["user"].value_counts()["count"]) == {1, 2, 3}
    views = events.filter(event="view")
    assert 0.75 < len(views.join(interests, ["user", "category"])) / len(views) < 0.9


def test_what_is_used_up_is_bought_again_on_the_same_weekday(events):
    purchases = events.filter(event="purchase").sort("time")
    repeats = purchases.with_columns(
        gap=pl.col("time").dt.date().diff().dt.total_days().over("user", "item")
    ).filter(pl.col("gap") > 0)
    assert len(repeats) > 0.25 * len(purchases)
    assert repeats["category"].is_in(["beauty", "groceries", "pets"]).mean() > 0.8
    assert (repeats["gap"] % 7 == 0).mean() > 0.4


def test_company_changes_choices_and_ratings(events):
    toys = dict(events.group_by("companion").agg((pl.col("category") == "toys").mean()).rows())
    assert toys["family"] > 1.5 * toys["alone"]
    ratings = load_demo("demo:kind=ratings").to_frame()
    means = ratings.group_by("companion").agg(pl.col("rating").mean())["rating"]
    assert means.max() - means.min() > 0.05


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("demo:row=5", "Did you mean 'rows'"),
        ("demo:rows=101M", "less than or equal to 100000000"),
        ("demo:rows=many", "rows='many'"),
        ("demo:items=3", "greater than or equal to 11"),
        ("demo:rows=5,users=6", "at least as many rows"),
        ("demo:kind=ratings,rows=500,users=2,items=20", "fewer than 500 pairs"),
    ],
)
def test_an_impossible_shop_is_refused(spec, message):
    with pytest.raises(LikemindError, match=message):
        load_demo(spec)
