import json

import numpy as np
import polars as pl
import pytest
import pytrec_eval

import likemind as lm


@pytest.fixture(scope="module")
def frame():
    """Ratings whose ids hold spaces."""
    rows = lm.load("demo:kind=ratings,rows=3k,users=100,items=80").to_frame()
    return rows.select("rating", "time", user="a %" + pl.col("user"), item="b\t" + pl.col("item"))


@pytest.mark.parametrize("split", ["kfold:folds=2", "sessions"])
def test_trec_eval_finds_our_figures_in_the_files(frame, tmp_path, split):
    metrics = ["ndcg@5", "graded-ndcg@5"]
    for _ in range(2):  # the second run takes its lists from the cache
        results = lm.benchmark(frame, "ease", split=split, metrics=metrics, trec=True, out=tmp_path)
    run = pytrec_eval.parse_run(next(tmp_path.glob("trec/*-ease.run")).read_text().splitlines())
    ours = results.by_fold.filter(model="ease")
    for metric, name in zip(metrics, ["qrels.txt", "graded-qrels.txt"], strict=True):
        truth = pytrec_eval.parse_qrel((tmp_path / "trec" / name).read_text().splitlines())
        found = pytrec_eval.RelevanceEvaluator(truth, {"ndcg_cut_5"}).evaluate(run)
        prefix = "1:" if len(ours) > 1 else ""
        first = [each["ndcg_cut_5"] for query, each in found.items() if query.startswith(prefix)]
        assert ours[metric][0] == pytest.approx(np.mean(first))
    # Grades make no difference to a list with one relevant item.
    assert (ours["ndcg@5"][0] == ours["graded-ndcg@5"][0]) == (split == "sessions")


def test_an_outside_run_is_scored_and_tested_like_a_model(cli, frame, tmp_path):
    frame.write_csv(tmp_path / "rows.csv")
    command = ["bench", "rows.csv", "--split", "holdout", "--metric", "ndcg@10"]
    assert cli(*command, "-m", "ease", "--trec", "--out", "first").returncode == 0
    lines = next(tmp_path.glob("first/trec/*-ease.run")).read_text().splitlines()
    (tmp_path / "theirs.run").write_text("\n".join(reversed(lines)))
    done = cli(*command, "-m", "popular", "--run", "theirs.run", "--json")
    assert done.returncode == 0, done.stderr
    found = {row["model"]: row for row in json.loads(done.stdout)["results"]}
    first = lm.Results.load(tmp_path / "first" / "results.likemind").comparisons
    for theirs, ours in [("run:theirs.run", "ease"), ("popular", "popular")]:
        expected = first.filter(model=ours).drop("model", "metric").row(0, named=True)
        assert found[theirs]["comparisons"]["ndcg@10"] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [("u Q0 i 1 high x", "line 1"), ("u i 1", "line 1"), ("u Q0 i 1 1 x", "no known item")],
)
def test_a_bad_run_file_is_named(cli, tmp_path, text, message):
    (tmp_path / "bad.run").write_text(text)
    done = cli("bench", "demo:rows=2k", "-m", "popular", "--run", "bad.run")
    assert done.returncode == 1
    assert message in done.stderr


def test_head_and_tail_items_are_judged_apart():
    train = pl.DataFrame({"user": list("xyzxxxx"), "item": list("aaabcde")})  # the head is a
    test = pl.DataFrame({"user": list("uuuv"), "item": ["a", "b", "new", "e"]})
    metrics = ["head-recall@2", "tail-recall@2"]
    results = lm.benchmark(train, "popular", test=test, metrics=metrics)
    assert results.per_user.filter(model="popular")[metrics].rows() == [(1, 0.5), (None, 0)]


def test_several_seeds_are_the_runs_with_each_seed(frame):
    options = {"split": "holdout", "metrics": "ndcg@10"}
    results = lm.benchmark(frame, "random", seeds=3, **options)
    each = [
        lm.benchmark(frame, f"random:seed={seed}", seed=seed, **options)
        .table.filter(model=f"random:seed={seed}")["ndcg@10"]
        .item()
        for seed in range(3)
    ]
    found = results.across_seeds.filter(model="random")["mean", "sd"].row(0)
    assert found == pytest.approx((np.mean(each), np.std(each, ddof=1)))


def test_rolling_gives_quality_over_time(frame):
    results = lm.benchmark(frame, "popular", split="rolling:periods=3", metrics="hit@10")
    rows = results.over_time.filter(model="popular")
    assert rows["period"].n_unique() == 3
    assert rows["period"].is_sorted()
    assert rows["hit@10"].equals(results.by_fold.filter(model="popular")["hit@10"])
    assert results.across_seeds.is_empty()
