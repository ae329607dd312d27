import json
import shlex
from pathlib import Path

import polars as pl
import pytest

import likemind as lm

DATA = "demo:kind=ratings,rows=5k,users=150,items=100"
EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))


def bench(cli, *arguments):
    done = cli("bench", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def metrics_of(document):
    return {row["model"]: row["metrics"] for row in document["results"]}


def test_with_no_options_it_says_what_it_chose_and_writes_everything(cli, tmp_path):
    done = cli("bench", "demo:rows=8k,users=150,items=120")
    assert done.returncode == 0, done.stderr
    for chosen in ("Split: time", "Metrics: rmse", "Models: ", "recurrent", "frequentist"):
        assert chosen in done.stderr
    out = tmp_path / "likemind-results"
    results = lm.Results.load(out / "results.likemind")
    assert "generated" in done.stdout
    for ranking in results.rankings:
        assert ranking.verdict in " ".join(done.stdout.split())
        assert ranking.winner in (out / "report.html").read_text()
    saved = pl.read_csv(out / "results.csv", infer_schema=False).row(0, named=True)
    assert (saved["fingerprint"], saved["seed"]) == (results.data.fingerprint, "0")
    assert saved["likemind"] == lm.__version__


def test_json_agrees_with_python_and_its_command_repeats_the_run(cli):
    options = "--split kfold:folds=2 --metric rmse --metric ndcg@5 --seed 3 --threshold 2.5"
    document = bench(cli, DATA, "-m", "item-knn:k=5/10", *options.split(), "--no-repeats")
    same = {"split": "kfold:folds=2", "metrics": ["rmse", "ndcg@5"], "seed": 3, "threshold": 2.5}
    expected = lm.benchmark(DATA, "item-knn:k=5/10", **same).table
    assert metrics_of(document) == {
        row.pop("model"): row for row in expected.select("model", "rmse", "ndcg@5").to_dicts()
    }
    again = bench(cli, *shlex.split(document["command"])[2:], "--fresh")
    assert metrics_of(again) == metrics_of(document)


def test_a_test_file_with_its_own_order_of_contexts_and_a_new_one(cli, tmp_path):
    header = "user,item,rating,mood\n"
    seen = [
        f"u{u},i{i},{5 if i % 2 else 1},{'glad' if i % 2 else 'sad'}"
        for u in range(9)
        for i in range(9)
    ]
    (tmp_path / "train.csv").write_text(header + "\n".join(seen))
    (tmp_path / "test.csv").write_text(header + "u1,x,3,angry\nu2,x,5,glad\nnew,i2,1,sad\n")
    arguments = "train.csv --test test.csv --context mood -m frequentist --metric mae"
    document = bench(cli, *arguments.split())
    train = lm.load(tmp_path / "train.csv", context=["mood"])
    asked = ["u1", "u2", "new"], ["x", "x", "i2"], {"mood": ["angry", "glad", "sad"]}
    errors = abs(lm.model("frequentist").fit(train).predict(*asked) - [3, 5, 1])
    assert metrics_of(document)["frequentist"]["mae"] == pytest.approx(errors.mean())
    assert "--test test.csv" in document["command"]


def test_a_model_that_the_data_cannot_feed_fails_the_run_but_not_the_rest(cli, tmp_path):
    lm.load(DATA).to_frame().write_csv(tmp_path / "ratings.csv")
    done = cli("bench", "ratings.csv", "-m", "content", "-m", "item-knn", "--out", ".", "--json")
    assert done.returncode == 1
    assert "content needs item attributes" in done.stderr
    assert "item-knn" in metrics_of(json.loads(done.stdout))
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([DATA, "-m", "item-kn"], "Did you mean 'item-knn'"),
        ([DATA, "--split", "kflod"], "Did you mean 'kfold'"),
        ([DATA, "--metric", "rsme"], "Did you mean 'rmse'"),
        ([DATA, "--split", "kfold", "--test", "test.csv"], "not both"),
        ([DATA, "--test-users", "0"], "test_users"),
        (["missing.csv"], "missing.csv"),
        (["missing.toml"], "missing.toml"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(cli, tmp_path, arguments, message):
    done = cli("bench", *arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


def test_the_report_is_written_even_if_printing_is_cut_short(cli, tmp_path, monkeypatch):
    def cut_short(results):
        raise OSError("The reader has gone.")

    monkeypatch.setattr("likemind.cli.bench.print_rankings", cut_short)
    assert cli("bench", DATA, "-m", "popular", "--out", "out").returncode == 1
    assert (tmp_path / "out" / "report.html").exists()


def test_an_out_that_is_a_file_is_refused_and_kept(cli, tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "Cannot write to the folder notes" in cli("bench", DATA, "--out", "notes").stderr
    assert (tmp_path / "notes").read_text() == "mine"


def test_an_experiment_file_finds_its_paths_and_flags_outrank_it(cli, tmp_path):
    (folder := tmp_path / "study").mkdir()
    lm.load(DATA).to_frame().rename({"user": "who"}).write_csv(folder / "rows.csv")
    (folder / "plan.toml").write_text("""
        models = ["ease", { name = "item-knn", k = [5, 10], min-overlap = 2 }]
        split = { name = "kfold", folds = 2 }
        metrics = ["ndcg@10"]
        out = "found"
        data = { source = "rows.csv", column = ["user=who"] }
    """)
    document = bench(cli, "study/plan.toml", "--metric", "hit@3")
    grid = {"item-knn:k=5,min_overlap=2", "item-knn:k=10,min_overlap=2"}
    assert set(metrics_of(document)) == grid | {"ease", "popular", "random"}
    assert (document["folds"], list(metrics_of(document)["ease"])) == (2, ["hit@3"])
    assert (folder / "found" / "report.html").exists()
    assert metrics_of(bench(cli, *shlex.split(document["command"])[2:])) == metrics_of(document)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('data = "demo"\nmodles = []', "Did you mean 'models'"),
        ('data = "demo"\nmodels = [{ k = 1 }]', "a table with a name"),
        ('data = "demo"\nmodels = [{ name = "ease", half_lif = 1 }]', "'half_life'"),
        ('data = "demo"\ntune = "many"', "tune='many'"),
        ('data = "demo"\nsplit = ', "at end of document"),
        ("models = []", "Name the data"),
    ],
)
def test_a_bad_experiment_file_is_named(cli, tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    done = cli("bench", "bad.toml")
    assert done.returncode == 1
    assert "bad.toml" in done.stderr
    assert message in done.stderr


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_run(cli, example):
    assert any(not row["baseline"] for row in bench(cli, example)["results"])


def test_the_repeating_command_names_a_store_without_its_password(cli, monkeypatch):
    stored = lm.Dataset.of(lm.load(DATA), name="postgresql://shop:***@db/shop")
    monkeypatch.setattr("likemind.store.reading.read_dataset", lambda url: stored)
    document = bench(cli, "postgresql://shop:secret@db/shop", "-m", "popular")
    assert stored.name in document["command"]
    assert "secret" not in json.dumps(document)


@pytest.mark.parametrize("split", [[], ["--split", "sessions"]])
def test_each_given_test_line_is_a_case_for_auto_too(cli, tmp_path, split):
    lines = [f"{at % 9} {at % 9 + 10}" for at in range(200)]
    (tmp_path / "train.txt").write_text("\n".join(lines))
    (tmp_path / "test.txt").write_text("\n".join(f"{line[0]} {line}" for line in lines[:40]))
    command = "train.txt --test test.txt --format sessions -m auto:trials=0 --metric hit@2 --trec"
    document = bench(cli, *command.split(), *split)
    assert (document["split"], document["repeats"]) == ("sessions", True)
    assert metrics_of(document)["auto:trials=0"] == {"hit@2": 1}
    assert len((tmp_path / "likemind-results/trec/qrels.txt").read_text().splitlines()) == 40
