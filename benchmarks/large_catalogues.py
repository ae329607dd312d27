"""The top-N models on catalogues too large for an items x items table.

python -m benchmarks.large_catalogues [SPEC...]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import likemind as lm
from benchmarks.environments import public_set
from likemind.pipeline import Pipeline
from likemind.pipeline.queries import Queries

SPECS = ("ease", "slim", "rp3beta", "ials", "bpr")
LONG_TAIL = "demo:kind=ratings,rows=200k,users=60k,items=30k,seed=5"


def thin_data() -> lm.Dataset:
    """200,000 users with two random items each, out of 50,000."""
    items = np.random.default_rng(0).integers(50_000, size=400_000)
    return lm.Dataset(pl.DataFrame({"user": np.arange(len(items)) // 2, "item": items}))


def seconds(work, *arguments) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def main() -> None:
    specs = sys.argv[1:] or SPECS
    for spec in specs:
        for warm_up in ("demo", "demo:rows=20k,users=500,items=20k"):
            lm.model(spec).fit(lm.load(warm_up)).recommend()
    print("| Data | Model | Fit | All lists | One list | Saved, with the data |")
    print("|---|---|--:|--:|--:|--:|")
    sets = {
        "Complete Journey": lm.load(public_set("completejourney")),
        "Long tail": lm.load(LONG_TAIL),
        "Thin": thin_data(),
    }
    for name, data in sets.items():
        for spec in specs:
            model = lm.model(spec)
            fit, everyone = seconds(model.fit, data), seconds(model.recommend)
            users = np.arange(100, dtype=np.int32)[:, None]
            one = np.median(
                [seconds(Pipeline(model).lists, Queries(data, user), 10) for user in users]
            )
            with tempfile.TemporaryDirectory() as folder:
                model.save(path := Path(folder) / "saved.model")
                size = path.stat().st_size
            times = f"{fit:.2f} s | {everyone:.2f} s | {one * 1e3:.2f} ms"
            print(f"| {name} | `{spec}` | {times} | {size / 1e6:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
