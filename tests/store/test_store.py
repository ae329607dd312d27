from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sql
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from likemind import LikemindError
from likemind.store import feed, schema
from likemind.store.database import StoreUnavailable
from likemind.store.feed import Feed
from likemind.store.schema import Entity, Event
from likemind.store.store import EventStore


def view(id_, user="u", item="a"):
    return Event(id_, user, item, "view", time=1_700_000_000_000_000)


def ids_in(store):
    return store.snapshot().events["id"].to_list()


def test_an_id_is_stored_once(store):
    assert store.append([[view("1"), view("2"), view("1")], [view("2"), view("3")]]) == [2, 1]
    assert store.append([[view("3", item="other")]]) == [0]
    assert ids_in(store) == ["1", "2", "3"]
    assert set(store.snapshot().events["item"]) == {"a"}


def test_a_failed_batch_leaves_nothing(store):
    with pytest.raises(StoreUnavailable):
        store.append([[view("1"), view("2", item=None)]])
    assert (ids_in(store), store.position()) == ([], 0)
    assert store.append([[view("1")]]) == [1]


def test_concurrent_writers_of_the_same_events(store_url):
    def write(writer):
        with EventStore(store_url) as own:  # they also race to create the store
            return sum(own.append([[view(f"{n}"), view(f"{n}-{writer}")]])[0] for n in range(15))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(write, range(4))) == 75
    with EventStore(store_url) as store:
        assert store.snapshot().events["position"].to_list() == list(range(1, 76))


def test_text_stays_text(store):
    texts = ["'; DROP TABLE likemind_events; --", '%s :x ? "q" \\N\t\n', "007", "7", "ü😀", "null"]
    store.append([[view(text, text, text) for text in texts]])
    assert store.append([[view(text) for text in texts]]) == [0]
    with Feed(store) as followed:
        updates = followed.updates(texts, 0)
    for text in texts:
        assert [event for _, event in store.events_of(text, 9)] == [view(text, text, text)]
        assert updates[text].events == [view(text, text, text)]


def test_a_write_changes_only_the_fields_that_it_has(store):
    store.put("item", [Entity("a", '{"price": 1}'), Entity("a", in_stock=False)])
    store.put("item", [Entity("a", '{"price": 2}')])
    store.put("user", [Entity("a", '{"age": 30}')])
    assert store.snapshot().items.rows() == [("a", '{"price": 2}', False, None)]
    assert store.attributes_of("user", "a") == {"age": 30}


def test_erasing_removes_one_user_and_no_other(store):
    store.append([[view("1", "gone"), view("2", "kept"), view("3", "gone")]])
    store.put("user", [Entity("gone", "{}"), Entity("kept", "{}")])
    store.put("item", [Entity("gone", "{}")])
    assert store.erase("gone") == 2
    left = store.snapshot()
    assert (ids_in(store), list(left.users["id"]), len(left.items)) == (["2"], ["kept"], 1)
    assert list(left.erased.among(["gone", "kept"])) == ["gone"]


def test_an_erased_user_is_not_left_in_the_files(tmp_path):
    with EventStore(str(tmp_path / "store.db")) as store:
        store.append([[view("1", "secret@example.org"), view("2", "kept@example.org")]])
        store.erase("secret@example.org")
        content = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"kept@example.org" in content
    assert b"secret@example.org" not in content


def test_the_feed_tells_what_changed(store, monkeypatch):
    monkeypatch.setattr(feed, "MOST_EVENTS_PER_USER", 2)
    store.append([[view("old", "early")]])
    before = store.position()
    store.append([[view("1"), view("2"), view("3"), view("4", "v")]])
    store.put("user", [Entity("w", '{"age": 3}')])
    store.put("item", [Entity("a", in_stock=False)])
    store.erase("x")
    with Feed(store) as followed:
        assert followed.changed_users(before) == {"u", "v", "w"}
        assert followed.changed_items(before) == [Entity("a", None, False)]
        assert list(followed.erased(before).among("uvwx")) == ["x"]
        assert not followed.erased(followed.position())
        updates = followed.updates(["u", "v", "w", "early"], before)
    assert [[event.id for event in each.events] for each in updates.values()] == [
        ["2", "3"],
        ["4"],
        [],
        [],
    ]
    assert updates["w"].attributes == '{"age": 3}'


def test_following_one_write_reads_few_rows_however_many_there_are(tmp_path):
    steps = []
    with EventStore(str(tmp_path / "store.db")) as store, Feed(store) as followed:
        store.append([[view(f"{n}", f"{n}") for n in range(2000)]])
        for kind in ("user", "item"):
            store.put(kind, [Entity(f"{n}", "{}") for n in range(2000)])
        before = followed.position()
        store.append([[view("new", "7")]])
        sqlite = followed._connection.connection.driver_connection
        sqlite.set_progress_handler(lambda: steps.append(1), 1)
        assert followed.changed_users(before) == {"7"}
        assert followed.changed_items(before) == []
        assert len(followed.updates(["7"], 0)["7"].events) == 2
    assert 0 < len(steps) < 1000


def test_the_migrations_build_the_schema(store):
    with store.database.connected() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": schema.VERSION_TABLE}
        )
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == str(schema.FORMAT)


def test_a_newer_format_is_refused(store, store_url):
    with store.database.writing() as connection:
        connection.execute(sql.text(f"UPDATE {schema.VERSION_TABLE} SET version_num = '99'"))
    with pytest.raises(LikemindError, match=r"format 99.*Upgrade"):
        EventStore(store_url)


def test_an_import_that_is_killed_leaves_the_store_as_it_was(tmp_path, python):
    with EventStore(path := str(tmp_path / "store.db")) as store:
        store.append([[view("1")]])
    script = """
import os, likemind
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore, Write
Write.finish = lambda _: os._exit(9)
store = EventStore("store.db")
with store.database.connected() as connection:
    connection.exec_driver_sql("PRAGMA cache_size = 10")  # so that pages reach the file
store.add(Snapshot.of(likemind.load("demo:rows=3000,users=60,items=60")))
"""
    assert python("-c", script).returncode == 9
    assert (tmp_path / "store.db-journal").stat().st_size
    with EventStore(path) as store, store.database.connected() as connection:
        assert ids_in(store) == ["1"]
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_commits_are_synced(tmp_path):
    with EventStore(str(tmp_path / "s.db")) as store, store.database.connected() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2


def test_postgres_syncs_even_where_its_default_is_not_to(postgres):
    url = postgres.new_database() + "&options=-c%20synchronous_commit%3Doff"
    with EventStore(url) as store:
        with store.database.writing() as connection:
            assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"
        store.append([[view("1")]])
        with postgres.crashed(), pytest.raises(StoreUnavailable):
            store.append([[view("2")]])
        assert ids_in(store) == ["1"]


@pytest.mark.parametrize(
    "url", ["mysql://u:secret@/shop", "sqlite://", "sqlite:///:memory:", "://"]
)
def test_other_urls_are_refused(url):
    with pytest.raises(LikemindError, match="sqlite:///FILE") as raised:
        EventStore(url)
    assert "secret" not in str(raised.value)


def test_a_failure_does_not_show_the_password(tmp_path):
    pytest.importorskip("psycopg")
    with pytest.raises(StoreUnavailable) as raised:
        EventStore(f"postgresql://shop:secret@/shop?host={tmp_path}")
    assert "secret" not in str(raised.value)


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (path := tmp_path / "orders.csv").write_text("user,item\n" * 200)
    with pytest.raises(LikemindError, match="not a database"):
        EventStore(str(path))
    assert path.read_text() == "user,item\n" * 200
