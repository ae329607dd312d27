"""From a Parquet file to top-10 lists for every user, at growing sizes, each in a fresh process.

python -m benchmarks.scale [--rows 1M 10M 100M] [--models SPEC...]
"""

import argparse
import resource
import subprocess
import sys
import time
from itertools import pairwise

import polars as pl

import likemind as lm
from benchmarks.environments import CACHE
from likemind.pipeline import Pipeline

SHAPES = {"1M": (10_000, 10_000), "10M": (100_000, 30_000), "100M": (1_000_000, 100_000)}


def write_ratings(rows):
    users, items = SHAPES[rows]
    generated = lm.load(f"demo:kind=ratings,rows={rows},users={users},items={items}").rows
    frame = pl.DataFrame({name: getattr(generated, name) for name in ("user", "item", "rating")})
    frame = frame.with_columns(time=pl.Series(generated.time).cast(pl.Int64))
    frame.sort("time").write_parquet(CACHE / f"timed-ratings-{rows}.parquet")  # as an export is


def run(rows, spec):
    lm.model(spec).fit(lm.load("demo:kind=ratings,rows=20k")).recommend()
    cpu = time.process_time()
    moments = [time.perf_counter()]
    data = lm.load(CACHE / f"timed-ratings-{rows}.parquet")
    moments.append(time.perf_counter())
    model = lm.model(spec).fit(data)
    Pipeline(model).prepare()
    moments.append(time.perf_counter())
    assert len(model.recommend(n=10)) == 10 * len(data.users)
    moments.append(time.perf_counter())
    cpu = time.process_time() - cpu
    seconds = [f"{after - before:.2f}" for before, after in pairwise(moments)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    size = f"{rows} ({len(data.users):,} x {len(data.items):,})"
    print(f"| {size} | `{spec}` | {' | '.join(seconds)} | {cpu:.0f} | {peak:.1f} GB |")


def in_a_fresh_process(call):
    subprocess.run([sys.executable, "-c", f"from benchmarks.scale import *; {call}"], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--models", nargs="*", default=["ials", "next-item", "ranker"])
    options = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    print("| Rows (users x items) | Model | Load, s | Fit, s | Lists, s | CPU, s | Peak memory |")
    print("|---|---|--:|--:|--:|--:|--:|", flush=True)
    for rows in options.rows:
        if not (CACHE / f"timed-ratings-{rows}.parquet").exists():
            in_a_fresh_process(f"write_ratings({rows!r})")
        for spec in options.models:
            in_a_fresh_process(f"run({rows!r}, {spec!r})")
