from dataclasses import replace

import numpy as np
import pytest

import likemind as lm
from likemind.evaluation.metrics import parse_metric
from likemind.experiments import lineup, plan
from likemind.models.selection import DataSize, Selection
from likemind.models.state import SUBCLASSES
from likemind.zoo import BUILT_IN

BOTH = [parse_metric("rmse"), parse_metric("ndcg@10")]


@pytest.fixture(scope="module")
def shop():
    return lm.load("demo:rows=8k,users=150,items=120")


def test_rich_data_gets_every_single_model(shop):
    chosen, left_out = lineup.default_lineup(shop, BOTH, folds=5)
    others = {"mean", "bias", "popular", "random", "blend", "auto", "sasrec", "ranker"}
    others |= {name for name in BUILT_IN if name.endswith("-classic")}
    assert (set(chosen), left_out) == (set(BUILT_IN) - others, {})


def test_what_is_left_out_has_a_reason(shop):
    bare = lm.Dataset(shop.to_frame().select("user", "item", "time"))
    chosen, left_out = lineup.default_lineup(bare, BOTH[1:], folds=1, repeats=False)
    assert {"item-knn", "frequentist", "ease"} <= set(chosen)
    assert "no ratings" in left_out["mf"]
    assert "no item attributes" in left_out["content"]
    assert "--repeats" in left_out["recurrent"]
    assert "metric of lists" in lineup.default_lineup(shop, BOTH[:1], folds=1)[1]["ease"]


@pytest.mark.parametrize(
    ("split", "folds", "runs"),
    [("last", 1, True), ("given", 1, True), ("given", 2, False), ("holdout", 1, False)],
)
def test_a_sequence_model_runs_unasked_only_where_the_split_may_look_forward(
    shop, split, folds, runs
):
    numbers = (np.arange(len(shop)) % (folds + 1)).astype(np.int8)
    data = lm.Dataset.of(shop, rows=replace(shop.rows, fold=numbers))
    planned = plan.make_plan(data, [], plan.Options(split=split))
    assert ("next-item" in [each.label for each in planned.candidates]) == runs
    assert ("--split last" in planned.left_out.get("next-item", "")) != runs
    assert not plan.make_plan(data, ["next-item"], plan.Options(split=split)).left_out


def test_large_data_keeps_the_quick_models(shop, monkeypatch):
    size = DataSize(100, 100, 100, 1, 0.1, 0.1, 3e4, 5e6, 1e5, 2000)
    monkeypatch.setattr(DataSize, "of", lambda _: size)
    chosen, left_out = lineup.default_lineup(shop, BOTH, folds=1)
    assert {"item-knn", "mf", "ials"} <= set(chosen)
    assert all("Slow" in left_out[name] for name in ("bayesian-fm", "upe", "bpr"))


def test_only_the_default_lineup_samples_users_and_may_decline(shop, monkeypatch):
    def learn(model, data):
        raise lm.LikemindError("Too large.")

    monkeypatch.setattr(plan, "MOST_TEST_USERS", 40)
    monkeypatch.setattr(plan, "default_lineup", lambda *_: (["item-knn", "ease"], {}))
    monkeypatch.setattr(lm.EASE, "learn", learn)
    default, named = lm.benchmark(shop), lm.benchmark(shop, ["item-knn", "ease"])
    assert "random 40 of the" in default.shortcuts[-1]
    assert default.per_user["user"].n_unique() == 40 < named.per_user["user"].n_unique()
    assert (default.left_out, default.failures) == ({"ease": "Too large."}, {})
    assert (named.left_out, named.failures) == ({}, {"ease": "Too large."})


def test_large_data_is_sampled_by_user_and_every_output_says_so(shop, monkeypatch, cli, fits):
    monkeypatch.setattr(plan, "MOST_ROWS", 2000)
    monkeypatch.setattr(plan, "default_lineup", lambda *_: (["ease"], {"bpr": lineup.TOO_SLOW}))
    done = cli("bench", "demo:rows=8k,users=150,items=120", "--split", "holdout")
    assert len(fits[-1].data.users) == 38
    results = lm.Results.load("likemind-results/results.likemind")
    assert results.data.interactions == len(shop)
    sampled, slow = results.to_dict()["shortcuts"]
    assert ("of 38 users" in sampled, "bpr" in slow) == (True, True)
    for text in (" ".join(done.stdout.split()), results.report().read_text(), repr(results)):
        assert sampled in text
        assert slow in text
    assert not lm.benchmark(shop, "popular").shortcuts
    assert "of 75 users" in lm.benchmark(shop, "popular", sample=4000).shortcuts[0]


def test_a_sample_keeps_whole_histories(shop):
    sample = lineup.sample_of_users(shop, 2000, seed=1).to_frame()
    assert sample.equals(shop.to_frame().join(sample, "user", "semi", maintain_order="left"))
    assert lineup.sample_of_users(shop, len(shop), seed=1) is shop


@pytest.fixture
def plug_in():
    class Plugged(lm.Model):
        name = "plugged"
        selection = Selection(lambda size: size.pairs)

        def score(self, queries):
            history = self.data.history.to_scipy()
            return (queries.history.to_scipy() @ history.T @ history).toarray().astype(np.float32)

    class Heir(Plugged):
        name = "heir"

    yield Plugged
    del SUBCLASSES["plugged"], SUBCLASSES["heir"]


def test_a_plug_in_joins_bench_and_auto_by_its_own_estimate(shop, plug_in):
    bare = lm.Dataset(shop.to_frame().select("user", "item"))
    models = set(lm.benchmark(bare, split="holdout").table["model"])
    assert ("plugged" in models, "heir" in models) == (True, False)
    assert "plugged 0." in " ".join(lm.model("auto:trials=0").fit(bare).notes)
    assert "plugged" not in lineup.auto_candidates("rating", shop)
    plug_in.selection = Selection(lambda _: 1e6)
    assert lineup.default_lineup(bare, BOTH, folds=1)[1]["plugged"] == lineup.TOO_SLOW


def test_auto_starts_with_a_baseline_and_ends_with_variants(shop):
    specs = lineup.auto_candidates("list", shop, half_life=30)
    assert specs[0] == "popular"
    recent = {f"{name}:half_life=30" for name in ("popular", "ease", "ials")}
    assert {spec for spec in specs if ":" in spec} == {"ease:locality=0.5", *recent}
    assert lineup.auto_candidates("rating", shop)[0] == "bias"
