import pytest

import likemind as lm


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
