"""`auto` beside the best single model of the default line-up, on one split of each data set.

python -m benchmarks.auto [SET...]

The single model is picked on the test rows, which favours it.
"""

import sys

import polars as pl

import likemind as lm
from benchmarks.environments import public_set
from likemind.evaluation.metrics import parse_metric
from likemind.evaluation.protocol import default_metrics, default_split
from likemind.experiments.lineup import default_lineup

SETS = (
    *("ml-100k", "ml-latest-small", "ml-1m", "ml-1m-liked", "filmtrust", "depaulmovie"),
    *("incarmusic", "uci-restaurant", "online-retail", "completejourney"),
)

if __name__ == "__main__":
    print("| Data | Metric | `auto` | Best single model | Its value | Difference (95% interval) |")
    print("|---|---|--:|---|--:|---|")
    for name in sys.argv[1:] or SETS:
        data = lm.load(public_set(name))
        metrics = [metric for metric in default_metrics(data) if metric in ("rmse", "ndcg@10")]
        split = "time" if default_split(data).name == "time" else "holdout"
        singles = default_lineup(data, list(map(parse_metric, metrics)), folds=1)[0]
        results = lm.benchmark(data, ["auto", *singles], split=split, metrics=metrics)
        for metric in metrics:
            rows = results.comparisons.filter(pl.col("value").is_not_null(), metric=metric)
            rows = rows.sort("value", descending=metric != "rmse")
            auto = rows.filter(model="auto").row(0, named=True)
            single = rows.filter(pl.col("model") != "auto").row(0, named=True)
            # The table holds each model's difference from the winner.
            loser, sign = (single, -1) if auto["standing"] == "best" else (auto, 1)
            low, high = sorted(sign * loser[f"difference_{end}"] for end in ("low", "high"))
            values = f"{auto['value']:.4f} | `{single['model']}` | {single['value']:.4f}"
            print(f"| {name} | {metric} | {values} | {low:+.4f} to {high:+.4f} |", flush=True)
