"""The first paper's models against their goals of time and memory.

python -m benchmarks.frequentist [PART...] [--no-peers]

reproduction: the whole command, beside Surprise's grid of benchmarks.compare.
growth: `frequentist` on 1M to 10M generated ratings, beside the fit of implicit's ALS.
attributes: `content` and `demographic` on 100,000 users and 92,000 items.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import likemind as lm
from benchmarks.environments import public_set, python_of
from benchmarks.jobs.grid import time_surprise
from likemind.pipeline import Pipeline

MILLIONS = (1, 3, 10)
WIDE = "demo:kind=ratings,rows=2M,users=100k,items=92k"
IMPLICIT = """
import sys, time
import numpy as np
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

threadpool_limits(1, "blas")
users, items = np.load(sys.argv[1])
matrix = csr_matrix((np.ones(len(users), np.float32), (users, items)))
model = AlternatingLeastSquares(factors=64, iterations=15, random_state=0)
started = time.perf_counter()
model.fit(matrix, show_progress=False)
print(time.perf_counter() - started)
"""


def generated(millions: int) -> str:
    """With attributes and two factors of context."""
    return f"demo:kind=ratings,rows={millions}M,users={7 * millions}k,items=12k"


def use(spec: str, source: str) -> tuple[float, float, float, float]:
    """Seconds to fit, to prepare for lists, and to answer; then the peak memory in GB."""
    for data in map(lm.load, ("demo:kind=ratings", source)):  # the first is a warm-up
        asked = data.take(np.arange(0, len(data), max(len(data) // 100_000, 1))).to_frame()
        times = [time.perf_counter()]
        model = lm.model(spec).fit(data)
        times.append(time.perf_counter())
        Pipeline(model).prepare()
        times.append(time.perf_counter())
        model.recommend(n=10)
        model.predict(asked["user"], asked["item"])
        times.append(time.perf_counter())
    return (*np.diff(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


def report(spec: str, source: str) -> float:
    """In a process of its own, whose memory includes the data and its making."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        fit, prepare, answer, memory = process.submit(use, spec, source).result()
    print(
        f"{spec} on {source}: fit {fit:.2f} s, prepare lists {prepare:.2f} s, "
        f"all lists and 100,000 ratings {answer:.2f} s, {memory:.2f} GB",
        flush=True,
    )
    return fit + prepare


def reproduction(peers: bool) -> None:
    command = [sys.executable, "-m", "likemind", "reproduce", "haddad-2015", public_set("ml-100k")]
    for _ in range(2):  # the first run may compile
        with tempfile.TemporaryDirectory() as out:
            started = time.perf_counter()
            subprocess.run([*command, "--out", out], capture_output=True, check=True)
            seconds = time.perf_counter() - started
    print(f"likemind reproduce haddad-2015: {seconds:.1f} s", flush=True)
    if peers:
        theirs = time_surprise().seconds
        print(f"Surprise's grid: {theirs:.1f} s. Ours takes {seconds / theirs:.0%} (goal: 25%)")


def growth(peers: bool) -> None:
    seconds = [report("frequentist", generated(millions)) for millions in MILLIONS]
    print("Seconds per million rows:", *np.round(np.divide(seconds, MILLIONS), 2), flush=True)
    if peers:
        rows = lm.load(generated(MILLIONS[-1])).rows
        with tempfile.TemporaryDirectory() as folder:
            np.save(pairs := Path(folder, "pairs.npy"), np.stack([rows.user, rows.item]))
            theirs = float(subprocess.check_output([python_of("implicit"), "-c", IMPLICIT, pairs]))
        print(f"implicit's ALS: {theirs:.1f} s. Both our tables take {seconds[-1] / theirs:.0%}")


def attributes(_peers: bool) -> None:
    for spec in ("content", "demographic"):
        report(spec, WIDE)


def main() -> None:
    parts = {part.__name__: part for part in (reproduction, growth, attributes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](not options.no_peers)


if __name__ == "__main__":
    main()
