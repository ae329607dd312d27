import numpy as np
import pytest

import likemind as lm
from likemind.experiments.papers.degemmis import reproduce, user_correlations


def tables(reproduction):
    return {table.key: table.frame for table in reproduction.tables}


def test_on_movielens_the_hybrid_keeps_the_accuracy_with_half_the_pairs(real_data):
    found = tables(reproduce(lm.load(real_data / "ml-100k")))
    mae = found["table-4"].filter(Measure="MAE", Result="upe2, all test users").row(0, named=True)
    pairs = dict(found["costs"]["Model", "Pairs compared"].rows())
    assert mae["U(PE)²"] <= 1.03 * mae["UPE"]
    assert mae["U(PE)²"] < found["table-1"].filter(Model="bias")["MAE"][0] - 0.01
    assert pairs["upe2"] <= pairs["upe"] / 2 == 943 * 942 / 2


def test_a_log_without_ratings_gives_every_table():
    shop = lm.load("demo:users=200")
    items = shop.items.attributes.with_columns(item=shop.items.ids)
    reproduction = reproduce(lm.Dataset(shop.to_frame()["user", "item", "event"], items=items))
    found = tables(reproduction)
    assert list(found) == ["table-1", "table-2", "table-3", "table-4", "costs"]
    assert found["table-2"].row(-1)[:2] == ("Entire dataset", 200)
    assert found["table-3"]["MAE"].is_between(0, 4).all()
    assert "same experiments on other data" in reproduction.protocol[0]
    assert "inferred" in reproduction.protocol[1]
    notes = {table.key: " ".join(table.notes) for table in reproduction.tables}
    assert "NDPM is" in notes["table-1"]
    assert "differ from Table 2" in notes["table-3"]
    assert reproduction.findings[0].startswith("upe2 is")


def test_data_without_categories_is_refused():
    with pytest.raises(lm.LikemindError, match="item categories"):
        reproduce(lm.Dataset({"user": [1], "item": [1]}))


def test_a_users_correlation_is_the_signed_mean_in_the_group():
    ratings = np.random.default_rng(1).integers(1, 6, size=(5, 9))
    user, item = np.indices(ratings.shape).reshape(2, -1)
    data = lm.Dataset({"user": user, "item": item, "rating": ratings.ravel()})
    each, mean = user_correlations(data.ratings, np.arange(5) > 0, seed=0)
    expected = (np.corrcoef(ratings[1:]).sum(axis=1) - 1) / 3
    assert np.allclose(each, expected, atol=1e-5)
    assert mean == pytest.approx(expected.mean(), abs=1e-5)
