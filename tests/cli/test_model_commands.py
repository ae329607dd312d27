import io
import json

import polars as pl
import pytest

import likemind as lm
from likemind.cli.output import printable
from likemind.models.conformance import sample_tables
from likemind.zoo import BUILT_IN


@pytest.fixture
def trained(cli, tmp_path):
    rows, _, items = sample_tables()
    rows.write_csv(tmp_path / "ratings.csv")
    items.with_columns(title="=" + pl.col("title")).write_csv(tmp_path / "catalogue.csv")
    done = cli("train", "ratings.csv", "--items", "catalogue.csv", "-m", "item-knn", "--out", "m")
    assert done.returncode == 0, done.stderr
    return lm.load_model(tmp_path / "m")


def table_of(done):
    assert done.returncode == 0, done.stderr
    return pl.read_csv(io.StringIO(done.stdout), schema_overrides={"score": pl.Float32})


def test_lists_equal_those_of_the_library(cli, trained):
    assert table_of(cli("recommend", "m", "-n", 3)).equals(trained.recommend(n=3))
    assert cli("recommend", "m", "--out", "all.parquet").stdout == ""
    assert pl.read_parquet("all.parquet").equals(trained.recommend())
    found = cli("recommend", "m", "-u", "u1", "--where", "category=kind 2", "--repeats")
    expected = trained.recommend(["u1"], where={"category": "kind 2"}, repeats=True)
    assert table_of(found).equals(expected)
    assert table_of(cli("recommend", "m", "--similar-to", "i1")).equals(trained.similar("i1"))


def test_training_again_replaces_the_model(cli, trained):
    assert cli("train", "ratings.csv", "-m", "bias", "--out", "m").returncode == 0
    assert lm.load_model("m").name == "bias"


def test_a_strangers_list_comes_with_titles_and_reasons(cli, trained):
    arguments = "recommend", "m", "--history", "i0", "--titles", "--explain"
    first = json.loads(cli(*arguments, "--json").stdout)["recommendations"][0]
    assert first["title"] == f"=Item {first['item'][1:]}"
    assert first["why"] == "=Item 0 is in the history"
    assert table_of(cli(*arguments))["title"][0] == f"'{first['title']}"


def test_predictions_keep_the_rows_and_name_their_source(cli, trained, tmp_path):
    (tmp_path / "pairs.csv").write_text("user,item\nu2,i5\nnobody,i1\nu2,i5\n")
    table = table_of(cli("predict", "m", "pairs.csv"))
    assert table["source"].to_list() == ["model", "bias", "model"]
    expected = trained.predict(table["user"], table["item"])
    assert table["prediction"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train ratings.csv -m item-kn --out new", "Did you mean 'item-knn'"),
        ("train ratings.csv -m bias --out ratings.csv", "not a model"),
        ("train . -m bias --out catalogue.csv", "not a model"),
        ("predict m ratings.csv --out ratings.csv", "also the input"),
        ("train ratings.csv -m bias --out .", "folder"),
        ("recommend ratings.csv", "not a likemind model"),
        ("recommend missing", "no model file"),
        ("recommend m --out new.doc", ".parquet"),
        ("recommend m --where category", "NAME=VALUE"),
        ("recommend m --explain", "--user"),
        ("recommend m --similar-to i1 -u u1 -u u2", "at most one --user"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(cli, trained, tmp_path, arguments, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli(*arguments.split())
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_every_model_is_described(cli):
    models = {
        model["name"]: model for model in json.loads(cli("models", "--json").stdout)["models"]
    }
    for name in BUILT_IN:
        assert models[name]["summary"]
        assert all(setting["meaning"] for setting in models[name]["settings"])
    assert "item attributes" in cli("models").stdout
    assert "pearson-baseline" in cli("models", "item-knn").stdout


def test_help_imports_no_heavy_library(python):
    done = python("-X", "importtime", "-m", "likemind", "--help")
    assert "recommend" in done.stdout
    assert not [
        name for name in ("numpy._core", "polars", "numba", "pydantic") if name in done.stderr
    ]


def test_text_cannot_steer_the_terminal():
    assert "\x1b" not in printable("\x1b[2Jtitle")


def test_an_empty_list_keeps_its_header(cli, trained):
    found = cli("recommend", "m", "--where", "category=no such kind")
    assert found.stdout == "user,item,rank,score,source\n"


def test_a_context_may_be_named_source(cli, tmp_path):
    rows = sample_tables()[0].rename({"companion": "source"})
    lm.model("bias").fit(lm.Dataset(rows, context=["source"])).save(tmp_path / "m")
    (tmp_path / "pairs.csv").write_text("user,item,source\nu2,i5,family\n")
    table = table_of(cli("predict", "m", "pairs.csv"))
    assert table["context_source", "source"].row(0) == ("family", "model")
