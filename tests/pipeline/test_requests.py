"""Histories, catalogues and candidates in requests."""

import io
import multiprocessing

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.pipeline import Pipeline
from likemind.pipeline.inputs import list_queries
from likemind.pipeline.queries import Queries
from likemind.pipeline.retrieval import best_of, score_table


@pytest.fixture(scope="module")
def model():
    return lm.ItemKNN().fit(lm.load("demo:rows=6000,users=150,items=120"))


def items_in_order(model, *request):
    sequences = list_queries(model.data, *request)[1].sequences
    items = model.data.items.ids.gather(sequences.items).to_numpy()
    return [list(each) for each in np.split(items, sequences.indptr[1:-1])]


def test_a_history_keeps_its_order(model):
    for history in (["sku-9", "sku-1", "sku-9"], ["sku-1", "sku-9"]):
        assert items_in_order(model, None, history) == [history]
        assert items_in_order(model, ["u1"], history)[0][-len(history) :] == history
    table = {"user": ["b", "a", "b"], "item": ["sku-9", "sku-5", "sku-1"]}
    assert items_in_order(model, None, table) == [["sku-9", "sku-1"], ["sku-5"]]
    dated = table | {"time": ["2024-03-01", "2024-01-01", "2024-02-01"]}
    assert items_in_order(model, None, dated)[0] == ["sku-1", "sku-9"]


def test_a_table_gives_a_list_for_each_user(model, cli):
    table = pl.DataFrame({"user": ["u2", "x", "u2", "y"], "item": ["sku-9", "sku-5", "sku-1", "?"]})
    lists, added = model.recommend(history=table), model.recommend(["u2", "u3"], history=table)
    assert lists["user"].unique(maintain_order=True).to_list() == ["u2", "x", "y"]
    for (user,), rows in table.group_by("user"):
        alone = model.recommend(history=rows["item"])
        assert lists.filter(user=user)["item"].equals(alone["item"])
    assert added.filter(user="u2").equals(model.recommend(["u2"], history=["sku-9", "sku-1"]))
    assert added.filter(user="u3")["item"].equals(model.recommend(["u3"])["item"])
    model.save("m")
    table.write_csv("histories.csv")
    printed = pl.read_csv(io.StringIO(cli("recommend", "m", "--histories", "histories.csv").stdout))
    assert printed["user", "item"].equals(lists["user", "item"])


@pytest.mark.parametrize("spec", ["popular", "item-knn", "ials"])
def test_what_was_sent_back_in_training_is_never_listed(spec):
    orders = {"user": list("aaabb"), "item": list("xyxxy"), "quantity": [2, 1, -2, 1, 1]}
    model = lm.model(spec).fit(orders | {"time": [1.7e9 + day * 86400 for day in range(5)]})
    assert model.recommend(["a"], repeats=True)["item"].to_list() == ["y"]
    assert model.similar("y", user="a").is_empty()
    history = {"item": ["y", "y"], "quantity": [1, -1]}
    assert model.recommend(history=history, repeats=True)["item"].to_list() == ["x"]


def test_a_catalogue_changes_only_what_it_names(model):
    now = {"item": ["sku-1", "sku-2"], "price": [1e6, None], "in_stock": [None, "no"]}
    category = model.data.items.attributes["category"][model.data.items.code("sku-1")]
    where = {"price": {"min": 1e5}, "category": category}
    assert model.recommend(history=[], where=where, catalogue=now)["item"].to_list() == ["sku-1"]
    priced = model.recommend(history=[], n=200, where={"price": {"min": 0}}, catalogue=now)
    assert set(model.data.items.ids) - set(priced["item"]) == {"sku-2"}


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"history": {"a": [1], "b": [2]}}, "needs a column `item`"),
        ({"history": {"user": [None], "item": ["sku-1"]}}, "names no user"),
        ({"history": {"item": ["sku-1"], "rating": ["good"]}}, "finite numbers"),
        ({"catalogue": {"price": [1]}}, "needs a column `item`"),
        ({"catalogue": {"item": ["a", "a"], "price": [1, 2]}}, "id of its own"),
        ({"catalogue": {"item": ["sku-1"], "in_stock": ["soon"]}}, "not 'soon'"),
    ],
)
def test_a_bad_table_gets_a_message(model, request_, message):
    with pytest.raises(lm.LikemindError, match=message):
        model.recommend(**request_)


def test_a_blend_ranks_candidates_without_scoring_the_catalogue(monkeypatch):
    data = lm.load("demo:rows=20k,users=400,items=3000")
    blend = lm.Blend(models=("item-knn", "ials"), goal="lists", repeats=False).fit(data)
    assert blend.tags.stages is not None
    queries = Queries(data, np.flatnonzero(data.has_history)[:100].astype(np.int32))
    table = score_table(blend, queries)
    for kind in ("products.SparseProduct", "dots.Dots"):
        monkeypatch.delattr(f"likemind.kernels.lists.{kind}.table")
    for share in (1, 0.02):
        allowed = np.random.default_rng(0).random(len(data.items)) < share
        lists = Pipeline(blend).lists(queries, 10, allowed)
        exact = best_of(np.where(allowed, table, -np.inf), queries, 10, False)[0]
        assert np.mean(lists.items == exact) > 0.98
        assert np.allclose(lists.scores, np.take_along_axis(table, lists.items, 1), atol=1e-3)


def _ask(model, answers):
    def outcome(call):
        try:
            return len(call())
        except lm.LikemindError as error:
            return "spawn" in str(error)

    calls = [
        lambda: model.similar("sku-1", 3),
        lambda: model.recommend(list(model.data.users.ids), 1),
        lambda: model.recommend(where={"category": "toys"}),
        lambda: model.recommend(attributes={"age": 30}),
        lambda: model.recommend(history={"item": ["sku-1"]}),
        lambda: model.recommend(time=1.7e9),
    ]
    answers.send([outcome(call) for call in calls])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_answers_or_fails_at_once(model):
    model.similar("sku-1")
    context = multiprocessing.get_context("fork")
    answers, theirs = context.Pipe()
    (child := context.Process(target=_ask, args=(model, theirs), daemon=True)).start()
    try:
        assert answers.poll(120), "the child hangs"
        assert answers.recv() == [3, len(model.data.users), True, True, True, True]
    finally:
        child.kill()


def test_a_mistyped_context_value_is_pointed_out(model, capsys, monkeypatch):
    monkeypatch.delenv("LIKEMIND_QUIET", raising=False)
    name, (value, *_) = next(iter(model.data.context.items()))
    model.recommend("u1", context={name: value.upper()})
    assert "Unknown" not in capsys.readouterr().err
    model.recommend("u1", context={name: value + "x"})
    assert f"Did you mean {value!r}?" in capsys.readouterr().err
