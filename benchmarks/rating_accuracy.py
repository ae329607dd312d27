"""The RMSE of rating models on MovieLens 100K's folds u1 to u5, and on DePaulMovie.

python -m benchmarks.rating_accuracy [SPEC...] [--only STUDY]...

The spec `myfm` runs myFM with ids, implicit feedback, attributes, the day and the context.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

import likemind as lm
from benchmarks.environments import public_set, python_of
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.evaluation.evaluate import measure_ratings
from likemind.evaluation.fold import Fold
from likemind.evaluation.protocol import choose_protocol
from likemind.models.bayesian_fm.fields import Features
from likemind.models.bayesian_fm.model import BayesianFM
from likemind.pipeline import Pipeline


class Study(NamedTuple):
    data: str
    split: str
    myfm: dict[str, int]


ON_DEPAUL = {"rank": 16, "sweeps": 512, "ordinal": False}
STUDIES = {
    "ml-100k": Study("ml-100k", "given", {"rank": 10, "sweeps": 512, "ordinal": True}),
    "depaul-by-row": Study("depaulmovie", "kfold:folds=5,by=row", ON_DEPAUL),
    "depaul-by-pair": Study("depaulmovie", "kfold:folds=5", ON_DEPAUL),
}


def rmse(predictions: np.ndarray, fold: Fold) -> float:
    return measure_ratings(predictions, fold, ["rmse"])["rmse"].value


def our_figures(spec: str, fold: Fold) -> dict[str, float]:
    model, (queries, pairs, _) = lm.model(spec).fit(fold.train), fold.rating_test
    figures = {f"`{spec}`": rmse(Pipeline(model).ratings(queries, pairs).ratings, fold)}
    untimed = rmse(Pipeline(model).ratings(queries, replace(pairs, time=None)).ratings, fold)
    if untimed not in figures.values():
        figures[f"`{spec}`, asked without the time"] = untimed
    if isinstance(model, BayesianFM):
        test = fold.test.to_frame()
        context = {name: test[name] for name in fold.train.context}
        time = test.get_column("time", default=None)
        answers = model.uncertainty(test["user"], test["item"], context, time)
        inside = (test["rating"] - answers["prediction"]).abs() < 2 * answers["spread"]
        figures[f"`{spec}`, share within 2 spreads"] = inside.mean()
    return figures


def one_hot(values: np.ndarray) -> sparse.csr_matrix:
    _, codes = np.unique(values, return_inverse=True)
    return sparse.csr_matrix((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


def myfm_figures(settings: dict[str, int], fold: Fold) -> dict[str, float]:
    """myFM gets the features that `bayesian-fm` has, built from the training rows alone."""
    data, rows, (queries, pairs, _) = fold.train, fold.train.rows, fold.rating_test
    categories = []
    if rows.time is not None:
        categories.append(np.append(rows.time, pairs.time) // SECONDS_PER_DAY)
    if rows.context is not None:
        categories.extend(np.vstack([rows.context, pairs.context]).T)
    blocks = [one_hot(values) for values in categories]
    groups = [block.shape[1] for block in blocks]
    columns = {
        "user": np.append(rows.user, queries.users[pairs.query]) % (len(data.users) + 1),
        "item": np.append(rows.item, pairs.item) % (len(data.items) + 1),
    }
    sides = {"user": (data.users, data.history), "item": (data.items, data.history_by_item)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for side, (entities, history) in sides.items():
            features, owners = Features.choose(entities, True, True).table(
                history, entities.attributes
            )
            # Without our constant feature, and with an empty last row for the unknown.
            table = sparse.hstack([sparse.eye(len(entities)), features.to_scipy()[1:].T], "csr")
            table.resize(len(entities) + 1, table.shape[1])
            sparse.save_npz(folder / f"{side}.npz", sparse.csr_matrix(table))
            groups += [len(entities), *np.bincount(owners)[1:].tolist()]
        sparse.save_npz(folder / "rows.npz", sparse.hstack(blocks, "csr"))
        np.savez(folder / "columns.npz", rating=rows.rating.astype(np.float64), **columns)
        (folder / "job.json").write_text(json.dumps({**settings, "groups": groups}))
        script = Path(__file__).parent / "tools" / "myfm_accuracy.py"
        subprocess.run([python_of("myfm"), script, folder], check=True)
        return {"myFM": rmse(np.load(folder / "predictions.npy"), fold)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="*", default=["bias", "mf", "bayesian-fm", "myfm"])
    parser.add_argument("--only", action="append", choices=STUDIES)
    arguments = parser.parse_args()
    for name in arguments.only or STUDIES:
        study = STUDIES[name]
        data = lm.load(public_set(study.data))
        folds = list(choose_protocol(data, study.split).folds(data))
        print(f"\n| {name} | 1 | 2 | 3 | 4 | 5 | Mean |\n|---|--:|--:|--:|--:|--:|--:|")
        for spec in arguments.specs:
            figures: dict[str, list[float]] = {}
            for fold in folds:
                found = (
                    myfm_figures(study.myfm, fold) if spec == "myfm" else our_figures(spec, fold)
                )
                for label, value in found.items():
                    figures.setdefault(label, []).append(value)
            for label, values in figures.items():
                cells = [f"{value:.4f}" for value in (*values, np.mean(values))]
                print(f"| {' | '.join([label, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
