"""A visitor who logs in becomes one with the customer."""

import json

import polars as pl

import likemind as lm
from likemind.store.feed import Feed
from likemind.store.schema import Entity, Event
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore

THEN = 1_700_000_000 * 10**6


def view(user, item):
    return [Event(f"{user} {item}", user, item, "view", time=THEN)]


def pairs(store):
    return store.snapshot().events.select("user", "item").rows()


def test_events_move_and_late_ones_follow(store):
    store.append([view("ann", "a"), view("v1", "b")])
    store.put("user", [Entity("v1", '{"age": 1, "city": "Oslo"}')])
    with Feed(store) as feed:
        trained = feed.position()
        assert store.merge("v1", "ann", base='{"age": 40}') == 1
        assert feed.changed_users(trained) == {"ann", "v1"}
        assert (store.merge("v1", "ann"), store.merge("v2", "ann")) == (0, 0)
        assert store.append([view("v1", "c"), view("v1", "b")]) == [1, 0]
        updates = feed.updates(["ann", "v2", "bob"], trained)
    assert pairs(store) == [("ann", "a"), ("ann", "b"), ("ann", "c")]
    assert [event.item for event in updates["ann"].events] == ["a", "b", "c"]
    assert json.loads(updates["ann"].attributes) == {"age": 40, "city": "Oslo"}
    assert [each.is_merged for each in updates.values()] == [False, True, False]
    assert store.identities("v2") == ("ann", ["v1", "v2"], 3)


def test_a_second_customer_takes_nothing_of_the_first(store):
    store.append([view("v", "a")])
    store.merge("v", "ann")
    assert [store.merge(*ids) for ids in (("v", "bob"), ("ann", "bob"), ("ann", "v"))] == [
        None,
        None,
        0,
    ]
    store.append([view("v", "b")])
    store.erase("bob")
    assert pairs(store) == [("ann", "a"), ("ann", "b")]


def test_deleting_either_id_covers_both_also_in_a_backup(store, tmp_path):
    store.append([view("v", "a"), view("w", "b"), view("ann", "c"), view("bob", "d")])
    with EventStore(f"{tmp_path}/backup.db") as backup:
        backup.add(before := store.snapshot())
        store.merge("v", "ann")
        store.merge("w", "bob")
        backup.add(merged := store.snapshot())
        assert pairs(backup) == pairs(store)
        assert backup.identities("w") == ("bob", ["w"], 2)
        assert (store.erase("ann"), store.erase("w")) == (2, 2)
        backup.add(store.snapshot())
        for each in (store, backup):
            each.add(before)
            each.add(merged)
            each.append([view("v", "late")])
            assert (pairs(each), each.snapshot().aliases) == ([], {})


def test_a_file_or_a_model_with_the_visitors_id_adds_nothing(store):
    rows = pl.DataFrame({"user": ["v", "ann"], "item": ["a", "b"], "time": [THEN // 10**6] * 2})
    store.add(older := Snapshot.of(lm.Dataset(rows)))
    store.merge("v", "ann")
    assert store.add(Snapshot.of(lm.Dataset(rows.head(1)))).events == 0
    assert store.snapshot().on_top_of(older).events["user"].to_list() == ["ann", "ann"]
