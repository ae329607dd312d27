"""How much longer `likemind bench` takes the first time after installing than the second.

    python -m benchmarks.first_run path/to/ml-100k

The first run of each pair starts with no compiled kernel and without Matplotlib's list of fonts.
The second has both, and fits every model again. Use a quiet machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from statistics import median


def timed_run(data: str, folder: str) -> tuple[float, float]:
    """Seconds by the clock, and of CPU in all processes."""
    caches = {"NUMBA_CACHE_DIR": f"{folder}/kernels", "MPLCONFIGDIR": f"{folder}/fonts"}
    command = [sys.executable, "-m", "likemind", "bench", data, "--fresh", "--out", f"{folder}/out"]
    before, started = os.times(), time.perf_counter()
    done = subprocess.run(command, env=os.environ | caches, capture_output=True, text=True)
    seconds, after = time.perf_counter() - started, os.times()
    if done.returncode:
        sys.exit(done.stderr)
    user = after.children_user - before.children_user
    return seconds, user + after.children_system - before.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data")
    parser.add_argument("--pairs", type=int, default=3)
    arguments = parser.parse_args()
    ratios = []
    for _ in range(arguments.pairs):
        with tempfile.TemporaryDirectory() as folder:
            first, first_cpu = timed_run(arguments.data, folder)
            second, second_cpu = timed_run(arguments.data, folder)
        ratios.append(first / second)
        print(
            f"first {first:.1f} s ({first_cpu:.1f} of CPU), "
            f"second {second:.1f} s ({second_cpu:.1f} of CPU): {ratios[-1]:.2f}x",
            flush=True,
        )
    print(f"median {median(ratios):.2f}x")


if __name__ == "__main__":
    main()
