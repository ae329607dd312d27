from math import log2

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import likemind as lm
from likemind.data.feedback import DEFAULT_WEIGHTS
from likemind.evaluation.protocol import choose_protocol
from likemind.pipeline.inputs import list_queries

DAY, START = 86_400, 1_700_000_000
EVENTS = st.tuples(
    st.integers(0, 2),
    st.integers(0, 2),
    st.sampled_from(["view", "click", "zoom", "print", "save", "cart", "like", "purchase"]),
    st.integers(0, 50),
)


def log(rows, columns=("user", "item", "event"), **options):
    return lm.Dataset(pl.DataFrame(rows, list(columns), orient="row"), **options)


def ratings(data):
    return {(u, i): r for u, i, r in data.to_frame()["user", "item", "rating"].drop_nulls().rows()}


def implied(strength, low=1, high=5):
    return low + (high - low) * (1 - 2 ** (-max(strength, 0) / 2))


@given(st.lists(EVENTS, min_size=1, max_size=30), st.sampled_from([None, 7.0]))
def test_ratings_follow_the_formula(events, half_life):
    last, counts = max(day for *_, day in events), {}
    for user, item, kind, day in events:
        kinds = counts.setdefault((user, item), {})
        kinds[kind] = kinds.get(kind, 0) + (2 ** ((day - last) / half_life) if half_life else 1)
    expected = {
        pair: implied(sum(DEFAULT_WEIGHTS[kind] * log2(1 + n) for kind, n in kinds.items()))
        for pair, kinds in counts.items()
    }
    rows = [(*event, START + day * DAY) for *event, day in events]
    data = log(rows, ("user", "item", "event", "time")).with_implicit_ratings(half_life)
    assert ratings(data) == pytest.approx(expected, abs=1e-4)


def test_stronger_actions_rate_higher_and_a_return_undoes_a_purchase():
    kinds = ["view", "zoom", "print", "save", "cart", "purchase"]
    rows = [(0, item, kind) for item, kind in enumerate(kinds)] + [
        (1, 0, "purchase"),
        (1, 0, "return"),
    ]
    found = ratings(log(rows).with_implicit_ratings())
    assert (np.diff([found[0, item] for item in range(6)]) > 0).all()
    assert found[1, 0] == 1


def test_an_explicit_rating_wins_and_sets_the_scale():
    rows = [
        (0, 0, "purchase", None),
        (0, 0, "rating", 0),
        (0, 1, "rating", 10),
        (0, 2, "view", None),
    ]
    data = log(rows, ("user", "item", "event", "rating")).with_implicit_ratings()
    assert ratings(data) == pytest.approx({(0, 0): 0, (0, 1): 10, (0, 2): implied(1, 0, 10)})


def test_an_unknown_type_is_reported_and_can_be_given_a_weight():
    rows = [(0, 0, "shared"), (0, 1, "view")]
    assert "shared" in " ".join(log(rows).notes)
    assert ratings(log(rows).with_implicit_ratings())[0, 0] == pytest.approx(implied(1))
    assert ratings(log(rows, weights={"shared": 4}).with_implicit_ratings())[0, 0] == 4
    with pytest.raises(lm.LikemindError, match="Did you mean 'shared'"):
        log(rows, weights={"sharde": 4})


def test_play_counts_add_up_but_the_size_of_an_order_does_not():
    plays = log([(0, 0, 1), (0, 1, 7)], ("user", "item", "quantity"))
    order = log([(0, 0, 1, 9), (0, 1, 7, 9)], ("user", "item", "quantity", "basket"))
    assert plays.history.data.tolist() == [1, 3]
    assert order.history.data.tolist() == [1, 1]


def test_no_test_event_reaches_a_training_rating():
    def training_ratings(later):
        rows = [(0, 0, "view", START), (0, 1, "cart", START + DAY), (0, 0, later, START + 90 * DAY)]
        data = log(rows, ("user", "item", "event", "time")).with_implicit_ratings(half_life=1)
        return ratings(choose_protocol(data, "time:cut=2023-12-31").fold(data).train)

    expected = {(0, 0): implied(log2(1.5)), (0, 1): implied(3)}
    assert training_ratings("purchase") == training_ratings("return") == pytest.approx(expected)


def test_a_new_history_is_rated_by_the_same_table():
    data = log([(0, 0, "view"), (1, 1, "cart")]).with_implicit_ratings()
    history = pl.DataFrame({"item": [0, 0, 0], "event": ["view"] * 3})
    _, query = list_queries(data, None, history, None, None, None)
    assert query.ratings.data.tolist() == pytest.approx([implied(2)])


def test_a_half_life_needs_times():
    with pytest.raises(lm.LikemindError, match="must have times"):
        log([(0, 0, "view")]).with_implicit_ratings(half_life=3)


def test_one_explicit_rating_does_not_make_all_implied_ratings_equal():
    rows = {"user": ["u"] * 3, "item": ["a", "b", "c"], "event": ["view", "purchase", "rating"]}
    data = lm.Dataset(rows | {"rating": [None, None, 5]}).with_implicit_ratings()
    viewed, bought, rated = data.ratings.data
    assert data.scale == (1, 5)
    assert 1 < viewed < bought < rated == 5
