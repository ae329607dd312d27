import numpy as np
import pandas as pd
from myfm import MyFMRegressor
from scipy.sparse import csr_matrix


def bayesian_fm(train, test):
    both = pd.concat([train[["user", "item"]], test])
    (user, users), (item, items) = pd.factorize(both["user"]), pd.factorize(both["item"])
    columns = np.column_stack([user, item + len(users)]).ravel()
    design = csr_matrix((np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, 2)))
    model = MyFMRegressor(rank=10, random_seed=0)
    shapes = [len(users), len(items)]
    model.fit(design[: len(train)], train["rating"].to_numpy(), n_iter=100, group_shapes=shapes)
    return model.predict(design[len(train) :]).clip(1, 5)
