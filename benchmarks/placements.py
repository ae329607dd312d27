"""Times every placement over HTTP, under five rules, one request at a time on one connection.

python -m benchmarks.placements [--model SPEC] [--data DATA] [--rules N] [--requests N]

A plain list, with no placement and no rules, comes first.
The target is a 99th percentile under 5 ms. Each request has another user and other products. The
server's CPU time is given too, since it holds on a busy machine. Other data than the demo shop
needs the item attributes `category` and `range`.
"""

import argparse
import json
import random
import tempfile
from contextlib import contextmanager
from http.client import HTTPConnection

import numpy as np

import likemind as lm
from benchmarks.routes import milliseconds
from benchmarks.servers import serving
from likemind.placements import NAMES
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore

TARGET_MILLISECONDS = 5


def rules_for(data, count):
    """One of each kind, and beyond five more exclusions, boosts and dated pins."""
    items = data.items.ids.gather(data.popular_order).to_list()
    categories = data.items.attributes["category"].drop_nulls().unique().sort().to_list()
    rules = [
        f"exclude item = {items[0]}, {items[1]}",
        f'boost category = "{categories[0]}" by 2',
        f"pin {items[50]} at 3 from 2020-01-01",
        "cap 3 per category",
        "diversify range",
    ]
    more = "exclude item = {}", "boost item = {} by 2", "pin {} until 2020-01-01"
    return (rules + [more[n % 3].format(item) for n, item in enumerate(items[100:])])[:count]


def request_for(name, data, draw):
    user = draw.choice(data.users.ids)
    items = data.items.ids.gather([int(draw.choice(data.rows.item)) for _ in range(24)]).to_list()
    if name in ("cart", "rerank"):
        given = {"history": items[:3]} if name == "cart" else {"among": items}
        return "POST", "/recommendations", {"placement": name, "user": user, **given}
    if name in ("similar", "bought-together"):
        return "GET", f"/items/{items[0]}/similar?placement={name}&user={user}", None
    return "GET", f"/users/{user}/recommendations" + (f"?placement={name}" if name else ""), None


@contextmanager
def shop_service(model):
    """The model, served from a store of its own data."""
    with tempfile.TemporaryDirectory() as folder:
        model.placement().fit()
        model.save(file := f"{folder}/model")
        with EventStore(url := f"{folder}/store.db") as store:
            store.add(Snapshot.of(model.data))
        with serving(file, "--store", url, "--no-retrain") as running:
            yield running


def main(arguments):
    data, draw = lm.load(arguments.data), random.Random(0)
    model, rules = lm.model(arguments.model).fit(data), rules_for(data, arguments.rules)
    with shop_service(model) as (port, server):
        connection = HTTPConnection("127.0.0.1", port)

        def measure(label, name):
            requests = [request_for(name, data, draw) for _ in range(arguments.requests)]
            before = sum(server.cpu_times()[:2])
            times = [milliseconds(connection, [request]) for request in requests]
            cpu = (sum(server.cpu_times()[:2]) - before) * 1000 / len(times)
            median, p99 = np.percentile(times, [50, 99])
            verdict = "" if p99 < TARGET_MILLISECONDS else "  over the target"
            print(f"{label:16}{median:8.2f}{p99:8.2f}{cpu:8.2f}{verdict}", flush=True)

        print(f"{model.spec}, {len(data.items):,} items, {len(rules)} rules")
        print(json.dumps(rules[:5]), f"\n{'ms':16}{'median':>8}{'p99':>8}{'CPU':>8}")
        measure("plain, no rules", None)
        milliseconds(connection, [("PUT", "/placements/all", {"rules": rules})])
        for name in NAMES:
            measure(name, name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="auto:goal=lists,trials=0")
    parser.add_argument("--data", default="demo:rows=60k,users=3000,items=4000")
    parser.add_argument("--rules", type=int, default=5)
    parser.add_argument("--requests", type=int, default=500, help="for each placement")
    main(parser.parse_args())
