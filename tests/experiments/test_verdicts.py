import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.evaluation.evaluate import Measurement
from likemind.evaluation.metrics import parse_metric
from likemind.evaluation.significance import pool
from likemind.experiments.summary import _comparisons

SAVED = Path(__file__).parent / "saved"
SHOP = "demo:rows=8k,users=150,items=120"
LISTS = {"split": "holdout", "metrics": "ndcg@10"}


def standings(values):
    metric, users = parse_metric("ndcg@10"), np.arange(values.shape[1])
    parts = [[(users, Measurement(row.mean(), row, np.ones_like(row)))] for row in values]
    pooled = {str(at): pool(metric, part, len(users)) for at, part in enumerate(parts)}
    return [row["standing"] for row in _comparisons(metric, pooled)]


def test_among_23_equal_models_one_is_rarely_called_worse():
    runs = np.random.default_rng(0).random((300, 23, 100))
    assert np.mean(["worse" in standings(values) for values in runs]) <= 0.06
    runs[:, 0] -= 0.25
    assert all(standings(values)[-1] == "worse" for values in runs[:20])


@pytest.mark.parametrize("users", [1, 5])
def test_a_few_users_give_no_winner(users):
    rows = pl.DataFrame({"user": np.arange(10) % users, "item": np.arange(10) % 7})
    results = lm.benchmark(rows, "item-knn", metrics="ndcg@10")
    (ranking,) = results.to_dict()["rankings"]
    assert ranking["verdict"].startswith("The data is too small to judge")
    assert "significant" not in ranking["verdict"]
    assert ranking["winner"] is None
    assert results.comparisons["p_holm"].is_null().all()


def test_after_tuning_the_verdict_and_the_next_step_name_the_tuned_spec(ratings):
    results = lm.benchmark(ratings, "ease", tune=4, **LISTS)
    tuned = results.by_fold.filter(model="ease")["fitted"].item()
    assert tuned != "ease"
    assert tuned in results.rankings[0].headline
    assert tuned in results.next_steps.commands[0]


def test_the_verdict_leads_with_the_hits_per_list():
    results = lm.benchmark(SHOP, "ease", metrics=["ndcg@10", "precision@10"], events=["purchase"])
    ease, popular = (
        10 * results.table.filter(model=name)["precision@10"].item() for name in ("ease", "popular")
    )
    assert results.rankings[0].verdict.startswith(
        f"With ease, {ease:.2g} of 10 suggestions were bought, against {popular:.2g} for best-"
    )


def test_the_terminal_fits_80_columns_and_its_train_command_runs(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lm.load(SHOP).to_frame().rename({"user": "who"}).write_csv(tmp_path / "my shop.csv")
    done = cli("bench", "my shop.csv", "--column", "user=who", "-m", "ease:regularization=99.5")
    lines = [line.strip() for line in done.stdout.splitlines()]
    train, serve = (shlex.split(line) for line in lines if line.startswith("likemind "))
    assert max(len(line) for line in lines if not line.startswith("likemind ")) <= 80
    assert train[:5] == ["likemind", "train", "my shop.csv", "--column", "user=who"]
    assert cli(*train[1:]).returncode == 0
    assert lm.load_model(tmp_path / serve[2]).spec == train[train.index("-m") + 1]
    assert "auto" in done.stdout


def test_the_split_last_says_that_it_trains_on_later_rows():
    results = lm.benchmark(SHOP, "popular", split="last", metrics="hit@10")
    assert "other users' later rows" in results.protocol[0]


@pytest.mark.parametrize("fault", ["date", "rating", "bot"])
def test_one_stray_row_or_user_leaves_the_figures_as_they_were(ratings, fault):
    frame = ratings.to_frame()["user", "item", "rating", "time"]
    row = frame.head(1).with_columns(user=pl.lit("stray"))
    strays = {
        "date": row.with_columns(pl.col("time").dt.replace(year=2099, day=1)),
        "rating": row.with_columns(pl.col("rating") * 0 + 10),
        "bot": pl.concat([row] * 3000).with_columns(item=pl.int_range(3000).cast(pl.String)),
    }
    clean, dirty = (
        lm.benchmark(rows, "popular:half_life=60", split="time").table.sort("model")
        for rows in (frame, pl.concat([frame, strays[fault]]))
    )
    for metric in ("rmse", "ndcg@10"):
        found, expected = (each.filter(model="bias")[metric] for each in (dirty, clean))
        assert found.item() == pytest.approx(expected.item(), rel=0.05)
    recent = [
        each.filter(model="popular:half_life=60")["ndcg@10"].item() for each in (dirty, clean)
    ]
    assert recent[0] == pytest.approx(recent[1], rel=0.05)


def kept(folder):
    found = [lm.Results.load(path) for path in folder.rglob("results.likemind")]
    assert len(list(folder.rglob("report.html"))) == len(found)
    return sorted(each.data.interactions for each in found)


def test_a_run_on_other_data_keeps_the_earlier_results(ratings, tmp_path, capsys):
    frame = ratings.to_frame()
    for rows in (1000, 2000, 2000):
        lm.benchmark(frame.head(rows), "popular", out=tmp_path, **LISTS)
    assert kept(tmp_path) == [1000, 2000]
    assert lm.Results.load(tmp_path / "results.likemind").data.interactions == 2000


def test_runs_that_end_together_lose_nothing(tmp_path):
    from likemind.experiments.folder import OutputFolder

    def publish(run):
        with OutputFolder(tmp_path, origin=run).publishing() as staging:
            for name in "abcdefgh":
                (staging / f"{name}.txt").write_text(run)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(publish, "123456"))
    folders = [path.parent for path in tmp_path.rglob("a.txt")]
    texts = ["".join(path.read_text() for path in folder.glob("*.txt")) for folder in folders]
    assert sorted(texts) == [run * 8 for run in "123456"]


def holds(found, expected):
    if isinstance(expected, dict):
        return all(holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


def test_results_of_the_first_release_open_whole(tmp_path):
    results = lm.Results.load(SAVED / "format-1.likemind")
    expected = json.loads((SAVED / "format-1.json").read_text())
    for old, ranking in zip(expected["rankings"], results.rankings, strict=True):
        assert old.pop("verdict").split(". ", 1)[1] in ranking.verdict
    assert holds(results.to_dict(), expected)
    assert "item-knn" in results.write(tmp_path).read_text()
