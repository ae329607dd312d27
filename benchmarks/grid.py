"""24 kNN settings x 5 folds on MovieLens 100K: `likemind bench` beside Surprise's GridSearchCV.

python -m benchmarks.grid [--only likemind|surprise]

Each side is a whole process, from start to exit. likemind's also runs its baselines, tests the
differences and writes its report.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.environments import CACHE, public_set, python_of

GOAL = 30
NEIGHBOURS = (10, 20, 40, 60, 80, 100)
SIMILARITIES = ("cosine", "pearson")
SURPRISE = f"""
import json, sys
from surprise import Dataset, KNNWithMeans, Reader
from surprise.model_selection import GridSearchCV, KFold

data = Dataset.load_from_file(sys.argv[1], Reader(line_format="user item rating", sep="\\t"))
similarity = {{"name": list({SIMILARITIES}), "user_based": [True, False]}}
grid = {{"k": list({NEIGHBOURS}), "sim_options": similarity, "verbose": [False]}}
search = GridSearchCV(KNNWithMeans, grid, ["rmse", "mae"], KFold(5, random_state=0), n_jobs=2)
search.fit(data)
print(json.dumps({{"results": [{{"metrics": search.best_score}}]}}))
"""


def timed(command: list) -> tuple[float, float]:
    """The seconds that a command takes, and the best RMSE that it prints."""
    # Python should keep its bytecode, as it does for an ordinary install.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    if command[0] == sys.executable:
        environment["PYTHONPYCACHEPREFIX"] = str(CACHE / "bytecode")
    started = time.perf_counter()
    printed = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=True).stdout
    seconds = time.perf_counter() - started
    return seconds, min(row["metrics"]["rmse"] for row in json.loads(printed)["results"])


def time_likemind() -> tuple[float, float]:
    """The median of three runs, after one that compiles. Each has an empty folder."""
    grid = f"k={'/'.join(map(str, NEIGHBOURS))},similarity={'/'.join(SIMILARITIES)}"
    command = [sys.executable, "-m", "likemind", "bench", public_set("ml-100k"), "--json"]
    command += ["--split", "kfold:folds=5", "--metric", "rmse", "--metric", "mae"]
    for family in ("user-knn", "item-knn"):
        command += ["-m", f"{family}:{grid},overlap=common,estimator=centered"]
    runs = []
    for _ in range(4):
        with tempfile.TemporaryDirectory() as out:
            runs.append(timed([*command, "--out", out]))
    return statistics.median_low(runs[1:])


def time_surprise() -> tuple[float, float]:
    ratings = Path(CACHE, "ml-100k.tsv")
    if not ratings.exists():
        import likemind as lm

        rows = lm.load(public_set("ml-100k")).to_frame().select("user", "item", "rating")
        ratings.parent.mkdir(parents=True, exist_ok=True)
        rows.write_csv(ratings, separator="\t", include_header=False)
    return timed([python_of("surprise"), "-c", SURPRISE, ratings])


def main() -> None:
    tools = {"likemind": time_likemind, "surprise": time_surprise}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tools)
    only = parser.parse_args().only
    seconds = {}
    for tool in [only] if only else tools:
        seconds[tool], rmse = tools[tool]()
        print(f"{tool}: {seconds[tool]:.2f} s, best RMSE {rmse:.4f}", flush=True)
    if not only:
        print(f"likemind is {seconds['surprise'] / seconds['likemind']:.1f}x faster (goal {GOAL}x)")


if __name__ == "__main__":
    main()
