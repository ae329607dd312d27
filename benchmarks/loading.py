"""How long `likemind.load` takes, beside Polars reading the same file.

    python -m benchmarks.loading [--rows 1000000 10000000] [--forms ratings colons ...]

The rows are generated, in random order. Polars reads a CSV as text, and the CSV of the same rows
in place of a `::` file. Each figure is the best of three runs after a warm-up, in a process of its
own, whose growth in peak memory is shown too.
"""

import argparse
import multiprocessing
import resource
import tempfile
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import likemind as lm

FORMS = {
    "ratings": "CSV: integer ids, rating, epoch seconds",
    "colons": "the same with ::",
    "quoted": "the same with every field quoted",
    "events": "CSV: text ids, event type, ISO time",
    "parquet": "Parquet: integer ids, rating",
    "frame": "pandas frame: integer ids, rating",
}
_RUNS = 3


def generated(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    users, items, drawn = rows // 143, 12_000, rows + rows // 10
    pairs = random.integers(0, users, drawn) * items
    pairs += (items * random.random(drawn) ** 2).astype(int)
    pairs = random.permutation(np.unique(pairs))[:rows]
    return pl.DataFrame(
        {
            "userId": pairs // items + 1,
            "movieId": pairs % items + 1,
            "rating": random.integers(1, 11, rows) / 2,
            "timestamp": random.integers(900_000_000, 1_500_000_000, rows),
        }
    )


def write(path: Path, rows: int, form: str) -> None:
    frame = generated(rows)
    if form == "parquet":
        frame.drop("timestamp").write_parquet(path)
        return
    if form == "events":
        frame = frame.select(
            customer_id=pl.format("u{}", "userId"),
            product_id=pl.format("sku-{}", "movieId"),
            event_type=pl.Series(["view", "cart", "purchase"]).gather(frame["timestamp"] % 3),
            event_time=pl.from_epoch("timestamp").dt.to_string("%Y-%m-%d %H:%M:%S"),
        )
    elif form == "colons":
        frame = frame.select(pl.concat_str(pl.all(), separator="::"))
    quoting = "always" if form == "quoted" else "never"
    frame.write_csv(path, include_header=form != "colons", quote_style=quoting)


def prepared(folder: Path, rows: int, form: str) -> Path:
    suffix = {"colons": "dat", "parquet": "parquet"}.get(form, "csv")
    if not (path := folder / f"{form}-{rows}.{suffix}").exists():
        apart(write, path, rows, form)
    return path


def measure(tool: str, path: Path, rows: int) -> tuple[float, float]:
    """Seconds, and megabytes added to the peak, which counts the pages of the mapped file."""
    lm.load("demo:rows=1000")
    if tool == "frame":
        work = partial(lm.Dataset, pl.read_parquet(path).to_pandas())
    elif tool == "likemind":
        work = partial(lm.load, path)
    elif path.suffix == ".parquet":
        work = partial(pl.read_parquet, path)
    else:
        work = partial(pl.read_csv, path, infer_schema=False)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert len(work()) == rows
    seconds = min(timeit.repeat(work, number=1, repeat=_RUNS))
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def apart(work: Callable, *arguments: object):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def figures(folder: Path, rows: int, form: str) -> str:
    if form == "frame":
        seconds, _ = apart(measure, "frame", prepared(folder, rows, "parquet"), rows)
        return f"{seconds:.3f} | | | |"
    seconds, memory = apart(measure, "likemind", prepared(folder, rows, form), rows)
    beside = prepared(folder, rows, "ratings" if form == "colons" else form)
    their_seconds, their_memory = apart(measure, "polars", beside, rows)
    ratio = seconds / their_seconds
    return f"{seconds:.3f} | {their_seconds:.3f} | {ratio:.2f} | {memory:.0f} | {their_memory:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--folder", type=Path, help="keep the generated files here")
    options = parser.parse_args()
    print("| Form | Rows | likemind, s | Polars, s | Ratio | likemind, MB | Polars, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for form in options.forms:
            for rows in options.rows:
                row = figures(options.folder or Path(scratch), rows, form)
                print(f"| {FORMS[form]} | {rows:,} | {row} |", flush=True)


if __name__ == "__main__":
    main()
