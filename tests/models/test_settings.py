"""A setting changes only itself, in every model."""

from typing import Literal, get_args, get_origin

import pytest

import likemind as lm
from likemind.models.conformance import sample_tables
from likemind.models.state import SavedModel
from likemind.zoo import BUILT_IN

QUICKER = {"auto": {"trials": 0}, "bayesian-fm": {"iterations": 5}}


@pytest.fixture(scope="module")
def data():
    rows, users, items = sample_tables()
    return lm.Dataset(rows.head(300), users.head(30), items, context=["companion"])


def answers(model, data):
    model.fit(data)
    return model.recommend(n=5).rows(), model.predict("u1", data.items.ids).tolist()


def other_values(field, default):
    kinds = [field.annotation, *get_args(field.annotation)]
    choices = [each for kind in kinds if get_origin(kind) is Literal for each in get_args(kind)]
    return [each for each in (*choices, True, False, 0.25, 3, 50) if each != default]


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_setting_changes_only_itself(name, data):
    kind, quick = BUILT_IN[name], QUICKER.get(name, {})
    defaults, expected = dict(kind(**quick).settings), answers(kind(**quick), data)
    for key, field in kind.settings_class.model_fields.items():
        assert answers(kind(**quick | {key: defaults[key]}), data) == expected, key
        for value in other_values(field, defaults[key]):
            try:
                changed = dict(kind(**quick | {key: value}).settings)
            except lm.LikemindError:
                continue
            assert changed | {key: defaults[key]} == defaults, key


@pytest.mark.parametrize(
    ("spec", "same", "part"),
    [
        ("ease:regularization=300", "ease", 0),
        ("slim:regularization=300", "slim", 0),
        ("item-knn:similarity=cosine", "item-knn", 0),
        ("user-knn:similarity=cosine", "user-knn", 0),
        ("item-knn:similarity=pearson-baseline", "item-knn", 1),
        ("user-knn:similarity=pearson-baseline", "user-knn", 1),
        ("ease:normalization=0,penalty_exponent=0,discount=0,rating_power=0", "ease-classic", 0),
        ("slim:normalization=0,penalty_exponent=0,discount=0,rating_power=0", "slim-classic", 0),
    ],
)
def test_two_specs_give_the_same_lists_or_ratings(spec, same, part, data):
    assert answers(lm.model(spec), data)[part] == answers(lm.model(same), data)[part]


@pytest.mark.parametrize(
    ("name", "old"),
    [
        ("ease", {"regularization": 500, "normalization": None, "discount": 0.2}),
        ("slim", {"regularization": 300, "penalty_exponent": None}),
        ("item-knn", {"similarity": "cosine", "shrinkage": None, "damping": None}),
        ("user-knn", {"similarity": "msd", "shrinkage": 5, "damping": None}),
    ],
)
def test_an_old_file_that_named_the_switch_stays_the_published_model(name, old, data):
    given = {key: value for key, value in old.items() if value is not None}
    saved = SavedModel(name, 1, dict(old), set(given), {}, data)
    BUILT_IN[name].migrate(saved)
    migrated, classic = lm.model(name, **saved.settings), lm.model(f"{name}-classic", **given)
    assert dict(migrated.settings) == dict(classic.settings)
