"""RecTools' side of `benchmarks.beside_rectools`. It runs in that tool's own environment."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from rectools.dataset import Dataset


def sasrec(max_length, epochs):
    from pytorch_lightning import Trainer
    from rectools.models import SASRecModel

    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    return SASRecModel(
        n_factors=64,
        n_blocks=2,
        n_heads=2,
        session_max_len=max_length,
        get_trainer_func=lambda: Trainer(max_epochs=epochs, **quiet),
    )


def ranker():
    from catboost import CatBoostRanker
    from implicit.nearest_neighbours import CosineRecommender
    from rectools.model_selection import LastNSplitter
    from rectools.models import EASEModel, ImplicitItemKNNWrapperModel, PopularModel, ranking

    members = EASEModel(), ImplicitItemKNNWrapperModel(CosineRecommender(K=100)), PopularModel()
    trees = CatBoostRanker(iterations=250, verbose=False, allow_writing_files=False)
    return ranking.CandidateRankingModel(
        [ranking.CandidateGenerator(member, 30, True, True, -1.0, 31.0) for member in members],
        LastNSplitter(n=1),
        ranking.CatBoostReranker(trees),
    )


def main(folder, job, *arguments):
    model = {"sasrec": sasrec, "ranker": ranker}[job](*map(int, arguments))
    rows = pd.read_parquet(Path(folder) / "train.parquet")
    started = time.perf_counter()
    rows = rows.rename(columns={"user": "user_id", "item": "item_id", "time": "datetime"})
    dataset = Dataset.construct(rows.assign(weight=1.0))
    lists = model.fit(dataset).recommend(rows["user_id"].unique(), dataset, 10, filter_viewed=True)
    seconds = time.perf_counter() - started
    np.save(Path(folder) / "answers.npy", lists[["user_id", "item_id", "rank"]].to_numpy(np.int64))
    (Path(folder) / "cost.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
