"""The HTTP service under load, on loopback with one worker. It needs `wrk`.

python -m benchmarks.service [lists] [models] [ingest] [soak] [--seconds N] [--prepare]
"""

import argparse
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection

import psutil

import likemind as lm
from benchmarks.environments import CACHE, public_set, python_of
from benchmarks.postgres import Cluster, find_binaries
from likemind.models.registry import BUILT_IN
from likemind.store.store import EventStore

HOME = CACHE / "service"
RIVALS = ("mf:factors=64", "ials:factors=64", "bpr:factors=64,iterations=10")
LISTS = "/users/%d/recommendations?n=10"

ASK = """
function request() return wrk.format("GET", string.format("PATH", math.random(USERS))) end
"""
# Random ids, as UUIDs would be, make the index work hardest.
POST = """
math.randomseed(SEED)
local event = '{"id":"%08x%08x%08x%08x","user":"%d","item":"%d","type":"view"}'
local function word() return math.random(0x7fffffff) end
function request()
  local batch = {}
  for i = 1, 100 do
    batch[i] = event:format(word(), word(), word(), word(), math.random(100000), math.random(3706))
  end
  local body = "[" .. table.concat(batch, ",") .. "]"
  return wrk.format("POST", "/events", {["Content-Type"] = "application/json"}, body)
end
"""
SUMMARY = """
function done(run, latency)
  local e = run.errors
  print(string.format("%d %d %d %d %d", run.requests, run.duration, latency:percentile(50),
    latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout))
end
"""
TRAIN_CORNAC = """
import sys, cornac, pandas
rows = pandas.read_parquet(sys.argv[1]).astype({"user": str, "item": str})
train = cornac.data.Dataset.from_uir(list(rows.itertuples(index=False)))
cornac.models.MF(k=64, seed=0).fit(train).save(sys.argv[2], save_trainset=True)
"""


def wrk(port, script, seconds, connections=16):
    """Requests a second, the median and p99 in milliseconds, and the number of requests."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        file.write(script + SUMMARY)
        file.flush()
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"-s{file.name}"]
        output = subprocess.check_output(["wrk", *options, f"http://127.0.0.1:{port}"], text=True)
    requests, microseconds, median, p99, failures = map(int, output.splitlines()[-1].split())
    if failures:
        raise RuntimeError(f"Requests failed:\n{output}")
    return requests / microseconds * 1e6, median / 1000, p99 / 1000, requests


def show_lists(name, port, path, users, seconds, connections=16):
    script = ASK.replace("PATH", path).replace("USERS", str(users))
    wrk(port, script, 1)
    rate, median, p99, _ = wrk(port, script, seconds, connections)
    print(f"{name:44}{rate:8,.0f} a second, median {median:6.2f} ms, p99 {p99:6.2f} ms", flush=True)
    return rate


@contextmanager
def running(command, **environment):
    """A server on a free port, which stands for PORT in `command`, in a temporary folder."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        process = psutil.Popen(
            [str(part).replace("PORT", str(port)) for part in command],
            cwd=folder,
            env=os.environ | {"LIKEMIND_QUIET": "1"} | environment,
            stdout=subprocess.DEVNULL,
        )
        try:
            while process.poll() is None:
                with suppress(ConnectionError):
                    (connection := HTTPConnection("127.0.0.1", port)).request("GET", "/health")
                    connection.getresponse()
                    connection.close()
                    break
                time.sleep(0.05)
            yield port, process
        finally:
            process.terminate()
            process.wait()


def serving(*arguments):
    return running([sys.executable, "-m", "likemind", "serve", *arguments, "--port", "PORT"])


def trained(data_name, spec):
    path = HOME / f"{data_name} {spec}.model"
    if not path.exists():
        lm.model(spec).fit(lm.load(public_set(data_name))).save(path)
    return path


def cornac_server(*options):
    python = python_of("cornac", "gunicorn", "flask")
    if not (HOME / "MF").exists():
        ratings = lm.load(public_set("ml-1m")).to_frame().select("user", "item", "rating")
        ratings.write_parquet(HOME / "ml-1m.parquet")
        subprocess.run([python, "-c", TRAIN_CORNAC, HOME / "ml-1m.parquet", HOME], check=True)
    return running(
        [
            python,
            "-m",
            "gunicorn",
            "-b",
            "127.0.0.1:PORT",
            "--log-level=error",
            *options,
            "cornac.serving.app:app",
        ],
        MODEL_PATH=str(HOME / "MF"),
        MODEL_CLASS="cornac.models.MF",
    )


def prepare(jobs):
    """Models are kept between runs. Delete their folder to train them anew."""
    HOME.mkdir(parents=True, exist_ok=True)
    if "lists" in jobs:
        cornac_server()
        for spec in RIVALS:
            trained("ml-1m", spec)
    for name in BUILT_IN if "models" in jobs else ():
        trained("ml-100k", name)


def lists(seconds):
    """Top-10 on MovieLens 1M with 64 factors, without the user's own items."""
    path, peer = "/recommend?uid=%d&k=10&remove_seen=true", 0
    for worker in ("sync", "gthread"):
        with cornac_server("--worker-class", worker) as (port, _):
            peer = max(peer, show_lists(f"Cornac MF, gunicorn {worker}", port, path, 6040, seconds))
    for spec in RIVALS:
        with serving(trained("ml-1m", spec), "--no-retrain") as (port, _):
            print(f"{show_lists(spec, port, LISTS, 6040, seconds) / peer:51.1f}x Cornac")
            show_lists("  with one connection", port, LISTS, 6040, 1, connections=1)


def models(seconds):
    """Every model with its defaults, on MovieLens 100K."""
    for name in BUILT_IN:
        with serving(trained("ml-100k", name), "--no-retrain") as (port, _):
            show_lists(name, port, LISTS, 943, seconds)


def ingest(seconds):
    """Batches of 100 events, each acknowledged after its commit."""
    with ExitStack() as stack:
        stores = {"SQLite": f"{stack.enter_context(tempfile.TemporaryDirectory())}/store.db"}
        if find_binaries():
            stores["PostgreSQL"] = stack.enter_context(Cluster()).new_database()
        for name, url in stores.items():
            with serving("--store", url, "--no-retrain") as (port, _), EventStore(url) as store:
                for connections in (1, 16):
                    before = store.count()
                    script = POST.replace("SEED", str(connections))
                    rate, _, p99, batches = wrk(port, script, seconds, connections)
                    assert store.count() - before >= batches * 100
                    print(
                        f"{name}, {connections} connections: {rate * 100:,.0f} events a second, "
                        f"p99 {p99:.1f} ms, {store.count():,} stored"
                    )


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
    jobs = {job.__name__: job for job in (lists, models, ingest, soak)}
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
