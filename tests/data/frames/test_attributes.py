import numpy as np
import polars as pl
import pytest

import likemind as lm

ROWS = {"user": [1, 1, 2], "item": [1, 2, 3]}


@pytest.fixture
def items(tmp_path):
    def read(text, **options):
        (tmp_path / "items.csv").write_text(text)
        return lm.load(ROWS, items=tmp_path / "items.csv", **options).items

    return read


def test_columns_get_their_types(items):
    found = items(
        "id;Name;price;zip;maker_id;genres;tags;released;sold\n"
        "1;1984;3,50 €;02460;7;a|b;x, y;25.04.2020;TRUE\n"
        "2;A|B;?;10115;8.0;a;;1 May 2020;false\n"
    )
    assert found.attributes.rows() == [
        ("1984", 3.5, "02460", "7", ["a", "b"], ["x", "y"], "2020-04-25", "true"),
        ("A|B", None, "10115", "8", ["a"], None, "2020-05-01", "false"),
        (None,) * 8,
    ]
    assert (found.title_column, found.category_column) == ("Name", "genres")
    assert (found.ids.to_list(), found.listed.tolist()) == ([1, 2, 3], [True, True, False])


def test_ids_of_another_kind_join_as_text(items):
    assert items("item,price\n1,2\n007,3\n").ids.to_list() == ["1", "2", "3", "007"]


def test_repeated_ids_make_lists_in_a_long_table_and_else_the_last_counts(items):
    assert items("item,tag\n1,b\n1,a\n2,a\n").attributes["tag"].to_list() == [
        ["a", "b"],
        ["a"],
        None,
    ]
    assert items("item,title,price\n1,Old,2\n1,New,3\n").attributes.row(0) == ("New", 3)


def test_the_id_column_is_found_by_its_values(items):
    assert items("product_id,sku,price\nA1,1,2\nA2,2,3\n").attributes["price"].to_list() == [
        2,
        3,
        None,
    ]
    with pytest.raises(lm.LikemindError, match="no column of item ids"):
        items("colour,price\nred,2\n")


def test_the_title_and_category_can_be_named(items):
    found = items("item,label,shelf\n1,Lamp,4\n", columns={"title": "label", "category": "shelf"})
    assert (found.titles[0], found.attributes[found.category_column][0]) == ("Lamp", "4")
    with pytest.raises(lm.LikemindError, match="Did you mean 'label'"):
        items("item,label\n1,Lamp\n", columns={"title": "lable"})


def test_other_columns_describe_the_item_the_user_or_the_occasion():
    random, size = np.random.default_rng(0), 600
    user, item, rating = (random.integers(0, count, size) for count in (30, 20, 5))
    frame = pl.DataFrame(
        {
            "user": user,
            "item": item,
            "rating": rating,
            "maker": np.where(random.random(size) < 0.01, "typo", np.array(list("abcd"))[item % 4]),
            "tier": np.array(["gold", "basic"])[user % 2],
            "device": random.choice(
                ["phone", "Phone", "desk", "NA"], size, p=[0.8, 0.1, 0.05, 0.05]
            ),
            "verdict": np.where(rating > 2, "good", "bad"),
            "service": rating.astype(str),
            "trace": [f"t{row}" for row in range(size)],
        }
    )
    data = lm.Dataset(frame)
    assert data.context == {"device": ("desk", "phone")}
    assert data.items.attributes.to_dict(as_series=False) == {"maker": list("abcd") * 5}
    assert data.users.attributes.columns == ["tier"]
    assert data.notes[0].endswith("not used: verdict, service, trace.")
    assert lm.Dataset(frame, context=[]).context == {}


def test_filters_on_attributes(items):
    found = items("item,price,genres\n1,2.5,a|b\n2,9,b\n")
    assert found.matching({"genres": "b", "price": {"max": "3"}}).tolist() == [True, False, False]
    with pytest.raises(lm.LikemindError, match="cannot be compared"):
        found.matching({"price": "cheap"})


def test_attributes_from_the_log_describe_a_user_without_listing_them():
    data = lm.Dataset({"user": [1, 1, 2], "item": [1, 2, 1], "country": ["NO", "NO", None]})
    assert data.users.described.tolist() == [True, False]
    assert data.take(np.array([2])).users.ids.to_list() == [2]
