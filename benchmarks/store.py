"""Times `likemind import`, `likemind export` and `lm.load` on a store, each in a new process.

python -m benchmarks.store [ROWS...]
"""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

import likemind as lm
from benchmarks.postgres import Cluster, find_binaries

LOAD = "import sys, likemind; likemind.load(sys.argv[1])"


def seconds(*arguments):
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


def main(sizes):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        postgres = stack.enter_context(Cluster()) if find_binaries() else None
        for rows in sizes:
            shop = lm.load(f"demo:rows={rows},users={rows // 10},items=5000")
            shop.to_frame().write_parquet(source := f"{folder}/events.parquet")
            stores = {"SQLite": f"sqlite:///{folder}/{rows}.db"}
            if postgres:
                stores["PostgreSQL"] = postgres.new_database()
            for name, url in stores.items():
                out = f"{folder}/export.parquet"
                jobs = {
                    "import": ("-m", "likemind", "import", source, "--store", url),
                    "export": ("-m", "likemind", "export", "--store", url, "--out", out),
                    "lm.load": ("-c", LOAD, url),
                }
                times = ", ".join(f"{job} {seconds(*line):.1f} s" for job, line in jobs.items())
                print(f"{name}, {rows:,} events: {times}", flush=True)


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [600_000, 3_000_000])
