from datetime import datetime

import pytest

import likemind as lm
from likemind.data.frames.conversion import table_of
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.roles import recognise

EXAMPLES = {"time": "2020-01-02 03:04:05", "event": "view", "title": "Lamp", "category": "home"}


def roles(frame, **options):
    return recognise(table_of(frame, "t"), ReadOptions(**options))


@pytest.mark.parametrize(
    "expected",
    [
        {"user": "userId", "item": "movieId", "rating": "rating", "time": "timestamp"},
        {"user": "reviewerID", "item": "asin", "rating": "overall", "time": "unixReviewTime"},
        {"user": "User-ID", "item": "ISBN", "rating": "Book-Rating"},
        {
            "user": "CustomerID",
            "item": "StockCode",
            "time": "InvoiceDate",
            "quantity": "Quantity",
            "price": "UnitPrice",
            "basket": "InvoiceNo",
            "title": "Description",
        },
        {
            "user": "household_id",
            "item": "product_id",
            "basket": "basket_id",
            "category": "department",
        },
        {"user": "visitorid", "item": "itemid", "event": "event_type", "basket": "transactionid"},
        {
            "user": "Email",
            "item": "Lineitem sku",
            "time": "Created at",
            "quantity": "Lineitem quantity",
            "title": "Lineitem name",
        },
        {"user": "user", "item": "artist", "quantity": "plays"},
        {"user": "userID", "item": "artistID", "quantity": "weight"},
        {"user": "session_id", "item": "properties.product_id", "time": "sent", "event": "type"},
        {"user": "Kundennummer", "item": "Artikel-Nr.", "quantity": "Menge", "time": "Datum"},
    ],
)
def test_usual_names(expected):
    frame = {name: [EXAMPLES.get(role, 3)] for role, name in expected.items()}
    others = {
        "birth_date": [datetime(1980, 1, 1)],
        "dwell_time": [31],
        "avg_rating": [4],
    }
    sessions = {"session": "session_id"} if "session_id" in frame else {}
    assert roles(others | frame) == expected | sessions


def test_an_id_wins_over_a_name_and_a_rating_over_a_part_of_it():
    names = ["customer_name", "customer_id", "product_name", "product_id", "food_rating", "rating"]
    found = roles({name: [1] for name in names})
    assert found == {
        "user": "customer_id",
        "item": "product_id",
        "rating": "rating",
        "title": "product_name",
    }


def test_equals_are_never_guessed_between():
    frame = {"user_id": [1], "customer_id": [2], "item": [3]}
    with pytest.raises(
        lm.LikemindError, match=r"user_id or customer_id.*columns=\{'user': 'user_id'\}"
    ):
        roles(frame)
    assert roles(frame, columns={"user": "Customer ID"})["user"] == "customer_id"


@pytest.mark.parametrize(
    ("third", "role"),
    [
        ([4, 3.5], "rating"),
        ([-9.5, 7], "rating"),
        ([3, 13_883], "quantity"),
        ([1] * 30, "quantity"),
        ([881_250_949, 891_717_742], "time"),
        (["2020-01-05", "2020-01-06"], "time"),
        (["view", "buy"], "event"),
    ],
)
def test_a_third_column_without_a_name(third, role):
    assert roles([("u", "a", value) for value in third]) == {"user": "1", "item": "2", role: "3"}


def test_numbers_that_may_be_ratings_or_counts():
    with pytest.raises(lm.LikemindError, match="from 2 to 80, may hold ratings or counts"):
        roles([("u", "a", 2), ("u", "b", 80)])


def test_a_time_column_of_words_is_no_time():
    assert "time" not in roles({"user": [1], "item": [1], "Time": ["Weekend"]})


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"usr": "a"}, "Did you mean 'user'"),
        ({"user": "buyr"}, "Did you mean 'buyer'"),
        ({"user": "buyer", "item": "buyer"}, "cannot have two roles"),
        ({}, "no item column.*columns={'item': 'thing'}"),
    ],
)
def test_mistakes(columns, message):
    with pytest.raises(lm.LikemindError, match=message):
        roles({"buyer": [1], "thing": [2]}, columns=columns)
