"""How long `likemind.load` takes, beside Polars reading the same CSV as text.

    python -m benchmarks.loading [--rows 1000000 10000000] [--forms ratings colons ...]

The rows are generated, in random order. Each figure is the best of three runs after a warm-up,
in a process of its own, whose growth in peak memory is shown too.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import likemind as lm

FORMS = {
    "ratings": "CSV: integer ids, rating, epoch seconds",
    "colons": "the same with ::",
    "events": "CSV: text ids, event type, ISO time",
    "quoted": "the ratings with every field quoted",
    "frame": "pandas frame: integer ids, rating",
}
_RUNS = 3


def generated(rows: int, form: str) -> pl.DataFrame:
    random = np.random.default_rng(0)
    users, items = rows // 143, 12_000
    drawn = rows + rows // 10
    pairs = random.integers(0, users, drawn) * items + (items * random.random(drawn) ** 2).astype(
        int
    )
    pairs = random.permutation(np.unique(pairs))[:rows]
    frame = pl.DataFrame(
        {
            "userId": pairs // items + 1,
            "movieId": pairs % items + 1,
            "rating": random.integers(1, 11, rows) / 2,
            "timestamp": random.integers(900_000_000, 1_500_000_000, rows),
        }
    )
    if form != "events":
        return frame
    return frame.select(
        customer_id=pl.format("u{}", "userId"),
        product_id=pl.format("sku-{}", "movieId"),
        event_type=pl.Series(["view", "cart", "purchase"]).gather(random.integers(0, 3, rows)),
        event_time=pl.from_epoch("timestamp").dt.to_string("%Y-%m-%d %H:%M:%S"),
    )


def prepared(folder: Path, rows: int, form: str) -> Path:
    path = folder / f"{form}-{rows}.{'dat' if form == 'colons' else 'csv'}"
    if not path.exists():
        frame = generated(rows, form)
        if form == "colons":
            frame = frame.select(pl.concat_str(pl.all(), separator="::"))
        quoting = "always" if form == "quoted" else "never"
        frame.write_csv(path, include_header=form != "colons", quote_style=quoting)
    return path


def best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(1 + _RUNS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def measure(tool: str, path: Path, rows: int) -> tuple[float, float]:
    """Seconds, and megabytes added to the peak, which counts the pages of the mapped file."""
    lm.load("demo:rows=1000")
    if tool == "frame":
        source = pl.read_csv(path).drop("timestamp").to_pandas()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def work() -> None:
        if tool == "polars":
            found = len(pl.read_csv(path, infer_schema=False))
        else:
            found = len(lm.Dataset(source) if tool == "frame" else lm.load(path))
        assert found == rows

    seconds = best_seconds(work)
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def apart(work: Callable, *arguments: object):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--folder", type=Path, help="keep the generated files here")
    options = parser.parse_args()
    print("| Form | Rows | likemind, s | Polars as text, s | Ratio | likemind, MB | Polars, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        baselines = {}
        for form in options.forms:
            for rows in options.rows:
                csv = apart(
                    prepared, folder, rows, "ratings" if form in ("colons", "frame") else form
                )
                path = apart(prepared, folder, rows, form) if form == "colons" else csv
                seconds, memory = apart(measure, "frame" if form == "frame" else "load", path, rows)
                if csv not in baselines:
                    baselines[csv] = apart(measure, "polars", csv, rows)
                text_seconds, text_memory = baselines[csv]
                ratio = seconds / text_seconds
                beside = f"{text_seconds:.3f} | {ratio:.2f} | {memory:.0f} | {text_memory:.0f}"
                beside = "| | |" if form == "frame" else beside
                print(f"| {FORMS[form]} | {rows:,} | {seconds:.3f} | {beside} |")


if __name__ == "__main__":
    main()
