"""The event store, on SQLite and PostgreSQL.

python -m benchmarks.store files|ingest [EVENTS...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace

import polars as pl

import likemind as lm
from benchmarks.postgres import Cluster, find_binaries
from benchmarks.servers import serving, wrk
from likemind.store.snapshot import Snapshot
from likemind.store.store import EventStore

LOAD = "import sys, likemind; likemind.load(sys.argv[1])"
POST = """
math.randomseed(SEED)
local event = '{"id":"%08x%08x%08x%08x","user":"u%d","item":"sku-%d","type":"view"}'
local function word() return math.random(0, 0xffffffff) end
function request()
  local batch = {}
  for i = 1, 100 do
    batch[i] = event:format(word(), word(), word(), word(), math.random(USERS), math.random(5000))
  end
  local body = "[" .. table.concat(batch, ",") .. "]"
  return wrk.format("POST", "/events", {["Content-Type"] = "application/json"}, body)
end
"""


def shop(events):
    return lm.load(f"demo:rows={events},users={events // 10},items=5000")


def files(url, events, folder):
    """Each job in a process of its own, whose start is part of the time."""
    shop(events).to_frame().write_parquet(source := f"{folder}/events.parquet")
    jobs = {
        "import": ("-m", "likemind", "import", source, "--store", url),
        "export": ("-m", "likemind", "export", "--store", url, "--out", f"{folder}/out.parquet"),
        "lm.load": ("-c", LOAD, url),
    }
    for job, arguments in jobs.items():
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        print(f"  {job}: {time.perf_counter() - started:.1f} s", flush=True)


def ingest(url, events, folder):
    """Durable batches of 100 over HTTP. Random ids, such as UUIDs, make the index work hardest."""
    snapshot = Snapshot.of(shop(events))
    ids = pl.Series([os.urandom(16).hex() for _ in range(events)])
    with EventStore(url) as store:
        store.add(replace(snapshot, events=snapshot.events.with_columns(id=ids)))
    post_batches(url, events // 10)


def post_batches(url, users, seconds=5):
    server = serving("--store", url, "-m", "popular", "--no-retrain")
    with server as (port, _), EventStore(url) as store:
        for connections in (1, 16):
            before = store.position()
            script = POST.replace("SEED", str(before)).replace("USERS", str(users))
            rate, _, p99, batches = wrk(port, script, seconds, connections)
            assert store.count(before) >= batches * 100
            print(f"  {connections} connections: {rate * 100:,.0f} a second, p99 {p99:.0f} ms")


def main():
    jobs = {"files": files, "ingest": ingest}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("events", nargs="*", type=int, default=[600_000, 3_000_000])
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        postgres = stack.enter_context(Cluster()) if find_binaries() else None
        for events in arguments.events:
            stores = {"SQLite": f"sqlite:///{folder}/{events}.db"}
            if postgres:
                stores["PostgreSQL"] = postgres.new_database()
            for name, url in stores.items():
                print(f"{name}, {events:,} events")
                jobs[arguments.job](url, events, folder)


if __name__ == "__main__":
    main()
