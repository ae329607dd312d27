import json

import polars as pl
import pytest

from likemind.experiments.papers import haddad, haddad_plan
from likemind.models.conformance import sample_tables


@pytest.fixture
def ratings(tmp_path):
    """A small file with folds of its own, so that one fold is run."""
    rows = sample_tables()[0].head(600).select("user", "item", "rating")
    rows.with_columns(fold=(pl.int_range(pl.len()) % 5 == 0).cast(int)).write_csv(
        tmp_path / "<b>.csv"
    )
    return "<b>.csv"


def test_data_without_attributes_gets_the_rows_that_it_can_feed(cli, ratings, tmp_path):
    result = cli("reproduce", "haddad-2015", ratings)
    assert result.returncode == 0, result.stderr
    assert "8 rows are blank" in result.stdout
    assert "its figures do not apply" in result.stdout
    folder = tmp_path / "likemind-haddad-2015"
    page = (folder / "report.html").read_text()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    table = pl.read_csv(folder / "tables" / "table-4.csv")
    assert table["Our MAE"].is_null().to_list() == [False] * 6 + [True] * 5 + [False] * 4
    assert "<svg" in (folder / "figures" / "figure-2.svg").read_text()


def test_data_with_attributes_gets_every_setting_a_count_of_ratings_and_its_command(cli, tmp_path):
    rows, users, items = sample_tables()
    rows = rows.head(300).select("user", "item", "rating")
    folds = (pl.int_range(pl.len()) % 5 == 0).cast(int)
    moods = [rows.with_columns(mood=pl.lit(mood), fold=folds) for mood in ("sad", "glad")]
    pl.concat(moods).write_csv(tmp_path / "moods.csv")
    users.head(40).write_csv(tmp_path / "users.csv")
    items.write_csv(tmp_path / "items.csv")
    command = "reproduce haddad-2015 moods.csv --users users.csv --items items.csv --context mood"
    found = json.loads(cli(*command.split(), "--json").stdout)
    assert {key: len(each) for key, each in found["figures"]["figure-2"].items()} == dict.fromkeys(
        ["UC-CF", "IC-CF", "CBF", "DF", "FM"], 24
    )
    assert f"{2 * len(rows)} ratings" in found["protocol"][0]
    assert found["command"] == f"likemind {command}"


def test_movielens_100k(cli, real_data, monkeypatch):
    # Figure 2's grid and the further seeds are most of the work, and run on small data above.
    monkeypatch.setattr(haddad_plan, "figure_2", lambda seed: {})
    monkeypatch.setattr(haddad, "_FUZZY_SEEDS", 1)
    result = json.loads(cli("reproduce", "haddad-2015", real_data / "ml-100k", "--json").stdout)
    tables = result["tables"]
    assert [len(tables[key]) for key in ("table-3", "table-4", "fuzzy")] == [4 + 4, 11 + 4, 6]
    rows = {row["Row"]: row for row in tables["table-4"]}
    assert rows["UC-CF, 150, cosine, weighted-mean"]["Our MAE"] == pytest.approx(0.8674, abs=0.002)
    for row in tables["defaults"]:
        assert row["Our MAE"] < row["Paper's best MAE"]
        assert row["Our RMSE"] < row["Paper's best RMSE"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["hadad-2015", "events.csv"], "Did you mean 'haddad-2015'"),
        (["haddad-2015", "events.csv"], "predicts ratings, and the data has none"),
        (["haddad-2015", "events.csv", "--labels", "x.csv"], "uses no labels"),
        (["haddad-2015", "events.csv", "--seed=-1"], "--seed"),
    ],
)
def test_bad_input_gets_one_message_and_no_report(cli, tmp_path, arguments, message):
    (tmp_path / "events.csv").write_text("user,item\na,x\nb,y\n")
    result = cli("reproduce", *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert not list(tmp_path.glob("*/report.html"))
