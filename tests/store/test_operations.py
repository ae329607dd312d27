"""Addresses, outages, backups and the migration."""

import re
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sql

from likemind import LikemindError
from likemind.store.database import StoreUnavailable
from likemind.store.feed import Feed
from likemind.store.postgresql import PostgreSQL
from likemind.store.reading import read_snapshot
from likemind.store.schema import Event, digest
from likemind.store.store import EventStore


def views(*ids):
    return [[Event(id_, "u", "a", "view", time=10**15) for id_ in ids]]


@pytest.fixture
def format_1_url(store_url, request):
    script = (request.path.parent / "format_1.sql").read_text()
    if store_url.startswith("sqlite"):
        with closing(sqlite3.connect(store_url.removeprefix("sqlite:///"))) as old:
            old.executescript(script)
    else:
        script = script.replace("DOUBLE", "FLOAT").replace("}',0,5)", "}',false,5)")
        with pytest.importorskip("psycopg").connect(store_url) as old:
            old.execute(script.replace("position INTEGER", "position BIGINT"))
    return store_url


def test_format_1_is_migrated_whole(format_1_url):
    with EventStore(format_1_url, create=False) as store:
        assert (store.identity, store.position()) == ("e519206297cba832", 6)
        assert store.append(views("e1", "e3")) == [1]
        assert store.append([[Event("old", "gone", "a", "view", time=10**15)]]) == [0]
        snapshot = store.snapshot()
        store.append([[click := Event("c", "v", "a", "click", list_id="list-1")]])
        assert store.merge("v", "u1") == 1
        assert store.events_of("u1", 1, newest_first=True)[0][1] == click._replace(user="u1")
    assert snapshot.erased.among(["gone", "u1"]) == {"gone": 1798878753295941}
    assert digest("gone") not in snapshot.erased.times
    assert snapshot.items.rows() == [("b", '{"title": "Kite"}', False, None)]
    data = snapshot.dataset()
    assert (len(data), data.scale, data.context) == (3, (1, 5), {"device": ("phone",)})


def test_files_that_format_1_imported_do_not_double(cli, format_1_url):
    with EventStore(format_1_url) as store:  # format 1 named baskets itself, and sessions too
        old = Event("0123456789ab-0", "u", "a", "purchase", None, 1, 1714521600 * 10**6)
        store.append([[old._replace(basket="0123456789ab-0")]])
    files = (
        "user,item,rating\nu1,a,4\n",
        "order_id,user,item,quantity,date\n1001,u,a,1,2024-05-01\n",
        "session_id,user,item,date\ns1,u,a,2024-05-01\n",
    )
    for text in files:
        Path("rows.csv").write_text(text)
        assert "Imported 0 events" in cli("import", "rows.csv", "--store", format_1_url).stdout


@pytest.fixture
def crashed(cli):
    """shop.db as a crash leaves it, with events in its log, and the backup from before them."""
    with EventStore("live.db") as store:
        store.append(views("1"))
        cli("import", "sqlite:///live.db", "--store", "backup.db")
        store.append(views(*map(str, range(500))))
        for file in Path().glob("live.db*"):
            shutil.copy(file, file.name.replace("live", "shop"))


def test_a_backup_copied_beside_a_crashed_log_is_not_corrupted(cli, crashed):
    shutil.copy("backup.db", "shop.db")
    with pytest.raises(LikemindError, match="likemind restore"):
        EventStore("shop.db")
    assert Path("shop.db").read_bytes() == Path("backup.db").read_bytes()
    cli("restore", "backup.db", "--store", "shop.db")
    assert read_snapshot("shop.db").events["id"].to_list() == ["1"]


def test_restoring_keeps_the_crashed_store(cli, crashed):
    assert "Restored 1 event." in cli("restore", "backup.db", "--store", "shop.db").stdout
    assert len(read_snapshot("shop.db").events) == 1
    assert len(read_snapshot(str(next(Path().glob("shop.db-replaced-*/shop.db")))).events) == 500


def test_restoring_spares_a_store_in_use(cli, store, store_url):
    with EventStore("backup.db") as backup:
        backup.append(views("1"))
    store.append(views("2"))
    assert re.search("in use|empty", cli("restore", "backup.db", "--store", store_url).stderr)
    assert store.snapshot().events["id"].to_list() == ["2"]


@pytest.mark.parametrize("password", ["s3cret", "x@s3cret", "x/s3cret?#", "x s3cret"])
def test_no_command_prints_or_writes_a_password(cli, tmp_path, password):
    url = f"postgresql://shop:{password}@/shop?host={tmp_path}"
    keywords = f"host={tmp_path} password='{password}'"
    Path("rows.csv").write_text("user,item\nu,a\n")
    commands = [("export", url), ("export", "--store", url), ("recommend", url), ("inspect", url)]
    commands += [("serve", url, "--port", 0), ("restore", url), ("import", keywords)]
    commands += [("import", "rows.csv", "--store", s) for s in (keywords, url.replace("//", "/"))]
    for command in commands:
        result = cli(*command)
        assert result.returncode == 1, command
        assert "s3cret" not in result.stdout + result.stderr, command
    assert list(Path().iterdir()) == [Path("rows.csv")]


def test_a_password_may_hold_any_character(postgres):
    with EventStore(postgres.new_database().replace("shop@", "shop:a@b/c?%21@")) as store:
        assert store.database.engine.url.password == "a@b/c?!"


def test_several_hosts(postgres, tmp_path):
    name = sql.make_url(postgres.new_database()).database
    hosts = ",".join(f"{folder}:5432".replace("/", "%2F") for folder in (tmp_path, postgres.folder))
    with EventStore(f"postgresql://shop:s3cret@{hosts}/{name}") as store:
        assert store.append(views("1")) == [1]
        assert "s3cret" not in store.database.name


def test_no_setting_outlasts_its_transaction(postgres):
    changed = "SELECT name FROM pg_settings WHERE source = 'session'"
    with EventStore(postgres.new_database()) as store:
        store.append(views("1"))
        store.snapshot()
        with store.database.connected() as connection:
            assert connection.exec_driver_sql(changed).all() == []
        with Feed(store) as feed:
            feed.updates(["u"], 0)
            assert feed._connection.exec_driver_sql(changed).all() == []


def test_a_frozen_writer_is_noticed_and_loses_the_lock(postgres, monkeypatch):
    begin = PostgreSQL.begin_write
    with EventStore(url := postgres.new_database()) as frozen, EventStore(url) as store:
        monkeypatch.setattr(store.database, "begin_write", begin.replace("'10s'", "'50ms'"))
        with frozen.database.writing(), pytest.raises(StoreUnavailable, match="lock"):
            store.check_writable()
        monkeypatch.setattr(store.database, "begin_write", begin)
        monkeypatch.setattr(frozen.database, "begin_write", begin.replace("'15s'", "'200ms'"))
        with pytest.raises(StoreUnavailable), frozen.database.writing():
            store.check_writable()
        store.check_writable()
        assert (store.append(views("1")), store.position()) == ([1], 1)


def test_a_full_disk_fails_the_write_check_until_there_is_room(tmp_path):
    def limit(pages):
        with store.database.writer() as connection:
            connection.exec_driver_sql(f"PRAGMA max_page_count = {pages}").close()

    with EventStore(f"{tmp_path}/store.db") as store:
        limit(1)  # SQLite then answers any growth as it does a full disk
        with pytest.raises(StoreUnavailable, match="full"):
            store.append(views(*map(str, range(500))))
        with pytest.raises(StoreUnavailable, match="full"):
            store.check_writable()
        limit(10**6)
        store.check_writable()


def test_checkpoints_beside_a_writer_restart_the_log_and_lose_nothing(tmp_path):
    batches = [
        [Event(f"{n * 7919 % 10007}-{b}", f"u{n}", "a", "view") for n in range(500)]
        for b in range(40)
    ]
    with EventStore(path := f"{tmp_path}/store.db") as store, ThreadPoolExecutor(1) as writer:
        database, log = store.database, tmp_path / "store.db-wal"
        assert not database.needs_checkpoint
        store.append(batches[:10])
        assert database.needs_checkpoint
        counts = [writer.submit(store.append, [batch]) for batch in batches]
        while not counts[-1].done():
            database.checkpoint()
        assert [each.result() for each in counts] == [[0]] * 10 + [[500]] * 30
        database.checkpoint()
        assert not database.needs_checkpoint
        # As immutable, the file is read without the log.
        with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as file:
            assert file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert file.execute("SELECT count(*) FROM likemind_events").fetchall() == [(20_000,)]
        size = log.stat().st_size
        store.append([[Event("last", "u1", "a", "view")]])
        assert log.stat().st_size == size
