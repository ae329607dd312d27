from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.pipeline.inputs import list_queries
from likemind.placements import NAMES
from likemind.placements.complements import Complements
from likemind.placements.products import find_fees

TITLES = {
    "pot": "Clay tea pot",
    "pot2": "Glass tea pot",
    "tea": "Assam leaves",
    "lamp": "Desk lamp",
    "bulb": "Spare bulb",
    "tee-s": "Logo tee - Red / S",
    "tee-m": "Logo tee - Blue / M",
    "tee-l": "Logo tee (L)",
    "clock": "Carriage clock",
    "post": "POSTAGE",
    "old": "Easter basket",
    "fresh": "Linen apron",
    "milk": "Milk",
}
TEES = {"tee-s", "tee-m", "tee-l"}
ORDERS = [["pot", "tea"], ["pot2", "tea"], ["lamp", "bulb"], ["clock"], *([tee] for tee in TEES)]
LISTING = [name for name in NAMES if name != "rerank"]


@pytest.fixture(scope="module")
def data():
    random, rows = np.random.default_rng(0), []
    for order in range(600):
        day = order / 3
        items = [*sorted(ORDERS)[random.integers(len(ORDERS))], "post"]
        items += ["milk"] * (random.random() < 0.5) + ["old"] * (day < 90) + ["fresh"] * (day > 190)
        time = datetime(2024, 1, 1) + timedelta(day)
        rows += [(f"u{order % 250}", i, time, order) for i in items]
    rows += [("ann", item, datetime(2024, 7, 1), 1000) for item in ("lamp", "post", *TEES)]
    rows += [("ann", "clock", datetime(2024, 7, day), 1000 + day) for day in (2, 3)]
    frame = pl.DataFrame(rows, ["user", "item", "time", "basket"], orient="row")
    return lm.Dataset(frame, items={"item": [*TITLES], "title": [*TITLES.values()]})


@pytest.fixture(scope="module")
def model(data):
    return lm.ItemKNN().fit(data)


def listed(model, *users, **request):
    return model.recommend(list(users) or None, **request)["item"].to_list()


@pytest.mark.parametrize("name", LISTING)
def test_no_list_has_a_fee_two_variants_or_its_own_product(model, name):
    items = listed(model, "u3" if name == "for-you" else "ann", placement=name, item="lamp", n=20)
    assert not {"post", "lamp"} & {*items}
    assert len(TEES & {*items}) == 1 or (name == "for-you" and not TEES & {*items})
    assert len(items) == len({*items}) > 1
    assert "old" not in items[:-1]


def test_for_you_is_new_to_the_user_and_buy_again_is_not(model):
    had = {"lamp", "clock", *TEES}
    assert not had & {*listed(model, "ann", placement="for-you")}
    again = listed(model, "ann", placement="buy-again")
    assert again[0] == "clock" and {*again} < had
    assert listed(model, "nobody", placement="buy-again") == []
    assert listed(model, history=["tea"], placement="buy-again") == ["tea"]


def test_substitutes_and_complements_differ(model):
    assert listed(model, item="pot", placement="similar")[0] == "pot2"
    together = model.recommend(item="pot", placement="bought-together")
    assert together.filter(source="baskets")["item"].to_list()[0] == "tea"
    assert "milk" not in together.filter(source="baskets")["item"]


def test_a_cart_is_completed_and_never_listed(model):
    for users in ((), ["ann"]):
        items = listed(model, *users, history=["lamp", "pot", "unknown"], placement="cart")
        assert {"bulb", "tea"} < {*items[:5]} and not {"lamp", "pot"} & {*items}
    carts = pl.DataFrame({"user": ["a", "b"], "item": ["lamp", "pot"]})
    lists = model.recommend(history=carts, placement="cart", among=["tea", "bulb"], n=1)
    assert lists["user", "item"].rows() == [("a", "bulb"), ("b", "tea")]


def test_a_history_lists_itself_only_if_asked(data):
    model = lm.model("recurrent").fit(data)
    assert "clock" in listed(model, "ann")
    assert "clock" not in listed(model, history=["clock"], n=20)
    assert "clock" in listed(model, history=["clock"], n=20, repeats=True)


def test_auto_gives_for_you_by_default(data):
    model = lm.Auto(seconds=0.01, trials=0).fit(data)
    assert model.recommend(["ann"]).equals(model.recommend(["ann"], placement="for-you"))
    assert not {"post", "clock"} & {*listed(model, "ann")}
    assert "clock" in (mixed := listed(model, "ann", repeats=True)) and "post" not in mixed
    assert model.similar("pot")["item"][0] == "pot2"


def test_new_and_trending(model):
    assert listed(model, "ann", placement="new")[0] == "fresh"
    trending = listed(model, "ann", placement="trending", n=20)
    assert trending.index("fresh") < trending.index("tea") and trending[-1] == "old"
    catalogue = {"item": ["mug", "ship"], "title": ["Tea mug", "Express shipping"]}
    assert listed(model, "ann", placement="new", catalogue=catalogue)[:2] == ["mug", "fresh"]
    assert listed(model, item="mug", placement="similar", catalogue=catalogue)[0] in ("pot", "pot2")


def test_rerank_drops_nothing(model):
    given = ["post", "what", "tea", "bulb", "tea", *TEES, "pot", "pot2", "old", "milk"]
    items = listed(model, history=["lamp"], placement="rerank", among=given)
    assert sorted(items) == sorted(given)
    assert items.index("bulb") < items.index("tea") < items.index("what") < items.index("post")


def test_an_audience_has_not_had_the_item(model, data):
    users = model.audience("bulb", n=1000)["user"]
    buyers = data.to_frame().filter(item="bulb")["user"]
    assert {*users} == {*data.users.ids} - {*buyers}
    rows = {"user": [1, 1, 2, 2, 3], "item": ["tea", "pot", "cup", "mug", "tea"]}
    assert lm.ItemKNN().fit(rows).audience("pot")["user"].to_list() == [3, 2]
    assert len(model.audience("bulb", n=1000, repeats=True)) == len(data.users)


def test_a_file_keeps_what_the_placements_learned(model, tmp_path, monkeypatch):
    model.placement().prepare()
    model.save(tmp_path / "shop.model")
    monkeypatch.delattr(Complements, "learn")
    request = {"history": ["lamp"], "placement": "cart"}
    assert (
        lm.load_model(tmp_path / "shop.model")
        .recommend(**request)
        .equals(model.recommend(**request))
    )


@pytest.mark.parametrize("name", ["auto", "ease", "bias"])
def test_a_first_release_file_has_every_placement(name, request):
    model = lm.load_model(request.config.rootpath / f"tests/models/saved/format-1/{name}.model")
    for placement in LISTING:
        assert len(listed(model, "u1", placement=placement, item="i0", n=3)) == 3


def test_data_that_is_no_shops_keeps_its_lists(data):
    items = {"item": [*TITLES], "title": [*TITLES.values()]}
    model = lm.ItemKNN().fit(lm.Dataset(data.to_frame().drop("basket"), items=items))
    assert model.recommend(placement="for-you").equals(model.recommend())
    assert not model.placement().notes


def test_one_shared_user_makes_nothing_similar():
    rows = [(user, item) for user in range(4) for item in "ab"] + [(0, "rare")]
    model = lm.Popular().fit(pl.DataFrame(rows, ["user", "item"], orient="row"))
    found = model.recommend(item="a", placement="similar")
    assert found["item", "source"].rows() == [("b", "similar"), ("rare", "popular")]


def test_a_category_outweighs_a_shared_word():
    titles = ["Premium shoes", "Premium biscuits", "Trail boots"]
    items = {"item": [0, 1, 2], "title": titles, "category": ["Footwear", "Pets", "Footwear"]}
    rows = {"user": [0, 0, 0, 1, 1, 1], "item": [0, 1, 2] * 2, "quantity": [1] * 6}
    model = lm.Popular().fit(lm.Dataset(rows, items=items))
    assert listed(model, item=0, placement="similar") == [2, 1]


def test_a_view_is_no_purchase(model):
    viewed = {"item": ["milk"], "event": ["view"]}
    assert "milk" not in listed(model, "ann", placement="buy-again", history=viewed)


def test_a_pages_product_is_not_listed_even_with_repeats(model):
    assert "pot" not in listed(model, item="pot", placement="similar", repeats=True)


@pytest.mark.parametrize(("name", "own"), [("similar", "pot2"), ("bought-together", "tea")])
def test_a_history_beside_a_product_is_listed_only_on_request(model, name, own):
    request = {"item": "pot", "history": [own], "placement": name, "rules": f"pin {own} at 2"}
    assert own not in listed(model, **request)
    assert own in listed(model, **request, repeats=True)


def test_one_users_times_leave_anothers_purchases_in_a_shop_without_times():
    model = lm.Popular().fit({"user": [1, 2], "item": ["tea", "pot"], "quantity": [1, 1]})
    bare, timed = (
        list_queries(model.data, None, history)[1].histories
        for history in (["tea"], {"item": ["pot"], "time": [1_700_000_000]})
    )
    assortment = model.placement().storefront.assortment
    assert assortment.purchases(bare.concatenate([bare, timed]))[1].tolist() == [1, 1]


def test_a_parent_of_zero_is_none():
    rows = {"user": range(5), "item": range(5), "quantity": [1] * 5}
    data = lm.Dataset(rows, items={"item": range(5), "parent_id": [0, 0, 0, 9, 9]})
    assert sorted(listed(lm.Popular().fit(data), 0, placement="trending")) == [0, 1, 2, 3]


def test_fees_are_told_from_products():
    fees = ["Manual", "Bank Charges", "Next Day Carriage", "AMAZON FEE", "Shipping (UPS Ground)"]
    goods = ["Manual toothbrush", "Postage stamp album", "Coffee", "Delivery van toy", "Gift card"]
    titles = [*fees, *goods]
    rows = {"user": range(10), "item": range(10), "quantity": [1] * 10}
    model = lm.Popular().fit(lm.Dataset(rows, items={"item": range(10), "title": titles}))
    assert sorted(listed(model, 0, placement="trending")) == [5, 6, 7, 8, 9]
    assert all(fee in model.placement().notes[0] for fee in fees)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"placement": "kart"}, "cart"),
        ({"placement": "similar"}, "needs an item"),
        ({"placement": "rerank"}, "among"),
        ({"placement": "buy-again", "repeats": False}, "only repeats"),
        ({"placement": "trending", "n": 0}, "whole number"),
    ],
)
def test_a_faulty_request_names_its_cause(model, asked, cause):
    with pytest.raises(lm.LikemindError, match=cause):
        model.recommend(["ann"], **asked)


def test_bench_judges_each_placement_and_what_a_rule_costs(data, tmp_path):
    results = lm.benchmark(
        data, "item-knn", split="time", rules=["exclude item = tea"], out=tmp_path
    )
    figures = results.placements
    assert {*figures["placement"]} == {*LISTING}
    carts = dict(figures.filter(placement="cart", metric="hit@10")["rules", "value"].rows())
    assert carts[False] > carts[True] > 0
    assert {*figures.filter(placement="buy-again")["model"]} == {"item-knn", "popular"}
    page = (tmp_path / "report.html").read_text()
    assert "Glass tea pot" in page.partition('id="placements"')[2] and "fees: POSTAGE" in page
    assert lm.Results.load(tmp_path / "results.likemind").placements.equals(figures)


def test_a_manual_is_a_fee_only_where_nothing_else_names_it():
    titles = ["Manual", "Manual adjustment", "Service manual"]
    data = lm.Dataset({"user": [1], "item": [0]}, items={"item": [0, 1, 2], "title": titles})
    assert find_fees(data.items).tolist() == [True, True, False]
