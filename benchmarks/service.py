"""The HTTP service under load, on loopback with one worker. It needs `wrk`.

python -m benchmarks.service [models] [soak] [--seconds N] [--prepare]
"""

import argparse
import json
import random
import shutil
import sys
import time
from http.client import HTTPConnection

import likemind as lm
from benchmarks.environments import CACHE, public_set
from benchmarks.servers import LISTS, ask_for_lists, serving
from likemind.zoo import BUILT_IN

HOME = CACHE / "service"


def show_lists(name, port, path, users, seconds):
    rate, median, p99, _ = ask_for_lists(port, path, users, seconds)
    print(f"{name:44}{rate:8,.0f} a second, median {median:6.2f} ms, p99 {p99:6.2f} ms", flush=True)


def trained(data_name, spec):
    path = HOME / f"{data_name} {spec}.model"
    if not path.exists():
        lm.model(spec).fit(lm.load(public_set(data_name))).save(path)
    return path


def prepare(jobs):
    """Models are kept between runs. Delete their folder to train them anew."""
    HOME.mkdir(parents=True, exist_ok=True)
    for name in BUILT_IN if "models" in jobs else ():
        trained("ml-100k", name)


def models(seconds):
    """Every model with its defaults, on MovieLens 100K."""
    for name in BUILT_IN:
        with serving(trained("ml-100k", name), "--no-retrain") as (port, _):
            show_lists(name, port, LISTS, 943, seconds)


def soak(_, minutes=10, requests_a_second=300):
    """Lists and events of old and ever new users, with a retrain and a swap about every minute."""
    dice = random.Random(0)

    def anyone():
        return dice.randint(1, 943 if dice.random() < 0.5 else 10**9)

    with serving(trained("ml-100k", "item-knn"), "--retrain-minutes=1") as (port, process):
        connection = HTTPConnection("127.0.0.1", port)

        def ask(method, path, body=None):
            connection.request(method, path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            assert response.status == 200
            return response.read()

        lists = 0
        for minute in range(1, minutes + 1):
            end = time.monotonic() + 60
            while (started := time.monotonic()) < end:
                for user in (anyone() for _ in range(10)):
                    ask("GET", LISTS % user)
                event = {"user": user, "item": dice.randint(1, 1682), "type": "view"}
                ask("POST", "/events", json.dumps([event]).encode())
                ask("GET", LISTS % user)
                lists += 11
                time.sleep(max(started + 12 / requests_a_second - time.monotonic(), 0))
            attempts = json.loads(ask("GET", "/status"))["retraining"]
            swaps = sum(attempt["outcome"] == "released" for attempt in attempts) - 1
            megabytes = process.memory_info().rss / 1e6
            print(
                f"Minute {minute}: {megabytes:.1f} MB after {lists:,} lists and {swaps} swaps",
                flush=True,
            )


def main():
    jobs = {job.__name__: job for job in (models, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    parser.add_argument("--seconds", type=int, default=5, help="the length of each run of wrk")
    parser.add_argument("--prepare", action="store_true", help="only install and train")
    arguments = parser.parse_args()
    if shutil.which("wrk") is None:
        sys.exit("This needs wrk: apt-get install wrk")
    prepare(arguments.jobs)
    for name in () if arguments.prepare else arguments.jobs:
        print(f"\n{jobs[name].__doc__}")
        jobs[name](arguments.seconds)


if __name__ == "__main__":
    main()
