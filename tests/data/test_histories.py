import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.data.histories import Histories
from likemind.data.interactions import Interactions

START, DAY = 1_600_000_000, 86_400


@pytest.mark.parametrize(
    ("count", "tick", "threads"),
    [(1, 1, 3), (500, 1, 1), (500, 0.001, 3), (2**26, 2**31, 3)],
    ids=["one pair", "dense", "fractions of a second", "wide keys and times"],
)
def test_many_rows_sort_by_user_item_time_and_arrival(tick, count, threads):
    random, size = np.random.default_rng(0), 140_000
    user, item = (random.integers(500, size=(2, size)) * count // 500).astype(np.int32)
    time = random.integers(3, size=size) * float(tick)
    arrival = random.permutation(size).astype(np.int32)
    with lm.threads(threads):
        rows = Interactions(user, item, time=time, arrival=arrival).sorted()
        in_time = rows.arrival[rows.time_order]
    order = np.lexsort([arrival, time, item, user])
    assert np.array_equal([rows.user, rows.item], [user[order], item[order]])
    assert np.array_equal(rows.arrival, arrival[order])
    assert np.array_equal(in_time, arrival[np.lexsort([arrival, time, user])])


def sequences(histories):
    indptr, items, _, positions = histories.sequences
    assert np.array_equal(histories.rows.item[positions], items)
    return [part.tolist() for part in np.split(items, indptr[1:-1])]


def events(*items, **columns):
    columns = {name: np.array(values, _DTYPES[name]) for name, values in columns.items()}
    return Interactions(np.zeros(len(items), np.int32), np.int32(items), **columns)


_DTYPES = {"time": np.float64, "rating": np.float32, "event": np.int32}
LOG = {"user": [1, 2, 1, 1, 2], "item": [2, 1, 0, 1, 0]}
TIMES = [START + DAY, START, START + DAY, START, START]


def test_ties_and_rows_without_times_keep_the_order_of_the_file():
    assert sequences(lm.Dataset(LOG).histories) == [[2, 0, 1], [1, 0]]
    data = lm.Dataset(LOG | {"time": TIMES})
    assert sequences(data.histories) == [[1, 2, 0], [1, 0]]
    assert sequences(data.histories.last(2)) == [[2, 0], [1, 0]]
    assert sequences(data.take(data.rows.item != 1).histories) == [[1, 0], [0]]
    assert lm.Dataset(pl.DataFrame(LOG).reverse()).fingerprint != lm.Dataset(LOG).fingerprint


def test_a_frame_carries_order_session_and_price():
    given = pl.DataFrame(LOG | {"price": [1.5, None, 2, 3, 4], "session": [*"xyx", None, "y"]})
    data = lm.Dataset(given)
    assert data.to_frame(aligned=False).rows() == given.rows()
    assert data.rows.basket is None


def test_baskets_that_are_numbered_within_users_are_not_shared():
    data = lm.Dataset(LOG | {"basket": [1, 1, 1, 2, 2]})
    assert len(np.unique(data.rows.basket)) == 4
    assert data.to_frame(aligned=False)["basket"].to_list() == [1, 1, 1, 2, 2]


@pytest.mark.parametrize("columns", [{}, {"time": TIMES}])
def test_appended_events_come_last_in_their_order(columns):
    one = lm.Dataset(LOG | columns).histories.take(np.int32([1]))
    assert sequences(one.append(events(2, -1, 0)).append(events(1))) == [[1, 0, 2, 0, 1]]


def test_an_appended_event_takes_its_place_in_time_unless_that_is_impossible():
    one = lm.Dataset(LOG | {"time": TIMES}).histories.take(np.int32([1]))
    assert sequences(one.append(events(2, time=[START - DAY]))) == [[2, 1, 0]]
    for stray in (0, 4.07e9):
        grown = one.append(events(2, time=[stray])).append(events(1, time=[START + 9 * DAY]))
        assert sequences(grown) == [[1, 0, 2, 1]]
        assert grown.rows.time.max() == START + 9 * DAY


def test_an_appended_rating_replaces_the_old_one_and_stays_on_the_scale():
    one = lm.Dataset(LOG | {"rating": [1, 2, 3, 4, 5]}).histories.take(np.int32([1]))
    grown = one.append(events(1, 0, 0, rating=[10, 1, 3]))
    assert (len(grown.rows), grown.ratings.data.tolist()) == (2, [3, 5])


def test_histories_with_different_types_join():
    nobody = lm.Dataset(LOG).histories.take(np.int32([-1]))
    parts = [nobody.append(events(0, 1, event=[0, 1]), ["view", name]) for name in ("buy", "hide")]
    joined = Histories.concatenate([nobody.append(events(2)), *parts])
    assert sequences(joined) == [[2], [0, 1], [0]]
    assert sequences(joined.block(1, 3)) == [[0, 1], [0]]
    assert joined.rejected.lengths().tolist() == [0, 0, 1]


def dated(*more):
    times = [*(START + np.arange(2000) * DAY // 10), *more]
    rows = np.arange(len(times))
    return lm.Dataset({"user": rows % 97, "item": rows % 31, "time": times})


@pytest.mark.parametrize(
    "strays", [[4_070_908_800], [0], [0] * 300 + [4_070_908_800] * 300, [START + 900 * DAY] * 5]
)
def test_stray_dates_stay_but_do_not_set_the_span(strays):
    data, plain = dated(*strays), dated()
    assert (data.start_time, data.end_time) == (START, plain.rows.time.max())
    assert len(data) == len(plain) + len(strays)
    assert "dated far outside" in " ".join(data.notes)
    assert np.median(data.histories.strengths(60).data) > 0.1


def test_sparse_tails_and_a_second_season_belong_to_the_span():
    for more in (START + np.arange(-9, 12) * 60 * DAY, [START + 900 * DAY] * 100):
        data = dated(*more)
        assert (data.start_time, data.end_time) == (data.rows.time.min(), data.rows.time.max())
