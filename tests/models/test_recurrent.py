import numpy as np
import polars as pl
import pytest
from scipy import stats

import likemind as lm
from likemind.models.chances import Chances
from likemind.models.purchase_habits import (
    HALF_LIVES,
    Clock,
    ItemNorms,
    due_chance,
    measure_habits,
    usual_log_gaps,
)

DAY = 86_400
START = 19_000  # days since 1970


def purchases(rows, **tables):
    frame = pl.DataFrame(rows, ["user", "item", "day"], orient="row")
    return lm.Dataset(frame.select("user", "item", time=(pl.col("day") + START) * DAY), **tables)


def test_habits_equal_a_count_by_hand():
    random = np.random.default_rng(0)
    rows = random.integers([6, 5, 40], size=(150, 3)).tolist()
    data = purchases(rows)
    habits = measure_habits(data.rows, np.full(6, (START + 45.0) * DAY), Clock(DAY, 3))
    for pair, (user, item) in enumerate(zip(habits.user, habits.item, strict=True)):
        days = np.unique([day for u, i, day in rows if (u, i) == (user, item)])
        visits = np.unique([day for u, _, day in rows if u == user])
        assert habits.count[pair] == len(days)
        assert habits.slots_since_last[pair] == 45 - days[-1]
        assert habits.visits_since_last[pair] == (visits > days[-1]).sum()
        assert habits.visits_since_first[pair] == (visits > days[0]).sum()
        assert habits.log_gap_sums[pair] == pytest.approx(np.log(np.diff(days)).sum())
        faded = [(0.5 ** ((45 - days) / (3 * life))).sum() for life in HALF_LIVES]
        assert [counts[pair] for counts in habits.faded_counts] == pytest.approx(faded)


def test_the_due_chance_is_a_conditional_log_normal():
    interval = stats.lognorm(0.4, scale=10)
    expected = 1 - interval.sf(8.5 + 3) / interval.sf(8.5)
    assert due_chance(np.log(10), 0.4, np.array([8.0]), 3) == pytest.approx([expected])


def test_few_intervals_borrow_from_the_item_and_its_category():
    regulars = [(user, 0, day) for user in range(20) for day in range(0, 100, 5)]
    seldom = [(user, 2, day) for user in range(20) for day in range(0, 100, 33)]
    data = purchases([*regulars, *seldom, (20, 0, 99), (20, 1, 99), (20, 3, 99)])
    habits = measure_habits(data.rows, np.full(21, data.end_time), Clock(DAY, 7))
    norms = ItemNorms.measure(habits, np.array([0, 0, 1, 1]))
    usual = np.exp(usual_log_gaps(habits, norms)[0][habits.user == 20])
    assert usual == pytest.approx([5, 5, 33], rel=0.25)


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
    assert ((Chances.fit(features, outcomes).predict(features) > 0.5) == outcomes).mean() > 0.95
    assert Chances.fit(features[:1000], outcomes[:1000]).network is None
