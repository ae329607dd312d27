"""Lists lean to what a user liked."""

import numpy as np
import polars as pl
import pytest

import likemind as lm

NAMES = ["item-knn", "user-knn", "ials", "ease", "slim", "rp3beta", "bpr"]


def ratings(values=(1, 2, 3, 4, 4, 5, 5, 5)):
    """Each user keeps to the items of one remainder modulo 4."""
    random = np.random.default_rng(0)
    user = random.integers(400, size=4000)
    item = random.integers(20, size=4000) * 4 + user % 4
    frame = pl.DataFrame({"user": user, "item": item, "rating": random.choice(values, 4000)})
    return frame.unique(["user", "item"], keep="first", maintain_order=True)


@pytest.mark.parametrize("name", [*NAMES, "auto:trials=0"])
def test_a_list_leans_to_what_was_liked(name):
    model = lm.model(name).fit(ratings())
    for liked, disliked in ((1, 2), (2, 1)):
        worst, poor = (model.recommend(history={liked: 5, disliked: low}) for low in (1, 2))
        assert (worst["item"] % 4 == liked).all()
        assert (poor["item"] % 4 == liked).mean() > 0.5


@pytest.mark.parametrize("name", NAMES)
def test_a_known_user_gets_the_list_of_their_ratings(name):
    frame = ratings()
    model = lm.model(name).fit(frame)
    known, new = model.recommend([7]), model.recommend(history=frame.filter(user=7).drop("user"))
    # To user-knn, a new user has one more neighbour: the known one.
    assert len(set(known["item"][:3]) & set(new["item"][:4])) == 3


def test_four_stars_still_count_in_data_that_kept_only_four_and_five():
    model = lm.ItemKNN().fit(ratings((4, 5)))
    four, five = (model.recommend(history={1: stars})["score"].to_numpy() for stars in (4, 5))
    assert four == pytest.approx(0.75 * five)


def test_play_counts_are_not_read_as_dislikes():
    frame = ratings((1, 1, 1, 2, 2, 3, 5, 9, 20, 60))
    plain = lm.EASE().fit(frame.drop("rating")).recommend()
    assert lm.EASE().fit(frame).recommend().equals(plain)


def test_in_a_log_only_the_rated_items_are_weighed():
    log = ratings().with_columns(event=pl.lit("rating"))
    views = log.with_columns(pl.col("item") + 100, rating=None, event=pl.lit("view"))
    model = lm.ItemKNN().fit(pl.concat([log, views], how="vertical_relaxed"))

    def parts(stars):
        history = pl.DataFrame({"item": [1, 105], "rating": [stars, None]})
        history = history.with_columns(event=pl.Series(["rating", "view"]))
        explanation = model.explain(None, 9, history=history)
        return {part.reason.split()[0]: part.contribution for part in explanation.parts}

    assert parts(3) == pytest.approx({"1": parts(5)["1"] / 2, "105": parts(5)["105"]})


def test_demographic_does_not_offer_what_similar_users_disliked():
    rows = [(user, "bad", 1) for user in range(9)] + [(user, "good", 5) for user in range(3)]
    users = pl.DataFrame({"user": range(12), "region": ["north"] * 10 + ["south"] * 2})
    data = lm.Dataset(pl.DataFrame(rows, ["user", "item", "rating"], orient="row"), users=users)
    lists = lm.Demographic().fit(data).recommend(attributes={"region": "north"}, n=1)
    assert lists.select("item", "source").row(0) == ("good", "model")
