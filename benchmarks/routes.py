"""Times every route, one request at a time, on generated data of several shapes.

python -m benchmarks.routes [--shapes NAME...] [--model SPEC] [--postgres]
"""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import nullcontext
from http.client import HTTPConnection

import likemind as lm
from benchmarks.breadth import SHAPES, load_shape
from benchmarks.postgres import Cluster
from benchmarks.servers import serving
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore

REPEATS, SECONDS = 100, 0.2


def cases(data):
    """For each name, the requests of its nth run. Only the last of them is timed."""
    users, items = data.users.ids.to_list(), data.items.ids.to_list()
    busiest = users[data.history.lengths().argmax()]
    described = data.items.attributes.row(0, named=True)

    def events(user, *chosen):
        return "POST", "/events", [{"user": user, "item": each, "type": "view"} for each in chosen]

    def lists(user, query=""):
        return "GET", f"/users/{user}/recommendations?{query}", None

    def get(path):
        return lambda n: [("GET", path, None)]

    def pairs(count):
        asked = zip(users[:count], items * count, strict=False)
        return [("POST", "/predictions", [{"user": user, "item": item} for user, item in asked])]

    context = "&".join(f"context={name}={values[0]}" for name, values in data.context.items())
    return {
        "list": lambda n: [lists(users[0])],
        "list, user not held yet": lambda n: [lists(users[n])],
        "list, after an event": lambda n: [events(users[n], items[n]), lists(users[n])],
        "list, longest history": lambda n: [lists(busiest)],
        "list, longest history and an event": lambda n: [events(busiest, items[n]), lists(busiest)],
        "list, 1,000 new events": lambda n: [events(f"new{n}", *items[:250] * 4), lists(f"new{n}")],
        "list, filter": lambda n: [lists(users[0], "where=category=toys")],
        "list, ever new filter": lambda n: [lists(users[0], f"where=price%3C={n + 20}")],
        "list, context": lambda n: [lists(users[0], context)],
        "list, time": lambda n: [lists(users[0], f"time={1_760_000_000 + n}")],
        "list, details": lambda n: [lists(users[0], "details=true")],
        "list, explained": lambda n: [lists(users[0], "explain=true")],
        "list of 1,000": lambda n: [lists(users[0], "n=1000")],
        "anonymous list": lambda n: [("POST", "/recommendations", {"history": items[n : n + 5]})],
        "similar items": lambda n: [("GET", f"/items/{items[n]}/similar", None)],
        "1 rating": lambda n: pairs(1),
        "1,000 ratings": lambda n: pairs(1000),
        "post 1 event": lambda n: [events(users[n], items[n])],
        "post 100 events": lambda n: [events(users[n], *items[:100])],
        "events of the longest history": get(f"/users/{busiest}/events"),
        "profile": get(f"/users/{busiest}/profile"),
        "1,000 items": get("/items?n=1000"),
        "status": get("/status"),
        "list, after a change of stock": lambda n: [
            ("PUT", f"/items/{items[n]}", {"in_stock": False}),
            lists(users[0]),
        ],
        "list, after a new item": lambda n: [
            ("PUT", f"/items/new{n}", {"attributes": described}),
            lists(users[0]),
        ],
        "list, with new items": lambda n: [lists(users[0])],
        "list, after a change of price": lambda n: [
            ("PUT", f"/items/{items[0]}", {"attributes": described | {"price": n}}),
            lists(users[0]),
        ],
        "delete a user": lambda n: [("DELETE", f"/users/{users[-n]}", None)],
        "status, after a deletion": lambda n: [
            ("DELETE", f"/users/new{n}", None),
            ("GET", "/status", None),
        ],
    }


def milliseconds(connection, requests):
    for method, path, body in requests:
        content, started = body and json.dumps(body).encode(), time.perf_counter()
        connection.request(method, path, content, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
        assert response.status == 200, (path, answer)
    return (time.perf_counter() - started) * 1000


def time_shape(shape, spec, postgres):
    data = load_shape(shape)
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/model"
        url = postgres.new_database() if postgres else f"{folder}/store.db"
        lm.model(spec).fit(data).save(model)
        with EventStore(url) as store:
            store.add(Snapshot.of(data))
        with serving(model, "--store", url, "--no-retrain") as (port, _):
            connection = HTTPConnection("127.0.0.1", port)
            print(f"\n{shape:38}{'first':>9}{'median':>9}")
            for name, requests in cases(data).items():
                first, later = milliseconds(connection, requests(1)), []
                end = time.monotonic() + SECONDS
                while not later or (len(later) < REPEATS and time.monotonic() < end):
                    later.append(milliseconds(connection, requests(len(later) + 2)))
                print(f"{name:38}{first:9.1f}{statistics.median(later):9.2f} ms", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=SHAPES)
    parser.add_argument("--model", default="item-knn")
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    arguments = parser.parse_args()
    with Cluster() if arguments.postgres else nullcontext() as cluster:
        for each in arguments.shapes:
            time_shape(each, arguments.model, cluster)
