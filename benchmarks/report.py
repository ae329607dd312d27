"""What the report and the demo shop cost.

python -m benchmarks.report [--rows 10M]

The report is timed in a new process, so with its imports and its templates' compilation.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import likemind as lm

GRID = "k=10/20/40/60/80/100,similarity=cosine/pearson"
WRITE_REPORT = """
import sys, time
from likemind.api import Results

results = Results.load(sys.argv[1])
results.rankings  # the terminal has printed these already
started = time.perf_counter()
results.write(sys.argv[2])
print(time.perf_counter() - started)
"""


def time_report() -> None:
    results = lm.benchmark("demo", [f"user-knn:{GRID}", f"item-knn:{GRID}"], split="kfold")
    with tempfile.TemporaryDirectory() as folder:
        results.save(saved := Path(folder, "results.likemind"))
        command = [sys.executable, "-c", WRITE_REPORT, saved]
        runs = sorted(float(subprocess.check_output([*command, f"{folder}/{n}"])) for n in range(3))
        size = Path(folder, "0", "report.html").stat().st_size
    print(f"The report of 24 settings, with its files: {runs[1]:.3f} s, {size / 1000:.0f} kB")


def time_demo(rows: str) -> None:
    for kind in ("events", "ratings"):
        started = time.perf_counter()
        count = len(lm.load(f"demo:rows={rows},kind={kind}"))
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{count:,} {kind}: {seconds:.1f} s, {peak:.2f} GB at the process's peak so far")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="10M", help="of the demo shop")
    rows = parser.parse_args().rows
    time_report()
    time_demo(rows)


if __name__ == "__main__":
    main()
