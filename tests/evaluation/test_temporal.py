import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.protocol import choose_protocol

DAY, START = 86_400, 1_500_000_000


def log(histories, **columns):
    """From each user's items as letters, all at one time unless `time` is given."""
    users = [user for user, items in histories.items() for _ in items]
    items = list("".join(histories.values()))
    return lm.Dataset(pl.DataFrame({"user": users, "item": items, "time": START} | columns))


def cases(fold):
    """Each list's history in order, and its relevant items."""
    test, ids = fold.list_test, fold.train.items.ids
    rows = test.queries.rows.take(test.queries.rows.time_order)
    truth = fold.test.items.ids.gather(test.truth.test_items)
    return [
        (
            "".join(ids.gather(rows.item[rows.user == at])),
            "".join(truth.filter(test.truth.lists == at)),
        )
        for at in range(len(test.queries))
    ]


@pytest.fixture(scope="module")
def shop():
    return lm.Dataset(lm.load("demo:rows=4k,users=150,items=80").to_frame()["user", "item", "time"])


def test_leave_last_out_keeps_the_order_of_arrival_and_two_items_from_training():
    data = log({"u": "dcba", "v": "abdc", "w": "bacd", "x": "cdab"})
    fold = choose_protocol(data, "last:validation=true").fold(data)
    assert len(fold.train) == 8
    assert fold.validation.train is fold.train
    assert cases(fold.validation) == [("dc", "b"), ("ab", "d"), ("ba", "c"), ("cd", "a")]
    assert cases(fold) == [("dcb", "a"), ("abd", "c"), ("bac", "d"), ("cda", "b")]
    assert evaluate(lm.Popular(), fold, ["hit@1"]).value("hit@1") == 1  # all else is masked


def test_a_users_rows_after_the_held_out_item_are_not_trained_on():
    data = log({"u": "abcab"}, time=START + np.arange(5))
    fold = choose_protocol(data, "last").fold(data)
    assert (len(fold.train), cases(fold)) == (2, [("ab", "c")])


def test_an_impression_or_a_returned_item_is_never_the_last_item():
    events = ["view", "view", "purchase", "return", "impression"]
    data = log({"u": "abccd"}, event=events)
    assert cases(choose_protocol(data, "last").fold(data)) == [("a", "b")]


@pytest.mark.parametrize("split", ["time", "rolling:periods=2", "rolling:periods=2,days=20"])
def test_a_stray_date_moves_no_cut(shop, split):
    frame = shop.to_frame()
    stray = frame.head(1).with_columns(pl.col("time").dt.replace(year=2099, day=1))
    both = shop, lm.Dataset(pl.concat([frame, stray]))
    clean, dirty = ([len(f.train) for f in choose_protocol(d, split).folds(d)] for d in both)
    assert dirty == pytest.approx(clean, rel=0.005)


@pytest.mark.parametrize("options", [{"models": "auto:trials=0"}, {"models": "ease", "tune": 2}])
def test_choices_use_the_validation_items_and_nothing_trains_on_them(shop, monkeypatch, options):
    sizes, fit = set(), lm.Model.fit
    monkeypatch.setattr(lm.Model, "fit", lambda *given: sizes.add(len(given[1])) or fit(*given))
    results = lm.benchmark(shop, split="last:validation=true", metrics="ndcg@10", **options)
    assert not results.failures
    assert not results.repeats
    assert max(sizes) == np.maximum(np.diff(shop.user_starts) - 2, 0).sum()
    if "tune" in options:
        fold = choose_protocol(shop, "last:validation=true").fold(shop).validation
        expected = evaluate(lm.EASE(), fold, ["ndcg@10"]).value("ndcg@10")
        assert results.trials.filter(model="ease")["value"][0] == expected


def test_auto_follows_a_benchmark_and_can_ask_for_folds_inside_its_data(shop):
    protocol = choose_protocol(shop, "last:validation=true")
    fold, auto = protocol.fold(shop), lm.Auto()
    auto.follow(protocol, [], fold.validation)
    (own,), inner = auto.validation_folds(fold.train), auto.validation_protocol(fold.train)[1]
    inner = inner.fold(fold.train)
    assert own.test is fold.validation.test
    assert len(inner.train) + len(inner.test) == len(fold.train)


def test_every_prefix_of_the_latest_sessions_is_a_case():
    times = START + np.array([0, 1, 50, 2, 3, 4, 10, 11, 12, 13])
    data = log({"1": "abz", "2": "cba", "3": "cbca"}, time=times)
    fold = choose_protocol(data, "sessions").fold(data)
    assert cases(fold) == [("c", "b"), ("cb", "c"), ("cbc", "a")]
    assert "z" not in fold.train.items.ids  # it came after the test session began
    hits = evaluate(lm.Popular(), fold, ["hit@3"]).measurements["hit@3"]
    assert (hits.value, hits.weights.tolist()) == (1, [3])  # no masking, and one unit for tests
    masked = choose_protocol(data, "sessions", repeats=False).fold(data)
    assert cases(masked) == [("c", "b"), ("cbc", "a")]


def test_a_given_test_session_is_one_case_even_under_a_training_id():
    train, test = log({"1": "abc"}), log({"1": "cb", "2": "cba"})
    fold = choose_protocol(train, "sessions", test=test).fold(train, test=test)
    assert cases(fold) == [("c", "b"), ("cb", "a")]


def test_each_period_trains_on_its_past_alone():
    data = log({"u": "abcdefgh"}, time=START + DAY * np.arange(8))
    folds = choose_protocol(data, "rolling:periods=2,days=2").folds(data)
    assert [cases(fold) for fold in folds] == [[("abcd", "ef")], [("abcdef", "gh")]]


@pytest.mark.parametrize("split", ["last", "sessions", "rolling:periods=2"])
def test_auto_validates_with_each(shop, split):
    auto = lm.Auto(split=split)
    assert all(len(fold.list_test.queries) for fold in auto.validation_folds(shop))


def test_a_timed_log_of_passing_visitors_is_still_tested_on_its_future():
    data = log({str(user): "abc" for user in range(50)}, time=START + np.arange(150))
    assert choose_protocol(data).split.spec == "last"
    assert [fold.timed for fold in lm.Auto().validation_folds(data)] == [True]


def test_the_last_items_are_those_of_the_papers(real_data):
    lines = (real_data / "beauty" / "sequences.txt").read_text().splitlines()
    data = lm.load(real_data / "beauty", format="sequences")
    fold = choose_protocol(data, "last:validation=true").fold(data)
    for part, place in [(fold, -1), (fold.validation, -2)]:
        found = part.test.to_frame().select(pl.col("user", "item").cast(pl.String)).rows()
        assert set(found) == {(line.split()[0], line.split()[place]) for line in lines}


def test_sequences_without_times_are_tested_on_their_last_items(tmp_path):
    (tmp_path / "lines.txt").write_text("u c b a\nv a c b\n")
    data = lm.load(tmp_path / "lines.txt", format="sequences")
    assert cases(choose_protocol(data).fold(data)) == [("cb", "a"), ("ac", "b")]
