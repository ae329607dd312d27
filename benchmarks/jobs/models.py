"""Fitting a model and answering, as each tool's module in `benchmarks/tools` does it."""

import json
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.environments import CACHE, public_set, python_of
from benchmarks.jobs.outcome import Outcome, environment

GENERATED = {
    "10m": "demo:kind=ratings,rows=10M,users=70k,items=12k",
    "60k-items": "demo:kind=ratings,rows=4M,users=80k,items=60k",
}


def split_folder(size: str) -> Path:
    """MovieLens 1M or generated ratings, with a random fifth of the rows held out."""
    folder = CACHE / f"data-{size}"
    if not (folder / "test.parquet").exists():
        import likemind as lm

        frame = lm.load(public_set("ml-1m") if size == "1m" else GENERATED[size]).to_frame()
        ids = pl.col("user", "item").rank("dense").cast(pl.Int64)
        rows = frame.select(ids, pl.col("rating").cast(pl.Float64))
        rows = rows.sample(fraction=1, shuffle=True, seed=0)
        folder.mkdir(parents=True, exist_ok=True)
        rows[len(rows) // 5 :].write_parquet(folder / "train.parquet")
        rows[: len(rows) // 5].write_parquet(folder / "test.parquet")
    return folder


def quality(answers: np.ndarray, test: pl.DataFrame) -> str:
    """RMSE of a rating for each test row, or nDCG@10 of rows of user, item and rank."""
    if answers.ndim == 1:
        return f"RMSE {np.sqrt(np.mean((answers - test['rating'].to_numpy()) ** 2)):.4f}"
    lists = pl.DataFrame(answers.astype(np.int64), ["user", "item", "rank"], orient="row")
    discounts = 1 / np.log2(np.arange(10) + 2)
    test = test.with_columns(relevant=pl.len().over("user").clip(upper_bound=10))
    hits = test.join(lists, on=["user", "item"])
    gains = discounts[hits["rank"] - 1] / discounts.cumsum()[hits["relevant"] - 1]
    return f"nDCG@10 {gains.sum() / test['user'].n_unique():.4f}"


def measure(job: str, tool: str, size: str, limit: int) -> Outcome:
    data = split_folder(size)
    with tempfile.TemporaryDirectory() as out:
        command = [
            python_of(tool),
            "-m",
            "benchmarks.jobs.worker",
            tool,
            job,
            data,
            out,
            str(limit),
        ]
        done = subprocess.run(command, env=environment(), capture_output=True)
        if done.returncode == -signal.SIGALRM:
            return Outcome(limit, finished=False)
        if done.returncode:
            sys.exit(f"{tool} failed on {job}:\n{done.stderr.decode()[-2000:]}")
        seconds, peak_bytes = json.loads((Path(out) / "cost.json").read_text())
        answers = np.load(Path(out) / "answers.npy")
    return Outcome(seconds, quality(answers, pl.read_parquet(data / "test.parquet")), peak_bytes)
