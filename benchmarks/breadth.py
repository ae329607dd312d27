"""Times every feature on generated data of several shapes, to find the worst gap.

python -m benchmarks.breadth [--shapes NAME...] [--parts PART...] [--models SPEC...]

The HTTP routes are timed by `benchmarks.routes`, and the readers by `benchmarks.loading`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir

import numpy as np
import polars as pl

import likemind as lm
from likemind.evaluation.evaluate import evaluate, measure_lists, measure_ratings
from likemind.evaluation.protocol import choose_protocol
from likemind.pipeline import Pipeline
from likemind.zoo import BUILT_IN

SHAPES = {
    "small": "demo:rows=20k,users=300,items=400,seed=5",
    "many-users": "demo:rows=600k,users=60k,items=500,seed=5",
    "many-items": "demo:rows=400k,users=2000,items=60k,seed=5",
    "very-sparse": "demo:kind=ratings,rows=200k,users=60k,items=30k,seed=5",
    "huge-histories": "demo:kind=ratings,rows=200k,users=5000,items=20k,seed=5",
}
SPLITS = ("kfold", "holdout", "users", "time", "last")
RATING_METRICS = ("rmse", "mae", "ndpm", "f1")
LIST_METRICS = ("precision", "recall", "hit", "ndcg", "map", "mrr")
CATALOGUE_METRICS = ("coverage", "novelty", "diversity", "gini")
COMMANDS = (
    "inspect rows.parquet",
    "train rows.parquet --items items.parquet -m item-knn --out model",
    "recommend model --out lists.csv",
    "recommend model -u u1",
    "predict model rows.parquet --out ratings.parquet",
    "bench rows.parquet -m item-knn --split holdout",
    "profiles rows.parquet --items items.parquet",
    "import rows.parquet --store sqlite:///events.db",
    "export --store sqlite:///events.db --out export.parquet",
)


def load_shape(shape):
    data = lm.load(SHAPES[shape])
    if shape != "huge-histories":
        return data
    rows = data.to_frame()
    robots = pl.DataFrame({"user": ["u1", "u2", "u3"]}).join(
        rows.unique("item").drop("user"), how="cross"
    )
    users, items = attribute_tables(data)
    return lm.Dataset(pl.concat([rows, robots]), users, items)


def attribute_tables(data):
    return [
        side.attributes.with_columns(side.ids.alias(name))
        for name, side in (("user", data.users), ("item", data.items))
    ]


def milliseconds(action, repeats=1):
    started = time.perf_counter()
    for _ in range(repeats):
        action()
    return (time.perf_counter() - started) / repeats * 1000


def model_times(spec, data):
    model, item = lm.model(spec), data.items.ids[int(data.popular_order[5])]
    random = np.random.default_rng(0)
    users, items = (
        side.ids.gather(random.integers(len(side), size=50_000))
        for side in (data.users, data.items)
    )
    history = items[:20].to_list()
    times = {
        "fit": milliseconds(lambda: Pipeline(model.fit(data)).prepare()),
        "all lists": milliseconds(model.recommend),
        "50k ratings": milliseconds(lambda: model.predict(users, items)),
    }
    single = {
        "one list": lambda: model.recommend("u7"),
        "stranger": lambda: model.recommend(history=history),
        "one rating": lambda: model.predict("u7", item),
        "explain": lambda: model.explain("u7", item),
        "similar": lambda: model.similar(item),
    }
    for name, action in single.items():
        action()
        times[name] = milliseconds(action, 3)
    times["save"] = milliseconds(lambda: model.save("model"))
    return times | {"load": milliseconds(lambda: lm.load_model("model").recommend("u7"))}


def models(data, specs):
    warm = load_shape("small")
    for spec in specs:
        model_times(spec, warm)
        yield spec, model_times(spec, data)


def evaluation(data, _specs):
    def build_fold(split):
        fold = choose_protocol(data, split).fold(data)
        return fold, fold.rating_test, fold.list_test

    yield "splits", {split: milliseconds(lambda s=split: build_fold(s)) for split in SPLITS}
    fold = build_fold("holdout")[0]
    answers = evaluate(lm.Bias(), fold, ["rmse", "ndcg@10", "diversity@10"])
    times = {}
    for name in RATING_METRICS:
        times[name] = milliseconds(lambda n=name: measure_ratings(answers.ratings, fold, [n]))
    for name in (*LIST_METRICS, *CATALOGUE_METRICS):
        times[name] = milliseconds(
            lambda n=name: measure_lists(answers.lists.items, fold, [f"{n}@10"])
        )
    yield "metrics", times
    for method in ("k-means", "c-means", "em"):
        lm.cluster_users(load_shape("small"), method=method)
        yield (
            method,
            {
                cluster.__name__: milliseconds(lambda c=cluster, m=method: c(data, method=m))
                for cluster in (lm.cluster_users, lm.cluster_items)
            },
        )
    yield "report", {"page": milliseconds(lm.benchmark(data, ["bias"], split="holdout").report)}


def commands(data, _specs):
    data.to_frame().write_parquet("rows.parquet")
    attribute_tables(data)[1].write_parquet("items.parquet")
    for line in COMMANDS:
        command = [sys.executable, "-m", "likemind", *line.split()]
        whole = milliseconds(
            lambda c=command: subprocess.run(c, stdout=subprocess.DEVNULL, check=True)
        )
        yield line, {"whole command": whole}


PARTS = {part.__name__: part for part in (models, evaluation, commands)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--models", nargs="+", default=list(BUILT_IN))
    options = parser.parse_args()
    os.environ["LIKEMIND_QUIET"] = "1"
    for shape in options.shapes:
        data = load_shape(shape)
        print(f"\n{shape}: {data}, in milliseconds")
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            for part in options.parts:
                for name, times in PARTS[part](data, options.models):
                    cells = (f"{key} {value:.{int(value < 10)}f}" for key, value in times.items())
                    print(f"{name:15} {' | '.join(cells)}", flush=True)
