"""myFM on one fold: `python myfm_accuracy.py FOLDER`, in myFM's own environment.

The folder holds what `benchmarks.rating_accuracy` wrote, and gets the predictions.
"""

import json
import sys
from pathlib import Path

import numpy as np
from myfm import MyFMOrderedProbit, MyFMRegressor, RelationBlock
from scipy.sparse import load_npz

folder = Path(sys.argv[1])
job = json.loads((folder / "job.json").read_text())
columns = np.load(folder / "columns.npz")
row_features = load_npz(folder / "rows.npz")
tables = {side: load_npz(folder / f"{side}.npz") for side in ("user", "item")}
ratings = columns["rating"]


def inputs(rows):
    blocks = [RelationBlock(columns[side][rows], table) for side, table in tables.items()]
    return {"X": row_features[rows], "X_rel": blocks}


train, test = inputs(slice(len(ratings))), inputs(slice(len(ratings), None))
settings = {
    "n_iter": job["sweeps"],
    "n_kept_samples": job["sweeps"] - 5,
    "group_shapes": job["groups"],
}
if job["ordinal"]:
    levels, codes = np.unique(ratings, return_inverse=True)
    model = MyFMOrderedProbit(rank=job["rank"], random_seed=0).fit(y=codes, **train, **settings)
    predictions = model.predict_proba(**test) @ levels
else:
    model = MyFMRegressor(rank=job["rank"], random_seed=0).fit(y=ratings, **train, **settings)
    predictions = model.predict(**test).clip(ratings.min(), ratings.max())
np.save(folder / "predictions.npy", predictions)
