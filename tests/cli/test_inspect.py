import json
import shlex
from pathlib import Path

import pytest

import likemind as lm
from likemind.cli.options import DataOptions

ORDERS = (
    "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,CustomerID\n"
    "1,A,=Lamp,2,2020-01-05 10:00,17850.0\n"
    "2,A,=Lamp,1,2020-01-06 10:00,\n"
    "\n"
    "C3,B,Ball,-1,2020-01-07 10:00,13047\n"
    "4,B,\x1b[2JBall,3,2020-01-08 10:00,13047\n"
)


def test_it_counts_and_writes_what_was_set_aside(cli):
    Path("orders.csv").write_text(ORDERS)
    summary = json.loads(cli("inspect", "orders.csv", "--json", "--set-aside", "aside.csv").stdout)
    assert [summary[key] for key in ("users", "items", "interactions")] == [2, 2, 3]
    assert summary["set_aside"] == {"with no user": 1}
    assert Path("aside.csv").read_text().splitlines()[1:] == [
        "orders.csv,3,with no user,2,A,'=Lamp,1,2020-01-06 10:00,",
    ]


def test_it_names_the_format(cli):
    Path("feedback.csv").write_text("feedback_type,user_id,item_id\nread,1,2\n")
    assert json.loads(cli("inspect", "feedback.csv", "--json").stdout)["format"] == "gorse"
    assert (
        json.loads(cli("inspect", "feedback.csv", "--json", "--format", "none").stdout)["format"]
        is None
    )


def test_it_never_writes_over_its_input(cli):
    Path("orders.csv").write_text(ORDERS)
    assert cli("inspect", "orders.csv", "--set-aside", "orders.csv").returncode == 1
    assert Path("orders.csv").read_text() == ORDERS


def test_the_page_for_people(cli):
    Path("orders.csv").write_text(ORDERS.replace("InvoiceDate", "\x1b[2JDate"))
    shown = cli("inspect", "orders.csv", "--context", "weekend", "--implicit").stdout
    for text in (
        "2 users of 2 items",
        "2020-01-05 10:00:00 to 2020-01-08",
        "weekday: 2",
        "Ratings",
    ):
        assert text in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    "content",
    [
        "user_id,customer id,item\n1,2,3\n",
        "who,what\nu1,i1\n",
        "u,a,2\nu,b,80\n",
        "user,item,rating\nu,a,\n",
        "user,item,date\nu,a,03/04/2020\n",
        "user;item;qty\nu;a;1,200\n",
    ],
)
def test_an_error_supplies_the_option_that_mends_it(cli, content):
    Path("data.csv").write_text(content)
    refused = cli("inspect", "data.csv")
    assert (refused.returncode, refused.stdout) == (1, "")
    option = refused.stderr[refused.stderr.index(" --") :].partition(" or ")[0]
    assert cli("inspect", "data.csv", *shlex.split(option)).returncode == 0


def test_every_command_says_how_it_read_the_data(cli):
    Path("orders.csv").write_text(ORDERS)
    first, second = cli("train", "orders.csv", "-m", "popular", "--out", "m").stderr.splitlines()[
        :2
    ]
    assert "user=CustomerID, item=StockCode" in first
    assert second.startswith("Set aside 1 row")


def test_options_from_toml_and_back_to_a_command_line(cli):
    Path("data.csv").write_text("buyer,thing,score,kind\n1,2,-1,a\n")
    table = {
        "columns": {"item": "thing"},
        "scale": [-2, 2],
        "context": "kind",
        "liked": -1,
        "implicit": True,
    }
    options = DataOptions.from_table(table | {"weights": {"view": 2}, "header": True}, Path())
    summary = json.loads(cli("inspect", "data.csv", "--json", *options.arguments()).stdout)
    assert summary["fingerprint"] == options.load("data.csv").fingerprint
    assert DataOptions.from_table({"items": "i.csv"}, Path("here")).items == Path("here/i.csv")


@pytest.mark.parametrize(
    ("table", "message"), [({"contxt": []}, "'context'"), ({"core": "x"}, "core")]
)
def test_a_mistake_in_toml(table, message):
    with pytest.raises(lm.LikemindError, match=message):
        DataOptions.from_table(table, Path())
