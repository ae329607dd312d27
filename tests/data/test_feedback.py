"""The sign of feedback, in training data and in appended events alike."""

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind.data.feedback import unknown_types
from likemind.data.interactions import Interactions

START, DAY = 1_700_000_000, 86_400
# Each story of one pair, and what is left of it: interest, seen only, rejected, or nothing.
STORIES = {
    "view": "interest",
    "impression": "nothing",
    "view_item_list view_promotion": "nothing",
    "impression click": "interest",
    "dislike": "rejected",
    "purchase thumbs_down": "rejected",
    "dislike view": "rejected",
    "dislike purchase": "interest",
    "return": "rejected",
    "view purchase refund": "rejected",
    "purchase purchase return": "interest",
    "purchase return purchase": "interest",
    "return purchase": "interest",
    "cart remove": "seen",
    "remove": "seen",
    "view cart remove": "interest",
    "cart remove cart": "interest",
    "purchase remove": "interest",
}


def outcome(histories, item=0):
    held = [item in each.row(0)[0] for each in (histories.matrix, histories.seen)]
    if item in histories.rejected.row(0)[0]:
        assert held == [False, True]
        return "rejected"
    return {(True, True): "interest", (False, True): "seen", (False, False): "nothing"}[*held]


def told(data, types=None, **columns):
    """A new user's history, after these events on the first item."""
    size = len(types or next(iter(columns.values())))
    zeros, event = np.zeros(size, np.int32), types and np.arange(size, dtype=np.int32)
    columns = {name: np.float32(values) for name, values in columns.items()}
    added = Interactions(zeros, zeros, event=event, **columns)
    return data.histories.take(np.int32([-1])).append(added, types)


def table(**columns):
    return lm.Dataset({"user": [1, 1, 2], "item": [0, 1, 1], **columns})


TRAINED_ON = {
    "bare rows": {},
    "ratings": {"rating": [5, 4, 1]},
    "views": {"event": ["view"] * 3},
    "timed events": {"event": ["view", "purchase", "cart"], "time": [START] * 3},
}


@pytest.mark.parametrize("story", STORIES)
def test_a_story_ends_the_same_in_a_file_and_sent_to_any_model(story):
    types = story.split()
    data = lm.Dataset({"user": [1] * len(types), "item": [0] * len(types), "event": types})
    assert outcome(data.histories) == STORIES[story]
    for name, columns in TRAINED_ON.items():
        assert outcome(told(table(**columns), types)) == STORIES[story], name


def test_a_removal_undoes_only_the_cart():
    data = table(**TRAINED_ON["timed events"])
    assert told(data, ["view", "cart", "remove"]).matrix.data == told(data, ["view"]).matrix.data


@pytest.mark.parametrize("name", ["bare rows", "views"])
def test_a_low_rating_rejects_on_data_without_ratings(name):
    data = table(**TRAINED_ON[name])
    found = [outcome(told(data, rating=[stars])) for stars in (1, 2, 3, 5)]
    assert found == ["rejected", "rejected", "interest", "interest"]
    assert outcome(told(data, rating=[1, 5])) == "interest"


def test_a_table_of_ratings_keeps_its_low_ones_but_never_offers_them_again():
    data = table(rating=[1, 4, 5])
    assert (data.history.indices.tolist(), data.rejected.indices.tolist()) == ([0, 1, 1], [0])


@pytest.mark.parametrize("ratings", [[1, 1, 1], [1, 2, 90], [4, 5, 5]])
def test_counts_and_good_ratings_reject_nothing(ratings):
    assert not len(table(rating=ratings).rejected.data)
    assert not len(table(rating=ratings, event=["purchase"] * 3).rejected.data)


def test_returns_are_netted_from_their_time():
    lines = [("a", 3, 0), ("b", 3, 0), ("a", -1, 1), ("b", -1, 1), ("a", -2, 2)]
    rows = [(1, item, quantity, START + day * DAY) for item, quantity, day in lines]
    data = lm.Dataset(pl.DataFrame(rows, ["user", "item", "quantity", "time"], orient="row"))
    assert [outcome(data.histories, item) for item in (0, 1)] == ["rejected", "interest"]
    assert outcome(data.take(data.rows.time < START + 2 * DAY).histories) == "interest"


def test_a_return_without_a_quantity_returns_everything():
    data = table(quantity=[12, 1, 1], basket=[1, 1, 2])
    assert outcome(told(data, ["purchase", "return"], quantity=[12, np.nan])) == "rejected"
    assert outcome(told(data, ["purchase", "return"], quantity=[12, 1])) == "interest"


def test_a_given_weight_overrules_the_kind():
    rows = {"user": [1, 1, 1], "item": [0, 1, 1], "event": ["impression", "purchase", "return"]}
    data = lm.Dataset(rows, weights={"impression": 0.1, "return": 0})
    assert data.history.data.tolist() == pytest.approx([0.1, 5])


def test_inferred_ratings_skip_exposure_and_rate_a_rejection_lowest():
    data = table(event=["impression", "dislike", "print"]).with_implicit_ratings()
    assert data.ratings.data.tolist() == [1, 3]


def test_a_type_that_the_data_lacks_keeps_its_name():
    found = told(table(**TRAINED_ON["views"]), ["refund", "Purchse"])
    assert [found.event_types[code] for code in found.rows.event] == ["return", "purchse"]
    assert unknown_types(["buy", "Purchse", "shared"], ["shared"]) == ["purchse"]


def test_a_dislike_or_a_return_reaches_models_of_ratings_as_the_lowest_rating():
    data = table(**TRAINED_ON["ratings"])
    assert told(data, ["dislike"]).ratings.data.tolist() == [1]
    assert told(data, ["rating", "return"], rating=[5, np.nan]).ratings.data.tolist() == [1]
    assert told(data, ["rating", "dislike"], rating=[2, np.nan]).ratings.data.tolist() == [2]


def test_one_view_does_not_turn_stored_counts_into_rejections():
    counts = [*[1] * 30, 2, 40, None]
    rows = {"user": range(33), "item": [1] * 33, "event": [*["rating"] * 32, "view"]}
    assert len(lm.Dataset(rows | {"rating": counts}).history.data) == 33


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("spec", ["popular", "item-knn", "user-knn", "ease", "ials"])
def test_a_rejected_item_is_not_offered_and_pulls_in_nothing(spec, repeats):
    model = lm.model(spec).fit(lm.load("demo:rows=3000").to_frame()["user", "item"])

    def offered(*events):
        history = pl.DataFrame(list(events), ["item", "event"], orient="row")
        return model.recommend(history=history, n=500, repeats=repeats)["item"].to_list()

    plain = [item for item in offered(("sku-1", "view")) if item != "sku-2"]
    assert offered(("sku-1", "view"), ("sku-2", "dislike")) == plain
    assert offered(("sku-1", "view"), ("sku-2", "purchase"), ("sku-2", "return")) == plain
    assert offered(("sku-1", "view"), ("sku-2", "impression")) == offered(("sku-1", "view"))
    assert "sku-2" not in offered(("sku-2", "dislike"))


def test_no_customer_is_offered_what_they_sent_back_in_full(real_data):
    data = lm.load(real_data / "online-retail")
    signed = pl.when(event="return").then(-pl.col("quantity")).otherwise("quantity")
    last_is_return = pl.col("event").sort_by("time", maintain_order=True).last() == "return"
    pairs = data.to_frame(aligned=True).group_by("user", "item")
    returned = pairs.agg(gone=(signed.sum() <= 0) & last_is_return).filter("gone")
    lists = lm.model("item-knn").fit(data).recommend(repeats=True)
    assert len(returned) > 1000
    assert lists.join(returned, ["user", "item"]).is_empty()


@pytest.mark.parametrize(
    ("story", "end"),
    [("return purchase", "rejected"), ("remove cart", "seen"), ("return buy buy", "interest")],
)
def test_an_undoing_follows_what_has_the_same_time(story, end):
    types = story.split()
    size = len(types)
    data = lm.Dataset(
        {"user": [1] * size, "item": [0] * size, "event": types, "time": [START] * size}
    )
    assert outcome(data.histories) == end
    assert outcome(data.histories.append(data.rows.take(slice(0)))) == end
    assert outcome(told(table(**TRAINED_ON["timed events"]), types, time=[START] * size)) == end
