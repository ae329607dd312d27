"""What is deleted stays deleted."""

import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import likemind as lm
from likemind.store.feed import Feed
from likemind.store.reading import read_snapshot
from likemind.store.schema import Event, digest
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore

THEN, HOUR = 1_700_000_000 * 10**6, 3600 * 10**6


def view(id_, user="u", item="a", time=THEN):
    return Event(id_, user, item, "view", time=time)


def now():
    return time.time_ns() // 1000


def test_a_retry_does_not_bring_back_a_deleted_user(store):
    store.append([[view("1", "gone")]])
    store.erase("gone")
    retried_without_its_time, delayed = view("1", "gone", time=now()), view("2", "gone")
    new = view("3", "gone", time=now())
    assert store.append([[retried_without_its_time], [delayed], [new]]) == [0, 0, 1]


def test_nothing_in_the_store_is_the_plain_hash_of_a_deleted_id(store):
    store.append([[view("u7-1", "u7", "rare"), view("u7-2", "u7", "rare")]])
    store.delete_event("u7-1")
    store.erase("u7")
    with store.database.connected() as connection:
        tables = ("events", "erasures", "deletions", "state")
        rows = repr(
            [connection.exec_driver_sql(f"SELECT * FROM likemind_{t}").all() for t in tables]
        )
    assert not any(text in rows for text in ("u7", "rare", digest("u7"), digest("u7-1"), str(THEN)))
    assert list(store.snapshot().erased.among(["u6", "u7"])) == ["u7"]


def test_the_scrub_is_finished_once_a_reader_has_gone(tmp_path):
    def is_on_disk():
        return any(b"secret@example.org" in path.read_bytes() for path in tmp_path.iterdir())

    with EventStore(path := str(tmp_path / "store.db")) as store, EventStore(path) as other:
        store.append([[view("1", "secret@example.org")]])
        with closing(sqlite3.connect(path)) as reader:
            reader.executescript("BEGIN; SELECT * FROM likemind_events")
            store.erase("secret@example.org")
        other.append([[view("2")]])
        assert not is_on_disk()


def test_a_deleted_event_stays_out_of_imports_copies_and_retrains(cli, store, store_url):
    rows = "user,item,rating,time\nu,a,4,2024-05-01\nu,b,1,2024-05-02\nv,b,3,2024-05-02\n"
    Path("rows.csv").write_text(rows)
    cli("import", "rows.csv", "--store", store_url)
    cli("import", store_url, "--store", "backup.db")
    of_model = Snapshot.of(lm.load("rows.csv"))
    *_, line = cli("export", "--store", store_url, "--user", "u").stdout.splitlines()
    id_ = line.partition(",")[0]
    assert cli("delete", "--event", id_, "--store", store_url).stdout == "Deleted 1 event.\n"
    assert "no event" in cli("delete", "--event", id_, "--store", store_url).stderr

    assert store.append([[view(id_)]]) == [0]
    for source in ("rows.csv", "sqlite:///backup.db"):
        assert "Imported 0 events" in cli("import", source, "--store", store_url).stdout
    cli("import", store_url, "--store", "backup.db")
    for snapshot in (store.snapshot().on_top_of(of_model), read_snapshot("backup.db")):
        assert snapshot.events["rating"].to_list() == [4, 3]
    with EventStore("backup.db") as backup:
        assert backup.append([[view(id_)]]) == [0]
    assert cli("delete", "--user", "v", "--store", store_url).stdout == "Deleted 1 event.\n"


def test_the_feed_tells_of_a_deleted_event(store):
    store.append([[view("1"), view("2"), view("3", item="b")]])
    trained = store.position()
    store.delete_event("2")
    with Feed(store) as feed:
        assert feed.changed_users(trained) == {"u"}
        update = feed.updates(["u"], trained)["u"]
    assert [(each.item, each.time) for each in update.deleted] == [("a", THEN)]
    assert update.events == [view("1")]


def test_an_older_deletion_from_a_copy_spares_a_user_who_came_back(store, tmp_path):
    with EventStore(f"{tmp_path}/other.db") as other:
        other.erase("u")
        store.erase("u")
        store.append([[view("1", time=now())]])
        store.add(other.snapshot())
    assert store.count() == 1


def test_counts_follow_deletions_without_a_recount(store):
    store.append([[view("1"), view("2"), view("3", "v"), view("4", "v", time=THEN + HOUR)]])
    first = store.position()
    store.append([[view("5", "v")]])
    store.delete_event("1")
    second = store.position()
    store.erase("v")
    counts, hour = Counter(), THEN // HOUR
    steps = (0, first, [3, 1]), (first, second, [3, 1]), (second, store.position(), [1, 0])
    for after, until, expected in steps:
        counts.update({period: n for period, _, n in store.activity(after, until, HOUR)})
        assert [counts[hour], counts[hour + 1]] == expected
