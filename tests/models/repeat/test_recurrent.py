import numpy as np
import polars as pl
import pytest
import scipy.stats

import likemind as lm
from likemind.models.repeat.classifiers import RepeatClassifier
from likemind.models.repeat.statistics import (
    HALF_LIVES,
    Clock,
    due_probability,
    item_pools,
    item_statistics,
    pair_features,
    pair_statistics,
    training_pairs,
    usual_log_gap,
)
from likemind.pipeline import Pipeline
from likemind.pipeline.queries import Queries
from likemind.pipeline.retrieval import score_table

DAY = 86_400
START = 19_000  # days since 1970


def purchases(rows, **tables):
    frame = pl.DataFrame(rows, ["user", "item", "day"], orient="row")
    return lm.Dataset(frame.select("user", "item", time=(pl.col("day") + START) * DAY), **tables)


def test_pair_statistics_equal_a_count_by_hand():
    random = np.random.default_rng(0)
    rows = random.integers([6, 5, 40], size=(150, 3)).tolist()
    data = purchases(rows)
    stats, user_features = pair_statistics(
        data.rows, np.full(6, (START + 45.0) * DAY), Clock(DAY, 3)
    )
    for pair, (user, item) in enumerate(zip(stats.user, stats.item, strict=True)):
        days = np.unique([day for u, i, day in rows if (u, i) == (user, item)])
        visits = np.unique([day for u, _, day in rows if u == user])
        assert stats.times_bought[pair] == len(days)
        assert stats.slots_since_last[pair] == 45 - days[-1]
        assert stats.visits_since_last[pair] == (visits > days[-1]).sum()
        assert stats.visits_since_first[pair] == (visits > days[0]).sum()
        assert stats.log_gap_sums[pair] == pytest.approx(np.log(np.diff(days)).sum())
        decayed = [(0.5 ** ((45 - days) / (3 * life))).sum() for life in HALF_LIVES]
        assert [counts[pair] for counts in stats.decayed_counts] == pytest.approx(decayed)
        recent = [day in days for day in visits[::-1][:4]]
        recent += [((45 - days) // 3 == back).sum() for back in range(3)]
        assert stats.recent_counts[:, pair].tolist() == recent
        own = np.unique([(i, day) for u, i, day in rows if u == user], axis=0)
        lifts = np.where((own[:, 1] - 46) % 7 < 3, 7 / 3, 0) - 1
        lift = (lifts[own[:, 0] == item].sum() + 2 * lifts.sum() / (len(own) + 2)) / (len(days) + 2)
        assert stats.weekday_lift[pair] == pytest.approx(lift)
        decay = [(0.5 ** ((45 - visits) / (3 * life))).sum() for life in HALF_LIVES]
        counts = [len(visits), *decay, 45 - visits[-1], len(set(own[:, 0])), len(own)]
        assert user_features[user] == pytest.approx(np.log1p(counts))


def test_features_describe_the_pair_then_the_item_then_the_user():
    data = purchases([(0, 0, 0), (0, 0, 10), (0, 0, 20), (0, 1, 25), (1, 0, 5)])
    stats, user_features = pair_statistics(data.rows, np.full(2, data.end_time), Clock(DAY, 7))
    item_stats = item_statistics(stats, item_pools(data.items))
    row = pair_features(stats, user_features, np.array([0]), item_stats, 7.0)[0]
    assert np.exp(row[[0, 8, 10, 21, 22, 23]]) == pytest.approx([3, 6, 2, 4, 26, 21])
    assert row[26] == pytest.approx(due_probability(*usual_log_gap(stats, 0, item_stats), 5.0, 7.0))
    assert row[-9:] == pytest.approx([np.log(3), *user_features[0]])


@pytest.mark.parametrize(("elapsed", "spread"), [(8.0, 0.4), (9000.0, 0.2), (1e6, 0.2)])
def test_the_due_chance_is_a_conditional_log_normal(elapsed, spread):
    interval = scipy.stats.lognorm(spread, scale=10)
    expected = -np.expm1(interval.logsf(elapsed + 3.5) - interval.logsf(elapsed + 0.5))
    assert due_probability(np.log(10), spread, elapsed, 3.0) == pytest.approx(expected)


def test_few_intervals_borrow_from_the_item_and_its_categories():
    regulars = [(user, 0, day) for user in range(20) for day in range(0, 100, 5)]
    seldom = [(user, 2, day) for user in range(20) for day in range(0, 100, 33)]
    items = {"item": range(5), "category": [["a"], ["a"], ["b"], ["b"], ["a", "b"]]}
    data = purchases([*regulars, *seldom, *((20, item, 99) for item in (0, 1, 3, 4))], items=items)
    stats, _ = pair_statistics(data.rows, np.full(21, data.end_time), Clock(DAY, 7))
    item_stats = item_statistics(stats, item_pools(data.items))
    means = [usual_log_gap(stats, pair, item_stats)[0] for pair in np.flatnonzero(stats.user == 20)]
    assert np.exp(means) == pytest.approx([5, 5, 33, np.sqrt(5 * 33)], rel=0.25)


def test_a_long_history_teaches_by_its_latest_items_and_a_few_others():
    data = purchases([(0, item, item) for item in range(100)] + [(1, 0, 0)])
    stats, _ = pair_statistics(data.rows, np.full(2, data.end_time), Clock(DAY, 7))
    assert training_pairs(stats, 1000).tolist() == [19, 39, *range(59, 101)]
    assert len(training_pairs(stats, 10)) <= 10


@pytest.fixture(scope="module")
def shop_model():
    return lm.Recurrent().fit(lm.load("demo:users=200"))


@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize("share_allowed", [1, 0.1])
def test_a_shortlist_holds_the_best_of_all_scores(shop_model, repeats, share_allowed):
    data = shop_model.data
    queries = Queries(data, np.arange(200, dtype=np.int32))
    allowed = np.random.default_rng(0).random(len(data.items)) < share_allowed
    table = np.where(allowed, score_table(shop_model, queries), 0)
    excluded = data.rejected if repeats else data.seen
    table[excluded.entry_rows(), excluded.indices] = 0
    lists = Pipeline(shop_model).lists(queries, 12, allowed, repeats)
    assert np.allclose(lists.scores, -np.sort(-table, axis=1)[:, :12], rtol=1e-4)
    assert np.allclose(lists.scores, np.take_along_axis(table, lists.items, axis=1), rtol=1e-4)


def test_stored_chances_are_those_measured_on_request(shop_model):
    assert shop_model.recommend().equals(shop_model.recommend(time=shop_model.data.end_time))


def test_a_time_long_after_a_short_log_is_answered():
    model = lm.Recurrent().fit(purchases([(0, 0, 0), (0, 1, 0), (1, 0, 0)]))
    assert model.recommend(time=(START + 5000) * DAY)["score"].is_between(0, 1).all()


def test_a_long_gap_is_explained_in_whole_days():
    model = lm.Recurrent().fit(purchases([(0, 0, day) for day in range(0, 4000, 200)]))
    reason = model.explain(0, 0, time=(START + 5000) * DAY).parts[0].reason
    assert "last 1,200 days ago; the usual gap is 1" in reason
    assert "e+" not in reason


def test_an_item_that_is_due_beats_one_just_bought():
    random = np.random.default_rng(0)
    phases = random.integers(20, size=(150, 4))
    rows = [
        (u, i, day) for (u, i), phase in np.ndenumerate(phases) for day in range(phase, 200, 20)
    ]
    lists = lm.Recurrent(period=5, discovery=None).fit(purchases(rows)).recommend()
    due = phases[lists["user"], lists["item"]] < 5
    assert lists["score"].filter(due).mean() > 0.7
    assert lists["score"].filter(~due).mean() < 0.1


def test_the_coming_weekday_counts():
    random = np.random.default_rng(0)
    rows = [
        (user, day % 7, day) for user in range(80) for day in range(140) if random.random() < 0.6
    ]
    model = lm.Recurrent(period=1).fit(purchases(rows))
    for today in (139, 140, 141):
        first = model.recommend(n=1, time=(START + today) * DAY)["item"]
        assert (first == (today + 1) % 7).mean() > 0.9


@pytest.mark.parametrize(("loyal", "least", "most"), [(True, 0, 0.05), (False, 0.9, 1)])
def test_the_share_of_new_items_is_learned(loyal, least, most):
    random = np.random.default_rng(0)
    rows = []
    for user in range(100):
        basket = random.permutation(40)
        for week in range(30):
            items = random.choice(basket[:6], 3) if loyal else [basket[week]]
            rows += [(user, int(item), week * 7) for item in items]
    data = purchases(rows)
    lists = lm.Recurrent().fit(data).recommend(n=5)
    new = lists.join(data.to_frame(), on=["user", "item"], how="anti")
    assert least <= len(new) / len(lists) <= most
    assert lists["score"].is_between(0, 1).all()


def test_data_without_time_is_refused_with_a_remedy():
    with pytest.raises(lm.LikemindError, match="--column time=NAME"):
        lm.Recurrent().fit(pl.DataFrame({"user": [1], "item": [1]}))


def test_with_enough_examples_a_network_learns_what_a_line_cannot():
    features = np.random.default_rng(0).normal(50, 5, (100_000, 2)).astype(np.float32)
    outcomes = (features[:, 0] > 50) ^ (features[:, 1] > 50)
    assert (
        (RepeatClassifier.fit(features, outcomes).predict(features) > 0.5) == outcomes
    ).mean() > 0.95
    assert RepeatClassifier.fit(features[:1000], outcomes[:1000]).network is None


def weekly_log(*more):
    rows = [
        (u, i, "purchase", day) for u in range(30) for i in (0, 1) for day in range(u % 7, 90, 7)
    ]
    frame = pl.DataFrame([*rows, *more], ["user", "item", "event", "day"], orient="row")
    return lm.Dataset(frame.select("user", "item", "event", time=(pl.col("day") + START) * DAY))


def test_a_return_or_an_impression_is_no_purchase():
    more = (0, 2, "purchase", 50), (0, 2, "return", 52), (0, 3, "impression", 60)
    model = lm.Recurrent(discovery=None).fit(weekly_log(*more))
    assert model.repeat_scores.repeats.row(0)[0].tolist() == [0, 1]
    live = pl.DataFrame({"item": [3, 2], "event": ["impression", "return"]})
    lists = model.recommend([1], history=live, repeats=True).filter(source="model")
    assert sorted(lists["item"]) == [0, 1]


def test_a_stray_date_moves_nobodys_present():
    clean = lm.Recurrent().fit(weekly_log((0, 1, "purchase", 89)))
    stray = lm.Recurrent().fit(weekly_log((0, 1, "purchase", 28_000)))
    assert stray.clock == clean.clock
    assert np.allclose(stray.recommend(n=2)["score"], clean.recommend(n=2)["score"])
