"""Business rules, against a checker that reads the catalogue's rows by itself."""

import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import likemind as lm
from likemind._core.errors import LikemindError
from likemind.pipeline.inputs import catalogue_of
from likemind.pipeline.rules import compiler
from likemind.service import paging
from likemind.service.deployment import Deployment
from likemind.service.releases import Release
from likemind.store.feed import Feed
from likemind.store.store import EventStore

NOW = datetime(2030, 6, 15, tzinfo=UTC)
DATES = {"": True, " from 2030-06-15": True, " until 2030-06-15": True}
DATES |= {" from 2030-06-16": False, " from 2020-01-01 until 2030-06-14": False}


def product(name, draw):
    return {
        "item": name,
        "category": draw.choices(["tea", "soft drinks", "pots", "cups"], [20, 3, 1, 1])[0],
        "brand": draw.choice(["Acme", "Bolt", "Cole", "Dyer", "Eton", None]),
        "price": float(draw.randrange(1, 20)),
        "tags": draw.sample(["red", "green", "blue", "sale"], draw.randrange(3)),
    }


DRAW = random.Random(0)
KNOWN = [product(f"i{n}", DRAW) for n in range(160)]
NEW = [product(f"new{n}", DRAW) for n in range(6)]
ROWS = {row["item"]: row for row in KNOWN + NEW}
SOLD_OUT = {"i1", "i5", "new0"}


@pytest.fixture(scope="module")
def shop():
    draw = random.Random(1)
    events = [
        {"user": f"u{user}", "item": f"i{int(draw.random() ** 2 * 150)}", "event": "purchase"}
        | {"basket": f"{user}-{n // 3}", "time": datetime(2030, 1, 1 + n // 3, tzinfo=UTC)}
        for user in range(60)
        for n in range(12)
    ]
    events.append(events[0] | {"item": "i2", "event": "dislike"})
    return lm.Dataset(pl.DataFrame(events), items=pl.DataFrame(KNOWN))


@pytest.fixture(scope="module")
def model(shop):
    return lm.model("item-knn:k=3").fit(shop)  # so few neighbours that fallbacks fill most lists


@pytest.fixture(scope="module")
def now(shop):
    stock = [{"item": item, "in_stock": False} for item in sorted(SOLD_OUT - {"new0"})]
    arrivals = [row | {"in_stock": row["item"] not in SOLD_OUT} for row in NEW]
    return catalogue_of(shop, pl.DataFrame(arrivals + stock))


def values(row, name):
    return row[name] if name == "tags" else [row[name]] * (row[name] is not None)


def condition(draw):
    price, ids = draw.randrange(2, 19), draw.sample(sorted(ROWS), 30)
    return draw.choice(
        [
            ('category = "soft drinks", pots', lambda r: r["category"] in ("soft drinks", "pots")),
            ("brand != Acme", lambda r: r["brand"] != "Acme"),
            ("brand=Bolt", lambda r: r["brand"] == "Bolt"),
            (f"price < {price}", lambda r: r["price"] < price),
            (
                f"price>={price} and tags = red",
                lambda r: r["price"] >= price and "red" in r["tags"],
            ),
            ("tags != sale, blue", lambda r: not {"sale", "blue"} & {*r["tags"]}),
            ("brand contains OL", lambda r: r["brand"] in ("Bolt", "Cole")),
            (f"item = {','.join(ids)}", lambda r: r["item"] in ids),
        ]
    )


def random_rules(draw):
    """Texts, the tests that every item must pass, and caps as (groups of a row, most, window)."""
    texts, filters, caps = [], [], []
    for _ in range(draw.randrange(1, 7)):
        (text, holds), name = condition(draw), draw.choice(["category", "brand", "tags"])
        most, window = draw.choice([1, 2, 3, 12]), draw.choice([None, 13, 20])
        within, dates = (
            f" in {window}" if window else "",
            draw.choices([*DATES], [6, 1, 1, 1, 1])[0],
        )
        text, passes, groups = draw.choice(
            [
                (f"only {text}", holds, None),
                (f"exclude {text}", lambda r, holds=holds: not holds(r), None),
                (f"{draw.choice(['boost', 'bury'])} {text} by {draw.choice([2, 50])}", None, None),
                (f"pin {draw.choice(sorted(ROWS))} at {draw.randrange(1, 25)}", None, None),
                (f"pin {draw.choice(['i1', 'i2', 'i3', 'new0', 'new1'])} at 4", None, None),
                (f"cap {most} per {name}{within}", None, lambda r, name=name: values(r, name)),
                (f"cap {most} {text}{within}", None, lambda r, holds=holds: [1] * holds(r)),
                (f"diversify {name}{within}", None, None),
            ]
        )
        texts.append(text + dates)
        filters += [passes] if passes and DATES[dates] else []
        caps += [(groups, most, window or 1000)] if groups and DATES[dates] else []
    return texts, filters, caps


def breaks_a_cap(items, caps):
    for groups, most, window in caps:
        for start in range(max(len(items) - window, 0) + 1):
            counts = Counter(
                g for item in items[start : start + window] for g in groups(ROWS[item])
            )
            if max(counts.values(), default=0) > most:
                return True
    return False


def check(items, filters, caps):
    assert len(set(items)) == len(items)
    assert not SOLD_OUT & {*items}
    assert all(passes(ROWS[item]) for item in items for passes in filters)
    assert not breaks_a_cap(items, caps)


PAGES = {"similar": {"item": "i3"}, "bought-together": {"item": "i3"}, "cart": {"history": ["i3"]}}


@pytest.mark.parametrize("placement", [None, "for-you", "buy-again", "trending", "new", *PAGES])
def test_no_list_breaks_a_rule_and_a_short_list_starts_a_long_one(model, now, placement):
    sources = set()
    for seed in range(25):
        texts, filters, caps = random_rules(random.Random(f"{placement} {seed}"))
        users = ["u0"] if placement == "cart" else ["u0", "u1", "nobody"]
        options = {"placement": placement, "rules": texts, "catalogue": now, "time": NOW}
        options |= PAGES.get(placement, {})
        long, short = (model.recommend(users, n, **options) for n in (70, 9))
        assert short.equals(long.filter(pl.col("rank") <= 9)), texts
        for (user,), rows in long.group_by("user"):
            items = rows["item"].to_list()
            check(items, filters, caps)
            assert user != "u0" or "i2" not in items
            assert placement not in PAGES or "i3" not in items
            assert rows["rank"].to_list() == list(range(1, len(items) + 1))
        sources |= {*long["source"]}
    assert "pinned" in sources
    assert placement is not None or sources == {"model", "popular", "attributes", "pinned"}


def test_a_list_is_short_only_if_nothing_else_fits(model, now):
    every, short = model.recommend(["u1"], 200, catalogue=now)["item"].to_list(), 0
    for seed in range(60):
        texts, filters, caps = random_rules(random.Random(seed))
        texts = [text for text in texts if not text.startswith("pin")]
        items = model.recommend(["u1"], 15, rules=texts, catalogue=now, time=NOW)["item"].to_list()
        short += len(items) < 15
        for other in {*every} - {*items} if len(items) < 15 else ():
            is_allowed = all(passes(ROWS[other]) for passes in filters)
            assert not is_allowed or breaks_a_cap([*items, other], caps), texts
    assert short > 5


@pytest.mark.parametrize("changing", [False, True], ids=["steady", "model and user change"])
def test_no_page_breaks_a_rule(shop, model, now, tmp_path, changing):
    release = Release(file="", spec="", position=0, since=0)
    with EventStore(f"{tmp_path}/store.db") as store, Feed(store) as feed:
        deployments = [Deployment(release, each, feed) for each in (model, lm.Popular().fit(shop))]
    for each in deployments:
        each.catalogue = now
    for seed in range(40):
        texts, filters, caps = random_rules(draw := random.Random(seed))
        request = paging.PageRequest(
            rules=tuple(texts), time=NOW.timestamp(), n=draw.choice([3, 7])
        )
        items, cursor = [], ""
        while cursor is not None and len(items) < 40:
            request = replace(request, shown=paging.read_cursor(cursor))
            user = f"u{draw.randrange(60) if changing else 1}"
            (ranked,) = deployments[changing and draw.randrange(2)].lists([(user, request)])
            entries, cursor = paging.page(ranked, request)
            items += [entry[3] for entry in entries]
        check(items, filters, caps)
        if not changing:
            n = len(items) + (cursor is None)
            whole = model.recommend(["u1"], n, rules=texts, catalogue=now, time=NOW)
            assert items == whole["item"].to_list(), texts


def listed(model, *rules, n=10, **options):
    return model.recommend(["u1"], n, rules=rules, **options)["item"].to_list()


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1e6, -1e12), (1, -80)])
def test_a_boost_divides_ranks_whatever_the_scores(shop, scale, shift):
    class Fixed(lm.Model):
        def score(self, queries):
            return np.tile(np.arange(160.0) * scale + shift, (len(queries), 1))

    Fixed.name = "fixed"
    model = Fixed().fit(shop)
    plain = listed(model, n=160)

    def key(item):
        boost = 4 if ROWS[item]["brand"] == "Acme" else 1
        return (plain.index(item) + 1) / boost * (3 if ROWS[item]["price"] > 12 else 1)

    ruled = listed(model, "boost brand = Acme by 4", "bury price > 12", n=12)
    assert ruled == sorted(plain, key=key)[:12] != plain[:12]


def test_diversity_multiplies_a_rank_for_each_like_item_above(model):
    plain, expected = listed(model, n=48), []
    while len(expected) < 10:
        counts = Counter(ROWS[item]["category"] for item in expected)
        rest = [item for item in plain if item not in expected]
        expected.append(
            min(
                rest, key=lambda item: (plain.index(item) + 1) * 2 ** counts[ROWS[item]["category"]]
            )
        )
    assert listed(model, "diversify category by 2") == expected != plain[:10]


def test_a_pin_takes_its_place_and_its_share_of_a_cap(model):
    plain = listed(model, n=100)
    tea = [item for item in plain if ROWS[item]["category"] == "tea"]
    assert listed(model, f"pin {plain[50]} at 3") == [*plain[:2], plain[50], *plain[2:9]]
    assert listed(model, f"pin {plain[0]} at 2")[:3] == [plain[1], plain[0], plain[2]]
    assert listed(model, f"pin {tea[9]}", "pin unknown", f"pin {tea[8]}")[:2] == [tea[9], tea[8]]
    capped = listed(model, "cap 2 category = tea", f"pin {tea[30]} at 8")
    assert [item for item in capped if item in tea] == [tea[0], tea[30]] and capped[7] == tea[30]
    assert listed(model, f"pin {tea[3]} at 9", among=tea[:4]) == tea[:4]
    own = model.recommend(["u1"], placement="buy-again")["item"][0]
    assert own not in listed(model, f"pin {own}")
    assert listed(model, f"pin {own}", repeats=True)[0] == own


def test_rules_can_look_at_the_product_or_the_cart(model):
    rules = ["only brand = this.brand", "only price > this.price if category = tea"]
    for row in KNOWN[:30]:
        similar = [ROWS[item] for item in model.similar(row["item"], rules=rules)["item"]]
        assert ({each["brand"] for each in similar} <= {row["brand"]}) == bool(row["brand"])
        if row["category"] == "tea":
            assert all(each["price"] > row["price"] for each in similar)
    assert listed(model, *rules) == listed(model)
    carts = {"user": ["a", "b", "b", "c"], "item": ["i3", "i4", "i6", "i7"]}
    lists = model.recommend(history=carts, placement="cart", rules="pin i159 if item = i4")
    assert lists.filter(item="i159")["user", "rank"].rows() == [("b", 1)]


def test_rerank_drops_nothing_and_puts_what_is_barred_last(model, now):
    given = [f"i{n}" for n in range(20, 0, -1)] + ["mystery", "i9"]
    rules = ["exclude item = i7", "pin i20 at 2", "pin i99", "boost item = i1 by 100"]
    ranked = listed(model, *rules, n=None, placement="rerank", among=given, catalogue=now)
    assert sorted(ranked) == sorted(given)
    assert (ranked[1], ranked[-1]) == ("i20", "i7")
    assert ranked.index("i1") > ranked.index("mystery")  # it is out of stock


def test_placements_add_to_the_rules_of_their_base(model, tmp_path):
    (file := tmp_path / "placements.toml").write_text(
        '[all]\nrules = ["exclude brand = Acme"]\n[trending]\nrules = ["only price < 9"]\n'
        '[gifts]\nbase = "trending"\nrules = ["cap 1 per brand"]\n'
    )
    rules = "exclude brand = Acme", "only price < 9", "cap 1 per brand", "only tags = red"
    expected = listed(model, *rules, placement="trending")
    assert listed(model, rules[3], placement="gifts", placements=file) == expected
    assert (
        listed(model, n=50, placements=file) == listed(model, rules[0], n=50) != listed(model, n=50)
    )
    with pytest.raises(LikemindError, match="Did you mean 'gifts'"):
        listed(model, placement="gift", placements=file)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("", "an action should follow"),
        ("bost price > 3", "Did you mean 'boost'"),
        ("only prize > 3", "Did you mean 'price'"),
        ("cap 2 per brnd", "Did you mean 'brand'"),
        ("only brand = this.brnd", "Did you mean 'brand'"),
        ("only price > cheap", "cannot be compared"),
        ("only brand > 3", "needs numbers"),
        ("only price == 3", "Expected `=`"),
        ("only price > 3, 4", "one value"),
        ("only category = soft drinks", "needs quotes"),
        ("only category = 'soft", "not closed"),
        ("boost price > 3 by nan", "from 1 to 1,000"),
        ("pin i1 at 0", "whole number from 1"),
        ("pin i1 by 2", "Expected `at`"),
        ("cap 3 per brand in 2", "above the cap"),
        ("pin i1 from tomorrow", "no date"),
        ("pin i1 from 2030-02-01 until 2030-01-01", "ends before it starts"),
        ({"pin": "i1"}, "A rule is a text"),
    ],
)
def test_a_faulty_rule_is_refused_with_its_cause(model, rule, cause):
    with pytest.raises(LikemindError, match=cause):
        listed(model, rule)


def test_rules_are_compiled_again_only_for_an_attribute_that_changed(model, now, monkeypatch):
    compared, matching = [], compiler.Entities.matching

    def counting(items, where):
        compared.extend(where if len(items) == len(ROWS) else ())
        return matching(items, where)

    monkeypatch.setattr(compiler.Entities, "matching", counting)
    rules = [f"bury brand = b{n}" for n in range(100)] + ["exclude price >= 100"]
    first = listed(model, *rules, catalogue=now)[0]
    assert len(compared) == 101
    assert first not in listed(model, *rules, catalogue=now.with_stock([first], [False]))
    dearer = now.with_attributes([first], pl.DataFrame({"price": [200.0]}), merge=True)
    assert first not in listed(model, *rules, catalogue=dearer)
    assert compared[101:] == ["price"]


def test_triggers_of_every_kind_follow_the_page(model):
    tests = {
        "item = i3, i4": lambda row: row["item"] in ("i3", "i4"),
        "tags = red and price > 9": lambda row: "red" in row["tags"] and row["price"] > 9,
        "brand != Acme": lambda row: row["brand"] != "Acme",
        "price < 5": lambda row: row["price"] < 5,
    }
    pins = dict(zip(("i150", "i151", "i152", "i153"), tests, strict=True))
    rules = [f"pin {item} if {test}" for item, test in pins.items()]
    for page in KNOWN[:30]:
        lists = model.recommend(item=page["item"], rules=rules)
        pinned = lists.filter(source="pinned")["item"].to_list()
        assert pinned == [item for item, test in pins.items() if tests[test](page)]


def test_a_long_list_under_rules_asks_the_model_once(model, monkeypatch):
    asked, score = [], type(model).score
    monkeypatch.setattr(type(model), "score", lambda *given: asked.append(1) or score(*given))
    assert len(listed(model, "boost brand = Acme", "diversify category", n=70)) == 70
    assert len(asked) == 1
