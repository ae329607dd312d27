import json
from itertools import count

import pytest

from likemind.service.online import experiments, log, results
from likemind.service.online.experiments import Definition, now
from likemind.service.online.log import ListLog
from likemind.service.online.rollups import DAY, HOUR
from likemind.store.database import StoreUnavailable
from likemind.store.schema import Event
from likemind.store.store import EventStore


class Shop:
    """Two workers' logs on one store."""

    def __init__(self, store):
        self.store, self.database, self.dropped, self.ids = store, store.database, [], count()
        self.logs = [ListLog(store.database, 30, 24, self.dropped.append) for _ in range(2)]
        self.write()

    def write(self):
        for each in self.logs * 2:
            each.write()

    def show(self, user, items, placement="for-you", test=("", ""), worker=0, teams=None):
        source = placement, "1", *test
        return self.logs[worker].add(user, self.store.position(), source, items, teams)

    def post(self, user, item, kind, id=None, **fields):
        event = Event(id or f"e{next(self.ids)}", user, item, kind, **{"time": now()} | fields)
        self.store.append([[event]])

    def credited(self, *names):
        self.write()
        sources = results.attribution(self.database, 400).sources
        return {each.placement: tuple(getattr(each, name) for name in names) for each in sources}

    def start(self, **settings):
        definition = Definition(variants={"a": "live", "b": "live"}, **settings)
        experiments.start(self.database, None, "t", definition)

    def variants(self, *names):
        self.write()
        [result] = results.results(self.database, "t")
        return [tuple(getattr(each, name) for name in names) for each in result.variants]


@pytest.fixture
def site(store_url):
    with EventStore(store_url) as store:
        yield Shop(store)


def test_an_event_goes_to_its_list_or_else_the_last_that_showed_the_item(site, monkeypatch):
    odd = 'é "7"\n'
    with monkeypatch.context() as patch:
        patch.setattr(log, "now", lambda: now() - 25 * HOUR)
        site.show("u", ["old"], "new")
    first = site.show("u", [7, odd], "for-you")
    site.show("u", [7, 8], "cart", worker=1)
    site.post("u", "7", "click", list_id=first)
    site.post("u", odd, "Product Clicked")
    site.post("u", "7", "cart", id="twice")
    site.post("u", "7", "cart", id="twice")
    site.post("u", "8", "click", list_id="nonsense")
    site.post("u", "old", "click")
    site.post("someone else", "7", "click", list_id=first)
    site.post("u", "later", "click")
    site.show("u", ["later"], "trending")
    site.logs[0].write()  # the other worker still holds its list
    expected = {"for-you": (2, 0), "cart": (1, 1), "new": (0, 0), "trending": (0, 0)}
    assert site.credited("clicks", "carts") == expected


def test_returns_and_deletions_take_back_what_was_counted(site):
    site.start(goal="revenue")
    site.post("u", "before", "purchase", price=99.0)
    site.show("u", ["x"], test=("t", "b"))
    site.post("u", "x", "purchase", quantity=3, price=10.0)
    site.post("u", "elsewhere", "purchase", id="wrong", price=5.0)
    site.post("u", "before", "return", price=99.0)
    site.post("u", "x", "return")
    assert site.credited("purchases", "revenue") == {"for-you": (1, 20)}
    assert site.variants("users", "purchases", "revenue") == [(0, 0, 0), (1, 2, 25)]
    site.post("u", "x", "purchase", id="rest", quantity=-5, price=10.0)
    site.store.delete_event("wrong")
    assert site.variants("purchases", "returns", "revenue")[1] == (0, 2, 0)
    site.store.delete_event("rest")
    assert site.credited("purchases", "revenue") == {"for-you": (1, 20)}


def test_a_login_keeps_one_user_and_a_deletion_covers_their_lists(site):
    site.start()
    site.show("visitor", ["x"], test=("t", "a"))
    site.write()
    site.store.merge("visitor", "customer")
    site.show("customer", ["y"], test=("t", "a"))
    site.post("customer", "x", "click")
    assert site.variants("users", "lists", "clicks")[0] == (1, 2, 1)
    assert site.credited("clicks") == {"for-you": (1,)}
    site.show("other", [1])
    site.show("customer", ["unwritten"])
    site.store.erase("customer")
    site.write()
    [row] = log.exported(site.database).to_dicts()
    assert (row["user"], json.loads(row["items"])) == ("other", ["1"])


def test_interleaving_gives_each_user_one_vote(site):
    site.start(kind="interleaving")
    for user, clicked in {"u": "xxxxy", "v": "y", "w": "ys", "z": "s"}.items():
        site.show(user, list("sxy"), test=("t", "interleaved"), teams="-01")
        for item in clicked:
            site.post(user, item, "click")
    for each in site.logs:
        each.serving = [experiments.in_service(site.database)[0].key]
    assert site.variants("users", "clicks", "preferred_by") == [(4, 4, 1 / 3), (4, 3, 2 / 3)]


def test_the_log_is_bounded_in_memory_and_in_time(site, monkeypatch):
    def down():
        raise StoreUnavailable("down")

    monkeypatch.setattr(log, "MOST_WAITING_ITEMS", 30)
    with monkeypatch.context() as patch:
        patch.setattr(log, "now", lambda: now() - 31 * DAY)
        site.show("expired", ["x"])
    with monkeypatch.context() as patch:
        patch.setattr(site.database, "writing", down)
        for user in "abcd":
            site.show(user, ["x"])
            with pytest.raises(StoreUnavailable):
                site.logs[0].write()
    assert site.credited("lists") == {"for-you": (3,)}
    assert (log.exported(site.database)["user"].to_list(), sum(site.dropped)) == (["a", "b"], 2)
