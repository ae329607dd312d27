"""24 kNN settings x 5 folds on MovieLens 100K: `likemind bench` beside Surprise's GridSearchCV.

Each side is a whole process, from start to exit. likemind's also runs its baselines, tests the
differences and writes its report.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import likemind as lm
from benchmarks.environments import public_set, python_of
from benchmarks.jobs.outcome import Outcome, whole_command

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


def timed(command: list) -> Outcome:
    printed, seconds, peak_bytes = whole_command(command)
    best = min(row["metrics"]["rmse"] for row in json.loads(printed)["results"])
    return Outcome(seconds, f"best RMSE {best:.4f}", peak_bytes)


def time_likemind() -> Outcome:
    """The median of three runs, after one that compiles. Each has an empty folder."""
    grid = f"k={'/'.join(map(str, NEIGHBOURS))},similarity={'/'.join(SIMILARITIES)}"
    command = [sys.executable, "-m", "likemind", "bench", public_set("ml-100k"), "--json"]
    command += ["--split", "kfold:folds=5", "--metric", "rmse", "--metric", "mae"]
    for family in ("user-knn-classic", "item-knn-classic"):
        command += ["-m", f"{family}:{grid},overlap=common,estimator=centered"]
    runs = []
    for _ in range(4):
        with tempfile.TemporaryDirectory() as out:
            runs.append(timed([*command, "--out", out]))
    return statistics.median_low(runs[1:])


def time_surprise() -> Outcome:
    rows = lm.load(public_set("ml-100k")).to_frame().select("user", "item", "rating")
    with tempfile.TemporaryDirectory() as folder:
        rows.write_csv(ratings := Path(folder, "ratings.tsv"), separator="\t", include_header=False)
        return timed([python_of("surprise"), "-c", SURPRISE, ratings])


def measure(tool: str, _size: str, _limit: int) -> Outcome:
    return time_likemind() if tool == "likemind" else time_surprise()
