"""upe2 and profile-rerank."""

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.kernels.lists.scores import dense_scores
from likemind.pipeline import Pipeline
from likemind.pipeline.queries import Queries
from likemind.pipeline.retrieval import best_of, score_table


@pytest.fixture(scope="module")
def shop():
    return lm.load("demo:users=400")


@pytest.fixture(scope="module")
def hybrid(shop):
    return lm.UPE2(k=20).fit(shop)


def in_category(data, category):
    return data.items.ids.filter(data.items.matching({"category": category})).to_list()


def suits(model, user, items):
    liked = [each.category for each in model.profile(user).interests]
    return [item in in_category(model.data, liked) for item in items]


@pytest.mark.parametrize("settings", [{}, {"enough": 30, "most_groups": 3}, {"lift": 9}])
def test_neighbours_are_the_nearest_of_the_searched_groups(shop, settings):
    model = lm.UPE2(k=20, **settings).fit(shop)
    members, searched = model.groups
    shared_groups = searched.astype(int) @ members.T
    np.fill_diagonal(shared_groups, 0)
    every = np.where(shared_groups > 0, dense_scores(lm.UPE(k=400).fit(shop).weights), -np.inf)
    np.put_along_axis(every, np.argsort(-every, axis=1, kind="stable")[:, 20:], -np.inf, axis=1)
    assert np.allclose(dense_scores(model.weights), every)
    assert model.pairs_compared == shared_groups.sum() < 400 * 399


def test_the_rules_classify_a_stranger_and_explain(shop, hybrid):
    history = pl.DataFrame(
        {"item": in_category(shop, "toys")[:6], "event": ["view", "purchase"] * 3}
    )
    (interest,) = hybrid.profile(history=history).interests
    assert interest.category == "toys"
    first = hybrid.recommend(history=history)["item"][0]
    assert first in in_category(shop, "toys")
    rule = interest.rule.partition(" (theirs")[0]
    assert f"toys ({rule})" in hybrid.explain(None, first, history=history).parts[0].reason
    with pytest.raises(lm.LikemindError, match="no user 'nobody'"):
        hybrid.profile("nobody")


def test_an_update_classifies_new_users_with_new_items(shop):
    toys = [*in_category(shop, "toys")[:4], "a new toy"]
    events = {"user": ["a"] * 5, "item": toys, "event": ["view"] * 3 + ["purchase"] * 2}
    model = lm.UPE2().fit(shop)
    before = model.profile("u9")
    model.update(lm.Dataset(events, items={"item": ["a new toy"], "category": ["toys"]}))
    assert [each.category for each in model.profile("a").interests] == ["toys"]
    assert model.profile("u9") == before
    assert in_category(model.data, "toys")[-1] == "a new toy"
    assert set(model.recommend(["a"])["source"]) == {"model"}


@pytest.mark.parametrize(
    "spec", ["upe2:narrow_items=true", "profile-rerank:base=popular,mode=prune"]
)
def test_lists_can_keep_to_the_categories_of_interest(shop, spec):
    model = lm.model(spec).fit(shop)
    for user in ("u1", "u2", "u3"):
        own = model.recommend([user], n=300).filter(source="model")["item"]
        assert len(own) > 5
        assert all(suits(model, user, own))


def test_reranking_adds_one_boost_to_the_items_of_interest(shop):
    model = lm.ProfileRerank(base="item-knn:k=30", boost=0.5).fit(shop)
    plain = model.base.recommend(["u1"], n=999, repeats=True).filter(source="model")
    both = plain.join(model.recommend(["u1"], n=999, repeats=True), on="item")
    boost = 0.5 * (plain["score"][0] - plain["score"][49])
    liked = np.array(suits(model, "u1", both["item"]))
    assert 0 < liked.mean() < 1
    assert np.allclose(both["score_right"] - both["score"], liked * boost, atol=1e-4)
    reasons = [part.reason for part in model.explain("u1", both["item"].filter(liked)[0]).parts]
    assert any("the user is interested in" in reason and "rule" in reason for reason in reasons)
    assert np.array_equal(model.predict("u1", both["item"]), model.base.predict("u1", both["item"]))


@pytest.mark.parametrize(("base", "boost"), [("item-knn", 0.2), ("item-knn", 9), ("popular", 0.2)])
def test_reranked_lists_from_a_large_catalogue_are_those_of_all_scores(base, boost):
    data = lm.load("demo:kind=ratings,rows=10k,users=200,items=9000")
    model = lm.ProfileRerank(base=base, boost=boost).fit(data)
    queries = Queries(data, np.arange(200, dtype=np.int32))
    items, scores = best_of(score_table(model, queries), queries, 10, repeats=False)
    lists = Pipeline(model).lists(queries, 10)
    assert np.array_equal(lists.items[items >= 0], items[items >= 0])
    assert np.allclose(lists.scores[items >= 0], scores[items >= 0])


def test_reranking_speaks_for_its_base():
    assert lm.model("profile-rerank:base=recurrent").fit(lm.load("demo:rows=2000")).tags.repeats
    assert not lm.model("profile-rerank:base=popular").predicts_ratings
    with pytest.raises(lm.LikemindError, match="Did you mean 'popular'"):
        lm.model("profile-rerank:base=poplar")
