import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import likemind as lm
from likemind.pipeline.catalogue import Catalogue
from likemind.service.deployment import with_stored_items
from likemind.service.user_state import user_state
from likemind.store.feed import UserUpdate
from likemind.store.schema import Entity

SCALARS = st.sampled_from([True, 0, 2**62, -1.5, "", "7", "toys", "a red kite"])
ATTRIBUTES = st.dictionaries(
    st.sampled_from(["price", "category", "title", "age", "region", "other", "item", "*", "^.*$"]),
    st.none() | SCALARS | st.lists(SCALARS, max_size=2),
    max_size=3,
).map(json.dumps)
IDS = st.sampled_from(["sku-1", "sku-2", "new", "newer"])
CHANGES = st.builds(Entity, IDS, st.none() | ATTRIBUTES, st.none() | st.booleans())


def new_scores(catalogue, table):
    return catalogue.new_item_scores(len(table), lambda items: table[:, items])


@pytest.mark.parametrize("described", [True, False])
@given(st.lists(st.lists(CHANGES, max_size=3, unique_by=lambda each: each.id), max_size=3))
def test_any_attributes_leave_a_usable_catalogue(shop, described, writes):
    bare = pl.DataFrame({"user": "u", "item": ["sku-1", "sku-2"]})
    data = shop if described else lm.Dataset(bare)
    catalogue = Catalogue.of(data)
    for changes in writes:
        catalogue = with_stored_items(catalogue, changes)
        for change in changes:
            if change.attributes is not None:
                code = catalogue.code(change.id)
                assert catalogue.ids[code] == change.id
                assert catalogue.attributes_of(code).keys() <= json.loads(change.attributes).keys()
    assert catalogue.attributes.height in (0, len(catalogue.ids))
    scores = new_scores(catalogue, np.ones((1, len(data.items)), np.float32))
    assert np.isin(scores.round(5), (1, -np.inf)).all()
    if described:
        assert catalogue.attributes_of(5) == shop.items.attributes.row(5, named=True)


@given(ATTRIBUTES)
def test_any_attributes_of_a_user_fit_the_models_columns(shop, attributes):
    row = user_state(shop, -1, UserUpdate([], attributes)).attributes
    assert (row.columns, row.height) == (shop.users.attributes.columns, 1)


def test_a_new_items_score_is_the_weighted_mean_of_its_neighbours():
    items = pl.DataFrame(
        {"item": list("abc"), "colour": ["red", "red", "blue"], "size": list("SLL")}
    )
    data = lm.Dataset(pl.DataFrame({"user": "u", "item": list("abc")}), items=items)
    new = Entity("new", '{"colour": "red", "size": "S"}')
    scores = new_scores(
        with_stored_items(Catalogue.of(data), [new]), np.array([[4, 1, 9]], np.float32)
    )
    assert scores[0, 0] == pytest.approx((4 * 1 + 1 * 0.5) / 1.5)


@pytest.mark.parametrize("described", [True, False])
def test_workers_agree_however_the_writes_reached_them(shop, described, monkeypatch):
    monkeypatch.setattr("likemind.pipeline.catalogue.MOST_NEW_ITEMS", 2)
    data = shop if described else lm.Dataset(shop.to_frame())
    ids = ["old", "sku-1", "new", "sku-2", "newer", "sku-3", "sku-4"]
    rows = shop.items.attributes.iter_rows(named=True)
    changes = [Entity(id_, json.dumps(row)) for id_, row in zip(ids, rows, strict=False)]
    at_once = with_stored_items(Catalogue.of(data), changes)
    one_by_one = Catalogue.of(data)
    for change in changes:
        one_by_one = with_stored_items(one_by_one, [change])
    table = np.random.default_rng(0).random((1, len(data.items)), np.float32)
    assert np.array_equal(new_scores(at_once, table), new_scores(one_by_one, table))
    assert np.isfinite(new_scores(at_once, table)).tolist() == [[False, True, True]]


def test_a_posted_item_is_placed_by_its_title_or_its_embedding(serve, tmp_path):
    items = {
        "item": ["mug", "pot", "lamp"],
        "Description": ["Red tea mug", "Tea pot", "Desk lamp"],
        "embedding": [[0.9, 0.1], [0.1, 0.9], [-0.7, -0.7]],
    }
    data = lm.Dataset({"user": ["a", "a", "b"], "item": items["item"]}, items=items)
    lm.ItemKNN().fit(data).save(tmp_path / "shop.model")
    api = serve(model_file=tmp_path / "shop.model")
    for new, attributes, nearest in (
        ("light", {"title": "Floor lamp"}, "lamp"),
        ("kettle", {"embedding": [0, 1]}, "pot"),
    ):
        api.put(f"/items/{new}", json={"attributes": attributes}).raise_for_status()
        first = api.get(f"/items/{new}/similar", params={"details": True}).json()["items"][0]
        assert (first["item"], list(first["attributes"])) == (nearest, ["Description"])
