from datetime import UTC, datetime

import numpy as np
import pytest

import likemind as lm
from likemind.loading import read_pairs

# Rows kept, and the users and items that have any.
PUBLIC = {
    "ml-100k": (100_000, 943, 1682),
    "ml-100k/u1.base": (80_000, 943, 1650),
    "recbole-ml-100k": (100_000, 943, 1682),
    "ml-1m": (1_000_209, 6040, 3706),
    "ml-1m-liked": (575_281, 6038, 3533),
    "ml-latest-small": (100_836, 610, 9724),
    "filmtrust": (35_497 - 3, 1508, 2071),
    "depaulmovie": (5043, 97, 79),
    "incarmusic": (4012, 42, 139),
    "uci-restaurant": (1161, 138, 130),
    "completejourney": (1_469_307, 2469, 68_509),
    "online-retail": (541_909 - 135_080, 4372, 3684),
    "rees46-sample": (17_435 - 1, 4504, 6493),
}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda **texts: [(tmp_path / name).write_text(text) for name, text in texts.items()]


@pytest.mark.parametrize("name", PUBLIC)
def test_public_data_needs_no_options(real_data, name):
    data = lm.load(real_data / name)
    assert (len(data), len(np.unique(data.rows.user)), len(np.unique(data.rows.item))) == PUBLIC[
        name
    ]
    assert len(data.context) == {"depaulmovie": 3, "incarmusic": 8}.get(name, 0)


@pytest.mark.parametrize(
    ("name", "format", "rows"),
    [("beauty", "sequences", 198_502), ("coat", "matrix", 6960 + 4640), ("tafeng", None, 571_933)],
)
def test_public_data_in_other_layouts(real_data, name, format, rows):
    assert len(lm.load(real_data / name, format=format)) == rows


def test_the_given_folds_of_movielens(real_data):
    data = lm.load(real_data / "ml-100k")
    third = data.take(data.rows.fold == 3).to_frame()
    assert third.equals(lm.load(real_data / "ml-100k/u3.test").to_frame())
    assert data.items.attributes.row(0) == (
        "Toy Story (1995)",
        ["Animation", "Children's", "Comedy"],
        1995,
    )


def test_a_test_file_shares_one_mapping_and_merges_nothing(files):
    files(
        train="user,item,rating,mood\nu,a,4,up\nu,b,3,down\n",
        test="mood;stars;sku;customer\nodd;1;a;u\nup;2;a;u\n",
    )
    data = lm.load("train", test="test", context=["mood"])
    assert data.to_frame().rows() == [
        ("u", "a", 4, "up"),
        ("u", "a", 1, "odd"),
        ("u", "a", 2, "up"),
        ("u", "b", 3, "down"),
    ]
    assert data.rows.fold.tolist() == [0, 1, 1, 0]


def test_a_test_file_needs_the_ratings_too(files):
    files(train="u,a,4\n", test="u,b\n")
    with pytest.raises(lm.LikemindError, match="test has no rating column"):
        lm.load("train", test="test")


def test_columns_of_the_test_file_alone_cost_no_training_row(files):
    files(train="user,item\nu,a\n", test="user,item,rating\nu,b,4\n")
    assert lm.load("train", test="test").to_frame().rows() == [("u", "a"), ("u", "b")]


def test_liked_and_core():
    pairs = [(1, 1, 5), (1, 2, 4), (2, 1, 4), (2, 2, 5), (3, 2, 5), (3, 3, 5), (1, 3, 1)]
    data = lm.load(pairs, items={"item": [1, 2, 3, 4], "price": [1, 2, 3, 4]}, liked=4, core=2)
    assert data.to_frame().rows() == [(1, 1), (1, 2), (2, 1), (2, 2)]
    assert data.shape == (2, 2)
    for options, message in (({"liked": 6}, "highest is 5"), ({"core": 9}, "Nothing is left")):
        with pytest.raises(lm.LikemindError, match=message):
            lm.load(pairs, **options)


def test_liked_leaves_no_inferred_rating_behind():
    log = {"user": [1, 1, 2], "item": [1, 2, 1], "event": ["view", "buy", "buy"]}
    data = lm.load(lm.load(log, implicit=True), liked=4)
    assert not data.take(np.arange(len(data))).has_ratings


def test_options_apply_to_the_demo_shop():
    plain = lm.load("demo:rows=2000")
    assert (
        lm.load("demo:rows=2000", scale=(1, 5))
        .to_frame()
        .drop("basket")
        .equals(plain.to_frame().drop("basket"))
    )
    data = lm.load(
        "demo:rows=2000", context=["device", "weekend"], weights={"buy": 7}, half_life=30
    )
    assert list(data.context) == ["device", "weekend"]
    assert (data.generated, data.given_weights, data.implicit.half_life) == (
        True,
        {"purchase": 7},
        30,
    )
    assert data.items.attributes.equals(plain.items.attributes)


def test_pairs_keep_their_order_and_repeats(files):
    frame = {"user": [1], "item": ["a"], "time": [0], "Mood": ["up"]}
    data = lm.Dataset(frame, context=["Mood", "weekend"])
    files(
        pairs="Title\n\nitem;user;mood;date\nb;2.0;up;2020-04-25\n\na;1;NA;\nb;2;up;2020-04-25\n",
        bare="9 a 55\n",
    )
    saturday = ("2", "b", datetime(2020, 4, 25, tzinfo=UTC), "up", "weekend")
    assert read_pairs("pairs", data).rows() == [
        saturday,
        ("1", "a", datetime.fromtimestamp(0, UTC), None, None),
        saturday,
    ]
    assert read_pairs("bare", data).rows() == [("9", "a")]


def test_a_missing_file_gets_a_suggestion(files):
    files(ratings="u,a\n")
    with pytest.raises(lm.LikemindError, match=r"Did you mean ratings\?"):
        lm.load("ratngs")


def test_a_url_is_never_repeated(files):
    files(ratings="u,a\n")
    with pytest.raises(lm.LikemindError) as raised:
        lm.load("ratings", items="sqlite://name:secret@/shop.db")
    assert "secret" not in str(raised.value)


def test_ids_that_a_gap_turned_into_floats_are_the_same_ids():
    train = {"user": [1, 2], "item": ["7", "b"], "rating": [4, 3]}
    test = {"user": np.array([1, np.nan]), "item": [7.0, 8.0], "rating": [4.5, 3]}
    assert lm.load(train, test=test).to_frame().rows() == [(1, "7", 4), (1, "7", 4.5), (2, "b", 3)]


def test_a_dataset_can_be_given_another_catalogue():
    data = lm.load("demo:rows=500", items={"item": ["sku-1"], "name": ["Lamp"]})
    assert data.items.titles[0] == "Lamp"


@pytest.mark.parametrize("option", [{"scale": 5}, {"scale": (5, 1)}, {"columns": ["user"]}])
def test_an_option_of_the_wrong_form(option):
    with pytest.raises(lm.LikemindError, match=next(iter(option))):
        lm.load({"user": [1], "item": [1]}, **option)
