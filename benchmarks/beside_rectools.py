"""`sasrec` and `ranker` beside RecTools, from a frame to everyone's top ten.

python -m benchmarks.beside_rectools {sasrec,ranker} SEQUENCES [--epochs N] [--max-length N]

Both train without each user's last two items, and are judged on the one before last. RecTools'
SASRec trains for --epochs; ours is fitted with ever more epochs until it is as good. RecTools'
ranker has fewer signals than ours, so two smaller ones are timed beside the default.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import likemind as lm
from benchmarks.environments import public_set, python_of
from benchmarks.jobs.models import quality
from benchmarks.jobs.outcome import environment

SMALLER_RANKERS = [f",models={member},lists=2000,trees=30" for member in ("rp3beta", "next-item")]


def split(name):
    """Sequences as rows whose times only give their order."""
    rows = lm.load(public_set(name), format="sequences").to_frame(aligned=False)
    rows = rows.select(pl.col("user", "item").cast(pl.Int64))
    left = pl.int_range(pl.len(), 0, -1).over("user")
    rows = rows.with_columns(left=left, time=pl.from_epoch(1_600_000_000 - left))
    return rows.filter(pl.col("left") > 2).drop("left"), rows.filter(left=2)


def theirs(train, *job):
    with tempfile.TemporaryDirectory() as folder:
        train.write_parquet(Path(folder) / "train.parquet")
        command = [python_of("rectools"), "-m", "benchmarks.tools.rectools_jobs", folder, *job]
        subprocess.run(list(map(str, command)), env=environment(), check=True)
        seconds = json.loads((Path(folder) / "cost.json").read_text())
        return seconds, np.load(Path(folder) / "answers.npy")


def ours(train, spec):
    frame, started = train.to_pandas(), time.perf_counter()
    lists = lm.model(spec).fit(frame).recommend(repeats=False)
    return time.perf_counter() - started, lists.select("user", "item", "rank").to_numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("sasrec", "ranker"))
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--max-length", type=int, default=200, help="of RecTools' SASRec")
    options = parser.parse_args()
    train, truth = split(options.data)
    job, specs = ["ranker"], [f"ranker:split=last{less}" for less in (*SMALLER_RANKERS, "")]
    if options.job == "sasrec":
        job = ["sasrec", options.max_length, options.epochs]
        specs = [f"sasrec:epochs={epochs}" for epochs in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)]
    peer_seconds, lists = theirs(train, *job)
    print(f"RecTools: {peer_seconds:.1f} s, {(wanted := quality(lists, truth))}", flush=True)
    for spec in specs if options.job == "ranker" else specs[:1]:
        ours(train.filter(pl.col("user") < 1000), spec)  # a warm-up
    for spec in specs:
        seconds, lists = ours(train, spec)
        reached = quality(lists, truth)
        print(f"{spec}: {seconds:.1f} s, {reached}, {peer_seconds / seconds:.1f}x", flush=True)
        if options.job == "sasrec" and float(reached.split()[1]) >= float(wanted.split()[1]):
            break


if __name__ == "__main__":
    main()
