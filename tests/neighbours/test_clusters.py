import tracemalloc
from typing import get_args

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.neighbours.clustering.measures import MeasureName
from likemind.neighbours.clustering.methods import Method


@pytest.fixture(scope="module")
def planted():
    """Three groups of users, each fond of one of three kinds of item."""
    random = np.random.default_rng(0)
    user, item = np.nonzero(random.random((150, 90)) < 0.7)
    rating = np.rint(random.normal(np.where(user % 3 == item % 3, 4.7, 1.5), 0.5)).clip(1, 5)
    users = pl.DataFrame({"user": range(151)}).with_columns(
        region=pl.format("region {}", pl.col("user") % 3),
        age=pl.col("user") % 3 * 20 + pl.col("user") % 5 + 20,
    )
    items = pl.DataFrame({"item": range(90), "kind": ["toy", "book", "tool"] * 30})
    return lm.Dataset(pl.DataFrame({"user": user, "item": item, "rating": rating}), users, items)


def assert_recovered(clusters, count):
    labels = clusters.labels[:count].reshape(-1, 3)
    assert len(set(labels[0])) == 3
    assert (labels == labels[0]).mean() > 0.97
    assert clusters.memberships.sum(axis=1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("view", ["attributes", "ratings", "mixed"])
@pytest.mark.parametrize("measure", get_args(MeasureName))
@pytest.mark.parametrize("method", get_args(Method))
def test_planted_groups_are_recovered(planted, method, measure, view):
    settings = {"method": method, "measure": measure, "view": view}
    assert_recovered(lm.cluster_users(planted, 3, **settings), 150)
    assert_recovered(lm.cluster_items(planted, 3, **settings), 90)


def test_groups_are_found_in_events_alone(planted):
    events = planted.to_frame().filter(pl.col("rating") > 3).drop("rating")
    assert_recovered(lm.cluster_users(events, 3), 150)


def test_seed_and_threads(planted):
    with lm.threads(1):
        first = lm.cluster_users(planted, 12, method="em", seed=1).memberships
    assert np.array_equal(first, lm.cluster_users(planted, 12, method="em", seed=1).memberships)
    assert not np.array_equal(first, lm.cluster_users(planted, 12, method="em", seed=2).memberships)


@pytest.mark.parametrize("method", get_args(Method))
def test_no_cluster_is_empty(planted, method):
    assert len(lm.cluster_items(planted, 10, view="attributes", method=method)) == 3
    sizes = lm.cluster_users(planted, 1000, method=method).describe()["size"]
    assert sizes.min() > 0
    assert sizes.sum() == 151
    assert sizes.is_sorted(descending=True)


def test_a_user_without_ratings_is_placed_by_attributes_or_not_at_all(planted):
    mixed = lm.cluster_users(planted, 3)
    assert mixed.labels[150] == mixed.labels[0]
    assert lm.cluster_users(planted, 3, view="ratings").table.row(150) == (150, None, None)


def test_a_newcomer_is_placed_from_ratings_or_attributes(planted):
    clusters = lm.cluster_users(planted, 3)
    ratings = planted.ratings.take(np.array([1, -1], np.int32))
    found = clusters.place(ratings, pl.DataFrame({"region": [None, "region 2"]}))
    assert found.argmax(axis=1).tolist() == clusters.labels[1:3].tolist()


def test_clusters_in_words(planted):
    clusters = lm.cluster_users(planted, 3)
    row = clusters.describe().row(clusters.labels[1], named=True)
    assert row["size"] == 50
    assert set(row["typical"]) == {"region: region 1", "age: about 42"}
    assert [int(title) % 3 for title in row["favourites"]] == [1, 1, 1]
    assert row["text"].startswith("50 users; ")


def test_bad_requests_name_their_cause(planted):
    with pytest.raises(lm.LikemindError, match=r"attributes of the users.*--users"):
        lm.cluster_users(planted.to_frame(), 3, view="mixed")
    with pytest.raises(lm.LikemindError, match="Did you mean 'measure'"):
        lm.cluster_users(planted, 3, mesure="mae")
    with pytest.raises(lm.LikemindError, match="count=0"):
        lm.cluster_items(planted, 0)


def test_wide_data_never_becomes_dense(planted):
    lm.cluster_users(planted, 3)
    random = np.random.default_rng(0)
    rows = {"user": np.arange(40_000).repeat(2), "item": random.integers(20_000, size=80_000)}
    data = lm.Dataset(pl.DataFrame({**rows, "rating": random.integers(1, 6, 80_000)}))
    tracemalloc.start()
    lm.cluster_users(data, 8, iterations=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # users x items would take 3.2 GB
