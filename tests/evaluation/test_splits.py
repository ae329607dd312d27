import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.evaluation.protocol import choose_protocol, parse_split

DAY = 86_400
START = 1_500_000_000 // DAY * DAY  # 2017-07-14


@pytest.fixture(scope="module")
def frame():
    """A log in which most pairs have several rows."""
    random = np.random.default_rng(1)
    user, day = random.integers(0, 100, 4000), random.integers(0, 30, 4000)
    time = START + day * DAY + random.integers(0, 3600, 4000)
    item = random.integers(0, 40, 4000)
    return pl.DataFrame({"user": user, "item": item, "time": time, "basket": user * 100 + day})


@pytest.fixture(scope="module")
def log(frame):
    return lm.Dataset(frame)


def divisions(spec, data):
    split = parse_split(spec)
    return [split.divide(data, fold) for fold in range(split.count(data))]


def pairs(data, mask):
    return set(zip(data.rows.user[mask], data.rows.item[mask], strict=True))


@pytest.mark.parametrize(
    "spec", ["kfold", "holdout", "holdout:per_user=true", "users", "last:by=pair"]
)
def test_all_rows_of_a_pair_fall_on_one_side(log, spec):
    for division in divisions(spec, log):
        assert division.test.any()
        assert not pairs(log, division.test) & pairs(log, ~division.test)


def test_splitting_by_row_is_a_stated_choice(log):
    division = divisions("kfold:by=row", log)[0]
    assert division.test.sum() == len(log) / 5
    assert pairs(log, division.test) & pairs(log, division.train)
    assert "rows" in parse_split("kfold:by=row").describe(log)


def test_kfold_tests_each_row_once(log):
    assert (
        sum(division.test.astype(int) for division in divisions("kfold:folds=3", log)) == 1
    ).all()


@pytest.mark.parametrize("spec", ["kfold", "holdout", "users", "last:by=pair", "time"])
def test_the_order_of_the_input_does_not_matter(frame, log, spec):
    shuffled = lm.Dataset(frame.sample(fraction=1, shuffle=True, seed=3))
    assert (divisions(spec, shuffled)[0].test == divisions(spec, log)[0].test).all()


def test_the_seed_matters_and_a_spec_outranks_the_default(log):
    assert (divisions("holdout:seed=1", log)[0].test != divisions("holdout", log)[0].test).any()
    assert (parse_split("kfold", 7).seed, parse_split("kfold:seed=2", 7).seed) == (7, 2)


def test_holdout_per_user_takes_the_share_and_leaves_one():
    rows = [(user, item) for user, count in enumerate([1, 2, 10, 50]) for item in range(count)]
    data = lm.Dataset(pl.DataFrame(rows, ["user", "item"], orient="row"))
    for share, expected in [(0.2, [0, 0, 2, 10]), (0.99, [0, 1, 9, 49])]:
        (division,) = divisions(f"holdout:test={share},per_user=true", data)
        assert np.bincount(data.rows.user[division.test]).tolist() == expected


def test_five_disjoint_tenths_of_the_users_withhold_a_quarter(log):
    everyone = set()
    for division in divisions("users:folds=5,users=0.1,test=0.25", log):
        users = set(log.rows.user[division.test])
        assert len(users) == 10
        assert not users & (everyone | set(log.rows.user[division.train]))
        everyone |= users
        withheld, shown = len(pairs(log, division.test)), len(pairs(log, division.fold_in))
        assert withheld / (withheld + shown) == pytest.approx(0.25, abs=0.015)


def test_a_cut_tests_from_its_first_moment(log):
    (division,) = divisions("time:cut=2017-08-01", log)
    assert (division.test == (log.rows.time >= START + 18 * DAY)).all()
    assert (divisions(f"time:cut={START + 18 * DAY}", log)[0].test == division.test).all()
    assert divisions("time:test=0.1", log)[0].test.mean() == pytest.approx(0.1, abs=0.002)


@pytest.mark.parametrize("columns", [["basket"], []])
def test_the_next_basket_is_each_users_last_basket_or_day(frame, columns):
    data = lm.Dataset(frame.select("user", "item", "time", *columns))
    (division,) = divisions("last:by=basket", data)
    days = pl.DataFrame({"user": data.rows.user, "day": data.rows.time // DAY})
    expected = days.select(pl.col("day") == pl.col("day").max().over("user")).to_series()
    assert division.test.tolist() == expected.to_list()


def test_last_items_are_the_newest_discoveries_and_one_always_stays():
    rows = [("u", "a", 1), ("u", "b", 2), ("u", "c", 3), ("u", "a", 4), ("v", "a", 9)]
    data = lm.Dataset(pl.DataFrame(rows, ["user", "item", "time"], orient="row"))
    for spec, items in [("last", ["c"]), ("last:n=5", ["b", "c"]), ("last:by=row", ["a"])]:
        assert choose_protocol(data, spec).fold(data).test.to_frame()["item"].to_list() == items


def test_given_folds_are_movielens_own(real_data):
    data = lm.load(real_data / "ml-100k")
    protocol = choose_protocol(data)
    assert (protocol.split.spec, protocol.count(data)) == ("given", 5)
    lines = (real_data / "ml-100k" / "u2.test").read_text().splitlines()
    tested = protocol.fold(data, 1).test.to_frame().select(pl.col("user", "item").cast(pl.String))
    assert set(tested.iter_rows()) == {tuple(line.split()[:2]) for line in lines}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("kfolds", "Did you mean 'kfold'"),
        ("kfold:fold=3", "Did you mean 'folds'"),
        ("kfold:folds=1", "greater than or equal to 2"),
        ("users:folds=5,users=0.3", "disjoint"),
        ("time:cut=2030-01-01", "the data runs from 2017-07-14"),
        ("time:cut=soon", "cut='soon'"),
        ("time:cut=2017-08-01,test=0.1", "not both"),
        ("given", "no folds of its own"),
    ],
)
def test_bad_splits_are_refused(log, spec, message):
    with pytest.raises(lm.LikemindError, match=message):
        choose_protocol(log, spec)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("time", "needs time"),
        ("last", "needs time"),
        ("kfold", "too few"),
        ("users", "too small"),
    ],
)
def test_data_that_cannot_be_split_so(spec, message):
    data = lm.Dataset(pl.DataFrame({"user": [1, 2], "item": [1, 2]}))
    with pytest.raises(lm.LikemindError, match=message):
        choose_protocol(data, spec).fold(data)
