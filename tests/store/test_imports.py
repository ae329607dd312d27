"""An import never destroys or doubles."""

import json
from pathlib import Path

import polars as pl
import pytest

import likemind as lm
from likemind.store.feed import Feed
from likemind.store.reading import read_snapshot
from likemind.store.schema import Entity, Event
from likemind.store.snapshot import Snapshot

NOW = 1_700_000_000_123_456
ORDERS = "order_id,customer,sku,quantity,date\n"


@pytest.fixture
def imported(cli, store_url):
    """Import a CSV text, and count the events that were new."""

    def run(text, *options, store=store_url):
        Path("rows.csv").write_text(text)
        result = cli("import", "rows.csv", "--store", store, "--json", *options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["events"]

    return run


def test_order_lines_never_overwrite_a_table(imported, store, store_url):
    Path("items.csv").write_text("sku,title,category,colour\na,Kite,toys,red\n")
    imported(ORDERS + "1,u,a,1,2024-05-01\n", "--items", "items.csv")
    lines = "customer,sku,date,Description,category\nu,a,{0},KITE XL,sale\nv,b,{0},{1},games\n"
    imported(lines.format("2024-05-02", "BALL"))
    imported(lines.format("2024-05-03", "RED BALL"))
    table = {"title": "Kite", "category": "toys", "colour": "red"}
    assert store.attributes_of("item", "a") == table | {"Description": "KITE XL"}
    assert store.attributes_of("item", "b")["Description"] == "RED BALL"
    assert lm.load(store_url).items.titles[0] == "Kite"

    Path("items.csv").write_text("sku,category\nb,outdoors\n")
    imported(ORDERS + "1,u,a,1,2024-05-01\n", "--items", "items.csv")
    imported(lines.format("2024-05-04", "RED BALL"))
    assert store.attributes_of("item", "b") == {"Description": "RED BALL", "category": "outdoors"}


def test_order_lines_never_overwrite_a_models_table(imported, store):
    table = pl.DataFrame({"item": ["a"], "title": ["Kite"], "category": ["toys"]})
    trained = lm.Dataset(pl.DataFrame({"user": ["u"], "item": ["a"]}), items=table)
    imported("customer,sku,date,category\nu,a,2024-05-01,sale\n")
    with Feed(store) as feed:
        live = feed.changed_items(0, trained.items)[0].attributes
    retrained = store.snapshot().on_top_of(Snapshot.of(trained)).items["attributes"].item()
    assert json.loads(live) == json.loads(retrained) == {"title": "Kite", "category": "toys"}


def test_another_order_is_no_duplicate(imported, store):
    first, second = "1001,u,a,1,2024-05-01\n", "1003,u,a,1,2024-05-01\n"
    assert [imported(ORDERS + rows) for rows in (first, second, second + first)] == [1, 1, 0]
    assert store.snapshot().events["basket"].to_list() == ["1001", "1003"]
    assert imported("customer,sku,quantity,date\n" + "u,a,1,2024-05-01\n" * 3) == 1


def test_rows_without_times_are_recognised(imported, store):
    rows = "user,item\n" + "".join(f"u{n % 30},i{n % 20}\n" for n in range(1000))
    assert (imported(rows), imported(rows + "u0,i0\n"), store.count()) == (1000, 1, 1001)


def test_without_times_another_context_is_another_event(imported):
    for company, new in (("alone", 1), ("family", 1), ("alone", 0)):
        rows = f"user,item,rating,company\nu,a,4,{company}\nv,{company},3,alone\n"
        assert imported(rows, "--context", "company") == 2 * new


def test_an_export_adds_nothing_to_a_copy_of_its_store(cli, imported, store, store_url):
    imported("user,item\nu,a\nu,a\nv,b\n")
    imported(ORDERS + "1001,u,a,2,2024-05-01\n")
    posted = [
        ("PageView", None, None),
        ("Buy", None, 3),
        ("purchase", None, -1),
        ("rated", 4, None),
    ]
    posted += [(kind, None, None) for kind in ("return", "dislike", "impression", "purchse")]
    store.append([[Event(each[0], "w", "a", *each, NOW + n) for n, each in enumerate(posted)]])
    cli("import", store_url, "--store", "copy.db")
    exported = cli("export", "--store", store_url).stdout
    assert imported(exported, store="copy.db") == 0
    imported(exported, store="new.db")
    types = read_snapshot("new.db").events["type"].to_list()
    assert types[-5:-1] == ["return", "dislike", "impression", "purchse"]


def test_order_sessions_and_prices_reach_the_dataset(imported, store, store_url):
    rows = "".join(f"u,{item},view,s{n // 2},{n}.1,2024-05-01\n" for n, item in enumerate("cab"))
    imported("user,item,event,session_id,price,time\n" + rows)
    time = store.snapshot().events["time"][0]
    store.append([[Event("0", "u", "0", "view", time=time, session="s1", price=9.5)]])
    assert store.snapshot().events["price"].to_list() == [0.1, 1.1, 2.1, 9.5]
    data = lm.load(store_url)
    rows = data.rows.take(data.rows.arrival_order())
    assert data.items.ids.gather(rows.item).to_list() == ["c", "a", "b", "0"]
    assert (rows.session.tolist(), rows.price[-1]) == ([0, 0, 1, 1], 9.5)


def test_a_patch_merges_by_name(store):
    store.put("item", [Entity("a", '{"price": 1, "size": 2, "colour": "red"}', False)])
    base = dict.fromkeys("ab", '{"title": "Kite"}')
    store.patch("item", [Entity(id_, '{"price": 3, "size": null}') for id_ in "ab"], base)
    assert store.attributes_of("item", "a") == {"price": 3, "colour": "red"}
    assert store.attributes_of("item", "b") == {"title": "Kite", "price": 3}
    assert store.snapshot().items["in_stock"].to_list() == [False, None]
    store.erase("gone")
    store.patch("user", [Entity("gone", '{"age": 3}')], {"gone": '{"name": "N"}'})
    assert store.attributes_of("user", "gone") == {"age": 3}
