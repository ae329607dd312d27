import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.data import interactions


def dataset(names, rows, **options):
    return lm.Dataset(pl.DataFrame(rows, names.split(), orient="row", strict=False), **options)


def test_zero_is_a_rating():
    data = dataset("user item rating", [(1, 1, -2), (1, 2, 0), (1, 3, 2)])
    assert (len(data), data.mean_rating, data.scale) == (3, 0, (-2, 2))


def test_a_declared_scale_is_enforced():
    rows = [(1, 1, 8), (1, 2, 9)]
    with pytest.raises(
        lm.LikemindError, match=r"row 0, column 'rating': 8 .*outside the scale 1 to 5"
    ):
        dataset("user item rating", rows, scale=(1, 5))
    assert dataset("user item rating", rows, scale=(0, 10)).scale == (0, 10)


@pytest.mark.parametrize("rating", [float("inf"), 1e300])
def test_an_endless_rating_is_refused(rating):
    with pytest.raises(lm.LikemindError, match="row 0"):
        dataset("user item rating", [(1, 1, rating)])


def test_without_times_the_last_rating_counts():
    assert dataset("user item rating", [(1, 1, 5), (1, 2, 3), (1, 1, 1)]).rows.rating.tolist() == [
        1,
        3,
    ]


def test_ratings_in_other_contexts_stay():
    rows = [(1, 1, 5, 1, "home"), (1, 1, 4, 2, "home"), (1, 1, 3, 0, "out")]
    assert dataset("user item rating time place", rows, context=["place"]).rows.rating.tolist() == [
        3,
        4,
    ]
    assert dataset(
        "user item rating time place", rows, context=["weekend"]
    ).rows.rating.tolist() == [4]


def test_a_mixed_log():
    rows = [
        (1, 1, "Add To Cart", None, 1),
        (1, 1, "buy", 2, 2),
        (1, 1, "rate", 5, 3),
        (1, 2, "rating", None, 4),
        (1, 2, "share", None, 5),
        (1, 2, "", None, 6),
    ]
    data = dataset("user item event_type rating time", rows, weights={"transaction": 9})
    assert data.to_frame().select("event", "rating").rows() == [
        ("cart", None),
        ("purchase", None),
        ("rating", 5),
        ("share", None),
    ]
    assert data.event_weights.tolist() == [3, 9, 3, 1]
    assert "1 with no event type, 1 with no rating" in data.notes[1]
    assert "weights={'share': 2}" in " ".join(data.notes)


def test_a_value_is_a_rating_only_on_a_rating():
    data = dataset("user item type value", [(1, 1, "purchase", 49.9), (1, 1, "rating", 4.0)])
    assert data.scale == (4, 4)


def test_a_misspelt_weight():
    with pytest.raises(lm.LikemindError, match="Did you mean 'purchase'"):
        dataset("user item event", [(1, 1, "view")], weights={"purchse": 2})


def test_a_negative_quantity_is_a_return_or_a_removal():
    lines = dataset("user item quantity", [(1, 1, 2), (1, 2, 0), (1, 3, -4), (1, 4, None)])
    assert lines.to_frame()["event", "quantity"].rows() == [
        ("purchase", 2),
        ("purchase", 0),
        ("return", 4),
        ("purchase", 1),
    ]
    rows = [(1, 1, -1, "refund"), (1, 2, -1, "buy"), (1, 3, -1, "cart")]
    typed = dataset("user item quantity event", rows)
    assert typed.to_frame()["event"].to_list() == ["return", "return", "remove"]


@pytest.mark.parametrize("name", ["plays", "clicked", "label"])
def test_a_count_of_zero_is_no_interaction(name):
    assert dataset(f"user item {name}", [(1, 1, 1), (1, 2, 0)]).items.ids.to_list() == [1]


def test_order_lines_of_which_few_are_rated_all_stay():
    data = dataset("user item quantity rating", [(1, 1, 1, None), (1, 2, 1, 4)])
    assert data.to_frame().select("event", "rating").rows() == [("purchase", None), ("purchase", 4)]


def test_rows_without_a_basket_are_not_all_one_basket():
    data = dataset(
        "user item time order_id",
        [(1, 1, 5, None), (1, 2, 5, None), (1, 3, 6, None), (2, 1, 5, "a")],
    )
    assert data.rows.basket.tolist() == [1, 1, 2, 0]
    blank = dataset("user item order_id", [(1, 1, None), (2, 1, " ")])
    assert blank.rows.basket.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (['"1,200"', "3"], ",", [1200, 3]),
        (["1.200,5", "3"], ";", [1200.5, 3]),
        (["1 200", "0,125"], ";", [1200, 0.125]),
        (["1.200", "2,5"], ";", [1200, 2.5]),
        (["1.250", "3"], ",", [1.25, 3]),
        (["1,200", "3"], ";", None),
        (["1.200", "3"], ";", None),
    ],
)
def test_thousands_and_decimal_marks(tmp_path, cells, separator, expected):
    lines = [["user", "item", "qty"], *(["u", str(item), cell] for item, cell in enumerate(cells))]
    (path := tmp_path / "data.csv").write_text("\n".join(map(separator.join, lines)))
    if expected is None:
        with pytest.raises(lm.LikemindError, match=r"line 2.*--decimal point or --decimal comma"):
            lm.load(path)
    else:
        assert lm.load(path).rows.quantity.tolist() == expected


@pytest.mark.parametrize(
    ("users", "kept"),
    [
        (["17850", "NA"], ["17850"]),
        (["C1", "NULL", "NA"], ["C1", "NA"]),
        (["Ann", "Nan"], ["Ann", "Nan"]),
        (["2.0", "2.5"], ["2.0", "2.5"]),
        (["1.23457E+12", "1234567890123"], ["1234567890123"]),
    ],
)
def test_which_users_are_missing(tmp_path, users, kept):
    (path := tmp_path / "data.csv").write_text(
        "user,item\n" + "".join(f"{user},a\n" for user in users)
    )
    assert lm.load(path).users.ids.to_list() == kept


@pytest.mark.parametrize(
    "columns", ["rating time", "event time basket", "event quantity", "event rating time"]
)
def test_blocks_threads_and_the_order_of_users_change_nothing(monkeypatch, columns):
    random, size = np.random.default_rng(0), 5000
    frame = pl.DataFrame(
        {
            "user": random.integers(1, 30, size),
            "item": (random.random(size) ** 4 * 400).astype(int),
            "rating": random.integers(1, 6, size),
            "time": random.permutation(size) // (1 if "rating" in columns else 500),
            "event": random.choice(["view", "buy", "rating"], size),
            "basket": random.integers(0, 9, size).astype(str),
            "quantity": random.integers(-1, 4, size),
        }
    ).select("user", "item", *columns.split())
    expected = lm.Dataset(frame)
    assert lm.Dataset.of(expected, rows=expected.rows.sorted()).fingerprint == expected.fingerprint
    monkeypatch.setattr(interactions, "_BLOCK_ROWS", 300)
    for threads in (1, 3):
        with lm.threads(threads):
            by_user = frame.sort("user", descending=True, maintain_order=True)
            assert lm.Dataset(by_user).fingerprint == expected.fingerprint
