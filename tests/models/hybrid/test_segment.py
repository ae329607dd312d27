import numpy as np
import pytest

import likemind as lm
from likemind.pipeline import Pipeline
from likemind.pipeline.queries import Queries
from likemind.pipeline.retrieval import best_of, score_table


@pytest.fixture(scope="module")
def data():
    users = {"user": [1, 2, 3, 4, 5], "region": ["n", "n", "s", "s", "s"], "plan": [*"abaab"]}
    rows = {"user": [1, 2, 2, 3, 4, 5], "item": ["ski", "ski", "hat", "sun", "sun", "sun"]}
    return lm.Dataset(rows, users)


def scores(model, **attributes):
    return dict(
        model.recommend(attributes=attributes).filter(source="model")["item", "score"].rows()
    )


def test_a_score_is_the_mean_share_in_the_users_segments(data):
    model = lm.Segment(smoothing=0).fit(data)
    assert scores(model, region="n") == {"ski": 1, "hat": 0.5}
    assert scores(model, region="n", plan="a") == pytest.approx(
        {"ski": 2 / 3, "sun": 1 / 3, "hat": 1 / 4}
    )
    explanation = model.explain(None, "hat", attributes={"region": "n"})
    assert explanation.parts == (("chosen by 50% of the users with region: n", 0.5),)


def test_smoothing_pulls_towards_everyone(data):
    model = lm.model("segment:attributes=region,smoothing=5").fit(data)
    assert scores(model, region="n", plan="a") == pytest.approx(
        {"ski": 4 / 7, "sun": 3 / 7, "hat": 2 / 7}
    )


def test_an_unknown_value_gets_the_fallback(data):
    assert set(lm.Segment().fit(data).recommend(attributes={"region": "w"})["source"]) == {
        "popular"
    }


def test_an_unknown_attribute_is_refused(data):
    with pytest.raises(lm.LikemindError, match="Did you mean 'region'"):
        lm.model("segment:attributes=plan+regoin").fit(data)


@pytest.mark.parametrize(("n", "share_allowed"), [(5, 1), (5, 0.02), (300, 1)])
def test_lists_from_a_large_catalogue_are_those_of_all_scores(n, share_allowed):
    data = lm.load("demo:kind=ratings,rows=20k,users=300,items=3000")
    model, queries = lm.Segment().fit(data), Queries(data, np.arange(300, dtype=np.int32))
    allowed = np.random.default_rng(0).random(3000) < share_allowed
    table = np.where(allowed, score_table(model, queries), -np.inf)
    expected = best_of(table, queries, n, repeats=False)[0]
    lists = Pipeline(model).lists(queries, n, allowed)
    assert np.array_equal(lists.items[expected >= 0], expected[expected >= 0])
    assert np.array_equal(lists.from_model, (expected >= 0).sum(axis=1))
