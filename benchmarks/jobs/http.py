"""Top-10 lists over HTTP from 64 factors, with one worker, 16 connections and no cache."""

import subprocess
import tempfile
from pathlib import Path

import polars as pl

import likemind as lm
from benchmarks.environments import python_of
from benchmarks.jobs.models import split_folder
from benchmarks.jobs.outcome import Outcome, peak_bytes
from benchmarks.servers import LISTS, ask_for_lists, running, serving

SECONDS = 5
CORNAC_LISTS = "/recommend?uid=%d&k=10&remove_seen=true"
TRAIN_CORNAC = """
import sys, cornac, pandas
rows = pandas.read_parquet(sys.argv[1]).astype({"user": str, "item": str})
train = cornac.data.Dataset.from_uir(list(rows.itertuples(index=False)))
cornac.models.MF(k=64).fit(train).save(sys.argv[2], save_trainset=True)
"""


def under_load(server, path, data: Path) -> Outcome:
    users = pl.read_parquet(data / "train.parquet")["user"].max()
    with server as (port, process):
        rate, _, p99, _ = ask_for_lists(port, path, users, SECONDS)
        peak = peak_bytes(process.pid)
    return Outcome(1 / rate, f"p99 {p99:.1f} ms", peak, speed=f"{rate:,.0f} a second")


def cornac_server(data: Path, worker: str):
    python = python_of("cornac", "gunicorn", "flask")
    if not (data / "MF").exists():
        subprocess.run([python, "-c", TRAIN_CORNAC, data / "train.parquet", data], check=True)
    options = ["-b", "127.0.0.1:PORT", "--log-level=error", "--timeout=300", "-k", worker]
    command = [python, "-m", "gunicorn", *options, "cornac.serving.app:app"]
    return running(command, MODEL_PATH=str(data / "MF"), MODEL_CLASS="cornac.models.MF")


def measure(tool: str, size: str, _limit: int) -> Outcome:
    """Cornac gets the better of two kinds of gunicorn worker."""
    data = split_folder(size)
    if tool == "cornac":
        servers = (cornac_server(data, worker) for worker in ("sync", "gthread"))
        return min(under_load(server, CORNAC_LISTS, data) for server in servers)
    with tempfile.TemporaryDirectory() as folder:
        lm.MF(factors=64).fit(lm.load(data / "train.parquet")).save(path := Path(folder, "model"))
        return under_load(serving(path, "--no-retrain"), LISTS, data)
