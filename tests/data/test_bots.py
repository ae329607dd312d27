import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import likemind as lm
from likemind.data.bots import find_bots, without_bots


def shop(users=500, items=300, rows=6000):
    random = np.random.default_rng(0)
    user, item = random.integers(users, size=rows), random.integers(items, size=rows)
    return pl.DataFrame({"user": user, "item": item})


def user_with(items, user=-1):
    return pl.DataFrame({"user": np.full(len(items), user), "item": items})


@pytest.mark.parametrize("name", ["item-knn", "user-knn", "ease", "slim", "rp3beta", "popular"])
def test_a_bot_changes_nobody_s_list(name):
    bot = user_with(np.r_[0:50, 1000:6000])
    clean, raided = (lm.model(name).fit(rows) for rows in (shop(), pl.concat([shop(), bot])))
    assert len(raided.data) == len(clean.data)
    assert_frame_equal(raided.recommend(list(range(100))), clean.recommend(list(range(100))))


def test_bots_cannot_vouch_for_each_other_s_junk():
    bots = [user_with(np.arange(1000, 4000), -number) for number in range(1, 21)]
    data = lm.Dataset(pl.concat([shop(), *bots]))
    assert set(data.users.ids.gather(find_bots(data))) == set(range(-20, 0))
    assert without_bots(data).shape == data.shape


def test_a_crawler_of_a_large_catalogue_is_a_bot():
    data = lm.Dataset(pl.concat([shop(20_000, 30_000, 100_000), user_with(np.arange(30_000))]))
    assert data.users.ids.gather(find_bots(data)).to_list() == [-1]


@pytest.mark.parametrize("others", [shop(3000, 4000, 15_000), shop(rows=0)], ids=["shop", "alone"])
def test_a_heavy_buyer_of_ordinary_items_stays(others):
    data = lm.Dataset(pl.concat([others, user_with(np.arange(3500))]))
    assert without_bots(data) is data
