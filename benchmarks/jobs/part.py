"""PART beside Weka's on a table of customers, at the default settings.

Both clocks cover only the learning. The table is generated, unless LIKEMIND_PART_TABLE names a CSV
file with the class last. Weka is Debian's package `weka`, or the jar that WEKA_JAR names.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.jobs.outcome import Outcome, whole_command

WEKA = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))
# It prints its results in Weka's words.
LIKEMIND = """
import sys, time, likemind, polars
table = polars.read_csv(sys.argv[1], infer_schema_length=None)
likemind.PART().fit(table[:100, :-1], table[:100, -1])
started = time.perf_counter()
part = likemind.PART().fit(table[:, :-1], table[:, -1])
print("Time taken to build model:", time.perf_counter() - started)
print("Number of Rules :", len(part.rules_))
"""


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


def as_arff(table):
    kinds = {
        column.name: "numeric"
        if column.dtype.is_numeric()
        else f"{{{','.join(column.unique().sort())}}}"
        for column in table
    }
    header = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
    return f"@relation table\n{header}@data\n{table.write_csv(include_header=False)}"


def measure(tool: str, size: str, _limit: int) -> Outcome:
    given = os.environ.get("LIKEMIND_PART_TABLE")
    rows = int(size.removesuffix("k")) * 1000
    table = pl.read_csv(given, n_rows=rows) if given else customers(rows)
    with tempfile.TemporaryDirectory() as folder:
        if tool == "likemind":
            table.write_csv(path := Path(folder, "table.csv"))
            command = [sys.executable, "-c", LIKEMIND, path]
        else:
            (path := Path(folder, "table.arff")).write_text(as_arff(table))
            command = ["java", "-cp", WEKA, "weka.classifiers.rules.PART", "-t", path, "-no-cv"]
        printed, _, peak_bytes = whole_command(command)
    seconds = float(re.search(r"Time taken to build model: ([\d.]+)", printed)[1])
    rules = int(re.search(r"Number of Rules\s*:\s*(\d+)", printed)[1])
    return Outcome(seconds, f"{rules:,} rules", peak_bytes)
