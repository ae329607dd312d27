import numpy as np
from implicit.als import AlternatingLeastSquares
from implicit.bpr import BayesianPersonalizedRanking
from implicit.nearest_neighbours import CosineRecommender
from threadpoolctl import threadpool_limits

from benchmarks.tools.matrices import Coded

threadpool_limits(1, "blas")  # as implicit asks


def list_job(make, dtype=np.float32):
    def run(train, _test):
        coded, model = Coded(train, dtype), make()
        model.fit(coded.matrix, show_progress=False)
        return coded.lists(model.recommend(np.arange(len(coded.users)), coded.matrix, N=10)[0])

    return run


item_knn_lists = list_job(lambda: CosineRecommender(K=100), np.float64)
ials = list_job(lambda: AlternatingLeastSquares(factors=64, iterations=15, random_state=0))
bpr = list_job(lambda: BayesianPersonalizedRanking(factors=64, iterations=50, random_state=0))
