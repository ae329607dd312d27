"""PART beside Weka's on a generated table of customers, at the default settings.

    python -m benchmarks.part [--rows 10000] [--folder DIR] [--no-weka]

DIR holds a `train.csv` to use instead, with the class last. Weka is Debian's package `weka`, or
the jar that WEKA_JAR names. Both clocks cover only the learning.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import likemind as lm


def customers(rows):
    """20 numeric and 3 nominal columns. Three rules give the class, and a tenth is then flipped."""
    random = np.random.default_rng(0)
    columns = {f"count{n}": random.geometric(1 / (2 + n * n / 2), rows) for n in range(10)}
    columns |= {f"share{n}": random.beta(1, 3, rows).round(3) for n in range(5)}
    columns |= {f"amount{n}": random.gamma(1.5, 20 * (n + 1), rows).round(2) for n in range(5)}
    columns |= {f"kind{n}": random.choice([*"abcde"][: n + 3], rows) for n in range(3)}
    interested = (
        ((columns["count0"] > 2) & (columns["amount0"] < 25))
        | ((columns["share0"] > 0.4) & (columns["count4"] > 6))
        | ((columns["kind1"] == "a") & (columns["amount2"] > 100))
    )
    labels = np.where(interested ^ (random.random(rows) < 0.1), "yes", "no")
    return pl.DataFrame(columns | {"interested": labels})


def time_ours(table):
    lm.PART().fit(table[:100, :-1], table[:100, -1])
    started = time.perf_counter()
    part = lm.PART().fit(table[:, :-1], table[:, -1])
    return time.perf_counter() - started, len(part.rules_)


def time_weka(table):
    kinds = {
        column.name: "numeric"
        if column.dtype.is_numeric()
        else f"{{{','.join(column.unique().sort())}}}"
        for column in table
    }
    header = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.arff"
        path.write_text(f"@relation table\n{header}@data\n{table.write_csv(include_header=False)}")
        jar = os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar")
        command = ["java", "-cp", jar, "weka.classifiers.rules.PART", "-t", path, "-no-cv"]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seconds = re.search(r"Time taken to build model: ([\d.]+)", output)[1]
    return float(seconds), int(re.search(r"Number of Rules\s*:\s*(\d+)", output)[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--no-weka", action="store_true")
    options = parser.parse_args()
    table = pl.read_csv(options.folder / "train.csv") if options.folder else customers(options.rows)
    ours, rules = time_ours(table)
    print(f"{len(table):,} rows\nlikemind {ours:7.2f} s, {rules:,} rules", flush=True)
    if not options.no_weka:
        theirs, rules = time_weka(table)
        print(f"Weka     {theirs:7.2f} s, {rules:,} rules: {theirs / ours:.1f} times as long")
