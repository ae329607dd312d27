"""The shortcuts that large catalogues take must give the lists of the full table."""

import numpy as np
import pytest

import likemind as lm
from likemind.pipeline import Pipeline
from likemind.pipeline.queries import Queries
from likemind.pipeline.retrieval import best_of, score_table

SPECS = (
    *("bias", "item-knn", "user-knn", "content", "demographic", "frequentist", "recurrent"),
    *("upe", "profile-rerank", "segment", "mf", "bayesian-fm:iterations=10", "ials", "rp3beta"),
    "bpr:iterations=10",
)


@pytest.fixture(scope="module")
def shop():
    return lm.load("demo:rows=30k,users=300,items=9000")


@pytest.mark.parametrize("spec", SPECS)
def test_lists_are_the_best_of_the_full_table(shop, spec):
    model, queries = lm.model(spec).fit(shop), Queries(shop, np.arange(100, dtype=np.int32))
    Pipeline(model).prepare()
    table, chance = score_table(model, queries), np.random.default_rng(0).random(len(shop.items))
    items = np.random.default_rng(1).integers(-1, len(shop.items), (100, 300), np.int32)
    expected = np.where(items >= 0, np.take_along_axis(table, items, axis=1), -np.inf)
    expected[np.isnan(expected) | queries.cold_start[:, None]] = -np.inf
    assert np.allclose(Pipeline(model).scores(queries, items), expected, rtol=1e-4, atol=1e-5)
    for repeats, share in ((False, 1), (True, 1), (False, 0.05)):
        allowed = chance < share
        open_scores = np.where(allowed, table, np.float32(-np.inf))
        items, scores = best_of(open_scores, queries, 10, repeats)
        lists = Pipeline(model).lists(queries, 10, allowed, repeats)
        assert lists.from_model.tolist() == (items >= 0).sum(axis=1).tolist()
        assert np.allclose(lists.scores[items >= 0], scores[items >= 0], rtol=1e-4)
        listed = np.take_along_axis(open_scores, lists.items, axis=1)
        assert np.allclose(listed[items >= 0], scores[items >= 0], rtol=1e-4)
