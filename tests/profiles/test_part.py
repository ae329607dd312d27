import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import likemind as lm
from tests.profiles.slow_part import SlowPART

SIZES = {"count": None, "amount": None, "colour": 3, "shop": 30}


def random_table(seed, missing, classes):
    random = np.random.default_rng(seed)
    count, amount = random.integers(8, size=80), random.normal(size=80).round(2)
    colour, shop = random.integers(3, size=80), random.integers(30, size=80)
    labels = np.where(random.random(80) < 0.2, shop, (count > 3) + (amount > 0) * colour)
    labels %= classes
    rows = zip(*(each.tolist() for each in (count, amount, colour, shop)), strict=True)
    return [[None if random.random() < missing else v for v in row] for row in rows], labels


@pytest.mark.parametrize(("missing", "classes"), [(0, 2), (0, 3), (0.15, 2), (0.15, 3)])
@pytest.mark.parametrize(
    ("seed", "min_leaf", "confidence"), [(s, 1 + s % 3, 0.1 + s % 5 / 10) for s in range(10)]
)
def test_agrees_with_the_definition(seed, min_leaf, confidence, missing, classes):
    rows, labels = random_table(seed, missing, classes)
    frame = pl.DataFrame(rows, list(SIZES), orient="row").with_columns(
        pl.col(name).cast(pl.String).cast(pl.Enum(map(str, range(size))))
        for name, size in SIZES.items()
        if size
    )
    slow = SlowPART(rows, labels, list(SIZES.values()), classes, min_leaf, confidence)

    part = lm.PART(min_leaf, confidence).fit(frame, labels)

    assert len(part.rules_) == len(slow.rules)
    for rule, (conditions, weights) in zip(part.rules_, slow.rules, strict=True):
        assert [(each.column, each.value) for each in rule.conditions] == [
            (list(SIZES)[column], str(branch) if threshold is None else threshold)
            for column, threshold, branch, _ in conditions
        ]
        assert rule.class_weights == pytest.approx(weights)
    assert np.allclose(part.predict_proba(frame), [slow.probabilities(row) for row in rows])


@pytest.fixture
def shoppers():
    frame = pl.DataFrame(
        {"books": [0, 1, 1, 2, 2, 3, 4, 5, 6], "plan": ["free", "paid", "free"] * 3}
    )
    return frame, ["no"] * 5 + ["yes"] * 4


def test_rules_print_in_words(shoppers):
    part = lm.PART().fit(*shoppers)
    assert str(part) == (
        "1. If books is at most 2: no (5 covered, 0 wrong)\n2. Otherwise: yes (4 covered, 0 wrong)"
    )
    assert part.apply(shoppers[0]).tolist() == [0] * 5 + [1] * 4


def test_a_missing_value_takes_each_rule_in_part(shoppers):
    asked = pl.DataFrame({"plan": ["new"], "extra": [1], "books": [None]})
    assert lm.PART().fit(*shoppers).predict_proba(asked)[0] == pytest.approx([5 / 9, 4 / 9])


def test_saved_rules_are_data_and_predict_alike(shoppers, tmp_path):
    part = lm.PART(confidence=0.1).fit(*shoppers)
    part.save(tmp_path / "rules.json")
    assert json.loads((tmp_path / "rules.json").read_text())["rules"][0]["conditions"] == [
        {"column": "books", "op": "<=", "value": 2, "missing_share": 5 / 9}
    ]
    for loaded in (lm.PART.load(tmp_path / "rules.json"), pickle.loads(pickle.dumps(part))):
        assert (loaded.rule_list, loaded.confidence) == (part.rule_list, 0.1)
        assert loaded.predict(shoppers[0]).tolist() == shoppers[1]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"format": 1', '"format": 2'),
        ('"column": "books"', '"column": "x"'),
        ("{", "["),
        ('"<="', '"="'),
    ],
)
def test_damaged_rules_are_refused(shoppers, tmp_path, old, new):
    path = tmp_path / "rules.json"
    lm.PART().fit(*shoppers).save(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(lm.LikemindError, match="Cannot read rules"):
        lm.PART.load(path)


@pytest.mark.parametrize("labels", [[False] * 5 + [True] * 4, [7] * 5 + [3] * 4])
def test_labels_come_back_as_they_went_in(shoppers, labels):
    for frame in (shoppers[0], shoppers[0].to_pandas(), shoppers[0].to_numpy()):
        predicted = lm.PART().fit(frame, np.array(labels)).predict(frame).tolist()
        assert list(map(repr, predicted)) == list(map(repr, labels))


def test_the_declared_order_settles_a_tie():
    frame, labels = pl.DataFrame({"x": [1, 1]}), ["a", "b"]
    assert lm.PART().fit(frame, labels).predict(frame)[0] == "a"
    for declared in (
        pl.Series(labels, dtype=pl.Enum(["c", "b", "a"])),
        pd.Series(pd.Categorical(labels, ["c", "b", "a"])),
    ):
        part = lm.PART().fit(frame, declared)
        assert (part.predict(frame)[0], part.classes_.tolist()) == ("b", ["c", "b", "a"])


def test_pandas_gaps_are_missing_values():
    values = {"size": [1, None, 2, 7, 8, 9, 1], "kind": ["a", "a", None, "b", "b", "b", "a"]}
    labels = ["x", "x", "x", "y", "y", "y", None]
    ours = lm.PART().fit(pl.DataFrame(values), labels)
    assert sum(rule.covered for rule in ours.rules_) == pytest.approx(6)
    for frame in (pd.DataFrame(values), pd.DataFrame(values).convert_dtypes()):
        assert lm.PART().fit(frame, pd.Series(labels)).rule_list == ours.rule_list


def test_neighbouring_floats_still_split():
    frame = pl.DataFrame({"x": [2.0**60 + 256] * 3 + [2.0**60 + 512] * 3})
    assert lm.PART().fit(frame, [0, 0, 0, 1, 1, 1]).predict(frame).tolist() == [0, 0, 0, 1, 1, 1]


def test_scikit_learn_can_tune_it():
    from sklearn.model_selection import GridSearchCV

    table = np.random.default_rng(0).random((90, 2))
    search = GridSearchCV(lm.PART(), {"min_leaf": [2, 50]}, cv=3).fit(table, table[:, 0] > 0.5)
    assert search.best_params_ == {"min_leaf": 2}
    assert search.best_score_ > 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda *_: lm.PART(confidence=0.6), "confidence"),
        (lambda *_: lm.PART(min_leaf=0), "min_leaf"),
        (lambda frame, _: lm.PART().predict(frame), "not been fitted"),
        (lambda frame, labels: lm.PART().fit(frame, labels[1:]), "9 rows and 8 labels"),
        (lambda frame, _: lm.PART().fit(frame, [None] * 9), "no labelled rows"),
        (lambda frame, labels: lm.PART().fit(frame, labels).predict(frame[:, 1:]), "'books'"),
        (lambda _, labels: lm.PART().fit({"x": [np.inf] * 9}, labels), "infinite"),
        (lambda _, labels: lm.PART().fit({"x": [[1]] * 9}, labels), "'x' holds List"),
    ],
)
def test_bad_input_names_its_cause(shoppers, call, message):
    with pytest.raises(lm.LikemindError, match=message):
        call(*shoppers)
