import json
import time
from dataclasses import replace

import polars as pl
import pytest
import sqlalchemy as sql

import likemind as lm
from likemind.models.conformance import sample_tables
from likemind.store.columns import context_name
from likemind.store.reading import read_snapshot
from likemind.store.schema import Entity, Event
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore

DAY = 86_400


def shop():
    return lm.load("demo:rows=3000,users=60,items=60")


def ratings():
    return lm.Dataset(*sample_tables(), context=["companion", "weekend"], scale=(0, 10))


def numbered_pairs():
    return lm.Dataset(pl.DataFrame({"user": [1, 1, 1, 2, 10], "item": [7, 7, 8, 8, 9]}))


def weighted():
    frame = pl.DataFrame(
        {"user": ["007", "7", "NA"], "item": ["a", "a", "b"], "event": ["view", "cart", "view"]}
    )
    return lm.Dataset(frame, weights={"cart": 9}).with_implicit_ratings()


def comparable(data):
    """Baskets are numbered anew."""
    basket = data.rows.basket
    ranks = None if basket is None else pl.Series(basket).rank("dense").to_numpy()
    rows = replace(data.rows, basket=ranks)
    items = replace(data.items, listed=data.items.listed | (data.popularity > 0))
    return lm.Dataset.of(data, rows=rows, items=items).fingerprint


@pytest.mark.parametrize("make", [shop, ratings, numbered_pairs, weighted])
def test_a_dataset_comes_back_as_it_went_in(store, store_url, make):
    data = make()
    assert store.add(Snapshot.of(data)).events == len(data)
    assert store.add(Snapshot.of(data))[:2] == (0, len(data))
    loaded = lm.load(store_url)
    assert comparable(loaded) == comparable(data)
    lists = [lm.model("item-knn").fit(each).recommend() for each in (data, loaded)]
    assert lists[0].equals(lists[1])


@pytest.mark.parametrize("name", ["ml-100k", "depaulmovie", "uci-restaurant", "rees46-sample"])
def test_public_sets_come_back(real_data, tmp_path, name):
    data = lm.load(real_data / name)
    with EventStore(str(tmp_path / "store.db")) as store:
        store.add(Snapshot.of(data))
        assert comparable(store.snapshot().dataset()) == comparable(data)


def purchases(*rows):
    frame = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
    return Snapshot.of(lm.Dataset(frame.with_columns(pl.col("time") * DAY + 1_700_000_000)))


def test_overlapping_exports_add_only_what_is_new(store):
    store.add(purchases(("u", "a", 1), ("u", "b", 2)))
    later = purchases(("u", "b", 2), ("u", "b", 2), ("u", "b", 3))
    assert store.add(later)[:2] == (2, 1)


def test_an_old_export_does_not_bring_back_a_deleted_user(store):
    store.erase("gone")
    assert store.add(purchases(("gone", "a", 1), ("kept", "a", 1)))[:2] == (1, 1)


def test_posted_events_join_imported_ratings_without_times(store, store_url):
    frame = pl.DataFrame({"user": [1, 1], "item": ["a", "b"], "rating": [5, 2]})
    store.add(Snapshot.of(lm.Dataset(frame)))
    now = 1_700_000_000_000_000
    context = '{"time": "evening"}'
    store.append([[Event("1", "1", "a", "rating", 1, time=now)]])
    assert lm.load(store_url).ratings.data.tolist() == [1, 2]
    store.append([[Event("2", "guest", "a", "view", time=now, context=context)]])
    data = lm.load(store_url)
    assert sorted(data.to_frame()["event"]) == ["rating", "rating", "view"]
    assert (list(data.users.ids), data.context) == (["1", "guest"], {"context_time": ("evening",)})


def test_one_posted_rating_does_not_stretch_the_scale(store):
    frame = pl.DataFrame(
        [(n // 5, n % 7, n % 5 + 1) for n in range(500)], ["user", "item", "rating"], orient="row"
    )
    store.add(Snapshot.of(lm.Dataset(frame, scale=(1, 5))))
    store.append([[Event("1", "u", "a", "rating", 6, time=10**15)]])
    assert store.snapshot().dataset().scale == (1, 5)


def test_given_folds_last_until_other_events_join_them(store, store_url):
    frame = pl.DataFrame({"user": "u", "item": list("abc"), "rating": 5, "fold": [0, 1, 2]})
    store.add(Snapshot.of(lm.Dataset(frame)))
    assert lm.load(store_url).rows.fold.tolist() == [0, 1, 2]
    store.append([[Event("1", "u", "b", "rating", 1, time=10**15)]])
    data = lm.load(store_url)
    assert (data.rows.fold, data.ratings.data.tolist()) == (None, [5, 1, 5])
    assert "folds are not used" in data.notes[-1]


def test_every_value_survives_a_copy_exactly(store, tmp_path):
    texts = ["", "\\.", '"a",\r\nb\t\\N', "NULL", "ü😀\x01", "[1]", "a\rb", "a\n\\.\nb"]
    numbers = [0.1 + 0.2, 1 / 3, -1e-300, 1e9, 0.0, None, 4.5, 1e-7]
    events = [
        Event(f"e{text}", text, text, text, number, number, -(2**53) - 1, text or None)
        for text, number in zip(texts, numbers, strict=True)
    ]
    with EventStore(f"{tmp_path}/source.db") as source:
        source.append([events])
        store.add(source.snapshot())
    assert store.snapshot().events.drop("position").rows() == events


def test_a_failed_first_import_leaves_the_store_as_it_was(store):
    snapshot = Snapshot.of(numbered_pairs())
    with pytest.raises(lm.LikemindError):
        store.add(replace(snapshot, events=snapshot.events.with_columns(id=pl.lit("same"))))
    assert store.count() == 0
    assert len(sql.inspect(store.database.engine).get_indexes("likemind_events")) == 2


def test_invented_context_names_make_few_columns_and_are_still_exported(store):
    contexts = [json.dumps({f"name {n}": "x"}) for n in range(100)]
    store.append([[Event(each, "u", "a", "view", context=each) for each in contexts]])
    exported = store.snapshot().exported()[0]
    assert (exported.width, exported["context"].to_list()) == (4 + 32 + 1, contexts)


def test_stock_survives_an_export_and_an_import(cli, store, store_url):
    store.append([[Event("1", "u", "a", "view")]])
    store.put("item", [Entity("a", '{"price": 1}', False), Entity("b", '{"price": 2}')])
    cli("export", "--store", store_url, "--out", "events.csv", "--items", "items.csv")
    cli("import", "events.csv", "--items", "items.csv", "--store", "copy.db")
    assert read_snapshot("copy.db").items["in_stock"].to_list() == [False, True]


def test_a_model_does_not_bring_back_a_deleted_user_whose_clock_ran_ahead(store):
    store.erase("gone")
    of_model = purchases(("gone", "a", 100_000), ("kept", "a", 1))
    assert store.snapshot().on_top_of(of_model).events["user"].to_list() == ["kept"]


def test_mixed_attributes_and_odd_context_still_load(store, store_url):
    names = ["timestamp", "score", "Item", "price", "^.*$", "position", "type"]
    context = json.dumps(dict.fromkeys(names, "x"))
    store.append([[Event("1", "u", "a", "view", time=1_700_000_000 * 10**6, context=context)]])
    described = [{"size": 1, "tags": "new", "item": 3}, {"size": 2.5, "tags": ["old", 7]}]
    store.put(
        "item", [Entity(id_, json.dumps(each)) for id_, each in zip("ab", described, strict=True)]
    )
    data = lm.load(store_url)
    assert data.items.attributes.rows() == [(1, ["new"]), (2.5, ["old", "7"])]
    assert (len(data), len(data.context)) == (1, len(names))


@pytest.mark.parametrize("name", ["category", "title", "user ", "quantity ", " ", "^u.*$", "*"])
def test_no_posted_context_makes_a_store_unreadable(tmp_path, name):
    with EventStore(f"{tmp_path}/store.db") as store:
        store.add(Snapshot.of(shop()))
        store.append([[Event("1", "u", "a", "view", time=10**15, context=json.dumps({name: "x"}))]])
        data = store.snapshot().dataset()
    assert data.context == shop().context | {context_name(name): ("x",)}
    assert Snapshot.of(data).dataset().context == data.context


def test_a_stray_text_does_not_turn_prices_into_texts(store):
    store.append([[Event("1", "u", "0", "view")]])
    prices = [*range(20), "ask us"]
    store.put("item", [Entity(str(n), json.dumps({"price": p})) for n, p in enumerate(prices)])
    assert store.snapshot().dataset().items.matching({"price": {"max": 2}}).sum() == 3
    assert store.snapshot().exported()[2].filter(item="20")["price"].item() == "ask us"


def test_posted_ids_reach_the_model_unchanged(store):
    ids = ["7", "7.0", "007", " 7", "NA", "null", "'=1", "a\nb"]
    store.append([[Event(each, each, each, "view", time=10**15) for each in ids]])
    data = store.snapshot().dataset()
    assert sorted(data.users.ids) == sorted(data.items.ids) == sorted(ids)


def test_import_export_and_bench(cli, tmp_path, store_url):
    (tmp_path / "orders.csv").write_text(
        "customer,sku,event,time\n"
        + "".join(f"u{n % 23},=i{n * n % 17},purchase,{1_700_000_000 + n}\n" for n in range(300))
    )
    (tmp_path / "items.csv").write_text("sku,tags\n=i1,a|b\n")
    imported = cli("import", "orders.csv", "--items", "items.csv", "--store", store_url, "--json")
    assert json.loads(imported.stdout)["events"] == 300
    exported = cli("export", "--store", store_url, "--items", "out.csv").stdout
    assert exported.startswith("id,user,item,event,time\n")
    assert ",'=i0," in exported
    assert (tmp_path / "out.csv").read_text() == "item,tags\n'=i1,a|b\n"
    (tmp_path / "dump.csv").write_text(exported)
    assert "Imported 0 events" in cli("import", "dump.csv", "--store", store_url).stdout
    bench = cli("bench", store_url, "-m", "popular", "--split", "last", "--json")
    assert json.loads(bench.stdout)["results"][0]["model"] == "popular"


def test_one_store_copies_into_another(cli, store, store_url):
    store.add(Snapshot.of(ratings()))
    store.put("item", [Entity("i1", in_stock=False)])
    cli("import", store_url, "--store", "backup.db")
    store.erase("u1")
    store.append([[Event("late", "u2", "i1", "view", time=1_800_000_000 * 10**6)]])
    assert "Imported 1 events" in cli("import", store_url, "--store", "backup.db").stdout
    original, copy = store.snapshot(), read_snapshot("backup.db")
    assert copy.events.drop("position").equals(original.events.drop("position"))
    assert copy.items.sort("id").equals(original.items.sort("id"))
    assert copy.users.sort("id").equals(original.users.sort("id"))
    assert (copy.erased, copy.options) == (original.erased, original.options)
    store.append([[Event("back", "u1", "i1", "view", time=time.time_ns() // 1000)]])
    assert "Imported 1 events" in cli("import", store_url, "--store", "backup.db").stdout
    store.erase("u1")
    cli("import", store_url, "--store", "backup.db")
    assert "u1" not in read_snapshot("backup.db").events["user"]


def test_reading_creates_no_store(cli, tmp_path):
    assert "There is no store" in cli("export", "--store", "typo.db").stderr
    assert cli("import", "missing.csv", "--store", "new.db").returncode == 1
    assert list(tmp_path.iterdir()) == []
