"""likemind beside its peers: seconds, quality and peak memory of each model job.

python -m benchmarks.compare [JOB...] [--size 1m|10m] [--only TOOL]...
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.environments import CACHE, public_set, python_of

GENERATED = "demo:kind=ratings,rows=10M,users=70k,items=12k"


KNN_PEERS = {"1m": ("cornac", "lenskit", "surprise"), "10m": ("lenskit",)}
LIST_PEERS = ("similaripy", "implicit", "irspack")
# Each job's peers by size. The larger size leaves out the slow ones.
JOBS = {
    "user-knn": KNN_PEERS,
    "item-knn": KNN_PEERS,
    "item-knn-lists": {"1m": (*LIST_PEERS, "lenskit"), "10m": LIST_PEERS},
    "ials": {"1m": ("irspack", "implicit", "lenskit"), "10m": ("irspack", "implicit")},
    "ease": {"1m": ("irspack", "lenskit"), "10m": ("irspack",)},
    "rp3beta": {"1m": ("irspack",), "10m": ("irspack",)},
    "slim": {"1m": ("irspack",), "10m": ("irspack",)},
    "bpr": {"1m": ("implicit",), "10m": ("implicit",)},
    "mf": {"1m": ("cornac", "surprise", "lenskit"), "10m": ("cornac",)},
    "bayesian-fm": {"1m": ("myfm",)},
}


class Outcome(NamedTuple):
    seconds: float
    quality: str
    memory: str
    finished: bool = True


def split_folder(size: str) -> Path:
    """MovieLens 1M or generated ratings, with a random fifth of the rows held out."""
    folder = CACHE / f"data-{size}"
    if not (folder / "test.parquet").exists():
        import likemind as lm

        frame = lm.load(public_set("ml-1m") if size == "1m" else GENERATED).to_frame()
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


def measure(tool: str, job: str, data: Path, limit: int) -> Outcome:
    # These would hold OpenBLAS to an older processor's code.
    hidden = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    with tempfile.TemporaryDirectory() as out:
        command = [python_of(tool), "-m", "benchmarks.worker", tool, job, data, out, str(limit)]
        done = subprocess.run(command, env=environment, capture_output=True)
        if done.returncode == -signal.SIGALRM:
            return Outcome(limit, "stopped", "", finished=False)
        if done.returncode:
            sys.exit(f"{tool} failed on {job}:\n{done.stderr.decode()[-2000:]}")
        seconds, peak_bytes = json.loads((Path(out) / "cost.json").read_text())
        answers = np.load(Path(out) / "answers.npy")
    test = pl.read_parquet(data / "test.parquet")
    return Outcome(seconds, quality(answers, test), f"{peak_bytes / 1e9:.1f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--size", action="append", choices=["1m", "10m"], help="default: both")
    parser.add_argument("--only", action="append", metavar="TOOL", help="run just these tools")
    parser.add_argument("--limit", type=int, default=300, help="seconds before a tool is stopped")
    options = parser.parse_args()
    print("| Job | Rows | Tool | Seconds | Quality | Peak memory | likemind is faster by |")
    print("|---|---|---|--:|---|--:|--:|")
    for size in options.size or ["1m", "10m"]:
        for job in options.jobs or JOBS:
            if size not in JOBS[job]:
                continue
            ours = None
            for tool in ("likemind", *JOBS[job][size]):
                if options.only and tool not in options.only:
                    continue
                outcome = measure(tool, job, split_folder(size), options.limit)
                over = "" if outcome.finished else "over "
                ratio = f"{over}{outcome.seconds / ours:.1f}x" if ours else ""
                if tool == "likemind":
                    ours = outcome.seconds
                cells = (
                    job,
                    size.upper(),
                    tool,
                    f"{over}{outcome.seconds:.3g}",
                    *outcome[1:3],
                    ratio,
                )
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
