"""Times one tool on one job, inside that tool's environment, and saves its answers.

The clock runs from a pandas frame of raw ids to the answers in raw ids, after a warm-up on a
slice. A job of under five seconds is run three times, and its best time counts.
"""

import json
import signal
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.jobs.outcome import peak_bytes

WARM_UP_IDS = 600


def main(tool: str, job: str, data: str, out: str, limit: str) -> None:
    train, test = (pd.read_parquet(Path(data) / f"{part}.parquet") for part in ("train", "test"))
    run = getattr(import_module(f"benchmarks.tools.{tool}_jobs"), job.replace("-", "_"))
    test = test[["user", "item"]]
    sample = train[(train["user"] < WARM_UP_IDS) & (train["item"] < WARM_UP_IDS)]
    run(sample, sample[["user", "item"]].head(2000))
    seconds: list[float] = []
    while len(seconds) < 3 and min(seconds, default=0) < 5:
        signal.alarm(int(limit))  # ends the process
        started = time.perf_counter()
        answers = run(train, test)
        seconds.append(time.perf_counter() - started)
    signal.alarm(0)
    peak = peak_bytes()
    np.save(Path(out) / "answers.npy", np.asarray(answers))
    (Path(out) / "cost.json").write_text(json.dumps([min(seconds), peak]))


if __name__ == "__main__":
    main(*sys.argv[1:])
