"""Each message's first advice must lead to the right reading."""

import re
import shlex

import pytest
from cyclopts import App

import likemind as lm
from likemind.cli.options import DataOptions


def csv(header, row, count=120):
    return "\n".join([header, *map(row, range(count))]).strip() + "\n"


# The file, what the message saw, and the rows, users and items of the right reading.
CASES = {
    "line numbers": (
        csv("order_id,user,item,sku", lambda n: f"{n // 3},{n // 12},{n % 3 + 1},s{n % 20}"),
        "line number",
        (120, 10, 20),
    ),
    "a row's key": (
        csv("user,item_id,sku", lambda n: f"{n % 7},{n},s{n % 20}"),
        "own key",
        (120, 7, 20),
    ),
    "few logins": (
        csv("user,session_id,item", lambda n: f"{'' if n % 10 else n},s{n // 4},{n % 9}"),
        "108 of its 120 rows",
        (120, 30, 9),
    ),
    "a guest": (
        csv("user,item", lambda n: f"{n % 2 and n % 40},{n % 9}"),
        "all guests",
        (60, 20, 9),
    ),
    "unrated": (
        csv("user,item,rating", lambda n: f"{n // 10},{n % 10},{0 if n % 4 else 7 + n % 3}"),
        "are 0",
        (30, 12, 5),
    ),
    "replaced": (
        csv("user,item,score", lambda n: f"{n % 5},{n % 4},{n % 3 + 1}"),
        "replaced",
        (120, 5, 4),
    ),
    "lists of one length": (
        csv("", lambda n: f"u{n} " + " ".join(str(100 + (n + step) % 30) for step in range(4))),
        "hold items too",
        (480, 120, 30),
    ),
    "lists in cells": (
        csv("user,History", lambda n: f"u{n},N{n % 5} N{n % 5 + 1}"),
        "lists of items",
        (240, 120, 6),
    ),
}


def load(path, words):
    app = App()

    @app.default
    def command(*, options: DataOptions | None = None):
        """Only its options matter."""

    return app.parse_args(words)[1].arguments["options"].read(str(path)).data


@pytest.mark.parametrize("case", CASES)
def test_the_advice_leads_to_the_right_reading(write, case):
    text, seen, expected = CASES[case]
    with pytest.raises(lm.LikemindError, match=seen) as raised:
        lm.load(path := write(text))
    advice = re.search(r"--[a-z]+[ =]\S*[^\s.]", str(raised.value))[0]
    data = load(path, shlex.split(advice))
    assert (len(data), len(set(data.rows.user)), len(set(data.rows.item))) == expected


def test_naming_the_column_confirms_it(write):
    data = lm.load(write(CASES["a row's key"][0]), columns={"item": "item_id"})
    assert len(data.items) == 120


def test_an_item_table_with_other_ids(write):
    log = write(csv("user,product_id,sku", lambda n: f"{n % 7},{n % 9},s{n % 9}"))
    with pytest.raises(lm.LikemindError, match=r"none of the ids.*--column item=sku"):
        lm.load(log, items=write("sku,title\ns1,Mug\n", "items.csv"))


@pytest.mark.parametrize(
    ("cell", "role"),
    [
        (lambda n: n % 5 + 1, "rating"),
        (lambda n: n * 7.3, "quantity"),
    ],
)
def test_a_useful_column_is_named_with_its_option(write, cell, role):
    data = lm.load(write(csv("user,item,x", lambda n: f"{n // 10},{n % 10},{cell(n)}")))
    assert f"--column {role}=x" in " ".join(data.notes)


@pytest.mark.parametrize("second", ["u_ratings.csv", "user.txt"])
def test_two_logs_are_not_merged_or_taken_for_attributes(write, tmp_path, second):
    header = "user,item,feedback" * second.endswith("csv")
    write(
        csv(header, lambda n: f"{n // 10},{n % 10},1"), "u_history.csv" if header else "random.txt"
    )
    write(csv(header, lambda n: f"{n // 10},{n % 10},{n % 5 + 1}"), second)
    with pytest.raises(lm.LikemindError, match="Name one of them"):
        lm.load(tmp_path)


@pytest.mark.parametrize("url", ["postgresql:/me:secret@db/shop", "host=db password=secret"])
def test_a_password_is_not_repeated(url):
    with pytest.raises(lm.LikemindError) as raised:
        lm.load(url)
    assert "secret" not in str(raised.value)
