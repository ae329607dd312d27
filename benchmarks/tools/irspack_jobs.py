import os

import irspack
import numpy as np
from irspack.utils._util_cpp import retrieve_recommend_from_score_f32 as top_of_singles
from irspack.utils._util_cpp import retrieve_recommend_from_score_f64 as top_of_doubles

from benchmarks.tools.matrices import Coded

BLOCK = 1024


def list_job(kind, **settings):
    def run(train, _test):
        coded = Coded(train)
        model = kind(coded.matrix, **settings).learn()
        top = np.full((len(coded.users), 10), -1)
        for start in range(0, len(top), BLOCK):
            scores = model.get_score_remove_seen_block(start, min(start + BLOCK, len(top)))
            best = top_of_singles if scores.dtype == np.float32 else top_of_doubles
            for row, found in enumerate(best(scores, [], 10, os.cpu_count()), start):
                top[row, : len(found)] = [item for item, _ in found]
        return coded.lists(top)

    return run


item_knn_lists = list_job(irspack.CosineKNNRecommender, top_k=100, normalize=True)
ials = list_job(irspack.IALSRecommender, n_components=64, train_epochs=15, alpha0=1.0)
ease = list_job(irspack.DenseSLIMRecommender, reg=500)
rp3beta = list_job(irspack.RP3betaRecommender, top_k=200, beta=0.1, normalize_weight=True)
slim = list_job(irspack.SLIMRecommender)
