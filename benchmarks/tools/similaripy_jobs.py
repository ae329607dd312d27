import numpy as np
import similaripy

from benchmarks.tools.matrices import Coded


def item_knn_lists(train, _test):
    coded = Coded(train)
    matrix = coded.matrix
    weights = similaripy.cosine(matrix.T, k=100, verbose=False)
    top = similaripy.dot_product(matrix, weights.T, k=10, filter_cols=matrix, verbose=False).tocoo()
    order = np.lexsort([-top.data, top.row])
    rows = top.row[order]
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows) + 1
    return np.column_stack([coded.users[rows], coded.items[top.col[order]], ranks])
