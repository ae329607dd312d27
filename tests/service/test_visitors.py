"""Logins, and what a page can do with a user token."""

import time

import jwt
import polars as pl
import pytest

import likemind as lm
from likemind import LikemindError
from likemind.service.config import Config
from likemind.service.tokens import issue, user_of
from tests.service.helpers import listed, ok, post

KEY = "a-signing-key-that-is-only-for-tests"


def own(api, user):
    return {"Authorization": f"Bearer {ok(api.post(f'/users/{user}/token'))['token']}"}


def test_a_login_takes_effect_at_once_on_every_worker(serve, shop, model_file, store_url):
    one = serve(shop, model_file=model_file, store=store_url)
    other = serve(model_file=model_file, store=store_url)

    def count(user):
        return ok(other.get(f"/users/{user}/profile"))["interactions"]

    # The model was trained on u1, as on any visitor who stayed for a while.
    stranger, theirs, counts = listed(other, "ann"), listed(other, "u1"), (count("u1"), count("u2"))
    assert ok(one.post("/users/ann/merge", json={"visitor": "u1"}))["events"] == counts[0]
    assert listed(other, "ann") == theirs != stranger == listed(other, "u1")
    assert ok(one.post("/users/bob/merge", json={"visitor": "u1"})) == {
        "merged": False,
        "events": 0,
    }
    assert listed(other, "bob") == stranger
    post(one, "v", "sku-1")
    ok(one.post("/users/u2/merge", json={"visitor": "v"}))
    post(one, "v", "sku-2")
    assert count("u2") == counts[1] + 2
    ok(one.delete("/users/ann"))
    assert listed(other, "ann") == listed(other, "u1") == stranger
    assert one.post("/users/ann/merge", json={"visitor": "ann"}).status_code == 422


def test_a_page_reaches_only_its_user_and_shadows_no_event(api):
    ann, event = own(api, "ann"), {"id": "order-1", "item": "sku-1", "type": "view"}
    for headers, accepted in ((ann, 1), (ann, 0), (own(api, "bob"), 1)):
        assert ok(api.post("/me/events", json=[event], headers=headers))["accepted"] == accepted
    assert post(api, "ann", "sku-1", id="order-1")["accepted"] == 1
    refused = [{"user": "bob"}, {"basket": "1"}, {"price": 9}, {"time": 0}, {"value": 1e6}]
    refused += [{"type": name} for name in ("purchase", "Order Completed", "refund", "own-type")]
    refused += [{"value": -1}, {"type": "rating", "value": 50}]
    for fields in refused:
        assert api.post("/me/events", json=[event | fields], headers=ann).status_code == 422
    invented = ok(api.post("/me/events", json=[{"item": "spam", "type": "view"}], headers=ann))
    assert invented == {"accepted": 0, "duplicates": 0, "unknown_items": ["spam"]}
    items = ok(api.post("/me/recommendations", json={}, headers=ann))["items"]
    assert [each["item"] for each in items] == listed(api, "ann") != listed(api, "nobody")
    for fields in ({"user": "u1"}, {"explain": True}, {"rules": []}, {"where": {"price": [[]]}}):
        assert api.post("/me/recommendations", json=fields, headers=ann).status_code == 422


def test_a_page_cannot_stretch_a_scale_that_nobody_declared(serve):
    rows = pl.DataFrame({"user": ["u", "v", "v"], "item": ["a", "a", "b"], "rating": [1, 3, 5]})
    api = serve(lm.Dataset(rows), spec="popular")
    for value, status in ((4, 200), (6, 422), (-1, 422)):
        event = {"item": "a", "type": "rating", "value": value}
        assert api.post("/me/events", json=[event], headers=own(api, "w")).status_code == status


@pytest.mark.parametrize(
    ("claims", "key", "algorithm", "cause"),
    [
        ({"exp": 60}, KEY, "HS256", "sub"),
        ({"sub": "u"}, KEY, "HS256", "exp"),
        ({"sub": "u", "exp": -60}, KEY, "HS256", "expired"),
        ({"sub": "u", "exp": 10**12}, KEY, "HS256", "at most a day"),
        ({"sub": ["u"], "exp": 60}, KEY, "HS256", "user's id"),
        ({"sub": "u", "exp": 60}, KEY[::-1], "HS256", "Signature"),
        ({"sub": "u", "exp": 60}, None, "none", "alg"),
    ],
)
def test_a_faulty_token_is_refused_with_its_cause(claims, key, algorithm, cause):
    claims = claims | ({"exp": time.time() + claims["exp"]} if "exp" in claims else {})
    with pytest.raises(LikemindError, match=cause):
        user_of(jwt.encode(claims, key, algorithm), KEY)


def test_any_back_end_can_sign_and_machines_agree_on_the_key():
    assert user_of(jwt.encode({"sub": 7, "exp": time.time() + 60}, KEY), KEY) == "7"
    one, same, other = (Config("s.db", admin_token=each).key for each in (KEY, KEY, KEY[::-1]))
    assert user_of(issue("u", one, 60), same) == "u"
    assert len({one, other, KEY, Config("s.db").key, Config("s.db").key}) == 5
